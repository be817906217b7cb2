"""The page's tables, all in one shape."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from robustness.analysis.findings import Findings
from robustness.analysis.intervals import Estimate
from robustness.analysis.measures.heldout import best_row
from robustness.analysis.measures.levels import Levels
from robustness.analysis.wording import NOTHING, describe_cell
from robustness.report import standings, tables, tolerance
from robustness.report.page.bars import Bar, side_by_side
from robustness.report.tables import Column, Entry

_ACROSS = {
    "tuned_per_task": "tuned per task",
    "tuned_once": "tuned once",
    "phi": "phi",
    "tuned_once_heldout": "tuned once, held out",
    "phi_heldout": "phi, held out",
    "tasks": "tasks",
    "cell": "the one cell",
}


@dataclass(frozen=True)
class Table:
    labels: list[str]
    """Of the optimizer in each row."""
    columns: list[Column]
    corner: str = "optimizer"
    bars: dict[str, list[Bar | None]] = field(default_factory=dict)
    """By heading."""


def _estimates(rows: pd.DataFrame, name: str) -> list[Estimate]:
    numbers = rows.reindex(columns=[name, f"{name}_lo", f"{name}_hi"]).to_numpy(float)
    return [Estimate(*row) for row in numbers]


def _measures(findings: Findings, task: str, rows: pd.DataFrame, names: Sequence[str]) -> Table:
    sign = findings.comparisons.main[task].scale.sign
    columns = [tables.column(rows, name, sign) for name in tables.filled(rows, list(names))]
    return Table(rows["optimizer"].tolist(), columns)


def headline(findings: Findings, task: str) -> Table:
    rows = tables.side_by_side(findings.rows(task))
    return _measures(findings, task, rows, ["rank", *tables.FIRST])


def further(findings: Findings, task: str) -> Table:
    rows = findings.rows(task)
    rows = rows.assign(missing=rows["failed"] + rows["unrun"] + rows["unscored"])
    return _measures(findings, task, rows, [*tables.further(rows), "trials", "missing"])


def ranks(findings: Findings, task: str) -> Table:
    """Only the measure that ranks."""
    rows = findings.rows(task)
    if (ranked := rows.dropna(subset="rank")).empty:
        return Table([], [])
    measure = ranked["ranked_by"].iloc[0]
    table = _measures(findings, task, ranked, ["rank", measure])
    drawn = side_by_side(_estimates(ranked, measure))
    return Table(table.labels, table.columns, bars={tables.HEADINGS[measure]: drawn})


def rank_unit(findings: Findings, task: str) -> str:
    ranked = findings.ranked(task)
    if ranked.empty or (measure := ranked["ranked_by"].iloc[0]) == "good_share":
        return ""
    return max(ranked["area_unit"].dropna(), default="") if measure == "good_area" else "decades"


def chosen_cells(findings: Findings, task: str) -> list[tuple[str, dict[str, tuple[int, str]]]]:
    """For each optimizer, the number and the settings of its default and its best cell."""
    comparison, found = findings.comparisons.main[task], []
    for name in findings.rows(task)["optimizer"]:
        if landscape := comparison.landscapes.get(name):
            grid = landscape.grid
            cells = {"default": grid.default, "best": best_row(comparison.graded(name).choice)}
            described = {
                kind: (int(cell), describe_cell(grid, cell) or NOTHING)
                for kind, cell in cells.items()
                if cell is not None
            }
            found.append((name, described))
    return found


def _of_lines(headings: list[str], lines: list[list[Entry]], at: int) -> Table:
    """Column `at` holds the labels."""
    columns = [
        Column(heading, list(entries), [False] * len(lines))
        for heading, *entries in zip(headings, *lines, strict=True)
    ]
    labels = columns.pop(at)
    return Table([one.value for one in labels.entries], columns, labels.heading)


def along(findings: Findings, levels: Levels) -> Table:
    headings, lines = tolerance.table(findings, levels)
    return _of_lines(["rank", *headings[1:]], lines, 1)


def against(findings: Findings, task: str, newcomer: str) -> Table:
    return _of_lines(*standings.table(findings, task, newcomer), 0)


def across(findings: Findings) -> Table:
    rows = findings.transfer
    columns = [
        tables.column(rows, name)._replace(heading=_ACROSS[name])
        for name in tables.filled(rows, [*_ACROSS])
    ]
    return Table(rows["optimizer"].tolist(), columns)
