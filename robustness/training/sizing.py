"""Choosing a pack's size, and foreseeing its time and memory, by taking a few real steps."""

import math
import time
import weakref
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from robustness.optimizers.adafm import AdaFM
from robustness.study.resolved import Params
from robustness.training import evaluation
from robustness.training.recovery import explain, is_out_of_memory
from robustness.training.trainer import LOOK_EVERY, Trainer

_CPU_BYTES = 2**30
_LARGEST = 4096
_SMALL_STEP_BYTES = 2**25
# In a step this long, the overhead that packing spreads is already small.
_LONG_STEP_SECONDS = 0.25
# A compiled pack shares only its draws, which cost next to nothing once it has so many parameters.
_COMPILED_PARAMETERS = 2**19


class Sizing(NamedTuple):
    size: int
    trial_seconds: float
    """A rough figure for one trial's steps, without evaluations."""
    compiled: bool = False
    """Whether workers should compile the task's steps."""


class Cost(NamedTuple):
    trial_seconds: float
    pack_bytes: int


class _PeakBytes(TorchDispatchMode):
    """The most that new tensors held at once. torch keeps no such count for the CPU."""

    def __init__(self) -> None:
        super().__init__()
        self._held: dict[int, int] = {}
        self._now = self.peak = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        given = {id(t.untyped_storage()) for t in tree_leaves(args) if isinstance(t, torch.Tensor)}
        for storage in (t.untyped_storage() for t in tree_leaves(result) if torch.is_tensor(t)):
            if id(storage) not in given and id(storage) not in self._held:
                self._held[id(storage)] = storage.nbytes()
                self._now += storage.nbytes()
                weakref.finalize(storage, self._release, id(storage))
        self.peak = max(self.peak, self._now)
        return result

    def _release(self, key: int) -> None:
        self._now -= self._held.pop(key)


def _peak_bytes(device: torch.device, work: Callable[[], object]) -> int:
    if device.type != "cuda":
        with _PeakBytes() as counter:
            work()
        return counter.peak
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    work()
    return torch.cuda.max_memory_allocated(device) - before


def _seconds(device: torch.device, work: Callable[[], object]) -> float:
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    wait()
    began = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - began


def _first_step(trainer: Trainer, optimizer: type, cells: list[Params]) -> object:
    return next(trainer.steps(trainer.pack(optimizer, cells, 0), 0))


def _step_bytes(trainer: Trainer, optimizer: type, cell: Params) -> int:
    """What one trial's step takes in torch."""
    plain = Trainer(trainer.workload, replay=False)
    return _peak_bytes(trainer.workload.device, lambda: _first_step(plain, optimizer, [cell]))


def _step_seconds(
    trainer: Trainer, optimizer: type, cells: list[Params], budget: float, warm: bool = False
) -> float:
    """The median step, after a first that also pays for recording, unless the trainer is `warm`."""
    device, count = trainer.workload.device, trainer.workload.steps
    steps = trainer.steps(trainer.pack(optimizer, cells, 0), 0)
    times = [_seconds(device, lambda: next(steps))]
    if warm and times[0] > _LONG_STEP_SECONDS:
        return times[0]
    while len(times) < count and (len(times) < 2 or sum(times[1:]) < budget):
        times.append(_seconds(device, lambda: next(steps)))
    later = sorted(times[1:] or times)
    return later[len(later) // 2]


def _compiled_seconds(
    trainer: Trainer, optimizer: type, cell: Params, size: int, each: int
) -> float:
    """For one trial's step. Trials run in turn, so a few tell as much as a whole pack."""
    size = max(min(size, _SMALL_STEP_BYTES // max(each, 1)), 1)
    steps = trainer.steps(trainer.pack(optimizer, [cell] * size, 0), 0)
    # The first steps are checked against torch, and the later ones come some at a time.
    if trainer.workload.steps >= 2 * LOOK_EVERY:
        deque(islice(steps, LOOK_EVERY))
    began = time.perf_counter()
    taken = len([*islice(steps, LOOK_EVERY)])
    return (time.perf_counter() - began) / taken / size


def _compiles(trainer: Trainer, optimizer: type, cell: Params, each: int) -> bool:
    """Tries only a small step, as a large one takes long to compile."""
    if not trainer.kernels or each > _SMALL_STEP_BYTES:
        return False
    next(trainer.steps(pack := trainer.pack(optimizer, [cell], 0), 0))
    return pack.compiled


@torch.no_grad()
def choose_size(
    trainer: Trainer, most: int, gpu_share: float, compile_from: float = math.inf
) -> Sizing:
    """The size of a task's packs, of at most `most` trials. Adds to the trainer's notices.

    The trainer is told to compile if a trial's step takes `compile_from` bytes or more.
    AdaFM stands for every optimizer, as none of the built-in ones does much more in a step.
    """
    plain = Trainer(trainer.workload, replay=False)
    device, steps = trainer.workload.device, trainer.workload.steps
    room = _CPU_BYTES
    if device.type == "cuda":
        room = int(0.8 * gpu_share * torch.cuda.get_device_properties(device).total_memory)
    cell = AdaFM.defaults
    each = _step_bytes(trainer, AdaFM, cell)
    most = min(most, _LARGEST, max(room // max(each, 1), 1))
    if each >= compile_from:
        trainer.compile()
    if _compiles(trainer, AdaFM, cell, each):
        game = trainer.pack(AdaFM, [cell], 0).game
        size = min(most, max(_COMPILED_PARAMETERS // (game.x.size + game.y.size), 1))
        seconds = _compiled_seconds(trainer, AdaFM, cell, size, each)
        return Sizing(size, seconds * steps, compiled=True)
    # The workers try a large step themselves.
    untried = trainer.kernels is not None and each > _SMALL_STEP_BYTES
    return _grown(plain, most, trainer.notices)._replace(compiled=untried)


def _grown(trainer: Trainer, most: int, notices: list[str]) -> Sizing:
    """Quadruple the pack for as long as that makes a trial at most a tenth slower."""
    cell, steps = AdaFM.defaults, trainer.workload.steps
    size, seconds = 1, _step_seconds(trainer, AdaFM, [cell], 0.02, warm=True)
    while size < most and seconds < _LONG_STEP_SECONDS:
        larger = min(4 * size, most)
        try:
            longer = _step_seconds(trainer, AdaFM, [cell] * larger, 0.05)
        except Exception as error:
            if not is_out_of_memory(error):
                notices.append(f"trains one trial at a time, as a pack raised {explain(error)}")
            break
        if longer / larger > 1.1 * seconds / size:
            break
        size, seconds = larger, longer
    return Sizing(size, seconds / size * steps)


@torch.no_grad()
def measure(trainer: Trainer, optimizer: type, cell: Params, size: int) -> Cost:
    """What a trial costs in a pack of this size, with its evaluations, if none diverges."""
    device, steps = trainer.workload.device, trainer.workload.steps
    cells = [cell] * size
    try:
        each = _step_bytes(trainer, optimizer, cell) if trainer.kernels else 0
        if _compiles(trainer, optimizer, cell, each):
            step = size * _compiled_seconds(trainer, optimizer, cell, size, each)
        else:
            trainer = Trainer(trainer.workload) if trainer.kernels else trainer
            step = _step_seconds(trainer, optimizer, cells, 0.5)
    except Exception as error:
        if size == 1:
            raise
        return measure(trainer, optimizer, cell, size // 2 if is_out_of_memory(error) else 1)
    pack = trainer.pack(optimizer, cells, 0)
    rows = list(range(size if trainer.workload.packs_evaluation else 1))
    scoring = _peak_bytes(device, lambda: evaluation.evaluate(pack, rows, 0))
    scored = _seconds(device, lambda: evaluation.evaluate(pack, rows, 0)) / len(rows)
    stepping = _peak_bytes(device, lambda: _first_step(trainer, optimizer, cells))
    data = sum(tensor.nbytes for tensor in trainer.workload.data.values())
    seconds = step / size * steps + scored * math.ceil(steps / trainer.eval_every)
    return Cost(seconds, data + max(stepping, scoring))
