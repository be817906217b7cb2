"""Gradients that compose with torch.func's transforms, without loading torch's compiler.

torch.func imports the compiler for its first backward pass, which takes as long as importing torch.
`torch.func.vjp` runs a function on tensors that it tracks, and there autograd can do that pass.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from robustness.training.trees import flattened, unflattened


def grad_and_value(
    function: Callable[..., Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """As `torch.func.grad_and_value`, but for the tensors that are passed, even if the function
    puts others in their place."""

    def run(*arguments: Any) -> tuple[Any, Any]:
        given, structure = flattened(arguments)

        def differentiated(tracked: dict[int, Tensor]) -> tuple[Any, Any]:
            for tensor in tracked.values():
                tensor.requires_grad = False
            own = unflattened([tracked.get(at, one) for at, one in enumerate(given)], structure)
            chosen = own[argnums] if isinstance(argnums, int) else tuple(own[at] for at in argnums)
            leaves, shape = flattened(chosen)
            for leaf in leaves:
                leaf.requires_grad = True
            result = function(*own)
            return unflattened(_gradients(result[0] if has_aux else result, leaves), shape), result

        # Also the other arguments, so that a function which sets their flags spares the caller's.
        floats = {at: one for at, one in enumerate(given) if _can_be_tracked(one)}
        gradients, *_, result = torch.func.vjp(differentiated, floats, has_aux=True)
        return gradients, result

    return run


def _can_be_tracked(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def _gradients(value: Tensor, leaves: list[Tensor]) -> list[Tensor]:
    found: tuple[Tensor | None, ...] = (None,) * len(leaves)
    if value.requires_grad:
        # With a graph, so that an outer transform can differentiate them again.
        found = torch.autograd.grad(value, leaves, create_graph=True, allow_unused=True)
    pairs = zip(leaves, found, strict=True)
    return [torch.zeros_like(leaf) if gradient is None else gradient for leaf, gradient in pairs]
