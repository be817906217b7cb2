"""What fresh seeds say of a frozen contrast."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from robustness.analysis import measures
from robustness.analysis.claims.divergence import collapsed
from robustness.analysis.intervals import Estimate
from robustness.analysis.intervals.adjustment import ALPHA
from robustness.analysis.intervals.sequential import Look
from robustness.analysis.tables.scale import Scale
from robustness.store.store import FINISHED
from robustness.study.confirmation import Confirmation
from robustness.study.resolved import Result

Verdict = Literal["supported", "refuted", "equivalent", "inconclusive"]
"""Only fresh seeds find a figure `equivalent`: too near to its threshold for the side to matter."""
EQUIVALENCE = 0.01
"""Of s* − s₀."""
RESULT_COLUMNS = ["trial_id", "status", "score", "initial_score", "seconds"]

Results = Mapping[str, Result]
"""By trial id. A failed trial has none."""


@dataclass(frozen=True)
class Confirmed:
    """The latest look at which every trial has a result. So a failure delays, and never biases."""

    confirmation: Confirmation
    values: np.ndarray = field(compare=False)
    """The contrast on each fresh seed."""
    diverged: int = 0
    """Of its trials."""
    tests: int = 1
    """More than 1 if it is one of so many figures that share the 5%."""
    collapsed: int = 0
    """Of its trials that did not diverge."""

    @cached_property
    def look(self) -> Look:
        frozen = self.confirmation
        return Look.at(self.values, frozen.pilot, frozen.feared, frozen.shares * self.tests)

    @property
    def estimate(self) -> Estimate:
        """In the unit of the figure that it stands for: a lead in merit, or else a quality."""
        found, frozen = self.look.estimate, self.confirmation
        if frozen.contrast.rival:
            return found
        return Estimate(*(frozen.contrast.weight + one / frozen.gain for one in found))

    @cached_property
    def p_values(self) -> dict[Verdict, float]:
        """Each allows for the looks and for earlier attempts."""
        gain = self.confirmation.gain
        # A quality need only reach its threshold, and a lead must exceed 0.
        least = 0.0 if self.confirmation.contrast.rival else -measures.ROUNDING * gain
        return {
            "supported": self.look.p_above(least),
            "refuted": self.look.p_below(least),
            "equivalent": self.look.p_within(0.0, EQUIVALENCE * gain),
        }

    @property
    def verdict(self) -> Verdict:
        return next((name for name, p in self.p_values.items() if p <= ALPHA), "inconclusive")

    @property
    def p(self) -> float:
        return self.p_values.get(self.verdict, min(self.p_values.values()))


def results_of(tables: Sequence[pa.Table]) -> dict[str, Result]:
    rows = (
        row for table in tables for row in table.select(RESULT_COLUMNS).filter(FINISHED).to_pylist()
    )
    return {row.pop("trial_id"): Result(**row) for row in rows}


def contrast_values(merit: np.ndarray, untrained: np.ndarray | float, weight: float) -> np.ndarray:
    """`merit` has a row for each of a contrast's cells, and a column for each seed."""
    with np.errstate(over="ignore", invalid="ignore"):
        return merit[0] - untrained - weight * (np.median(merit[1:], axis=0) - untrained)


def confirmed(confirmation: Confirmation, scale: Scale, results: Results) -> Confirmed | None:
    found = [results.get(trial.trial_id) for trial in confirmation.trials(confirmation.asked)]
    cells = len(frozen := confirmation.contrast.cells)
    whole = next((at for at, result in enumerate(found) if result is None), len(found)) // cells
    if not (seeds := max((look for look in confirmation.looks if look <= whole), default=0)):
        return None
    scores = [(one.score, one.initial_score) for one in found[: seeds * cells] if one]
    final, initial = np.array(scores, float).reshape(seeds, cells, 2).T
    starts = measures.mean(np.where(np.isfinite(initial), scale.merit(initial), np.nan), axis=0)
    starts = np.where(np.isnan(starts), confirmation.untrained, starts)
    merit = np.where(np.isfinite(final), scale.merit(final), starts)
    values = contrast_values(merit, starts, confirmation.contrast.weight)
    # The subject's cell may also be one of the best.
    distinct = list({frozen.index(cell) for cell in frozen})
    finite = np.isfinite(final[distinct])
    fallen = finite & collapsed((merit[distinct] - starts) / confirmation.gain)
    return Confirmed(confirmation, values, int((~finite).sum()), collapsed=int(fallen.sum()))
