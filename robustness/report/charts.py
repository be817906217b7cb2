"""Charts of the measures: by rate, threshold, tuning budget, hyperparameter and task."""

import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D

from robustness.analysis import measures
from robustness.analysis.intervals import Estimate
from robustness.analysis.measures import area, profiles, summary
from robustness.analysis.measures.importance import INTERACTION
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.tables.window import Window
from robustness.analysis.wording import describe_cell, listing, number, symbol
from robustness.report import cells, panels
from robustness.report.drawing import Drawing
from robustness.report.layout import arrange, chart
from robustness.report.names import Names
from robustness.report.style import Look, Styles
from robustness.report.ticks import label_levels
from robustness.study.resolved import RATES

QUALITY_RANGE = (-0.03, 1.03)
"""With room at both ends, where a line would otherwise hide behind the axis."""


def _profile(
    comparison: Comparison,
    title: str,
    styles: Styles,
    along: np.ndarray,
    measure: Callable[[Comparison, str], Estimate],
) -> tuple[np.ndarray, dict[str, Artist]]:
    ax = (axes := chart(1, 1, title)).item()
    entries: dict[str, Artist] = {}
    for name in comparison.landscapes:
        value, lo, hi = measure(comparison, name)
        if not np.isnan(value).all():
            (entries[styles.name(name)],) = ax.plot(along, value, **styles[name])
            ax.fill_between(along, lo, hi, color=styles[name]["color"], alpha=0.15, linewidth=0)
    return axes, entries


def along_the_rate(comparison: Comparison, title: str, styles: Styles, good: float) -> Drawing:
    """Each optimizer's score against γ, in the row where its good region is widest."""
    plane, scale, anchors = comparison.plane, comparison.scale, comparison.anchors()
    ax = (axes := chart(1, 1, title)).item()
    entries: dict[str, Artist] = {}
    for name in plane.widths:
        graded, look = comparison.graded(name), styles[name]
        if not graded.seeds.any():
            continue
        grid, row = graded.landscape.grid, profiles.widest_row(comparison, name, good)
        rates, merit = grid.cells["gamma"].to_numpy()[row], graded.merit[row]
        merit = np.maximum(merit, anchors.untrained - (anchors.best - anchors.untrained))
        ends = (scale.score(end.reduce(merit, axis=1)) for end in (np.fmin, np.fmax))
        ax.fill_between(rates, *ends, color=look["color"], alpha=0.15, linewidth=0)
        means = np.maximum(measures.mean(graded.merit[row]), anchors.untrained)
        setting = describe_cell(grid, row[0], [axis for axis in grid.axes if axis != "gamma"])
        label = styles.name(name) + (f" ({setting})" if setting else "")
        (entries[label],) = ax.plot(rates, scale.score(means), marker=".", **look)
        lost = graded.landscape.diverged[row].any(axis=1)
        ax.plot(rates[lost], scale.score(means[lost]), "x", color=look["color"])
    ax.axhline(summary.good_score(comparison, good), color="#777777", linewidth=0.6)
    ax.set(xscale="log", yscale="log" if scale.metric.log else "linear")
    ax.set_ylabel(scale.metric.label)
    worst = scale.score(anchors.untrained - (anchors.best - anchors.untrained) / 20)
    ax.set_ylim(**{"bottom" if scale.sign > 0 else "top": worst})
    ax.set_xlabel(rate := symbol("gamma", plane))
    return Drawing(
        arrange(axes, entries),
        f"Score against {rate}",
        "The line is the mean over seeds and the band their range, at the other settings that give "
        "the widest good region. A trial is good beyond the level line. × is where a seed "
        "diverged, which counts as s₀; a mean worse than s₀ is drawn at s₀.",
    )


def thresholds(comparison: Comparison, title: str, styles: Styles, good: float) -> Drawing:
    axes, entries = _profile(
        comparison, title, styles, profiles.THRESHOLDS, profiles.share_by_threshold
    )
    ax = axes.item()
    ax.axvline(good, color="#777777", linewidth=0.6)
    ax.set(xlabel="quality from which a trial is good", ylabel="good share", xlim=(0, 1))
    ax.set_ylim(bottom=QUALITY_RANGE[0] * ax.get_ylim()[1])
    return Drawing(
        arrange(axes, entries),
        "Good share against the threshold",
        f"The share of trials that reach each quality, with 95% intervals. The upright line is at "
        f"{number(good)}. Where curves cross, the ranking depends on the threshold.",
    )


def best_of_n(comparison: Comparison, title: str, styles: Styles) -> Drawing:
    axes, entries = _profile(comparison, title, styles, profiles.DRAWS, profiles.best_by_draws)
    ax = axes.item()
    ax.set(xscale="log", xlabel="N, cells tried at random", ylabel="expected best quality")
    ax.set(xlim=(1, profiles.DRAWS[-1]), xticks=[1, 2, 5, 10, 25, 50, 100], ylim=QUALITY_RANGE)
    return Drawing(
        arrange(axes, entries),
        "Best of N",
        "The quality to expect from the best of N cells drawn at random, with 95% intervals.",
    )


def importance(comparison: Comparison, rows: pd.DataFrame, title: str, styles: Styles) -> Drawing:
    names = rows["optimizer"].unique().tolist()
    ax = (axes := chart(1, 1, title)).item()
    shown = sorted(
        set(rows["axis"]), key=lambda name: (name == INTERACTION, name not in RATES, name)
    )
    places = rows["axis"].map({axis: at for at, axis in enumerate(shown)})
    width = 0.8 / len(names)
    entries: dict[str, Artist] = {}
    for at, (name, own) in enumerate(rows.groupby("optimizer", sort=False)):
        x = places[own.index] - 0.4 + (at + 0.5) * width
        bars = ax.bar(x, own["importance"], width, color=styles[name]["color"])
        entries[styles.name(name)] = bars[0]
        ax.vlines(x, own["importance_lo"], own["importance_hi"], color="#777777", linewidth=1)
    label_levels(ax.xaxis, [symbol(axis, comparison.plane) for axis in shown])
    ax.set(ylabel="share of variance in quality", ylim=(0, 1))
    estimated = rows["optimizer"][rows["method"] == "fanova"].unique()
    return Drawing(
        arrange(axes, entries),
        "Importance",
        "The share of the variance in cell quality that each hyperparameter explains alone; the "
        "rest is their interaction. "
        + (
            f"Estimated by Optuna's fANOVA, with no interval, where the grid is not full: "
            f"{', '.join(estimated)}."
            if len(estimated)
            else "Computed on each grid's cells in the window, with 95% intervals."
        ),
    )


def regions(comparisons: list[Comparison], good: float, called: Names) -> Drawing | None:
    """For each optimizer, its good region on every task, in one plane."""
    by_plane = defaultdict(list)
    for one in comparisons:
        if one.trained and (window := one.plane.shared) and len(window.ranges) == 2:
            by_plane[*window.ranges, window.linear].append((one, window))
    alike: list[tuple[Comparison, Window]] = max(by_plane.values(), key=len, default=[])
    comparisons, windows = [one for one, _ in alike], [window for _, window in alike]
    names = [name for one in comparisons for name in one.plane.areas]
    names = [name for name in dict.fromkeys(names) if names.count(name) > 1]
    if not names:
        return None
    columns = min(len(names), 2 if len(names) == 4 else 3)
    title = "How the good region moves between tasks"
    axes = chart(math.ceil(len(names) / columns), columns, title, count=len(names))
    styles = Styles([one.name for one in comparisons], called)
    for name, ax in zip(names, axes.flat, strict=False):
        tasks_at = defaultdict(list)
        for one in comparisons:
            if name in one.plane.areas and (at := _region(ax, one, name, good, styles[one.name])):
                tasks_at[at].append(styles.name(one.name))
        shown = [f"{at} on {listing(tasks)}" for at, tasks in tasks_at.items()]
        ax.set_title("\n".join([styles.name(name), *(shown if len(shown) > 1 else tasks_at)]))
        for axis, label in zip((ax.xaxis, ax.yaxis), windows[0].ranges, strict=True):
            low, high = np.transpose([window.ranges[label] for window in windows])
            scale = "linear" if label in windows[0].linear else "log"
            ax.set(**{f"{axis.axis_name}scale": scale})
            ax.set(**{f"{axis.axis_name}lim": (low.min(), high.max())})
            axis.set_label_text(symbol(label, comparisons[0].plane))
        ax.spines[:].set_visible(True)
    keys = {styles.name(one.name): Line2D([], [], **styles[one.name]) for one in comparisons}
    return Drawing(
        arrange(axes, keys, aspect=0.75),
        title,
        "The cells that are good on at least half of their seeds, on each task that counts as "
        "trained. Where the regions overlap, one setting serves those tasks. An empty panel has "
        "no good cell.",
    )


def _region(ax: Axes, comparison: Comparison, optimizer: str, good: float, look: Look) -> str:
    """Draws the region in the slice where it is largest, and names that slice."""
    graded, boxes = comparison.graded(optimizer), comparison.plane.areas[optimizer]
    chosen = boxes.slices == area.outline(graded, boxes, good).slice
    region = measures.good_region(graded.quality, good) & chosen
    # The empty row of a lone cell would cut the region in two.
    for panel in panels.by_slice(comparison, optimizer, joined=False):
        axes = list(zip(panel.axes, map(np.asarray, panel.levels), strict=True))
        across, up = (boxes.window.has_room(*axis) for axis in axes)
        inside = (region[panel.cells] & (panel.cells >= 0))[np.ix_(up, across)]
        if inside.any():
            xs, ys = (_sides(boxes.window, *axis) for axis in axes)
            tint = (255 * np.array(to_rgba(look["color"], 0.12))).astype(np.uint8)
            cells.fill(ax, xs, ys, inside[..., None] * tint)
            ax.plot(*cells.outline(inside, xs, ys), zorder=3, **look)
    grid = graded.landscape.grid
    others = [axis for axis in grid.axes if axis not in comparison.plane.axes]
    return describe_cell(grid, int(chosen.argmax()), others) if region.any() else ""


def _sides(window: Window, name: str, values: np.ndarray) -> np.ndarray:
    values = values[window.has_room(name, values)]
    lower, upper = values[:-1], values[1:]
    between = (lower + upper) / 2 if name in window.linear else np.sqrt(lower * upper)
    return np.concatenate([values[:1], between, values[-1:]])
