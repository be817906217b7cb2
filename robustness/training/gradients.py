"""Gradients that compose with torch.func's transforms, without loading torch's compiler.

torch.func imports the compiler for its first backward pass, which takes as long as importing torch.
`torch.func.vjp` runs a function on tensors that it tracks, and there autograd can do that pass.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from robustness.training.trees import flattened, tensors_in, unflattened


def grad_and_value(
    function: Callable[..., Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Gives what `torch.func.grad_and_value` does, for arguments that hold only float tensors."""

    def with_gradients(*arguments: Any) -> tuple[Any, Any]:
        # All are tracked, so that a function which sets this flag leaves the caller's alone.
        for tensor in tensors_in(arguments):
            tensor.requires_grad = False
        # Before the call, which may put other tensors into its arguments.
        leaves, structure = flattened(
            arguments[argnums] if isinstance(argnums, int) else tuple(arguments[i] for i in argnums)
        )
        for leaf in leaves:
            leaf.requires_grad = True
        result = function(*arguments)
        return unflattened(_gradients(result[0] if has_aux else result, leaves), structure), result

    def run(*arguments: Any) -> tuple[Any, Any]:
        gradients, *_, result = torch.func.vjp(with_gradients, *arguments, has_aux=True)
        return gradients, result

    return run


def _gradients(value: Tensor, leaves: list[Tensor]) -> list[Tensor]:
    found: tuple[Tensor | None, ...] = (None,) * len(leaves)
    if value.requires_grad:
        # With a graph, so that an outer transform can differentiate them again.
        found = torch.autograd.grad(value, leaves, create_graph=True, allow_unused=True)
    pairs = zip(leaves, found, strict=True)
    return [torch.zeros_like(leaf) if gradient is None else gradient for leaf, gradient in pairs]
