"""The measures, as pure functions.

A table has a row for each cell and a column for each seed. NaN is a missing trial, which is never
scored. `weights` says what each cell counts for.
"""

from typing import Any

import numpy as np

# 0.86 between 0.5 and 0.9 is a quality of 0.9, though floating point makes it 0.8999999999999999.
ROUNDING = 1e-9


def mean(table: np.ndarray, axis: int = -1) -> np.ndarray:
    """The mean of what is there; NaN, without a warning, where nothing is."""
    present = ~np.isnan(table)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(present, table, 0).sum(axis) / present.sum(axis)


def difference(one: Any, other: Any) -> Any:
    """Exactly 0 where the two differ only by rounding, which must never count as a lead."""
    return np.where(np.isclose(one, other, rtol=1e-12, atol=0), 0.0, one - other)


def over_cells(values: np.ndarray, weights: np.ndarray) -> float:
    present = ~np.isnan(values) & (weights > 0)
    own = weights[present]
    return float((values[present] * own).sum() / own.sum()) if len(own) else np.nan


def is_good(quality: np.ndarray, good: float) -> np.ndarray:
    """1 for a good trial, 0 for any other, NaN for a missing one."""
    return np.where(np.isnan(quality), np.nan, quality >= good - ROUNDING)


def good_region(quality: np.ndarray, good: float) -> np.ndarray:
    """The cells that are good on at least half of their seeds."""
    return mean(is_good(quality, good)) >= 0.5


def good_share(quality: np.ndarray, weights: np.ndarray, good: float) -> float:
    return over_cells(mean(is_good(quality, good)), weights)


def good_shares(quality: np.ndarray, weights: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """`good_share` at each of these rising thresholds, in one pass."""
    cell, seed = np.nonzero(~np.isnan(quality))
    mass = weights[cell] / np.bincount(cell)[cell]
    if not mass.any():
        return np.full(len(thresholds), np.nan)
    passed = np.searchsorted(thresholds - ROUNDING, quality[cell, seed], side="right")
    return np.bincount(passed, mass, len(thresholds) + 1)[:0:-1].cumsum()[::-1] / mass.sum()


def spread(table: np.ndarray) -> np.ndarray:
    """Each cell's standard deviation over its seeds; NaN under two."""
    counts = (~np.isnan(table)).sum(axis=1)
    with np.errstate(over="ignore"):
        variance = mean(np.square(table - mean(table)[:, None]))
    return np.sqrt(variance * counts / np.where(counts > 1, counts - 1, np.nan))


def mean_regret(quality: np.ndarray, weights: np.ndarray) -> float:
    """Wortsman et al. 2023."""
    return 1 - over_cells(mean(quality), weights)


def best_of(
    draws: np.ndarray, quality: np.ndarray, weights: np.ndarray, choice: np.ndarray | None = None
) -> np.ndarray:
    """The expected quality of the best of N cells drawn with replacement, for each N in `draws`.

    Dodge et al. 2019. If `choice` is given, the cell that is best on it is the one that is kept.
    """
    cells = mean(quality)
    order = cells if choice is None else mean(choice)
    present = ~np.isnan(cells) & ~np.isnan(order) & (weights > 0)
    if not present.any():
        return np.full(len(draws), np.nan)
    _, level = np.unique(order[present], return_inverse=True)
    mass = np.bincount(level, weights[present])
    value = np.bincount(level, (weights * cells)[present]) / mass
    below = np.concatenate([[0], mass.cumsum()])
    return np.diff((below / below[-1]) ** draws[:, None]) @ value


def variance_shares(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Each axis's share of the variance of `values` on a full grid, then their interaction's.

    `levels` numbers each cell's value on each axis, a column an axis.
    """
    centred = values - values.mean()
    total = np.square(centred).sum()
    if not total > len(values) * ROUNDING**2:
        return np.full(levels.shape[1] + 1, np.nan)
    main = [
        (np.bincount(axis, centred) ** 2 / np.bincount(axis)).sum() / total for axis in levels.T
    ]
    return np.array([*main, max(0, 1 - sum(main))])
