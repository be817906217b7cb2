"""`holds`: the default cell's unclipped quality is at least `good` at every level of an axis."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from scipy.special import stdtrit

from robustness.analysis.claims import obstacles
from robustness.analysis.claims.context import ClaimContext
from robustness.analysis.claims.evidence import Claim, ClaimEvidence, Verdict
from robustness.analysis.claims.untuned import DefaultQuality, untuned
from robustness.analysis.intervals import Estimate
from robustness.analysis.measures.levels import Levels

ORDER = 40
_OF_THE_BEST = (obstacles.TrialsToRun, obstacles.StillRefining, obstacles.NoFinishedCell)


@dataclass(frozen=True, kw_only=True)
class LevelQuality(DefaultQuality):
    """Any one of many levels refutes the claim, so each is held to a wider interval for that."""

    levels: int

    @property
    def widened(self) -> Estimate:
        """The interval at 1 − 0.05/levels."""
        if self.fresh:
            return replace(self.fresh, tests=self.levels).estimate
        wide, usual = stdtrit(self.seeds - 1, [1 - 0.025 / self.levels, 0.975])
        value, _, hi = self.estimate
        reach = (hi - value) * wide / usual
        return Estimate(value, value - reach, value + reach)

    @property
    def verdict(self) -> Verdict:
        verdict = super().verdict
        is_chance = verdict == "refuted" and not self.threshold.contradicted_by(self.widened)
        return "inconclusive" if is_chance else verdict


def claims(context: ClaimContext) -> Iterator[Claim]:
    subject = context.subject
    for levels in context.comparisons.axes:
        variants = {
            reading: holds(one, subject, good)
            for reading, (one, good) in context.level_readings(levels).items()
        }
        outcome = holds(levels, subject, context.good)
        known = context.comparisons.sources.optimizers[subject].defaults
        if not outcome.evidence and not known:
            outcome = ClaimEvidence(lacking=[obstacles.UnknownDefaults(subject)])
        yield Claim("holds", levels.axis.base, subject, outcome, variants, axis=levels.axis.name)


def holds(levels: Levels, subject: str, good: float) -> ClaimEvidence:
    """A level without an interval leaves the claim open: the defaults may well fail there."""
    each = {label: untuned(one, subject, good) for label, one in levels.comparisons.items()}
    found = {label: outcome.evidence[0] for label, outcome in each.items() if outcome.evidence}
    unsettled = obstacles.unsettled_best([*levels.comparisons.values()])
    evidence = []
    for label, one in found.items():
        # One count of the trials to run at all levels, not one for each.
        own = tuple(why for why in one.obstacles if not isinstance(why, _OF_THE_BEST))
        one = replace(one, level=label, obstacles=own + (unsettled if own != one.obstacles else ()))
        evidence.append(LevelQuality(**vars(one), levels=len(found)))
    reasons: dict[obstacles.Obstacle, list[str]] = {}
    for label in (label for label in levels.axis.values if label not in found):
        why = each[label].lacking[0] if label in each else obstacles.NoResult(subject)
        reasons.setdefault(why, []).append(label)
    return ClaimEvidence(
        [*evidence], [obstacles.AtLevels(tuple(labels), why) for why, labels in reasons.items()]
    )
