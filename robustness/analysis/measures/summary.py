"""The measures of each optimizer on one task, with intervals."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from robustness.analysis import measures
from robustness.analysis.intervals import UNKNOWN, Estimate, held_out_interval, jackknife
from robustness.analysis.measures import area
from robustness.analysis.measures.heldout import best_row, chosen_mean, held_out
from robustness.analysis.measures.quality import Comparison, Graded
from robustness.analysis.measures.ranking import ranked
from robustness.analysis.tables.landscape import State
from robustness.analysis.wording import describe_cell, describe_default, describe_window, unit

DRAWS = (1, 5, 25)
BEST_OF = [f"best_of_{n}" for n in DRAWS]
MEASURES = ["good_share", "mean_regret", "diverged_share", "default_quality", "good_area", *BEST_OF]
MEASURES += ["gamma_width", "lambda_width"]
_EDGES = ["touches_edge", "width_touches_edge", "lambda_width_touches_edge"]
NEAR_CEILING = ["default_quality", *BEST_OF[1:]]


def best_of(graded: Graded, draws: np.ndarray, weights: np.ndarray) -> np.ndarray:
    choice = graded.selection.merit if graded.selection else None
    return measures.best_of(draws, graded.quality, weights, choice)


def _peaks(weights: np.ndarray, graded: Graded) -> dict[str, float]:
    """The measures that are the quality of a single cell."""
    cell = graded.landscape.grid.default
    default = np.nan if cell is None else float(measures.mean(graded.quality[cell]))
    bests = zip(BEST_OF, best_of(graded, np.array(DRAWS), weights), strict=True)
    return dict(bests, default_quality=default)


def _measure(comparison: Comparison, optimizer: str, good: float, graded: Graded) -> list[float]:
    """In the order of MEASURES."""
    landscape, weight = graded.landscape, comparison.weights(optimizer)
    diverged, scored = (
        weight @ trials[:, graded.seeds].sum(axis=1)
        for trials in (landscape.diverged, landscape.scored)
    )
    found = dict.fromkeys(MEASURES, np.nan)
    found["diverged_share"] = diverged / scored if scored else np.nan
    if comparison.trained:
        found["good_share"] = measures.good_share(graded.quality, weight, good)
        found["mean_regret"] = measures.mean_regret(graded.quality, weight)
        found |= _peaks(weight, graded)
        for name, boxes in comparison.plane.boxes_of(optimizer).items():
            found[name] = area.good_area(graded, boxes, good)
    return list(found.values())


def replicates(
    comparison: Comparison, optimizer: str, good: float, seeds: np.ndarray
) -> dict[str, np.ndarray]:
    table = comparison.replicates(optimizer, partial(_measure, comparison, optimizer, good), seeds)
    return dict(zip(MEASURES, table.T, strict=True))


def estimates(comparison: Comparison, optimizer: str, good: float) -> dict[str, Estimate]:
    """Each of MEASURES, with its interval."""
    landscape = comparison.landscapes[optimizer]
    seeds = dict.fromkeys(MEASURES, int(landscape.seeds.sum()))
    if landscape.grid.default is not None:
        seeds["default_quality"] = int(landscape.scored[landscape.grid.default].sum())
    extremes = comparison.extremes(optimizer, partial(_peaks, comparison.weights(optimizer)))
    most = {name: one.window.size for name, one in comparison.plane.boxes_of(optimizer).items()}
    regions = comparison.once(outlines, optimizer, good)
    errors = {name: one.grid_error for name, one in regions.items()}
    found = {}
    each = comparison.once(replicates, optimizer, good, landscape.seeds)
    for name, values in each.items():
        one = jackknife(values, seeds[name], errors.get(name, 0.0))
        if name in NEAR_CEILING and comparison.trained:
            one = one.including(np.array([end[name] for end in extremes]))
        found[name] = one.clipped(0, most.get(name, 1))
    return found


def outlines(comparison: Comparison, optimizer: str, good: float) -> dict[str, area.Outline]:
    """Of the regions behind its area and its widths, by column."""
    graded, sizes = comparison.graded(optimizer), comparison.plane.boxes_of(optimizer)
    if not (comparison.trained and graded.seeds.any()):
        return {}
    return {name: area.outline(graded, boxes, good) for name, boxes in sizes.items()}


def estimate(
    comparison: Comparison,
    optimizer: str,
    measure: Callable[[Graded], Any],
    grid_error: Any = 0.0,
) -> Estimate:
    seeds = int(comparison.landscapes[optimizer].seeds.sum())
    return jackknife(comparison.replicates(optimizer, measure), seeds, grid_error)


def held_out_best(graded: Graded) -> np.ndarray:
    return held_out(graded.merit, graded.choice)


def _row(comparison: Comparison, optimizer: str, good: float) -> dict[str, Any]:
    graded, scale = comparison.graded(optimizer), comparison.scale
    landscape, anchors = graded.landscape, graded.anchors
    seeds = int(landscape.seeds.sum())
    # Diverged trials count as s₀ in a mean, but s₀ is no score that this optimizer reached.
    alive = landscape.count(State.OK) > 0
    held, *bounds = scale.score(held_out_interval(held_out_best(graded)))
    best_heldout = Estimate(held, *np.sort(bounds))
    if possible := scale.metric.bounds:
        best_heldout = best_heldout.clipped(min(*possible, held), max(*possible, held))
    row: dict[str, Any] = {
        "task": comparison.name,
        "optimizer": optimizer,
        "best": float(scale.score(chosen_mean(graded.merit, graded.choice))) if alive else np.nan,
        **(best_heldout if alive else UNKNOWN).columns("best_heldout"),
    }
    for name, found in estimates(comparison, optimizer, good).items():
        row |= found.columns(name)
    plane = comparison.plane
    regions = comparison.once(outlines, optimizer, good)
    edges = {name: one.touches_edge for name, one in regions.items()}
    # That of the size which ranks it, where a width does.
    sizes = [plane.shared.measure] if plane.shared else []
    errors = (regions[n].grid_error for n in [*sizes, *regions] if n in regions)
    own = plane.areas[optimizer].window if "good_area" in edges else None
    best = best_row(graded.choice)
    rateless = optimizer in plane.rateless
    swept = optimizer in plane.comparable and not rateless
    return row | {
        "touches_edge": next(iter(edges.values()), None),
        "best_cell": "" if best is None or not alive else describe_cell(landscape.grid, best),
        "default_cell": describe_default(landscape.grid),
        "metric": scale.name,
        "s0": float(scale.score(anchors.untrained)),
        "s_star": float(scale.score(anchors.best)),
        "good_score": good_score(comparison, good),
        "window": describe_window(plane.ranges, plane) if swept else "",
        "no_rate": rateless,
        "seeds": seeds,
        "cells": len(landscape.finished),
        "cells_in_window": int(comparison.plane.inside[optimizer].sum()),
        "unfinished_cells": int((~landscape.finished).sum()),
        "inferred_cells": int(landscape.grid.inferred.sum()),
        "sampler": landscape.grid.sampler or "",
        "trials": landscape.count(State.OK) + landscape.count(State.DIVERGED),
        "diverged": landscape.count(State.DIVERGED),
        "failed": landscape.count(State.FAILED),
        "unrun": landscape.count(State.UNRUN),
        "unscored": landscape.count(State.UNSCORED),
        "area_window": describe_window(own.ranges, plane) if own else "",
        "area_unit": unit(own, plane) if own else "",
        "width_touches_edge": edges.get("gamma_width"),
        "lambda_width_touches_edge": edges.get("lambda_width"),
        "grid_error": next(errors, np.nan),
        "best_cells": comparison.best_count,
    }


def good_score(comparison: Comparison, good: float) -> float:
    """The raw score from which a trial counts as good."""
    anchors = comparison.anchors()
    merit = anchors.untrained + good * (anchors.best - anchors.untrained)
    return float(comparison.scale.score(merit)) if comparison.trained else np.nan


def summarize(comparison: Comparison, good: float) -> pd.DataFrame:
    """A row for each optimizer, the most robust first."""
    table = pd.DataFrame([_row(comparison, name, good) for name in comparison.landscapes])
    return ranked(table.astype(dict.fromkeys(_EDGES, "boolean")), comparison, good)


def areas_by_slice(comparison: Comparison, good: float) -> list[dict[str, Any]]:
    """`good_area` for each β, or whatever else varies outside the plane."""
    rows = []
    for name, boxes in comparison.plane.areas.items():
        graded = comparison.graded(name)
        if not comparison.trained or not graded.seeds.any():
            continue
        grid = graded.landscape.grid
        others = [axis for axis in grid.axes if axis not in boxes.window.ranges]
        region = measures.good_region(graded.quality, good)
        errors = np.array([area.slice_error(region, boxes, at) for at in range(len(boxes.holes))])
        found = estimate(comparison, name, partial(area.by_slice, boxes=boxes, good=good), errors)
        found = found.clipped(0, boxes.window.size)
        at_edge = boxes.total(region & boxes.on_edge) > 0
        begun = boxes.total(graded.landscape.begun) > 0
        for number, cell in zip(*np.unique(boxes.slices, return_index=True), strict=True):
            if not boxes.counted[number]:
                continue
            own = Estimate(*(part[number] for part in found)) if begun[number] else UNKNOWN
            rows.append(
                {"task": comparison.name, "optimizer": name}
                | {"setting": describe_cell(grid, cell, others)}
                | own.columns("good_area")
                | {"touches_edge": bool(at_edge[number])}
                | {"area_window": describe_window(boxes.window.ranges, comparison.plane)}
                | {"area_unit": unit(boxes.window, comparison.plane)}
                | {"grid_error": errors[number] if begun[number] else np.nan}
            )
    return rows
