"""How much of a window is good: `good_area` on two axes, and a rate's width on one."""

import math
from typing import NamedTuple

import numpy as np

from robustness.analysis.intervals.grid_error import grid_error
from robustness.analysis.measures import good_region, is_good, mean
from robustness.analysis.measures.heldout import best_row, held_out
from robustness.analysis.measures.quality import Graded
from robustness.analysis.tables.boxes import Boxes


class Outline(NamedTuple):
    """The good region in the slice where it is largest."""

    slice: int
    touches_edge: bool
    unknown_area: float
    """Of the cells that are unfinished, in doubt, or lacking from the grid."""
    grid_error: float
    """σ of its size, since its border may lie anywhere between two cells."""


def areas(quality: np.ndarray, boxes: Boxes, good: float) -> np.ndarray:
    """The good area of each slice (rows) on each seed (columns)."""
    hits = is_good(quality, good)
    if np.isnan(hits).all():
        return np.full((len(boxes.holes), hits.shape[1]), np.nan)
    # A missing trial takes its cell's share, so that the mean over seeds is Σ box × share.
    if (missing := np.isnan(hits)).any():
        hits = np.nan_to_num(np.where(missing, mean(hits)[:, None], hits))
    return np.column_stack([boxes.total(column) for column in hits.T])


def by_slice(graded: Graded, boxes: Boxes, good: float) -> np.ndarray:
    return mean(areas(graded.quality, boxes, good))


def good_area(graded: Graded, boxes: Boxes, good: float) -> float:
    """The area of the slice that is chosen on held-out seeds."""
    own = areas(graded.quality, boxes, good)
    chooser = areas(graded.selection.quality, boxes, good) if graded.selection else own
    return float(mean(held_out(own, _choice(chooser, boxes))))


def outline(graded: Graded, boxes: Boxes, good: float) -> Outline:
    number = best_row(_choice(areas(graded.chooser.quality, boxes, good), boxes)) or 0
    region = good_region(graded.quality, good) & (boxes.slices == number)
    # An unfinished slice might yet turn out the largest.
    unknown = boxes.total(~graded.landscape.finished | in_doubt(graded, boxes, good)) + boxes.holes
    return Outline(
        number,
        bool((region & boxes.on_edge).any()),
        float(unknown.max()),
        slice_error(region, boxes, number),
    )


def slice_error(region: np.ndarray, boxes: Boxes, number: int) -> float:
    """The grid's error in the size of the cells of `region` that lie in this slice."""
    if (lattice := boxes.lattices.get(number)) is None:
        return 0.0
    return grid_error(np.where(lattice.cells < 0, np.nan, region[lattice.cells]), lattice.strips)


def margin(one: Outline, other: Outline) -> float:
    """By how much two sizes may differ through their grids alone."""
    return 2 * math.hypot(one.grid_error, other.grid_error) + one.unknown_area + other.unknown_area


def in_doubt(graded: Graded, boxes: Boxes, good: float) -> np.ndarray:
    """The inferred cells through which the border may run, since no two trained ones pin it."""
    grid, region = graded.landscape.grid, good_region(graded.quality, good)
    stand_ins = grid.spread(np.arange(len(region)))
    cell, other = boxes.neighbours.T
    loose = (region[cell] != region[other]) & (grid.inferred[cell] | grid.inferred[other])
    return grid.inferred & np.isin(stand_ins, stand_ins[cell[loose]])


def _choice(sizes: np.ndarray, boxes: Boxes) -> np.ndarray:
    return np.where(boxes.counted[:, None], np.where(np.isnan(sizes), 0, sizes), np.nan)
