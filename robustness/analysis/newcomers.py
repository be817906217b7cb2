"""Where a newcomer stands against each other optimizer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from robustness.analysis import measures
from robustness.analysis.claims.beats import beats
from robustness.analysis.claims.evidence import ClaimEvidence
from robustness.analysis.claims.tolerates_more import tolerates_more
from robustness.analysis.claims.wider import wider
from robustness.analysis.intervals import UNKNOWN, Estimate
from robustness.analysis.intervals.adjustment import ALPHA, holm
from robustness.analysis.measures import area
from robustness.analysis.measures.levels import Levels
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.tables.landscape import Grid

MEASURES = ["good_area", "good_share", "mean_regret", "best_heldout"]
COLUMNS = [
    "task",
    "newcomer",
    "other",
    "seeds",
    *(name + side for name in MEASURES for side in ("", "_lo", "_hi")),
    "region",
    "peak",
    *(f"gamma_width{side}" for side in ("", "_lo", "_hi")),
    *(f"{test}_{part}" for test in ("region", "peak") for part in ("p", "p_holm", "adjusted")),
]
UNCLEAR = "unclear"


def standings(
    comparison: Comparison,
    newcomer: str,
    order: list[str],
    differences: list[dict[str, Any]],
    good: float,
    axes: Sequence[Levels] = (),
) -> list[dict[str, Any]]:
    """A row for each other optimizer: the newcomer's measures less theirs, and what that shows.

    `region` and `peak` are the tests of the claims `wider` and `beats`.
    """
    found = {}
    for one in differences:
        value, lo, hi = (one[f"difference{side}"] for side in ("", "_lo", "_hi"))
        found[one["optimizer"], one["other"], one["measure"]] = Estimate(value, lo, hi)
        found[one["other"], one["optimizer"], one["measure"]] = Estimate(0 - value, 0 - hi, 0 - lo)
    rows = []
    for other in order if newcomer in comparison.landscapes else ():
        if other == newcomer:
            continue
        row: dict[str, Any] = {"task": comparison.name, "newcomer": newcomer, "other": other}
        row["seeds"] = int(comparison.common_seeds(newcomer, other).sum())
        for name in [*MEASURES, "gamma_width"]:
            row |= found.get((newcomer, other, name), UNKNOWN).columns(name)
        rivals = {other: [other]}
        row |= _test("region", wider(comparison, newcomer, rivals, good), "wider", "narrower")
        row |= _test("peak", beats(comparison, newcomer, rivals), "better", "worse")
        for levels in axes:
            row |= along_an_axis(levels, newcomer, other, good)
        rows.append(row)
    return rows


def table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """The `standings` of all tasks, with Holm's method run over each newcomer's tests."""
    rows = [dict(row) for row in rows]
    for newcomer in {row["newcomer"] for row in rows}:
        own = (row for row in rows if row["newcomer"] == newcomer)
        tests = [(row, name) for row in own for name in row if f"{name}_adjusted" in row]
        adjusted = holm([row[f"{name}_p"] for row, name in tests])
        for (row, name), p in zip(tests, adjusted, strict=True):
            row[f"{name}_p_holm"] = p
            if p is not None and p > ALPHA:
                row[f"{name}_adjusted"] = UNCLEAR
    columns = dict.fromkeys([*COLUMNS, *(name for row in rows for name in row)])
    return pd.DataFrame(rows, columns=[*columns])


def along_an_axis(levels: Levels, newcomer: str, other: str, good: float) -> dict[str, Any]:
    """Further columns of `standings`: the figure and the test of the claim `tolerates-more`."""
    outcome = tolerates_more(levels, newcomer, {other: [other]}, good)
    lead = outcome.evidence[0].estimate if outcome.evidence else UNKNOWN
    name = levels.axis.name
    return lead.columns(f"tolerance_{name}") | _test(f"tolerates_{name}", outcome, "more", "less")


def _test(name: str, outcome: ClaimEvidence, supported: str, refuted: str) -> dict[str, Any]:
    """Its columns, as if it were the only test."""
    word, p = _reading(outcome, supported, refuted), outcome.p
    return {name: word, f"{name}_p": p, f"{name}_p_holm": p, f"{name}_adjusted": word}


def _reading(outcome: ClaimEvidence, supported: str, refuted: str) -> str:
    if not outcome.evidence:
        return ""
    word = {"supported": supported, "refuted": refuted}.get(outcome.verdict, UNCLEAR)
    return f"{word} in this {outcome.scope}" if outcome.scope else word


def cell_differences(
    comparison: Comparison, newcomer: str, other: str, good: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cells of each at the rates that both have, and the newcomer's quality less the other's.

    Each is taken where its good region is largest, and each cell on the seeds that both have.
    """
    seeds = comparison.common_seeds(newcomer, other)
    sides, qualities = [], []
    for name in (newcomer, other):
        graded, boxes = comparison.graded(name, seeds), comparison.plane.compared[name]
        cells = np.flatnonzero(boxes.slices == area.outline(graded, boxes, good).slice)
        sides.append(_by_point(graded.landscape.grid, cells, [*boxes.window.ranges]))
        qualities.append(graded.quality)
    own, theirs = pd.concat(sides, axis=1, join="inner").to_numpy(int).T
    return own, theirs, measures.mean(qualities[0][own] - qualities[1][theirs])


def _by_point(grid: Grid, cells: np.ndarray, axes: list[str]) -> pd.Series:
    # The rates of an inferred cell may differ from a planned one's in their last digit.
    points = grid.cells[axes].iloc[cells].to_numpy()
    return pd.Series(cells, [" ".join(f"{value:.9g}" for value in point) for point in points])
