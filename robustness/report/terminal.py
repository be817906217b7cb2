"""The report's first screen, in the terminal."""

import math
from collections.abc import Iterator
from itertools import product

import pandas as pd
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from robustness.analysis.findings import Findings
from robustness.analysis.measures.levels import Levels
from robustness.analysis.wording import counted, describe_window, listing
from robustness.report import answers, gist, searches, standings, tables, tolerance, verdicts
from robustness.report.cautions import warnings_of
from robustness.report.claim_rows import VERDICTS, ClaimRow, claim_rows, renamed
from robustness.report.names import Names
from robustness.report.screen import Entry, ScreenSection, fitted, text

LINES = 40
_COLOURS = {"supported": "bold blue", "refuted": "bold red", "equivalent": "bold green"}
_LONGEST_NAME = 24


def print_findings(
    findings: Findings, console: Console, names: Names | None = None, page: str | None = None
) -> None:
    """In at most `LINES` lines, the last of which say where the rest is."""
    words = _Words(findings, names or Names(), console)
    blocks = [
        ScreenSection([[words.wrapped(text(one, "bold")) for one in words.gist]]),
        words.newcomers(),
        words.claims(),
        words.ranking(),
        words.axes(),
        words.searches(),
        words.warnings(),
    ]
    # A path is left whole, so that it can be clicked or copied.
    ending = [text("The evidence, the heatmaps and all the rest are in the report.", "dim")]
    if any(claim.adjusted == "inconclusive" for claim in findings.claims):
        ending = [
            text("The report has all the rest, and what would settle each open claim.", "dim")
        ]
    ending += [text(f"Report: {page}")] if page else []
    room = LINES - 1 - sum(math.ceil(line.cell_len / console.width) for line in ending)
    for line in [*fitted(blocks, room), Text(), *ending]:
        console.print(line, soft_wrap=True)


class _Words:
    """Each part of the screen, in forms from the fullest to the shortest."""

    def __init__(self, findings: Findings, names: Names, console: Console) -> None:
        self._findings, self._names, self._console = findings, names, console
        self._tasks = list(findings.comparisons.main)
        self.gist = gist.sentences(findings, self.call)

    def call(self, label: str) -> str:
        """Labels that differ mostly do so at one end or the other."""
        name, half = self._names.plain(label), _LONGEST_NAME // 2
        if cell_len(name) <= _LONGEST_NAME:
            return name
        return f"{set_cell_size(name, half).rstrip()}…{set_cell_size(name[::-1], half - 1)[::-1]}"

    def wrapped(self, words: Text, most: int | None = None) -> Entry:
        """With the later lines indented; beyond `most` lines it ends in an ellipsis."""
        width = max(self._console.width - 2, 1)
        first, *rest = words.wrap(self._console, width)
        lines = [first, *(Text("  ") + line for line in rest)]
        for line in lines:
            line.rstrip()
        if most and len(lines) > most:
            last = lines[most - 1]
            if last.cell_len > width:
                last = last[: max(last.plain.rfind(" "), 0)]
            lines[most - 1 :] = [last + " …"]
        return lines

    def newcomers(self) -> ScreenSection:
        findings = self._findings
        pairs = list(product(self._tasks, findings.comparisons.options.newcomers))
        places = [self.wrapped(text(standings.place(findings, *one, self.call))) for one in pairs]
        whole = [[*place, *self._against(*one)] for place, one in zip(places, pairs, strict=True)]
        return ScreenSection([whole, places, [self._rank(*one) for one in pairs]], "place")

    def _rank(self, task: str, newcomer: str) -> Entry:
        rows = self._findings.ranked(task)
        rank, doubts = gist.rank_of(rows, newcomer), answers.short_caveats(rows)
        place = f"ranks {rank}" if rank else "is not ranked"
        caveat = text(f" ({'; '.join(doubts)})" if rank and doubts else "", "dim")
        return self.wrapped(text(f"{self.call(task)}: {self.call(newcomer)} {place}") + caveat)

    def _against(self, task: str, newcomer: str) -> Entry:
        """What its tests show, after Holm's method."""
        rows = self._findings.comparison
        each = [
            f"{self.call(row['other'])}: {', '.join(words)}"
            for row in rows[(rows["task"] == task) & (rows["newcomer"] == newcomer)].to_dict(
                "records"
            )
            if (words := [f"{n} {w}" for n in ("region", "peak") if (w := row[f"{n}_adjusted"])])
        ]
        return self.wrapped(text(f"Against {'; '.join(each)}.")) if each else []

    def claims(self) -> ScreenSection:
        if not (rows := claim_rows(self._findings, self.call)):
            return ScreenSection([[self.wrapped(text(verdicts.tests_made(self._findings)))]])
        forms = [[self.wrapped(self._claim(row, named)) for row in rows] for named in (True, False)]
        return ScreenSection(forms, "claim")

    def _claim(self, row: ClaimRow, named: bool) -> Text:
        groups: dict[tuple[str, str], list[str]] = {}
        for task, claim in sorted(row.claims.items(), key=lambda c: VERDICTS.index(c[1].adjusted)):
            tasks = groups.setdefault((claim.adjusted, verdicts.headline(claim)), [])
            tasks += [] if task is None else [self.call(task)]
        parts = []
        for (verdict, headline), tasks in groups.items():
            where = f" on {counted(len(tasks), 'task')}" if tasks else ""
            if tasks and named and len(tasks) < len(self._tasks):
                where = f" on {listing(tasks)}"
            where = "" if len(self._tasks) == 1 and tasks == [self.call(self._tasks[0])] else where
            parts.append(text(headline, _COLOURS.get(verdict, "")) + text(where))
        line = text(f"{row.statement}: ") + Text("; ").join(parts) + "."
        claims = row.claims.values()
        if named and not any(claim.is_tested for claim in claims):
            reasons = {verdicts.reason(renamed(claim, self.call).outcome) for claim in claims}
            line += text(f" {reasons.pop()}" if len(reasons) == 1 else "", "dim")
        return line

    def ranking(self) -> ScreenSection:
        forms = [self._listed, self._first]
        if self._findings.summary["task"].isin(self._tasks).sum() < LINES:
            forms = [self._whole, self._tabled, *forms]
        return ScreenSection([[form(task) for task in self._tasks] for form in forms], "task")

    def _title(self, task: str) -> Text:
        return text(self.call(task) + self._findings.title(task).removeprefix(task), "bold")

    def _whole(self, task: str) -> Entry:
        """With what the numbers are measured against."""
        yardstick = text(answers.yardstick(self._findings, task, self.call), "dim")
        return [*self._tabled(task), *self.wrapped(yardstick)]

    def _tabled(self, task: str) -> Entry:
        findings, plane = self._findings, self._findings.comparisons.main[task].plane
        window = f"; {describe_window(plane.ranges, plane)}" if plane.ranges else ""
        ranking = answers.ranking(findings, task, self.call)
        return [
            *self.wrapped(self._title(task) + text(window, "dim")),
            *self._table(tables.side_by_side(findings.rows(task)), task),
            *([] if ranking in self.gist else self.wrapped(text(ranking))),
        ]

    def _table(self, rows: pd.DataFrame, task: str) -> Iterator[Text]:
        """A line for each optimizer, with as many measures as there is room for."""
        sign = self._findings.comparisons.main[task].scale.sign
        ranks = [tables.rank(row) for row in rows.to_dict("records")]
        columns = [
            [*map(text, ["#", *ranks])],
            [*map(text, ["", *map(self.call, rows["optimizer"])])],
        ]
        for name in tables.filled(rows, tables.HEADLINE):
            one = tables.column(rows, name, sign)
            cells = (text(value) + text(f" {span}", "dim") for value, span in one.entries)
            columns.append([text(one.heading), *cells])
        lines = [Text() for _ in columns[0]]
        for column in columns:
            width = 2 + max(cell.cell_len for cell in column)
            if lines[0].cell_len + width - 2 > self._console.width:
                break
            lines = [
                line + cell + " " * (width - cell.cell_len)
                for line, cell in zip(lines, column, strict=True)
            ]
        for line in lines:
            line.rstrip()
            yield line

    def _listed(self, task: str) -> Entry:
        ranking = answers.ranking(self._findings, task, self.call)
        return self.wrapped(text(f"{self.call(task)}: ", "bold") + text(ranking))

    def _first(self, task: str) -> Entry:
        """Who leads, and where the subject stands."""
        findings = self._findings
        if len(rows := findings.ranked(task)) < 2:
            return self._listed(task)
        is_first = rows["rank"] == 1
        tied = [f"{is_first.sum()} tie for first"] if is_first.sum() > 1 else []
        shown = rows[(rows["optimizer"] == findings.subject) | (is_first & (not tied))]
        places = [*tied, *(f"{r.rank}. {self.call(r.optimizer)}" for r in shown.itertuples())]
        doubts = answers.short_caveats(rows)
        doubts += [] if answers.leads_clearly(findings, task) else ["lead unsure"]
        return self.wrapped(
            text(f"{self.call(task)}: ", "bold")
            + text(", ".join(places))
            + text(f" ({'; '.join(doubts)})" if doubts else "", "dim")
        )

    def axes(self) -> ScreenSection:
        def entry(levels: Levels, brief: bool) -> Entry:
            base = levels.axis.base
            title = text(f"{self.call(base)}{tolerance.title(levels).removeprefix(base)}. ", "bold")
            answer = tolerance.answer(self._findings, levels, self.call, brief)
            return self.wrapped(title + text(answer))

        axes = self._findings.comparisons.axes
        return ScreenSection(
            [[entry(one, brief) for one in axes] for brief in (False, True)], "tolerance"
        )

    def searches(self) -> ScreenSection:
        entries = [
            self.wrapped(text(f"{self.call(task)}: {searches.sentence(one, self.call)}"))
            for task in self._tasks
            for one in self._findings.searches[task]
        ]
        return ScreenSection([entries], "search result")

    def warnings(self) -> ScreenSection:
        found = warnings_of(self._findings, self.call)
        marked = [Text.assemble(("warning: ", "yellow"), text(one)) for one in found]
        return ScreenSection(
            [[self.wrapped(one, most) for one in marked] for most in (None, 2)], "warning"
        )
