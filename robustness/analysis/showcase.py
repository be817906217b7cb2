"""Which cells are worth a closer look, and how their trials went."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from robustness.analysis.measures import mean
from robustness.analysis.measures.heldout import best_row
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.tables.curves import Curves
from robustness.analysis.tables.landscape import Grid
from robustness.analysis.tables.scale import Scale
from robustness.analysis.wording import describe_cell, describe_values
from robustness.study.resolved import RATES

_FEW_SETTINGS = 3


class Pick(NamedTuple):
    optimizer: str
    cell: int
    label: str
    rows: np.ndarray
    """Its scored trials, by seed."""
    diverged: bool


def _pick(comparison: Comparison, optimizer: str, cell: int, label: str) -> Pick:
    landscape = comparison.landscapes[optimizer]
    rows = landscape.grid.rows[cell][landscape.scored[cell]]
    return Pick(optimizer, cell, label, rows, bool(landscape.diverged[cell].any()))


def best_cells(comparison: Comparison) -> dict[str, list[Pick]]:
    """Each optimizer's best cell, under a title. A task with few pairs of rates shows them all."""
    rateless = comparison.plane.rateless
    grids = [one.grid for name, one in comparison.landscapes.items() if name not in rateless]
    rates = [name for name in RATES if all(grid.is_numeric(name) for grid in grids)]
    settings = pd.concat(grid.cells[rates] for grid in grids).drop_duplicates()
    each = bool(rates) and len(settings) <= _FEW_SETTINGS
    groups: dict[str, list[Pick]] = {}
    for values in settings.to_numpy() if each else [None]:
        title = "each optimizer's best cell"
        if each:
            title = describe_values(rates, values, comparison.plane)
        for name, landscape in comparison.landscapes.items():
            grid, choice = landscape.grid, comparison.graded(name).choice
            if each and name not in rateless:
                here = (grid.cells[rates].to_numpy() == values).all(axis=1)
                choice = np.where(_like_the_others(grid, grids, here)[:, None], choice, np.nan)
            if (cell := best_row(choice)) is not None:
                own = [n for n in (*grid.axes, *grid.fixed) if n not in rates] if each else None
                label = f"{name} ({text})" if (text := describe_cell(grid, cell, own)) else name
                groups.setdefault(title, []).append(_pick(comparison, name, cell, label))
    return groups


def _like_the_others(grid: Grid, grids: list[Grid], cells: np.ndarray) -> np.ndarray:
    """Where one optimizer sweeps δ and the others fix it, theirs is the δ to compare at."""
    for axis in grid.axes:
        fixed = [
            one.cells[axis].iloc[0] for one in grids if axis in one.cells and axis not in one.axes
        ]
        if (same := cells & grid.cells[axis].isin(fixed).to_numpy()).any():
            cells = same
    return cells


def ablation(comparison: Comparison, optimizer: str, axis: str) -> list[Pick]:
    """Cells that differ only in `axis`: the longest such row and, among those, the best."""
    graded = comparison.graded(optimizer)
    grid = graded.landscape.grid
    cells = pd.DataFrame({"row": grid.slices([axis]), "merit": mean(graded.chooser.merit)})
    cells = cells[~grid.inferred].dropna()
    rows = cells.groupby("row")["merit"].agg(["size", "max"]).sort_values(["size", "max"])
    if rows.empty or rows["size"].iloc[-1] < 2:
        return []
    chosen = cells.index[cells["row"] == rows.index[-1]]
    return [
        _pick(comparison, optimizer, cell, describe_cell(grid, cell, [axis])) for cell in chosen
    ]


def sampled_cells(comparison: Comparison, optimizer: str) -> list[Pick]:
    """The default, and the best, median and worst of the cells that have samples to show."""
    graded = comparison.graded(optimizer)
    merit = mean(graded.choice)
    cells = np.flatnonzero(~np.isnan(merit) & ~np.isnan(graded.landscape.merit).all(axis=1))
    cells = cells[np.argsort(-merit[cells], kind="stable")]
    places = {"best": 0, "median": len(cells) // 2, "worst": -1} if len(cells) else {}
    picks = [_pick(comparison, optimizer, cells[at], label) for label, at in places.items()]
    default = graded.landscape.grid.default
    if picks and default is not None and graded.landscape.scored[default].any():
        picks.insert(1, _pick(comparison, optimizer, default, "default"))
    return picks


def by_seed(curves: Curves, rows: np.ndarray) -> pd.DataFrame:
    """A column for each trial, at the steps that all of them have.

    A mean over whichever trials are left would rise when the worst of them diverges.
    """
    steps, values = curves.in_common(rows)
    return pd.DataFrame(values, steps)


def band(curves: Curves, rows: np.ndarray, scale: Scale) -> pd.DataFrame:
    """By step, the mean over these trials, and the lowest and highest of them."""
    table = by_seed(curves, rows)
    if table.empty:
        return pd.DataFrame(columns=["mean", "low", "high"], dtype=float)
    merit = scale.merit(table.to_numpy())
    values = scale.score(merit)
    columns = {"mean": scale.score(mean(merit)), "low": values.min(1), "high": values.max(1)}
    return pd.DataFrame(columns, table.index)
