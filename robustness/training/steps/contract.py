"""All that a way of stepping may assume, and all that it must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar, NamedTuple

from torch import Tensor

from robustness.training.draws import Inputs

Function = Callable[[list[Tensor], list[Tensor]], tuple[list[Tensor], float]]
"""One step, from a pack's own tensors and the step's shared ones. It changes neither.

Each own tensor has a leading trial axis. The first few are *carried*: the function returns their
next values, then whether each trial is finite, and apart from these a trial's gradient evaluations.
"""


class StepProgram(NamedTuple):
    """A pack's step. Programs with the same `key` are the same function."""

    key: Hashable
    carried: Sequence[str]
    """The names of the carried tensors."""
    function_for: Callable[[Inputs], Function]
    """The function for all inputs of that form."""


class StepOutput(NamedTuple):
    carried: list[Tensor]
    finite: Tensor
    """[steps, trials]."""
    evaluations: float
    """In each step."""


class UnfitError(Exception):
    """This way cannot run that function. The message says why, in words for the user."""


class UnsupportedError(UnfitError):
    """For want of an operation. That is usual, and news only to whoever asked for this way."""


class Step(ABC):
    """A way to run a function, made ready on one example of its arguments."""

    name: ClassVar[str]

    device_type: ClassVar[str | None] = None
    """The only kind of device that it runs on."""

    in_turn: ClassVar[bool] = False
    """Whether trials step one after another, so that it serves a pack of any size, and a trial's
    result does not depend on its pack."""

    @abstractmethod
    def __init__(self, function: Function, own: list[Tensor], shared: list[Tensor]) -> None: ...

    @abstractmethod
    def __call__(self, own: list[Tensor], steps: Sequence[list[Tensor]]) -> StepOutput:
        """Take the first of these steps, or as many as it likes. Must leave `own` as it is."""

    @staticmethod
    def laid_out(shared: list[Tensor]) -> list[Tensor]:
        """The same numbers as this way holds them, and as the plain step gets them to compare."""
        return shared

    def release(self) -> bool:
        """Give back memory on the device. True if it must then prove itself anew."""
        return False
