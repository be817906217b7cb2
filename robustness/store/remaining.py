"""How many of a study's trials a store lacks, found without loading the tasks' data."""

from typing import NamedTuple

from robustness.store.plan import PLAN_COLUMNS
from robustness.store.progress import Pair, finished_counts
from robustness.store.publishing import changes
from robustness.store.store import FINISHED, Store, among
from robustness.study.resolved import Block, Study


class Remaining(NamedTuple):
    least: dict[Pair, int]
    most: dict[Pair, int]
    """More than `least` where a grid is yet to be refined."""
    changed: dict[str, list[str]]
    """For each label whose rows are of other code or settings, and so do not count, how."""


def remaining(study: Study, store: Store) -> Remaining:
    """A failed trial is left, since a run retries it. The data is taken to be unchanged."""
    stored = store.study
    tasks = {
        label: task.model_copy(update={"data": stored.tasks.get(label, task).data})
        for label, task in study.tasks.items()
    }
    rows = store.trials([*PLAN_COLUMNS, "status"], skip_damaged=True).filter(FINISHED)
    found = changes(stored, study.model_copy(update={"tasks": tasks}))
    changed = {
        label: how
        for (kind, label), how in found.items()
        if len(rows.select([kind]).filter(among(kind, [label])))
    }
    for kind, label in found:
        rows = rows.filter(~among(kind, [label]))

    def left(plan: Study) -> dict[Pair, int]:
        done = finished_counts(plan, rows)
        return {pair: max(size - done[pair], 0) for pair, size in plan.sizes().items()}

    if not any(block.refine for block in study.blocks):
        return Remaining(lacking := left(study), lacking, changed)
    # A refinement goes the stored way only if all that it follows from is the same.
    followed = {
        task
        for task in study.tasks
        if study.seeds == stored.seeds and _grids(study, task) == _grids(stored, task)
    }
    blocks = [b for b in study.blocks if b.task not in followed]
    blocks += [b for b in stored.blocks if b.task in followed]
    least = left(study.model_copy(update={"blocks": blocks}))
    unsettled = {b.task for b in blocks if b.refine and not b.refine.settled}
    unsettled |= {task for (task, _), count in least.items() if count}
    most = left(study.unrefined())
    return Remaining(least, {p: most[p] if p[0] in unsettled else 0 for p in most}, changed)


def _grids(study: Study, task: str) -> list[Block]:
    """As they are before any refining."""
    return [b.with_refinement(chosen=[], settled=False) for b in study.blocks if b.task == task]
