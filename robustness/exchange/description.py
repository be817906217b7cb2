"""The study that an imported store's `study.json` describes."""

import math
from collections import defaultdict
from collections.abc import Iterable

from robustness.errors import InputError
from robustness.exchange.columns import Columns
from robustness.exchange.defaults import read_defaults
from robustness.exchange.request import ImportOptions
from robustness.exchange.rows import Row
from robustness.exchange.sheet import Sheet
from robustness.study.levels import spelled
from robustness.study.resolved import CONFIRM, Level, Method, Metric, Study, Task, digest

_FLAGS = {"max": "--maximize", "min": "--minimize"}


def describe(
    sheet: Sheet,
    columns: Columns,
    rows: list[Row],
    levels: dict[str, Level],
    request: ImportOptions,
) -> Study:
    by_task: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_task[row.task].append(row)
    tasks = {}
    for label, own in by_task.items():
        # As the source labels it.
        task = levels[label].base if label in levels and label not in sheet.scores else label
        score, metric = _score(sheet, columns, task, request)
        if metric.log and metric.floor is None:
            _refuse_nonpositive(sheet, own)
        # Nothing but its rows says what an imported task was. With their digest as its data, two
        # sweeps that share a label by chance are never analyzed as one.
        data = (
            {"experiment": request.experiment}
            if request.experiment
            else {"imported rows": _fingerprint(own, columns.params)}
        )
        settings = {"score": score, **metric.model_dump(exclude={"label"})}
        if (value := own[0].level) is not None:
            # Or two imports of one `--experiment` would pool bases that are different levels.
            settings["level"] = f"{request.columns['vary']}={spelled(value)}"
        tasks[label] = Task(
            workload="imported",
            settings=settings,
            data=data,
            score=score,
            metrics={score: metric},
            scorer=sheet.scorers.get(task),
            level=levels.get(label),
        )
    defaults = read_defaults(request.defaults, columns, rows)
    labels = dict.fromkeys(row.optimizer for row in rows)
    return Study(
        name=sheet.name,
        seeds=sorted({row.seed for row in rows if sheet.samplers.get(row.position) != CONFIRM}),
        tasks=tasks,
        optimizers={label: Method(use=label, defaults=defaults.get(label, {})) for label in labels},
    )


def _score(sheet: Sheet, columns: Columns, task: str, request: ImportOptions) -> tuple[str, Metric]:
    column = columns.roles["score"]
    name, metric = column, Metric(label=column, direction=sheet.directions.get(column))
    if column == sheet.roles.get("score") and sheet.scores:
        if columns.roles.get("task") != sheet.roles["task"]:
            raise InputError(f"{sheet.source} was written by export; leave its tasks as they are")
        name, metric = sheet.scores[task]
    direction = request.direction or metric.direction
    if direction is None:
        raise InputError(f"say whether a good {name!r} is high (--maximize) or low (--minimize)")
    if metric.direction not in (None, direction):
        raise InputError(
            f"{_FLAGS[direction]} contradicts {sheet.source}, which records the opposite "
            f"direction for {name!r}; leave the flag out"
        )
    log = request.log or metric.log
    if request.floor is not None and not (log and 0 < request.floor < math.inf):
        raise InputError("--floor goes with --log, and is a positive number such as 1e-8")
    floor = request.floor or metric.floor
    return name, metric.model_copy(update={"direction": direction, "log": log, "floor": floor})


def _refuse_nonpositive(sheet: Sheet, rows: list[Row]) -> None:
    for row in rows:
        for score in (row.outcome.score, row.initial_score):
            if score is not None and score <= 0:
                raise InputError(
                    f"{sheet.at(row.position)}: the score {score:g} has no logarithm; leave out "
                    "--log, or raise small scores to a floor, as with --floor 1e-8"
                )


def _fingerprint(rows: list[Row], names: Iterable[str]) -> str:
    """The same for the same results, in whatever format and order they were saved."""
    order = sorted((name, index) for index, name in enumerate(names))
    lines = (
        (
            row.optimizer,
            [(name, row.cell[index]) for name, index in order if row.cell[index] is not None],
            row.seed,
            row.outcome[:2],
            row.initial_score,
        )
        for row in rows
    )
    return digest(*sorted(digest(repr(line)) for line in lines))
