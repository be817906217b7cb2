"""What a user says about a sweep that is to be imported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

RATES = ("gamma", "lambda", "beta")
"""The hyperparameters that have a numeric column of their own in a store."""

ROLES = ("task", "optimizer", "seed", *RATES, "initial_score")
"""What a column can stand for besides the score, the state and a `--param`."""

Direction = Literal["max", "min"]
Sampler = Literal["grid", "random", "sobol", "tpe", "adaptive"]


def flag(role: str) -> str:
    return "--" + role.replace("_", "-")


@dataclass(frozen=True)
class ImportOptions:
    """The options of `robustness import`."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """For `score`, `state`, `vary` and any of ROLES, the column that the user named."""
    params: Sequence[str] = ()
    ignore: Sequence[str] = ()
    direction: Direction | None = None
    log: bool = False
    floor: float | None = None
    task_name: str | None = None
    optimizer_name: str | None = None
    experiment: str | None = None
    repeats: Literal["seeds", "first", "last"] | None = None
    treat: Sequence[str] = ()
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    studies: Sequence[str] = ()
    sampler: Sampler | None = None
    delimiter: str | None = None
    defaults: Sequence[str] = ()
    base: str | None = None

    @property
    def named(self) -> list[str]:
        """Every column that the source must have."""
        return [*self.columns.values(), *self.params]


# As the first release named it.
Request = ImportOptions
