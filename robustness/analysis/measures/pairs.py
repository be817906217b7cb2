"""Differences between two optimizers, on the seeds that they have in common."""

from itertools import combinations
from typing import Any

import numpy as np

from robustness.analysis.intervals import Estimate, held_out_interval, jackknife
from robustness.analysis.measures import area, difference, summary
from robustness.analysis.measures.quality import Comparison


def best_difference(comparison: Comparison, first: str, second: str) -> Estimate:
    """How much better `first`'s held-out best is, in merit (decades, on a log scale)."""
    seeds = comparison.common_seeds(first, second)
    one, other = (comparison.once(_best, name, seeds) for name in (first, second))
    return held_out_interval(difference(one, other))


def _best(comparison: Comparison, optimizer: str, seeds: np.ndarray) -> np.ndarray:
    return summary.held_out_best(comparison.graded(optimizer, seeds))


def size_difference(comparison: Comparison, first: str, second: str, good: float) -> Estimate:
    """Of their areas or widths, in the shared window."""
    seeds = comparison.common_seeds(first, second)
    one, other = (comparison.once(_sizes, name, good, seeds) for name in (first, second))
    return jackknife(difference(one, other), int(seeds.sum()))


def _sizes(comparison: Comparison, optimizer: str, good: float, seeds: np.ndarray) -> np.ndarray:
    boxes = comparison.plane.ranking_boxes(optimizer)
    return comparison.replicates(optimizer, lambda one: area.good_area(one, boxes, good), seeds)


def differences(comparison: Comparison, order: list[str], good: float) -> list[dict[str, Any]]:
    """Each measure of each optimizer less that of every later one in `order`."""
    rows = []
    for first, second in combinations(order, 2):
        seeds = comparison.common_seeds(first, second)
        if not (count := int(seeds.sum())):
            continue
        value, *bounds = comparison.scale.sign * np.array(
            best_difference(comparison, first, second)
        )
        found = {"best_heldout": Estimate(value, *np.sort(bounds))}
        if {first, second} <= set(comparison.plane.comparable):
            one, other = (
                comparison.once(summary.replicates, name, good, seeds) for name in (first, second)
            )
            found |= {name: jackknife(difference(one[name], other[name]), count) for name in one}
            theirs = comparison.plane.boxes_of(second)
            for name, boxes in comparison.plane.boxes_of(first).items():
                if name in theirs and theirs[name].window != boxes.window:
                    del found[name]
        rows += [
            {"task": comparison.name, "optimizer": first, "other": second, "measure": name}
            | estimate.columns("difference")
            | {"seeds": count}
            for name, estimate in found.items()
            if not np.isnan(estimate.value)
        ]
    return rows
