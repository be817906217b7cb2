"""How a `torch.optim.Optimizer` class must be called, found by trying it on a toy problem.

Signatures don't tell: many classes make `closure` optional, then raise without one. So a
class takes a few steps in every way, for each cell's settings. It trains in the cheapest way that
ends where a gradient followed by `step(closure)` does or, if that raises, in any way that works.
"""

import json
import warnings
from collections.abc import Iterable
from enum import Enum
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from robustness.optimizers.torch_optim import DEFAULT_RATE, TorchClass, silence, toy
from robustness.study.resolved import Params, canonical
from robustness.training.randomness import SET_UP_SEED, others_seeded, seeded

# Some classes first look at the Hessian in their tenth step.
_STEPS = 12


class Calling(Enum):
    PLAIN = "a gradient, then `step()`"
    TWO_PASSES = "a gradient, `first_step()`, another, `second_step()`"
    GRADIENT_AND_CLOSURE = "a gradient, then `step(closure)`"
    CLOSURE = "`step(closure)`"
    GRAPH = "a gradient with `create_graph`, then `step()`"


def calling(one: TorchClass, settings: Params, shape: tuple[int, ...] = (2, 2)) -> Calling | None:
    """The cheapest way that leaves out nothing of its method. None if it raises in every way."""
    if one.is_elementwise:
        return Calling.PLAIN
    return _calling(one, canonical({k: settings[k] for k in one.arguments if k in settings}), shape)


@lru_cache(maxsize=4096)
def _calling(one: TorchClass, written: str, shape: tuple[int, ...]) -> Calling | None:
    settings = json.loads(written)
    fullest = _end_point(one, settings, Calling.GRADIENT_AND_CLOSURE, toy(*shape))
    for way in (Calling.TWO_PASSES, Calling.PLAIN, Calling.GRAPH, Calling.CLOSURE):
        end = _end_point(one, settings, way, toy(*shape))
        if end is not None and (fullest is None or _same(end, fullest)):
            return way
    return None if fullest is None else Calling.GRADIENT_AND_CLOSURE


def calling_for_all(one: TorchClass, groups: Iterable[Params]) -> Calling:
    """Of one instance whose groups have these settings. At ρ = 0, say, SAM needs no closure."""
    ways = [calling(one, settings) or Calling.PLAIN for settings in groups]
    return max(ways, key=list(Calling).index)


def needs_optional_pass(one: TorchClass, settings: Params) -> bool:
    """Whether a bare `step()` works, but leaves out part of its method."""
    is_plain = calling(one, settings) in (Calling.PLAIN, None)
    return not is_plain and _end_point(one, settings, Calling.PLAIN, toy(2, 2)) is not None


def takes_only_matrices(one: TorchClass, settings: Params) -> bool:
    return not calling(one, settings, (4,)) and bool(calling(one, settings))


def _same(one: Tensor, other: Tensor) -> bool:
    return torch.allclose(one, other, rtol=0, atol=0, equal_nan=True)


@torch.no_grad()
def _end_point(one: TorchClass, settings: Params, way: Calling, weights: Tensor) -> Tensor | None:
    def closure() -> Any:
        with torch.enable_grad():
            loss = weights.cosh().sum()
            (weights.grad,) = torch.autograd.grad(loss, weights, create_graph=way is Calling.GRAPH)
        return loss.detach()

    try:
        with (
            seeded(SET_UP_SEED, weights.device),
            others_seeded(SET_UP_SEED),
            silence(),
            warnings.catch_warnings(action="ignore"),
        ):
            optimizer: Any = one.build([weights], settings, DEFAULT_RATE if one.takes_lr else None)
            for _ in range(_STEPS):
                if way is not Calling.CLOSURE:
                    closure()
                if way is Calling.TWO_PASSES:
                    optimizer.first_step()
                    closure()
                    optimizer.second_step()
                elif way in (Calling.PLAIN, Calling.GRAPH):
                    with torch.set_grad_enabled(way is Calling.GRAPH):
                        optimizer.step()
                else:
                    optimizer.step(closure)
    except Exception:
        return None
    finally:
        weights.grad = None
    return weights.detach()
