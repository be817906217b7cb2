"""A pack whose optimizer keeps the contract: its whole step runs under vmap."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from robustness.optimizers.contract import Optimizer, State
from robustness.study.packing import shared_settings
from robustness.study.resolved import RATES, Params, canonical
from robustness.training.divergence import judged
from robustness.training.draws import Inputs
from robustness.training.pack import Pack, over_trials, plainly_strided, repeated
from robustness.training.problem import Draws, Setup, StepProblem, described
from robustness.training.steps.choice import Stepper
from robustness.training.steps.contract import Function, StepProgram
from robustness.training.workload import ContractError, Point, Tensors

_MEAN = "the average of x"


class FunctionalPack(Pack):
    def __init__(
        self,
        game: Setup,
        start: Point,
        optimizer: type[Optimizer],
        cells: Sequence[Params],
        stepper: Stepper,
        traceable: bool,
        loss_scales: Sequence[float] | None = None,
    ) -> None:
        super().__init__(game, start, len(cells), loss_scales)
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
        self._stepper = stepper
        self.traceable = self.bears_nan = traceable
        fixed = tuple(self._floats), tuple(self.scales)
        self._key: Any = (optimizer, canonical(self._settings), fixed, game.variant)
        self._carried = ["x", "y", "divergence", *self._means()]
        self._carried += [*(f"state[{key!r}]" for key in state), *self.buffers]

    def advance(self, block: Sequence[Inputs]) -> tuple[Tensor, float]:
        # One flat list, as walking a tree would take longer than a small step does.
        kept = [self.x, self.y, self.divergence, *self._means().values()]
        own = [*kept, *self._state.values(), *self.buffers.values()]
        own += [*self._floats.values(), *self.scales.values()]
        program = StepProgram(self._key, self._carried, self._function_for)
        outcome = self._stepper.take(program, own, block, self.traceable)
        self.x, self.y, self.divergence, *rest = outcome.carried
        means, self._state, self.buffers = _named(rest, self._means(), self._state, self.buffers)
        self.mean = means.get(_MEAN)
        return outcome.finite, outcome.evaluations

    def _means(self) -> Tensors:
        return {} if self.mean is None else {_MEAN: self.mean}

    @property
    def shrinks_freely(self) -> bool:
        return not self.traceable or self._stepper.in_turn

    def _hyperparameters(self, floats: Tensors, rate_scale: Tensor | float) -> Params:
        """Copies, since `rate = hp["gamma"]; rate /= 2` must not reach the next step."""
        return copy.deepcopy(self._settings) | {
            name: value * rate_scale if name in RATES else value.clone()
            for name, value in floats.items()
        }

    def _function_for(self, inputs: Inputs) -> Function:
        def step(own: list[Tensor], shared: list[Tensor]) -> tuple[list[Tensor], float]:
            if len(own[0]) > 1:
                shared = [*map(plainly_strided, shared)]
            return self._step(own, shared[0], shared[1], inputs.all_draws(shared))

        return step

    def _step(
        self, own: list[Tensor], t: Tensor, rate_scale: Tensor, draws: Sequence[Draws]
    ) -> tuple[list[Tensor], float]:
        evaluations = 0.0
        redraw = iter(draws[1:]).__next__ if self.traceable else self.redraw

        def one(x: Tensor, y: Tensor, divergence: Tensor, *rest: Tensor) -> list[Tensor]:
            nonlocal evaluations
            groups = self._means(), self._state, self.buffers, self._floats, self.scales
            means, state, buffers, floats, scales = _named(rest, *groups)
            # An optimizer may work in place, and a step that fails must be as if never begun.
            given = x.clone(), y.clone()
            state = {key: value.clone() for key, value in state.items()}
            scale = scales.get("loss_scale")
            problem = StepProblem(self.game, *given, buffers, draws[0], redraw, loss_scale=scale)
            if not self.traceable:
                self.seen = problem.seen
            hp = self._hyperparameters(floats, rate_scale)
            result = self.optimizer.step(problem, *given, dict(state), hp, t.clone())
            x, y, new_state = self._checked(result, *given, state)
            buffers = problem.moved_buffers()
            evaluations = problem.evaluations
            # What the step began with was judged in the step before, unless it changed in place.
            old = {id(tensor) for tensor in (*given, *state.values())}
            fresh = [value for value in new_state.values() if all(value is not g for g in given)]
            finite, divergence = judged(
                divergence,
                [(cause, tensor) for cause, tensor in problem.seen if id(tensor) not in old],
                [*(("state", value) for value in (*fresh, *buffers.values())), ("x", x), ("y", y)],
            )
            return [
                *(x, y, divergence),
                *(self.averaged(mean, x) for mean in means.values()),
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
            if described(new) != described(old):
                raise ContractError(
                    f"{step} was given {name} as {described(old)} and returned {described(new)}"
                )
        return new_x, new_y, {key: new_state[key] for key in state}

    def keep(self, rows: list[int]) -> None:
        super().keep(rows)
        self._state = {key: value[rows] for key, value in self._state.items()}
        self._floats = {name: value[rows] for name, value in self._floats.items()}

    def rates(self, step: int) -> tuple[Tensor, Tensor] | None:
        def one(_: Tensor, state: State, floats: Tensors) -> tuple[Tensor, ...]:
            hp = self._hyperparameters(floats, self.schedule.rate_scale(step))
            rates = self.optimizer.rates(state, hp, self.x.new_full((), step)) or ()
            return tuple(torch.as_tensor(rate).mean() for rate in rates)

        if type(self.optimizer).rates is Optimizer.rates:
            return None
        return over_trials(one, (self.x, self._state, self._floats)) or None

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "state": self._state}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        self._state = self._placed(saved["state"])


def _named(tensors: Sequence[Tensor], *groups: Tensors) -> list[Tensors]:
    """The tensors in turn, under the names that each group has."""
    remaining = iter(tensors)
    return [{name: next(remaining) for name in group} for group in groups]
