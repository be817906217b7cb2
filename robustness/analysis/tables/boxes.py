"""The part of a window that each cell stands for."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from robustness.analysis.tables.landscape import Grid
from robustness.analysis.tables.nearest import nearest_points
from robustness.analysis.tables.window import Window

_THINNEST = 1e-9


class Lattice(NamedTuple):
    """One slice's boxes inside the window, in their places."""

    cells: np.ndarray
    """Whose each box is; -1 at a hole."""
    area: np.ndarray
    strips: list[np.ndarray]
    """For each axis and each two neighbours along it: their shared side times the distance
    between the trained cells that they stand for. A border between them lies in that strip."""


@dataclass(frozen=True)
class Boxes:
    window: Window
    slices: np.ndarray
    """Each cell's setting of the other axes, numbered. Every slice tiles the window anew."""
    area: np.ndarray
    """A width, in a window of one axis. Zero outside the window, and at 0 on a log axis."""
    on_edge: np.ndarray
    neighbours: np.ndarray
    """Pairs of cells whose boxes share a side, each pair in both orders."""
    holes: np.ndarray
    """For each slice, the area of the lattice points that a ragged import lacks."""
    lattices: dict[int, Lattice]
    """By slice, for those that reach into the window."""
    counted: np.ndarray
    """Which slices may be chosen: not those whose setting lies outside a range asked for."""

    def total(self, values: np.ndarray) -> np.ndarray:
        """For each slice, Σ area × value over its cells."""
        return np.bincount(self.slices, self.area * values, minlength=len(self.holes))


def boxes(grid: Grid, window: Window, counted: np.ndarray | None = None) -> Boxes:
    """`counted` marks the cells of the slices that count; all do by default."""
    counted = ~grid.off_grid if counted is None else counted & ~grid.off_grid
    columns = {name: grid.cells[name].to_numpy() for name in window.ranges}
    slices = grid.slices(list(columns))
    area, on_edge = np.zeros(len(slices)), np.zeros(len(slices), bool)
    holes = np.zeros(slices.max() + 1)
    neighbours = [np.empty((0, 2), int)]
    placed = np.all([counted, *(window.has_room(*item) for item in columns.items())], axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        points = np.column_stack([window.along(*item) for item in columns.items()])
    trained_at, lattices = grid.spread(points), {}
    # Most slices have their cells in the same places, and a width has a slice for each row.
    tilings: dict[bytes, Lattice] = {}
    order = np.flatnonzero(placed)[np.argsort(slices[placed], kind="stable")]
    numbers, starts = np.unique(slices[order], return_index=True)
    for number, cells in zip(numbers, np.split(order, starts)[1:], strict=True):
        if (key := points[cells].tobytes() + trained_at[cells].tobytes()) not in tilings:
            tilings[key] = _tile(points[cells], trained_at[cells], window, bool(grid.blocks))
        owner, size, strips = tilings[key]
        if not owner.size:
            continue
        owner = np.where(owner < 0, -1, cells[owner])
        lattices[int(number)] = Lattice(owner, size, strips)
        np.add.at(area, owner[owner >= 0], size[owner >= 0])
        holes[number] = size[owner < 0].sum()
        for axis, name in enumerate(columns):
            lattice = owner.swapaxes(axis, 0)
            ends = lattice[[-1] if window.ends_at_zero(name) else [0, -1]]
            on_edge[ends[ends >= 0]] = True
            pairs = np.column_stack([lattice[:-1].ravel(), lattice[1:].ravel()])
            pairs = pairs[(pairs >= 0).all(axis=1)]
            neighbours += [pairs, pairs[:, ::-1]]
    counted = np.bincount(slices, counted) > 0
    return Boxes(
        window, slices, area, on_edge, np.concatenate(neighbours), holes, lattices, counted
    )


def whole(window: Window) -> Boxes:
    """Of a single cell that stands for the whole window."""
    area, alone = np.array([window.size]), np.empty((0, 2), int)
    no = np.zeros(1, bool)
    return Boxes(window, np.zeros(1, int), area, no, alone, np.zeros(1), {}, ~no)


def _tile(points: np.ndarray, trained_at: np.ndarray, window: Window, planned: bool) -> Lattice:
    """Its cells are numbered by their places in `points`."""
    bounds = [window.along(*item) for item in window.ranges.items()]
    # A linear axis may span 1e-8 or 1e4, so it counts as one decade where lengths are compared.
    units = np.where([name in window.linear for name in window.ranges], np.ptp(bounds, axis=1), 1)
    levels = [np.unique(column) for column in points.T]
    owner = np.full([len(values) for values in levels], -1)
    places = (values.searchsorted(column) for values, column in zip(levels, points.T, strict=True))
    owner[tuple(places)] = np.arange(len(points))
    if planned and (owner < 0).any():
        # A coarse block united with a fine one leaves gaps by design, for the nearest cell to fill.
        gaps = np.stack(np.meshgrid(*levels, indexing="ij"), axis=-1)[owner < 0]
        owner[owner < 0] = nearest_points(points / units, gaps / units)[1]
    widths = []
    for values, ends in zip(levels, bounds, strict=True):
        sides = np.concatenate([values[:1], (values[:-1] + values[1:]) / 2, values[-1:]])
        widths.append(np.diff(np.clip(sides, *ends)))
    keep = [one > _THINNEST * unit for one, unit in zip(widths, units, strict=True)]
    owner = owner[np.ix_(*keep)]
    boxed, placed = (
        np.ix_(*(one[kept] for one, kept in zip(each, keep, strict=True)))
        for each in (widths, levels)
    )
    strips = []
    for axis, ends in enumerate(bounds):
        step, apart = (
            np.diff(np.clip(places, *ends), axis=axis)
            for places in (placed[axis], trained_at[owner, axis])
        )
        across = boxed[:axis] + boxed[axis + 1 :]
        strips.append(reduce(np.multiply, across, np.maximum(step, abs(apart))))
    return Lattice(owner, reduce(np.multiply, boxed), strips)
