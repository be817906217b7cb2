"""Intervals as bars, with places in percent of the width."""

import math
from typing import NamedTuple

import numpy as np

from robustness.analysis.claims.evidence import ClaimEvidence, Evidence
from robustness.analysis.intervals import Estimate

_MARGIN = 6


class Bar(NamedTuple):
    value: float
    lo: float
    hi: float
    supports: tuple[float, float] | None = None
    """Where an interval would have to lie to support the claim."""
    refutes: tuple[float, float] | None = None


def _scaled(values: list[float], among: list[float]) -> list[float]:
    finite = [one for one in among if math.isfinite(one)] or [0.0]
    low, high = min(finite), max(finite)
    ends = (low, high) if low < high else (low - 1, high + 1)
    return np.interp(values, ends, (_MARGIN, 100 - _MARGIN)).round(1).tolist()


def _bar(estimate: Estimate, among: list[float]) -> Bar | None:
    value, lo, hi = estimate
    if math.isnan(value):
        return None
    places = _scaled([value, *(value if math.isnan(end) else end for end in (lo, hi))], among)
    return Bar(places[0], places[1], places[2])


def side_by_side(estimates: list[Estimate]) -> list[Bar | None]:
    """On one scale, which starts at 0."""
    among = [0.0, *(number for one in estimates for number in one)]
    return [_bar(one, among) for one in estimates]


def _thresholds(evidence: Evidence) -> list[float]:
    """From where it supports the claim, and from where it refutes it."""
    value = evidence.threshold.value
    return [value, -value if evidence.threshold.relation == "above" else value]


def against_thresholds(outcome: ClaimEvidence) -> list[Bar | None]:
    """Parts that measure the same thing share a scale."""
    found = []
    for one in outcome.evidence:
        alike = [other for other in outcome.evidence if other.measure == one.measure]
        among = [number for other in alike for number in (*other.estimate, *_thresholds(other))]
        bar, (meets, fails) = _bar(one.estimate, among), _scaled(_thresholds(one), among)
        if bar and not math.isnan(meets):
            if one.threshold.relation == "at most":
                bar = bar._replace(supports=(0, meets), refutes=(fails, 100))
            else:
                bar = bar._replace(supports=(meets, 100), refutes=(0, fails))
        found.append(bar)
    return found
