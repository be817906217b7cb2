"""Whether a plug-in is traceable, from running it twice.

A recording keeps tensor operations and loses all else. So what is looked for is the cause of a
difference, which is there from the first step, and not the difference, which may come late.
"""

import copy
import random
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from robustness.optimizers.contract import Optimizer
from robustness.study.resolved import Params
from robustness.training.draws import blocks
from robustness.training.problem import Setup, StepProblem, started
from robustness.training.randomness import generator_states, others_seeded, seeded
from robustness.training.recovery import explain, is_out_of_memory, users_line
from robustness.training.snapshot import PluginState
from robustness.training.trees import tensors_in
from robustness.training.workload import Point, Workload

_READS = {
    *("__bool__", "__float__", "__int__", "__index__", "__complex__", "__contains__", "__array__"),
    *("__dlpack__", "item", "tolist", "numpy", "data_ptr", "equal", "allclose", "is_nonzero"),
}
# Given a list of tensors, these read each as a Python number.
_BUILDS = {"tensor", "as_tensor", "asarray", "new_tensor"}
_MEND = "; take random numbers from torch, and keep what must last in tensors"


class Verdict(NamedTuple):
    is_traceable: bool = True
    cause: str = ""
    """Why not, to follow the plug-in's name."""
    keeps_state: bool = False
    """In Python, where no checkpoint holds it."""
    is_repeatable: bool = True
    is_proven: bool = True
    """False if it is not known to be traceable only because it raised."""
    redraws: int = 0
    """In each step of an optimizer."""


class _CallDetector(TorchFunctionMode):
    """Notes the first call that takes a number out of a tensor, or draws a random one."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device
        self.cause = ""
        self.changed: str | None = None
        self.redraws = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, before = getattr(func, "__name__", ""), generator_states(self._device)
        lists = [one for one in args if name in _BUILDS and isinstance(one, list | tuple)]
        if name in _READS or tensors_in(lists):
            self._note("reads a tensor's value in Python")
        if func == Tensor.data.__set__:  # type: ignore[attr-defined]
            self._note("assigns to a tensor's `data`")
        result = func(*args, **(kwargs or {}))
        if generator_states(self._device) != before:
            self._note(f"draws random numbers with `{name}`")
        return result

    def _note(self, cause: str) -> None:
        self.cause = self.cause or cause + users_line(traceback.extract_stack())


def probe_workload(workload: Workload) -> Verdict:
    def attempt(watch: _CallDetector, state: PluginState) -> list[Tensor]:
        with others_seeded(0):
            game, start = started(workload, traceable=True)
            state = PluginState(workload) if state.changed() else state
            before = generator_states(workload.device)
            (inputs,) = next(blocks(workload, 0, 0, 1, traceable=True))
        if generator_states(workload.device) != before:
            watch.cause = "draws from torch's global generator in `draws`"
        with watch:
            found = first_gradients(game, start, inputs.draws())
        watch.changed = state.changed()
        return found

    return _probed(PluginState(workload), workload.device, attempt)


def first_gradients(game: Setup, start: Point, draws: tuple[Any, ...]) -> list[Tensor]:
    """Runs all of a workload that a step can."""
    x, y = game.x.flatten(start.x), game.y.flatten(start.y)
    problem = StepProblem(game, x, y, start.buffers, draws)
    found = [*problem.differentiate(x, y, "xy" if game.workload.has_y else "x")[1]]
    found.append(problem.project(y))
    if type(game.workload).objective_for_x is not Workload.objective_for_x:
        found.append(problem.grad_x(x, y))
    return found


class _Saddle:
    """Stands for any problem, so that whatever happens in a step is the optimizer's doing."""

    redraws = 0

    def grads(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return self.grad_x(x, y), self.grad_y(x, y)

    def grad_x(self, x: Tensor, y: Tensor) -> Tensor:
        return x + 0.3 + y.sum() / (len(x) + len(y)) ** 2

    def grad_y(self, x: Tensor, y: Tensor) -> Tensor:
        return 0.3 - y + x.sum() / (len(x) + len(y)) ** 2

    def project(self, y: Tensor) -> Tensor:
        return y

    def redraw(self) -> None:
        self.redraws += 1


def probe_optimizer(
    kind: type[Optimizer], cell: Params, x: Tensor, y: Tensor, workload: Workload
) -> Verdict:
    def step(optimizer: Optimizer, watch: _CallDetector) -> list[Tensor]:
        hp = {k: x.new_full((), v) if isinstance(v, float) else v for k, v in cell.items()}
        hp, t = copy.deepcopy(hp), x.new_ones(())
        state = optimizer.init(x.clone(), y.clone())
        state = {key: workload.placed(value).clone() for key, value in state.items()}
        problem = _Saddle()
        with watch:
            new_x, new_y, state = optimizer.step(problem, x.clone(), y.clone(), state, hp, t)
        watch.redraws = problem.redraws
        optimizer.rates(state, hp, t)
        return [new_x, new_y, *state.values()]

    def attempt(watch: _CallDetector, shared: PluginState) -> list[Tensor]:
        before = generator_states(x.device)
        optimizer = kind()
        if generator_states(x.device) != before:
            watch.cause = "draws random numbers in `__init__`"
        itself = PluginState(optimizer)
        with seeded(0, x.device):
            found = step(optimizer, watch)
        watch.changed = itself.changed() or shared.changed()
        if not watch.changed:
            # Once more, for state that the first step made, or that no snapshot enters.
            itself = PluginState(optimizer)
            with seeded(0, x.device):
                is_same = all(map(_is_repeated, found, step(optimizer, watch)))
            watch.changed = itself.changed() or (None if is_same else "self")
        return found

    return _probed(PluginState(kind), x.device, attempt)


def _probed(
    state: PluginState,
    device: torch.device,
    attempt: Callable[[_CallDetector, PluginState], list[Tensor]],
) -> Verdict:
    """Makes the attempt twice, from the same seed and the same Python state."""
    results, strays = [], [stray_generators()]
    for _ in range(2):
        watch = _CallDetector(device)
        try:
            with seeded(0, device), torch.no_grad():
                results.append(attempt(watch, state))
        except Exception as error:
            if is_out_of_memory(error):
                raise
            cause = watch.cause or f"raised when it was examined: {explain(error)}"
            return Verdict(False, cause, is_proven=bool(watch.cause))
        finally:
            state.restore()
        strays.append(stray_generators())

    for name in strays[0]:
        if strays[0][name] != strays[1][name] != strays[2][name]:
            return _refusal(f"draws from {name}, which is not seeded for each step")
    if stuck := state.changed():
        return _refusal(f"advances `{stuck}`, which cannot be turned back")
    if not all(map(_is_repeated, *results)):
        return _refusal("gives other numbers each time from the same seed")
    cause = f"changes `{watch.changed}`" if watch.changed else watch.cause
    return Verdict(not cause, cause, bool(watch.changed), redraws=watch.redraws)


def _refusal(cause: str) -> Verdict:
    return Verdict(False, cause + _MEND, is_repeatable=False)


def stray_generators() -> dict[str, object]:
    _, numbers, *position = np.random.get_state()
    return {
        "Python's `random`": random.getstate(),
        "`numpy.random`": (np.asarray(numbers).tobytes(), position),
    }


def _is_repeated(one: Tensor, other: Tensor) -> bool:
    """Some of a GPU's sums are taken in another order each time."""
    if one.is_cpu or not one.is_floating_point():
        return bool(((one == other) | one.isnan()).all())
    gap = torch.finfo(one.dtype).eps ** 0.5 * torch.linalg.vector_norm(one.nan_to_num())
    return bool((((one - other).abs() <= gap) | ~one.isfinite()).all())
