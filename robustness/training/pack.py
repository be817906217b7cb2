"""The tensors of trials that train together, each with a leading trial axis."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from robustness.training.problem import Game, StepProblem
from robustness.training.workload import Point, Tensors


def over_trials(function: Callable[..., Any], own: tuple[Any, ...], *shared: Any) -> Any:
    """Call `function(*own, *shared)` for each trial, where `own` has a leading trial axis.

    A pack of one needs no vmap, so whatever vmap refuses still runs alone.
    """
    if len(own[0]) > 1:
        return torch.func.vmap(lambda *one: function(*one, *shared), randomness="same")(*own)
    result = function(*tree_map(lambda tensor: tensor[0], own), *shared)
    return tree_map(lambda tensor: tensor[None], result)


def all_finite(tensors: Iterable[Tensor]) -> Tensor:
    """Whether one trial's tensors are finite. A sum of the values themselves could overflow."""
    zeros = [(tensor * 0).sum() for tensor in tensors if tensor.is_floating_point()]
    return sum(zeros[1:], zeros[0]) == 0


def repeated(tensor: Tensor, count: int) -> Tensor:
    return tensor.expand(count, *tensor.shape).clone()


class Pack(ABC):
    traceable = False
    """Whether its step is known to be plain tensor operations, which raise on no value."""
    compiled = False
    """Whether its last step was a compiled one, which serves a pack of any size."""

    def __init__(self, game: Game, start: Point, size: int) -> None:
        self.game = game
        self.x = repeated(game.x.flatten(start.x), size)
        self.y = repeated(game.y.flatten(start.y), size)
        self.buffers = {name: repeated(buffer, size) for name, buffer in start.buffers.items()}

    @abstractmethod
    def advance(self, draws: tuple[Any, ...], step: int) -> tuple[Tensor, float]:
        """Take a step. Returns which trials are finite, and each one's gradient evaluations."""

    def advance_through(
        self, draws: Sequence[tuple[Any, ...]], first: int
    ) -> list[tuple[Tensor, float]]:
        """Take a step for each of `draws`, and return what `advance` does for each."""
        return [self.advance(drawn, step) for step, drawn in enumerate(draws, first)]

    def has_finite_gradient(self, draws: tuple[Any, ...]) -> bool:
        """For a pack of one, where it stands."""
        x, y, buffers = self.x[0], self.y[0], {name: b[0] for name, b in self.buffers.items()}
        return bool(all_finite(StepProblem(self.game, x, y, buffers, draws).grads(x, y)))

    def keep(self, rows: list[int]) -> None:
        """Drop every other trial."""
        self.x, self.y = self.x[rows], self.y[rows]
        self.buffers = {name: buffer[rows] for name, buffer in self.buffers.items()}

    def evaluated_at(self) -> tuple[Tensor, Tensor, Tensors]:
        return self.x, self.y, self.buffers

    def rates(self, step: int) -> tuple[Tensor, Tensor] | None:
        """Each trial's mean effective rates of x and y in this step, if its optimizer tells."""
        return None

    def state_dict(self) -> dict[str, Any]:
        return {"x": self.x, "y": self.y, "buffers": self.buffers}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.x, self.y, self.buffers = saved["x"], saved["y"], saved["buffers"]
