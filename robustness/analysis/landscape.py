"""The one shape that measures work on: a row for each cell and a column for each seed."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd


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

    @cached_property
    def axes(self) -> list[str]:
        """The hyperparameters that vary."""
        return [name for name, values in self.cells.items() if values.nunique(dropna=False) > 1]

    def is_numeric(self, name: str) -> bool:
        return (
            name in self.cells
            and self.cells[name].dtype.kind == "f"
            and bool(np.isfinite(self.cells[name]).all())
        )

    def slices(self, plane: list[str]) -> np.ndarray:
        """Numbers each cell by its setting of the axes outside `plane`, such as β."""
        others = [name for name in self.axes if name not in plane]
        if not others:
            return np.zeros(len(self.cells), int)
        return self.cells.groupby(others, dropna=False).ngroup().to_numpy()


@dataclass(frozen=True)
class Landscape:
    """One optimizer's results on one task and metric."""

    grid: Grid
    state: np.ndarray
    scores: np.ndarray
    """In the metric's units; NaN unless the trial is ok."""
    merit: np.ndarray
    untrained: np.ndarray
    """The merit before the first step; NaN where it is unknown."""

    @cached_property
    def diverged(self) -> np.ndarray:
        return self.state == State.DIVERGED

    @cached_property
    def scored(self) -> np.ndarray:
        return (self.state == State.OK) | self.diverged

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
        return self.scored[:, self.grid.required].all(axis=1) & self.begun

    @cached_property
    def eligible(self) -> np.ndarray:
        """The cells that may be chosen as best: the finished, or else the furthest along."""
        if self.finished.any():
            return self.finished
        counts = self.scored.sum(axis=1)
        return counts == max(counts.max(), 1)

    def count(self, state: State) -> int:
        return int((self.state == state).sum())
