"""Which trials may train together, and the order in which their packs are run."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal

from robustness.study.resolved import Params, Study, Trial, canonical


def shared_settings(cell: Params) -> Params:
    """What a pack's trials must have in common: every hyperparameter that is not a float."""
    return {name: value for name, value in cell.items() if not isinstance(value, float)}


def compiled_from_bytes(study: Study, task: str, setting: bool | Literal["auto"]) -> float:
    """How much memory a trial's step must take for compiling it to pay. 0 means that it does.

    Compiling a small step takes a second for each optimizer, and saves at least 20 µs on each step
    of a trial and fifty times that on each step of a pack. Compiling a large one takes ten
    seconds, and saves roughly 0.5 ns for each byte. All this follows from the plan, not from a
    clock or from what is left, so that a resumed run rounds as the first did.
    """
    if setting != "auto":
        return 0 if setting else math.inf
    trials = max([1, *(size for (name, _), size in study.sizes().items() if name == task)])
    steps = study.tasks[task].steps or 1
    return 0 if steps * (trials + 50 * len(study.seeds)) >= 40_000 else 2e10 / (steps * trials)


def packable_groups(trials: Iterable[Trial]) -> list[list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        settings = canonical(shared_settings(trial.params))
        groups[trial.task, trial.optimizer, trial.seed, settings].append(trial)
    return list(groups.values())


def form_packs(
    groups: list[list[Trial]], sizes: Mapping[str, int], workers: int
) -> list[list[Trial]]:
    """Packs of at most each task's size, a coarse grid of every optimizer first.

    A study that is stopped early then still covers its whole window.
    """
    seeds = list(dict.fromkeys(group[0].seed for group in groups))
    ranked = []
    for group in groups:
        wanted = max(math.ceil(len(group) / sizes[group[0].task]), workers // len(groups))
        count = min(wanted, len(group))
        cells = _coarse_first(group) if count > 1 else group
        for index in range(count):
            first, last = (len(cells) * i // count for i in (index, index + 1))
            ranked.append(((first, seeds.index(group[0].seed)), cells[first:last]))
    return [pack for _, pack in sorted(ranked, key=lambda entry: entry[0])]


def tapered(packs: list[list[Trial]], workers: int, sizes: Mapping[str, int]) -> list[list[Trial]]:
    """With the last packs cut ever smaller, so that all workers end together.

    Only the tasks in `sizes` are cut, and to no less than a fifth of that size.
    """

    def halves(pack: list[Trial]) -> list[list[Trial]]:
        half = len(pack) // 2
        return (
            [pack[:half], pack[half:]] if 5 * half >= sizes.get(pack[0].task, math.inf) else [pack]
        )

    for count in (2 * workers, workers) if workers > 1 else ():
        packs = packs[:-count] + [half for pack in packs[-count:] for half in halves(pack)]
    return packs


def _coarse_first(trials: list[Trial]) -> list[Trial]:
    depths = {
        name: _depths(sorted({trial.params[name] for trial in trials}))
        for name, value in trials[0].params.items()
        if isinstance(value, float)
    }
    return sorted(
        trials, key=lambda trial: max((d[trial.params[n]] for n, d in depths.items()), default=0)
    )


def _depths(values: list[float]) -> dict[float, int]:
    """How many halvings of the axis it takes to reach each value. The ends take none."""
    depths = dict.fromkeys((values[0], values[-1]), 0)
    spans = [(0, len(values) - 1, 1)]
    for low, high, depth in spans:
        if high - low > 1:
            middle = (low + high) // 2
            depths[values[middle]] = depth
            spans += [(low, middle, depth + 1), (middle, high, depth + 1)]
    return depths
