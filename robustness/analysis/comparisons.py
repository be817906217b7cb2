"""Puts a question to the stores: which metric, at which step, for each task."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

import numpy as np

from robustness.analysis.gaps import no_cell, not_evaluated, too_early
from robustness.analysis.measures.levels import Levels
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.options import EQUAL, AnalysisOptions
from robustness.analysis.tables.budget import budget_of, steps_within
from robustness.analysis.tables.grids import lay_out
from robustness.analysis.tables.landscape import State
from robustness.analysis.tables.limits import narrowed
from robustness.analysis.tables.plane import Plane, find_plane
from robustness.analysis.tables.scale import Scale
from robustness.analysis.tables.scoring import ScoreReader, Steps
from robustness.analysis.tables.sources import Sources
from robustness.errors import InputError, unknown
from robustness.study.levels import task_axes

FRECHET = "frechet_distance"
GRAD_EVALS = "grad_evals"
_LENGTHS = ("steps", "epochs", GRAD_EVALS)


class Comparisons:
    """`every` holds each task as it was asked about; `build` scores one in another way.

    `main` holds those that are no level of another, and `axes` the levels of each task axis.
    """

    def __init__(self, sources: Sources, options: AnalysisOptions) -> None:
        self.sources = sources
        self.options = options
        self.layouts = lay_out(sources)
        if not self.layouts:
            raise InputError("there is nothing to analyze: no trial is stored or planned")
        self._check_names()
        self._scales = self._find_scales("--metric", options.metric)
        self._selectors = self._find_scales("--select-on", options.select_on)
        tasks = [sources.tasks[name] for name in self.layouts]
        names = {scale.name for scale in [*self._scales.values(), *self._selectors.values()]}
        names |= {GRAD_EVALS, *(task.score for task in tasks)}
        names |= {FRECHET for task in tasks if FRECHET in task.metrics}
        self.curves = sources.curves(names)
        self._scores = ScoreReader(sources.trials, self.curves)
        self._planes = self._find_planes()
        self.every: dict[str, Comparison] = {}
        self.notes: list[str] = []
        self.unanswered: dict[str, str] = {}
        """Why a task is not in `every`."""
        self._ask()
        self.main = {name: one for name, one in self.every.items() if not self._is_level(name)}
        self.axes = self._find_axes()

    def build(self, name: str, scale: Scale, steps: Steps) -> Comparison:
        """With no `steps`, each trial is scored at its end, or within the budget asked for."""
        steps = self.steps(name) if steps is None else steps

        def comparison(scale: Scale, selection: Comparison | None) -> Comparison:
            layout = self.layouts[name]
            landscapes = self._scores.landscapes(self.sources.tasks[name], layout, scale, steps)
            return Comparison(
                name,
                scale,
                layout.seeds,
                landscapes,
                self._planes[name],
                selection,
                self.options.reference,
                self.options.best_cells,
            )

        selector = self._selectors.get(name)
        return comparison(
            scale, comparison(selector, None) if selector and selector != scale else None
        )

    def axes_of(self, base: str) -> list[Levels]:
        return [levels for levels in self.axes if levels.axis.base == base]

    def budget(self, name: str) -> float | None:
        """The gradient evaluations within which the task is scored, if that was asked for."""
        if (asked := self.options.at_grad_evals) != EQUAL:
            return None if asked is None else float(asked)
        # Whole steps leave some a little short of a task's budget, which must not cost the others
        # their last evaluation.
        if given := budget_of(self.sources.tasks[name]):
            return given
        rows = self.layouts[name].rows()
        spent = self._totals[rows]
        spent = spent[(self.sources.trials["status"].iloc[rows] == "ok").to_numpy() & (spent > 0)]
        return float(spent.min()) if len(spent) else 0.0

    @cached_property
    def _totals(self) -> np.ndarray:
        """Each trial's gradient evaluations: as the trials table has them, or else its curve."""
        curves, stored = self.curves[GRAD_EVALS], self.sources.trials[GRAD_EVALS].to_numpy(float)
        return np.where(np.isnan(stored), curves.at(curves.last_steps())[0], stored)

    def steps(self, name: str) -> Steps:
        """At which its trials are scored."""
        if (budget := self.budget(name)) is None:
            return self.options.at_step
        spent = self.curves[GRAD_EVALS].of(self.layouts[name].rows())
        return steps_within(spent, self.sources.trials, budget)

    def spent(self, comparison: Comparison) -> dict[str, tuple[float, float]]:
        """The fewest and the most gradient evaluations behind a score of each optimizer."""
        trials, spent = self.sources.trials, self._totals
        if (steps := self.steps(comparison.name)) is not None:
            curves = self.curves[GRAD_EVALS].of(self.layouts[comparison.name].rows())
            then = curves.at(np.broadcast_to(steps, len(spent)))[0]
            spent = np.where(trials["steps_done"].to_numpy(float) == steps, spent, then)
        spans = {}
        for name, landscape in comparison.landscapes.items():
            own = spent[landscape.grid.rows[landscape.state == State.OK]]
            if len(own := own[own > 0]):
                spans[name] = float(own.min()), float(own.max())
        return spans

    def _find_planes(self) -> dict[str, Plane]:
        options, planes, known = self.options, {}, dict[Hashable, Plane]()
        for name, layout in self.layouts.items():
            key = tuple((label, grid.geometry) for label, grid in layout.grids.items())
            if key not in known:
                whole = find_plane(layout.grids, options.x, options.y)
                known[key] = narrowed(whole, layout.grids, options.window)
            planes[name] = known[key]
        return planes

    def _ask(self) -> None:
        options, unanswered = self.options, self.unanswered
        for name in self.layouts:
            task = self.sources.tasks[name]
            if budget_of(task) and options.at_step is not None:
                unanswered[name] = (
                    f"{name} gives its optimizers equal gradient evaluations, and --at-step would "
                    "score them at different shares of that budget"
                )
                continue
            scale = self._scales.get(name, Scale(task.score, task.metrics[task.score]))
            comparison = self.build(name, scale, options.at_step)
            causes = (self._gap(one) for one in (comparison, comparison.selection) if one)
            if cause := next(filter(None, causes), None):
                unanswered[name] = cause
                continue
            self.every[name] = comparison
            if task.level:
                continue
            if options.metric and name not in self._scales:
                self.notes.append(f"{name} has no {options.metric}, so it keeps {task.score}.")
            if options.select_on and name not in self._selectors:
                self.notes.append(
                    f"{name} has no {options.select_on}, so its cells are chosen on {scale.name}."
                )
        gaps = [gap for name, gap in unanswered.items() if not self._is_level(name)]
        if not self.every:
            raise InputError("; ".join(gaps or unanswered.values()))
        self.notes += [f"Left out: {gap}." for gap in gaps]

    def _is_level(self, name: str) -> bool:
        return self.sources.tasks[name].level is not None

    def _find_axes(self) -> list[Levels]:
        found = []
        is_cut = self.options.at_step is not None or self.options.at_grad_evals not in (None, EQUAL)
        for axis in task_axes(self.sources.tasks):
            if axis.name in _LENGTHS and is_cut:
                self.notes.append(
                    f"Left out: {axis.base} along {axis.name}, since all of its levels would be "
                    "scored after the same length."
                )
            elif any(label in self.layouts for label in axis.values if label != axis.base):
                own = {label: self.every[label] for label in axis.values if label in self.every}
                found.append(Levels(axis, own))
        return found

    def _gap(self, comparison: Comparison) -> str | None:
        """Why the task cannot be measured as asked, if it cannot."""
        name, options = comparison.name, self.options
        if gap := no_cell(comparison, options):
            return gap
        budget, spent = self.budget(name), self.curves[GRAD_EVALS]
        if budget is not None and (gap := too_early(comparison, budget, spent, self._totals)):
            return gap
        curves = self.curves[comparison.scale.name].of(self.layouts[name].rows())
        return not_evaluated(comparison, options, curves)

    def _check_names(self) -> None:
        grids = [item for layout in self.layouts.values() for item in layout.grids.items()]
        axes = {name for _, grid in grids for name in grid.cells}
        optimizers = {name for name, _ in grids}
        if "gamma" in axes and "lr" not in axes:
            x, y = ("gamma" if name == "lr" else name for name in (self.options.x, self.options.y))
            window = dict(self.options.window)
            if "lr" in window and window.setdefault("gamma", rate := window.pop("lr")) != rate:
                raise InputError("--window gives 'gamma' two ranges, one as 'lr'; keep one")
            self.options = replace(self.options, x=x, y=y, window=window)
        if "window" in self.options.stored:
            window = {name: ends for name, ends in self.options.window.items() if name in axes}
            self.options = replace(self.options, window=window)
        options = self.options
        subject = None if "subject" in options.stored else options.subject
        rivals = () if "rivals" in options.stored else options.rivals
        for flag, kind, name, known in [
            ("--x", "hyperparameter", options.x, axes),
            ("--y", "hyperparameter", options.y, axes),
            *(("--window", "hyperparameter", name, axes) for name in options.window),
            ("--subject", "optimizer", subject, optimizers),
            *(("--rival", "optimizer", name, optimizers) for name in rivals),
            *(("--newcomer", "optimizer", name, optimizers) for name in options.newcomers),
            *(("--reference", "optimizer", name, optimizers) for name in options.reference or ()),
        ]:
            if name is not None and name not in known:
                raise InputError(f"{flag}: {unknown(kind, name, known)}")

    def _find_scales(self, flag: str, asked: str | None) -> dict[str, Scale]:
        """The metric's scale in each task that has it. `loss:min` gives it a direction."""
        if asked is None:
            return {}
        tasks = {name: self.sources.tasks[name] for name in self.layouts}
        known = {metric for task in tasks.values() for metric in task.metrics}
        name, _, direction = asked.rpartition(":")
        if asked in known or direction not in ("min", "max"):
            name, direction = asked, ""
        if name not in known:
            raise InputError(f"{flag}: {unknown('metric', name, known)}")
        scales = {}
        for label, task in tasks.items():
            if metric := task.metrics.get(name):
                if not (direction or metric.direction):
                    raise InputError(
                        f"{flag}: {label} does not say whether more or less {name} is better; "
                        f"write {name}:max or {name}:min"
                    )
                update = {"direction": direction or metric.direction}
                scales[label] = Scale(name, metric.model_copy(update=update))
        return scales
