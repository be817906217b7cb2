"""Stopping in pdb at the user's line that raised, or that first made a number not finite."""

import inspect
import math
import pdb
import traceback
from collections.abc import Callable, Sequence
from types import FrameType, TracebackType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import Node
from torch.overrides import TorchFunctionMode

from robustness.training.recovery import is_library_file, users_line
from robustness.training.trees import flattened, tensors_in

Stack = Sequence[tuple[FrameType, int]]
"""Frames with their lines, from the outermost."""


class _NotFinite(BaseException):
    """No Exception, which training would take for the divergence that it is."""

    def __init__(self, words: str, stack: Stack) -> None:
        self.words, self.stack = words, stack


def _floats(tree: Any) -> list[Tensor]:
    return [t for t in tensors_in(tree) if t.is_floating_point() and t.layout == torch.strided]


def _is_finite(tree: Any) -> bool:
    numbers = [leaf for leaf in flattened(tree)[0] if isinstance(leaf, float)]
    return all(map(math.isfinite, numbers)) and all(t.isfinite().all() for t in _floats(tree))


def _new_fault(made: Any, from_finite: bool) -> str | None:
    """An infinity that was put in, as in an attention mask, is none."""
    if any(tensor.isnan().any() for tensor in _floats(made)):
        return "NaN"
    return "an infinity" if from_finite and not _is_finite(made) else None


class _NonFiniteDetector(TorchFunctionMode):
    """Raises at the first call of torch, or derivative of one, that leaves the finite numbers."""

    def __init__(self, outermost: FrameType | None, in_losses: bool) -> None:
        super().__init__()
        self._outermost, self._in_losses = outermost, in_losses
        self._hooked: set[Node] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.is_grad_enabled() and not self._in_losses:
            return func(*args, **(kwargs or {}))
        name, from_finite = getattr(func, "__name__", str(func)), _is_finite((args, kwargs))
        result = func(*args, **(kwargs or {}))
        # An empty tensor holds whatever was in its memory, and an attribute is nothing new.
        if "empty" in name or name == "__get__":
            return result
        made = args[:1] if result is None else result
        if fault := _new_fault(made, from_finite):
            raise _NotFinite(f"`{name}` gave {fault}", self._stack())
        self._hook([tensor.grad_fn for tensor in _floats(made)], name)
        return result

    def _stack(self) -> Stack:
        stack = [*traceback.walk_stack(inspect.currentframe())]
        frames = [frame for frame, _ in stack]
        inner = stack[: frames.index(self._outermost) + 1] if self._outermost in frames else stack
        return [
            entry
            for entry in reversed(inner)
            if entry[0].f_code.co_name not in vars(_NonFiniteDetector)
        ]

    def _hook(self, nodes: list[Node | None], name: str) -> None:
        """The backward pass runs no line of the user's, so it is blamed on the forward one."""
        stack = self._stack() if any(nodes) else ()

        def check(made: Any, given: Any) -> None:
            if fault := _new_fault(made, _is_finite(given)):
                raise _NotFinite(f"the derivative of `{name}` gave {fault}", stack)

        # One call may make several nodes. The list grows as it is walked.
        for node in nodes:
            if node is not None and node not in self._hooked:
                self._hooked.add(node)
                node.register_hook(check)
                nodes += [earlier for earlier, _ in node.next_functions]


def first_fault(repeat: Callable[[], object], in_losses: bool) -> tuple[str, Stack]:
    """What went first when `repeat` did again what diverged, in words; and where.

    A loss may overflow and do no harm, so it is watched only if its gradient is known to have.
    """
    try:
        with torch.no_grad(), _NonFiniteDetector(inspect.currentframe(), in_losses):
            repeat()
    except _NotFinite as found:
        line = users_line(traceback.StackSummary.extract(iter(found.stack)))
        return f"First, {found.words}{line}.", found.stack
    return "No call of torch went first.", []


def stop(stack: Stack, before: object, after: object) -> None:
    """At the innermost of the user's own frames, if there is one. This frame is the outermost."""
    here = inspect.currentframe()
    assert here is not None
    stack, trace = [(here, here.f_lineno), *stack], None
    files = [frame.f_code.co_filename for frame, _ in stack]
    own = [count for count, file in enumerate(files, 1) if not is_library_file(file)]
    for frame, line in reversed(stack[: max(own, default=len(stack))]):
        trace = TracebackType(trace, frame, -1, line)
    if before:
        print("`up 99` leads to the trial's tensors `before` and `after` that step.")
    pdb.post_mortem(trace)
