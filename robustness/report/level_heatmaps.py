"""Heatmaps of a task axis, which show how the good region moves from level to level."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from robustness.analysis.measures import good_region, mean
from robustness.analysis.measures.drift import Drift
from robustness.analysis.measures.levels import Levels
from robustness.analysis.wording import describe_cell, setting, symbol
from robustness.report.cells import fill, outline
from robustness.report.drawing import Drawing
from robustness.report.layout import arrange, chart
from robustness.report.level_charts import share_labels, side_by_side
from robustness.report.style import Styles
from robustness.report.ticks import label_groups, label_levels
from robustness.report.tolerance import level_names
from robustness.study.resolved import RATES

MOST_IN_A_ROW = 11
_COLOURS = ScalarMappable(Normalize(0, 1), colormaps["viridis"])
_HATCH: dict[str, Any] = {"hatch": "////", "facecolor": "white", "edgecolor": "#999999"}
_BORDER: dict[str, Any] = {"color": "#c4161c", "linewidth": 1.1, "linestyle": "-"}
_MARKS: dict[str, dict[str, Any]] = {
    "default": {"marker": "o", "mfc": "white", "mec": "black", "mew": 0.6, "ms": 3.5, "ls": ""},
    "centre of the good region": {"marker": "+", "color": "black", "mew": 0.9, "ms": 5, "ls": ""},
}


class Stack(NamedTuple):
    """One optimizer's cells at every level, on one lattice. Tables are indexed [level, λ, γ]."""

    title: str
    rates: list[np.ndarray]
    """The lattice's values of γ and λ. A rate that is not swept has one."""
    quality: np.ndarray
    region: np.ndarray
    default: np.ndarray
    centres: np.ndarray
    """At each level, the good region's centre along γ, as a place on the lattice."""


def _stack(whole: Levels, optimizer: str, styles: Styles, good: float) -> Stack | None:
    """At the β, or other setting, whose drift is measured."""
    if not (levels := whole.of(optimizer)).counted:
        return None
    drift, graded = Drift(levels, optimizer, good), levels.graded(optimizer)
    shown = drift.cells(graded)
    if not (home := drift.planes[drift.home]) or "gamma" not in home.rates:
        return None
    grids = [one.landscape.grid for one in graded]
    points = [
        grid.cells.iloc[cells].reindex(columns=RATES).fillna(0).to_numpy(float)
        for grid, cells in zip(grids, shown, strict=True)
    ]
    rates = [np.unique(column) for column in np.concatenate(points).T]
    quality = np.full((len(whole.axis.values), len(rates[1]), len(rates[0])), np.nan)
    region, default = np.zeros((2, *quality.shape), bool)
    for level, one, cells, own in zip(levels.places, graded, shown, points, strict=True):
        at = level, rates[1].searchsorted(own[:, 1]), rates[0].searchsorted(own[:, 0])
        quality[at], region[at] = mean(one.quality[cells]), good_region(one.quality[cells], good)
        default[at] = cells == one.landscape.grid.default
    grid = grids[drift.home]
    others = describe_cell(grid, shown[drift.home][0], [n for n in grid.axes if n not in RATES])
    centres = levels.on_whole_axis(drift.centres(graded)[0])
    places = np.interp(centres, np.log10(rates[0]), np.arange(len(rates[0])))
    title = styles.name(optimizer) + (f" ({others})" if others else "")
    return Stack(title, rates, quality, region, default, places)


def _stacks(levels: Levels, styles: Styles, good: float) -> list[Stack]:
    return [one for name in levels.optimizers if (one := _stack(levels, name, styles, good))]


def _gamma(levels: Levels) -> str:
    return symbol("gamma", next(iter(levels.counted.values())).plane)


def drift(levels: Levels, title: str, styles: Styles, good: float) -> Drawing | None:
    """Level × γ, for each optimizer."""
    if not (stacks := _stacks(levels, styles, good)):
        return None
    axes, rate = side_by_side(len(stacks), title, None), _gamma(levels)
    legend: dict[str, Artist] = {}
    for ax, one in zip(axes.flat, stacks, strict=False):
        _lattice(ax, np.fmax.reduce(one.quality, axis=1).T, one.region.max(axis=1).T, legend)
        _mark(ax, "default", np.nonzero(one.default.any(axis=1)), legend)
        there = np.flatnonzero(~np.isnan(one.centres))
        _mark(ax, "centre of the good region", (there, one.centres[there]), legend)
        label_levels(ax.xaxis, [*level_names(levels).values()])
        label_levels(ax.yaxis, [setting(value, 3) for value in one.rates[0]])
        ax.set(title=one.title, xlabel=levels.axis.name, ylabel=rate)
    share_labels(axes, up=all(np.array_equal(one.rates[0], stacks[0].rates[0]) for one in stacks))
    best = any(len(one.rates[1]) > 1 for one in stacks)
    return Drawing(
        _with_bar(axes, legend, 1, 2.0),
        f"{rate} against {levels.axis.name}",
        f"Mean quality at each level and {rate}"
        + (", at the best λ of each, which flatters. " if best else ". ")
        + f"A level band is a {rate} that carries over, and a slanted one must be tuned again. "
        "A region that the window cuts has no centre.",
    )


def planes(levels: Levels, title: str, styles: Styles, good: float) -> Drawing | None:
    """γ × λ at each level, in a row for each optimizer.

    A row is one panel with gaps in it, since a panel for each level takes ten times as long.
    """
    if not (stacks := [one for one in _stacks(levels, styles, good) if len(one.rates[1]) > 1]):
        return None
    names = [*level_names(levels).values()]
    shown = np.unique(np.linspace(0, len(names) - 1, MOST_IN_A_ROW).round().astype(int))
    axes = chart(len(stacks), 1, title, max(4.2, min(0.95 * len(shown) + 0.7, 9.7)))
    legend: dict[str, Artist] = {}
    for ax, one in zip(axes.flat, stacks, strict=True):
        (gammas, lambdas), across = one.rates, len(one.rates[0])
        gap = max(1, round(across / 10))
        quality, region, default = (
            np.hstack([*np.pad(table[shown], ((0, 0), (0, 0), (0, gap)))])[:, :-gap]
            for table in (one.quality, one.region, one.default)
        )
        between = np.arange(quality.shape[1]) % (across + gap) >= across
        _lattice(ax, quality, region, legend, between)
        _mark(ax, "default", np.nonzero(default.T), legend)
        rates = [[setting(value, 3) for value in own] for own in (gammas, lambdas)]
        label_groups(ax.xaxis, [names[at] for at in shown], rates[0], gap)
        label_levels(ax.yaxis, rates[1])
        ax.set(title=one.title, xlabel=f"γ, and under it {levels.axis.name}", ylabel="λ")
    # A row shows its own γ unless the next one's serves.
    for ax, (one, below) in zip(axes.flat, pairwise(stacks), strict=False):
        ax.xaxis.set_visible(not np.array_equal(one.rates[0], below.rates[0]))
    some = f" {len(shown)} of {len(names)} levels are shown." if len(shown) < len(names) else ""
    return Drawing(
        _with_bar(axes, legend, 0.92 / len(shown), 2.0),
        f"γ × λ at each {levels.axis.name}",
        "Each cell's mean quality, against its own level's s₀ and s*. One setting survives where "
        f"the good regions overlap.{some}",
    )


def _lattice(
    ax: Axes,
    quality: np.ndarray,
    region: np.ndarray,
    legend: dict[str, Artist],
    blank: np.ndarray | None = None,
) -> None:
    """`blank` marks columns that are left white."""
    xs, ys = (np.arange(count + 1) - 0.5 for count in quality.shape[::-1])
    colours = _COLOURS.to_rgba(np.ma.masked_invalid(quality), bytes=True)
    if blank is not None:
        colours[:, blank] = 255
    if np.isnan(quality).any():
        ax.patch.set(**_HATCH)
        legend["no quality"] = Patch(**_HATCH)
    fill(ax, xs, ys, colours)
    if region.any():
        border = outline(region, xs, ys)
        ends: dict[str, Any] = {"solid_capstyle": "projecting", "clip_on": False}
        # In grey, the line alone would vanish against the middle of the scale.
        ax.plot(*border, color="white", linewidth=2, linestyle="-", **ends)
        ax.plot(*border, **_BORDER, **ends)
        legend["good region"] = Line2D([], [], **_BORDER)
    ax.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]])
    ax.spines[:].set_visible(False)


def _mark(ax: Axes, kind: str, places: Sequence[np.ndarray], legend: dict[str, Artist]) -> None:
    x, y = places
    if len(x):
        (legend[kind],) = ax.plot(x, y, scalex=False, scaley=False, **_MARKS[kind])


def _with_bar(axes: np.ndarray, legend: dict[str, Artist], aspect: float, tallest: float) -> Figure:
    figure = axes.flat[0].figure
    colours = ScalarMappable(_COLOURS.norm, _COLOURS.cmap)
    place = figure.add_axes((0, 0, 1, 1))
    bar = figure.colorbar(colours, place, orientation="horizontal", label="quality")
    bar.solids.set(rasterized=False, edgecolor="face")
    return arrange(axes, legend, aspect=aspect, tallest=tallest, bar=bar)
