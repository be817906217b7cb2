"""`untuned`: the default cell's unclipped quality is at least `good`."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from robustness.analysis import measures
from robustness.analysis.claims import obstacles
from robustness.analysis.claims.context import ClaimContext
from robustness.analysis.claims.divergence import possible_loss, widened
from robustness.analysis.claims.evidence import Claim, ClaimEvidence, Evidence, Threshold
from robustness.analysis.intervals import jackknife
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.tables.landscape import Grid

ORDER = 10


@dataclass(frozen=True, kw_only=True)
class DefaultQuality(Evidence):
    grid: Grid = field(repr=False, compare=False)
    """Whose `default` is the cell."""


def claims(context: ClaimContext) -> Iterator[Claim]:
    subject = context.subject

    def read(comparison: Comparison, good: float) -> ClaimEvidence:
        landscape = comparison.landscapes.get(subject)
        has_cell = landscape and landscape.grid.default is not None
        if not (has_cell or context.comparisons.sources.optimizers[subject].defaults):
            return ClaimEvidence(lacking=[obstacles.UnknownDefaults(subject)])
        return untuned(comparison, subject, good)

    for task, comparison in context.bases.items():
        variants = {reading: read(*how) for reading, how in context.readings(task).items()}
        yield Claim("untuned", task, subject, read(comparison, context.good), variants)


def untuned(comparison: Comparison, subject: str, good: float) -> ClaimEvidence:
    if lacking := obstacles.unusable(comparison, subject):
        return ClaimEvidence(lacking=lacking)
    landscape = comparison.landscapes[subject]
    cell = landscape.grid.default
    if cell is None or not landscape.scored[cell].any():
        return ClaimEvidence(lacking=[obstacles.NoDefaultCell(subject, comparison.plane.says_lr)])
    seeds = int(landscape.scored[cell].sum())
    found = jackknife(
        comparison.replicates(subject, lambda g: measures.mean(g.unclipped[cell])), seeds
    )
    graded = comparison.graded(subject)
    found, unsteady = widened(found, (subject, -possible_loss(graded, graded.unclipped, cell)))
    threshold = Threshold("at least", good, measures.ROUNDING)
    blocking = obstacles.few_seeds(seeds)
    if not landscape.finished[cell]:
        blocking += (obstacles.UnfinishedDefault(),)
    # A higher s* could only lower a quality that is too low already.
    if comparison.provisional or not threshold.contradicted_by(found):
        blocking += obstacles.unsettled_best([comparison])
    evidence = DefaultQuality(
        "default_quality", found, threshold, seeds, blocking, unsteady=unsteady, grid=landscape.grid
    )
    return ClaimEvidence([evidence])
