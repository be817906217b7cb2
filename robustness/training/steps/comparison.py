"""Whether a fast step gave the plain step's results, for every trial, up to rounding.

A fixed tolerance cannot tell. One rounding error can switch a ReLU, or decide the whole gradient of
a saturated tanh, and a tolerance that allows for this in any trial would let real faults through.
So a trial that misses a tight one gets a second test: does the plain step itself move that much
here, if its operations round otherwise?
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from robustness.training.dispatch import TorchDispatchMode
from robustness.training.steps.contract import StepOutput
from robustness.training.trees import map_tensors

# Both in units of the dtype's ε.
_LAST_BITS, _NUDGE = 16, 4
_NUDGES = 3
_MARGIN = 4
_MOST_DRAWN = 2**16
# A derivative looks for these results among their arguments.
_EXACT = {"max", "min", "amax", "amin"}


def first_difference(
    found: StepOutput, expected: StepOutput, own: list[Tensor], plain: Callable[[], StepOutput]
) -> int | None:
    """Of one step from `own`: the first result that differs, counting `finite` last."""
    before = own[: len(expected.carried)]
    for at, (ours, theirs) in enumerate(zip(found.carried, expected.carried, strict=True)):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return at
    # A trial that has diverged is never read again; of one that diverges now, only that it does.
    was_finite = torch.stack([_largest(tensor).isfinite() for tensor in before]).all(0)
    counts = torch.stack([*[was_finite & expected.finite[0]] * len(before), was_finite])
    gaps = _gaps(found, expected).where(counts, 0)
    tight = [*map(_tolerance, expected.carried, before), torch.zeros_like(gaps[-1])]
    tolerances = torch.stack(tight).nan_to_num(0)

    agrees = gaps <= tolerances
    # Each nudge is followed by its opposite, so that one of them crosses a kink that is near.
    nudges = itertools.product(range(_NUDGES), (1, -1))
    while not agrees.all():
        if (nudge := next(nudges, None)) is None:
            return int(agrees.all(1).logical_not().nonzero()[0])
        with _OtherRounding(own[0].device, *nudge):
            other = plain()
        doubt = _gaps(other, expected).where(other.finite[0] & expected.finite[0], 0)
        agrees |= gaps <= tolerances + _MARGIN * doubt
    return None


def _largest(tensor: Tensor) -> Tensor:
    """Each trial's largest magnitude."""
    flat = tensor[:, None].flatten(1)
    if not flat.numel():
        return flat.new_zeros(len(flat), dtype=torch.float64)
    return (flat if flat.is_floating_point() else flat.double()).abs().amax(1).double()


def _gaps(one: StepOutput, other: StepOutput) -> Tensor:
    """[results, trials]. Infinite where either is not finite."""
    pairs = zip([*one.carried, one.finite[0]], [*other.carried, other.finite[0]], strict=True)
    gaps = [_largest(a - b if a.is_floating_point() else a != b) for a, b in pairs]
    return torch.stack(gaps).nan_to_num(math.inf, math.inf)


def _tolerance(after: Tensor, before: Tensor) -> Tensor:
    """Half the digits of the step's change, and the last bits of the result."""
    if not after.is_floating_point():
        return torch.zeros_like(_largest(after))
    limits = torch.finfo(after.dtype)
    change = _largest(after - before if after.shape == before.shape else after)
    return limits.eps**0.5 * change + _LAST_BITS * limits.eps * _largest(after) + limits.tiny


class _OtherRounding(TorchDispatchMode):
    """Changes the last bits of every operation's result at random (Monte Carlo arithmetic)."""

    def __init__(self, device: torch.device, seed: int, sign: int) -> None:
        super().__init__()
        self._generator, self._sign = torch.Generator(device).manual_seed(seed), sign

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = str(func).split(".")[1]
        if func.is_view or name.endswith("_") or name in _EXACT:
            return result
        return map_tensors(self._nudged, result)

    def _nudged(self, tensor: Tensor) -> Tensor:
        if not tensor.is_floating_point() or tensor.device != self._generator.device:
            return tensor
        # Drawing a number for each element of a large tensor would take longer than the step.
        some = tensor
        for axis in range(tensor.ndim - 1):
            some = some.narrow(axis, 0, 1) if some.numel() > _MOST_DRAWN else some
        share = torch.empty_like(some).uniform_(-1, 1, generator=self._generator)
        if tensor.ndim <= 1:
            # One whole number for each trial is a counter.
            share.masked_fill_(tensor.frac() == 0, 0)
        size = self._sign * _NUDGE * torch.finfo(tensor.dtype).eps
        return tensor.addcmul(share, tensor, value=size)
