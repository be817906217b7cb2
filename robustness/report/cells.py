"""A lattice of coloured cells, as few shapes."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import PathCollection, QuadMesh
from matplotlib.path import Path
from matplotlib.transforms import IdentityTransform

_RECTANGLE = [Path.MOVETO, *[Path.LINETO] * 3, Path.CLOSEPOLY]
_CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])
# In points: a pixel on a screen of 48 dpi.
_OVERLAP = 1.5


class Cells(QuadMesh):
    """Drawn as one shape for each colour. A plain mesh writes one for each cell into a PDF, which
    takes a second for every few thousand, and an image is blurred by some viewers."""

    def merged(self, point: float = 1) -> PathCollection:
        """In the renderer's units, of which a point is `point`."""
        mesh = np.asarray(self.get_coordinates())
        mesh = self.get_transform().transform(mesh.reshape(-1, 2)).reshape(mesh.shape)
        faces, paths = [], []
        for face, boxes in by_colour(mesh, self.get_facecolor(), point):
            corners = boxes[:, None, :2] + boxes[:, None, 2:] * _CORNERS
            paths.append(Path(corners.reshape(-1, 2), np.tile(_RECTANGLE, len(boxes))))
            faces.append(face)
        shapes = PathCollection(paths)
        shapes.update_from(self)
        shapes.set(
            facecolor=faces, antialiased=False, figure=self.figure, transform=IdentityTransform()
        )
        return shapes

    def draw(self, renderer: RendererBase) -> None:
        if getattr(renderer, "merges_cells", False):
            super().draw(renderer)
        else:
            self.merged(cast(float, renderer.points_to_pixels(1))).draw(renderer)


def fill(ax: Axes, xs: np.ndarray, ys: np.ndarray, colours: np.ndarray) -> None:
    """Fills cells whose sides are `xs` and `ys` with `colours`, which are RGBA bytes."""
    corners, faces = np.stack(np.meshgrid(xs, ys), axis=-1), colours.reshape(-1, 4) / 255
    cells = Cells(corners, antialiased=False, facecolors=faces, edgecolors="none", linewidths=0)
    ax.add_collection(cells, autolim=False)


def by_colour(
    corners: np.ndarray, faces: Any, point: float = 1
) -> Iterator[tuple[list[float], np.ndarray]]:
    """Each colour that shows, with x, y, width and height of its boxes, to be painted in turn.

    A PDF's viewer lets the page show between shapes that only touch. So a colour reaches a little
    under each opaque neighbour that is painted after it.
    """
    colours = (255 * faces).round().astype(np.uint8).reshape(len(corners) - 1, -1, 4)
    codes = colours.view(np.uint32)[..., 0]
    covers = np.where(colours[..., 3] == 255, codes, 0)

    def reach(side: np.ndarray, beyond: np.ndarray) -> np.ndarray:
        return side + ((beyond - side) / 2).clip(-_OVERLAP * point, _OVERLAP * point)

    def runs(
        codes: np.ndarray, covers: np.ndarray, bottoms: np.ndarray, tops: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        starts = np.ones(codes.shape, bool)
        starts[:, 1:] = codes[:, 1:] != codes[:, :-1]
        up, left = np.nonzero(starts)
        right = np.where(np.roll(left, -1) > 0, np.roll(left, -1), codes.shape[1])
        own, beside = codes[up, left], np.pad(covers, ((0, 0), (1, 1)))
        start = reach(bottoms[up, left], bottoms[up, left - (beside[up, left] > own)])
        end = reach(tops[up, right], tops[up, right + (beside[up, right + 1] > own)])
        return own, np.hstack([start, end - start])

    # Between two rows lies a strip, in the colour of whichever side is painted first.
    strips, borders = np.minimum(covers[:-1], covers[1:]), corners[1:-1]
    in_rows = runs(codes, covers, corners[:-1], corners[1:])
    between = runs(strips, strips, reach(borders, corners[:-2]), reach(borders, corners[2:]))
    own, boxes = map(np.concatenate, zip(in_rows, between, strict=True))
    order = np.argsort(own, kind="stable")
    distinct, firsts = np.unique(own[order], return_index=True)
    shown = (distinct.view(np.uint8).reshape(-1, 4) / 255).tolist()
    for face, its in zip(shown, np.split(boxes[order], firsts[1:]), strict=True):
        if face[3]:
            yield face, its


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
