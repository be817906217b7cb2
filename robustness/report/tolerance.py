"""A task axis in words and as a table, for the page and the terminal alike."""

from collections.abc import Collection, Iterator
from typing import Any

import pandas as pd

from robustness.analysis.findings import Findings
from robustness.analysis.measures import ROUNDING
from robustness.analysis.measures.levels import Levels
from robustness.analysis.wording import counted, listing, number, symbol
from robustness.report import tables
from robustness.report.names import Call
from robustness.report.tables import Entry
from robustness.study.levels import spelled
from robustness.study.resolved import RATES

HEADINGS = {
    "widest_tolerance": "widest tolerance",
    "tuned_tolerance": "tuned once",
    "default_tolerance": "default",
    "drift_gamma": "drift of {gamma}",
    "drift_lambda": "drift of {lambda}",
    "tuned_worst": "tuned, at worst",
    "default_worst": "default, at worst",
}


def key(levels: Levels) -> str:
    """What the figures of an axis have in place of a task."""
    return f"{levels.axis.base}@{levels.axis.name}"


def level_names(levels: Levels) -> dict[str, str]:
    """Each level's value by its label, as short as still tells them apart."""
    values = levels.axis.values
    if levels.ordered:
        short = {label: number(value, 4) for label, value in values.items()}
        if len({*short.values()}) == len(values):
            return short
    return {label: spelled(value) for label, value in values.items()}


def these_levels(levels: Levels, labels: Collection[str]) -> str:
    names = (name for label, name in level_names(levels).items() if label in labels)
    return f"{levels.axis.name} = {listing(names)}"


def title(levels: Levels) -> str:
    axis, (first, *_, last) = levels.axis, level_names(levels).values()
    span = f" from {first} to {last}" if levels.ordered else ""
    return f"{axis.base} along {axis.name}: {counted(len(axis.values), 'level')}{span}"


def rows_of(findings: Findings, levels: Levels) -> pd.DataFrame:
    table = findings.tolerance
    return table[(table["task"] == levels.axis.base) & (table["axis"] == levels.axis.name)]


def _rates(levels: Levels) -> dict[str, str]:
    planes = [one.plane for one in levels.comparisons.values()]
    return {rate: symbol(rate, planes[0]) if planes else rate for rate in RATES}


def _entry(row: dict[str, Any], measure: str) -> Entry:
    """A tolerance that reaches an end of the range is a lower bound."""
    found = tables.entry(row, measure)
    is_cut = row.get(measure.replace("tolerance", "touches_end")) is True
    return found._replace(value=f"≥ {found.value}") if is_cut else found


def table(findings: Findings, levels: Levels) -> tuple[list[str], list[list[Entry]]]:
    """The headings and a row for each optimizer."""
    rows = rows_of(findings, levels)
    measures = tables.filled(rows, [*HEADINGS])
    columns = [tables.column(rows, name).entries for name in measures]
    lines = [
        [Entry(tables.rank(row), ""), Entry(row["optimizer"], ""), *entries]
        for row, *entries in zip(rows.to_dict("records"), *columns, strict=True)
    ]
    headings = [HEADINGS[name].format_map(_rates(levels)) for name in measures]
    return ["#", "optimizer", *headings], lines if measures else []


def answer(findings: Findings, levels: Levels, call: Call = str, brief: bool = False) -> str:
    rows = rows_of(findings, levels).dropna(subset="rank")
    rows = rows.assign(optimizer=rows["optimizer"].map(call))
    if len(levels.counted) < 2:
        return f"Nothing can be said, since {'only one' if levels.counted else 'no'} level trained."
    if rows.empty:
        return "No optimizer has a cell with a result at every level."
    widest = [
        f"{row['optimizer']} {_entry(row, 'widest_tolerance').value}"
        for row in rows.to_dict("records")
    ]
    chosen_on = "the other seeds" if (rows["seeds"] > 1).any() else "this one seed"
    parts = [
        f"Of {number(levels.range)} {levels.unit}, the setting that is most tolerant on "
        f"{chosen_on} stays good for: {', '.join(widest)}.",
        *_outdone(rows),
    ]
    if not brief:
        good = findings.comparisons.options.good
        parts += [*_at_every_level(rows, levels, good), *_drifts(rows, levels)]
    if findings.summary["unrun"][findings.summary["task"].isin(levels.axis.values)].any():
        parts.append("This is provisional, since trials are still to run.")
    return " ".join(parts)


def _outdone(rows: pd.DataFrame) -> Iterator[str]:
    """The widest setting is chosen on held-out seeds, so another may come out wider."""
    settings, each = {"default_tolerance": "at its defaults", "tuned_tolerance": "tuned once"}, []
    for row in rows.to_dict("records"):
        if wider := [one for one in settings if row[one] > row["widest_tolerance"] + ROUNDING]:
            most = max(wider, key=row.__getitem__)
            each.append(f"{row['optimizer']} {settings[most]} has {_entry(row, most).value}")
    if each:
        yield f"That choice can miss: {listing(each)}."


def _at_every_level(rows: pd.DataFrame, levels: Levels, good: float) -> Iterator[str]:
    but = f" but {these_levels(levels, levels.left_out)}," if levels.left_out else ""
    settings = {"default_worst": "The defaults average", "tuned_worst": "Tuning once averages"}
    for measure, who in settings.items():
        known = rows.dropna(subset=measure)
        if known.empty:
            continue
        holds = known[measure].round(9) >= good
        kept, lost = ([*known["optimizer"][which]] for which in (holds, ~holds))
        text = f"{who} a quality below {number(good)} at some level, for every optimizer"
        if kept:
            rest = f", and not for {listing(lost)}" if lost else ""
            text = (
                f"{who} a quality of {number(good)} or more at every level{but} for "
                f"{listing(kept)}{rest}"
            )
        lo, hi = (known[f"{measure}_{end}"].round(9) for end in ("lo", "hi"))
        if unsure := [*known["optimizer"][~((lo >= good) | (hi < good))]]:
            text += f"; for {listing(unsure)} the seeds leave that open"
        yield f"{text}."


def _drifts(rows: pd.DataFrame, levels: Levels) -> Iterator[str]:
    """Only those whose interval excludes 0, and which come to half a decade or more."""
    for rate, name in _rates(levels).items():
        slope, lo, hi = (rows[f"drift_{rate}{side}"] for side in ("", "_lo", "_hi"))
        moves = (lo * hi > 0) & (slope.abs() * levels.range >= 0.5)
        factors = [
            f"{number(10**one, 2)} for {optimizer}"
            for optimizer, one in zip(rows["optimizer"][moves], slope[moves], strict=True)
        ]
        if factors:
            axis = levels.axis.name
            yield (
                f"Ten times the {axis} multiplies the {name} at the good region's centre "
                f"by {listing(factors)}."
            )
