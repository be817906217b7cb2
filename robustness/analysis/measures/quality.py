"""Quality: where a trial stands between the untrained score s₀ and the best score s*."""

import math
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from robustness.analysis.intervals import Estimate, held_out_interval
from robustness.analysis.measures import ROUNDING, mean
from robustness.analysis.measures.heldout import best_row, best_rows, held_out, leaders
from robustness.analysis.tables.landscape import Landscape
from robustness.analysis.tables.plane import Plane
from robustness.analysis.tables.scale import Scale

_MOST_BEST_CELLS = 10
Result = TypeVar("Result")


@dataclass(frozen=True)
class Anchors:
    """s₀ and s*, as merit."""

    untrained: float
    best: float
    bounds: tuple[float, float]
    """The interval of s*."""
    gain: Estimate
    """s* − s₀."""
    luckiest_start: float
    """The best untrained merit of any seed."""
    setter: tuple[str, int] | None
    """The optimizer and cell that are best on all seeds."""
    best_cells: list[tuple[str, int]]
    """The same for the k best, the best first. Empty if only adaptive searches set s*."""
    level: list[str]
    """The other optimizers that have a cell as good as the setter's."""
    from_worst: bool
    """Whether s₀ is the worst finite score, for want of an untrained one."""
    held: np.ndarray
    """The held-out merit of each seed, of which s* is the mean."""
    from_searches: bool
    """Whether s* is not held out, because adaptive searches alone can set it."""

    @property
    def improves(self) -> bool:
        return self.best - self.untrained > ROUNDING * abs(self.untrained)


@dataclass(frozen=True)
class Graded:
    """One optimizer's trials on some of the seeds, set against the anchors."""

    landscape: Landscape
    seeds: np.ndarray
    """Which of the task's seeds the columns are."""
    anchors: Anchors
    selection: "Graded | None"
    """The same trials on the metric that chooses cells, if that is another."""

    @cached_property
    def merit(self) -> np.ndarray:
        return _filled(self.landscape, self.seeds, self.anchors.untrained)

    @cached_property
    def unclipped(self) -> np.ndarray:
        anchors = self.anchors
        span = anchors.best - anchors.untrained if anchors.improves else np.nan
        with np.errstate(over="ignore"):
            return (self.merit - anchors.untrained) / span

    @cached_property
    def quality(self) -> np.ndarray:
        return self.unclipped.clip(0, 1)

    @property
    def chooser(self) -> "Graded":
        return self.selection or self

    @cached_property
    def eligible(self) -> np.ndarray:
        return self.landscape.eligible & self.chooser.landscape.eligible

    @cached_property
    def choice(self) -> np.ndarray:
        """The merit on which cells are chosen, with NaN for those that may not be."""
        return np.where(self.eligible[:, None], self.chooser.merit, np.nan)


def _filled(landscape: Landscape, seeds: np.ndarray, untrained: float) -> np.ndarray:
    return np.where(landscape.diverged, untrained, landscape.merit)[:, seeds]


class Comparison:
    """All optimizers on one task and metric."""

    def __init__(
        self,
        name: str,
        scale: Scale,
        seeds: np.ndarray,
        landscapes: dict[str, Landscape],
        plane: Plane,
        selection: "Comparison | None" = None,
        reference: Collection[str] | None = None,
        best_cells: int | None = None,
    ) -> None:
        self.name = name
        self.scale = scale
        self.seeds = seeds
        self.landscapes = landscapes
        self.plane = plane
        self.selection = selection
        self.reference = [name for name in landscapes if reference is None or name in reference]
        self._best_cells = best_cells
        self._anchors: dict[int | None, Anchors] = {}
        self._kept: dict[Hashable, Any] = {}

    def once(self, compute: Callable[..., Result], *arguments: Hashable | np.ndarray) -> Result:
        """`compute(self, *arguments)`, kept for all who ask again. None of them may change it."""
        key = compute, *(a.tobytes() if isinstance(a, np.ndarray) else a for a in arguments)
        if key not in self._kept:
            self._kept[key] = compute(self, *arguments)
        return self._kept[key]

    @cached_property
    def scored_seeds(self) -> list[int]:
        return self.seeds[np.any([one.seeds for one in self.landscapes.values()], axis=0)].tolist()

    @property
    def provisional(self) -> bool:
        """Whether unfinished cells had to set s*, because no cell is finished."""
        return not any(self.landscapes[name].finished.any() for name in self.setters)

    @cached_property
    def setters(self) -> list[str]:
        """Who sets s*. An adaptive search cannot be held out, so it does only if no other can."""
        even = [name for name in self.reference if not self.landscapes[name].grid.adaptive]
        return even or self.reference

    @cached_property
    def best_count(self) -> int:
        """k: of how many cells s* is the median. One alone may lie at the edge of stability.

        Inferred cells count towards it, so that a refined grid has the k of the full one.
        """
        landscapes = [self.landscapes[name] for name in self.setters]
        counted = (one.eligible if self.provisional else one.finished for one in landscapes)
        hundredth = math.ceil(sum(int(cells.sum()) for cells in counted) / 100)
        wanted = self._best_cells or min(hundredth, _MOST_BEST_CELLS)
        return max(1, min(wanted, sum(map(len, self._candidates.values()))))

    @cached_property
    def _candidates(self) -> dict[str, np.ndarray]:
        """The cells that may set s*, by optimizer."""
        found = {}
        for name in self.setters:
            own, chooser = self.landscapes[name], (self.selection or self).landscapes[name]
            cells = own.eligible if self.provisional else own.finished
            found[name] = np.flatnonzero(cells & chooser.eligible)
        return found

    @cached_property
    def trained(self) -> bool:
        anchors = self.anchors()
        # An untrained AUC swings so much between seeds that with three of them the gain's interval
        # can hold 0 while every seed reaches 0.99.
        beyond_every_start = anchors.bounds[0] > anchors.luckiest_start
        return anchors.improves and bool(beyond_every_start or not anchors.gain.lo <= 0)

    @property
    def hopeless(self) -> bool:
        """Whether no cell at all beats s₀. One erratic cell can spoil s* while others learn."""
        anchors = self.anchors()
        cells = (mean(self.graded(name).merit) for name in self.landscapes)
        best = max(np.fmax.reduce(one, initial=-np.inf) for one in cells)
        if np.isnan(anchors.untrained):
            return bool(best == -np.inf)
        return not (anchors.improves or replace(anchors, best=best).improves)

    def weights(self, optimizer: str) -> np.ndarray:
        """What each cell counts for in a share or a mean: nothing outside the window."""
        return self.landscapes[optimizer].grid.weights * self.plane.inside[optimizer]

    def common_seeds(self, *optimizers: str) -> np.ndarray:
        return np.all([self.landscapes[name].seeds for name in optimizers], axis=0)

    def anchors(self, without: int | None = None) -> Anchors:
        if without not in self._anchors:
            self._anchors[without] = self._find_anchors(self.seeds != without)
        return self._anchors[without]

    def graded(
        self, optimizer: str, seeds: np.ndarray | None = None, without: int | None = None
    ) -> Graded:
        """`seeds` limits this optimizer's trials; `without` deletes a seed from the anchors too."""
        landscape = self.landscapes[optimizer]
        kept = (landscape.seeds if seeds is None else seeds) & (self.seeds != without)
        selection = self.selection.graded(optimizer, kept, without) if self.selection else None
        return Graded(landscape, kept, self.anchors(without), selection)

    def replicates(
        self, optimizer: str, measure: Callable[[Graded], Any], seeds: np.ndarray | None = None
    ) -> np.ndarray:
        """A measure on all seeds and with each deleted, recomputing s₀, s* and every choice."""
        deleted = self.scored_seeds if len(self.scored_seeds) > 1 else []
        return np.array([measure(self.graded(optimizer, seeds, one)) for one in [None, *deleted]])

    def extremes(self, optimizer: str, measure: Callable[[Graded], Any]) -> np.ndarray:
        """A measure with s* at either end of its own interval.

        Near a quality of 1, clipping hides the doubt about s* from the jackknife.
        """
        graded = self.graded(optimizer)
        anchors = graded.anchors
        ends = [replace(anchors, best=bound) for bound in anchors.bounds]
        return np.array([measure(replace(graded, anchors=end)) for end in ends])

    def _untrained(self, seeds: np.ndarray) -> tuple[np.ndarray, bool]:
        """s₀ for each seed, and whether it is the worst score instead."""
        landscapes = [self.landscapes[name] for name in self.reference]
        nothing = np.empty((0, len(seeds)))
        starts = mean(np.vstack([nothing, *(one.untrained for one in landscapes)]), axis=0)[seeds]
        if not np.isnan(starts).all():
            return np.where(np.isnan(starts), mean(starts), starts), False
        merit = np.vstack([nothing, *(one.merit for one in landscapes)])[:, seeds]
        return np.full(seeds.sum(), np.fmin.reduce(merit, axis=None, initial=np.nan)), True

    def _find_anchors(self, seeds: np.ndarray) -> Anchors:
        starts, from_worst = self._untrained(seeds)
        untrained = float(mean(starts))
        chooser = self.selection or self
        chooser_untrained = float(mean(chooser._untrained(seeds)[0]))
        nothing = np.empty((0, seeds.sum()))

        def stacked(of: Comparison, start: float) -> np.ndarray:
            each = self._candidates.items()
            tables = (_filled(of.landscapes[name], seeds, start)[cells] for name, cells in each)
            return np.vstack([nothing, *tables])

        scores = stacked(self, untrained)
        choice = stacked(chooser, chooser_untrained) if self.selection else scores
        held = held_out(scores, choice, self.best_count)
        owners = np.repeat(range(len(self.setters)), [*map(len, self._candidates.values())])
        cells = np.concatenate([np.empty(0, int), *self._candidates.values()])

        def named(row: int) -> tuple[str, int]:
            return self.setters[owners[row]], int(cells[row])

        setter = None if (first := best_row(choice)) is None else named(first)
        level = [self.setters[at] for at in np.unique(owners[leaders(mean(choice))])[1:]]
        searches = [name for name in self.setters if self.landscapes[name].grid.adaptive]
        if searches:
            found, chosen = (
                np.vstack([one.landscapes[name].merit[:, seeds] for name in searches])
                for one in (self, chooser)
            )
            held = mean(np.where(leaders(chosen), found, np.nan), axis=0)
        gain = held_out_interval(held - starts)
        best, lo, hi = map(float, held_out_interval(held))
        luckiest = float(starts.max(initial=-np.inf))
        return Anchors(
            untrained,
            best,
            (lo, hi),
            gain,
            luckiest,
            setter,
            [named(row) for row in best_rows(choice, self.best_count)],
            level,
            from_worst,
            held,
            bool(searches),
        )
