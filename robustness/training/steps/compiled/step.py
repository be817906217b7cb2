"""The compiler as a way of stepping."""

from collections.abc import Sequence

import torch
from torch import Tensor

from robustness.training.steps.compiled.building import BuildError
from robustness.training.steps.compiled.kernel import Kernel, ThreadsError
from robustness.training.steps.compiled.layers import SpelledOutInstanceNorm
from robustness.training.steps.compiled.program import NotCompilableError
from robustness.training.steps.contract import (
    Function,
    Step,
    StepOutput,
    UnfitError,
    UnsupportedError,
)
from robustness.training.steps.recorded import record


class CompiledStep(Step):
    name = "compiled"
    device_type = "cpu"
    in_turn = True

    def __init__(self, function: Function, own: list[Tensor], shared: list[Tensor]) -> None:
        one, shared = [t[:1].contiguous() for t in own], self.laid_out(shared)
        try:
            with SpelledOutInstanceNorm():
                graph, self._evaluations = record(function, one, shared)
            self._kernel = Kernel(graph, one + shared, len(one))
        except NotCompilableError as error:
            kind = UnfitError if isinstance(error, ThreadsError) else UnsupportedError
            raise kind(f"it needs {error}") from error
        except BuildError as error:
            raise UnfitError(str(error)) from error
        for result, given in zip(self._kernel.results[:-1], one, strict=False):
            if (result.shape, result.dtype) != (given.shape, given.dtype):
                raise UnfitError("a buffer changes its shape or type")

    @staticmethod
    def laid_out(shared: list[Tensor]) -> list[Tensor]:
        """With channels last, torch's BatchNorm adds a whole batch up in float32. That error would
        switch more ReLUs than the comparison allows for."""
        return [tensor.contiguous() for tensor in shared]

    def __call__(self, own: list[Tensor], steps: Sequence[list[Tensor]]) -> StepOutput:
        results = self._kernel([own + shared for shared in steps])
        carried, finite = results[: -len(steps)], results[-len(steps) :]
        return StepOutput(carried, torch.stack(finite), self._evaluations)
