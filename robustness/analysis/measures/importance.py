"""How much of the variance in cell quality each hyperparameter explains."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from robustness.analysis import measures
from robustness.analysis.intervals import Estimate
from robustness.analysis.measures import summary
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.tables.nearest import nearest_points

INTERACTION = "interaction"
_FEWEST_CELLS = 8
_LEAST_FILL = 0.5
# fANOVA's time grows with the square of a tree's leaves.
_MOST_CELLS = 1000


def importance(comparison: Comparison, optimizer: str) -> list[dict[str, Any]]:
    """A row for each axis and one for their interaction; none if quality does not vary."""
    graded = comparison.graded(optimizer)
    used = comparison.plane.inside[optimizer] & graded.landscape.begun
    cells = graded.landscape.grid.cells[used]
    cells = cells.loc[:, cells.nunique(dropna=False) > 1]
    quality = measures.mean(graded.quality[used])
    if not comparison.trained or cells.empty or not np.ptp(quality) > measures.ROUNDING:
        return []
    codes = (pd.factorize(cells[name], sort=True, use_na_sentinel=False)[0] for name in cells)
    levels = np.column_stack([*codes])
    points = np.prod(levels.max(axis=0) + 1.0)
    if points == len(cells) or len(cells) >= max(_LEAST_FILL * points, _FEWEST_CELLS):
        method = "inferred" if graded.landscape.grid.inferred.any() else "exact"
        method = method if points == len(cells) else "filled"
        levels, fill = _completed(levels)
        shares = summary.estimate(
            comparison,
            optimizer,
            lambda one: measures.variance_shares(fill(measures.mean(one.quality[used])), levels),
        ).clipped(0, 1)
    elif len(cells) >= _FEWEST_CELLS:
        method = "fanova"
        values = _fanova(cells, quality)
        shares = Estimate(values, values * np.nan, values * np.nan)
    else:
        return []
    # A hyperparameter may have any name, even this one.
    names = [f"{name} (hyperparameter)" if name == INTERACTION else name for name in cells]
    return [
        {"task": comparison.name, "optimizer": optimizer, "axis": axis}
        | Estimate(*parts).columns("importance")
        | {"method": method}
        for axis, *parts in zip([*names, INTERACTION], *shares, strict=True)
    ]


def _completed(levels: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """The whole lattice, and what gives each of its gaps the mean of the nearest cells.

    Another method for a grid with a gap would let one failed cell reorder the axes.
    """
    absent = np.ones(levels.max(axis=0) + 1, bool)
    absent[tuple(levels.T)] = False
    if not len(gaps := np.argwhere(absent)):
        return levels, lambda values: values
    distances, cells = nearest_points(levels, gaps, min(2 * levels.shape[1], len(levels)))
    closest = np.isclose(distances, distances[:, :1])

    def fill(values: np.ndarray) -> np.ndarray:
        return np.append(values, measures.mean(np.where(closest, values[cells], np.nan)))

    return np.vstack([levels, gaps]), fill


def _fanova(cells: pd.DataFrame, quality: np.ndarray) -> np.ndarray:
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

    kept = np.random.default_rng(0).permutation(len(cells))[:_MOST_CELLS]
    columns: dict[str, list[Any]] = {}
    spaces: dict[str, BaseDistribution] = {}
    for name, values in cells.iloc[kept].items():
        if values.dtype.kind == "f":
            # On ranks, every sampled value weighs the same, whether the axis was linear or log.
            ranks = values.rank(method="dense", na_option="top")
            columns[name], spaces[name] = ranks.tolist(), FloatDistribution(0.5, ranks.max() + 0.5)
        else:
            columns[name], spaces[name] = values.tolist(), CategoricalDistribution(values.unique())
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study()
    finally:
        optuna.logging.set_verbosity(verbosity)
    study.add_trials(
        optuna.trial.create_trial(params=params, distributions=spaces, value=value)
        for params, value in zip(
            pd.DataFrame(columns).to_dict("records"), quality[kept], strict=True
        )
    )
    if not np.ptp(quality[kept]):
        return np.full(len(spaces) + 1, np.nan)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=16, max_depth=8, seed=0)
        found = optuna.importance.get_param_importances(study, evaluator=evaluator, normalize=False)
    main = [found.get(name, 0.0) for name in cells]
    return np.array([*main, max(0, 1 - sum(main))])
