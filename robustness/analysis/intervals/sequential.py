"""A test of a mean that may be looked at as seeds come in.

The looks share the 5% equally, so a verdict at any of them holds, whatever the rule for stopping.

A plain t interval fails here: five seeds often lack the one that diverges, and then look both
better and steadier than the truth. So the spread and the skew are also taken from the `pilot`, the
values on the study's own seeds, and from any value that is `feared` though no seed has had it.
Both can only widen the interval, and never move its centre.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from robustness.analysis.intervals.adjustment import ALPHA
from robustness.analysis.intervals.resampling import Estimate

# Cells chosen on the pilot's seeds are not quite the best, which no fresh seed can make up for.
# This share of the pilot's standard error keeps false verdicts on planted ties under 5%.
_CHOICE_ERROR = 1 / 3


class Tail(NamedTuple):
    """One side of an interval."""

    error: float
    lean: float
    """The skew's term in Johnson's (1978) correction of t, if this is the long side; else 0."""

    @classmethod
    def upper(cls, values: np.ndarray, pilot: np.ndarray, feared: np.ndarray) -> "Tail":
        calm = cls._upper(values, pilot, feared[:0])
        with np.errstate(all="ignore"):
            feared = feared[feared > values.mean()]
        if not len(feared):
            return calm
        # A feared value that lies among the seen ones would lessen their spread or their skew.
        return cls(*np.maximum(calm, cls._upper(values, pilot, feared)).tolist())

    @classmethod
    def _upper(cls, values: np.ndarray, pilot: np.ndarray, feared: np.ndarray) -> "Tail":
        with np.errstate(all="ignore"):
            both = np.concatenate([values, pilot, feared])
            spread, count = both.std(ddof=1), len(both)
            cubes = np.nan_to_num(((both - both.mean()) / spread) ** 3).sum()
            choice = _CHOICE_ERROR**2 / len(pilot) if len(pilot) else 0.0
            error = np.maximum(spread, values.std(ddof=1)) * (1 / len(values) + choice) ** 0.5
        skew = cubes * count / ((count - 1) * (count - 2))
        return cls(float(error), max(float(skew), 0.0) / 6 / len(values) ** 0.5)

    def reach(self, t: float) -> float:
        return self.error * (t + self.lean * (2 * t**2 + 1))

    def t_at(self, reach: float) -> float:
        if not (reach > 0 and np.isfinite(self.error)):
            return 0.0
        if not (self.error and np.isfinite(rest := max(reach / self.error - self.lean, 0))):
            return np.inf
        return float(2 * rest / (1 + (1 + 8 * self.lean * rest) ** 0.5))


@dataclass(frozen=True)
class Look:
    mean: float
    lower: Tail
    upper: Tail
    seeds: int
    shares: int
    """Among how many tests the 5% is shared."""

    @classmethod
    def at(
        cls, values: np.ndarray, pilot: Sequence[float], feared: Sequence[float], shares: int
    ) -> "Look":
        given = [np.asarray(one, float) for one in (values, pilot, feared)]
        lower, upper = Tail.upper(*(-one for one in given)), Tail.upper(*given)
        return cls(float(values.mean()), lower, upper, len(values), shares)

    @property
    def estimate(self) -> Estimate:
        t = stdtrit(self.seeds - 1, 1 - ALPHA / self.shares / 2)
        return Estimate(self.mean, self.mean - self.lower.reach(t), self.mean + self.upper.reach(t))

    def p_above(self, value: float) -> float:
        """At most 0.05 just where `estimate` lies above this value."""
        return self._p(self.lower.t_at(self.mean - value))

    def p_below(self, value: float) -> float:
        return self._p(self.upper.t_at(value - self.mean))

    def p_within(self, value: float, margin: float) -> float:
        return max(self.p_above(value - margin), self.p_below(value + margin))

    def _p(self, t: float) -> float:
        return min(2 * float(stdtr(self.seeds - 1, -t)) * self.shares, 1.0)
