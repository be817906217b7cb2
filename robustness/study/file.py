"""The study file: its keys, their checks, and the resolved study that they describe."""

import logging
import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from robustness.errors import InputError, unknown
from robustness.study.analysis import check_window, read_analysis
from robustness.study.descriptions import Catalog, StrictModel
from robustness.study.grids import (
    GridDefinition,
    OptimizerEntry,
    TaskNames,
    read_entry,
    read_grids,
    read_refine,
    refuse_idle_lambda,
)
from robustness.study.levels import base_of, with_levels
from robustness.study.names import read_names
from robustness.study.order import LabelOrder
from robustness.study.rate_names import given_axes, refuse_idle_override
from robustness.study.reading import Document
from robustness.study.refinement import NEEDS_Y
from robustness.study.resolved import MAX_TRIALS, RATES, Method, Study
from robustness.study.seeds import read_seeds
from robustness.study.tasks import TaskEntry, read_task
from robustness.study.values import mapping, validated

logger = logging.getLogger(__name__)


class Resources(StrictModel):
    """How packs are run. Nothing here is part of a trial's identity."""

    gpus_per_pack: Annotated[float, Field(ge=0, le=1)] | None = None
    """By default 1 where the cluster has GPUs, and otherwise 0."""
    cpus_per_pack: PositiveInt = 1
    pack_size: PositiveInt | Literal["auto"] = "auto"
    step: Literal["auto", "plain", "recorded", "compiled", "cuda-graph"] = "auto"
    compile: bool | Literal["auto"] = "auto"
    """`true` is `step: compiled`, and `false` is `step: auto` without that one."""
    checkpoint_seconds: PositiveFloat = 600
    store_patience_seconds: PositiveFloat = 300
    """How long a worker keeps trying to write its results before the run stops."""
    stall_seconds: PositiveFloat | None = None
    """How long a step or a scoring may take. By default it follows from their measured times."""
    failures_to_stop: PositiveInt = 16
    """An optimizer with no result on a task is given up there after so many failed trials."""

    @field_validator("gpus_per_pack")
    @classmethod
    def _ray_can_book(cls, share: float | None) -> float | None:
        if share and share < 1e-4:
            raise ValueError("Ray books no less than 0.0001 of a GPU")
        return share

    @model_validator(mode="after")
    def _one_step(self) -> Self:
        if "auto" not in (self.step, self.compile) and self.compile != (self.step == "compiled"):
            raise ValueError(
                f"`step: {self.step}` and `compile: {str(self.compile).lower()}` disagree; "
                "leave `compile` out"
            )
        return self


class _StudyKeys(StrictModel):
    name: str | None = None
    seeds: Any = 3
    tasks: Any
    grid: Any = None
    refine: Any = False
    optimizers: Any
    names: Any = None
    resources: Any = None
    analysis: Any = None


class StudyFile(NamedTuple):
    """A checked study, before its data is loaded."""

    study: Study
    entries: dict[str, TaskEntry]
    resources: Resources
    order: LabelOrder


def resolve(document: Document, catalog: Catalog, only: Collection[str] = ()) -> StudyFile:
    """`only` holds labels. A kind of label that it names none of is kept whole."""
    keys = validated(_StudyKeys, document.content, "")
    resources = validated(Resources, keys.resources, "resources")
    seeds = read_seeds(keys.seeds)
    task_keys, optimizer_keys = (
        entries(keys.tasks, "tasks"),
        entries(keys.optimizers, "optimizers"),
    )

    analysis = read_analysis(keys.analysis, optimizer_keys)
    read = _read_tasks(task_keys, optimizer_keys, only, document.folder, catalog)
    known = {label: entry.task for label, entry in read.items()}
    for label in only:
        if label not in (labels := {*task_keys, *known, *optimizer_keys}):
            raise InputError(f"--only: {unknown('task or optimizer', label, labels)}")
    trained = set(with_levels([label for label in only if label in known], known)) or set(known)
    # A level means nothing without its base, so a store has the base's record, and checks it.
    bases = {task.level.base for label, task in known.items() if task.level and label in trained}
    tasks = {label: task for label, task in known.items() if label in trained | bases}

    names = TaskNames(list(task_keys), known)
    methods, grids = _optimizers(keys, optimizer_keys, names, catalog, only)
    grids = [replace(grid, tasks=[t for t in grid.tasks if t in trained]) for grid in grids]
    grids = [_refined_at(grid, analysis.good) for grid in grids if grid.tasks]
    _check_size(grids, len(seeds))
    crossed = [(task, grid) for task in tasks for grid in grids if task in grid.tasks]
    if not crossed:
        raise InputError("--only: the study crosses none of these optimizers with these tasks")
    study = Study(
        name=keys.name or document.name,
        seeds=list(seeds),
        tasks=tasks,
        optimizers=methods,
        names=read_names(keys.names, task_keys, optimizer_keys),
        blocks=[
            grid.block(task, methods[grid.optimizer].defaults, tasks[task].level is not None)
            for task, grid in crossed
            if not grid.sampled
        ],
        searches=[grid.search(task) for task, grid in crossed if grid.sampled],
        analysis=analysis,
    )
    if not only:
        check_window(study)
    order = LabelOrder([*task_keys, *known], [*optimizer_keys])
    return StudyFile(study, {label: read[label] for label in tasks}, resources, order)


def _refined_at(grid: GridDefinition, good: float | None) -> GridDefinition:
    """Unless told otherwise, refinement follows the border that the report will draw."""
    if good is None or not grid.refined or "good" in grid.refined.model_fields_set:
        return grid
    return replace(grid, refined=grid.refined.model_copy(update={"good": good}))


def _read_tasks(
    contents: dict[str, Any],
    optimizers: Collection[str],
    only: Collection[str],
    folder: Path,
    catalog: Catalog,
) -> dict[str, TaskEntry]:
    """The tasks that `only` needs, with all their levels."""
    needed = {base_of(label, contents) for label in only if label not in optimizers} | set(only)
    found: dict[str, TaskEntry] = {}
    for base, content in _chosen(contents, needed).items():
        for label, entry in read_task(base, content, folder, catalog).items():
            if label != base and (base_of(label, contents) != base or label in optimizers):
                raise InputError(
                    f"tasks.{base}.vary: its level {label!r} would be mistaken for another task "
                    "or optimizer of the study; give that another label"
                )
            found[label] = entry
    return found


def _optimizers(
    keys: _StudyKeys,
    contents: dict[str, Any],
    tasks: TaskNames,
    catalog: Catalog,
    only: Collection[str],
) -> tuple[dict[str, Method], list[GridDefinition]]:
    axes = mapping(keys.grid, "grid")
    refine = read_refine(keys.refine, "refine")
    chosen = [read_entry(*item, catalog) for item in _chosen(contents, only).items()]
    known = {entry.label: entry for entry in chosen}
    # What `grid.lr` and `grid.y_steps` mean must not depend on `only`.
    for label in contents.keys() - known.keys() if axes.keys() & {"lr", "y_steps"} else ():
        with suppress(InputError):
            known[label] = read_entry(label, contents[label], catalog)
    lr_is_gamma = not any(entry.has_own_lr for entry in known.values())
    if lr_is_gamma and len(known) == len(contents):
        refuse_idle_override(axes, [b for entry in known.values() for b in entry.blocks.values()])
    shared = given_axes(axes, "grid", lr_is_gamma)
    if "lambda" in shared:
        refuse_idle_lambda(shared["lambda"], tasks.all, tasks.without_y)
    if refine and set(tasks.without_y) == set(tasks.all):
        raise InputError(f"refine: {NEEDS_Y}")

    spared = _spared_y_steps(known) if "y_steps" in shared else []
    methods, grids = {}, []
    for entry in chosen:
        its = {k: v for k, v in shared.items() if k != "y_steps" or entry.label not in spared}
        methods[entry.label], own = read_grids(entry, its, tasks, refine)
        grids += own
    if len(chosen) == len(contents):
        names = {*RATES, *(name for grid in grids for name in grid.axes)}
        for name in sorted(shared.keys() - names):
            raise InputError(f"grid.{name}: {unknown('hyperparameter', name, {*names, 'lr'})}")
        if refine and not any(grid.can_refine() for grid in grids):
            raise InputError(
                "refine: no optimizer has a grid whose gamma and lambda are both ranges of three "
                "values or more, such as {log: [1e-4, 1e2], num: 33}"
            )
    return methods, grids


def _spared_y_steps(known: dict[str, OptimizerEntry]) -> list[str]:
    """Those that `grid.y_steps` passes over. In a study that is older than the built-in key, it
    is meant for a class's own."""
    owners = sorted(label for label, entry in known.items() if entry.has_own_y_steps)
    others = sorted(label for label, entry in known.items() if entry.description.takes_y_steps)
    if not (owners and others):
        return []
    logger.warning(
        "grid.y_steps goes only to %s, whose own hyperparameter it is. For %s to take several "
        "steps of y, set `y_steps` in each entry",
        ", ".join(owners),
        ", ".join(others),
    )
    return others


def _chosen(labelled: dict[str, Any], only: Collection[str | None]) -> dict[str, Any]:
    return {label: entry for label, entry in labelled.items() if label in only} or labelled


def entries(content: Any, where: str) -> dict[str, Any]:
    if isinstance(content, list) and all(isinstance(name, str) for name in content):
        content = dict.fromkeys(content)
    if not (found := mapping(content, where)):
        raise InputError(f"{where}: name at least one; `robustness list` shows what is installed")
    return found


def _check_size(grids: list[GridDefinition], seeds: int) -> None:
    sizes = [grid.count() * len(grid.tasks) * seeds for grid in grids]
    if sum(sizes) > MAX_TRIALS:
        largest = grids[sizes.index(max(sizes))]
        total = f"{sum(sizes):,}" if sum(sizes) < 10**15 else f"10^{math.log10(sum(sizes)):.0f}"
        raise InputError(
            f"the study has {total} trials, and the limit is {MAX_TRIALS:,}. Most come from "
            f"optimizers.{largest.optimizer} ({largest.shape()} × {seeds:,} seeds); "
            "shorten its axes, or split the study"
        )
