"""A compiled step, and the memory that it runs on."""

import ctypes
import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor
from torch.fx import GraphModule

from robustness.training.compiled.building import built
from robustness.training.compiled.lowering import lower
from robustness.training.compiled.program import NotCompilableError, Program, View, fresh
from robustness.training.compiled.source import write

# A step that needs more than this has left the core's caches, and torch's products are as good.
MOST_SCRATCH_BYTES = 2**23


class Kernel:
    """The graph of a pack of one, for a pack of any size.

    The first `own` inputs have a trial axis, and so has every result.
    """

    def __init__(self, graph: GraphModule, inputs: Sequence[Tensor], own: int) -> None:
        arguments = graph.graph.find_nodes(op="placeholder")
        captured = graph.graph.find_nodes(op="get_attr")
        self._captured = [getattr(graph, str(node.target)).contiguous() for node in captured]
        views = [fresh(tuple(t.shape), t.dtype) for t in (*inputs, *self._captured)]
        program, buffers = Program(), [view.buffer for view in views]
        self._results: list[View] = []
        for value in lower(graph, program, dict(zip(arguments + captured, views, strict=True))):
            if not (isinstance(value, View) and value.is_whole()) or value.buffer in buffers:
                value = program.store(fresh(value.shape, value.dtype), value)
            self._results.append(value)
            buffers.append(value.buffer)
        source = write(program.needed_for(buffers), buffers)
        if source.scratch_bytes > MOST_SCRATCH_BYTES:
            raise NotCompilableError("more memory than a core's cache holds")
        self._scratch_bytes = source.scratch_bytes
        self._trial_bytes = np.array([b.size * b.dtype.itemsize for b in buffers], np.int64)
        self._trial_bytes[own : len(views)] = 0
        self._function = built(source.text).run
        self._function.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_long] * 3
        self._function.restype = None
        self._threads = ThreadPoolExecutor()

    def __call__(self, steps: Sequence[Sequence[Tensor]]) -> list[Tensor]:
        """Takes a step for each list of inputs, a trial at a time, so that it stays in cache.

        After the first step, all results but the last stand in for the first inputs. Returns those
        results as the last step left them, and then the last result of every step.
        """
        size, carried = len(steps[0][0]), len(self._results) - 1
        inputs = [[tensor.contiguous() for tensor in step] + self._captured for step in steps]
        results = [_empty(size, view) for view in self._results[:carried]]
        each = [_empty(size, self._results[carried]) for _ in steps]
        rows = ([*given, *results, last] for given, last in zip(inputs, each, strict=True))
        addresses = np.array([[tensor.data_ptr() for tensor in row] for row in rows], np.int64)

        def run(first: int, last: int) -> None:
            starts, strides = addresses.copy(), np.tile(self._trial_bytes, (len(steps), 1))
            # Between steps, a trial goes to and fro between two places that serve every trial.
            between = [[_empty(1, view) for view in self._results[:carried]] for _ in range(2)]
            read, written = slice(carried), slice(len(inputs[0]), -1)
            for turn, tensors in enumerate(between):
                places = [tensor.data_ptr() for tensor in tensors]
                starts[turn:-1:2, written] = starts[turn + 1 :: 2, read] = places
            strides[:-1, written] = strides[1:, read] = 0
            scratch = torch.empty(self._scratch_bytes, dtype=torch.uint8)
            tables = starts.ctypes.data, strides.ctypes.data
            self._function(*tables, scratch.data_ptr(), len(steps), first, last)

        if (threads := min(torch.get_num_threads(), size)) == 1:
            run(0, size)
        else:
            ends = [size * part // threads for part in range(threads + 1)]
            for done in [self._threads.submit(run, *span) for span in itertools.pairwise(ends)]:
                done.result()
        return results + each


def _empty(size: int, view: View) -> Tensor:
    return torch.empty(size, *view.shape[1:], dtype=view.dtype, device="cpu")
