"""One optimizer's entry in a study file: which method it uses, and its grids."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import PositiveInt

from robustness.errors import InputError, unknown
from robustness.study.axes import Axis, Listed, Range, axis
from robustness.study.descriptions import (
    Catalog,
    Choice,
    Interval,
    OptimizerDescription,
    StrictModel,
)
from robustness.study.levels import base_of, with_levels
from robustness.study.rate_names import Given, given_axes
from robustness.study.refinement import NEEDS_Y, RefineKeys, begin
from robustness.study.resolved import (
    RATES,
    Block,
    Method,
    Params,
    Search,
    Span,
    Task,
    canonical,
    concerns_y,
    digest,
)
from robustness.study.values import mapping, rounded, typed, validated

RESERVED = ("use", "tasks", "search", "refine")
_RATE = Interval(0)
# A fast step holds all of y's steps, one after another.
_Y_STEPS = Interval(1, 100)
_LIKE_A_RATE = re.compile(
    r"^(rate|step)$|(^|_)(lr|eta|learn(ing)?_?rate|step_?(size|length))s?(\d|_|$)", re.IGNORECASE
)


class SearchKeys(StrictModel):
    sampler: Literal["tpe", "sobol", "random"] = "tpe"
    trials: PositiveInt
    batch: PositiveInt = 8
    """How many cells TPE proposes before it sees their scores."""


@dataclass(frozen=True)
class GridDefinition:
    """One block of an optimizer's entry, not yet expanded."""

    optimizer: str
    tasks: list[str]
    axes: dict[str, Axis]
    sampled: SearchKeys | None = None
    refined: RefineKeys | None = None
    implied: Params = field(default_factory=dict)
    """The values of `axes` that a cell leaves out."""

    def search(self, task: str) -> Search:
        assert self.sampled is not None
        space: dict[str, Span | list[Any]] = {
            name: Span(low=axis.low, high=axis.high, log=axis.log, whole=axis.kind is int)
            if isinstance(axis, Range)
            else axis.values()
            for name, axis in self.axes.items()
        }
        space, implied = self._stated(space)
        return Search(
            task=task, optimizer=self.optimizer, space=space, implied=implied, **dict(self.sampled)
        )

    def _stated(self, axes: dict[str, Any]) -> tuple[dict[str, Any], Params]:
        """Without the axes that no cell has, and what is implied among the rest."""
        unused = {name for name, value in self.implied.items() if axes[name] == [value]}
        return (
            {name: values for name, values in axes.items() if name not in unused},
            {name: value for name, value in self.implied.items() if name not in unused},
        )

    def shape(self) -> str:
        if self.sampled:
            return f"{self.sampled.trials:,} suggestions"
        sizes = {name: axis.count() for name, axis in self.axes.items()}
        return " × ".join(f"{n:,} {name}" for name, n in sizes.items() if n > 1) or "1 cell"

    def count(self) -> int:
        if self.sampled:
            return self.sampled.trials
        return math.prod(axis.count() for axis in self.axes.values())

    def block(self, task: str, defaults: Params, is_level: bool) -> Block:
        axes, implied = self._stated({name: axis.values() for name, axis in self.axes.items()})
        refine = begin(self.refined, axes, defaults, is_level) if self.refined else None
        return Block(task=task, optimizer=self.optimizer, axes=axes, refine=refine, implied=implied)

    def can_refine(self) -> bool:
        """Only a range has an even spacing, which is what says how much a cell stands for."""
        rates = [self.axes.get(name) for name in RATES]
        return not self.sampled and all(isinstance(r, Range) and (r.num or 0) > 2 for r in rates)

    def by_kind_of_task(
        self, without_y: Collection[str], defaults: Params
    ) -> list["GridDefinition"]:
        """The tasks without y get a grid with no λ, and with all else about y at its default."""
        axes = {
            name: Listed([defaults[name]]) if concerns_y(name, defaults[name]) else axis
            for name, axis in self.axes.items()
            if name != "lambda"
        }
        parts = [
            replace(self, tasks=[task for task in self.tasks if task not in without_y]),
            replace(self, tasks=[t for t in self.tasks if t in without_y], axes=axes, refined=None),
        ]
        return [part for part in parts if part.tasks]


@dataclass(frozen=True)
class OptimizerEntry:
    """An optimizer's entry, with its method found and its axes still unread."""

    label: str
    use: Any
    description: OptimizerDescription
    blocks: dict[str, dict[str, Any]]
    """By their places in the study file."""

    @property
    def has_own_lr(self) -> bool:
        return "lr" in self.description.defaults

    @property
    def has_own_y_steps(self) -> bool:
        return "y_steps" in self.description.defaults and not self.description.takes_y_steps


class TaskNames:
    """A task that `--only` leaves out is not read. It is taken to have a y, and any level."""

    def __init__(self, written: list[str], read: Mapping[str, Task]) -> None:
        self.written, self._read = written, read
        self.all = with_levels(written, read)
        self.without_y = [label for label, task in read.items() if not task.has_y]

    def meant(self, content: Any, where: str) -> list[str]:
        """By a block's `tasks`."""
        names = content if isinstance(content, list) and content else [content]
        unread = [label for label in self.written if label not in self._read]
        for name in names:
            if name not in self.all and not (isinstance(name, str) and base_of(name, unread)):
                raise InputError(f"{where}: {unknown('task', str(name), self.all)}")
        return with_levels(names, self._read)


def rates_among(names: Iterable[str]) -> list[str]:
    """γ, λ and what else is named like a learning rate, such as `step_size` or `base_lr`."""
    return [name for name in names if name in RATES or _LIKE_A_RATE.search(name)]


def read_refine(content: Any, where: str) -> RefineKeys | None:
    if isinstance(content, str | bool):
        return RefineKeys() if typed(content, bool, where) else None
    return validated(RefineKeys, content, where)


def read_entry(label: str, content: Any, catalog: Catalog) -> OptimizerEntry:
    where = f"optimizers.{label}"
    if isinstance(content, list):
        blocks = {f"{where}[{i}]": mapping(b, f"{where}[{i}]") for i, b in enumerate(content)}
    else:
        blocks = {where: mapping(content, where)}
    if not blocks:
        raise InputError(f"{where}: the list is empty; leave it out to use the grid")
    uses = [block.pop("use") for block in blocks.values() if "use" in block] or [label]
    if any(use != uses[0] for use in uses):
        raise InputError(f"{where}: its blocks `use` different methods; give each its own label")
    try:
        description = catalog.optimizer(label, uses[0])
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    if description.completed:
        description = description.completed(blocks)
    return OptimizerEntry(label, uses[0], description, blocks)


def read_grids(
    entry: OptimizerEntry,
    shared: dict[str, Given],
    tasks: TaskNames,
    refine: RefineKeys | None,
) -> tuple[Method, list[GridDefinition]]:
    """`shared` and `refine` are the study's own, for the blocks that say nothing else."""
    label, description, where = entry.label, entry.description, f"optimizers.{entry.label}"
    defaults = {
        name: rounded(value) if value is not None and _type(description, name) is float else value
        for name, value in description.defaults.items()
    }
    implied = {k: v for k, v in description.hyperparameters().items() if k not in defaults}
    settable = defaults | implied
    grids, without_y = [], tasks.without_y
    for place, block in entry.blocks.items():
        own_tasks = tasks.meant(block.get("tasks", tasks.written), f"{place}.tasks")
        sampled = None
        if "search" in block:
            sampled = validated(SearchKeys, block["search"], f"{place}.search")
        asked = "refine" in block
        refined = read_refine(block["refine"], f"{place}.refine") if asked else refine
        own = given_axes(block, place, lr_is_gamma=not entry.has_own_lr)
        for name in sorted(own.keys() - {*settable, *RESERVED}):
            if name in RATES and defaults.keys().isdisjoint(RATES):
                raise InputError(f"{own[name].where}: {label} has no rate to set; leave this out")
            if name == "groups":
                raise InputError(
                    f"{own[name].where}: only a torch.optim.Optimizer class has groups, and "
                    f"{label} steps whole vectors; `use` one, such as torch.optim:Adam"
                )
            if name == "y_steps":
                raise InputError(
                    f"{own[name].where}: the `step` of {label} would ignore this; leave it out. A "
                    "class of your own whose `step` follows it, or calls one that does, says so "
                    "with `takes_y_steps = True`"
                )
            raise InputError(f"{own[name].where}: {unknown('key', name, [*settable, *RESERVED])}")
        if "lambda" in own:
            refuse_idle_lambda(own["lambda"], own_tasks, without_y)
        given = shared | own
        axes = {
            name: _axis(given[name], name, description, label) if name in given else Listed([value])
            for name, value in settable.items()
        }
        grid = GridDefinition(label, own_tasks, axes, sampled, implied=implied)
        if asked and refined and set(own_tasks) <= set(without_y):
            raise InputError(f"{place}.refine: {NEEDS_Y}")
        if asked and refined and not grid.can_refine():
            raise InputError(
                f"{place}.refine: needs a grid whose gamma and lambda are both ranges of three "
                "values or more, such as {log: [1e-4, 1e2], num: 33}"
            )
        grids.append(replace(grid, refined=refined) if grid.can_refine() else grid)
    # Of the block as it is written, so that another task in the study changes no trial's identity.
    sampling = _sampling(grids, where)
    grids = [part for grid in grids for part in grid.by_kind_of_task(without_y, settable)]
    _check_refined(grids, where)
    _check_searches(grids, where, without_y)
    use = getattr(entry.use, "__name__", entry.use)
    return Method(use=use, code=description.code, defaults=defaults, sampling=sampling), grids


def refuse_idle_lambda(given: Given, tasks: list[str], without_y: Collection[str]) -> None:
    if set(tasks) <= set(without_y):
        raise InputError(
            f"{given.where}: this is the rate of y, and there is no y in {', '.join(tasks)}; leave "
            "it out. The rate of a minimization is `lr`"
        )


def _check_refined(grids: list[GridDefinition], where: str) -> None:
    for task in dict.fromkeys(task for grid in grids if grid.refined for task in grid.tasks):
        if sum(task in grid.tasks for grid in grids) > 1:
            raise InputError(
                f"{where}: a refined grid must be the only block for the task {task!r}; give the "
                "others their own label, or write `refine: false` in each"
            )


def _sampling(grids: list[GridDefinition], where: str) -> str:
    if not any(grid.sampled for grid in grids):
        return ""
    if len(grids) > 1:
        raise InputError(f"{where}: a search is one block; give each search or grid its own label")
    # More trials carry a search on. Any other change makes it another search.
    return digest(canonical(grids[0].search("").model_dump(exclude={"trials", "implied"})))


def _check_searches(grids: list[GridDefinition], where: str, without_y: Collection[str]) -> None:
    for grid in (grid for grid in grids if grid.sampled):
        spans = [span for span in grid.search("").space.values() if isinstance(span, Span)]
        if not any(span.low < span.high and not span.whole for span in spans):
            task = grid.tasks[0]
            example = f"for {task}, such as lr" if task in without_y else "such as gamma"
            raise InputError(f"{where}.search: needs a range, {example}: {{log: [1e-4, 1e2]}}")


def _type(description: OptimizerDescription, name: str) -> type:
    if name in ("gamma", "lambda", "beta"):
        return float
    return description.types.get(name, type(description.hyperparameters()[name]))


def _axis(given: Given, name: str, description: OptimizerDescription, label: str) -> Axis:
    content, where = given
    result = axis(content, _type(description, name), description.hyperparameters()[name], where)
    usual = dict.fromkeys(RATES, _RATE)
    if description.takes_y_steps:
        usual["y_steps"] = _Y_STEPS
    limit = description.limits.get(name, usual.get(name))
    for value in result.extremes():
        # Values are rounded, so the bound must be too: 1/3 is not below 1/3.
        if limit is not None and value is not None and value not in _rounded(limit):
            raise InputError(f"{where}: {value} is not allowed; for {label} it must be {limit}")
    return result


def _rounded(limit: Interval | Choice) -> Interval | Choice:
    if isinstance(limit, Choice):
        return limit
    return Interval(rounded(limit.low), rounded(limit.high), limit.ends)


# As the first release named it.
Grid = GridDefinition
