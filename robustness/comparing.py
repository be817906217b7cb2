"""`compare`: train only new optimizers on a finished study, and rank them among the rest."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from robustness import runner
from robustness.errors import InputError
from robustness.plugins.catalog import load_document
from robustness.store import Store
from robustness.store.folder import Location
from robustness.study import reading
from robustness.study.file import entries

Newcomer = str | type


def compare(
    optimizers: Newcomer | Iterable[Newcomer] | Mapping[str, Newcomer],
    study: reading.StudySource,
    out: Location,
    *,
    address: str | None = None,
    overrides: Iterable[str] = (),
    rerun: Collection[str] = (),
    report: bool = True,
) -> runner.Run:
    """Each of `optimizers` is a name, `file.py:Class`, `module:Class` or a class.

    A mapping, or `LABEL=…`, gives it a label. The best score that sets the scale stays that of
    the study's own optimizers, so that every newcomer is held to the same mark.
    """
    newcomers = _labelled(optimizers)
    document = reading.read(study)
    own = entries(document.content.get("optimizers"), "optimizers")
    added = {label: _entry(label, use, own) for label, use in newcomers.items()}
    content = document.content | {"optimizers": own | added}
    document = reading.overridden(replace(document, content=content), overrides)
    loaded = load_document(document, only=newcomers)

    planned = loaded.study
    for label in newcomers:
        if label in planned.tasks:
            raise InputError(
                f"{label!r} is also a task's label; give it another, as in new={label}"
            )
        if label not in own and all(b.count() == 1 for b in planned.blocks if b.optimizer == label):
            _refuse_without_grid(label, document.content)
    trials = Store.open(out).snapshot(skip_damaged=True).trials.to_pandas()
    results = trials[(trials["status"] != "failed") & trials["task"].isin(planned.tasks)]
    baselines = [label for label in own if label in set(results["optimizer"]) - set(newcomers)]
    if not baselines:
        raise InputError(
            f"--out: that store has no results of this study's optimizers to compare with; "
            f"first run `robustness run {study if isinstance(study, str) else 'STUDY'} --out DIR`"
        )
    outcome = runner.train(loaded, out, address=address, rerun=rerun, extend=True)
    if not report:
        return outcome
    scored = {label for (_, label), counts in outcome.tally.pairs.items() if counts.finished}
    return runner.reported(
        outcome, baselines=baselines, newcomers=[label for label in newcomers if label in scored]
    )


def _labelled(optimizers: Any) -> dict[str, Newcomer]:
    if isinstance(optimizers, Mapping):
        return dict(optimizers)
    found: dict[str, Newcomer] = {}
    for use in [optimizers] if isinstance(optimizers, str | type) else optimizers:
        if isinstance(use, type):
            label = use.__name__
        else:
            label, _, use = use.partition("=") if "=" in use else (use.rpartition(":")[2], "", use)
        if label in found:
            raise InputError(f"two newcomers are labelled {label!r}; write LABEL=… before one")
        found[label] = use
    if not found:
        raise InputError("name at least one optimizer to compare")
    return found


def _entry(label: str, use: Newcomer, own: dict[str, Any]) -> Any:
    if label not in own:
        return {"use": reading.FromCommandLine(use) if isinstance(use, str) else use}
    if use != label and use != (own[label].get("use") if isinstance(own[label], dict) else None):
        raise InputError(f"the study already has an optimizer {label!r}; write LABEL={use}")
    return own[label]


def _refuse_without_grid(label: str, content: dict[str, Any]) -> None:
    if not content.get("grid") and content["optimizers"][label].keys() == {"use"}:
        raise InputError(
            f"the study has no `grid` for {label} to run on; give it axes, as in "
            f"--set 'optimizers.{label}.gamma={{log: [1e-4, 1e2], num: 7}}'"
        )
