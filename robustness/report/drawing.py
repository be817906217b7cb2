"""A figure with its caption, and the files that are made of it."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from PIL import Image

from robustness.report.dual_renderer import DPI, pixels_and_pdf


@dataclass(frozen=True)
class Drawing:
    figure: Figure
    heading: str
    caption: str
    panels: list[dict[str, Any]] = field(default_factory=list)
    """Where on the picture its cells are, for pointing at them."""


@dataclass(frozen=True)
class Picture:
    """A drawing as the files `figures/NAME.png` and `figures/NAME.pdf`."""

    name: str
    task: str | None
    heading: str
    caption: str
    png: bytes
    pdf: bytes
    inches: float
    panels: list[dict[str, Any]]
    shape: float
    """Its width over its height."""
    coloured: list[tuple[float, float, float, float]]
    """Where a colour is a value or a sample, so no theme may change it; as `Bbox.bounds`."""


class Planned(NamedTuple):
    """A figure still to be drawn. That may happen in a forked process, so `draw` reads no file."""

    name: str
    task: str | None
    draw: Callable[[], Drawing | None]

    def render(self) -> Picture | None:
        if (drawing := self.draw()) is None:
            return None
        pixels, pdf = pixels_and_pdf(figure := drawing.figure)
        png = _png(pixels, exact=bool(drawing.panels) or any(ax.images for ax in figure.axes))
        texts, (width, height) = (drawing.heading, drawing.caption), figure.get_size_inches()
        made = self.name, self.task, *texts, png, pdf
        return Picture(*made, width, drawing.panels, width / height, _coloured(figure))


def _coloured(figure: Figure) -> list[tuple[float, float, float, float]]:
    has_bar = any(map(_is_bar, figure.axes))
    return [
        ax.get_position(original=_is_bar(ax)).bounds
        for ax in figure.axes
        if ax.get_visible() and (ax.images or (has_bar and ax.axison))
    ]


def _is_bar(ax: Axes) -> bool:
    return any(type(one) is QuadMesh for one in ax.collections)


def _png(pixels: np.ndarray, exact: bool) -> bytes:
    """Where a colour is not read as a value, 256 of them serve, at a third of the size."""
    image = Image.fromarray(pixels).convert("RGB")
    if not exact:
        image = image.quantize(method=Image.Quantize.FASTOCTREE)
        # The paper's white is averaged with what is nearly white, and would show on a white page.
        image.putpalette([255 if value > 251 else value for value in image.getpalette() or []])
    image.save(png := io.BytesIO(), "png", dpi=(DPI, DPI), compress_level=3)
    return png.getvalue()
