"""A study with every default filled in: what `study.json` keeps and analysis reads."""

import hashlib
import itertools
import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, FiniteFloat

Params = dict[str, Any]
MAX_TRIALS = 5_000_000
RATES = ("gamma", "lambda")
IMPLIED: Params = {"y_steps": 1}
"""Hyperparameters that are newer than the first stores. A cell leaves one out at this value, so
that its trials keep their ids; but not where it is among the optimizer's `defaults`."""
REFINE = "refine"
"""The `sampler` of a trial that the refinement of a grid asked for."""
CONFIRM = "confirm"
"""The `sampler` of a trial on a fresh seed, which serves only to confirm a claim."""
EVEN_SAMPLERS = ("sobol", "random")
"""The samplers that never look at a score. Any other crowds its trials where scores are good."""
_ORDERS = ("simultaneous", "alternating")


def canonical(value: Any) -> str:
    """JSON that is the same text for the same value."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def concerns_y(name: str, default: Any) -> bool:
    """Whether a hyperparameter is idle where there is no y. A plug-in may have its own `order`."""
    return name in ("lambda", "y_steps") or (name == "order" and default in _ORDERS)


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:24]


def without(cell: Params, implied: Params) -> Params:
    """The cell as a trial has it."""
    if not implied:
        return cell
    return {name: value for name, value in cell.items() if (name, value) not in implied.items()}


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Metric(Record):
    """Something a task measures, for a workload's `metrics`.

    Args:
        label: What figures and tables call it.
        direction: "max" or "min", whichever is better. One with none is a diagnostic, never a
            score.
        log: Whether analysis takes its logarithm, so that its means are geometric.
        floor: Analysis raises smaller values to this before it takes logarithms.
        bounds: The least and the most that it can be. An interval of the score is cut to these.

    Raises:
        pydantic.ValidationError: An argument is not of its type.

    Example:
        >>> auc = robustness.Metric(label="test AUC", direction="max", bounds=(0, 1))
        >>> auc.bounds, auc.log
        ((0.0, 1.0), False)
    """

    label: str
    direction: Literal["max", "min"] | None = None
    log: bool = False
    floor: float | None = None
    bounds: tuple[FiniteFloat, FiniteFloat] | None = None


class Level(Record):
    """What makes a task a level of another: the one setting that differs from its base's."""

    base: str
    """The base's label."""
    axis: str
    value: Any
    base_value: Any
    shares_packs: bool = False
    """Whether its trials train in its base's packs, each with its own `loss_scale`."""


class Task(Record):
    """A workload with its settings. `data` and `steps` are known once the data is loaded."""

    workload: str
    code: str = ""
    settings: Params = {}
    """The settings that decide results."""
    incidental: Params = {}
    """The settings that identity leaves out, such as `path` and `eval_every`."""
    data: dict[str, str] = {}
    steps: int | None = None
    has_y: bool = True
    """False for ordinary minimization. It follows from `code`, so is no part of identity."""
    score: str
    metrics: dict[str, Metric]
    scorer: str | None = None
    """What judges the samples of a generative task; figures name it."""
    two_losses: bool = False
    """Whether x takes a loss of its own on the draw that it shares with y. No part of identity,
    and missing in the first release's stores."""
    level: Level | None = None
    """None on a base. No part of identity."""

    def differences(self, other: "Task") -> list[str]:
        """What makes `other` a different experiment, in words. Empty if nothing does."""
        found = [
            f"{key} was {self.settings.get(key)!r} and is now {other.settings.get(key)!r}"
            for key in sorted(self.settings.keys() | other.settings.keys())
            if self.settings.get(key) != other.settings.get(key)
        ]
        if self.code != other.code:
            found.insert(0, f"its workload was {self.code} and is now {other.code}")
        if not found and self.data != other.data:
            keys = sorted({key for key, _ in self.data.items() ^ other.data.items()})
            found.append(f"its data changed ({', '.join(keys)})")
        return found


class Method(Record):
    """An optimizer under one label."""

    use: str
    code: str = ""
    """A built-in's name and revision, or a digest of a user's source."""
    defaults: Params = {}
    sampling: str = ""
    """A digest of how its searches propose cells. Empty for grids."""
    optional_pass: bool | None = None
    """Whether a torch.optim class gets a second pass that it could step without. No part of
    identity. The first release gave none, and its stores have None."""

    def lacked_pass_of(self, other: "Method") -> str:
        """In words, if its rows were trained without the second pass that `other` gets."""
        if self.optional_pass is None and other.optional_pass:
            return "an earlier release called its `step` without the closure that it now gets"
        return ""

    def implied(self, names: Collection[str]) -> Params:
        """What its cells mean by leaving out one of these names. An import's mean nothing."""
        unlisted = IMPLIED.keys() - self.defaults.keys() if self.code else ()
        return {name: IMPLIED[name] for name in unlisted if name in names}


class Refinement(Record):
    """Which cells of a fine grid are trained. The others are inferred from them."""

    stride: int
    good: float
    """The quality whose border it follows."""
    reference: list[str] | None = None
    """The optimizers that set s*; all of them if None."""
    chosen: list[int]
    """The cells chosen so far, by their places in the full grid."""
    settled: bool = False
    """Whether the last round is over."""
    one_best_cell: bool = True
    """Whether its s* is that of one cell. The first release's stores lack this key."""


class Block(Record):
    """A grid for one task and optimizer. `axes` lists every hyperparameter, fixed or not."""

    task: str
    optimizer: str
    axes: dict[str, list[Any]]
    refine: Refinement | None = None
    implied: Params = {}
    """The values of `axes` that a cell leaves out."""

    def count(self) -> int:
        return len(self.refine.chosen) if self.refine else self.full_count()

    def full_count(self) -> int:
        return math.prod(map(len, self.axes.values()))

    def cells(self) -> Iterator[Params]:
        """Those that are to be trained."""
        if not self.refine:
            return self.full_grid()
        chosen = set(self.refine.chosen)
        return (cell for place, cell in enumerate(self.full_grid()) if place in chosen)

    def ends(self) -> list[Params]:
        """The first value of every axis, and the last."""
        return [{name: values[end] for name, values in self.axes.items()} for end in (0, -1)]

    def full_grid(self) -> Iterator[Params]:
        for values in itertools.product(*self.axes.values()):
            yield without(dict(zip(self.axes, values, strict=True)), self.implied)

    def with_refinement(self, **update: Any) -> "Block":
        refine = self.refine and self.refine.model_copy(update=update)
        return self.model_copy(update={"refine": refine})


class Span(Record):
    """A continuous range of a hyperparameter."""

    low: float
    high: float
    log: bool = False
    whole: bool = False


class Search(Record):
    """`trials` cells for each seed, proposed by a sampler `batch` at a time."""

    task: str
    optimizer: str
    sampler: Literal["tpe", "sobol", "random"]
    trials: int
    batch: int
    space: dict[str, Span | list[Any]]
    implied: Params = {}
    """The values of `space` that a cell leaves out."""


class Trial(NamedTuple):
    trial_id: str
    task: str
    optimizer: str
    seed: int
    params: Params
    sampler: str | None = None
    suggestion: int | None = None


Status = Literal["ok", "diverged", "failed"]


@dataclass
class Result:
    """What came of one trial."""

    status: Status
    score: float | None = None
    initial_score: float | None = None
    steps_done: int | None = None
    grad_evals: float | None = None
    seconds: float | None = None
    device: str | None = None
    pack_size: int | None = None
    error: str | None = None
    points: list[tuple[int, str, float]] = field(default_factory=list)
    """Each evaluation, as (step, metric, value)."""
    png: bytes | None = None
    """A sheet of samples from a generative task."""
    divergence: str | None = None
    """What left the finite numbers first: gradient, state, x, y or metric."""


def trial_ids(lineage: str, params: Mapping[str, Any], seeds: Iterable[int]) -> list[str]:
    cell = canonical(params)
    return [digest(lineage, cell, str(seed)) for seed in seeds]


def trial_id(lineage: str, params: Mapping[str, Any], seed: int) -> str:
    return trial_ids(lineage, params, [seed])[0]


class Analysis(Record):
    """What `analyze` is asked where no flag says otherwise. No part of identity."""

    subject: str | None = None
    rivals: list[str] | None = None
    good: float | None = None
    best_cells: int | None = None
    window: dict[str, tuple[float, float]] | None = None


class Study(Record):
    """`seeds`, `blocks` and `searches` are the plan. A store may hold an earlier plan's trials."""

    name: str
    seeds: list[int] = []
    tasks: dict[str, Task]
    optimizers: dict[str, Method]
    blocks: list[Block] = []
    searches: list[Search] = []
    analysis: Analysis = Analysis()
    names: dict[str, str] = {}
    """What figures and tables call a label. No part of identity."""

    def pairs(self) -> list[tuple[str, str]]:
        """The (task, optimizer) pairs that have a grid, in the order of the study file."""
        return list(dict.fromkeys((block.task, block.optimizer) for block in self.blocks))

    def cells(self, task: str, optimizer: str) -> list[Params]:
        """The union of this pair's blocks."""
        blocks = [b for b in self.blocks if (b.task, b.optimizer) == (task, optimizer)]
        if len(blocks) == 1:
            return list(blocks[0].cells())
        return list({canonical(cell): cell for b in blocks for cell in b.cells()}.values())

    def sizes(self) -> dict[tuple[str, str], int]:
        """How many trials are planned for each task and optimizer; so far, where it refines."""
        cells = {(s.task, s.optimizer): s.trials for s in self.searches}
        for pair in self.pairs():
            blocks = [block for block in self.blocks if (block.task, block.optimizer) == pair]
            cells[pair] = blocks[0].count() if len(blocks) == 1 else len(self.cells(*pair))
        order = itertools.product(self.tasks, self.optimizers)
        return {pair: cells[pair] * len(self.seeds) for pair in order if pair in cells}

    def unrefined(self) -> "Study":
        """With every cell of each refined grid."""
        blocks = [block.model_copy(update={"refine": None}) for block in self.blocks]
        return self.model_copy(update={"blocks": blocks})

    def hosts(self) -> dict[str, str]:
        """For each task, the one whose packs and steps its trials train in."""
        return {
            label: task.level.base if task.level and task.level.shares_packs else label
            for label, task in self.tasks.items()
        }

    def lineage(self, task: str, optimizer: str) -> str:
        """The part of identity that all trials of one task and optimizer share."""
        record = self.tasks[task]
        return digest(
            task,
            record.code,
            canonical(record.settings),
            canonical(record.data),
            optimizer,
            self.optimizers[optimizer].code,
            self.optimizers[optimizer].sampling,
        )

    def trials(self) -> Iterator[Trial]:
        """Every trial of the grids, once."""
        refined = {(block.task, block.optimizer) for block in self.blocks if block.refine}
        for task, optimizer in self.pairs():
            lineage = self.lineage(task, optimizer)
            sampler = REFINE if (task, optimizer) in refined else None
            for cell in self.cells(task, optimizer):
                for seed, name in zip(
                    self.seeds, trial_ids(lineage, cell, self.seeds), strict=True
                ):
                    yield Trial(name, task, optimizer, seed, cell, sampler)
