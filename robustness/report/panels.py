"""Which cells go into which panel of a heatmap."""

from collections.abc import Sequence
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
# Each may add a row and a column that are otherwise empty.
_MOST_LONE = 2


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

    def lone_levels(self, side: int) -> list[int]:
        """The places along x (0) or y (1) that are there only for a cell off the grid."""
        counts = (self.cells >= 0).sum(axis=side)
        places = np.flatnonzero(counts == 1).tolist()
        return places if counts.max() > 1 and len(places) <= _MOST_LONE else []


def slice_count(comparison: Comparison, optimizer: str) -> int:
    grid, axes = comparison.landscapes[optimizer].grid, comparison.plane.own_axes[optimizer]
    if not is_grid(grid, axes):
        return 1
    return int(grid.slices(axes).max()) + 1 - _default_is_apart(grid, axes)


def _default_is_apart(grid: Grid, axes: list[str]) -> bool:
    """Whether it is the only cell at its β, or other setting, beside slices that have more."""
    if grid.default is None or not is_grid(grid, axes):
        return False
    counts = np.bincount(slices := grid.slices(axes))
    return bool(counts[slices[grid.default]] == 1 < counts.max())


def _drawn(grid: Grid, axes: list[str]) -> np.ndarray:
    """Which cells belong in a panel."""
    return (np.arange(len(grid.cells)) != grid.default) | (not _default_is_apart(grid, axes))


def note(comparison: Comparison, optimizer: str) -> str:
    """Where the default cell is, if it lies in the plane of no panel."""
    grid, axes = comparison.landscapes[optimizer].grid, comparison.plane.own_axes[optimizer]
    if grid.default is None or not _default_is_apart(grid, axes):
        return ""
    is_best = best_row(comparison.graded(optimizer).choice) == grid.default
    where = describe_cell(grid, grid.default, [name for name in grid.axes if name not in axes])
    return f"default{' and best' if is_best else ''} at {where}, not shown"


def by_slice(comparison: Comparison, optimizer: str, joined: bool = True) -> list[Panel]:
    """A panel for each β, or whatever else varies outside the two axes.

    If `joined`, a lone cell off the grid is drawn with it, in a row or column of its own.
    """
    return [*comparison.once(_by_slice, optimizer, joined)]


def _by_slice(comparison: Comparison, optimizer: str, joined: bool) -> list[Panel]:
    grid, axes = comparison.landscapes[optimizer].grid, comparison.plane.own_axes[optimizer]
    others = [name for name in grid.axes if name not in axes]
    if not is_grid(grid, axes):
        setting = f"any {listing(symbol(name, grid) for name in others)}" if others else ""
        if grid.sampler:
            setting = "; ".join(filter(None, [f"{grid.sampler} search", setting]))
        return [Panel(optimizer, setting, axes, np.arange(len(grid.cells)), [])]
    if optimizer in comparison.plane.rateless:
        return [lattice(grid, optimizer, "no rate: one cell", [], np.arange(1))]
    slices, drawn = grid.slices(axes), _drawn(grid, axes)
    return [
        lattice(grid, optimizer, describe_cell(grid, cells[0], others), axes, part)
        for cells in pd.Series(slices).groupby(slices).indices.values()
        if drawn[cells[0]]
        for part in _parts(grid, axes, cells, joined)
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
    best_first = best_first[_drawn(grid, axes)[best_first]]
    cells = best_first[~pd.Series(grid.slices(others)[best_first]).duplicated()]
    setting = f"best over {listing(symbol(name, grid) for name in others)}"
    return [lattice(grid, optimizer, setting, axes, part) for part in _parts(grid, axes, cells)]


def best(comparison: Comparison, optimizer: str, good: float) -> list[Panel]:
    """The slice whose good region is largest; without one, that of the best cell."""
    graded, boxes = comparison.graded(optimizer), comparison.plane.areas.get(optimizer)
    drawn = np.flatnonzero(_drawn(graded.landscape.grid, comparison.plane.own_axes[optimizer]))
    cell = drawn[best_row(graded.choice[drawn]) or 0]
    if boxes and comparison.trained and area.good_area(graded, boxes, good) > 0:
        cell = drawn[(boxes.slices[drawn] == area.outline(graded, boxes, good).slice).argmax()]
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


def _parts(grid: Grid, axes: list[str], cells: np.ndarray, joined: bool = True) -> list[np.ndarray]:
    """A coarse block and a fine one each get a panel, rather than share one full of stripes."""

    def holes(part: Sequence[int] | np.ndarray) -> int:
        return int((lattice(grid, "", "", axes, np.array(part)).cells < 0).sum())

    if not grid.blocks or not holes(cells):
        return [cells]
    points = grid.slices([name for name in grid.axes if name not in axes])
    blocks = {tuple(cells[np.isin(points[cells], points[block])]) for block in grid.blocks}
    kept = [part for part in blocks if part and not any(set(part) < set(other) for other in blocks)]
    rest = tuple(np.setdiff1d(cells, [cell for part in kept for cell in part]))
    parts = [part for part in [*sorted(kept), rest] if part]
    if joined and (lone := tuple(part[0] for part in parts if len(part) == 1)):
        parts = [part for part in parts if len(part) > 1]
        if parts and len(lone) <= _MOST_LONE:
            host = min(parts, key=lambda part: holes(part + lone) - holes(part))
            parts[parts.index(host)] += lone
        else:
            parts.append(lone)
    return [np.array(part) for part in parts]
