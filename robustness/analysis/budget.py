"""The steps at which optimizers have spent equally many gradient evaluations."""

import numpy as np

from robustness.analysis.curves import Curves
from robustness.analysis.landscape import Grid

_NEAR = 0.95


def equal_budget(
    spent: Curves, grids: list[Grid], last_step: int | None
) -> tuple[float, np.ndarray] | None:
    """The largest budget near which every optimizer was evaluated, and each trial's step there.

    An evaluation counts if it comes within the budget's last 5%. Scores are never interpolated.
    """
    each = [spent.of(grid.rows) for grid in grids]
    limit = np.inf if last_step is None else last_step
    levels = [np.unique(one.value[(one.step <= limit) & (one.value > 0)]) for one in each]
    for budget in np.unique(np.concatenate(levels))[::-1]:
        if all(((own >= _NEAR * budget) & (own <= budget)).any() for own in levels):
            break
    else:
        return None
    steps = np.full(spent.trials, -1)
    for one, grid in zip(each, grids, strict=True):
        near = (one.value >= _NEAR * budget) & (one.value <= budget) & (one.step <= limit)
        np.maximum.at(steps, one.row[near], one.step[near])
        # A trial with no evaluation there had diverged by then, or else is missing.
        rows = grid.rows[grid.rows >= 0]
        steps[rows[steps[rows] < 0]] = one.step[near].max()
    return float(budget), steps
