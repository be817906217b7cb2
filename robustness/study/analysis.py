"""The study file's `analysis`, checked before anything trains."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from robustness.errors import InputError, unknown
from robustness.study.descriptions import StrictModel
from robustness.study.resolved import Analysis, Study
from robustness.study.values import mapping, number, validated


class _AnalysisKeys(StrictModel):
    subject: str | None = None
    rivals: Annotated[list[str], Field(min_length=1)] | None = None
    good: Annotated[float, Field(gt=0, le=1)] | None = None
    best_cells: PositiveInt | None = None
    window: Any = None


def read_analysis(content: Any, optimizers: Collection[str]) -> Analysis:
    """`optimizers` has the file's labels, whichever of them this run trains."""
    given = mapping(content, "analysis")
    if isinstance(given.get("rivals"), str):
        given["rivals"] = [given["rivals"]]
    keys = validated(_AnalysisKeys, given, "analysis")
    rivals = list(dict.fromkeys(keys.rivals or ()))
    for key, label in [("subject", keys.subject), *(("rivals", rival) for rival in rivals)]:
        if label is not None and label not in optimizers:
            raise InputError(f"analysis.{key}: {unknown('optimizer', label, optimizers)}")
    if keys.subject in rivals:
        raise InputError(f"analysis.rivals: {keys.subject} is the subject, and no rival of itself")
    if set(rivals) == set(optimizers):
        raise InputError("analysis.rivals: that is every optimizer; leave one to be the subject")
    window = mapping(keys.window, "analysis.window")
    return Analysis(
        subject=keys.subject,
        rivals=rivals or None,
        good=keys.good,
        best_cells=keys.best_cells,
        window={name: _range(name, ends) for name, ends in window.items()} or None,
    )


def _range(name: str, given: Any) -> tuple[float, float]:
    where = f"analysis.window.{name}"
    ends = given.split(":") if isinstance(given, str) else given
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise InputError(f"{where}: give its two ends, as in [1e-4, 100]")
    low, high = (number(end, where) for end in ends)
    if low > high:
        raise InputError(f"{where}: the range falls; write it as [{high:g}, {low:g}]")
    return low, high


def check_window(study: Study) -> None:
    """For a whole study. `--only` may leave out the one optimizer that has an axis."""
    names = {name for block in study.blocks for name in block.axes}
    names |= {name for search in study.searches for name in search.space}
    for given, (low, high) in (study.analysis.window or {}).items():
        where = f"analysis.window.{given}"
        name = "gamma" if given == "lr" and given not in names else given
        if name not in names:
            raise InputError(f"{where}: {unknown('hyperparameter', given, names)}")
        values = {
            value
            for block in study.blocks
            for value in block.axes.get(name, ())
            if type(value) in (int, float)
        }
        if len(values) < 2:
            raise InputError(f"{where}: no grid of the study sweeps it over numbers")
        if sum(low <= value <= high for value in values) < 2:
            raise InputError(
                f"{where}: it holds fewer than two of the grid's values, which run from "
                f"{min(values):g} to {max(values):g}"
            )
