"""`wider`: the subject's good region exceeds each rival's by more than the grid can account for."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from robustness.analysis import measures
from robustness.analysis.claims import obstacles
from robustness.analysis.claims.context import ClaimContext
from robustness.analysis.claims.evidence import Claim, ClaimEvidence, Evidence, Threshold
from robustness.analysis.claims.rivals import Rivals, present
from robustness.analysis.measures import area, pairs
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.tables.plane import Plane
from robustness.analysis.tables.window import Window

ORDER = 20


@dataclass(frozen=True)
class Doubt:
    """What stands between a difference of sizes and a verdict, in the window's unit."""

    seeds: float
    """Half the interval. More seeds shrink it."""
    grid: float
    """The margin's part for where the borders lie between cells. A finer grid shrinks it."""
    unknown: float
    """The margin's part for unfinished cells, holes and inferred cells in doubt."""
    at_edge: tuple[str, ...]
    """Those of the two whose region the window cuts. Only a wider window shows the rest."""


@dataclass(frozen=True, kw_only=True)
class SizeLead(Evidence):
    doubt: Doubt
    window: Window
    plane: Plane = field(repr=False, compare=False)


def claims(context: ClaimContext) -> Iterator[Claim]:
    subject = context.subject
    for task, comparison in context.bases.items():
        if not (rivals := context.rivals(task, "RSGDA", "VRAdaGDA")):
            continue
        variants = {
            reading: wider(one, subject, rivals, good)
            for reading, (one, good) in context.readings(task).items()
        }
        outcome = wider(comparison, subject, rivals, context.good)
        yield Claim("wider", task, subject, outcome, variants, tuple(rivals))


def wider(comparison: Comparison, subject: str, rivals: Rivals, good: float) -> ClaimEvidence:
    if lacking := obstacles.unusable(comparison, subject):
        return ClaimEvidence(lacking=lacking)
    labels, lacking = present(comparison, rivals)
    boxes, evidence = comparison.plane.compared, []
    if rateless := tuple(name for name in [subject, *labels] if name in comparison.plane.rateless):
        lacking.append(obstacles.NoRate(rateless))
    if without := tuple(name for name in [subject, *labels] if name not in [*boxes, *rateless]):
        has_window = comparison.plane.shared is not None
        lacking.append(obstacles.NoRegion(without) if has_window else obstacles.NoCommonWindow())
    for rival in labels:
        if subject not in boxes or rival not in boxes:
            continue
        if comparison.common_seeds(subject, rival).any():
            evidence.append(_lead(comparison, subject, rival, good))
        else:
            lacking.append(obstacles.NoCommonSeed(subject, rival))
    return ClaimEvidence(evidence, lacking)


def _lead(comparison: Comparison, subject: str, rival: str, good: float) -> Evidence:
    boxes, seeds = comparison.plane.compared, comparison.common_seeds(subject, rival)
    found, window = pairs.size_difference(comparison, subject, rival, good), boxes[rival].window
    outlines = {
        name: area.outline(comparison.graded(name, seeds), boxes[name], good)
        for name in (subject, rival)
    }
    own, other = outlines.values()
    margin, unknown = area.margin(own, other), own.unknown_area + other.unknown_area
    doubt = Doubt(
        float(found.hi - found.value),
        margin - unknown,
        unknown,
        tuple(name for name, outline in outlines.items() if outline.touches_edge),
    )
    count = int(seeds.sum())
    return SizeLead(
        window.measure,
        found,
        Threshold("above", min(margin, window.size), measures.ROUNDING * window.size),
        count,
        obstacles.few_seeds(count) + obstacles.unsettled_best([comparison]),
        rival,
        scope="window" if (rival if found.value > 0 else subject) in doubt.at_edge else None,
        doubt=doubt,
        window=window,
        plane=comparison.plane,
    )
