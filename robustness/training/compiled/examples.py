"""`Workload.over_examples`, compiled to take a few examples at a time through all its layers."""

from collections.abc import Callable, Hashable

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten

from robustness.training.compiled.kernel import Kernel
from robustness.training.recovery import explain, is_out_of_memory
from robustness.training.replay import record
from robustness.training.workload import OfExamples, Tensors

# So many fill whole vectors, and stay in the cache from one layer to the next.
_AT_ONCE = 64
_CHECKED_CALLS = 3


class _Checked:
    """The kernel takes the batches as it would the trials of a pack."""

    def __init__(self, function: OfExamples, tensors: Tensors, batches: Tensor) -> None:
        leaves, structure = tree_flatten((batches[:1], tensors))
        recording = record(lambda own, t: ([function(t, own[0])[None]], 0), leaves, structure)
        self._kernel = Kernel(recording.graph, leaves, 1)
        self._function, self._unchecked = function, _CHECKED_CALLS

    def __call__(self, tensors: Tensors, batches: Tensor) -> Tensor:
        (found,) = self._kernel([[batches, *tensors.values()]])
        if self._unchecked and (expected := self._function(tensors, batches[-1])).isfinite().all():
            if not (found[-1] - expected).abs().max() <= 1e-3 * expected.abs().max():
                raise ArithmeticError("other numbers than torch's; please report this")
            self._unchecked -= 1
        return found.flatten(0, 1)


class CompiledExamples:
    def __init__(self, say: Callable[[str], None], asked: bool) -> None:
        self._say, self._asked = say, asked
        self._known: dict[Hashable, _Checked | None] = {}

    def __call__(self, function: OfExamples, tensors: Tensors, examples: Tensor) -> Tensor | None:
        """None if torch must do it."""
        forms = [(name, tensor.shape, tensor.dtype) for name, tensor in tensors.items()]
        key = (function, examples.shape[1:], examples.dtype, *forms)
        filling = examples[:1].expand(-len(examples) % _AT_ONCE, *examples.shape[1:])
        batches = torch.cat([examples, filling]).unflatten(0, (-1, _AT_ONCE))
        try:
            if key not in self._known:
                self._known[key] = _Checked(function, tensors, batches)
            checked = self._known[key]
            return checked(tensors, batches)[: len(examples)] if checked else None
        except Exception as error:
            if is_out_of_memory(error):
                raise
            if self._asked or isinstance(error, ArithmeticError):
                self._say(f"is scored uncompiled, as compiling raised {explain(error)}")
        self._known[key] = None
        return None
