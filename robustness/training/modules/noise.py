"""The random numbers that a loss asks torch for, drawn before the step and handed to it.

The step is then tensor operations and nothing else, it is the same on every device, and all
gradients on one draw see the same dropout masks.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor

from robustness.training.dispatch import TorchDispatchMode
from robustness.training.randomness import Stream, seeded, stream_seed
from robustness.training.trees import tensors_in

aten = torch.ops.aten
_CPU = torch.device("cpu")
_NOTHING = nullcontext()
_PLACING = ("device", "pin_memory", "layout", "memory_format", "generator")


class RandomCall(NamedTuple):
    """A call of a random operation whose result depends on no tensor's values."""

    caller: Any
    """The function of torch's that makes the call, such as `dropout`."""
    operation: Any
    blank: tuple[torch.Size, torch.dtype] | None
    """Of the tensor that it fills or imitates."""
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def drawn(self) -> Tensor:
        blank = [torch.empty(self.blank[0], dtype=self.blank[1])] if self.blank else []
        return self.operation(*blank, *self.args, **self.kwargs)


def seed_of(generator: torch.Generator, draw: int, loss: int) -> int:
    """Under this seed, a plain loop on a CPU gets the same numbers in that loss."""
    return stream_seed(generator.initial_seed(), Stream.STEP, 2 * draw + loss)


def drawn(
    wanted: Mapping[str, Sequence[RandomCall]], generator: torch.Generator, draw: int
) -> dict[str, list[Tensor]]:
    """For each loss."""
    numbers: dict[str, list[Tensor]] = {name: [] for name in wanted}
    for loss, (name, requests) in enumerate(wanted.items()):
        if requests:
            with seeded(seed_of(generator, draw, loss), _CPU):
                numbers[name] = [request.drawn() for request in requests]
    return numbers


def _request(
    caller: Any, operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> RandomCall | None:
    name = str(operation).split(".")[1]
    has_blank = name.endswith(("_", "_like")) or operation is aten.bernoulli.p
    if len(tensors_in((args, kwargs))) != has_blank or kwargs.get("generator") is not None:
        return None
    # Which of these dropout calls, and in what dtype, depends on vmap and the precision.
    if name.startswith("bernoulli"):
        mask = args[0].shape, torch.bool
        return RandomCall(caller, aten.bernoulli_.float, mask, args[1:] or (0.5,), {})
    blank = (args[0].shape, args[0].dtype) if has_blank else None
    kept = {key: value for key, value in kwargs.items() if key not in _PLACING}
    return RandomCall(caller, operation, blank, args[has_blank:], kept)


class Intercepting(TorchDispatchMode):
    """It slows every operation, so it is on only in those functions that may draw."""

    _caller: Any = None

    def around(self, function: Any) -> AbstractContextManager[Any]:
        self._caller = function
        return self

    def numbers_for(self, request: RandomCall) -> Tensor | None:
        raise NotImplementedError

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded not in func.tags:
            return func(*args, **kwargs)
        # What dropout calls on a GPU.
        if func is aten.native_dropout.default and args[2] is not False and args[1] < 1:
            kept = 1 - args[1]
            mask = self.__torch_dispatch__(aten.bernoulli.p, types, (args[0], kept))
            return args[0] * mask / kept, mask.bool()
        request = _request(self._caller, func, args, kwargs)
        if request is None or (numbers := self.numbers_for(request)) is None:
            return func(*args, **kwargs)
        if str(func).split(".")[1].endswith("_"):
            return args[0].copy_(numbers)
        # A draw's floats come in the task's dtype.
        usual = torch.get_default_dtype() if numbers.is_floating_point() else numbers.dtype
        dtype = kwargs.get("dtype") or (args[0].dtype if request.blank else usual)
        return numbers.new_zeros(numbers.shape, dtype=dtype).copy_(numbers)


class Noting(Intercepting):
    def __init__(self) -> None:
        super().__init__()
        self.requests: list[RandomCall] = []

    def numbers_for(self, request: RandomCall) -> None:
        self.requests.append(request)


class Substituting(Intercepting):
    """A call that was not foreseen draws for itself, and the step is then found not traceable."""

    def __init__(self, requests: Sequence[RandomCall], numbers: Sequence[Tensor]) -> None:
        super().__init__()
        self._waiting = deque(zip(requests, numbers, strict=True))

    def around(self, function: Any) -> AbstractContextManager[Any]:
        is_next = self._waiting and self._waiting[0][0].caller == function
        return super().around(function) if is_next else _NOTHING

    def numbers_for(self, request: RandomCall) -> Tensor | None:
        is_next = self._waiting and self._waiting[0][0] == request
        return self._waiting.popleft()[1] if is_next else None
