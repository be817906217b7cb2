"""All that an optimizer may assume, and all that it must do."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

from torch import Tensor

from robustness.study.descriptions import Choice, Interval

State = dict[str, Tensor]
Hyperparameters = Mapping[str, Any]


class Problem(Protocol):
    """min over x, max over y, of f. Within a step, every call sees the same random draws, until
    `redraw`. In a minimization y is empty, and `grad_x` counts as a whole evaluation."""

    def grads(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients of f in x and in y. Counts as one gradient evaluation."""

    def grad_x(self, x: Tensor, y: Tensor) -> Tensor:
        """Counts as half a gradient evaluation."""

    def grad_y(self, x: Tensor, y: Tensor) -> Tensor:
        """Counts as half a gradient evaluation."""

    def project(self, y: Tensor) -> Tensor:
        """The nearest feasible y."""

    def redraw(self) -> None:
        """Move on to a fresh draw, such as the next batch."""


class Optimizer:
    """A minimax method, written for one trial on flat vectors. The trainer packs it.

    A subclass gives `defaults` and `step`. Whatever must last from one step to the next goes in
    `state`, never on `self`.

    Example:
        >>> class SignGDA(robustness.Optimizer):
        ...     defaults = {"gamma": 0.01, "lambda": 0.01}
        ...
        ...     def step(self, problem, x, y, state, hp, t):
        ...         gx, gy = problem.grads(x, y)
        ...         y = problem.project(y + hp["lambda"] * gy.sign())
        ...         return x - hp["gamma"] * gx.sign(), y, state
        >>> robustness.compare(SignGDA, study, "results", report=False).complete
        True
    """

    defaults: ClassVar[dict[str, Any]] = {}
    """Every hyperparameter. A default's type is the type that a study file's value is read as."""

    limits: ClassVar[dict[str, Interval | Choice]] = {}
    """What a study may ask for. `gamma` and `lambda` are at least 0 unless this says otherwise."""

    traceable: ClassVar[bool] = False
    """Promises that `step` is tensor operations and nothing else: no counter, no random number,
    no side effect. The trainer may then take a faster step. The promise is checked, and a
    subclass does not inherit it."""

    takes_y_steps: ClassVar[bool] = False
    """Promises that `step` moves y `hp.get("y_steps", 1)` times, each on a fresh draw, and then x.
    A subclass that overrides `step`, or adds `y_steps` to `defaults`, does not inherit it."""

    def init(self, x: Tensor, y: Tensor) -> State:
        """The state before the first step. Its keys and shapes must never change."""
        return {}

    def step(
        self, problem: Problem, x: Tensor, y: Tensor, state: State, hp: Hyperparameters, t: Tensor
    ) -> tuple[Tensor, Tensor, State]:
        """The next x, y and state.

        `t` counts from 1. It and the float hyperparameters are 0-d tensors of x's dtype; other
        settings arrive as they are. A step that branches on a tensor's value cannot be packed,
        and runs one trial at a time.
        """
        raise NotImplementedError(f"{type(self).__name__} has no `step`")

    def rates(self, state: State, hp: Hyperparameters, t: Tensor) -> tuple[Tensor, Tensor] | None:
        """Optional: the effective rates of x and y in the step that returned `state`.

        Each is a scalar or one rate for each coordinate. The report draws the ratio of their means.
        """
        return None
