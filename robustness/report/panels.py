"""Which cells go into which panel of a heatmap."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustness.analysis.measures import area, mean
from robustness.analysis.measures.heldout import best_row
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.tables.landscape import Grid
from robustness.analysis.tables.plane import is_grid
from robustness.analysis.wording import describe_cell, listing, symbol

FEW_SLICES = 4


class Versus(NamedTuple):
    """What a panel shows of another optimizer at its own cells, in the shape of its lattice."""

    title: str
    lead: np.ndarray
    region: np.ndarray
    inferred: np.ndarray


@dataclass(frozen=True)
class Panel:
    optimizer: str
    setting: str
    axes: list[str]
    cells: np.ndarray
    """A lattice of cell numbers, indexed [y, x], with -1 for a hole; or a list, for a scatter."""
    levels: list[pd.Index]
    """The lattice's values along x and along y."""
    versus: Versus | None = None

    @property
    def is_scatter(self) -> bool:
        return self.cells.ndim == 1


def slice_count(comparison: Comparison, optimizer: str) -> int:
    grid, axes = comparison.landscapes[optimizer].grid, comparison.plane.own_axes[optimizer]
    return int(grid.slices(axes).max()) + 1 if is_grid(grid, axes) else 1


def by_slice(comparison: Comparison, optimizer: str) -> list[Panel]:
    """A panel for each β, or whatever else varies outside the two axes."""
    return [*comparison.once(_by_slice, optimizer)]


def _by_slice(comparison: Comparison, optimizer: str) -> list[Panel]:
    grid, axes = comparison.landscapes[optimizer].grid, comparison.plane.own_axes[optimizer]
    others = [name for name in grid.axes if name not in axes]
    if not is_grid(grid, axes):
        setting = f"any {listing(symbol(name, grid) for name in others)}" if others else ""
        if grid.sampler:
            setting = "; ".join(filter(None, [f"{grid.sampler} search", setting]))
        return [Panel(optimizer, setting, axes, np.arange(len(grid.cells)), [])]
    if optimizer in comparison.plane.rateless:
        return [lattice(grid, optimizer, "no rate: one cell", [], np.arange(1))]
    slices = grid.slices(axes)
    return [
        panel
        for cells in pd.Series(slices).groupby(slices).indices.values()
        for panel in _lattices(grid, optimizer, describe_cell(grid, cells[0], others), axes, cells)
    ]


def overview(comparison: Comparison, optimizer: str) -> list[Panel]:
    """`by_slice`, or where that is too many, the best slice at each point."""
    if slice_count(comparison, optimizer) <= FEW_SLICES:
        return by_slice(comparison, optimizer)
    graded, axes = comparison.graded(optimizer), comparison.plane.own_axes[optimizer]
    grid = graded.landscape.grid
    others = [name for name in grid.axes if name not in axes]
    merit = np.nan_to_num(mean(graded.chooser.merit), nan=-np.inf)
    alive = ~np.isnan(graded.landscape.merit).all(axis=1)
    best_first = np.lexsort((~alive, -merit, ~graded.eligible))
    cells = best_first[~pd.Series(grid.slices(others)[best_first]).duplicated()]
    setting = f"best over {listing(symbol(name, grid) for name in others)}"
    return _lattices(grid, optimizer, setting, axes, cells)


def best(comparison: Comparison, optimizer: str, good: float) -> list[Panel]:
    """The slice whose good region is largest; without one, that of the best cell."""
    graded, boxes = comparison.graded(optimizer), comparison.plane.areas.get(optimizer)
    cell = best_row(graded.choice) or 0
    if boxes and comparison.trained and area.good_area(graded, boxes, good) > 0:
        cell = int((boxes.slices == area.outline(graded, boxes, good).slice).argmax())
    shown = by_slice(comparison, optimizer)
    setting = next(panel.setting for panel in shown if (panel.cells == cell).any())
    return [panel for panel in shown if panel.setting == setting]


def overviews(comparison: Comparison) -> list[Panel]:
    return [panel for name in comparison.landscapes for panel in overview(comparison, name)]


def lattice(grid: Grid, optimizer: str, setting: str, axes: list[str], cells: np.ndarray) -> Panel:
    coded = [
        pd.factorize(grid.cells[name].iloc[cells], sort=True, use_na_sentinel=False)
        for name in axes
    ]
    coded += [(np.zeros(len(cells), int), pd.Index([""]))] * (2 - len(axes))
    (across, xs), (up, ys) = coded
    table = np.full((len(ys), len(xs)), -1)
    table[up, across] = cells
    return Panel(optimizer, setting, axes, table, [xs, ys])


def _lattices(
    grid: Grid, optimizer: str, setting: str, axes: list[str], cells: np.ndarray
) -> list[Panel]:
    whole = lattice(grid, optimizer, setting, axes, cells)
    if (whole.cells >= 0).all() or not grid.blocks:
        return [whole]
    # A coarse block and a fine one each get a panel, rather than share one full of stripes.
    points = grid.slices([name for name in grid.axes if name not in axes])
    parts = {tuple(cells[np.isin(points[cells], points[block])]) for block in grid.blocks}
    kept = [part for part in parts if part and not any(set(part) < set(other) for other in parts)]
    rest = tuple(np.setdiff1d(cells, [cell for part in kept for cell in part]))
    return [
        lattice(grid, optimizer, setting, axes, np.array(part))
        for part in [*sorted(kept), rest]
        if part
    ]
