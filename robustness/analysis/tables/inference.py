"""The cells of a refined grid that were never trained, and which trained cell stands in for each.

All of it follows from where the trained cells lie, so it holds after their plan was replaced.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robustness.analysis.tables.nearest import nearest_points
from robustness.study.values import rounded

_SLACK = 1e-6
_MOST_LEVELS = 1025


class FineAxis(NamedTuple):
    values: np.ndarray
    places: np.ndarray
    """Each value's distance from the first, in typical steps of this axis."""

    def widths(self) -> np.ndarray:
        """How many steps each value stands for: 1 each, unless another grid falls between."""
        return np.gradient(self.places) if len(self.places) > 1 else np.ones(1)


def fine_axis(seen: Sequence[float] | np.ndarray) -> FineAxis:
    """The evenly spaced axis, log or linear, that these values were taken from, if there is one."""
    values = np.unique(seen)
    if len(values) < 2:
        return FineAxis(values, np.zeros(len(values)))
    fits = []
    for log in (True, False) if values[0] > 0 else (False,):
        along = np.log10(values) if log else values
        places = (along - along[0]) / np.diff(along).min()
        whole = places.round()
        if whole[-1] < max(_MOST_LEVELS, len(values)) and abs(places - whole).max() < _SLACK:
            filled = np.linspace(along[0], along[-1], int(whole[-1]) + 1)
            filled = np.array([rounded(float(10**one if log else one)) for one in filled])
            filled[whole.astype(int)] = values
            return FineAxis(filled, np.arange(len(filled), dtype=float))
        fits.append((along - along[0]) / np.median(np.diff(along)))
    return FineAxis(values, min(fits, key=lambda places: np.diff(places).max()))


def nearest(trained: np.ndarray, across: FineAxis, up: FineAxis) -> np.ndarray:
    """For each point of the lattice, the flat place of the nearest one that is `trained`."""
    points = np.stack(np.meshgrid(across.places, up.places, indexing="ij"), -1).reshape(-1, 2)
    donors = np.flatnonzero(trained)
    # Most points lie midway between two trained ones. Always taking the lower would shift the
    # whole picture, so a fixed scatter of tiny nudges settles the ties.
    nudges = np.random.default_rng(0).uniform(-_SLACK, _SLACK, points.shape)
    return donors[nearest_points(points[donors], points + nudges)[1]].reshape(trained.shape)


def beside_the_border(region: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The points of a lattice that share a side with one across the border of `region`."""
    found = np.zeros(region.shape, bool)
    for inside, sure, marks in [(region, known, found), (region.T, known.T, found.T)]:
        crossed = (inside[1:] != inside[:-1]) & sure[1:] & sure[:-1]
        marks[1:] |= crossed
        marks[:-1] |= crossed
    return found
