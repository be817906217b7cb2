"""Compiled steps, kept across packs, and held to torch's own results before they are trusted."""

import ctypes
import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from robustness.training.compiled.building import BuildError, built
from robustness.training.compiled.lowering import lower
from robustness.training.compiled.program import Buffer, NotCompilableError, Program, View, fresh
from robustness.training.compiled.source import write
from robustness.training.replay import Recording, Step, record

# A step that needs more than this has left the core's caches, and torch's products are as good.
MOST_SCRATCH_BYTES = 2**23
_CHECKED_STEPS = 3
_CHECKED_TRIALS = 8
# Draws whose shapes keep changing would be compiled without end.
_MOST_SHAPES = 4


class Kernel:
    """A recording of a pack of one, for any pack. The first `own` inputs have a trial axis."""

    def __init__(self, recording: Recording, inputs: Sequence[Tensor], own: int) -> None:
        graph = recording.graph
        arguments = graph.graph.find_nodes(op="placeholder")
        captured = graph.graph.find_nodes(op="get_attr")
        self._captured = [getattr(graph, str(node.target)).contiguous() for node in captured]
        views = [fresh(tuple(t.shape), t.dtype) for t in (*inputs, *self._captured)]
        program = Program()
        tensors = {view.buffer: at < own for at, view in enumerate(views)}
        self._outputs: list[View] = []
        for value in lower(graph, program, dict(zip(arguments + captured, views, strict=True))):
            # An input that is handed on, as a previous point is, needs no copy.
            if not (
                isinstance(value, View) and value.is_whole() and tensors.get(value.buffer, True)
            ):
                value = program.copied(value)
            self._outputs.append(value)
            tensors[value.buffer] = True
        self._buffers: list[Buffer] = list(tensors)
        source = write(program.needed_for(self._buffers), tensors)
        if source.scratch_bytes > MOST_SCRATCH_BYTES:
            raise NotCompilableError("more memory than a core's cache holds")
        self._scratch_bytes = source.scratch_bytes
        self._function = built(source.text).step
        self._function.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_long] * 2
        self._function.restype = None
        self._threads = ThreadPoolExecutor()

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        size = len(inputs[0])
        tensors = [tensor.contiguous() for tensor in inputs] + self._captured
        tensors += [torch.empty(size, b.size, dtype=b.dtype) for b in self._buffers[len(tensors) :]]
        pointers = (ctypes.c_void_p * len(tensors))(*(tensor.data_ptr() for tensor in tensors))

        def step(first: int, last: int) -> None:
            scratch = torch.empty(self._scratch_bytes, dtype=torch.uint8)
            self._function(pointers, scratch.data_ptr(), first, last)

        if (threads := min(torch.get_num_threads(), size)) == 1:
            step(0, size)
        else:
            ends = [size * part // threads for part in range(threads + 1)]
            for done in [self._threads.submit(step, *span) for span in itertools.pairwise(ends)]:
                done.result()
        filled = dict(zip(self._buffers, tensors, strict=True))
        return [filled[view.buffer].view(size, *view.shape[1:]) for view in self._outputs]


class _Checked:
    def __init__(self, step: Step, leaves: list[Tensor], structure: Any, own: int) -> None:
        self._own = own
        self._recording = record(step, self._one(leaves, 0), structure)
        self._kernel = Kernel(self._recording, self._one(leaves, 0), own)
        self._unchecked = _CHECKED_STEPS

    def _one(self, leaves: list[Tensor], row: int) -> list[Tensor]:
        return [leaf[row : row + 1] for leaf in leaves[: self._own]] + leaves[self._own :]

    def __call__(self, leaves: list[Tensor]) -> tuple[Any, float]:
        outputs = self._kernel(leaves)
        if self._unchecked:
            self._check(leaves, outputs)
        return tree_unflatten(outputs, self._recording.structure), self._recording.evaluations

    def _check(self, leaves: list[Tensor], outputs: list[Tensor]) -> None:
        """An unstable trial can make much of a rounding error, so one that agrees is enough."""
        size, compared = len(leaves[0]), False
        for row in range(size - 1, -1, -max(size // _CHECKED_TRIALS, 1)):
            expected = self._recording.graph(*self._one(leaves, row))
            if all(tensor.isfinite().all() for tensor in expected):
                compared = True
                if all(map(_close, (output[row] for output in outputs), expected)):
                    self._unchecked -= 1
                    return
        if compared:
            raise BuildError("a compiled step gave other numbers than torch; please report this")


def _close(found: Tensor, expected: Tensor) -> bool:
    """But for the few elements where a sign or a ReLU went the other way."""
    tolerance = 1e-7 if expected.dtype == torch.float64 else 1e-3
    found, expected = found.double().flatten(), expected.double().flatten()
    near = (found - expected).abs() <= tolerance * (expected.abs() + expected.abs().mean())
    return bool(near.double().mean() >= 0.995)


class Kernels:
    def __init__(self, say: Callable[[str], None], asked: bool) -> None:
        """Most steps that cannot be compiled would gain nothing, so only who `asked` is told."""
        self._say, self._asked = say, asked
        self._steps: dict[Hashable, dict[Hashable, _Checked | None]] = defaultdict(dict)

    def call(self, key: Hashable, step: Step, arguments: tuple[Any, ...]) -> Any:
        """`step(*arguments)`, or None if it is left to torch.

        The first argument holds the tensors with a trial axis, and so does every result.
        """
        leaves, structure = tree_flatten(arguments)
        if not all(isinstance(leaf, Tensor) for leaf in leaves):
            return None
        own, steps = len(tree_leaves(arguments[0])), self._steps[key]
        form = tuple((leaf.shape[at < own :], leaf.dtype) for at, leaf in enumerate(leaves))
        try:
            if form not in steps and len(steps) < _MOST_SHAPES:
                steps[form] = _Checked(step, leaves, structure, own)
            return checked(leaves) if (checked := steps.get(form)) else None
        except NotCompilableError as error:
            if self._asked:
                self._say(f"leaves a step uncompiled, as it needs {error}")
        except BuildError as error:
            self._say(f"trains uncompiled, which is slower, as {error}")
        steps[form] = None
        return None
