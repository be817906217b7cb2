"""All that a workload may assume, and all that it must do."""

import inspect
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from robustness.study.descriptions import Scoring, TaskSettings, later_setting
from robustness.study.resolved import Metric
from robustness.training import gradients

Arrays = dict[str, np.ndarray]
Tensors = dict[str, Tensor]
OfExamples = Callable[[Tensors, Tensor], Tensor]
PassExamples = Callable[[OfExamples, Tensors, Tensor], Tensor | None]

_EXAMPLES_AT_ONCE = 500
_pass_examples: ContextVar[PassExamples | None] = ContextVar("pass_examples", default=None)


@contextmanager
def examples_passed_by(way: PassExamples | None) -> Iterator[None]:
    """Meanwhile `over_examples` asks `way` first, which may decline with None."""
    token = _pass_examples.set(way)
    try:
        yield
    finally:
        _pass_examples.reset(token)


class ContractError(TypeError):
    """A plug-in returned what its contract does not allow."""


class Point(NamedTuple):
    """One trial's variables, by name and in their real shapes.

    Args:
        x: The tensors that minimize.
        y: The tensors that maximize; empty in a minimization.
        buffers: What a forward pass moves but no optimizer does, such as BatchNorm statistics.

    Example:
        >>> import torch
        >>> point = robustness.Point({"weight": torch.ones(3, 2)}, {"dual": torch.zeros(3)}, {})
        >>> point.x["weight"].shape
        torch.Size([3, 2])
    """

    x: Tensors
    y: Tensors
    buffers: Tensors


class Workload:
    """A minimax problem, written for one trial. The trainer packs it.

    A subclass gives `metrics`, `init`, `objective` and `evaluate`. For `nn.Module`s, `Game` and
    `Minimization` are less work.

    The class methods run once, on the driver. An instance lives on a worker and serves many packs,
    so it keeps nothing about any trial.

    Args:
        settings: The task's settings, an instance of `Settings`.
        data: What `load` and `derive` returned. `self.data` has it as tensors on the device.
        device: Where the worker trains.

    Example:
        >>> import torch
        >>> class Bilinear(robustness.Workload):
        ...     metrics = {"distance": robustness.Metric(label="distance to 0", direction="min")}
        ...
        ...     def init(self):
        ...         return robustness.Point({"u": torch.randn(3)}, {"v": torch.randn(3)}, {})
        ...
        ...     def objective(self, point, draw):
        ...         return point.x["u"] @ point.y["v"]
        ...
        ...     def evaluate(self, point):
        ...         return {"distance": torch.cat([point.x["u"], point.y["v"]]).norm()}
        >>> tasks = {"bilinear": {"workload": Bilinear, "steps": 10}}
        >>> robustness.run(study | {"tasks": tasks, "seeds": 1}, "uv", report=False).complete
        True
    """

    Settings: ClassVar[type[TaskSettings]] = TaskSettings

    metrics: ClassVar[dict[str, Metric]] = {}
    """What `evaluate` returns. The first is the score."""

    traceable: ClassVar[bool] = False
    """Promises that `objective` and `project` are tensor operations and nothing else, with every
    random number taken from the draw, and that no method changes `self`. The promise is checked,
    and a subclass does not inherit it."""

    packs_evaluation: bool = False
    """Whether `evaluate` runs under `torch.func.vmap`."""

    one_loss: ClassVar[bool] = False
    """Promises that the `objective_for_x` of this very class gives x the gradient that `objective`
    does, so that one pass serves both players."""

    same_shapes: ClassVar[tuple[str, ...]] = ()
    """Settings that change the shape of no tensor in a step, so that their levels need no sizing
    of their own."""

    has_y: ClassVar[bool] = True
    """False in a minimization, whose y is empty."""

    buffers_follow_passes: ClassVar[bool] = False
    """Whether each player's first gradient on each draw moves the buffers, as in a plain loop."""

    grad_and_value: Callable[..., Any] = staticmethod(gradients.grad_and_value)
    """What takes the gradients. A `Game` whose loss torch.func refuses has another."""

    @classmethod
    def has_two_losses(cls) -> bool:
        owner = next(base for base in cls.__mro__ if "objective_for_x" in vars(base))
        return owner is not Workload and not vars(owner).get("one_loss")

    @classmethod
    def users_method(cls, method: str) -> str:
        """The name of what the user wrote for this method of the contract."""
        return method

    @classmethod
    def named(cls, method: str) -> str:
        """For a message: that method, with its file and line."""
        name = cls.users_method(method)
        code = getattr(inspect.unwrap(getattr(cls, name)), "__code__", None)
        place = f" ({Path(code.co_filename).name}, line {code.co_firstlineno})" if code else ""
        return f"{cls.__name__}.{name}{place}"

    @classmethod
    def scoring(cls, settings: Any) -> Scoring:
        """For a workload whose metrics depend on its settings. Must not load data."""
        return Scoring(next(iter(cls.metrics), ""), cls.metrics)

    @classmethod
    def load(cls, settings: Any) -> Arrays:
        """The task's data. Its digest is part of every trial's identity."""
        return {}

    @classmethod
    def derive(cls, settings: Any, data: Arrays) -> Arrays:
        """More data that follows from the loaded data. Skipped when nothing is left to train."""
        return {}

    @classmethod
    def length(cls, settings: Any, data: Arrays) -> int:
        """The number of steps."""
        if not (length := later_setting(settings, "grad_evals") or settings.steps):
            raise ValueError("`steps` is empty; give a number")
        return int(length)

    def __init__(self, settings: Any, data: Arrays, device: torch.device) -> None:
        self.settings = settings
        self.device = device
        self.dtype: torch.dtype = getattr(torch, settings.dtype)
        self.steps = later_setting(settings, "grad_evals") or self.length(settings, data)
        """With `grad_evals`, the trainer sets it for each optimizer."""
        with warnings.catch_warnings():
            # Workers on a node share one read-only copy, and never write to it.
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            self.data = {key: self.placed(torch.as_tensor(array)) for key, array in data.items()}

    def placed(self, tensor: Tensor) -> Tensor:
        """On this task's device and, if it holds floats, in its dtype."""
        return tensor.to(self.device, self.dtype if tensor.is_floating_point() else None)

    def init(self) -> Point:
        """The starting point, on the CPU. torch's global generator is seeded for the call."""
        raise NotImplementedError(f"{type(self).__name__} has no `init`")

    def draws(self, generator: torch.Generator) -> Iterator[Any]:
        """All that is random in each step, without end: tensors, or tuples or dicts of them.

        `generator` is on the CPU, so that a seed is the same experiment on every device. The
        trainer gives each tensor the task's device and dtype, also in a dataclass that is
        registered with `torch.export.register_dataclass`, but in no other object.
        """
        return itertools.repeat(())

    def objective(self, point: Point, draw: Any) -> Tensor:
        """f, a scalar. May update `point.buffers` in place; the trainer keeps one update a step."""
        raise NotImplementedError(f"{type(self).__name__} has no `objective`")

    def objective_for_x(self, point: Point, draw: Any) -> Tensor:
        """What x minimizes, if not f: another loss, or f less the terms that x has no part in."""
        return self.objective(point, draw)

    def project(self, y: Tensor) -> Tensor:
        """The nearest feasible y, as one flat vector."""
        return y

    def rate_scale(self, step: int) -> float:
        """What γ and λ are multiplied by in this step, counted from 1."""
        return 1.0

    def evaluate(self, point: Point) -> Mapping[str, Tensor | float]:
        """A value for each metric. A score that is not finite means that the trial diverged.

        torch's global generator starts from the same state in every call for one seed.
        """
        raise NotImplementedError(f"{type(self).__name__} has no `evaluate`")

    def over_examples(self, method: OfExamples, tensors: Tensors, examples: Tensor) -> Tensor:
        """`method(tensors, examples)` for `evaluate`: in parts, and in the fastest way at hand.

        It must be a method of this workload, made of tensor operations, that gives each example a
        row which depends on that example and `tensors` alone.
        """
        way = _pass_examples.get()
        if way and (found := way(method, tensors, examples)) is not None:
            return found
        return torch.cat([method(tensors, part) for part in examples.split(_EXAMPLES_AT_ONCE)])

    def samples(self, point: Point) -> Tensor | None:
        """Images for the report's sample sheets, as [count, 1 or 3, height, width] in [0, 1]."""
        return None
