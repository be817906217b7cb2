"""`--vary`: a column's values as the levels of a task axis."""

import math
from collections import defaultdict

from robustness.errors import InputError
from robustness.exchange.numbers import Notation
from robustness.exchange.request import ImportOptions
from robustness.exchange.rows import Row
from robustness.exchange.sheet import Sheet, listing
from robustness.study.levels import MAX_LEVELS, level_label, spelled
from robustness.study.resolved import Level

Value = float | str


def into_levels(
    sheet: Sheet, rows: list[Row], request: ImportOptions
) -> tuple[list[Row], dict[str, Level]]:
    """The rows, each under the label of its level; and those levels but the bases."""
    if (axis := request.columns.get("vary")) is None:
        if request.base is not None:
            raise InputError("--base is a value of the column that --vary names; give that too")
        tasks = {row.task for row in rows}
        return rows, {k: v for k, v in sheet.levels.items() if {k, v.base} <= tasks}
    if sheet.levels:
        raise InputError(f"{sheet.source} was written by export with its levels; leave out --vary")
    values: dict[str, set[Value]] = defaultdict(set)
    for row in rows:
        assert row.level is not None
        values[row.task].add(row.level)
    if not 1 < (most := max(map(len, values.values()))) <= MAX_LEVELS:
        raise InputError(
            f"--vary: a task axis has from 2 to {MAX_LEVELS} levels, and column {axis!r} gives "
            f"a task at most {most:,}. A hyperparameter goes with --param"
        )
    _refuse_stray_text(sheet, rows, axis, request.base)
    levels: dict[str, Level] = {}
    labels: dict[tuple[str, Value | None], str] = {}
    for task, own in values.items():
        ordered = sorted(own, key=lambda value: (isinstance(value, str), value))
        base = _base(sheet, task, axis, ordered, request.base)
        for value in ordered:
            label = labels[task, value] = task if value == base else level_label(task, axis, value)
            if value != base:
                if label in values or label in levels:
                    raise InputError(f"--vary: two tasks would be labelled {label!r}; rename one")
                levels[label] = Level(base=task, axis=axis, value=value, base_value=base)
    return [row._replace(task=labels[row.task, row.level]) for row in rows], levels


def _refuse_stray_text(sheet: Sheet, rows: list[Row], axis: str, base: str | None) -> None:
    """One slip, or a row of totals, would take the order from the axis and move its middle."""
    numeric = {row.task for row in rows if isinstance(row.level, float)}
    for row in rows:
        if row.task in numeric and isinstance(row.level, str) and row.level != base:
            raise InputError(
                f"{sheet.at(row.position)}: the {axis} {row.level!r} is not a number, as others "
                "are. Mend or remove the row; or, if it is a level, name it with --base"
            )


def _base(sheet: Sheet, task: str, axis: str, values: list[Value], asked: str | None) -> Value:
    if asked is None:
        middle = values[(len(values) - 1) // 2]
        sheet.notes.append(
            f"The base of {task!r} is its middle level, {axis}={spelled(middle)} (--base)."
        )
        return middle
    wanted = Notation().setting(asked.strip())
    near = [value for value in values if value == wanted] or [
        value
        for value in values
        # As a float32 copy of it is.
        if isinstance(value, float) and isinstance(wanted, float)
        if math.isclose(value, wanted, rel_tol=1e-7)
    ]
    if len(near) != 1:
        raise InputError(
            f"--base: {task!r} has no {axis} of {asked}; its levels are "
            f"{listing(map(spelled, values), 20)}"
        )
    return near[0]
