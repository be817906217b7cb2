"""The first screen's heatmaps, which the browser lays out so that they fit any screen or theme."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import to_hex
from PIL import Image, ImageColor

from robustness.analysis.findings import Findings
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.wording import number, score_digits, setting, symbol
from robustness.report import heatmaps, panels
from robustness.report.cells import outline

_MOST_PANELS = 9
# With more cells along a side, a cross in each would hide their colours.
_COARSE = 25


@dataclass(frozen=True)
class Plot:
    """Places are in cells, from the top left."""

    optimizer: str
    setting: str
    note: str
    cells: np.ndarray
    png: bytes
    """A pixel for each cell."""
    axes: list[tuple[str, list[tuple[float, str]]]]
    """The name of x and of y, and each tick's share of the way along it."""
    paths: dict[str, str]
    marks: dict[str, tuple[float, float]]
    """In shares of the plot."""

    @property
    def spots(self) -> dict[str, Any]:
        cells, box = self.cells.ravel().tolist(), [0, 0, 1, 1]
        return {
            "optimizer": self.optimizer,
            "columns": self.cells.shape[1],
            "cells": cells,
            "box": box,
        }


@dataclass(frozen=True)
class Glance:
    plots: list[Plot]
    left_out: int
    label: str
    ends: list[str]
    colours: list[str]

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for plot in self.plots for key in (*plot.marks, *plot.paths)))


def glance(findings: Findings, task: str) -> Glance | None:
    """Each optimizer where its good region is largest. None if none of them has a grid."""
    comparison, options = findings.comparisons.main[task], findings.comparisons.options
    order = [name for name in findings.rows(task)["optimizer"] if name in comparison.landscapes]
    asked = sorted(order, key=lambda name: name not in (findings.subject, *options.newcomers))
    shown = [
        panel
        for name in order
        if name in asked[:_MOST_PANELS]
        for panel in panels.best(comparison, name, options.good)[:1]
        if not panel.is_scatter
    ]
    if not shown:
        return None
    colouring = heatmaps.by_score(comparison)
    low, high = (float(colouring.norm.inverse(end)) for end in (0.0, 1.0))
    return Glance(
        [_plot(comparison, panel, colouring, options.good) for panel in shown],
        len(order) - len(shown),
        colouring.label,
        [number(end, score_digits(low, high, 3)) for end in (low, high)],
        [to_hex(colouring.palette(at)) for at in np.linspace(0, 1, 17)],
    )


def _plot(
    comparison: Comparison, panel: panels.Panel, colouring: heatmaps.Colouring, good: float
) -> Plot:
    name, cells = panel.optimizer, panel.cells[::-1]
    there, (rows, columns) = cells >= 0, cells.shape
    flags = {kind: one[cells] & there for kind, one in heatmaps.flags_of(comparison, name).items()}
    inferred = comparison.landscapes[name].grid.inferred[cells] & there
    values = np.where(there, colouring.values[comparison.name, name][cells], np.nan)
    colours = colouring.palette(colouring.norm(np.ma.masked_invalid(values)), bytes=True)
    colours[flags["diverged"]] = ImageColor.getcolor(heatmaps.DIVERGED, "RGBA")
    Image.fromarray(colours).save(png := io.BytesIO(), "png")
    inside = comparison.plane.inside[name][cells] & there
    regions = {
        "good region": heatmaps.region_of(comparison, name, good)[cells] & there,
        "common window": inside & (there & ~inside).any(),
    }
    paths = {kind: _border(region) for kind, region in regions.items() if region.any()}
    cross = "m.3.3l.4.4m0-.4l-.4.4" if max(rows, columns) <= _COARSE else ""
    for kind, flag, shape in [
        ("diverged", flags["diverged"], cross),
        (
            "some seeds diverged",
            flags["some seeds diverged"] & ~inferred,
            "m.35.35l.3.3m0-.3l-.3.3",
        ),
        ("unfinished", flags["unfinished"] & ~inferred, "m.38.38h.24v.24h-.24z"),
        ("inferred", inferred, "m.5.5h0"),
        ("no result", np.isnan(values) & ~flags["diverged"], ""),
    ]:
        if flag.any():
            places = np.argwhere(flag & bool(shape))
            paths[kind] = "".join(f"M{x} {y}{shape}" for y, x in places)
    marks = {
        kind: ((x + 0.5) / columns, (y + 0.5) / rows)
        for kind in ("default", "best")
        for y, x in np.argwhere(flags[kind] & ~inferred)
    }
    axes = [
        (symbol(axis, comparison.plane), _ticks(panel, side) if axis else [])
        for side, axis in enumerate([*panel.axes, "", ""][:2])
    ]
    note = panels.note(comparison, name)
    return Plot(name, panel.setting, note, cells, png.getvalue(), axes, paths, marks)


def _border(region: np.ndarray) -> str:
    xs, ys = (np.arange(count + 1) for count in region.shape[::-1])
    runs = np.column_stack(outline(region, xs, ys)).reshape(-1, 3, 2)[:, :2]
    return "".join("M{:g} {:g}L{:g} {:g}".format(*run.ravel()) for run in runs)


def _ticks(panel: panels.Panel, side: int) -> list[tuple[float, str]]:
    levels, lone = panel.levels[side].tolist(), panel.lone_levels(side)
    usual = (0, len(levels) // 2, len(levels) - 1)
    clear = [at for at in usual if all(abs(at - one) >= len(levels) / 3 for one in lone)]
    places = sorted({*lone, *clear})
    return [((at + 0.5) / len(levels), setting(levels[at], 3)) for at in places]
