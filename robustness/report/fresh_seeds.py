"""What fresh seeds have shown of a claim, in words and for claims.json."""

from collections.abc import Iterator
from typing import Any

from robustness.analysis.claims.evidence import ClaimEvidence, Evidence
from robustness.analysis.claims.fresh import EQUIVALENCE, Confirmed
from robustness.analysis.intervals.adjustment import ALPHA, highest_chance
from robustness.analysis.wording import counted, interval, listing, number


def sentences(outcome: ClaimEvidence) -> Iterator[str]:
    """Without their full stops."""
    confirmed = [one.fresh for one in outcome.evidence if one.fresh]
    for fresh in confirmed:
        frozen = fresh.confirmation
        again = f", in attempt {frozen.attempt}" if frozen.attempt > 1 else ""
        yield (
            f"The cells were frozen first, and looks at {listing(map(str, frozen.looks))} seeds "
            f"each have {number(ALPHA / frozen.shares)} of the {ALPHA}{again}"
        )
    if any(fresh.confirmation.feared for fresh in confirmed):
        yield "Some seeds diverge or collapse at nearby rates, so the interval allows for one more"
    if any(fresh.verdict == "equivalent" for fresh in confirmed):
        yield f"Equivalent means within {EQUIVALENCE:.0%} of s* − s₀ of the threshold"
    if diverged := sum(fresh.diverged for fresh in confirmed):
        yield f"{counted(diverged, 'fresh trial')} diverged, and scored s₀"
    if collapsed := sum(fresh.collapsed for fresh in confirmed):
        yield f"{counted(collapsed, 'fresh trial')} collapsed to a finite score near s₀"
    decided = [one.look.seeds for one in confirmed if one.verdict != "inconclusive"]
    if decided and not (diverged or collapsed):
        yield (
            f"No fresh trial diverged, which leaves open a chance of up to "
            f"{highest_chance(0, min(decided)):.0%} that one does"
        )
    for evidence in outcome.evidence:
        where = f" on {evidence.level}" if evidence.level else ""
        for other in evidence.set_aside:
            yield (
                f"Attempt {other.confirmation.attempt}{where}, with other cells, options or "
                f"looks, does not count here: for {other.confirmation.contrast.own.optimizer} it "
                f"was {other.verdict}, at "
                f"{interval(*other.estimate)} on {other.look.seeds} fresh seeds"
            )


def record(evidence: Evidence) -> dict[str, Any]:
    found: dict[str, Any] = {"fresh": _attempt(evidence.fresh)} if evidence.fresh else {}
    others = [_attempt(one) for one in evidence.set_aside]
    return found | ({"other_attempts": others} if others else {})


def _attempt(fresh: Confirmed) -> dict[str, Any]:
    frozen = fresh.confirmation
    return {
        "attempt": frozen.attempt,
        "verdict": fresh.verdict,
        "p": fresh.p,
        "seeds": fresh.look.seeds,
        "looks": frozen.looks,
        "diverged": fresh.diverged,
        "collapsed": fresh.collapsed,
        "cells": [cell.model_dump(exclude={"lineage"}) for cell in frozen.contrast.cells],
    }
