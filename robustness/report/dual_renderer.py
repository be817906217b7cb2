"""Drawing a figure once for both its PDF and its pixels.

Most of matplotlib's time goes into walking a figure's artists and placing their text, which it
would do again for each format.
"""

import io
import math
from functools import lru_cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.backends.backend_pdf import RendererPdf
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, Bbox, Transform, TransformedPath
from matplotlib.typing import ColorType

from robustness.report.cells import by_colour
from robustness.report.layout import PrintableFigure

DPI = 150
_POINTS = 72
_ZOOM = DPI / _POINTS
_TO_PIXELS = Affine2D().scale(_ZOOM)


def pixels_and_pdf(figure: Figure) -> tuple[np.ndarray, bytes]:
    """The pixels are RGBA."""
    pdf, (width, height) = io.BytesIO(), figure.get_size_inches()
    if any(ax.images for ax in figure.axes):
        # An image is resampled for one resolution before a renderer sees it.
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        figure.set_dpi(DPI)
        (canvas := FigureCanvasAgg(figure)).draw()
        return np.asarray(canvas.buffer_rgba()), pdf.getvalue()
    agg, sheet = (
        RendererAgg(int(width * DPI), int(height * DPI), DPI),
        PrintableFigure((width, height), frameon=False),
    )
    figure.set_dpi(_POINTS)
    sheet.add_artist(_Content(figure, agg))
    sheet.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return np.asarray(agg.buffer_rgba()), pdf.getvalue()


class _Content(Artist):
    """Stands for a whole figure on an empty one, to be handed the renderer of its PDF."""

    def __init__(self, content: Figure, agg: RendererAgg) -> None:
        super().__init__()
        self._content, self._agg = content, agg

    def draw(self, renderer: Any) -> None:
        self._content.draw(DualRenderer(renderer, self._agg))


class DualRenderer(RendererBase):
    """Takes lengths in points, as a PDF does."""

    merges_cells = True

    def __init__(self, pdf: RendererPdf, agg: RendererAgg) -> None:
        super().__init__()
        self._pdf, self._agg = pdf, agg

    def flipy(self) -> bool:
        return False

    def get_canvas_width_height(self) -> tuple[float, float]:
        return self._agg.width / _ZOOM, self._agg.height / _ZOOM

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> Any:
        return _extent(s, prop.copy(), ismath)

    def new_gc(self) -> GraphicsContextBase:
        return self._pdf.new_gc()

    def draw_path(self, gc: Any, path: Any, transform: Transform, rgbFace: Any = None) -> None:
        self._agg.draw_path(_zoomed(gc), path, transform + _TO_PIXELS, rgbFace)
        self._pdf.draw_path(gc, path, transform, rgbFace)

    def draw_markers(
        self,
        gc: Any,
        marker_path: Any,
        marker_trans: Transform,
        path: Any,
        trans: Transform,
        rgbFace: Any = None,
    ) -> None:
        zoomed = marker_trans + _TO_PIXELS, path, trans + _TO_PIXELS
        self._agg.draw_markers(_zoomed(gc), marker_path, *zoomed, rgbFace)
        self._pdf.draw_markers(gc, marker_path, marker_trans, path, trans, rgbFace)

    def draw_path_collection(self, gc: Any, *shapes: Any, **more: Any) -> None:
        transform, paths, each, offsets, placing, *looks = shapes
        zoomed = transform + _TO_PIXELS, paths, each, offsets, placing + _TO_PIXELS
        self._agg.draw_path_collection(_zoomed(gc), *zoomed, *looks, **more)
        self._pdf.draw_path_collection(gc, *shapes, **more)

    def draw_quad_mesh(self, gc: Any, *mesh: Any, **_: Any) -> None:
        """Of a lattice or a colour bar: upright cells, whose colours all have one opacity."""
        transform, across, up, corners, offsets, placing, faces, *_edges = mesh
        points = transform.transform(corners.reshape(-1, 2)).reshape(corners.shape).round(3)
        commands = []
        for (red, green, blue, _alpha), boxes in by_colour(points, faces):
            shapes = "%.3f %.3f %.3f %.3f re " * len(boxes) % (*boxes.ravel().tolist(),)
            commands.append(f"{red:.4f} {green:.4f} {blue:.4f} rg {shapes}f\n")
        # Written as they are, since the backend checks its whole state at each change of colour.
        gc.set_foreground(shown := tuple(faces[faces[:, 3].argmax()]))
        self._pdf.check_gc(gc, shown)
        self._pdf.file.write(f"q\n{''.join(commands)}Q\n".encode())
        # A colour bar has edges against seams, of which pixels have none.
        gc.set_linewidth(0)
        zoomed = transform + _TO_PIXELS, across, up, corners, offsets, placing
        self._agg.draw_quad_mesh(_zoomed(gc), *zoomed, faces, False, faces[:0])

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        stamp, left, bottom = _stamp(s, prop.copy(), angle, ismath, gc.get_rgb())
        self._agg.draw_image(_zoomed(gc), round(x * _ZOOM) + left, round(y * _ZOOM) + bottom, stamp)
        self._pdf.draw_text(gc, x, y, s, prop, angle, ismath, mtext)


def _zoomed(gc: Any) -> GraphicsContextBase:
    """With its clipping in pixels. Its other lengths are in points for any renderer."""
    box, (path, transform) = gc.get_clip_rectangle(), gc.get_clip_path()
    if box is None and path is None:
        return gc
    zoomed = GraphicsContextBase()
    zoomed.copy_properties(gc)
    if box is not None:
        zoomed.set_clip_rectangle(Bbox(box.get_points() * _ZOOM))
    if path is not None:
        zoomed.set_clip_path(TransformedPath(path, transform + _TO_PIXELS))
    return zoomed


@lru_cache(4096)
def _extent(text: str, font: FontProperties, is_math: bool) -> tuple[float, float, float]:
    return text_to_path.get_text_width_height_descent(text, font, is_math)


@lru_cache(1024)
def _stamp(
    text: str, font: FontProperties, angle: float, is_math: bool, colour: ColorType
) -> tuple[np.ndarray, int, int]:
    """A line's pixels, and where their corner lies from its start. Most lines recur often."""
    width, height, descent = _extent(text, font, is_math)
    box = Bbox.from_bounds(0, -descent, width, height).padded(font.get_size_in_points() / 2)
    corners = Affine2D().rotate_deg(angle).scale(_ZOOM).transform(box.corners())
    left, bottom = map(math.floor, corners.min(axis=0))
    across, up = map(math.ceil, np.ptp(corners, axis=0))
    agg = RendererAgg(across, up, DPI)
    (gc := agg.new_gc()).set_foreground(colour)
    # Hinting would make the line wider or narrower than the place that it was given.
    with matplotlib.rc_context({"text.hinting": "no_hinting"}):
        agg.draw_text(gc, -left, up + bottom, text, font, angle, is_math)
    return np.asarray(agg.buffer_rgba())[::-1].copy(), left, bottom
