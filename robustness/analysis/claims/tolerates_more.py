"""`tolerates-more`: one setting stays good over more of an axis than any one of each rival's."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from robustness.analysis import measures
from robustness.analysis.claims import obstacles
from robustness.analysis.claims.context import ClaimContext
from robustness.analysis.claims.evidence import Claim, ClaimEvidence, Evidence, Threshold
from robustness.analysis.claims.rivals import Rivals
from robustness.analysis.claims.wider import Doubt
from robustness.analysis.measures.levels import Levels
from robustness.analysis.measures.tolerance import Tolerance, widest_difference

ORDER = 50


@dataclass(frozen=True, kw_only=True)
class ToleranceLead(Evidence):
    doubt: Doubt
    """Its grid is the levels, and its window their range."""
    levels: Levels = field(repr=False, compare=False)


def claims(context: ClaimContext) -> Iterator[Claim]:
    subject = context.subject
    for levels in context.comparisons.axes:
        axis = levels.axis
        # The stores may lack the base.
        task = next(label for label in axis.values if label in context.tasks)
        if not (rivals := context.rivals(task, "RSGDA", "VRAdaGDA")):
            continue
        variants = {
            reading: tolerates_more(one, subject, rivals, good)
            for reading, (one, good) in context.level_readings(levels).items()
        }
        outcome = tolerates_more(levels, subject, rivals, context.good)
        yield Claim("tolerates-more", axis.base, subject, outcome, variants, (*rivals,), axis.name)


def tolerates_more(levels: Levels, subject: str, rivals: Rivals, good: float) -> ClaimEvidence:
    if len(levels.counted) < 2:
        return ClaimEvidence(lacking=[obstacles.FewLevels(len(levels.counted))])
    if not isinstance(own := _tolerance(levels, subject, good), Tolerance):
        return ClaimEvidence(lacking=[own])
    lacking: list[obstacles.Obstacle] = []
    run = {name for name in levels.optimizers if levels.lacking(name) != [*levels.counted]}
    if absent := tuple(rival for rival, labels in rivals.items() if not run & set(labels)):
        lacking.append(obstacles.AbsentRivals(absent))
    evidence = []
    for rival in (label for labels in rivals.values() for label in labels if label in run):
        if not isinstance(other := _tolerance(levels, rival, good), Tolerance):
            lacking.append(other)
        elif levels.fewest_seeds(subject, rival):
            evidence.append(_lead(own, other))
        else:
            lacking.append(obstacles.NoCommonSeed(subject, rival))
    return ClaimEvidence(evidence, lacking)


def _tolerance(levels: Levels, optimizer: str, good: float) -> Tolerance | obstacles.Obstacle:
    if labels := levels.lacking(optimizer):
        return obstacles.AtLevels(tuple(labels), obstacles.NoResult(optimizer))
    found = Tolerance(levels, optimizer, good)
    if any(grid.adaptive for grid in found.cells.grids):
        return obstacles.SearchedSubject(optimizer)
    return found if found.candidates.any() else obstacles.NoCellAtEveryLevel(optimizer)


def _lead(own: Tolerance, other: Tolerance) -> Evidence:
    levels, found = own.levels, widest_difference(own, other)
    extents = {one.optimizer: one.extents()["widest"] for one in (own, other)}
    doubt = Doubt(
        float(found.hi - found.value),
        2 * math.hypot(*(extent.grid_error for extent in extents.values())),
        own.doubt() + other.doubt(),
        tuple(name for name, extent in extents.items() if extent.touches_end),
    )
    margin, seeds = min(doubt.grid + doubt.unknown, levels.range), levels.fewest_seeds(*extents)
    smaller = other if found.value > 0 else own
    blocking = obstacles.few_seeds(seeds) + obstacles.unsettled_best([*levels.comparisons.values()])
    if math.isnan(found.lo):
        # Deleting a seed leaves nothing of a chosen cell that has no other at some level.
        for name in extents:
            blocking += obstacles.unfinished_cells([*levels.counted.values()], name)
    return ToleranceLead(
        "widest_tolerance",
        found,
        Threshold("above", margin, measures.ROUNDING * levels.range),
        seeds,
        blocking,
        other.optimizer,
        scope="range" if smaller.optimizer in doubt.at_edge else None,
        doubt=doubt,
        levels=levels,
    )
