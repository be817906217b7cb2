"""A pack whose optimizer keeps the contract: its whole step runs under vmap."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from robustness.optimizers.contract import Optimizer, State
from robustness.study.packing import shared_settings
from robustness.study.resolved import Params, canonical
from robustness.training.compiled.kernels import Kernels
from robustness.training.pack import Pack, all_finite, over_trials, repeated
from robustness.training.problem import Game, StepProblem, is_traceable
from robustness.training.replay import Replays
from robustness.training.workload import Point, Tensors


class ContractError(TypeError):
    """An optimizer returned what the contract does not allow."""


class FunctionalPack(Pack):
    def __init__(
        self,
        game: Game,
        start: Point,
        optimizer: type[Optimizer],
        cells: Sequence[Params],
        replays: Replays | None,
        kernels: Kernels | None = None,
    ) -> None:
        super().__init__(game, start, len(cells))
        self.optimizer = optimizer()
        self._settings = shared_settings(cells[0])
        self._floats = {
            name: self.x.new_tensor([cell[name] for cell in cells])
            for name in cells[0]
            if name not in self._settings
        }
        state = self.optimizer.init(self.x[0].clone(), self.y[0].clone())
        if not isinstance(state, dict) or not all(isinstance(v, Tensor) for v in state.values()):
            raise ContractError(f"{optimizer.__name__}.init must return a dict of tensors")
        placed = game.workload.placed
        self._state = {key: repeated(placed(value), len(cells)) for key, value in state.items()}
        traceable = is_traceable(optimizer) and is_traceable(type(game.workload))
        self.traceable = traceable
        self._replays = replays if traceable else None
        self._kernels = kernels if traceable else None
        self._key: Any = (optimizer, canonical(self._settings), tuple(self._floats))

    def advance(self, draws: tuple[Any, ...], step: int) -> tuple[Tensor, float]:
        arguments = self._arguments(draws, step)
        outcome = self._kernels and self._kernels.call(self._key, self._step, arguments)
        self.compiled = bool(outcome)
        if self._replays and not outcome:
            steps_left = self.game.workload.steps - step
            outcome = self._replays.call(self._key, self._step, arguments, steps_left)
        return self._moved(outcome or self._step(*arguments), 1)[0]

    def advance_through(
        self, draws: Sequence[tuple[Any, ...]], first: int
    ) -> list[tuple[Tensor, float]]:
        steps = [self._arguments(drawn, step) for step, drawn in enumerate(draws, first)]
        if self._kernels and (outcome := self._kernels.call_in_a_row(self._key, steps)):
            return self._moved(outcome, len(steps))
        return super().advance_through(draws, first)

    def _arguments(self, draws: tuple[Any, ...], step: int) -> tuple[Any, ...]:
        # One flat list, as walking a tree would take longer than a small compiled step does.
        own = [self.x, self.y, *self._state.values(), *self.buffers.values()]
        return [*own, *self._scaled(step).values()], self.x.new_full((), step), draws

    def _moved(self, outcome: tuple[list[Tensor], float], steps: int) -> list[tuple[Tensor, float]]:
        results, evaluations = outcome
        self.x, self.y, *rest = results[:-steps]
        self._state, self.buffers = _named(rest, self._state, self.buffers)
        return [(finite, evaluations) for finite in results[-steps:]]

    def _scaled(self, step: int) -> Tensors:
        if (scale := self.game.workload.rate_scale(step)) == 1:
            return self._floats
        floats = self._floats.items()
        return {k: value * scale if k in ("gamma", "lambda") else value for k, value in floats}

    def _hyperparameters(self, floats: Tensors) -> Params:
        """Copies, since `rate = hp["gamma"]; rate /= 2` must not reach the next step."""
        return copy.deepcopy(self._settings) | {k: value.clone() for k, value in floats.items()}

    def _step(self, own: list[Tensor], t: Tensor, draws: tuple[Any, ...]) -> tuple[Any, float]:
        evaluations = 0.0

        def one(x: Tensor, y: Tensor, *rest: Tensor) -> list[Tensor]:
            nonlocal evaluations
            state, buffers, floats = _named(rest, self._state, self.buffers, self._floats)
            problem = StepProblem(self.game, x, y, buffers, draws)
            hp = self._hyperparameters(floats)
            result = self.optimizer.step(problem, x, y, dict(state), hp, t)
            new_x, new_y, new_state = self._checked(result, x, y, state)
            buffers = problem.moved_buffers()
            evaluations = problem.evaluations
            # The point where the step began was checked in the step before.
            fresh = [value for value in new_state.values() if value is not x and value is not y]
            finite = all_finite([new_x, new_y, *fresh, *buffers.values()])
            return [
                new_x,
                new_y,
                *new_state.values(),
                *map(buffers.__getitem__, self.buffers),
                finite,
            ]

        return over_trials(one, tuple(own)), evaluations

    def _checked(
        self, result: Any, x: Tensor, y: Tensor, state: State
    ) -> tuple[Tensor, Tensor, State]:
        step = f"{type(self.optimizer).__name__}.step"
        if not (isinstance(result, tuple | list) and len(result) == 3):
            raise ContractError(f"{step} must return (x, y, state), not {type(result).__name__}")
        new_x, new_y, new_state = result
        if not isinstance(new_state, dict) or new_state.keys() != state.keys():
            found = sorted(new_state) if isinstance(new_state, dict) else type(new_state).__name__
            raise ContractError(
                f"{step} must return a state with the keys that `init` gave, {sorted(state)}, "
                f"not {found}"
            )
        pairs = {"x": (x, new_x), "y": (y, new_y)}
        pairs |= {f"state[{key!r}]": (state[key], new_state[key]) for key in state}
        for name, (old, new) in pairs.items():
            if _form(new) != _form(old):
                raise ContractError(
                    f"{step} was given {name} as {_form(old)} and returned {_form(new)}"
                )
        return new_x, new_y, {key: new_state[key] for key in state}

    def keep(self, rows: list[int]) -> None:
        super().keep(rows)
        self._state = {key: value[rows] for key, value in self._state.items()}
        self._floats = {name: value[rows] for name, value in self._floats.items()}

    def rates(self, step: int) -> tuple[Tensor, Tensor] | None:
        def one(_: Tensor, state: State, floats: Tensors) -> tuple[Tensor, ...]:
            hp = self._hyperparameters(floats)
            rates = self.optimizer.rates(state, hp, self.x.new_full((), step)) or ()
            return tuple(torch.as_tensor(rate).mean() for rate in rates)

        if type(self.optimizer).rates is Optimizer.rates:
            return None
        return over_trials(one, (self.x, self._state, self._scaled(step))) or None

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "state": self._state}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        self._state = saved["state"]


def _named(tensors: Sequence[Tensor], *groups: Tensors) -> list[Tensors]:
    """The tensors in turn, under the names that each group has."""
    remaining = iter(tensors)
    return [{name: next(remaining) for name in group} for group in groups]


def _form(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"a {str(value.dtype).removeprefix('torch.')} tensor of shape {list(value.shape)}"
    return f"a {type(value).__name__}"
