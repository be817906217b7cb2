"""How training went: learning curves, step ratios, trajectories and the δ ablation."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from robustness.analysis import showcase
from robustness.analysis.comparisons import GRAD_EVALS, Comparisons
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.showcase import Pick
from robustness.analysis.tables.budget import budget_of
from robustness.analysis.tables.curves import Curves
from robustness.analysis.tables.scale import Scale
from robustness.analysis.wording import describe_cell
from robustness.report.drawing import Drawing
from robustness.report.layout import arrange, chart
from robustness.report.output import file_name
from robustness.report.style import Look, Styles
from robustness.study.resolved import Metric

_RATIO = Scale("step_ratio", Metric(label="effective step ratio", log=True))
_COORDINATES = ("x1", "x2", "y1", "y2")
_BANDS = "The line is the mean over seeds and the band their range; × is where a seed diverged."
_PATHS = (
    "A path is the first seed's, joining its evaluations from the ring to the dot. One that blows "
    "up leaves the picture."
)
# An axis stops this many decades, or spans of improvement, beyond the start on the bad side.
_BLOW_UP = 5
# A path this many times as long as those that improved would shrink them to a dot.
_FAR = 10


class Dynamics:
    """The figures that follow a few cells of one task through their steps."""

    def __init__(
        self, comparisons: Comparisons, comparison: Comparison, title: str, styles: Styles
    ) -> None:
        self.comparison, self.title, self.styles = comparison, title, styles
        self.groups = showcase.best_cells(comparison)
        self.ablations = {
            name: picks
            for name, landscape in comparison.landscapes.items()
            if "delta" in landscape.grid.axes
            and (picks := showcase.ablation(comparison, name, "delta"))
        }
        groups = [*self.groups.values(), *self.ablations.values()]
        rows = np.concatenate([np.empty(0, int), *(p.rows for picks in groups for p in picks)])
        self.curves = comparisons.sources.curves([_RATIO.name, *_COORDINATES], rows)
        for name in (comparison.scale.name, GRAD_EVALS):
            self.curves[name] = comparisons.curves[name].of(rows)
        task = comparisons.sources.tasks[comparison.name]
        self.has_ratio = task.has_y and self._has(_RATIO.name)
        self.costs: list[Curves | None] = [None]
        """What curves are drawn against, with None for steps. The first is the task's length."""
        if self._has(GRAD_EVALS) and budget_of(task):
            # Where a step's cost varies, even the seeds of one cell are scored at different steps.
            turns = self.curves[GRAD_EVALS].turns()
            self.curves = {name: one.against(turns) for name, one in self.curves.items()}
            self.costs = [self.curves[GRAD_EVALS]]
        elif self._has(GRAD_EVALS):
            self.costs.append(self.curves[GRAD_EVALS])

    def drawings(self) -> Iterator[tuple[str, Callable[[], Drawing]]]:
        if self._has(self.comparison.scale.name):
            yield "curves", self._learning
            for name, picks in self.ablations.items():
                yield f"delta_{file_name(name)}", partial(self._ablation, name, picks)
        if self.has_ratio:
            yield "step-ratio", self._ratio
        if self._planes():
            yield "trajectories", self._trajectories

    def _has(self, metric: str) -> bool:
        return len(self.curves[metric].steps()) > 1

    def _planes(self) -> list[tuple[str, str]]:
        """The pairs of coordinates in which paths are drawn; none unless the task records them."""
        if not (self._has("x1") and self._has("y1")):
            return []
        return [("x1", "x2"), ("y1", "y2")] if self._has("x2") else [("x1", "y1")]

    def _keys(self) -> dict[str, Artist]:
        return {
            self.styles.name(pick.optimizer, pick.label): Line2D(
                [], [], **self.styles[pick.optimizer]
            )
            for picks in self.groups.values()
            for pick in picks
        }

    def _plot(
        self, ax: Axes, scale: Scale, lines: list[tuple[Pick, Look]], cost: Curves | None
    ) -> None:
        bands = []
        for pick, look in lines:
            band = showcase.band(self.curves[scale.name], pick.rows, scale)
            if cost is not None:
                spent = showcase.by_seed(cost, pick.rows).mean(axis=1)
                band = band.set_axis(spent.reindex(band.index))
            # Beyond these, a log axis overflows while it looks for its ticks.
            band[:] = band.to_numpy().clip(1e-100 if scale.metric.log else -1e100, 1e100)
            if len(band):
                bands.append(band)
                x, (middle, low, high) = band.index.to_numpy(), band.to_numpy().T
                ax.plot(x, middle, marker="." if len(band) < 8 else "", **look)
                ax.fill_between(x, low, high, color=look["color"], alpha=0.18, lw=0)
                if pick.diverged:
                    ax.plot(x[-1], middle[-1], "x", color=look["color"])
        ax.set(xlabel="steps" if cost is None else "gradient evaluations")
        ax.set(ylabel=scale.metric.label)
        if bands and scale.metric.log:
            ax.set_yscale("log")
        if bands and scale.metric.direction:
            _cut_blow_ups(ax, scale, bands)

    def _lines(self, picks: list[Pick]) -> list[tuple[Pick, Look]]:
        return [(pick, self.styles[pick.optimizer]) for pick in picks]

    def _learning(self) -> Drawing:
        keys = self._keys()
        axes = chart(len(self.groups), len(self.costs), self.title)
        for row, (title, picks) in zip(axes, self.groups.items(), strict=True):
            for ax, cost in zip(row, self.costs, strict=True):
                self._plot(ax, self.comparison.scale, self._lines(picks), cost)
                ax.set_title(title)
        caption = f"{_BANDS} A best cell is chosen on these same seeds, which flatters it."
        return Drawing(arrange(axes, keys), "Learning curves", caption)

    def _ratio(self) -> Drawing:
        keys = self._keys()
        axes = chart(1, len(self.groups), self.title)
        for ax, (title, picks) in zip(axes.flat, self.groups.items(), strict=True):
            self._plot(ax, _RATIO, self._lines(picks), self.costs[0])
            ax.set_title(title)
        caption = f"The step size that x in fact takes, divided by that of y. {_BANDS}"
        return Drawing(arrange(axes, keys), "Effective step ratio", caption)

    def _ablation(self, optimizer: str, picks: list[Pick]) -> Drawing:
        grid = self.comparison.landscapes[optimizer].grid
        held = [
            n
            for n in dict.fromkeys(["gamma", "lambda", *grid.axes, *grid.fixed])
            if n in grid.cells
        ]
        setting = describe_cell(grid, picks[0].cell, [name for name in held if name != "delta"])
        colours = colormaps["viridis"](np.linspace(0, 1, len(picks) + 2)[1:-1])
        lines = [(pick, {"color": colour}) for pick, colour in zip(picks, colours, strict=True)]
        scales = [self.comparison.scale, *([_RATIO] if self.has_ratio else [])]
        planes, title = self._planes()[:1], f"{self.title}: {self.styles.name(optimizer)}"
        axes = chart(1, len(planes) + len(scales), title)
        for ax, plane in zip(axes.flat, planes, strict=False):
            self._paths(ax, lines, plane)
        for ax, scale in zip(axes.flat[len(planes) :], scales, strict=True):
            self._plot(ax, scale, lines, self.costs[0])
        for ax in axes.flat:
            ax.set_title(setting)
        keys: dict[str, Artist] = {pick.label: Line2D([], [], **look) for pick, look in lines}
        caption = f"Cells that differ only in δ. {_BANDS}{f' {_PATHS}' if planes else ''}"
        return Drawing(
            arrange(axes, keys), f"δ ablation of {self.styles.names.plain(optimizer)}", caption
        )

    def _trajectories(self) -> Drawing:
        planes, keys = self._planes(), self._keys()
        axes = chart(len(self.groups), len(planes), self.title)
        for row, (title, picks) in zip(axes, self.groups.items(), strict=True):
            for ax, plane in zip(row, planes, strict=True):
                self._paths(ax, self._lines(picks), plane)
                ax.set_title(title)
        return Drawing(arrange(axes, keys), "Trajectories", _PATHS)

    def _paths(self, ax: Axes, lines: list[tuple[Pick, Look]], plane: tuple[str, str]) -> None:
        ax.set(xlabel=plane[0], ylabel=plane[1])
        paths, improved = [], []
        for pick, look in lines:
            each = [showcase.by_seed(self.curves[name], pick.rows[:1]) for name in plane]
            path = pd.concat(each, axis=1).dropna().to_numpy().clip(-1e100, 1e100)
            if path.size and path.shape[1] == 2:
                # A long path is mostly jitter, and would hide a short one under it.
                layer = 2 + 1 / (1 + np.log1p(abs(np.diff(path, axis=0)).sum()))
                ax.plot(*path.T, linewidth=1, zorder=layer, **look)
                ax.plot(*path[0], "o", mfc="none", mec="black", zorder=4)
                end = "x" if pick.diverged else "o"
                ax.plot(*path[-1], end, color=look["color"], ms=4, zorder=layer + 1)
                paths.append(path)
                landscape = self.comparison.landscapes[pick.optimizer]
                trial = pick.cell, landscape.scored[pick.cell].argmax()
                if landscape.merit[trial] > landscape.untrained[trial]:
                    improved.append(path)
        if improved:
            reach = _FAR * np.ptp(np.concatenate(improved), axis=0).max()
            points = np.concatenate([one for one in paths if np.ptp(one, axis=0).max() <= reach])
            room = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0) / 8, 1)
            xlim, ylim = np.transpose([points.min(axis=0) - room, points.max(axis=0) + room])
            ax.set(xlim=xlim, ylim=ylim)


def _cut_blow_ups(ax: Axes, scale: Scale, bands: list[pd.DataFrame]) -> None:
    merit = scale.merit(np.concatenate([band.to_numpy().ravel() for band in bands]))
    start = min(scale.merit(band["mean"].to_numpy()[:1]).item() for band in bands)
    limit = start - _BLOW_UP * (1 if scale.metric.log else merit.max() - start)
    if merit.min() < limit < start:
        ax.set_ylim(*np.sort(scale.score([limit, merit.max() + (merit.max() - limit) / 20])))
