"""What a claim consists of: intervals, what each must meet, and the verdict that follows."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from robustness.analysis.claims.fresh import Confirmed, Verdict
from robustness.analysis.claims.obstacles import FEWEST_AGREEING, Obstacle, SeedsAgree
from robustness.analysis.intervals import Estimate
from robustness.analysis.intervals.adjustment import ALPHA, p_value
from robustness.analysis.measures import ROUNDING

Scope = Literal["window", "range"]


@dataclass(frozen=True)
class Threshold:
    relation: Literal["at least", "at most", "above"]
    value: float
    """What a figure must be above is a margin: only one below its negative refutes the claim."""
    rounding: float = 0.0
    """A figure this near to `value` counts as equal to it."""

    def clearance(self, figure: float) -> float:
        """How far it lies on the side that supports the claim; negative on that which refutes."""
        if self.relation == "at most":
            return self.value + self.rounding - figure
        if self.relation == "at least":
            return figure - self.value + self.rounding
        return math.copysign(max(abs(figure) - self.value - self.rounding, 0.0), figure)

    def contradicted_by(self, found: Estimate) -> bool:
        return bool(self.clearance(found.lo) < 0 and self.clearance(found.hi) < 0)


@dataclass(frozen=True)
class Evidence:
    """One 95% t interval, held against what the claim needs. A claim may add fields of its own."""

    measure: str
    """As a column would be named."""
    estimate: Estimate
    threshold: Threshold
    seeds: int
    obstacles: tuple[Obstacle, ...] = ()
    """Why the interval cannot decide, wherever it lies; the weightiest first."""
    rival: str | None = None
    """Given if the figure is the subject's less this optimizer's."""
    level: str | None = None
    """The label of the task on which it was measured, in a claim about an axis."""
    scope: Scope | None = None
    """Given if the verdict might differ beyond the edges of what was tried."""
    unsteady: tuple[str, ...] = ()
    """The optimizers for whose chance of diverging the interval was widened."""
    fresh: Confirmed | None = None
    """Given if `estimate` is from fresh seeds. Its interval then allows for their looks."""
    set_aside: tuple[Confirmed, ...] = ()
    """Other attempts on fresh seeds, which had other cells, options or looks."""

    def on(self, fresh: Confirmed) -> Self:
        """With the figure of fresh seeds in place of the study's."""
        seeds = fresh.look.seeds
        return replace(self, estimate=fresh.estimate, seeds=seeds, unsteady=(), fresh=fresh)

    @property
    def unanimous(self) -> bool:
        """Whether the interval has no width, beyond rounding, on the side that decides.

        The other side may have been widened for seeds that diverge, which is no evidence.
        """
        rounding = max(self.threshold.rounding, ROUNDING * abs(self.estimate.value))
        return bool(self._reach <= rounding)

    @property
    def _reach(self) -> float:
        """Of the interval, towards the threshold. Clipping and widening make its sides differ."""
        value, lo, hi = self.estimate
        is_above = self.favours != (self.threshold.relation == "at most")
        return value - lo if is_above else hi - value

    @property
    def blocked_by(self) -> tuple[Obstacle, ...]:
        """Its `obstacles`, and that which holds for any claim."""
        if self.unanimous and self.seeds < FEWEST_AGREEING:
            return (*self.obstacles, SeedsAgree(self.seeds))
        return self.obstacles

    @property
    def favours(self) -> bool:
        """Whether the figure itself, its interval aside, meets the threshold."""
        if self.fresh and self.fresh.verdict != "inconclusive":
            return self.fresh.verdict != "refuted"
        return bool(self.threshold.clearance(self.estimate.value) > 0)

    @property
    def p(self) -> float:
        """Against the threshold, or the nearer end of a margin; 1 if it cannot decide."""
        if self.blocked_by:
            return 1.0
        if self.fresh:
            return self.fresh.p
        return p_value(abs(self.threshold.clearance(self.estimate.value)), self._reach, self.seeds)

    @property
    def verdict(self) -> Verdict:
        if self.fresh:
            return self.fresh.verdict
        if self.p > ALPHA:
            return "inconclusive"
        return "supported" if self.favours else "refuted"


@dataclass(frozen=True)
class ClaimEvidence:
    """Support needs every part of a claim, and any one part can refute it."""

    evidence: list[Evidence] = field(default_factory=list)
    lacking: list[Obstacle] = field(default_factory=list)
    """Why a part of the claim has no evidence at all."""
    gradients: float | None = None
    """After how many gradient evaluations it was read, if not at the task's end."""

    @property
    def p(self) -> float | None:
        """At most 0.05 just where there is a verdict. None if nothing was tested."""
        if not self.evidence:
            return None
        if against := [one.p for one in self.evidence if not one.favours]:
            # Each of the parts had its chance to refute the claim.
            return min(1.0, len(self.evidence) * min(against))
        return 1.0 if self.lacking else max(one.p for one in self.evidence)

    @property
    def verdict(self) -> Verdict:
        if (p := self.p) is None or p > ALPHA:
            return "inconclusive"
        if not all(one.favours for one in self.evidence):
            return "refuted"
        is_level = any(one.verdict == "equivalent" for one in self.evidence)
        return "equivalent" if is_level else "supported"

    @property
    def scope(self) -> Scope | None:
        if self.verdict == "supported":
            return next(filter(None, (one.scope for one in self.evidence)), None)
        least = ALPHA / max(len(self.evidence), 1)
        scopes = [one.scope for one in self.evidence if not one.favours and one.p <= least]
        # One refutation that holds without limit is enough.
        return scopes[0] if scopes and all(scopes) else None

    @property
    def obstacles(self) -> list[Obstacle]:
        """All of them. An open claim without any has an interval that holds its threshold."""
        blocking = (obstacle for one in self.evidence for obstacle in one.blocked_by)
        return list(dict.fromkeys([*blocking, *self.lacking]))


@dataclass(frozen=True)
class AtThreshold:
    good: float


@dataclass(frozen=True)
class OnFrechetDistance:
    pass


@dataclass(frozen=True)
class AtEqualGradients:
    pass


Reading = AtThreshold | OnFrechetDistance | AtEqualGradients


@dataclass(frozen=True)
class Claim:
    kind: str
    """Such as `untuned` or `beats`."""
    task: str | None
    """A base's label, or None if the claim is about all tasks."""
    subject: str
    outcome: ClaimEvidence
    variants: dict[Reading, ClaimEvidence] = field(default_factory=dict)
    rivals: tuple[str, ...] = ()
    """Their labels, or the names of the paper's methods."""
    axis: str | None = None
    """Given if the claim is about the base together with its levels along this axis."""
    suffix: str | None = None
    """Tells apart the claims of one kind on one task and axis."""
    in_scores: bool = False
    """Whether its figures are scores, and so depend on the task's scorer."""
    p_holm: float | None = None
    """Its outcome's p, adjusted for the subject's other claims."""

    @property
    def adjusted(self) -> Verdict:
        """The verdict that a summary gives."""
        holds_up = self.p_holm is not None and self.p_holm <= ALPHA
        return self.outcome.verdict if holds_up else "inconclusive"

    @property
    def is_tested(self) -> bool:
        """One that is not has no p, counts for nothing in Holm's method, and is inconclusive."""
        return self.outcome.p is not None

    @property
    def id(self) -> str:
        return self.kind if self.suffix is None else f"{self.kind}-{self.suffix}"

    @property
    def tests(self) -> int:
        """How many intervals could have decided something."""
        outcomes = [self.outcome, *self.variants.values()]
        return sum(not one.blocked_by for outcome in outcomes for one in outcome.evidence)
