"""`transfers`: tuning once for all tasks loses little, and leaves the subject good."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from robustness.analysis.claims import obstacles
from robustness.analysis.claims.context import ClaimContext
from robustness.analysis.claims.divergence import possible_loss, widened
from robustness.analysis.claims.evidence import (
    Claim,
    ClaimEvidence,
    Evidence,
    OnFrechetDistance,
    Reading,
    Threshold,
)
from robustness.analysis.intervals import Estimate
from robustness.analysis.measures import ROUNDING
from robustness.analysis.measures.heldout import best_row
from robustness.analysis.measures.quality import Comparison, Graded
from robustness.analysis.measures.transfer import transfer

ORDER = 40
MOST_PHI = Threshold("at most", 0.05, ROUNDING)
LEAST_TUNED_ONCE = Threshold("at least", 0.8, ROUNDING)


@dataclass(frozen=True, kw_only=True)
class AcrossTasks(Evidence):
    tasks: tuple[str, ...]


def claims(context: ClaimContext) -> Iterator[Claim]:
    subject, bases = context.subject, context.bases
    variants: dict[Reading, ClaimEvidence] = {}
    if context.frechet:
        variants[OnFrechetDistance()] = transfers([*(bases | context.frechet).values()], subject)
    yield Claim("transfers", None, subject, transfers([*bases.values()], subject), variants)


def transfers(comparisons: list[Comparison], subject: str) -> ClaimEvidence:
    found = transfer(comparisons, subject)
    if len(tasks := tuple(found.tasks)) < 2:
        return ClaimEvidence(lacking=[obstacles.FewTasks(len(tasks))])
    _, once, phi = found.heldout
    if np.isnan(phi.value):
        return ClaimEvidence(lacking=[obstacles.NothingShared(subject, found.shared_cells)])
    used = [one for one in comparisons if one.name in tasks]
    blocking = (
        obstacles.few_seeds(found.seeds)
        + obstacles.unsettled_best(used)
        + obstacles.unfinished_cells(used, subject)
    )
    contradicted = MOST_PHI.contradicted_by(phi) or LEAST_TUNED_ONCE.contradicted_by(once)
    if contradicted and any(one.landscapes[subject].grid.inferred.any() for one in used):
        blocking += (obstacles.InferredCells(),)
    each = [one.graded(subject) for one in used]
    lost_once = _loss(each, found.places)
    lost_per_task = _loss(each, [best_row(graded.choice) for graded in each])

    def evidence(measure: str, figure: Estimate, threshold: Threshold, *shifts: float) -> Evidence:
        figure, unsteady = widened(figure, *((subject, shift) for shift in shifts))
        return AcrossTasks(
            measure, figure, threshold, found.seeds, blocking, unsteady=unsteady, tasks=tasks
        )

    return ClaimEvidence(
        [
            evidence("phi", phi, MOST_PHI, lost_once, -lost_per_task),
            evidence("tuned_once", once, LEAST_TUNED_ONCE, -lost_once),
        ]
    )


def _loss(tasks: list[Graded], cells: Sequence[int | None]) -> float:
    """In the mean quality of these cells, one for each task."""
    each = zip(tasks, cells, strict=False)
    return sum(possible_loss(graded, graded.quality, cell) for graded, cell in each) / len(tasks)
