"""A lattice of coloured cells, as few shapes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import PathCollection, QuadMesh
from matplotlib.path import Path

_RECTANGLE = [Path.MOVETO, *[Path.LINETO] * 3, Path.CLOSEPOLY]
_CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])


class Cells(QuadMesh):
    """Drawn as one shape for each colour. A plain mesh writes one for each cell into a PDF, which
    takes a second for every few thousand, and an image is blurred by some viewers."""

    def merged(self) -> PathCollection:
        faces, paths = [], []
        for face, boxes in by_colour(np.asarray(self.get_coordinates()), self.get_facecolor()):
            corners = boxes[:, None, :2] + boxes[:, None, 2:] * _CORNERS
            paths.append(Path(corners.reshape(-1, 2), np.tile(_RECTANGLE, len(boxes))))
            faces.append(face)
        shapes = PathCollection(paths)
        shapes.update_from(self)
        shapes.set(facecolor=faces, antialiased=False, figure=self.figure)
        return shapes

    def draw(self, renderer: RendererBase) -> None:
        if getattr(renderer, "merges_cells", False):
            super().draw(renderer)
        else:
            self.merged().draw(renderer)


def fill(ax: Axes, xs: np.ndarray, ys: np.ndarray, colours: np.ndarray, seam: float = 0) -> None:
    """Fills cells whose sides are `xs` and `ys` with `colours`, which are RGBA bytes.

    An edge of `seam` points closes the gaps that a PDF's viewer leaves between shapes.
    """
    corners, faces = np.stack(np.meshgrid(xs, ys), axis=-1), colours.reshape(-1, 4) / 255
    cells = Cells(corners, antialiased=False, facecolors=faces, edgecolors="face", linewidths=seam)
    ax.add_collection(cells, autolim=False)


def by_colour(corners: np.ndarray, faces: Any) -> Iterator[tuple[list[float], np.ndarray]]:
    """Each colour that shows, with x, y, width and height of its runs of cells along the rows."""
    colours = (255 * faces).round().astype(np.uint8).reshape(len(corners) - 1, -1, 4)
    codes = colours.view(np.uint32)[..., 0]
    starts = np.ones(codes.shape, bool)
    starts[:, 1:] = codes[:, 1:] != codes[:, :-1]
    up, left = np.nonzero(starts)
    right = np.where(np.roll(left, -1) > 0, np.roll(left, -1), codes.shape[1])
    boxes = np.hstack([corners[up, left], corners[up + 1, right] - corners[up, left]])
    order = np.argsort(codes[up, left], kind="stable")
    distinct, firsts = np.unique(codes[up, left][order], return_index=True)
    shown = (distinct.view(np.uint8).reshape(-1, 4) / 255).tolist()
    for face, own in zip(shown, np.split(boxes[order], firsts[1:]), strict=True):
        if face[3]:
            yield face, own


def outline(region: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The border of `region` as x and y for `plot`, with a gap after each straight run."""
    padded = np.pad(region, 1)

    def runs(border: np.ndarray, fixed: np.ndarray, along: np.ndarray) -> np.ndarray:
        line, place = np.nonzero(np.diff(np.pad(border, ((0, 0), (1, 1)))))
        ends = np.stack([fixed[line], along[place]]).reshape(2, -1, 2)
        return np.pad(ends.astype(float), ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)

    upright = runs((padded[1:-1, 1:] != padded[1:-1, :-1]).T, xs, ys)
    level = runs(padded[1:, 1:-1] != padded[:-1, 1:-1], ys, xs)[::-1]
    x, y = np.concatenate([upright, level], axis=1).reshape(2, -1)
    return x, y
