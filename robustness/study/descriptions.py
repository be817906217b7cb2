"""What a plug-in tells `study` about itself, in plain values that need no torch."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from robustness.study.resolved import IMPLIED, Metric, Params


@dataclass(frozen=True)
class Interval:
    """The numbers that a hyperparameter may take, for an optimizer's `limits`.

    Args:
        low: The lower end; by default there is none.
        high: The upper end; by default there is none.
        ends: As in mathematics: a square bracket includes its end, and a round one does not.

    Example:
        >>> momentum = robustness.Interval(0, 1, "[)")
        >>> 0 in momentum, 1 in momentum
        (True, False)
        >>> print(momentum)
        at least 0 and below 1
    """

    low: float = -math.inf
    high: float = math.inf
    ends: Literal["[]", "[)", "(]", "()"] = "[]"

    def __contains__(self, value: float) -> bool:
        above = value > self.low if self.ends[0] == "(" else value >= self.low
        below = value < self.high if self.ends[1] == ")" else value <= self.high
        return above and below

    def __str__(self) -> str:
        low = f"{'above' if self.ends[0] == '(' else 'at least'} {self.low:.6g}"
        high = f"{'below' if self.ends[1] == ')' else 'at most'} {self.high:.6g}"
        bounds = [(low, self.low), (high, self.high)]
        return " and ".join(words for words, bound in bounds if math.isfinite(bound))


class Choice:
    """The values that a hyperparameter may take, for an optimizer's `limits`.

    Args:
        values: All that are allowed.

    Example:
        >>> order = robustness.Choice("simultaneous", "alternating")
        >>> "alternating" in order, "random" in order
        (True, False)
    """

    def __init__(self, *values: Any) -> None:
        self.values = values

    def __contains__(self, value: Any) -> bool:
        return value in self.values

    def __str__(self) -> str:
        return f"one of {', '.join(map(str, self.values))}"


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class TaskSettings(StrictModel):
    """What every task takes. A workload's `Settings` subclasses this pydantic model to add its own.

    A setting of type `Path` is read relative to the study file. It is no part of a trial's
    identity; the data that it leads to is.

    Raises:
        pydantic.ValidationError: A setting is unknown or out of range. In a study, that is an
            InputError.

    Example:
        >>> class Settings(robustness.TaskSettings):
        ...     width: int = 32
        >>> settings = Settings(width=64)
        >>> settings.width, settings.steps
        (64, 1000)
    """

    steps: PositiveInt | None = 1000
    eval_every: PositiveInt | None = None
    """By default, a tenth of the length. With `grad_evals`, it counts those."""
    dtype: Literal["float32", "float64"] = "float32"
    batches: Literal["shared", "independent"] = "shared"
    precision: Literal["full", "tf32", "bf16"] = "full"
    """Of the products and convolutions in a step."""
    grad_evals: PositiveInt | None = None
    """The length, in place of `steps`: the same budget for every optimizer."""
    loss_scale: PositiveFloat = 1.0
    """A factor on every gradient that an optimizer sees."""
    ema: float | None = Field(None, ge=0, lt=1)
    """The decay of a moving average of x, which is scored in its place."""
    warmup: float = Field(0.0, ge=0, le=1)
    """The share of the length over which the rates rise."""
    decay: Literal["none", "linear", "cosine"] = "none"
    """How the rates fall after that."""

    @model_validator(mode="before")
    @classmethod
    def _budget_in_place_of_steps(cls, given: Any) -> Any:
        has_budget = isinstance(given, dict) and given.get("grad_evals") is not None
        if not has_budget or "grad_evals" not in later_names(cls):
            return given
        if given.get("steps") is not None:
            raise ValueError("give its length as either `steps` or `grad_evals`")
        takes_none = cls.model_fields["steps"].annotation == PositiveInt | None
        return given | {"steps": None} if takes_none else given


_SINCE_FORMAT_1 = ("precision", "grad_evals", "loss_scale", "ema", "warmup", "decay")


def later_names(kind: type[TaskSettings]) -> list[str]:
    others = [base for base in kind.__mro__ if base is not TaskSettings]
    declared = {name for base in others for name in inspect.get_annotations(base)}
    return [name for name in _SINCE_FORMAT_1 if name not in declared]


def later_settings(settings: TaskSettings) -> Params:
    """Those that `TaskSettings` has gained since stores were first written.

    At its default, such a setting is no part of identity. A workload that declares one of the
    same name means something of its own by it, so that one is left out here.
    """
    return {name: getattr(settings, name) for name in later_names(type(settings))}


def later_setting(settings: TaskSettings, name: str) -> Any:
    """What the trainer goes by."""
    return later_settings(settings).get(name, TaskSettings.model_fields[name].default)


@dataclass(frozen=True)
class Scoring:
    """What a task measures. `Workload.scoring` returns one, where that depends on the settings.

    Args:
        score: The name of the main metric, which needs a direction.
        metrics: All that `evaluate` returns, by name.
        scorer: The name of the model that judges samples, if any. Reports give it with the score.

    Example:
        >>> fid = robustness.Metric(label="FID", direction="min")
        >>> scoring = robustness.Scoring("fid", {"fid": fid}, scorer="inception")
        >>> scoring.metrics[scoring.score].direction
        'min'
    """

    score: str
    metrics: Mapping[str, Metric]
    scorer: str | None = None


@dataclass(frozen=True)
class WorkloadDescription:
    code: str
    settings: type[TaskSettings]
    scoring: Callable[[Any], Scoring]
    has_y: bool = True


@dataclass(frozen=True)
class OptimizerDescription:
    """A hyperparameter has the type of its default, unless `types` gives one."""

    code: str
    defaults: Params
    limits: Mapping[str, Interval | Choice] = field(default_factory=dict)
    types: Mapping[str, type] = field(default_factory=dict)
    takes_y_steps: bool = False
    """Whether it follows `y_steps`. Where `defaults` lacks that, a cell has it only above 1."""
    completed: Callable[[dict[str, dict[str, Any]]], "OptimizerDescription"] | None = None
    """For a method that depends on its entry's blocks. Takes the deciding keys out of them."""

    def hyperparameters(self) -> Params:
        """All that a study may set, at their defaults."""
        unlisted = IMPLIED.keys() - self.defaults.keys() if self.takes_y_steps else ()
        return self.defaults | {name: IMPLIED[name] for name in unlisted}


class Catalog(Protocol):
    """Finds plug-ins for a study file's labels. Raises InputError for one it cannot load."""

    def workload(self, label: str, use: Any) -> WorkloadDescription: ...

    def optimizer(self, label: str, use: Any) -> OptimizerDescription: ...
