"""One player in every trial of a pack: its parameters, and the `torch.optim` instances on them."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

import torch
from torch import Tensor

from robustness.optimizers import torch_state
from robustness.optimizers.torch_groups import Members, TorchMethod
from robustness.optimizers.torch_optim import has_eval_weights
from robustness.study.groups import Group
from robustness.study.resolved import Params
from robustness.training.problem import FlatLayout
from robustness.training.randomness import seeded
from robustness.training.recovery import StartOver
from robustness.training.torch_calling import Calling, calling_for_all

Pieces = Mapping[str, Tensor]
"""Each of a player's variables, as [trials, its numbers]."""

_ALONE = {
    Calling.CLOSURE: "its step needs a closure",
    Calling.GRADIENT_AND_CLOSURE: "its step needs a closure",
    Calling.GRAPH: "its step differentiates the gradient",
}


class Loss(Protocol):
    """What a player minimizes, with the other held still. All tensors have a trial axis."""

    def at(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Its values and gradients."""

    def note_product(self) -> None:
        """Count a product of its Hessian with a vector."""


class _Instances:
    """One instance for each trial, all of one class and on the same variables."""

    def __init__(
        self,
        method: TorchMethod,
        members: Members,
        layout: FlatLayout,
        start: Pieces,
        cells: Sequence[Params],
        rate: str,
    ) -> None:
        first = next(iter(members))
        self.torch_class = one = method.class_of(first)
        self.calling = calling_for_all(one, (method.settings(g, cells[0]) for g in members))
        if self.calling in _ALONE and len(cells) > 1:
            raise RuntimeError(_ALONE[self.calling])
        for cell in cells[1:]:
            way = calling_for_all(one, (method.settings(g, cell) for g in members))
            if way is not self.calling:
                raise RuntimeError(f"some of its cells, but not all, need {way.value}")
        self._has_rate = method.rate(first, cells[0], cells[0].get(rate)) is not None
        self._sizes = {name: math.prod(shape) for name, shape in layout.shapes.items()}
        # A step's time goes by the number of tensors, so a class that cannot tell gets few.
        self._slots: list[tuple[Group | None, list[str], Sequence[int]]] = (
            [(group, names, [-1]) for group, names in members.items()]
            if one.is_elementwise
            else [
                (g, [name], layout.shapes[name]) for g, names in members.items() for name in names
            ]
        )
        self._columns = [
            [torch.nn.Parameter(value.clone()) for value in column] for column in self._cut(start)
        ]
        """For each slot, each trial's parameter."""
        self._device = self._columns[0][0].device
        self._optimizers: list[list[Any]] = []
        """For each trial, its instance and those inside that."""
        for row, cell in enumerate(cells):
            parameters: dict[Group | None, list[Tensor]] = {group: [] for group in members}
            for (group, _, _), column in zip(self._slots, self._columns, strict=True):
                parameters[group].append(column[row])
            with self._seeded(torch.initial_seed() + 1):
                built = method.build(parameters, cell, cell.get(rate))
            self._optimizers.append(torch_state.with_inner(built))
        self.has_eval_weights = has_eval_weights(built)

    def _seeded(self, seed: int) -> AbstractContextManager[None]:
        """A class that draws random numbers gets the same ones wherever it stands in its pack."""
        return nullcontext() if self.torch_class.is_torchs_own else seeded(seed, self._device)

    def _cut(self, pieces: Pieces) -> list[tuple[Tensor, ...]]:
        """Copies, since a class may change its gradients in place, or keep them."""
        joined = [torch.cat([pieces[name] for name in names], 1) for _, names, _ in self._slots]
        return [
            rows.reshape(len(rows), *shape).unbind()
            for rows, (_, _, shape) in zip(joined, self._slots, strict=True)
        ]

    def read(self) -> Pieces:
        found: dict[str, Tensor] = {}
        for (_, names, _), column in zip(self._slots, self._columns, strict=True):
            rows = torch.stack([*column]).reshape(len(column), -1)
            found |= zip(names, rows.split([self._sizes[name] for name in names], 1), strict=True)
        return found

    def write(self, pieces: Pieces) -> None:
        for column, values in zip(self._columns, self._cut(pieces), strict=True):
            for parameter, value in zip(column, values, strict=True):
                parameter.data.copy_(value)

    def set_grads(self, pieces: Pieces) -> None:
        for column, grads in zip(self._columns, self._cut(pieces), strict=True):
            for parameter, grad in zip(column, grads, strict=True):
                # Autograd refuses a view among several that was changed in place.
                parameter.grad = grad.clone() if grad.requires_grad else grad

    def drop_grads(self) -> None:
        for column in self._columns:
            for parameter in column:
                parameter.grad = None

    def call(self, name: str, seed: int, *arguments: Any) -> None:
        for optimizer, *_ in self._optimizers:
            with self._seeded(seed):
                getattr(optimizer, name)(*arguments)

    def scale_rates(self, scale: float) -> None:
        for optimizers in self._optimizers if self._has_rate else ():
            groups = [g for one in optimizers for g in one.param_groups if "lr" in g]
            if not groups:
                raise RuntimeError(
                    f"{self.torch_class.name} keeps no `lr` in its `param_groups`, so the task's "
                    "schedule cannot change its rate"
                )
            for group in groups:
                group["lr"] = group.setdefault("uncut_lr", group["lr"]) * scale

    def state_residues(self) -> Tensor:
        """For each trial, 0 if its state is finite and NaN if not."""
        states = [torch_state.state_tensors(optimizers) for optimizers in self._optimizers]
        if len({tuple(tensor.shape for tensor in state) for state in states}) == 1:
            return self._residues(states)
        return torch.cat([self._residues([state]) for state in states])

    def _residues(self, states: list[list[Tensor]]) -> Tensor:
        found = self._columns[0][0].new_zeros(len(states))
        for column in zip(*states, strict=True):
            # On a GPU, what a class keeps on the host is its counters.
            if column[0].is_floating_point() and column[0].device == self._device:
                found += residues(torch.stack(column))
        return found

    def keep(self, rows: list[int]) -> None:
        self._columns = [[column[row] for row in rows] for column in self._columns]
        self._optimizers = [self._optimizers[row] for row in rows]

    def saved(self) -> list[Any]:
        return [torch_state.saved(optimizers) for optimizers in self._optimizers]

    def upgraded(self, released: dict[str, Any]) -> list[dict[str, Any]]:
        """One trial's entry of `saved`, from the first release's."""
        if len(self._optimizers[0]) > 1:
            # That kept nothing of an optimizer inside another.
            raise StartOver
        is_joined = self.torch_class.is_elementwise
        return [torch_state.as_one_vector(released) if is_joined else released]

    def restore(self, saved: Sequence[Any]) -> None:
        for optimizers, states in zip(self._optimizers, saved, strict=True):
            torch_state.restore(optimizers, states, self._device)


def residues(rows: Tensor) -> Tensor:
    """For each trial, 0 or NaN. A sum of the values themselves could overflow."""
    return (rows * 0).reshape(len(rows), -1).sum(1) if rows.numel() else rows.new_zeros(len(rows))


class Player:
    """It always descends; y is given −f."""

    def __init__(
        self,
        method: TorchMethod,
        members: Members,
        layout: FlatLayout,
        start: Tensor,
        cells: Sequence[Params],
        rate: str,
    ) -> None:
        self._sizes = {name: math.prod(shape) for name, shape in layout.shapes.items()}
        pieces = self._pieces(start)
        instances = [
            _Instances(method, {g: members[g] for g in groups}, layout, pieces, cells, rate)
            for groups in method.instances(members)
        ]
        # Those that look at the loss again do so before the others have moved.
        self._instances = sorted(instances, key=lambda one: one.calling is Calling.PLAIN)
        ways = {one.calling for one in instances}
        self._needs_graph = Calling.GRAPH in ways
        self.needs_gradient = not self._needs_graph and ways != {Calling.CLOSURE}
        """Whether `descend` must be given the gradient where the player stands."""
        self.bears_nan = ways == {Calling.PLAIN} and all(
            one.torch_class.is_torchs_own for one in instances
        )
        self._with_eval = [one for one in instances if one.has_eval_weights]

    def _pieces(self, vectors: Tensor) -> Pieces:
        return dict(zip(self._sizes, vectors.split([*self._sizes.values()], 1), strict=True))

    def read(self) -> Tensor:
        pieces = {name: piece for one in self._instances for name, piece in one.read().items()}
        return torch.cat([pieces[name] for name in self._sizes], 1)

    def write(self, vectors: Tensor) -> None:
        for one in self._instances:
            one.write(self._pieces(vectors))

    def descend(self, grads: Tensor | None, loss: Loss, seed: int) -> Tensor:
        """Take a step, and return where it led."""
        if self._needs_graph:
            grads = self._with_graph(loss)
        for one in self._instances:
            with torch.set_grad_enabled(one.calling is Calling.GRAPH):
                if grads is not None:
                    one.set_grads(self._pieces(grads))
                if one.calling is Calling.TWO_PASSES:
                    one.call("first_step", seed)
                    one.set_grads(self._pieces(loss.at(self.read())[1]))
                    one.call("second_step", seed + 1)
                elif one.calling in (Calling.PLAIN, Calling.GRAPH):
                    one.call("step", seed)
                else:
                    one.call("step", seed, self._closure(one, loss))
            if one.calling is Calling.GRAPH:
                # A parameter and its gradient's graph would keep each other alive.
                one.drop_grads()
        return self.read()

    @torch.enable_grad()
    def _with_graph(self, loss: Loss) -> Tensor:
        values, grads = loss.at(vectors := self.read())
        if not values.requires_grad:
            raise RuntimeError("it needs second derivatives, which this task's loss does not give")
        # Where the loss is linear, the gradient has no graph of its own, and the Hessian is 0.
        grads = grads + 0 * vectors
        grads.register_hook(lambda _: loss.note_product())
        return grads

    def _closure(self, one: _Instances, loss: Loss) -> Callable[[], Tensor]:
        step_seed = torch.initial_seed()

        @torch.no_grad()
        def closure() -> Tensor:
            vectors = self.read()
            with seeded(step_seed, vectors.device):
                values, grads = loss.at(vectors)
            one.set_grads(self._pieces(grads))
            return values[0]

        return closure

    @property
    def has_eval_weights(self) -> bool:
        return bool(self._with_eval)

    def eval_weights(self) -> Tensor:
        """Training goes on from the very bits that it had reached."""
        training = self.read()
        for one in self._with_eval:
            one.call("eval", 0)
        scored = self.read()
        for one in self._with_eval:
            one.call("train", 0)
            one.write(self._pieces(training))
        return scored

    def scale_rates(self, scale: float) -> None:
        for one in self._instances:
            one.scale_rates(scale)

    def state_residues(self) -> list[Tensor]:
        return [one.state_residues() for one in self._instances]

    def keep(self, rows: list[int]) -> None:
        for one in self._instances:
            one.keep(rows)

    def saved(self) -> list[Any]:
        """An entry for each trial."""
        return list(zip(*(one.saved() for one in self._instances), strict=True))

    def upgraded(self, released: dict[str, Any]) -> tuple[Any, ...]:
        (instances,) = self._instances
        return (instances.upgraded(released),)

    def restore(self, vectors: Tensor, saved: Sequence[Any]) -> None:
        self.write(vectors)
        for at, one in enumerate(self._instances):
            one.restore([entry[at] for entry in saved])
