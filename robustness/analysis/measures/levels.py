"""The levels of one task axis, and one optimizer's trials on all of them as one array."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from robustness.analysis.measures.quality import Comparison, Graded
from robustness.study.levels import TaskAxis


def level_boxes(positions: np.ndarray) -> np.ndarray:
    """Each reaches to the midpoints between levels, and no further than the first and last."""
    return np.diff([positions[0], *(positions[:-1] + positions[1:]) / 2, positions[-1]])


@dataclass(frozen=True)
class Levels:
    """Its arrays have an entry for each level that counts, in the order of `counted`."""

    axis: TaskAxis
    comparisons: dict[str, Comparison]
    """In the axis's order. A level that the stores lack, or that has no such score, is not here."""

    @cached_property
    def counted(self) -> dict[str, Comparison]:
        return {label: one for label, one in self.comparisons.items() if one.trained}

    @property
    def left_out(self) -> list[str]:
        return [label for label in self.axis.values if label not in self.counted]

    @property
    def optimizers(self) -> list[str]:
        return list(dict.fromkeys(n for one in self.comparisons.values() for n in one.landscapes))

    @cached_property
    def places(self) -> np.ndarray:
        """Where on the whole axis each is. A level that is left out keeps its place and its box."""
        return np.flatnonzero([label in self.counted for label in self.axis.values])

    @cached_property
    def ordered(self) -> bool:
        return all(type(value) in (int, float) for value in self.axis.values.values())

    @cached_property
    def in_decades(self) -> bool:
        return self.ordered and all(0 < value < math.inf for value in self.axis.values.values())

    @property
    def unit(self) -> str:
        return "decades" if self.in_decades else "levels"

    @cached_property
    def all_positions(self) -> np.ndarray:
        """Of every level, counted or not, in the axis's unit."""
        values = [*self.axis.values.values()]
        return np.log10(np.array(values, float)) if self.in_decades else np.arange(len(values))

    @property
    def positions(self) -> np.ndarray:
        return self.all_positions[self.places]

    @cached_property
    def boxes(self) -> np.ndarray:
        if not self.in_decades:
            return np.ones(len(self.places))
        return level_boxes(self.all_positions)[self.places]

    @property
    def range(self) -> float:
        return float(self.boxes.sum())

    @cached_property
    def ends(self) -> np.ndarray:
        """Those beyond which nothing is known: the outermost, and those beside one left out."""
        known = np.isin(self.places - 1, self.places) & np.isin(self.places + 1, self.places)
        return ~known & self.ordered

    @cached_property
    def gaps(self) -> np.ndarray:
        """From each to the next, where a border could lie anywhere between them; otherwise 0."""
        return np.diff(self.positions) * (np.diff(self.places) == 1) * self.in_decades

    @property
    def base(self) -> int | None:
        """Which of them the base is."""
        return [*self.counted].index(self.axis.base) if self.axis.base in self.counted else None

    @cached_property
    def seeds(self) -> np.ndarray:
        return reduce(np.union1d, (one.seeds for one in self.counted.values()), np.empty(0, int))

    def lacking(self, optimizer: str) -> list[str]:
        """The levels that count, but have no result of this optimizer."""
        return [
            label
            for label, one in self.counted.items()
            if optimizer not in one.landscapes or not one.landscapes[optimizer].seeds.any()
        ]

    def of(self, optimizer: str) -> "Levels":
        """Only those at which it has results count."""
        lacking = self.lacking(optimizer)
        return Levels(self.axis, {n: one for n, one in self.counted.items() if n not in lacking})

    def on_whole_axis(self, table: np.ndarray) -> np.ndarray:
        """With NaN, along its last axis, at the levels that are left out."""
        whole = np.full((*table.shape[:-1], len(self.axis.values)), np.nan)
        whole[..., self.places] = table
        return whole

    def is_complete(self, optimizer: str) -> bool:
        return bool(self.counted) and not self.lacking(optimizer)

    def fewest_seeds(self, *optimizers: str) -> int:
        """That these have in common at any one level."""
        return min(int(one.common_seeds(*optimizers).sum()) for one in self.counted.values())

    def graded(
        self, optimizer: str, beside: Sequence[str] = (), without: int | None = None
    ) -> list[Graded]:
        """Its trials at each level, on the seeds that those `beside` it have there too."""
        return [
            one.graded(optimizer, one.common_seeds(optimizer, *beside), without)
            for one in self.counted.values()
        ]

    def replicates(
        self, optimizer: str, measure: Callable[[list[Graded]], Any], beside: Sequence[str] = ()
    ) -> list[Any]:
        """A measure on all seeds, and with each deleted from every level's s₀, s* and trials."""
        scored = sorted({seed for one in self.counted.values() for seed in one.scored_seeds})
        deleted = scored if len(scored) > 1 else []
        return [measure(self.graded(optimizer, beside, seed)) for seed in [None, *deleted]]

    @cached_property
    def kept(self) -> dict[Hashable, Any]:
        """Results that tables, claims and figures share. None of them may change one."""
        return {}


class SharedCells:
    """The cells of one optimizer that every level has, whether or not they have been run yet."""

    def __init__(self, levels: Levels, optimizer: str) -> None:
        self.levels = levels
        self.grids = [one.landscapes[optimizer].grid for one in levels.counted.values()]
        first, *others = (grid.cells.index for grid in self.grids)
        shared = reduce(lambda own, other: own[own.isin(other)], others, first)
        self.rows = [grid.cells.index.get_indexer(shared) for grid in self.grids]
        """At each level, their rows in its own tables."""

    @cached_property
    def default(self) -> np.ndarray:
        """Which of them is the default cell at every level: one, or none."""
        marks = [rows == grid.default for grid, rows in zip(self.grids, self.rows, strict=True)]
        return np.all(marks, axis=0)

    def by_cell(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Each level's value for each of its own cells, as [level, cell]."""
        return np.array([column[rows] for column, rows in zip(columns, self.rows, strict=True)])

    def by_trial(self, graded: list[Graded], table: Callable[[Graded], np.ndarray]) -> np.ndarray:
        """Each level's table as [level, cell, seed], with NaN for a seed that a level lacks."""
        seeds = self.levels.seeds
        found = np.full((len(graded), len(self.rows[0]), len(seeds)), np.nan)
        each = zip(found, graded, self.levels.counted.values(), self.rows, strict=True)
        for level, one, comparison, rows in each:
            level[:, seeds.searchsorted(comparison.seeds[one.seeds])] = table(one)[rows]
        return found
