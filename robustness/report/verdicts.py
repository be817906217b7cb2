"""Claims in words, for the terminal, the page and claims.json.

A claim or a kind of evidence that has no sentence here is worded from its fields.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from robustness.analysis.claims.beats import BestLead
from robustness.analysis.claims.evidence import (
    AtEqualGradients,
    AtThreshold,
    Claim,
    ClaimEvidence,
    Evidence,
    OnFrechetDistance,
    Reading,
)
from robustness.analysis.claims.holds import LevelQuality
from robustness.analysis.claims.tolerates_more import ToleranceLead
from robustness.analysis.claims.transfers import AcrossTasks
from robustness.analysis.claims.untuned import DefaultQuality
from robustness.analysis.claims.wider import SizeLead
from robustness.analysis.findings import Findings
from robustness.analysis.intervals.adjustment import ALPHA, highest_chance
from robustness.analysis.tables import scorers
from robustness.analysis.wording import (
    counted,
    describe_default,
    interval,
    listing,
    number,
    size_word,
    unit,
)
from robustness.report import fresh_seeds, obstacles

_LEAST_P = 0.0001
_STATEMENTS = {
    "untuned": "The defaults of {subject} are enough",
    "wider": "{subject} is more robust than {rivals}",
    "beats": "{subject} is better than {rivals}",
    "transfers": "Good settings of {subject} carry over between these tasks",
    "holds": "The defaults of {subject} survive a change of {axis}",
    "tolerates-more": "One setting of {subject} tolerates more of {axis} than any of {rivals}",
}


def statement(claim: Claim) -> str:
    rivals = listing(claim.rivals) if claim.rivals else ""
    if template := _STATEMENTS.get(claim.kind):
        return template.format(subject=claim.subject, rivals=rivals, axis=claim.axis)
    against = f" against {rivals}" if rivals else ""
    along = f" along {claim.axis}" if claim.axis else ""
    return f'{claim.subject} passes "{claim.kind}"{against}{along}'


def _figure(evidence: Evidence) -> tuple[str, str]:
    """What the figure is, and its unit if that needs saying."""
    where = f" on {evidence.level}" if evidence.level else ""
    match evidence:
        case DefaultQuality(grid=grid):
            return f"Unclipped quality at {describe_default(grid)}{where}", ""
        case SizeLead(rival=rival, window=window, plane=plane):
            return f"Its good {size_word(window)} less that of {rival}", unit(window, plane)
        case ToleranceLead(rival=rival, levels=levels):
            return f"Its widest tolerance less that of {rival}", levels.unit
        case BestLead(rival=rival, metric=metric):
            scale = f"decades of {metric.label}" if metric.log else metric.label
            return f"Its lead over {rival} in held-out best", scale
        case AcrossTasks(measure="phi", tasks=tasks):
            return f"Held-out phi over {listing(tasks)}", ""
        case AcrossTasks(measure="tuned_once"):
            return "Held-out quality when tuned once", ""
    less = f" less that of {evidence.rival}" if evidence.rival else ""
    return f"Its {evidence.measure.replace('_', ' ')}{less}{where}", ""


def _name(evidence: Evidence) -> str:
    return ", in ".join(filter(None, _figure(evidence)))


def _needs(evidence: Evidence) -> str:
    relation, value = evidence.threshold.relation, evidence.threshold.value
    text = f"{relation} {number(value)}"
    if isinstance(evidence, SizeLead | ToleranceLead):
        unknown = " and its unknown cells" if evidence.doubt.unknown else ""
        text += f" (the grid's own error{unknown})"
    elif relation != "above" or not value:
        return text
    return f"{text}; below {number(-value)} refutes it"


def _finding(evidence: Evidence) -> str:
    name = _name(evidence) + ("," if _figure(evidence)[1] else "")
    fresh = f" on {evidence.seeds} fresh seeds" if evidence.fresh else ""
    return f"{name} is {interval(*evidence.estimate)}{fresh}, and must be {_needs(evidence)}"


def _caveats(outcome: ClaimEvidence) -> Iterator[str]:
    """Where an interval alone would mislead."""
    decided = [one for one in outcome.evidence if one.verdict != "inconclusive"]
    for one in decided:
        if one.unanimous:
            yield (
                f"All {one.seeds} seeds agree, yet a seed that disagrees may have a chance of up "
                f"to {highest_chance(0, one.seeds):.0%}"
            )
    if unsteady := [name for one in outcome.evidence for name in one.unsteady]:
        yield (
            f"At nearby rates some seeds of {listing(dict.fromkeys(unsteady))} diverge or "
            "collapse. Seeds that were not run may do so here, so the interval is widened; more "
            "seeds narrow it"
        )
    refuting = [one.p for one in decided if one.verdict == "refuted"]
    if refuting and outcome.verdict == "inconclusive":
        parts = len(outcome.evidence)
        yield (
            f"Since any of {parts} intervals could refute it, one must do so at p ≤ "
            f"{number(ALPHA / parts, 2)}, and the nearest has {number(min(refuting), 2)}"
        )


def _at_levels(levels: list[LevelQuality]) -> list[str]:
    """One figure and a tally, however many levels there are."""
    order = ["refuted", "inconclusive", "equivalent", "supported"]
    worst = min(levels, key=lambda one: (order.index(one.verdict), one.estimate.value))
    parts = [_finding(worst)]
    if worst.threshold.contradicted_by(worst.estimate) and len(levels) > 1:
        parts.append(f"Allowing for {len(levels)} levels, it is {interval(*worst.widened)}")
    words = ["refuted", "left open", "equivalent", "met"]
    counts = [sum(one.verdict == verdict for one in levels) for verdict in order]
    tally = [f"{word} at {count}" for word, count in zip(words, counts, strict=True) if count]
    return [*parts, f"Of {counted(len(levels), 'level')}, that is {listing(tally)}"]


def reason(outcome: ClaimEvidence) -> str:
    weightiest = [one.blocked_by[0] for one in outcome.evidence if one.blocked_by]
    levels = [one for one in outcome.evidence if isinstance(one, LevelQuality)]
    parts = _at_levels(levels) if levels else [*map(_finding, outcome.evidence)]
    parts += dict.fromkeys(map(obstacles.sentence, [*weightiest, *outcome.lacking]))
    parts += dict.fromkeys([*fresh_seeds.sentences(outcome), *_caveats(outcome)])
    text = " ".join(f"{part}." for part in parts)
    if outcome.gradients is None:
        return text
    return f"After {number(outcome.gradients, 6)} gradients: {text}"


def scope(outcome: ClaimEvidence) -> str:
    return f"within this {outcome.scope} only" if outcome.scope else ""


def scoped(text: str, outcome: ClaimEvidence) -> str:
    return f"{text} ({scope(outcome)})" if outcome.scope else text


def headline(claim: Claim) -> str:
    """The verdict after Holm's method, and its scope."""
    if not claim.is_tested:
        return "not tested"
    return (
        claim.adjusted
        if claim.adjusted == "inconclusive"
        else scoped(claim.adjusted, claim.outcome)
    )


def adjustment(claim: Claim) -> str:
    if (p := claim.outcome.p) is None or p > ALPHA:
        return ""
    both = f"{_p(p)}, and {_p(claim.p_holm)} after Holm's adjustment"
    if claim.adjusted == claim.outcome.verdict:
        return f"{both}."
    return f"Taken alone it is {claim.outcome.verdict}: {both}."


def _p(p: float | None) -> str:
    if p is not None and p < _LEAST_P:
        return f"p < {_LEAST_P}"
    # 0.0504 must not read as 0.05.
    return f"p = {number(p, 4 if number(p, 2) == number(ALPHA) else 2)}"


def reading(variant: Reading) -> str:
    match variant:
        case AtThreshold(good):
            return f"at threshold {good}"
        case OnFrechetDistance():
            return "on the Fréchet distance"
        case AtEqualGradients():
            return "at equal gradient evaluations"


def other_readings(claim: Claim) -> str:
    readings = defaultdict(list)
    for variant, outcome in claim.variants.items():
        if outcome.evidence:
            readings[outcome.verdict].append(scoped(reading(variant), outcome))
    return " ".join(f"{verdict.capitalize()} {listing(its)}." for verdict, its in readings.items())


def _scorer(findings: Findings, claim: Claim) -> str:
    if claim.task is None or not claim.in_scores:
        return ""
    return scorers.describe(findings.comparisons.sources.tasks[claim.task])


def grounds(findings: Findings, claim: Claim) -> str:
    scorer = _scorer(findings, claim) if claim.outcome.evidence else ""
    parts = [reason(claim.outcome), adjustment(claim), other_readings(claim)]
    return " ".join(filter(None, [*parts, scorer and f"Scorer: {scorer}."]))


def tests_made(findings: Findings) -> str:
    if not findings.claims:
        subject = findings.comparisons.options.subject or "an optimizer that is no rival"
        return f"No claim was tested, since the store lacks the subject, {subject}."
    tested = sum(claim.is_tested for claim in findings.claims)
    return (
        f"Verdicts are adjusted by Holm's method, over the {counted(tested, 'claim')} that could "
        "be tested; the other readings are not. "
        "Intervals are over seeds, and hold for these data and this grid."
    )


def record(findings: Findings, claim: Claim) -> dict[str, Any]:
    """As claims.json has it."""
    return {
        "id": claim.id,
        "task": claim.task,
        **({"axis": claim.axis} if claim.axis else {}),
        "subject": claim.subject,
        "claim": statement(claim),
        "scorer": _scorer(findings, claim),
        **_outcome_record(claim.outcome),
        "p_holm": claim.p_holm,
        "adjusted": claim.adjusted,
        "variants": {reading(how): _outcome_record(one) for how, one in claim.variants.items()},
    }


def _outcome_record(outcome: ClaimEvidence) -> dict[str, Any]:
    figures = [
        {"name": _name(one), "needs": _needs(one), "verdict": one.verdict, "p": one.p}
        | {key: _finite(value) for key, value in one.estimate._asdict().items()}
        | fresh_seeds.record(one)
        for one in outcome.evidence
    ]
    return {
        "verdict": outcome.verdict,
        "scope": scope(outcome),
        "reason": reason(outcome),
        "figures": figures,
        "p": outcome.p,
    }


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
