"""Nearest neighbours, which only grids with gaps need."""

import numpy as np


def nearest_points(
    points: np.ndarray, to: np.ndarray, count: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and rows of the `count` points that are nearest to each row of `to`."""
    # Importing it takes longer than reading most stores.
    from scipy.spatial import KDTree

    return KDTree(points).query(to, count)
