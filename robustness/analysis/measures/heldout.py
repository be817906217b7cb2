"""Choosing on some seeds and scoring on another, since a maximum over noisy cells flatters."""

import numpy as np

from robustness.analysis.measures import mean

_TIE = 1e-12


def leaders(values: np.ndarray) -> np.ndarray:
    """Which rows are the largest of their column. NaN never is."""
    top = np.fmax.reduce(values, axis=0, initial=-np.inf)
    return _tied(values, top) & (values > -np.inf)


def _tied(values: np.ndarray, mark: np.ndarray) -> np.ndarray:
    """As `np.isclose`, which takes several times as long on tables this small."""
    with np.errstate(invalid="ignore", over="ignore"):
        return (values == mark) | ((abs(values - mark) <= _TIE * abs(mark)) & np.isfinite(mark))


def best_row(choice: np.ndarray) -> int | None:
    """The first row with the best mean."""
    best = leaders(mean(choice))
    return int(best.argmax()) if best.any() else None


def chosen_mean(scores: np.ndarray, choice: np.ndarray) -> float:
    """The mean of `scores` in the row that is best on `choice`, over all seeds."""
    return float(mean(mean(scores)[leaders(mean(choice))]))


def best_rows(choice: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` rows with the best means, the best first. Of rows that tie, the earlier."""
    means = mean(choice)
    order = np.argsort(-means, kind="stable")[:count]
    return order[means[order] > -np.inf]


def held_out(scores: np.ndarray, choice: np.ndarray, count: int = 1) -> np.ndarray:
    """For each seed, the score of the row that is best on `choice` over the other seeds.

    With a `count`, it is the median score of so many best rows, or of all if there are fewer.
    Rows that tie share the choice, so their order never matters. A seed that the chosen rows lack
    gives NaN. Where nothing can be held out, as with one seed, the best rows are taken as they are.
    """
    present = ~np.isnan(choice)
    with np.errstate(invalid="ignore", over="ignore"):
        others = _sum_of_others(np.where(present, choice, 0)) / _sum_of_others(present)
    found = _of_the_best(scores, others, count)
    few = present.sum(axis=1) < 2
    if np.isnan(found).all() or (few.any() and few[leaders(mean(choice))].all()):
        return _of_the_best(scores, mean(choice)[:, None], count)
    return found


def _of_the_best(scores: np.ndarray, choice: np.ndarray, count: int) -> np.ndarray:
    """For each column, the median of `scores` in the `count` rows that are largest in `choice`."""
    if count == 1:
        return mean(np.where(leaders(choice), scores, np.nan), axis=0)
    found = np.full(scores.shape[1], np.nan)
    for at, (own, by) in enumerate(zip(*np.broadcast_arrays(scores.T, choice.T), strict=True)):
        own, by = own[by > -np.inf], by[by > -np.inf]
        if not (places := min(count, len(by))):
            continue
        last = np.partition(by, -places)[-places]
        tied = _tied(by, last)
        ahead = own[(by > last) & ~tied]
        # If more rows tie than places are left, each of those places takes their mean.
        left = places - len(ahead)
        best = np.append(ahead, own[tied] if tied.sum() == left else [mean(own[tied])] * left)
        if len(best := best[~np.isnan(best)]):
            found[at] = np.median(best)
    return found


def mean_of_others(table: np.ndarray) -> np.ndarray:
    """For each seed, along the last axis, the mean of what the other seeds have."""
    present = ~np.isnan(table)
    with np.errstate(invalid="ignore", over="ignore"):
        return _sum_of_others(np.where(present, table, 0)) / _sum_of_others(present)


def _sum_of_others(table: np.ndarray) -> np.ndarray:
    # The total less a seed's own value would lose the other seeds beside one that blew up.
    sums = np.zeros(table.shape)
    sums[..., 1:] += table.cumsum(axis=-1)[..., :-1]
    sums[..., :-1] += table[..., ::-1].cumsum(axis=-1)[..., -2::-1]
    return sums
