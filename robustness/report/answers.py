"""A task's result in plain words, for the page and the terminal alike."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from robustness.analysis.claims.obstacles import FEWEST_AGREEING
from robustness.analysis.findings import Findings
from robustness.analysis.intervals import UNKNOWN, Estimate
from robustness.analysis.measures import ROUNDING, pairs, summary
from robustness.analysis.tables.plane import Plane
from robustness.analysis.wording import (
    describe_budgets,
    describe_cell,
    describe_window,
    listing,
    number,
    score_digits,
    size_word,
    symbol,
    unit,
)
from robustness.report.names import Call
from robustness.report.obstacles import NO_GAIN
from robustness.report.tables import HEADINGS, areas_differ, entry


def ranking(findings: Findings, task: str, call: Call = str) -> str:
    rows = findings.ranked(task)
    if not findings.rows(task)["trials"].any():
        return "No trial has a result yet."
    if not (comparison := findings.comparisons.main[task]).trained:
        if comparison.hopeless:
            return "Nothing trained, so nothing is ranked."
        return f'Nothing is ranked: {NO_GAIN}, which counts as "nothing trained".'
    if len(rows) < 2:
        return "There is only one optimizer to rank." if len(rows) else "Nothing is ranked."
    measure = rows["ranked_by"].iloc[0]
    order = ", ".join(
        f"{rank}. {call(name)}" for rank, name in zip(rows["rank"], rows["optimizer"], strict=True)
    )
    text = f"By {HEADINGS[measure]}, then mean regret: {order}."
    if rateless := [*map(call, rows["optimizer"][rows["no_rate"]])]:
        who = f"{listing(rateless)} {'has' if len(rateless) == 1 else 'each have'}"
        text += f" With no rate to tune, {who} one cell, which counts as if it filled the window."
    text += rank_caveats(findings, task, call)
    if rows["unrun"].any():
        return f"{text} This order is provisional, since trials are still to run."
    # The differences leave missing trials out, which may flatter.
    return text if rows["missing_in_rank"].any() else f"{text} {_lead(findings, task, call)[0]}"


def leads_clearly(findings: Findings, task: str) -> bool:
    """Whether the first of two or more is ahead beyond the doubt of both seeds and grid."""
    rows = findings.rows(task)
    return not (rows["unrun"].any() or rows["missing_in_rank"].any()) and _lead(findings, task)[1]


def short_caveats(rows: pd.DataFrame) -> list[str]:
    """`rank_caveats` for these ranked rows, in a few words however many there are."""
    words = {
        "unequal_budgets": "budgets differ",
        "missing_in_rank": "missing trials count as bad",
        "no_rate": "one with no rate counts as if it filled the window",
    }
    return [text for column, text in words.items() if rows[column].any()]


def rank_caveats(findings: Findings, task: str, call: Call = str) -> str:
    """What must stand beside any statement of this task's ranks. Each sentence follows a space."""
    rows, text = findings.ranked(task), ""
    if rows["unequal_budgets"].any():
        spans = findings.comparisons.spent(findings.comparisons.main[task])
        spent = describe_budgets({call(n): spans[n] for n in rows["optimizer"] if n in spans})
        text += f" Their budgets differ, in gradient evaluations: {spent}."
    if len(lacking := rows[rows["missing_in_rank"] > 0]):
        each = (f"{r.missing_in_rank:,} of {call(r.optimizer)}" for r in lacking.itertuples())
        text += f" Missing trials count as bad in the ranks, though in no figure: {listing(each)}."
    return text


def _lead(findings: Findings, task: str, call: Call = str) -> tuple[str, bool]:
    """Whether the first is clearly ahead, in words and as a truth."""
    comparison, good = findings.comparisons.main[task], findings.comparisons.options.good
    rows = findings.ranked(task).set_index("optimizer")
    measure, (first, *rest) = rows["ranked_by"].iloc[0], rows.index
    table, figures = findings.differences, ["difference", "difference_lo", "difference_hi"]
    table = table[
        (table["task"] == task) & (table["measure"] == measure) & (table["optimizer"] == first)
    ]
    leads = dict(zip(table["other"], table[figures].to_numpy(float), strict=True))
    no_rate = rows["no_rate"].to_dict()
    found = dict.fromkeys(rest, UNKNOWN)
    for name in rest:
        if measure != "good_share" and (no_rate[first] or no_rate[name]):
            if comparison.common_seeds(first, name).any():
                found[name] = pairs.size_difference(comparison, first, name, good)
        elif name in leads:
            found[name] = Estimate(*leads[name])
    if all(np.isnan(one.lo) for one in found.values()):
        return "Without two seeds in common, this order may be chance.", False
    if unclear := [call(name) for name, one in found.items() if not one.lo > ROUNDING]:
        return f"The seeds do not separate {call(first)} from {listing(unclear)}.", False
    if agreed := [
        call(name)
        for name, one in found.items()
        if one.hi - one.lo < ROUNDING
        and comparison.common_seeds(first, name).sum() < FEWEST_AGREEING
    ]:
        return (
            f"The seeds agree on the lead of {call(first)} over {listing(agreed)}, but under "
            f"{FEWEST_AGREEING} seeds that may be chance."
        ), False
    text = f"The lead of {call(first)} over each of the others is beyond the noise of the seeds"
    errors = rows["grid_error"].fillna(0) * (measure != "good_share")
    if close := [call(n) for n in rest if found[n].lo <= 2 * np.hypot(errors[first], errors[n])]:
        return f"{text}, but a finer grid could undo that over {listing(close)}.", False
    return f"{text}.", True


def yardstick(findings: Findings, task: str, call: Call = str) -> str:
    """s₀, s*, who set it, what counts as good, and the window."""
    comparison, good = findings.comparisons.main[task], findings.comparisons.options.good
    anchors, scale, plane = comparison.anchors(), comparison.scale, comparison.plane
    ends = scale.score([anchors.untrained, anchors.best])
    digits = score_digits(ends[0], ends[1], 4)
    untrained, best = (number(one, digits) for one in ends)
    parts = []
    if anchors.setter:
        name, cell = anchors.setter
        where = describe_cell(comparison.landscapes[name].grid, cell)
        start = "the worst finite score" if anchors.from_worst else "untrained"
        count = comparison.best_count
        end = "the best" if count == 1 else f"the median of the best {count} cells"
        end += "" if np.isnan(anchors.gain.lo) else ", on held-out seeds"
        level = f", level with {listing(map(call, anchors.level))}" if anchors.level else ""
        parts.append(
            f"s₀ = {untrained} ({start}) and s* = {best} ({end}; {call(name)} leads"
            f"{f' at {where}' if where else ''}{level})."
        )
    elif anchors.from_searches and comparison.trained:
        parts.append(f"s₀ = {untrained} and s* = {best} (the mean of each seed's best trial).")
    if comparison.trained:
        threshold = number(summary.good_score(comparison, good), digits)
        parts.append(
            f"A trial is good at {threshold} or {'more' if scale.sign > 0 else 'less'} "
            f"(quality {number(good)})."
        )
    if comparison.selection:
        parts.append(f"Cells are chosen on {comparison.selection.scale.metric.label}.")
    if findings.comparisons.options.reference:
        setters = [*map(call, comparison.setters)] or ["no optimizer"]
        parts.append(f"Only {listing(setters)} may set s*.")
    if plane.ranges:
        kind = "Window, as asked" if plane.limits else "Common window"
        parts.append(f"{kind}: {describe_window(plane.ranges, plane)}.")
    if window := plane.shared:
        zeros = window.ranges != plane.window
        own = f" without the cells at 0 ({describe_window(window.ranges, plane)})" if zeros else ""
        parts.append(
            f"Its {size_word(window)}{own} is {number(window.size)} {unit(window, plane)}."
        )
    if comparison.trained and not plane.has_lambda:
        parts += _sizes(findings.rows(task), plane, call)
    return " ".join(parts)


def _sizes(rows: pd.DataFrame, plane: Plane, call: Call) -> Iterator[str]:
    """What each size is measured in, where the common window does not say, and who has none."""
    if plane.widths:
        yield f"A good width is in decades of {symbol('gamma', plane)}."
    areas = rows.dropna(subset="good_area").to_dict("records")
    if areas_differ(rows):
        each = [
            f"{call(row['optimizer'])} {' '.join(entry(row, 'good_area')).strip()} "
            f"{row['area_unit']} ({row['area_window']})"
            for row in areas
        ]
        yield f"Good areas, each in its own window: {'; '.join(each)}."
    elif areas and not any(one.window == plane.shared for one in plane.areas.values()):
        yield (
            f"A good area is in {areas[0]['area_unit']} ({areas[0]['area_window']}), and ranks "
            "nothing here."
        )
    if without := [call(name) for name in rows["optimizer"] if name not in plane.areas]:
        yield (
            f"There is no area for {listing(without)}: that takes a grid with two numeric axes "
            "across the window."
        )
