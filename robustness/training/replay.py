"""Recording a step's tensor operations once, to replay them without torch.func's overhead."""

from collections.abc import Callable, Hashable
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor
from torch.fx.experimental import proxy_tensor
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

# Recording costs about as much as replaying saves in this many steps. Both grow with the number
# of operations, so the figure holds for any model.
PAYS_AFTER_STEPS = 150
_KEPT = 16

Step = Callable[..., tuple[Any, float]]


class Recording(NamedTuple):
    graph: torch.fx.GraphModule
    """From the flattened arguments to the flattened result."""
    structure: Any
    evaluations: float


class Replays:
    """Recorded steps, kept across packs. A step returns tensors and a count that never varies."""

    def __init__(self) -> None:
        self._recorded: dict[Hashable, Recording] = {}

    def call(
        self, key: Hashable, step: Step, arguments: tuple[Any, ...], steps_left: int
    ) -> tuple[Any, float]:
        """`step(*arguments)`. Steps with the same `key` must be the same function."""
        leaves, structure = tree_flatten(arguments)
        # A recording bakes in shapes and every value that is not a tensor.
        key = (
            key,
            structure,
            *(leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in leaves),
        )
        if key not in self._recorded:
            if steps_left < PAYS_AFTER_STEPS:
                return step(*arguments)
            if len(self._recorded) == _KEPT:
                del self._recorded[next(iter(self._recorded))]
            self._recorded[key] = record(step, leaves, structure)
        graph, structure, count = self._recorded[key]
        return tree_unflatten(graph.forward(*leaves), structure), count


def record(step: Step, leaves: list[Any], structure: Any) -> Recording:
    seen: dict[str, Any] = {}

    def flat_step(*inputs: Any) -> list[Tensor]:
        result, seen["count"] = step(*tree_unflatten(inputs, structure))
        outputs, seen["structure"] = tree_flatten(result)
        return outputs

    # Copies, because one tensor given twice would be recorded as one input.
    copies = [leaf.clone() if isinstance(leaf, Tensor) else leaf for leaf in leaves]
    # Noting each value as a fake tensor would be most of the work.
    with mock.patch.object(proxy_tensor, "extract_val", _noted, create=True):
        graph = proxy_tensor.make_fx(flat_step)(*copies)
    graph.graph.eliminate_dead_code(_has_effect)
    graph.recompile()
    return Recording(graph, seen["structure"], seen["count"])


def _noted(value: Any, *_: Any, **__: Any) -> Any:
    return tree_map_only(Tensor, lambda t: SimpleNamespace(shape=t.shape, dtype=t.dtype), value)


def _has_effect(node: torch.fx.Node) -> bool:
    # BatchNorm moves its statistics without saying so in its schema.
    return node.is_impure() or "batch_norm." in str(node.target)
