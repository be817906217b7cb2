"""A workload as an optimizer sees it in one step: gradients of flat vectors."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor

from robustness.training.divergence import Seen
from robustness.training.precision import Bfloat16Products, precision_of
from robustness.training.randomness import seeded
from robustness.training.workload import ContractError, Point, Tensors, Workload

Draws = tuple[Any, ...]
"""One draw that serves both players, or one for x and one for y."""


class FlatLayout:
    """How named tensors lie in one flat vector."""

    def __init__(self, tensors: Tensors, workload: Workload) -> None:
        self._empty = torch.zeros(0, dtype=workload.dtype, device=workload.device)
        self.shapes = {name: tensor.shape for name, tensor in tensors.items()}
        self._sizes = [math.prod(shape) for shape in self.shapes.values()]
        self.size = sum(self._sizes)

    def flatten(self, tensors: Tensors) -> Tensor:
        return torch.cat([tensors[name].reshape(-1) for name in self.shapes] or [self._empty])

    def unflatten(self, vector: Tensor) -> Tensors:
        if not self.shapes:
            return {}
        pieces = zip(self.shapes.items(), vector.split(self._sizes), strict=True)
        return {name: piece.reshape(shape) for (name, shape), piece in pieces}


class Setup(NamedTuple):
    """A workload, with the layout of each player's variables."""

    workload: Workload
    x: FlatLayout
    y: FlatLayout
    traceable: bool
    """Whether the workload has been found to be."""
    precision: str
    has_two_losses: bool
    variant: int | None = None
    """The seed, if the workload's `init` makes it another for each."""

    def point(self, x: Tensor, y: Tensor, buffers: Tensors) -> Point:
        """The buffers are copies, so that a forward pass moves nothing that lasts."""
        copies = {name: buffer.clone() for name, buffer in buffers.items()}
        return Point(self.x.unflatten(x), self.y.unflatten(y), copies)


def started(workload: Workload, traceable: bool) -> tuple[Setup, Point]:
    """The starting point that torch's global generator gives, on the workload's device."""
    kind, settings, sides = type(workload), workload.settings, workload.init()
    start = Point(*({k: workload.placed(v.detach()) for k, v in side.items()} for side in sides))
    if not start.x:
        raise ContractError(f"{kind.named('init')} gives x nothing to train")
    if kind.has_y and not start.y:
        raise ContractError(
            f"{kind.named('init')} gives y nothing to train; for a problem with one player, "
            "subclass robustness.Minimization"
        )
    x, y = FlatLayout(start.x, workload), FlatLayout(start.y, workload)
    return Setup(workload, x, y, traceable, precision_of(settings), kind.has_two_losses()), start


class StepProblem:
    """`redraw` gives the step's further draws, of which `redrawn` are already used."""

    def __init__(
        self,
        game: Setup,
        x: Tensor,
        y: Tensor,
        buffers: Tensors,
        draws: Draws,
        redraw: Callable[[], Draws] | None = None,
        redrawn: int = 0,
        loss_scale: Tensor | None = None,
    ) -> None:
        self._loss_scale = loss_scale
        self._game, self._start, self._buffers = game, (x, y), buffers
        self._first = draws, redrawn
        self._draws, self._redraw, self._redrawn = draws, redraw, redrawn
        self._moved: Tensors | None = None
        self._began_from: dict[str, Tensors] = {}
        """For each player, the buffers before its first gradient on this draw."""
        self.evaluations = 0.0
        self.seen: list[Seen] = []
        """Each point and each gradient, in turn."""

    def grads(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        game = self._game
        if len(self._draws) > 1 and not game.workload.buffers_follow_passes:
            return self.grad_x(x, y), self.grad_y(x, y)
        if len(self._draws) > 1 or game.has_two_losses or not game.workload.has_y:
            gy = self.grad_y(x, y)
            return self.grad_x(x, y), gy
        _, (gx, gy) = self.differentiate(x, y, "xy")
        return gx, gy

    def grad_x(self, x: Tensor, y: Tensor) -> Tensor:
        return self.differentiate(x, y, "x")[1][0]

    def grad_y(self, x: Tensor, y: Tensor) -> Tensor:
        return self.differentiate(x, y, "y")[1][0] if self._game.workload.has_y else y.clone()

    def project(self, y: Tensor) -> Tensor:
        return self._game.workload.project(y)

    def redraw(self) -> None:
        assert self._redraw is not None
        self._draws, self._began_from = self._redraw(), {}
        self._redrawn += 1

    def differentiate(self, x: Tensor, y: Tensor, players: str) -> tuple[Tensor, list[Tensor]]:
        """The objective, and its gradient for each of `players`, both times `loss_scale`."""
        game = self._game
        self.evaluations += len(players) / 2 if game.workload.has_y else 1
        self.seen += [("x", x), ("y", y)]
        earlier = [self._began_from[player] for player in players if player in self._began_from]
        before = earlier[0] if earlier else self._buffers

        def objective(xs: Tensors, ys: Tensors) -> tuple[Tensor, Tensors]:
            # Copied in here, because torch.func refuses to update a tensor from outside.
            buffers = {name: buffer.clone() for name, buffer in before.items()}
            point = Point(xs, ys, buffers)
            return self._objective(point, players, self._draws, self._redrawn), buffers

        argnums = tuple("xy".index(player) for player in players)
        grads, (value, buffers) = game.workload.grad_and_value(objective, argnums, has_aux=True)(
            game.x.unflatten(x), game.y.unflatten(y)
        )
        if game.workload.buffers_follow_passes:
            if not earlier:
                self._began_from |= dict.fromkeys(players, before)
                self._buffers = self._moved = buffers
        elif self._moved is None and x is self._start[0] and y is self._start[1]:
            self._moved = buffers
        layouts = [game.x if player == "x" else game.y for player in players]
        flat = [layout.flatten(grad) for layout, grad in zip(layouts, grads, strict=True)]
        if (scale := self._loss_scale) is not None:
            value, flat = value * scale, [grad * scale for grad in flat]
        self.seen += [("gradient", grad) for grad in flat]
        return value, flat

    def moved_buffers(self) -> Tensors:
        """After one forward pass at the point where this step began or, if the workload's buffers
        follow its passes, after those."""
        if self._moved is None and self._buffers:
            point = self._game.point(*self._start, self._buffers)
            self._objective(point, "xy", *self._first)
            return point.buffers
        return self._moved or {}

    def _objective(self, point: Point, players: str, draws: Draws, redrawn: int) -> Tensor:
        game, workload = self._game, self._game.workload
        index = len(draws) - 1 if players == "y" else 0
        method = "objective_for_x" if players == "x" else "objective"
        # Dropout and the like use the global generator, which the trainer seeds for each step.
        is_fresh = players == "x" and game.has_two_losses and workload.buffers_follow_passes
        # Where each loss is a pass of its own, as in a plain loop, it has numbers of its own.
        offset = 1 + index + 2 * is_fresh + 100 * redrawn
        with (
            nullcontext()
            if game.traceable
            else seeded(torch.initial_seed() + offset, workload.device),
            Bfloat16Products() if game.precision == "bf16" else nullcontext(),
        ):
            value = getattr(workload, method)(point, draws[index])
        if not isinstance(value, Tensor) or value.ndim:
            kind = type(workload)
            is_own = kind.objective_for_x is not Workload.objective_for_x
            raise ContractError(
                f"{kind.named(method if is_own else 'objective')} must return a scalar tensor, "
                f"such as a mean, and returned {described(value)}"
            )
        return value


def described(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"a {str(value.dtype).removeprefix('torch.')} tensor of shape {list(value.shape)}"
    return f"a {type(value).__name__}"


# As the first release named it.
Layout = FlatLayout
