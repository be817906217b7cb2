from torch import Tensor

from robustness.optimizers.contract import Hyperparameters, State
from robustness.optimizers.descent_ascent import ORDER, VarianceReduced
from robustness.study.descriptions import Choice, Interval


class RSGDA(VarianceReduced):
    """Variance-reduced descent ascent with set rates, which Huang and Gao (2023) call Acc-RSGDA.

    ηˣ = γ, ηʸ = λ, and βₜ = β unless `beta_x` or `beta_y` gives a player its own.

    `schedule: cube-root` is the decay of the AdaFM paper's Remark 3, scaled so that γ, λ and β
    are the first step's: with d = ((m + 1) / (m + t))^(1/3) for m = `schedule_offset`, the rates
    are multiplied by d and the momenta by d².
    """

    revision = 1
    traceable = True
    defaults = {
        "gamma": 0.01,
        "lambda": 0.01,
        "beta": 0.9,
        "beta_x": None,
        "beta_y": None,
        "schedule": "constant",
        "schedule_offset": 0.0,
        "order": "simultaneous",
    }
    limits = {
        **dict.fromkeys(["beta", "beta_x", "beta_y"], Interval(0, 1)),
        "schedule": Choice("constant", "cube-root"),
        "schedule_offset": Interval(0),
        "order": ORDER,
    }

    def momentum(self, player: str, hp: Hyperparameters, t: Tensor) -> Tensor:
        own = hp[f"beta_{player}"]
        return (hp["beta"] if own is None else own) * _decay(hp, t) ** 2

    def rate_x(self, state: State, hp: Hyperparameters, t: Tensor) -> Tensor:
        return hp["gamma"] * _decay(hp, t)

    def rate_y(self, state: State, hp: Hyperparameters, t: Tensor) -> Tensor:
        return hp["lambda"] * _decay(hp, t)


def _decay(hp: Hyperparameters, t: Tensor) -> Tensor | float:
    if hp["schedule"] == "constant":
        return 1.0
    return ((hp["schedule_offset"] + 1) / (hp["schedule_offset"] + t)) ** (1 / 3)
