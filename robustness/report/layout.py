"""Laying out a figure of a given width, once, so that no text is cut off or covers another.

Matplotlib's layout engines draw a figure several times, and let long text run off its edge.
Lengths are in inches.
"""

import io
import math
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, YAxis
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.markers import TICKDOWN, TICKLEFT, TICKRIGHT, TICKUP
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation

from robustness.report import ticks
from robustness.report.lettering import Size, size, wrap, write
from robustness.report.ticks import Ticks

NARROWEST = 0.6
"""Of a panel that can still be read."""
_EDGE, _GAP, _BAR = 0.03, 0.09, 0.09
_NO_ENGINE: dict[Any, Any] = {"figure.autolayout": False, "figure.constrained_layout.use": False}
_MARKERS = {"out": (TICKDOWN, TICKLEFT), "in": (TICKUP, TICKRIGHT), "inout": ("|", "_")}


class PrintableFigure(Figure):
    """Keeps its size when it is saved, and embeds TrueType fonts: publishers refuse Type 3."""

    def savefig(self, fname: Any, **kwargs: Any) -> None:
        settings: dict[Any, Any] = {"savefig.bbox": "standard", **_NO_ENGINE}
        # A `PdfPages` embeds fonts when it closes, and must find the type that its pages used.
        if not hasattr(fname, "get_pagecount"):
            settings |= {"pdf.fonttype": 42, "ps.fonttype": 42, "pdf.use14corefonts": False}
        with matplotlib.rc_context(settings):
            super().savefig(fname, **kwargs)

    def _repr_png_(self) -> bytes:
        """A notebook shows a figure by itself only once pyplot has been used."""
        self.savefig(png := io.BytesIO(), format="png", dpi=150)
        return png.getvalue()


def chart(
    rows: int, columns: int, title: str = "", width: float | None = None, count: int | None = None
) -> np.ndarray:
    """The axes of a new figure, of which only the first `count` are made. Draw on them, give them
    titles and labels of any length with matplotlib's own calls, and end with `arrange`."""
    axes = np.full((rows, columns), None)
    # Reading the settings themselves, and not a copy, would start pyplot to choose a backend.
    settings = repr([*rcParams.copy().values()])
    figure = pickle.loads(_blank(axes.size if count is None else count, settings))
    figure.set_figwidth(width or max(5.2, 3.7 * columns))
    if title:
        figure.suptitle(title, va="top")
    for at, ax in enumerate(figure.axes):
        axes.flat[at] = ax
    return axes


@lru_cache(32)
def _blank(count: int, _settings: str) -> bytes:
    """A figure with so many axes, pickled: loading them takes a quarter of the time of making."""
    with matplotlib.rc_context(_NO_ENGINE):
        figure = PrintableFigure((1, 1))
    for _ in range(count):
        figure.add_axes((0, 0, 1, 1))
    return pickle.dumps(figure)


def arrange(
    axes: np.ndarray,
    legend: Mapping[str, Artist] | None = None,
    *,
    aspect: float | Sequence[float] = 0.62,
    tallest: float = 2.3,
    bar: Colorbar | None = None,
) -> Figure:
    """Chooses the ticks, wraps all text, puts `bar` and `legend` below, and sets the height.

    A panel's height is `aspect` (one for all, or one each) times its width, up to `tallest`. The
    figure keeps its width, unless its text leaves no room for the panels.
    """
    figure = cast(Figure, axes.flat[0].figure)
    width, columns = figure.get_figwidth(), axes.shape[1]
    present = [ax for ax in axes.flat if ax is not None]
    aspects = np.broadcast_to(aspect, len(present))

    def measured(across: float) -> tuple[list[_Frame], list[float], list[float], float]:
        """The panels' text, each column's margins, and the width of it all."""
        frames = [
            _Frame.around(ax, across, own * min(across, tallest / aspects.max()))
            for ax, own in zip(present, aspects, strict=True)
        ]
        lefts = [max((f.left for f in frames[at::columns]), default=0) for at in range(columns)]
        rights = [max((f.right for f in frames[at::columns]), default=0) for at in range(columns)]
        return frames, lefts, rights, sum(lefts + rights) + columns * (across + _EDGE) - _EDGE

    room = width - 2 * _EDGE
    across = room / columns
    while across >= NARROWEST:
        frames, lefts, rights, needed = measured(across)
        if needed <= room:
            break
        # Narrower panels may have other ticks and more lines of text, so measure again.
        across -= (needed - room) / columns + 0.002
    else:
        frames, lefts, rights, needed = measured(across := tallest)
        room = needed
        figure.set_figwidth(width := room + 2 * _EDGE)

    boxes: dict[Axes, tuple[float, ...]] = {}
    down = _EDGE
    titles = [text for text in figure.texts if text.get_text() == figure.get_suptitle()]
    for title in titles:
        down += _wrapped(title, room).height + _GAP
    for start in range(0, len(frames), columns):
        row, x = frames[start : start + columns], (width - needed) / 2
        down += max(frame.above + frame.up for frame in row)
        for frame, left, right in zip(row, lefts, rights, strict=False):
            frame.fix()
            boxes[frame.ax] = (x + left, down, across, frame.up)
            x += left + across + right + _EDGE
        # The labels of a panel with none under it hang into that empty place.
        under = len(frames[start + columns : start + 2 * columns]) or columns
        down += max(frame.below for frame in row[:under]) + _GAP
    if bar:
        boxes[bar.ax], down = _place_bar(bar, width, down)
    height = down - _GAP + _EDGE
    if legend:
        height += _legend(figure, legend, room)
    figure.set_figheight(height)
    for ax, (x, bottom, wide, up) in boxes.items():
        ax.set_position((x / width, 1 - bottom / height, wide / width, up / height))
    for title in titles:
        title.set_y(1 - _EDGE / height)
    return figure


def _wrapped(artist: Text, width: float) -> Size:
    text = wrap(artist.get_text(), font := artist.get_fontproperties(), width)
    write(artist, text)
    return size(text, font)


@dataclass(frozen=True)
class _Side:
    """The ticks and the label of one axis."""

    axis: Axis
    ticks: Ticks
    in_groups: Ticks | None
    """These lie between the axis and `ticks`, which then name groups of them."""
    label: str
    pad: float
    """From a tick to its label."""
    offset: float
    """From the axis to its label."""
    depth: float
    overhang: tuple[float, float]

    @classmethod
    def of(cls, axis: Axis, length: float, corner: float = 0) -> "_Side":
        """`corner` is how far the other axis's first label reaches across this one."""
        upright, font = isinstance(axis, YAxis), axis.label.get_fontproperties()
        chosen, inner = ticks.choose(axis, length), ticks.choose_in_groups(axis, length)
        outside = {"out": 1, "inout": 0.5, "in": 0}[ticks.style_of(axis, "direction")]
        offset = outside * ticks.style_of(axis, "major.size") / 72 if chosen.labels else 0
        pad, (before, after) = ticks.style_of(axis, "major.pad") / 72, chosen.overhang(length)
        if not axis.get_visible():
            return cls(axis, chosen, inner, "", pad, 0, offset, (0, 0))
        if inner:
            before, after = np.maximum((before, after), inner.overhang(length))
            pad = max(pad, corner - offset if before else 0) + inner.depth
        if chosen.labels:
            pad = max(pad, corner - offset if before else 0)
            offset += pad + chosen.depth
        label = wrap(axis.label.get_text(), font, max(length, NARROWEST))
        found = size(label, font)
        offset += axis.labelpad / 72 / 2 if label else 0
        # A Greek letter on its side is hard to read.
        depth = found.width if upright and len(label) == 1 else found.height
        beyond = (found.width - length) / 2
        overhang = (max(before, beyond), max(after, beyond))
        return cls(axis, chosen, inner, label, pad, offset, offset + depth, overhang)

    def fix(self) -> None:
        axis, ax, upright = self.axis, self.axis.axes, isinstance(self.axis, YAxis)
        if not axis.get_visible():
            # The marks alone, as one artist where each tick would be five.
            shares = (self.in_groups or self.ticks).shares
            spots = [shares, np.zeros(len(shares))][:: -1 if upright else 1]
            ax.plot(
                *spots,
                linestyle="",
                marker=_MARKERS[ticks.style_of(axis, "direction")][upright],
                color=ticks.style_of(axis, "color"),
                markersize=ticks.style_of(axis, "major.size"),
                markeredgewidth=ticks.style_of(axis, "major.width"),
                transform=ax.transAxes,
                clip_on=False,
            )
            return
        axis.set_tick_params(pad=72 * self.pad)
        ticks.fix(axis, self.ticks)
        if self.in_groups:
            ticks.fix_in_groups(axis, self.in_groups)
        write(axis.label, self.label)
        x, y = (-self.offset, 0.0) if upright else (0.0, -self.offset)
        place = ax.transAxes + ScaledTranslation(x, y, ax.figure.dpi_scale_trans)
        axis.set_label_coords(0 if upright else 0.5, 0.5 if upright else 0, place)
        axis.label.set_horizontalalignment("center")
        if upright and len(self.label) == 1:
            axis.label.set(rotation=0, ha="right", va="center")


@dataclass(frozen=True)
class _Frame:
    """The text around a panel of some size, and how far it reaches on each side."""

    ax: Axes
    up: float
    title: str
    sides: list[_Side]
    left: float
    right: float
    above: float
    below: float

    @classmethod
    def around(cls, ax: Axes, across: float, up: float) -> "_Frame":
        left = right = _EDGE
        sides, above, below = [], 0.0, 0.0
        if ax.axison:
            y = _Side.of(ax.yaxis, up)
            sides = [x := _Side.of(ax.xaxis, across, y.overhang[0]), y]
            # The margin lies beyond a label that overhangs, or it would run into the next panel's.
            left = max(y.depth + _EDGE * bool(y.label), x.overhang[0] + _EDGE)
            right += x.overhang[1]
            above, below = y.overhang[1], max(x.depth, y.overhang[0])
        font, text = ax.title.get_fontproperties(), ax.get_title(rcParams["axes.titlelocation"])
        is_centred = rcParams["axes.titlelocation"] == "center"
        if title := wrap(text, font, across + is_centred * 2 * min(left, right)):
            above = max(above, size(title, font).height + rcParams["axes.titlepad"] / 72)
        return cls(ax, up, title, sides, left, right, above, below)

    def fix(self) -> None:
        # Given its place, a title is not placed again at each draw.
        write(self.ax.set_title("", y=1), self.title)
        for side in self.sides:
            side.fix()


def _place_bar(bar: Colorbar, width: float, down: float) -> tuple[tuple[float, ...], float]:
    """A level colour bar with its label to its left. Returns its box, and where the next goes."""
    axis, length = bar.ax.xaxis, min(2.4, 0.42 * width)
    text, font = axis.label.get_text(), axis.label.get_fontproperties()
    axis.set_label_text("")
    # Arrows for values off the scale take a twentieth each.
    side = _Side.of(axis, 0.9 * length)
    side.fix()
    before, after = side.overhang[0] + _GAP, side.overhang[1]
    room = width - 2 * _EDGE - before - length - after
    text = wrap(text, font, room)
    found = size(text, font)
    write(axis.label, text)
    shift = ScaledTranslation(-before - 0.05 * length, _BAR / 3, bar.ax.figure.dpi_scale_trans)
    axis.set_label_coords(0, 1, bar.ax.transAxes + shift)
    axis.label.set(ha="right", va="top", multialignment="right")
    x = (width - length - after + before + found.width) / 2
    return (x, down + _BAR, length, _BAR), down + max(found.height, _BAR + side.depth) + _GAP


def _legend(figure: Figure, entries: Mapping[str, Artist], room: float) -> float:
    """Adds one with as many columns as fit, and returns its height."""
    font = FontProperties(size=rcParams["legend.fontsize"])
    em = font.get_size_in_points() / 72
    handle = em * (rcParams["legend.handlelength"] + rcParams["legend.handletextpad"])
    between, border = em * rcParams["legend.columnspacing"], 2 * em * rcParams["legend.borderpad"]
    labels = [wrap(label, font, room - handle - border) for label in entries]
    sizes = np.array([size(label, font) for label in labels])
    for rows in range(1, len(labels) + 1):
        columns = np.array_split(sizes, math.ceil(len(labels) / rows))
        if sum(one[:, 0].max() + handle + between for one in columns) - between + border <= room:
            break
    handles = [*entries.values()]
    legend = Legend(figure, handles, ["."] * len(labels), loc="lower center", ncols=len(columns))
    legend.borderaxespad = _EDGE / em
    for artist, label in zip(legend.get_texts(), labels, strict=True):
        write(artist, label)
    figure.legends.append(legend)
    # An entry's height holds a line's leading, in whose place a legend has its own spacing.
    spacing = em * (rcParams["legend.labelspacing"] - 0.2)
    return max((one[:, 1] + spacing).sum() for one in columns) - spacing + border
