"""What a reader must know before trusting a task's numbers."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from robustness.analysis.claims.obstacles import FEWEST_SEEDS
from robustness.analysis.comparisons import Comparisons
from robustness.analysis.intervals import held_out_interval
from robustness.analysis.measures import ROUNDING
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.measures.summary import held_out_best
from robustness.analysis.tables.budget import are_unequal, budget_of
from robustness.analysis.tables.grids import TaskGrids
from robustness.analysis.tables.landscape import Grid
from robustness.analysis.tables.plane import is_grid
from robustness.analysis.tables.scorers import PUBLISHED
from robustness.analysis.wording import (
    counted,
    describe_budgets,
    describe_window,
    interval,
    listing,
    number,
)
from robustness.report.cautions import edges, sampling
from robustness.report.names import Call
from robustness.study.resolved import Task

_ADVISED_SEEDS = 5
# Of s* − s₀: as far as from the best score to the usual mark for a good one.
_LARGE_FALL = 0.1


def about_seeds(summary: pd.DataFrame) -> Iterator[str]:
    seeds = summary["seeds"][summary["seeds"] > 0]
    if seeds.empty or seeds.min() >= _ADVISED_SEEDS:
        return
    fewest = int(seeds.min())
    start = f"Few seeds: {'some results have ' if seeds.nunique() > 1 else ''}only {fewest}."
    if fewest == 1:
        yield f"{start} One seed gives no interval and no verdict, and its best scores flatter."
    elif fewest < FEWEST_SEEDS:
        yield f"{start} Intervals are very wide, and a verdict needs {FEWEST_SEEDS} seeds."
    else:
        yield f"{start} Intervals are wide and rough; {_ADVISED_SEEDS} or more seeds are better."


def about_task(
    comparisons: Comparisons, comparison: Comparison, rows: pd.DataFrame, call: Call
) -> Iterator[str]:
    layout, task = comparisons.layouts[comparison.name], comparisons.sources.tasks[comparison.name]
    for caution in (
        *_training(comparison, rows, call),
        *about_the_best(comparison),
        *about_the_best_cells(comparison, comparisons.options.best_cells, call),
        *_missing(layout, rows),
        *_window(comparison, rows, call),
        *edges.about_edges(comparison, rows, comparisons.options.good, call),
        *_coverage(comparison, rows, call),
        *_budgets(comparisons, comparison, call),
        *_defaults(comparison, rows, call),
        *sampling.about_searches(comparison, layout, call),
        *sampling.about_refinement(comparison, comparisons.options, task.score, call),
        *_scorer(task),
    ):
        yield f"{call(comparison.name)}: {caution}"


def _training(comparison: Comparison, rows: pd.DataFrame, call: Call) -> Iterator[str]:
    anchors = comparison.anchors()
    if not rows["trials"].sum():
        yield "no trial has a result yet."
        return
    if rows["diverged"].sum() == rows["trials"].sum():
        yield "nothing trained, so nothing is ranked: every trial diverged."
    elif not comparison.trained:
        yield untrained(comparison, call)
    if anchors.from_worst and not np.isnan(anchors.untrained):
        yield (
            "there is no untrained score, so s₀ is the worst finite score; "
            "one very bad trial then makes all others look good."
        )
    if comparison.provisional:
        yield "no cell has all its seeds, so s* and all that rests on it are provisional."


def untrained(comparison: Comparison, call: Call) -> str:
    """Why a task that has results is not ranked."""
    anchors = comparison.anchors()
    if np.isnan(anchors.best):
        return "nothing is ranked, since no optimizer that may set s* has a score."
    unit = " decades" if comparison.scale.metric.log else ""
    start = "nothing trained" if comparison.hopeless else 'this counts as "nothing trained"'
    doubt = "an interval that does not exclude 0; more seeds may settle it"
    text = (
        f"{start}, so nothing is ranked: s* gains {interval(*anchors.gain)}{unit} on s₀, "
        f"{doubt if anchors.improves else 'which is no improvement'}."
    )
    learners = [
        name
        for name in comparison.landscapes
        if held_out_interval(held_out_best(comparison.graded(name))).lo
        > anchors.luckiest_start + ROUNDING * abs(anchors.luckiest_start)
    ]
    if learners and not anchors.from_worst:
        text += (
            f" Yet for {listing(map(call, learners))} the whole interval of the held-out best is "
            "better than every seed's untrained score."
        )
    return text


def about_the_best(comparison: Comparison) -> Iterator[str]:
    """The best cell often lies at the edge of stability, and the finer the grid, the nearer."""
    anchors = comparison.anchors()
    held = np.sort(anchors.held[~np.isnan(anchors.held)])
    if anchors.from_searches or len(held) < FEWEST_SEEDS or held[1] <= anchors.luckiest_start:
        return
    if held[0] - anchors.untrained < (held[1] - anchors.untrained) / 2:
        worst, rest = (number(comparison.scale.score(one), 4) for one in (held[0], held[1:].mean()))
        yield (
            f"one seed pulls s* down: what is best on the others scores {worst} on seed "
            f"{comparison.seeds[np.nanargmin(anchors.held)]}, where the other held-out scores "
            f"average {rest}. That lowers the mark for a good trial, and widens the doubt about "
            "it; more seeds choose a steadier cell."
        )
        return
    lowest, seed = min((comparison.anchors(one).best, one) for one in comparison.scored_seeds)
    if comparison.trained and anchors.best - lowest > _LARGE_FALL * (
        anchors.best - anchors.untrained
    ):
        usual, fallen = (number(comparison.scale.score(one), 4) for one in (anchors.best, lowest))
        yield (
            f"s* falls from {usual} to {fallen} when seed {seed} is left out. Intervals of "
            "quality, share and area leave out each seed in turn, so this can widen them; more "
            "seeds would steady it."
        )


def about_the_best_cells(
    comparison: Comparison, asked: int | None, call: Call = str
) -> Iterator[str]:
    """A median of several cells passes over a peak that few of them reach."""
    count, anchors = comparison.best_count, comparison.anchors()
    if asked and asked > count and not np.isnan(anchors.best):
        few = "only searches set s*" if anchors.from_searches else "no more cells can set s*"
        yield f"--best-cells is taken as {count}, since {few}."
    if count == 1:
        return
    for name in comparison.setters:
        own = held_out_interval(held_out_best(comparison.graded(name)))
        fall = own.value - anchors.best
        if fall > _LARGE_FALL * abs(own.value - anchors.untrained) and not own.lo <= anchors.best:
            peak, mark = (number(comparison.scale.score(x), 4) for x in (own.value, anchors.best))
            yield (
                f"the held-out best of {call(name)}, {peak}, is far beyond s*, {mark}, which is "
                f"the median of the best {count} cells. Too few cells lie near that peak to set "
                "the mark; --best-cells 1 holds all to it."
            )


def _missing(layout: TaskGrids, rows: pd.DataFrame) -> Iterator[str]:
    causes = {
        "unrun": "not yet run",
        "failed": "failed or without a score",
        "unscored": "not evaluated on this metric at this step",
    }
    missing = [
        f"{counted(int(rows[column].sum()), 'trial')} {cause}"
        for column, cause in causes.items()
        if rows[column].any()
    ]
    if missing and not rows["unfinished_cells"].any():
        yield f"{listing(missing)}. Missing trials are never scored."
    elif rows["unfinished_cells"].any():
        yield (
            f"{rows['unfinished_cells'].sum():,} of {rows['cells'].sum():,} cells are unfinished "
            f"({listing(missing or ['they lack seeds that others have'])}). Missing trials are "
            "never scored, so the measures cover only what is there."
        )
    if layout.conflicts:
        yield (
            f"left out {counted(layout.conflicts, 'row')} with the cell and seed of an earlier "
            "row but another score."
        )
    if layout.renumbered:
        yield "its cells do not share their seeds, so each cell's trials are numbered from 0."


def _budgets(comparisons: Comparisons, comparison: Comparison, call: Call) -> Iterator[str]:
    if not are_unequal((spans := comparisons.spent(comparison)).values()):
        return
    mend = "--at-grad-evals equal scores all within the smallest"
    if comparisons.options.at_grad_evals is not None:
        mend = "For some, the last evaluation within the budget came well before its end"
    elif budget_of(comparisons.sources.tasks[comparison.name]):
        mend = "Only whole steps fit, so a larger `grad_evals` would even them out"
    else:
        mend += ", and `grad_evals` in place of `steps` gives all the same budget"
    each = describe_budgets({call(name): span for name, span in spans.items()})
    yield f"scores are compared after unequal gradient evaluations: {each}. {mend}."


def _defaults(comparison: Comparison, rows: pd.DataFrame, call: Call) -> Iterator[str]:
    cells = [
        f"{cell} for {call(name)}"
        for name, cell, quality in zip(
            rows["optimizer"], rows["default_cell"], rows["default_quality"], strict=True
        )
        if not np.isnan(quality) and comparison.landscapes[name].grid.departures
    ]
    if cells:
        yield f"the default quality is that of {'; '.join(cells)}."


def _even(comparison: Comparison) -> dict[str, Grid]:
    """The grids that are an even sample of some window."""
    grids = {name: one.grid for name, one in comparison.landscapes.items() if not one.grid.adaptive}
    return {name: grid for name, grid in grids.items() if name not in comparison.plane.rateless}


def _window(comparison: Comparison, rows: pd.DataFrame, call: Call) -> Iterator[str]:
    plane, even = comparison.plane, _even(comparison)
    rows = rows[rows["optimizer"].isin(even)]
    if plane.disjoint:
        yield (
            "the optimizers' grids have no window in common, so nothing is ranked and each is "
            "measured on its own cells. Sweep them over the same ranges."
        )
        return
    if plane.axes and not plane.window and len(even) > 1:
        yield "no axis gives a common window, so each optimizer is measured on its own cells."
    if outside := [name for name in even if not plane.inside[name].any()]:
        yield (
            f"--window holds no cell of {listing(map(call, outside))}, which leaves no share, size "
            "or rank."
        )
    if apart := [name for name in even if name not in [*plane.comparable, *outside]]:
        yield f"not swept across the common window, and so not ranked: {listing(map(call, apart))}."
    if tuned := [name for name in apart if even[name].rateless and even[name].axes]:
        yield (
            "an optimizer with no rate is ranked only if it has one cell; give each "
            f"setting of {listing(map(call, tuned))} its own label."
        )
    if cut := rows["optimizer"][rows["cells_in_window"] < rows["cells"]].tolist():
        yield (
            f"cells of {listing(map(call, cut))} lie outside the common window "
            f"({describe_window(plane.ranges, plane)}); shares, areas and regrets leave them out."
        )
    if rows["area_window"][rows["area_window"] != ""].nunique() > 1:
        yield "the good areas lie in different windows, so they are neither ranked nor compared."


def _coverage(comparison: Comparison, rows: pd.DataFrame, call: Call) -> Iterator[str]:
    plane, even = comparison.plane, _even(comparison)
    if plane.disjoint:
        return
    if holed := [name for name, boxes in plane.areas.items() if boxes.holes.any()]:
        yield (
            f"the grid has holes for {listing(map(call, holed))}; they add nothing to the good "
            "area."
        )
    if scattered := [name for name, grid in even.items() if not is_grid(grid, plane.axes)]:
        unknown = any(even[name].sampler is None for name in scattered)
        advice = " If a tuner chose them by score, import them with --sampler adaptive."
        yield (
            f"the cells of {listing(map(call, scattered))} are no grid, so they have no area, and "
            f"shares depend on where the search sampled.{advice if unknown else ''}"
        )
    sampled = rows[rows["optimizer"].isin(scattered)].dropna(subset="good_share")
    if len(sampled):
        # A share of 0 or 1 is no surer than one that a single cell spoils.
        cells = sampled["cells_in_window"]
        variance = np.maximum(sampled["good_share"] * (1 - sampled["good_share"]), 1 / cells)
        reach = min(1.96 * float(np.sqrt(variance / cells).max()), 1)
        yield (
            "intervals are over seeds, for these cells. Another random sample of as many cells "
            f"could move a good share by {number(reach, 2)}."
        )

    def points(name: str) -> frozenset[tuple[float, ...]]:
        columns = (even[name].cells[axis].to_numpy()[plane.inside[name]] for axis in plane.window)
        return frozenset(zip(*columns, strict=True))

    lattices = {points(name) for name in even if name in plane.comparable}
    if len(lattices) > 1 and not scattered and not holed:
        size = "area" if plane.has_lambda or len(plane.window) > 1 else "width"
        yield (
            "the optimizers' grids differ inside the window. Shares and regrets weigh every cell "
            f"the same, so only the good {size} allows for that."
        )


def _scorer(task: Task) -> Iterator[str]:
    if task.workload == "wgan-gp" and task.scorer and not task.scorer.startswith(PUBLISHED):
        yield (
            f"scores from {task.scorer} cannot be compared with published inception scores or "
            f"FIDs. Most of those come from TensorFlow's network, which is `scorer: {PUBLISHED}`."
        )
