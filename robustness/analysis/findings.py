"""Everything that an analysis finds."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from robustness.analysis import newcomers
from robustness.analysis.claims.evidence import Claim
from robustness.analysis.comparisons import Comparisons
from robustness.analysis.intervals import UNKNOWN
from robustness.analysis.judgement import Judgement
from robustness.analysis.measures import pairs, searches, summary
from robustness.analysis.measures.importance import importance
from robustness.analysis.measures.level_summary import tolerance_table
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.measures.transfer import calibrated_quality, transfer_table
from robustness.analysis.options import AnalysisOptions
from robustness.analysis.tables import budget, scorers
from robustness.analysis.tables.sources import Sources
from robustness.analysis.wording import listing
from robustness.errors import InputError

_PAIR = ["task", "optimizer"]
_OF_AN_AREA = ["touches_edge", "area_window", "area_unit", "grid_error"]


@dataclass(frozen=True)
class Findings:
    comparisons: Comparisons
    summary: pd.DataFrame
    transfer: pd.DataFrame
    differences: pd.DataFrame
    areas: pd.DataFrame
    importance: pd.DataFrame
    judgement: Judgement
    notes: list[str]
    """Where the options could not be followed as given."""
    comparison: pd.DataFrame
    """Each newcomer against each other optimizer."""
    searches: dict[str, list[searches.SearchProgress]]
    """By task."""
    tolerance: pd.DataFrame

    @property
    def subject(self) -> str | None:
        return self.judgement.subject

    @property
    def claims(self) -> list[Claim]:
        return self.judgement.claims

    @property
    def search_curves(self) -> pd.DataFrame:
        rows = [
            row
            for task, found in self.searches.items()
            for one in found
            for row in searches.curve_rows(task, one)
        ]
        return pd.DataFrame(rows, columns=searches.CURVE_COLUMNS)

    @property
    def tests(self) -> int:
        return sum(claim.tests for claim in self.claims)

    def rows(self, task: str) -> pd.DataFrame:
        return self._rows[task] if task in self._rows else self.summary[:0]

    def ranked(self, task: str) -> pd.DataFrame:
        """Those of its rows that have a rank."""
        rows = self.rows(task)
        return rows.dropna(subset="rank") if rows["rank"].hasnans else rows

    @cached_property
    def _rows(self) -> dict[Any, pd.DataFrame]:
        # A copy joins the columns into a few blocks, which makes every later selection quick.
        return dict(iter(self.summary.copy().groupby("task", sort=False)))

    def title(self, task: str) -> str:
        """What was scored, when and by whom."""
        step = self.comparisons.options.at_step
        step = self.comparisons.sources.tasks[task].steps if step is None else step
        when = "" if step is None else f" at step {step:,}"
        if given := budget.budget_of(self.comparisons.sources.tasks[task]):
            when = f" after {given:,} gradient evaluations"
        if (asked := self.comparisons.budget(task)) and asked < (given or math.inf):
            when = f" within {asked:,.12g} gradient evaluations"
        metric = self.comparisons.every[task].scale.metric
        return f"{task}: {metric.label}{when}{self.scorer_note(task)}"

    def scorer_note(self, task: str) -> str:
        scorer = scorers.describe(self.comparisons.sources.tasks[task])
        return f" (scorer: {scorer})" if scorer else ""


def _with_scorer(table: pd.DataFrame, sources: Sources) -> pd.DataFrame:
    """For a table that holds scores, or differences of them."""
    return table.assign(scorer=[scorers.describe(sources.tasks[name]) for name in table["task"]])


def _with_bounds(name: str) -> list[str]:
    return [name, f"{name}_lo", f"{name}_hi"]


def find(sources: Sources, options: AnalysisOptions) -> Findings:
    comparisons = Comparisons(sources, options)
    raw = options.normalize == "none"
    notes = [*comparisons.notes, *(_check_pooling(comparisons) if raw else [])]
    tables, differences, areas, shares, standings = [], [], [], [], []
    progress = {
        name: searches.progress(one, options.good) for name, one in comparisons.every.items()
    }
    for name, comparison in comparisons.every.items():
        rows = _with_budgets(summary.summarize(comparison, options.good), comparisons, comparison)
        if counts := [searches.summary_columns(one) for one in progress[name]]:
            rows = rows.merge(pd.DataFrame(counts), how="left", on="optimizer")
        tables.append(_with_scorer(rows, sources))
        if name not in comparisons.main:
            continue
        order = rows["optimizer"].tolist()
        differences += (paired := pairs.differences(comparison, order, options.good))
        for newcomer in options.newcomers:
            axes = comparisons.axes_of(name)
            standings += newcomers.standings(
                comparison, newcomer, order, paired, options.good, axes
            )
        areas += summary.areas_by_slice(comparison, options.good)
        shares += [row for one in comparison.landscapes for row in importance(comparison, one)]
    table = pd.concat(tables, ignore_index=True)
    importances = pd.DataFrame(
        shares, columns=[*_PAIR, "axis", *_with_bounds("importance"), "method"]
    )
    optimizers = [name for name in sources.optimizers if name in set(table["optimizer"])]
    transfer = transfer_table(list(comparisons.main.values()), optimizers, raw)
    if raw:
        transfer["scorer"] = max(table["scorer"])
    leads = pd.DataFrame(
        differences, columns=[*_PAIR, "other", "measure", *_with_bounds("difference"), "seeds"]
    )
    return Findings(
        comparisons,
        _with_importance(_with_calibration(table, comparisons), importances),
        transfer,
        _with_scorer(leads, sources),
        pd.DataFrame(areas, columns=[*_PAIR, "setting", *_with_bounds("good_area"), *_OF_AN_AREA]),
        importances,
        Judgement(comparisons),
        notes,
        _with_scorer(newcomers.table(standings), sources),
        progress,
        tolerance_table(comparisons.axes, options.good),
    )


def _with_budgets(
    rows: pd.DataFrame, comparisons: Comparisons, comparison: Comparison
) -> pd.DataFrame:
    spans, ranked = comparisons.spent(comparison), rows["rank"].notna()
    rivals = [spans[name] for name in rows["optimizer"][ranked] if name in spans]
    return rows.assign(
        grad_evals=[max(spans.get(name, [math.nan])) for name in rows["optimizer"]],
        unequal_budgets=ranked & (len(rivals) > 1 and budget.are_unequal(rivals)),
    )


def _with_calibration(table: pd.DataFrame, comparisons: Comparisons) -> pd.DataFrame:
    bases = list(comparisons.main.values())
    found = {name: calibrated_quality(bases, name) for name in table["optimizer"].unique()}
    rows = [
        found[name].get(task, UNKNOWN).columns("calibrated_quality")
        for task, name in table[_PAIR].to_numpy()
    ]
    return table.join(pd.DataFrame(rows))


def _with_importance(table: pd.DataFrame, importances: pd.DataFrame) -> pd.DataFrame:
    for axis, rows in importances.groupby("axis", sort=False):
        names = dict(
            zip(_with_bounds("importance"), _with_bounds(f"importance_{axis}"), strict=True)
        )
        rows = rows.drop_duplicates(_PAIR)[[*_PAIR, *names]].rename(columns=names)
        table = table.merge(rows, how="left", on=_PAIR)
    return table


def _check_pooling(comparisons: Comparisons) -> list[str]:
    """Raw scores may be averaged over tasks only if they point the same way on the same scale."""
    scales = [comparison.scale for comparison in comparisons.main.values()]
    judges = sorted(
        {comparisons.sources.tasks[name].scorer or "" for name in comparisons.main} - {""}
    )
    names = sorted({scale.name for scale in scales})
    if len(judges) > 1:
        raise InputError(
            f"--normalize none would pool the scores of different scorers ({listing(judges)}); "
            "leave it out"
        )
    if len({(scale.sign, scale.metric.log) for scale in scales}) > 1:
        raise InputError(
            f"--normalize none cannot average {listing(names)}, which differ in direction or "
            "scale; leave it out"
        )
    return [f"The transfer table averages raw {listing(names)}."] if len(names) > 1 else []
