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
    """Say that `name` is not a known `kind`, with the nearest that is."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
    return f"unknown {kind} {name!r}{hint} (known: {', '.join(names) or 'none'})"
