"""Cells in colour: as a lattice for a grid, and as points for a random search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, LogNorm, Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.patheffects import withStroke

from robustness.analysis import measures
from robustness.analysis.measures.heldout import best_row
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.wording import number, setting, symbol
from robustness.report.cells import fill, outline
from robustness.report.layout import arrange, chart
from robustness.report.lettering import unmarked
from robustness.report.panels import Panel, note
from robustness.report.style import Styles
from robustness.report.ticks import label_levels

DIVERGED = "#c4c4c4"
_GOOD = "#c4161c"
_STRIP = 0.5
# In inches: the side of a panel for which the sizes of marks are given.
_SIDE = 2.0
_MARKS: dict[str, dict[str, Any]] = {
    "diverged": {"marker": "x", "color": "#333333", "mew": 0.8},
    "some seeds diverged": {"marker": "X", "color": "white", "mec": "#333333", "mew": 0.4},
    "unfinished": {"marker": "s", "color": "white", "mec": "#333333", "mew": 0.4},
    "default": {"marker": "o", "mfc": "none", "mec": "white", "mew": 1.1},
    "best": {"marker": "*", "color": "white", "mec": "black", "mew": 0.6},
}
_SIZES = {"default": 11, "best": 9}
_HALO = [withStroke(linewidth=2.3, foreground="black")]


@dataclass(frozen=True)
class Colouring:
    """One colour scale for all panels, and the cells' values on it by task and optimizer."""

    values: dict[tuple[str, str], np.ndarray]
    palette: Colormap
    norm: Normalize
    label: str

    def noting(self, note: str) -> "Colouring":
        return replace(self, label=f"{self.label}\n{note}".strip())


def by_quality(comparisons: Sequence[Comparison]) -> Colouring:
    """The one scale that several tasks have in common."""
    values = {
        (one.name, name): measures.mean(one.graded(name).quality)
        for one in comparisons
        for name in one.landscapes
    }
    return Colouring(values, colormaps["viridis"], Normalize(0, 1), "mean quality")


def by_score(comparison: Comparison) -> Colouring:
    """From the untrained score to the best cell, so that a blow-up cannot wash out the rest."""
    merit = {name: measures.mean(comparison.graded(name).merit) for name in comparison.landscapes}
    every = np.concatenate([*merit.values()])
    every = every[np.isfinite(every)]
    low, high = (every.min(), every.max()) if len(every) else (0.0, 1.0)
    if comparison.anchors().untrained < high:
        low = comparison.anchors().untrained
    elif len(every):
        low = np.median(every) if np.median(every) < high else low
    if not low < high:
        low = high - max(1, abs(high)) / 10
    scale = comparison.scale
    norm = (LogNorm if scale.metric.log else Normalize)(*np.sort(scale.score([low, high])))
    palette = colormaps["viridis" if scale.sign > 0 else "viridis_r"]
    values = {(comparison.name, name): scale.score(cells) for name, cells in merit.items()}
    label = f"{scale.metric.label} ({'higher' if scale.sign > 0 else 'lower'} is better)"
    return Colouring(values, palette, norm, label)


def by_spread(comparison: Comparison) -> Colouring:
    values = {
        (comparison.name, name): measures.spread(comparison.graded(name).quality)
        for name in comparison.landscapes
    }
    top = np.fmax.reduce(np.concatenate([*values.values()]), initial=0.01)
    return Colouring(
        values, colormaps["YlGnBu"], Normalize(0, top), "standard deviation of quality"
    )


def heatmap(
    shown: Sequence[tuple[Comparison, Panel]],
    colouring: Colouring,
    good: float,
    styles: Styles,
    title: str = "",
    shape: tuple[float, int] | None = None,
) -> tuple[Figure, list[dict[str, Any]]]:
    """The figure, and where each panel's cells lie on it. `shape` is its width and its columns."""
    panels = [panel for _, panel in shown]
    tallest = 2.7 if max(max(p.cells.shape) for p in panels) > 25 else _SIDE
    if shape:
        tallest = max(_SIDE, shape[0] / 3.4)
    else:
        columns = math.ceil(len(panels) / math.ceil(len(panels) / (4 if len(panels) <= 12 else 5)))
        shape = max(3.8, columns * (tallest + 0.25) + 0.5), columns
    width, columns = shape
    axes = chart(math.ceil(len(panels) / columns), columns, title, width, len(panels))
    figure, tasks = axes.flat[0].figure, [one.name for one, _ in shown]
    several = len(set(tasks)) > 1
    by_rows = several and all(task == tasks[at - at % columns] for at, task in enumerate(tasks))
    marks = _Marks(min(1, math.sqrt((width - 0.5) / columns / (_SIDE + 0.25))))
    places, noted = [], set()
    for at, (comparison, panel) in enumerate(shown):
        ax, task = axes.flat[at], styles.name(comparison.name)
        heading = panel.versus.title if panel.versus else styles.name(panel.optimizer)
        lines = [task if several and not by_rows else "", heading, panel.setting]
        if not panel.versus and (whose := (comparison.name, panel.optimizer)) not in noted:
            noted.add(whose)
            lines.append(note(comparison, panel.optimizer))
        ax.set_title("\n".join(filter(None, lines)))
        draw = _scatter if panel.is_scatter else _lattice
        spots = draw(ax, comparison, panel, colouring, good, marks)
        places.append({"optimizer": panel.optimizer, **spots})
        if by_rows and at % columns == 0:
            ax.set_ylabel(f"{task}\n{ax.get_ylabel()}".strip())
    for at, panel in enumerate(panels):
        if at + columns < len(panels) and _alike(panel, panels[at + columns], 0):
            axes.flat[at].xaxis.set_visible(False)
        if at % columns and _alike(panel, panels[at - 1], 1):
            axes.flat[at].yaxis.set_visible(False)

    norm, every = colouring.norm, np.concatenate([[], *colouring.values.values()])
    under, over = bool((every < norm.vmin).any()), bool((every > norm.vmax).any())
    bar = figure.colorbar(
        ScalarMappable(norm, colouring.palette),
        figure.add_axes((0, 0, 1, 1)),
        orientation="horizontal",
        extend=("neither", "min", "max", "both")[under + 2 * over],
        label=colouring.label,
    )
    bar.solids.set(rasterized=False, edgecolor="face")
    # A strip keeps its height beside a plane, lest it seem to have a second axis.
    aspects = [1 if panel.is_scatter or len(panel.cells) > 1 else _STRIP for panel in panels]
    arrange(axes, marks.keys, aspect=aspects, tallest=tallest * max(aspects), bar=bar)
    for ax, place in zip(axes.flat, places, strict=False):
        x, y, across, up = ax.get_position().bounds
        place["box"] = [x, 1 - y - up, across, up]
    return figure, places


def _alike(one: Panel, other: Panel, side: int) -> bool:
    """Whether the labels of one panel's axis serve the other's too."""
    return (
        not (one.is_scatter or other.is_scatter)
        and one.axes[side : side + 1] == other.axes[side : side + 1]
        and one.levels[side].equals(other.levels[side])
        and one.lone_levels(side) == other.lone_levels(side)
    )


def flags_of(comparison: Comparison, optimizer: str) -> dict[str, np.ndarray]:
    """For each kind of mark, the cells that get it."""
    graded = comparison.graded(optimizer)
    landscape = graded.landscape
    lost, scored = landscape.diverged.sum(axis=1), landscape.scored.sum(axis=1)
    cells, wholly = np.arange(len(lost)), (lost > 0) & (lost == scored)
    return {
        "diverged": wholly,
        "some seeds diverged": (lost > 0) & ~wholly,
        "unfinished": (scored > 0) & (lost == 0) & ~landscape.finished,
        "default": cells == landscape.grid.default,
        "best": (cells == best_row(graded.choice)) & ~wholly,
    }


def region_of(comparison: Comparison, optimizer: str, good: float) -> np.ndarray:
    return measures.good_region(comparison.graded(optimizer).quality, good) & comparison.trained


class _Marks:
    """Draws marks at a figure's scale, and keeps one of each kind for its legend."""

    def __init__(self, scale: float) -> None:
        self.scale = scale
        self.keys: dict[str, Artist] = {}

    def draw(self, ax: Axes, kind: str, x: np.ndarray, y: np.ndarray, size: float) -> None:
        if len(x):
            halo = [withStroke(linewidth=2.3 * self.scale, foreground="black")]
            look: dict[str, Any] = {**_MARKS[kind], "ls": ""}
            look["path_effects"] = halo if kind == "default" else []
            look["mew"] *= self.scale
            size = _SIZES[kind] * self.scale if kind in _SIZES else size * self.scale**2
            ax.plot(x, y, ms=size, clip_on=False, zorder=5, **look)
            self.keys.setdefault(kind, Line2D([], [], ms=7 if kind in _SIZES else 5, **look))


def _lattice(
    ax: Axes,
    comparison: Comparison,
    panel: Panel,
    colouring: Colouring,
    good: float,
    marks: _Marks,
) -> dict[str, Any]:
    cells, name, keys = panel.cells, panel.optimizer, marks.keys
    there = cells >= 0
    flags = {kind: flag[cells] & there for kind, flag in flags_of(comparison, name).items()}
    inferred = comparison.landscapes[name].grid.inferred[cells] & there
    if versus := panel.versus:
        flags = {"diverged": np.zeros(cells.shape, bool)}
        inferred |= versus.inferred & there
    shown = versus.lead if versus else colouring.values[comparison.name, name][cells]
    values = np.where(there & ~flags["diverged"], shown, np.nan)
    xs, ys = (np.arange(count + 1) - 0.5 for count in cells.shape[::-1])
    if (np.isnan(values) & ~flags["diverged"]).any():
        hatch: dict[str, Any] = {"hatch": "////", "facecolor": "white", "edgecolor": "#999999"}
        ax.patch.set(**hatch)
        keys.setdefault("no result", Patch(**hatch))
    colours = colouring.palette(colouring.norm(np.ma.masked_invalid(values)), bytes=True)
    colours[flags["diverged"]] = np.multiply(to_rgba(DIVERGED), 255).round()
    fill(ax, xs, ys, colours)
    fine = max(cells.shape) > 25 * min(1, 1.3 * marks.scale**2)
    if inferred.any():
        # A dot, not a paler shade, which would read as another score.
        up, across = np.nonzero(inferred)
        dot: dict[str, Any] = {"ls": "", "marker": "o", "mfc": "white", "mec": "#333333"}
        ax.plot(across, up, ms=min(3, 55 / max(cells.shape)) * marks.scale**2, mew=0.2, **dot)
        keys.setdefault("inferred", Line2D([], [], ms=3, mew=0.5, **dot))
    width = max(0.7, (1.0 if fine else 1.4) * marks.scale)
    regions = [("good region", region_of(comparison, name, good)[cells], _GOOD, width)]
    if versus:
        regions.insert(0, ("the other's region", versus.region, "black", 2 * width))
    for label, region, colour, thickness in regions:
        if (region := region & there).any():
            line: dict[str, Any] = {"color": colour, "linewidth": thickness, "linestyle": "-"}
            border = outline(region, xs, ys)
            edge: dict[str, Any] = {"solid_capstyle": "projecting", "clip_on": False, "marker": ""}
            # In grey, the line alone would vanish against the middle of the scale.
            casing: dict[str, Any] = {
                **line,
                "color": "white",
                "linewidth": thickness + 0.9 * marks.scale,
            }
            ax.plot(*border, zorder=3.5, **edge, **casing)
            ax.plot(*border, zorder=4, **edge, **line)
            keys.setdefault(label, Line2D([], [], **line))
    inside = comparison.plane.inside[name][cells] & there
    if inside.any() and (there & ~inside).any():
        up, across = np.nonzero(inside)
        corner = (across.min() - 0.5, up.min() - 0.5)
        frame: dict[str, Any] = {"fill": False, "ec": "white", "ls": "--", "path_effects": _HALO}
        ax.add_patch(Rectangle(corner, *(np.ptp([across, up], axis=1) + 1), zorder=3, **frame))
        keys.setdefault("common window", Patch(**frame))
    for kind, flag in flags.items():
        up, across = np.nonzero(flag & ~inferred)
        size = min(5, max(2, 60 / max(cells.shape)))
        if fine and kind == "diverged" and flag.any():
            # A cross in each would blacken them; with none, grey is a score once printed in grey.
            stride = math.ceil(max(cells.shape) / (16 * marks.scale))
            kept = (up % stride == stride // 2) & (across % stride == stride // 2)
            up, across, size = up[kept], across[kept], 3 / marks.scale
            if not kept.any():
                keys.setdefault(kind, Patch(color=DIVERGED))
        marks.draw(ax, kind, across, up, size)
    ax.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]])
    ax.spines[:].set_visible(False)
    ax.grid(visible=False)
    for side, axis in enumerate((ax.xaxis, ax.yaxis)):
        label = symbol([*panel.axes, "", ""][side], comparison.plane)
        _label_levels(axis, panel.levels[side], label, panel.lone_levels(side))
    spots: dict[str, Any] = {"columns": cells.shape[1], "cells": cells[::-1].ravel().tolist()}
    if versus:
        leads = [number(lead) for lead in versus.lead[::-1].ravel()]
        spots |= {"measure": f"quality {unmarked(panel.setting)}", "values": leads}
    return spots


def _label_levels(axis: Axis, levels: pd.Index, name: str, always: Sequence[int] = ()) -> None:
    label_levels(axis, [setting(level, 3) for level in levels] if name else [], always)
    axis.set_label_text(name)


def _scatter(
    ax: Axes,
    comparison: Comparison,
    panel: Panel,
    colouring: Colouring,
    good: float,
    marks: _Marks,
) -> dict[str, Any]:
    name, norm, keys = panel.optimizer, colouring.norm, marks.keys
    cells, values = comparison.landscapes[name].grid.cells, colouring.values[comparison.name, name]
    flags = flags_of(comparison, name)
    columns = [cells[axis].rename(symbol(axis, comparison.plane)) for axis in panel.axes]
    x = _positions(ax, ax.xaxis, columns[0])
    if len(columns) > 1:
        y = _positions(ax, ax.yaxis, columns[1])
    else:
        # A cell with no score, or one off the scale, is drawn at the scale's bad end.
        ends = np.array([norm.vmin, norm.vmax], float)
        y = np.nan_to_num(values, nan=ends[int(comparison.scale.sign < 0)]).clip(*ends)
        ax.set(ylabel=colouring.label)
        ax.set_yscale("log" if isinstance(norm, LogNorm) else "linear")
    size = float(np.clip(60 / math.sqrt(len(x)), 1.5, 6))
    shown, missing = ~np.isnan(values) & ~flags["diverged"], np.isnan(values) & ~flags["diverged"]
    region = region_of(comparison, name, good)
    for chosen, edge in [(shown & ~region, "none"), (shown & region, _GOOD)]:
        faces = ScalarMappable(norm, colouring.palette).to_rgba(values[chosen])
        ax.scatter(
            x[chosen],
            y[chosen],
            (size * marks.scale) ** 2,
            faces,
            edgecolors=edge,
            linewidths=size / 6,
        )
    for label, edge, chosen in [("good", _GOOD, region), ("missing", "#999999", missing)]:
        if chosen.any():
            keys.setdefault(label, Line2D([], [], ls="", marker="o", mfc="none", mec=edge))
    ax.plot(x[missing], y[missing], "o", ms=size, mfc="none", mec="#999999")
    for kind, flag in flags.items():
        marks.draw(ax, kind, x[flag], y[flag], size * (0.8 if kind == "diverged" else 0.55))
    ax.autoscale_view()
    spots = (ax.transData - ax.transAxes).transform(np.column_stack([x, y]))
    return {"points": np.nan_to_num(spots * [1, -1] + [0, 1], nan=-1).round(3).ravel().tolist()}


def _positions(ax: Axes, axis: Axis, values: pd.Series) -> np.ndarray:
    if values.dtype.kind != "f" or not np.isfinite(values).all():
        codes, levels = pd.factorize(values, sort=True, use_na_sentinel=False)
        _label_levels(axis, levels, values.name)
        return codes.astype(float)
    axis.set_label_text(values.name)
    # A sample that is even in the logarithm has its median far below the middle of its range.
    if values.min() > 0 and values.median() - values.min() < np.ptp(values) / 4:
        (ax.set_xscale if axis is ax.xaxis else ax.set_yscale)("log")
    return values.to_numpy()
