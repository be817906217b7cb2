"""How many trials a changed study would add to a store, and how long the store says they take."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from robustness.analysis import measures
from robustness.analysis.comparisons import Comparisons
from robustness.analysis.tables.landscape import Landscape, State
from robustness.store.progress import Pair
from robustness.study.levels import family
from robustness.study.origins import Origin

Counts = Counter[Pair]


@dataclass(frozen=True)
class Trials:
    """They differ where results decide how many there are."""

    least: Counts = field(default_factory=Counter)
    likely: Counts = field(default_factory=Counter)
    most: Counts = field(default_factory=Counter)

    def __add__(self, other: "Trials") -> "Trials":
        return Trials(self.least + other.least, self.likely + other.likely, self.most + other.most)


@dataclass(frozen=True)
class Change:
    """To a study. One that changes nothing only finishes it."""

    overrides: tuple[str, ...] = ()
    optimizers: tuple[str, ...] = ()
    """The only ones to train, unless it is empty."""
    seeds: int = 0
    """The least number of them."""
    axes: Mapping[str, Mapping[str, Sequence[float]]] = field(default_factory=dict)
    """By optimizer, the values that replace an axis's."""
    levels: tuple[str, ...] = ()
    """For each level that is added, the one that it is most like."""
    unrefined: bool = False


class Costs:
    def __init__(self, comparisons: Comparisons) -> None:
        self._every, self._sources = comparisons.every, comparisons.sources
        stores = self._sources.stores
        self.origins = stores[0].manifest.known_origins() if len(stores) == 1 else {}
        self._searches = {
            (search.task, search.optimizer): search.trials
            for study in self._sources.studies
            for search in study.searches
        }
        columns = [snapshot.trials["seconds"].to_numpy() for snapshot in self._sources.snapshots]
        self._seconds = np.concatenate([np.empty(0), *columns])
        self._to_finish: dict[str, Trials] = {}

    def members(self, base: str) -> list[str]:
        """The tasks that `--only base` trains."""
        own = [label for label in self._every if family(label, self._sources.tasks) == base]
        return [label for label in own if self._command(label) == self._command(base)] or own

    def unfinished(self) -> list[str]:
        """The bases of the tasks on which the store's plan has trials that were never run."""
        found = (
            family(task, self._sources.tasks)
            for task, comparison in self._every.items()
            for one in comparison.landscapes.values()
            if one.count(State.UNRUN) or (one.grid.refinement and not one.grid.refinement.settled)
        )
        return list(dict.fromkeys(found))

    def _command(self, task: str) -> tuple[str, list[str]] | None:
        return (origin.digest, origin.overrides) if (origin := self.origins.get(task)) else None

    def origin(self, base: str) -> Origin | None:
        return self.origins.get(base)

    def optimizers(self, task: str) -> list[str]:
        """Those that the task's command trains on it."""
        origin, names = self.origins.get(task), self._every[task].landscapes
        return [name for name in names if origin is None or name in origin.optimizers]

    def seeds(self, base: str, least: int = 0) -> list[int]:
        """The study's, and then the lowest others."""
        origin = self.origins.get(base)
        own = origin.seeds if origin else self._every[self.members(base)[0]].seeds.tolist()
        others = (seed for seed in range(least + len(own)) if seed not in own)
        return [*own, *others][: max(least, len(own))]

    def trials(self, base: str, change: Change) -> Trials:
        if change != Change():
            return self._count(base, change)
        # Every open claim asks what it would take to finish each task.
        if base not in self._to_finish:
            self._to_finish[base] = self._count(base, change)
        return self._to_finish[base]

    def _count(self, base: str, change: Change) -> Trials:
        least, most, seeds = Counts(), Counts(), self.seeds(base, change.seeds)
        for task in self.members(base):
            for name in self.optimizers(task):
                if name in (change.optimizers or [name]):
                    for is_new in [False, *[True] * change.levels.count(task)]:
                        low, high = self._lacking((task, name), seeds, change, is_new)
                        least[task, name] += low
                        most[task, name] += high
        return Trials(+least, +most, +most)

    def _lacking(
        self, pair: Pair, seeds: Collection[int], change: Change, is_new: bool
    ) -> tuple[int, int]:
        """At least and at most."""
        comparison = self._every[pair[0]]
        grid = (landscape := comparison.landscapes[pair[1]]).grid
        done = _has_result(landscape) & np.isin(comparison.seeds, list(seeds)) & (not is_new)
        if grid.suggestions is not None:
            size = self._searches.get(pair, int((grid.rows >= 0).sum(axis=0).max()))
            least = most = size * len(seeds) - int(done.sum(axis=0).clip(max=size).sum())
        else:
            own = np.unique(np.concatenate(grid.blocks)) if grid.blocks else slice(None)
            cells, axes = grid.cells.iloc[own], change.axes.get(pair[1], {})
            for name, values in axes.items():
                rest = cells.assign(**{name: 0}).drop_duplicates().drop(columns=name)
                cells = rest.merge(pd.DataFrame({name: np.unique(values)}), how="cross")
            if axes:
                own = pd.concat([cells, grid.cells]).duplicated().to_numpy()[len(cells) :]
            least = most = len(cells) * len(seeds) - int(done[own].sum())
        if grid.stand_ins is not None and not change.unrefined:
            # A change starts the refining anew, and results decide where it goes.
            is_anew = is_new or bool(change.axes) or not set(seeds) <= set(comparison.scored_seeds)
            least = 0 if is_anew else int((grid.planned & ~_has_result(landscape)).sum())
            is_over = not is_anew and (grid.refinement is None or grid.refinement.settled)
            most = least if is_over else most
        return least, most

    def hours(self, counts: Counts) -> float | None:
        """On one core or GPU, at the mean time of each pair's trials that did not diverge."""
        total = 0.0
        for (task, optimizer), count in counts.items():
            landscape = self._every[task].landscapes[optimizer]
            rows = landscape.grid.rows[landscape.state == State.OK]
            rows = rows if len(rows) else landscape.grid.rows[_has_result(landscape)]
            total += count * float(measures.mean(self._seconds[rows])) / 3600
        return total if np.isfinite(total) else None


def _has_result(landscape: Landscape) -> np.ndarray:
    return np.isin(landscape.state, [State.OK, State.DIVERGED, State.UNSCORED])
