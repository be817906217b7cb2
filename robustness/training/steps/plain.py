"""The step as it is written, which every other way is held to."""

from collections.abc import Sequence

from torch import Tensor

from robustness.training.steps.contract import Function, Step, StepOutput


class PlainStep(Step):
    name = "plain"

    def __init__(self, function: Function, own: list[Tensor], shared: list[Tensor]) -> None:
        self._function = function

    def __call__(self, own: list[Tensor], steps: Sequence[list[Tensor]]) -> StepOutput:
        (*carried, finite), evaluations = self._function(own, steps[0])
        return StepOutput(carried, finite[None], evaluations)
