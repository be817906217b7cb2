"""Fills the page's templates."""

import base64
from collections.abc import Mapping
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from robustness.analysis import wording
from robustness.analysis.findings import Findings
from robustness.report import answers, claim_rows, gist, searches, standings, tolerance, verdicts
from robustness.report.cautions import warnings_of
from robustness.report.drawing import Picture
from robustness.report.names import Names
from robustness.report.page import bars, tabulation
from robustness.report.page.cells import cell_data
from robustness.report.page.glance import glance
from robustness.report.page.terms import SYMBOLS, Glossary
from robustness.report.to_do import ToDo


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("robustness.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    modules = [answers, bars, claim_rows, searches, standings, tabulation, tolerance, verdicts]
    environment.globals |= {one.__name__.rpartition(".")[2]: one for one in [*modules, wording]}
    return environment


def render(
    findings: Findings, pictures: list[Picture], names: Names, files: Mapping[str, bytes] = {}
) -> str:
    """It carries a copy of `files`, so that its links work also when it is sent on alone."""
    comparisons = findings.comparisons
    tasks = list(comparisons.main)
    glances = {task: glance(findings, task) for task in tasks}
    data = cell_data(findings, names)
    for task, cells in zip(tasks, data, strict=True):
        plots = own.plots if (own := glances[task]) else []
        cells["panels"] = {one.name: one.panels for one in pictures if one.task == task}
        cells["panels"] |= {str(at): [plot.spots] for at, plot in enumerate(plots)}
    glossary = Glossary(comparisons.options.good)
    context: dict[str, Any] = {
        "name": " + ".join(dict.fromkeys(study.name for study in comparisons.sources.studies)),
        "findings": findings,
        "options": comparisons.options,
        "tasks": tasks,
        "axes": comparisons.axes,
        "gist": gist.sentences(findings, names.plain),
        "rows": claim_rows.claim_rows(findings, names.plain),
        "to_do": ToDo(findings, names.plain),
        "warnings": warnings_of(findings, names.plain),
        "symbols": _symbols(findings),
        "glances": glances,
        "pictures": pictures,
        "files": files,
        "data": data,
        "called": names,
        "glossary": glossary,
        "explained": glossary.explained,
    }
    return _environment().get_template("page.html").render(context)


def _symbols(findings: Findings) -> dict[str, str]:
    """Those of the rates, and of whatever else is swept, with their meanings."""
    used = {
        wording.symbol(name, one.grid)
        for comparison in findings.comparisons.every.values()
        for one in comparison.landscapes.values()
        for name in one.grid.cells
        if name != "delta" or name in one.grid.axes
    }
    return {symbol: meaning for symbol, meaning in SYMBOLS.items() if symbol in used}
