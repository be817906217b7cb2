"""A recorded step as a CUDA graph: one launch for all its kernels."""

import functools
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from robustness.training.steps.contract import Function, Step, StepOutput
from robustness.training.steps.recorded import record

_WARM_UP_STEPS = 2


class CudaGraphStep(Step):
    """A graph works on fixed addresses. So it has tensors of its own for its arguments, and ends
    by writing its results over them, ready for the next step."""

    name = "cuda-graph"
    device_type = "cuda"

    def __init__(self, function: Function, own: list[Tensor], shared: list[Tensor]) -> None:
        self._graph, self._evaluations = record(function, own, shared)
        self.release()

    def release(self) -> bool:
        self._replay: Callable[[], object] | None = None
        self._own: list[Tensor] = []
        self._shared: list[Tensor] = []
        return True

    def _in_place(self) -> None:
        *carried, finite = self._graph.forward(*self._own, *self._shared)
        self._carried = len(carried)
        _fill(self._own[: self._carried], carried)
        self._finite.copy_(finite)

    def __call__(self, own: list[Tensor], steps: Sequence[list[Tensor]]) -> StepOutput:
        if self._replay is None:
            self._own, self._shared = ([t.clone() for t in group] for group in (own, steps[0]))
            self._finite = own[0].new_empty(len(own[0]), dtype=torch.bool)
            self._replay = captured(self._in_place)
        _fill(self._own, own)
        finite = self._finite.new_empty(len(steps), len(own[0]))
        for row, shared in zip(finite, steps, strict=True):
            _fill(self._shared, shared)
            self._replay()
            row.copy_(self._finite)
        return StepOutput(
            [t.clone() for t in self._own[: self._carried]], finite, self._evaluations
        )


def _fill(places: Sequence[Tensor], tensors: Sequence[Tensor]) -> None:
    for place, tensor in zip(places, tensors, strict=True):
        place.copy_(tensor)


def captured(work: Callable[[], None]) -> Callable[[], object]:
    """What replays `work`, which is run a few times first."""
    main, side, graph = torch.cuda.current_stream(), _side_stream(), torch.cuda.CUDAGraph()
    side.wait_stream(main)
    try:
        # Where a capture fails, `torch.cuda.graph` does not leave its stream; this does.
        with torch.cuda.stream(side):
            # cuBLAS and cuDNN set themselves up on first use, which no graph may hold.
            for _ in range(_WARM_UP_STEPS):
                work()
            _without_waiting(work)
            try:
                _capture(graph, work)
            except Exception:
                # A capture that fails leaves CUDA's generator unusable until one has succeeded.
                with suppress(Exception):
                    _capture(torch.cuda.CUDAGraph(), lambda: torch.ones(1, device="cuda"))
                raise
    finally:
        main.wait_stream(side)
    return graph.replay


@functools.cache
def _side_stream() -> torch.cuda.Stream:
    """One for all captures, as cuBLAS keeps a workspace for each stream that it has seen."""
    with torch.cuda.stream(side := torch.cuda.Stream()):
        # Made amid a step, that workspace could pin a far larger block of the allocator's.
        torch.ones(2, 2, device="cuda").matmul(torch.ones(2, 2, device="cuda"))
    return side


def _capture(graph: torch.cuda.CUDAGraph, work: Callable[[], object]) -> None:
    # Ray's threads must stay free to call CUDA meanwhile.
    with torch.cuda.graph(graph, stream=_side_stream(), capture_error_mode="thread_local"):
        work()


def _without_waiting(work: Callable[[], None]) -> None:
    """Raises if `work` waits for the device. That is harmless here, and ruins a capture."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
        torch.cuda.set_sync_debug_mode("error")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode(before)
