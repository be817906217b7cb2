"""What a cell may lose to seeds that diverge or collapse, though none of the few that were run did.

Five seeds miss a 10% chance of diverging more often than not, and a t interval then shows a cell
both better and steadier than it is. The cells around it tell whether there is cause to fear that.
A trial that collapses keeps a finite score, as a network of dead units does, and costs as much.
"""

import numpy as np

from robustness.analysis.intervals import Estimate
from robustness.analysis.intervals.adjustment import highest_chance
from robustness.analysis.measures import mean
from robustness.analysis.measures.quality import Graded
from robustness.analysis.tables.landscape import Grid
from robustness.study.resolved import RATES

# So many trials miss a 5% chance of diverging less than once in fifty.
_TELLING_TRIALS = 80
# A trial has collapsed if it gains under the first share, where another seed reaches the second.
_COLLAPSED, _LEARNED = 0.25, 0.75


def possible_loss(graded: Graded, table: np.ndarray, cell: int | None, start: float = 0.0) -> float:
    """By how much the cell's mean in `table` may be too high, where a lost trial counts as `start`.

    0 unless some cell nearby is lost on some seeds and not on others.
    """
    if cell is None:
        return 0.0
    landscape, quality = graded.landscape, graded.unclipped
    # Shares of this cell's own gain, or a stronger optimizer would hide a weaker one's collapses.
    own = min(float(np.fmax.reduce(quality[cell], initial=0.0)), 1.0)
    lost, scored = landscape.diverged[:, graded.seeds], landscape.scored[:, graded.seeds]
    lost = lost | collapsed(quality / own) if own else lost
    survived = scored & ~lost
    erratic = lost.any(axis=1) & survived.any(axis=1)
    if not (survived[cell].any() and erratic.any()):
        return 0.0
    if not erratic[_nearby(landscape.grid, cell, scored.sum(axis=1))].any():
        return 0.0
    seen, seeds = int(lost[cell].sum()), int(scored[cell].sum())
    gain = float(mean(table[cell, survived[cell]])) - start
    return (highest_chance(seen, seeds) - seen / seeds) * max(gain, 0.0)


def collapsed(gains: np.ndarray) -> np.ndarray:
    """Which trials did, given each one's share of a full gain, by cell and seed."""
    return (gains >= _LEARNED).any(axis=1, keepdims=True) & (gains < _COLLAPSED)


def _nearby(grid: Grid, cell: int, trials: np.ndarray) -> np.ndarray:
    """The cells at its other settings whose rates are at most one step above its own.

    They reach one step below, or as many as it takes to hold enough of `trials`, a count by cell.
    """
    rates = [name for name in RATES if grid.is_numeric(name)]
    # An import may hold its rates under any name.
    rates = rates or [name for name in grid.axes if grid.is_numeric(name)]
    slices = grid.slices(rates)
    near, away = slices == slices[cell], np.zeros(len(slices), int)
    for name in rates:
        values = grid.cells[name].to_numpy()
        places = np.unique(values[near]).searchsorted(values)
        near &= places <= places[cell] + 1
        away = np.maximum(away, abs(places - places[cell]))
    too_few = np.bincount(away[near], trials[near]).cumsum() < _TELLING_TRIALS
    return near & (away <= max(too_few.sum(), 1))


def widened(found: Estimate, *shifts: tuple[str, float]) -> tuple[Estimate, tuple[str, ...]]:
    """To hold the figure as each optimizer's `possible_loss` would shift it; and who widened it."""
    value, lo, hi = found
    beyond = {value + by: name for name, by in shifts if value + by < lo or value + by > hi}
    names = tuple(dict.fromkeys(beyond.values()))
    return Estimate(value, min([lo, *beyond]), max([hi, *beyond])), names
