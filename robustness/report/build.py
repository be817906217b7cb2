"""From stores to a written report."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from robustness.analysis.findings import Findings, find
from robustness.analysis.options import Limits, budget_from, ranges_from
from robustness.analysis.stored_options import options_for
from robustness.analysis.tables import sources
from robustness.errors import InputError
from robustness.report import latex, next_steps, notebook, page, tables, verdicts
from robustness.report.cautions import warnings_of
from robustness.report.gallery import draw
from robustness.report.names import Names
from robustness.report.output import Output
from robustness.report.paper import Labels, Paper
from robustness.store.folder import Location

PAGE = "index.html"
_CLAIM_COLUMNS = ["id", "task", "claim", "adjusted", "p_holm", "verdict", "p", "scope", "reason"]


@dataclass(frozen=True, repr=False)
class Report:
    """What `analyze` found: tables as DataFrames, and figures and tables for a paper.

    A notebook shows it as the answer and the ranking.

    Attributes:
        findings: All that was measured, from which the properties and methods draw.
        page: The location of index.html; None if nothing was written.
        names: What figures and tables call each task and optimizer.

    Example:
        >>> report.summary.sort_values("rank")["optimizer"].tolist()
        ['adafm', 'sgda']
    """

    findings: Findings
    page: str | None
    names: Names = field(default_factory=Names)

    @property
    def summary(self) -> pd.DataFrame:
        """The measures of each task and optimizer. `_lo` and `_hi` bound their 95% intervals.

        Example:
            >>> report.summary.set_index("optimizer")["diverged_share"].to_dict()
            {'adafm': 0.0, 'sgda': 0.0}
        """
        return self.findings.summary

    @property
    def transfer(self) -> pd.DataFrame:
        """For each optimizer, `phi`: the quality that it loses by using one cell on all tasks.

        Example:
            >>> other = "tasks.other={workload: quadratic, steps: 10, eval_every: 10}"
            >>> _ = robustness.run(study, "two", overrides=[other], only="sgda", report=False)
            >>> phi = robustness.analyze("two").transfer.set_index("optimizer")["phi"]
            >>> print(0 <= phi["sgda"] <= 1)
            True
        """
        return self.findings.transfer

    @property
    def differences(self) -> pd.DataFrame:
        """Each measure of `optimizer` less that of `other`, with 95% intervals.

        Example:
            >>> report.differences[["optimizer", "other"]].drop_duplicates().to_dict("records")
            [{'optimizer': 'adafm', 'other': 'sgda'}]
        """
        return self.findings.differences

    @property
    def tolerance(self) -> pd.DataFrame:
        """The measures along each task axis, for each optimizer. Empty if no task has `vary`.

        Example:
            >>> vary = "tasks.toy.vary={loss_scale: [1, 10]}"
            >>> _ = robustness.run(study, "varied", overrides=vary, only="sgda", report=False)
            >>> robustness.analyze("varied").tolerance[["axis", "optimizer"]].values.tolist()
            [['loss_scale', 'sgda']]
        """
        return self.findings.tolerance

    @property
    def comparison(self) -> pd.DataFrame:
        """Each newcomer against each other optimizer. Empty if there is no newcomer.

        Example:
            >>> comparison = robustness.analyze("results", newcomers=["sgda"]).comparison
            >>> comparison[["newcomer", "other"]].to_dict("records")
            [{'newcomer': 'sgda', 'other': 'adafm'}]
        """
        return self.findings.comparison

    @property
    def claims(self) -> list[dict[str, Any]]:
        """Each claim as claims.json has it, with its `verdict`, `reason` and what to do `next`.

        `adjusted` is the verdict after Holm's adjustment.

        Example:
            >>> {claim["id"]: claim["verdict"] for claim in report.claims}
            {'untuned': 'inconclusive', 'wider': 'inconclusive', ...}
        """
        findings = self.findings
        return [
            verdicts.record(findings, claim) | {"next": next_steps.of_claim(findings, claim)}
            for claim in findings.claims
        ]

    @property
    def warnings(self) -> list[str]:
        """What limits the report's numbers, such as few seeds or a region that the grid cuts off.

        Example:
            >>> any("seeds" in warning for warning in report.warnings)
            True
        """
        return warnings_of(self.findings)

    def heatmap(
        self,
        task: Labels = None,
        optimizers: Labels = None,
        *,
        width: float | None = None,
        best_slice: bool = False,
    ) -> Figure:
        """Draw each cell's mean score on one task, or its quality on several.

        Args:
            task: One or more labels. It may be left out if there is only one task.
            optimizers: The labels of those to show, in order; by default all.
            width: In inches; by default 3.25 for up to two panels, and 6.75 for more.
            best_slice: Keep one panel for each optimizer, where it has one for each β.

        Returns:
            A matplotlib figure of exactly that width.

        Raises:
            InputError: A label is unknown, one of several tasks has no quality, or the panels do
                not fit.

        Example:
            >>> figure = report.heatmap("toy", ["adafm", "sgda"], width=3.25)
            >>> figure.savefig("heatmap.pdf")
        """
        return Paper(self.findings, self.names).heatmap(task, optimizers, width, best_slice)

    def profile(
        self,
        task: Labels = None,
        axis: str = "gamma",
        optimizers: Labels = None,
        *,
        width: float | None = None,
    ) -> Figure:
        """Draw quality along one axis, with 95% intervals.

        Args:
            task: One or more labels, or one for a task axis. It may be left out if there is only
                one task.
            axis: `gamma` (also `lr`), `lambda` or a task axis, such as `loss_scale`.
            optimizers: The labels of those to show; by default all that swept the axis.
            width: In inches; by default 3.25 for up to two panels, and 6.75 for more.

        Returns:
            A matplotlib figure of exactly that width.

        Raises:
            InputError: A label is unknown, there is no quality along that axis, or the panels do
                not fit.

        Example:
            >>> report.profile("toy", "lambda", width=3.25).savefig("profile.pdf")
        """
        return Paper(self.findings, self.names).profile(task, axis, optimizers, width)

    def latex(
        self,
        columns: Labels = None,
        tasks: Labels = None,
        optimizers: Labels = None,
        *,
        width: float | None = None,
    ) -> str:
        """Set columns of `summary`, or of `tolerance`, as LaTeX tables.

        Args:
            columns: Their names; by default the rank and the headline measures.
            tasks: The labels of the tasks; by default all that are no level of another.
            optimizers: The labels of the rows, in order; by default all.
            width: The most that a table may take, in inches; 4.75 by default.

        Returns:
            The source of the tables, which need the package booktabs.

        Raises:
            InputError: A column or label is unknown, or the columns are of both tables.

        Example:
            >>> text = report.latex(["good_area", "mean_regret"], tasks=["toy"], width=3.25)
            >>> "toprule" in text
            True
        """
        return Paper(self.findings, self.names).latex(columns, tasks, optimizers, width)

    def _repr_html_(self) -> str:
        return notebook.html(self.findings, self.names)

    def __repr__(self) -> str:
        return f"Report({self.page!r})"


def analyze(
    stores: Location | Sequence[Location],
    out: Location | None = None,
    *,
    metric: str | None = None,
    at_step: int | None = None,
    good: float | None = None,
    subject: str | None = None,
    select_on: str | None = None,
    x: str | None = None,
    y: str | None = None,
    normalize: str = "quality",
    reference: Collection[str] | None = None,
    newcomers: Collection[str] = (),
    newcomers_set_best: bool = False,
    best_cells: int | None = None,
    window: Limits | None = None,
    at_grad_evals: float | str | None = None,
    rivals: Collection[str] | None = None,
    names: Mapping[str, str] | None = None,
) -> Report:
    """Measure the trials in `stores`, and write the report into the folder `out`.

    An option that is None is as the study's `analysis` has it, if it has that option.

    Args:
        stores: One store, or several that are analyzed as one. They may still be filling.
        out: A folder or URI for the page, figures and tables. Without it, nothing is written.
        metric: Score on this metric, in the tasks that have it.
        at_step: Score at this step, not at the end.
        good: The quality from which a trial is good; 0.9 by default.
        subject: The optimizer that is put to the claims; by default AdaFM, or the first.
        select_on: Choose cells on this metric, such as `val_auc`.
        x: The hyperparameter that heatmaps draw across.
        y: The hyperparameter that heatmaps draw upwards.
        normalize: "quality", or "none" for raw scores in `transfer`.
        reference: The optimizers that set s₀ and s*; by default all but the `newcomers`.
        newcomers: The optimizers to set against each of the others.
        newcomers_set_best: Whether the newcomers join the `reference`.
        best_cells: s* is the median of so many cells; by default 1% of them, and at most 10.
        window: Narrows the ranges that are compared, as in `{"gamma": (1e-4, 100)}`.
        at_grad_evals: Score within so many gradient evaluations, or with "equal", within the
            fewest that any optimizer used.
        rivals: The optimizers that the subject meets in the claims.
        names: What figures and tables call a task or optimizer, over the study's `names`.

    Returns:
        A `Report`.

    Raises:
        InputError: A store or an option is wrong. Nothing is written then.

    Example:
        >>> narrow = robustness.analyze("results", good=0.8, window={"gamma": (0.001, 0.01)})
        >>> narrow.summary["optimizer"].tolist()
        ['adafm', 'sgda']
    """
    new = _labels(newcomers)
    ranges, budget = ranges_from(window), budget_from(at_grad_evals)
    locations = [stores] if isinstance(stores, str | os.PathLike) else list(stores)
    output = None if out is None else Output(out)
    read = sources.read(locations)
    called = Names.of(read, names)
    options = options_for(
        read,
        metric=metric,
        at_step=at_step,
        good=good,
        subject=subject,
        rivals=_labels(rivals or ()) or None,
        select_on=select_on,
        x=x,
        y=y,
        normalize=normalize,
        reference=_setters(read, _labels(reference or ()), new, newcomers_set_best),
        newcomers=new,
        best_cells=best_cells,
        window=None if window is None else ranges,
        at_grad_evals=budget,
    )
    findings = find(read, options)
    if output is None:
        return Report(findings, None, called)
    report = Report(findings, f"{output.folder}/{PAGE}", called)
    pictures = draw(findings, called)
    claims = {"subject": findings.subject, "good": options.good, "tests": findings.tests}
    records = report.claims
    texts = {
        "summary.csv": tables.csv(findings.summary),
        "transfer.csv": tables.csv(findings.transfer),
        "differences.csv": tables.csv(findings.differences),
        "areas.csv": tables.csv(findings.areas),
        "importance.csv": tables.csv(findings.importance),
        "comparison.csv": tables.csv(findings.comparison),
        "tolerance.csv": tables.csv(findings.tolerance),
        "searches.csv": tables.csv(findings.search_curves),
        "summary.tex": latex.summary(findings, called),
        "claims.csv": tables.csv(pd.DataFrame(records, columns=_CLAIM_COLUMNS)),
        "claims.json": json.dumps(claims | {"claims": records}, indent=1) + "\n",
    }
    files = {name: text.encode() for name, text in texts.items()}
    files |= {f"figures/{picture.name}.pdf": picture.pdf for picture in pictures}
    files[PAGE] = page.render(findings, pictures, called, files).encode()
    output.replace(files | {f"figures/{picture.name}.png": picture.png for picture in pictures})
    return report


def _labels(given: Collection[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(dict.fromkeys(given))


def _setters(
    read: sources.Sources, named: tuple[str, ...], newcomers: tuple[str, ...], included: bool
) -> tuple[str, ...] | None:
    """Who sets s₀ and s*; None for all."""
    if included and not newcomers:
        raise InputError("--newcomers-set-best goes with --newcomer")
    if named:
        return _labels([*named, *newcomers]) if included else named
    if included or not newcomers:
        return None
    present = set(read.trials["optimizer"]) - set(newcomers)
    if not present:
        raise InputError("--newcomer: no other optimizer has trials to compare with")
    return tuple(name for name in read.optimizers if name in present)
