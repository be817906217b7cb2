"""The one shape that measures work on: a row for each cell and a column for each seed."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd

from robustness.study.resolved import EVEN_SAMPLERS, RATES, REFINE, Refinement


class State(IntEnum):
    ABSENT = 0
    """Neither planned nor run."""
    OK = 1
    DIVERGED = 2
    FAILED = 3
    UNRUN = 4
    UNSCORED = 5
    """Run, but not evaluated on this metric at this step."""


@dataclass(frozen=True)
class Grid:
    """The cells of one task and optimizer, and where their trials are in the trials table."""

    cells: pd.DataFrame
    """A column for each hyperparameter. The index names a cell across tasks."""
    rows: np.ndarray
    """Each trial's row, or -1."""
    planned: np.ndarray
    """Which trials the plan asks for."""
    required: np.ndarray
    """Which seeds a cell needs to be finished."""
    blocks: list[np.ndarray]
    """The cells of each planned block. An import has none."""
    default: int | None
    weights: np.ndarray
    """What each cell counts for in a share or mean."""
    departures: list[str] = field(default_factory=list)
    """What the study fixes at another value than its default, also in the `default` cell."""
    fixed: list[str] = field(default_factory=list)
    """What is the same in every cell, and yet must be told to someone who would repeat one."""
    sampler: str | None = None
    """What proposed the cells, unless they are a full grid."""
    suggestions: np.ndarray | None = None
    """In a search, each trial's place in its seed's order, or -1."""
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The ranges that a search draws from, whose ends it never quite reaches."""
    pending: int = 0
    """The trials that a search has yet to make."""
    stand_ins: np.ndarray | None = None
    """In a refined grid, the cell whose results each cell takes: itself, if it was trained."""
    refinement: Refinement | None = None
    """None also where a later run has replaced the plan."""
    rateless: bool = False
    """Whether the optimizer is known to have no rate, under any name."""
    has_y: bool = True
    """False if the task is known to be a minimization."""
    says_lr: bool = False
    """Whether γ is the task's one rate, and so is written as lr."""

    @property
    def adaptive(self) -> bool:
        """Whether a search chose the cells by their scores, so that they are no even sample."""
        return self.sampler not in (None, REFINE, *EVEN_SAMPLERS)

    @property
    def has_rates(self) -> bool:
        return any(name in self.cells for name in RATES)

    @property
    def geometry(self) -> Hashable:
        """Equal for two grids of one optimizer whose cells lie alike, whatever their trials gave.

        Most levels of a task have their base's, and what follows from it is slow to work out.
        """
        cells = self.cells.index.to_numpy().tobytes()
        stand_ins = None if self.stand_ins is None else self.stand_ins.tobytes()
        origin = bool(self.blocks), self.sampler, self.suggestions is None, *self.ranges.items()
        lone = self._lone.tobytes()
        return cells, stand_ins, lone, origin, self.rateless, self.has_y, self.says_lr

    @cached_property
    def inferred(self) -> np.ndarray:
        own = np.arange(len(self.cells))
        return self.spread(own) != own

    def spread(self, table: np.ndarray) -> np.ndarray:
        """A table by cell, in which each inferred cell has the entries of its stand-in."""
        return table if self.stand_ins is None else table[self.stand_ins]

    @cached_property
    def axes(self) -> list[str]:
        """The hyperparameters that vary."""
        return _varying(self.cells)

    @cached_property
    def _lone(self) -> np.ndarray:
        """Which cells only a block of one cell asks for."""
        lone = np.zeros(len(self.cells), bool)
        for block in sorted(self.blocks, key=len):
            lone[block] = len(block) == 1
        return lone

    @cached_property
    def off_grid(self) -> np.ndarray:
        """Which lone cells, such as a default, lie beyond the others, and would begin an empty row.

        They widen no window and have no box, since nothing was trained on the way to them.
        """
        found = np.zeros(len(self.cells), bool)
        if self._lone.any():
            varying = set(_varying(others := self.cells[~self._lone]))
            for name in filter(self.is_numeric, self.axes):
                if varying - {name}:
                    found |= (
                        ~self.cells[name].between(others[name].min(), others[name].max()).values
                    )
        return found

    @cached_property
    def swept(self) -> list[str]:
        """The axes that vary without the cells off the grid."""
        return _varying(self.cells[~self.off_grid]) if self.off_grid.any() else self.axes

    def values(self, name: str) -> np.ndarray:
        """Of one hyperparameter, without the cells off the grid."""
        return self.cells[name].to_numpy()[~self.off_grid]

    def is_numeric(self, name: str) -> bool:
        return (
            name in self.cells
            and self.cells[name].dtype.kind == "f"
            and bool(np.isfinite(self.cells[name]).all())
        )

    def slices(self, plane: list[str]) -> np.ndarray:
        """Numbers each cell by its setting of the axes outside `plane`, such as β."""
        others = tuple(name for name in self.axes if name not in plane)
        if others not in self._slices:
            numbers = np.zeros(len(self.cells), int)
            for name in others:
                codes, levels = self.cells[name].factorize(sort=True, use_na_sentinel=False)
                numbers = np.unique(numbers * len(levels) + codes, return_inverse=True)[1]
            self._slices[others] = numbers
        return self._slices[others]

    @cached_property
    def _slices(self) -> dict[tuple[str, ...], np.ndarray]:
        return {}


def _varying(cells: pd.DataFrame) -> list[str]:
    return [name for name, values in cells.items() if values.nunique(dropna=False) > 1]


@dataclass(frozen=True)
class Landscape:
    """One optimizer's results on one task and metric."""

    grid: Grid
    state: np.ndarray
    """Of the cells' own trials, as are `scores` and `untrained`. The rest fills in the inferred."""
    scores: np.ndarray
    """In the metric's units; NaN unless the trial is ok."""
    merit: np.ndarray
    untrained: np.ndarray
    """The merit before the first step; NaN where it is unknown."""

    @cached_property
    def diverged(self) -> np.ndarray:
        return self.grid.spread(self.state == State.DIVERGED)

    @cached_property
    def scored(self) -> np.ndarray:
        return self.grid.spread(self.state == State.OK) | self.diverged

    @cached_property
    def seeds(self) -> np.ndarray:
        """Which of the task's seeds have a result."""
        return self.scored.sum(axis=0) > 0

    @cached_property
    def begun(self) -> np.ndarray:
        """Which cells have a result."""
        return self.scored.sum(axis=1) > 0

    @cached_property
    def finished(self) -> np.ndarray:
        awaited = self.grid.inferred & self.grid.planned.any(axis=1)
        return self.scored[:, self.grid.required].all(axis=1) & self.begun & ~awaited

    @cached_property
    def eligible(self) -> np.ndarray:
        """The cells that may be chosen as best: the finished, or else the furthest along.

        An adaptive search has none: it chose its cells on the one seed that has a score for them.
        """
        candidates = ~self.grid.inferred & (not self.grid.adaptive)
        if (self.finished & candidates).any():
            return self.finished & candidates
        counts = self.scored.sum(axis=1) * candidates
        return counts == max(counts.max(), 1)

    def count(self, state: State) -> int:
        return int((self.state == state).sum()) + (self.grid.pending if state == State.UNRUN else 0)
