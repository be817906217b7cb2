"""`beats-LABEL`: the subject's held-out best is better than that rival's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from robustness.analysis.claims import obstacles
from robustness.analysis.claims.context import ClaimContext
from robustness.analysis.claims.divergence import possible_loss, widened
from robustness.analysis.claims.evidence import (
    AtEqualGradients,
    Claim,
    ClaimEvidence,
    Evidence,
    OnFrechetDistance,
    Reading,
    Threshold,
)
from robustness.analysis.claims.rivals import Rivals, present
from robustness.analysis.comparisons import GRAD_EVALS
from robustness.analysis.measures import pairs
from robustness.analysis.measures.heldout import best_row
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.tables.budget import budget_of, equal_budget
from robustness.study.resolved import Metric

ORDER = 30


@dataclass(frozen=True, kw_only=True)
class BestLead(Evidence):
    """In merit: above 0 is better, and a metric on a log scale is in decades."""

    metric: Metric


def claims(context: ClaimContext) -> Iterator[Claim]:
    for task in context.bases:
        for name, labels in context.rivals(task, "TiAda").items():
            yield _against(context, task, name, labels)


def _against(context: ClaimContext, task: str, name: str, labels: list[str]) -> Claim:
    subject, comparison, rivals = context.subject, context.bases[task], {name: labels}
    variants: dict[Reading, ClaimEvidence] = {}
    if not budget_of(context.tasks[task]):
        variants[AtEqualGradients()] = _at_equal_gradients(context, comparison, rivals)
    if task in context.frechet:
        variants[OnFrechetDistance()] = beats(context.frechet[task], subject, rivals)
    outcome = beats(comparison, subject, rivals)
    suffix = "tiada" if context.follows_paper and name == "TiAda" else name
    return Claim("beats", task, subject, outcome, variants, (name,), suffix=suffix, in_scores=True)


def beats(comparison: Comparison, subject: str, rivals: Rivals) -> ClaimEvidence:
    if lacking := obstacles.unusable(comparison, subject):
        return ClaimEvidence(lacking=lacking)
    labels, lacking = present(comparison, rivals)
    evidence = []
    for rival in labels:
        if not comparison.common_seeds(subject, rival).any():
            lacking.append(obstacles.NoCommonSeed(subject, rival))
        elif comparison.landscapes[rival].grid.adaptive:
            lacking.append(obstacles.SearchedRival(rival))
        else:
            evidence.append(_lead(comparison, subject, rival))
    return ClaimEvidence(evidence, lacking)


def _lead(comparison: Comparison, subject: str, rival: str) -> Evidence:
    common = comparison.common_seeds(subject, rival)

    def loss(name: str) -> float:
        graded = comparison.graded(name, common)
        best = best_row(graded.choice)
        return possible_loss(graded, graded.merit, best, graded.anchors.untrained)

    found, seeds = pairs.best_difference(comparison, subject, rival), int(common.sum())
    found, unsteady = widened(found, (subject, -loss(subject)), (rival, loss(rival)))
    # The one that is behind might yet win in a cell that it has not finished.
    ahead, behind = (subject, rival) if found.value > 0 else (rival, subject)
    blocking = obstacles.few_seeds(seeds) + obstacles.unfinished_cells([comparison], behind)
    if not comparison.landscapes[ahead].finished.any():
        blocking += (obstacles.NoFinishedCell(ahead),)
    threshold, metric = Threshold("above", 0.0), comparison.scale.metric
    return BestLead(
        "best_heldout", found, threshold, seeds, blocking, rival, unsteady=unsteady, metric=metric
    )


def _at_equal_gradients(
    context: ClaimContext, comparison: Comparison, rivals: Rivals
) -> ClaimEvidence:
    comparisons, subject = context.comparisons, context.subject
    names = [subject, *(label for labels in rivals.values() for label in labels)]
    run = [comparison.landscapes[name] for name in names if name in comparison.landscapes]
    if len(run) < 2 or subject not in comparison.landscapes:
        return beats(comparison, subject, rivals)
    limits = comparisons.options.at_step, comparisons.budget(comparison.name)
    found = equal_budget(comparisons.curves[GRAD_EVALS], run, *limits)
    if found is None:
        return ClaimEvidence(lacking=[obstacles.NoEqualBudget()])
    budget, steps = found
    outcome = beats(comparisons.build(comparison.name, comparison.scale, steps), subject, rivals)
    return replace(outcome, gradients=budget)
