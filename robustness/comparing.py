"""`compare`: train only new optimizers on a finished study, and rank them among the rest."""

import json
import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from robustness import runner
from robustness.errors import InputError, unknown
from robustness.plugins.catalog import LoadedStudy, load_document
from robustness.store import Store
from robustness.store.folder import Location
from robustness.study import reading
from robustness.study.file import entries
from robustness.study.levels import base_of
from robustness.study.origins import Origin
from robustness.study.resolved import RATES, Study

logger = logging.getLogger(__name__)

Newcomer = str | type


def compare(
    optimizers: Newcomer | Iterable[Newcomer] | Mapping[str, Newcomer],
    study: reading.StudySource,
    out: Location,
    *,
    address: str | None = None,
    overrides: Iterable[str] = (),
    only: Collection[str] = (),
    rerun: Collection[str] = (),
    newcomers_set_best: bool = False,
    report: bool = True,
) -> runner.Run:
    """Train only new optimizers on a finished study's grid, and rank them among its own.

    Args:
        optimizers: One or more newcomers, each a name, `file.py:Class`, `module:Class` or a class.
            A mapping, or `LABEL=…`, gives them labels.
        study: The study that `out` has results for, as `run` takes it.
        out: Its store, which gains the newcomers' trials.
        address: The Ray cluster to join, "auto" or HOST:PORT. Otherwise Ray starts here.
        overrides: KEY=VALUE texts that change the study, the newcomers' entries included.
        only: Labels of the tasks to train on.
        rerun: Labels of newcomers whose stored rows are set aside and trained again.
        newcomers_set_best: Whether newcomers may raise s*. Otherwise it stays that of the study's
            own optimizers, so that every newcomer is held to the same mark.
        report: Whether to write the report to `out`/report.

    Returns:
        A `Run`. Its `report.comparison` sets each newcomer against each other optimizer.

    Raises:
        InputError: An argument is wrong, a label is taken, or `out` has nothing to compare with.
        RunError: The work could not go on. The same call resumes it.

    Example:
        >>> outcome = robustness.compare("tiada", study, "results", report=False)
        >>> outcome.tally.pairs["toy", "tiada"].finished
        12
    """
    newcomers, overrides = _labelled(optimizers), reading.as_list(overrides)
    document = reading.read(study)
    own = entries(document.content.get("optimizers"), "optimizers")
    added = {label: _entry(label, use, own) for label, use in newcomers.items()}
    content = document.content | {"optimizers": own | added}
    document = reading.overridden(replace(document, content=content), overrides)
    only, rerun = reading.as_list(only), reading.as_list(rerun)
    _check_labels(document.content, newcomers, only, rerun)
    loaded = load_document(document, only=[*newcomers, *only])

    planned = loaded.study
    for label in newcomers:
        has_rates = not planned.optimizers[label].defaults.keys().isdisjoint(RATES)
        is_single = all(b.count() == 1 for b in planned.blocks if b.optimizer == label)
        if label not in own and has_rates and is_single:
            _refuse_without_grid(label, document.content)
    results = _results(out, [label for label in own if label not in newcomers])
    loaded = _without_bare_levels(loaded, {*results["task"], *only})
    _refuse_bare_tasks(planned := loaded.study, set(results["task"]))
    baselines = [label for label in own if label in set(results["optimizer"])]
    # A newcomer's grid is refined around the same border that the report will draw.
    setters = [*baselines, *(newcomers if newcomers_set_best else ())]
    blocks = [block.with_refinement(reference=setters) for block in planned.blocks]
    loaded = replace(loaded, study=planned.model_copy(update={"blocks": blocks}))
    origin = _origin(study, {k: v for k, v in newcomers.items() if k not in own}, overrides)
    outcome = runner.train(loaded, out, address=address, rerun=rerun, extend=True, origin=origin)
    if not report:
        return outcome
    scored = {label for (_, label), counts in outcome.tally.pairs.items() if counts.finished}
    return runner.reported(
        outcome,
        reference=baselines,
        newcomers=[label for label in newcomers if label in scored],
        newcomers_set_best=newcomers_set_best,
    )


def _origin(
    study: reading.StudySource, added: dict[str, Newcomer], overrides: list[str]
) -> Origin | None:
    """As a `run` would name the newcomers. `--set` can give neither a class nor every label."""
    if not all(
        isinstance(use, str) and not set(label) & set(".=*") for label, use in added.items()
    ):
        return None
    entries = (
        f"optimizers.{k}={json.dumps({'use': v}, ensure_ascii=False)}" for k, v in added.items()
    )
    return Origin.of(study, [*entries, *overrides])


def _check_labels(
    content: dict[str, Any], newcomers: Collection[str], only: list[str], rerun: list[str]
) -> None:
    tasks = entries(content.get("tasks"), "tasks")
    for label in newcomers:
        if label in tasks:
            raise InputError(
                f"{label!r} is also a task's label; give it another, as in new={label}"
            )
    for label in only:
        if not base_of(label, tasks):
            raise InputError(f"--only: {unknown('task', label, tasks)}")
    for label in rerun:
        if label not in newcomers:
            raise InputError(
                f"--rerun: {unknown('newcomer', label, newcomers)}. Any other rows would be set "
                "aside and not trained again; `robustness run --rerun` does both"
            )


def _results(out: Location, optimizers: list[str]) -> pd.DataFrame:
    trials = Store.open(out).trials(["task", "optimizer", "status"], skip_damaged=True).to_pandas()
    results = trials[(trials["status"] != "failed") & trials["optimizer"].isin(optimizers)]
    return results.drop_duplicates(["task", "optimizer"])


def _without_bare_levels(loaded: LoadedStudy, wanted: Collection[str]) -> LoadedStudy:
    """A study may have gained `vary` since its store was trained."""
    study = loaded.study
    tasks = {k: task for k, task in study.tasks.items() if k in wanted or not task.level}
    if bare := [label for label in study.tasks if label not in tasks]:
        logger.warning("left out, as the store has nothing to compare with: %s", ", ".join(bare))
    update = {
        "tasks": tasks,
        "blocks": [block for block in study.blocks if block.task in tasks],
        "searches": [search for search in study.searches if search.task in tasks],
    }
    recipes = {label: loaded.recipes[label] for label in tasks}
    return replace(loaded, study=study.model_copy(update=update), recipes=recipes)


def _refuse_bare_tasks(planned: Study, with_results: Collection[str]) -> None:
    tasks = dict.fromkeys(task for task, _ in planned.sizes()) or planned.tasks
    if bare := [task for task in tasks if task not in with_results]:
        others = ", or name the other tasks with --only" if len(bare) < len(tasks) else ""
        raise InputError(
            f"--out: that store has no results of the study's other optimizers on "
            f"{', '.join(bare)} to compare with; first `robustness run` the study into it{others}"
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
