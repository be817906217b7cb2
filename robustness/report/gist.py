"""A whole study's answer in two or three sentences, whose length does not grow with the study."""

from collections import Counter

import pandas as pd

from robustness.analysis.findings import Findings
from robustness.analysis.wording import counted, listing
from robustness.report import answers
from robustness.report.claim_rows import VERDICTS, tally
from robustness.report.names import Call
from robustness.report.tables import HEADINGS

_MOST_NAMED = 3
_DEFAULTS = ["are enough", "fall short", "are just at the mark", "remain undecided"]


def sentences(findings: Findings, call: Call) -> list[str]:
    if not findings.summary["trials"].any():
        return ["No trial has a result yet.", _sureness(findings, call)]
    first = _newcomers(findings, call) or _defaults(findings, call)
    return [*filter(None, [first, _leaders(findings, call), _sureness(findings, call)])]


def _share(count: int, total: int) -> str:
    if count == total:
        return {1: "the one task", 2: "both tasks"}.get(total, f"all {total} tasks")
    return f"{count} of {total} tasks"


def _defaults(findings: Findings, call: Call) -> str:
    claims = [claim for claim in findings.claims if claim.kind == "untuned"]
    counts, parts = Counter[str](claim.adjusted for claim in claims), list[str]()
    for verdict, words in zip(VERDICTS, _DEFAULTS, strict=True):
        if count := counts[verdict]:
            parts.append(f"{words} on {count if parts else _share(count, len(claims))}")
    if not claims:
        return ""
    return f"The defaults of {call(claims[0].subject)} {listing(parts)}{_failures(findings)}."


def _failures(findings: Findings) -> str:
    """Defaults that are enough at the base may still fail along a task axis."""
    held = [claim for claim in findings.claims if claim.kind == "holds"]
    if not (failed := [claim for claim in held if claim.adjusted == "refuted"]):
        return ""
    axes = {claim.axis for claim in failed}
    along = axes.pop() if len(axes) == 1 else "a task axis"
    count, total = len({claim.task for claim in failed}), len(findings.comparisons.main)
    where = f"on {_share(count, total)} " if total > 1 else ""
    return f"; {where}they do not survive a change of {along}"


def _ranked(findings: Findings) -> pd.DataFrame:
    """The rows of those tasks on which there is an order to tell."""
    rows = findings.summary.dropna(subset="rank")
    rows = rows[rows["task"].isin(findings.comparisons.main)]
    return rows[rows.duplicated("task", keep=False)]


def rank_of(rows: pd.DataFrame, name: str | None) -> str:
    """Such as "2 to 3 of 7", over the tasks on which it is ranked."""
    if (own := rows[rows["optimizer"] == name]).empty:
        return ""
    sizes = rows["task"].value_counts()[own["task"]]
    ranks, among = (
        " to ".join(dict.fromkeys(f"{end:.0f}" for end in (one.min(), one.max())))
        for one in (own["rank"], sizes)
    )
    return f"{ranks} of {among}"


def _newcomers(findings: Findings, call: Call) -> str:
    rows, names = _ranked(findings), findings.comparisons.options.newcomers
    parts = [f"{call(name)} ranks {place}" for name in names if (place := rank_of(rows, name))]
    if not parts:
        return ""
    text = listing(parts[:_MOST_NAMED] + ["more follow below"] * (len(parts) > _MOST_NAMED))
    return f"The newcomer {text}{_though(answers.short_caveats(rows))}."


def _firsts(rows: pd.DataFrame, by: list[str], call: Call) -> list[tuple[str, int]]:
    """Who ranks first alone, and how often; then how often several do."""
    first = rows[rows["rank"] == 1]
    alone = first[~first.duplicated(by, keep=False)]
    counts = Counter(alone["optimizer"]).most_common()
    # To name one more is no longer than to say that there is one.
    named = _MOST_NAMED + (len(counts) == _MOST_NAMED + 1)
    found = [(call(name), count) for name, count in counts[:named]]
    found += [("others", sum(count for _, count in counts[named:]))]
    found += [("no one alone", len(rows.drop_duplicates(by)) - len(alone))]
    return [(who, count) for who, count in found if count]


def _leaders(findings: Findings, call: Call) -> str:
    if (rows := _ranked(findings)).empty:
        tasks = list(findings.comparisons.main)
        if len(tasks) == 1:
            return answers.ranking(findings, tasks[0], call)
        if not any(one.trained for one in findings.comparisons.main.values()):
            return "Nothing is ranked, since no task counts as trained."
        return "No task ranks two optimizers against each other."
    tasks, measures = rows["task"].unique(), rows["ranked_by"].unique()
    (who, count), *rest = _firsts(rows, ["task"], call)
    total = len(findings.comparisons.main)
    parts = [f"{who} ranks first on {_share(count, total)}", *(f"{w} on {n}" for w, n in rest)]
    measure = HEADINGS[measures[0]] if len(measures) == 1 else "the size of the good region"
    order, subject = listing(parts), findings.subject
    is_told = subject in findings.comparisons.options.newcomers
    if subject and not is_told and (rows["rank"][rows["optimizer"] == subject] > 1).any():
        order = f"{call(subject)} ranks {rank_of(rows, subject)}, while {order}"
    doubts = answers.short_caveats(rows)
    if unclear := sum(not answers.leads_clearly(findings, task) for task in tasks):
        where = f" on {unclear}" if unclear < len(tasks) else " on any" * (unclear > 1)
        doubts.append(f"first place is not certain{where}")
    return f"By {measure}, {order}{_though(doubts)}{_along_axes(findings, call)}."


def _though(doubts: list[str]) -> str:
    return f", though {listing(doubts)}" if doubts else ""


def _along_axes(findings: Findings, call: Call) -> str:
    """The order by area can be the reverse of that by tolerance, so it never stands alone."""
    rows = findings.tolerance.dropna(subset="rank")
    if (rows := rows[rows.duplicated(["task", "axis"], keep=False)]).empty:
        return ""
    firsts, axes = _firsts(rows, ["task", "axis"], call), rows["axis"].unique()
    along = axes[0] if len(axes) == 1 else "the task axes"
    who = firsts[0][0] if len(firsts) == 1 else listing(f"{w} on {n}" for w, n in firsts)
    return f"; by estimated tolerance of {along}, first place goes to {who}"


def _sureness(findings: Findings, call: Call) -> str:
    summary = findings.summary
    seeds = summary["seeds"][summary["seeds"] > 0]
    if seeds.empty:
        basis = "no seed"
    else:
        basis = counted(int(seeds.max()), "seed")
        basis = basis if seeds.nunique() == 1 else f"{seeds.min()} to {basis}"
    text = f"This rests on {basis}, and no claim was tested"
    if claims := findings.claims:
        about = f"{counted(len(claims), 'claim')} about {call(claims[0].subject)}"
        outcome = f"come out as {tally(claims)}"
        if len({claim.adjusted for claim in claims}) == 1:
            outcome = f"{'are all' if claims[1:] else 'is'} {claims[0].adjusted}"
        text = f"On {basis}, the {about} {outcome}"
        if untested := sum(not claim.is_tested for claim in claims):
            text += f" ({untested} not tested)"
    if unrun := int(summary["unrun"].sum()):
        text += f"; all this is provisional, with {counted(unrun, 'trial')} still to run"
    return f"{text}."
