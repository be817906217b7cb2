"""The errors that reach a user as a message, with no traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something the user gave is wrong, and nothing was changed. The command exits 2.

    Example:
        >>> robustness.run(study, "results", overrides=["optimizers=[tiadda]"])
        Traceback (most recent call last):
        robustness.errors.InputError: ... unknown optimizer 'tiadda'; did you mean 'tiada'? ...
    """


class RunError(RuntimeError):
    """The input was sound but the work could not go on, as on a full disk. The command exits 1.

    What was stored is safe, and the same call resumes once the cause is mended.

    Example:
        >>> try:
        ...     outcome = robustness.run(study, "results", report=False)
        ... except robustness.RunError as error:
        ...     print(f"Stopped early: {error}")
    """


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is not a known `kind`, with the nearest that are."""
    names, typed = sorted(known), name.lower()
    nearest = difflib.get_close_matches(typed, names, n=1, cutoff=0.5)
    # To difflib, two letters that changed places are further off than a letter too many.
    nearest += [one for one in names if sorted(one.lower()) == sorted(typed) and one not in nearest]
    hint = f"; did you mean {' or '.join(map(repr, nearest[:3]))}?" if nearest else ""
    return f"unknown {kind} {name!r}{hint} (known: {', '.join(names) or 'none'})"
