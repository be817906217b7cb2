import torch
from torch import Tensor

from robustness.optimizers.contract import Hyperparameters, State
from robustness.optimizers.descent_ascent import ORDER, VarianceReduced, quotient
from robustness.study.descriptions import Interval


class AdaFM(VarianceReduced):
    """Adaptive Filtered Momentum, as Algorithm 1 of its paper has it.

    βₜ₊₁ = t^(−2/3)
    αˣ += ‖v‖² / βₜ₊₁                 αʸ += ‖w‖² / βₜ₊₁
    ηˣ = γ / max(αˣ, αʸ)^(1/3 + δ)    ηʸ = λ / (αʸ)^(1/3 − δ)
    """

    revision = 1
    traceable = True
    defaults = {"gamma": 1.0, "lambda": 1.0, "delta": 0.001, "order": "simultaneous"}
    limits = {"delta": Interval(0, 1 / 3, "[)"), "order": ORDER}

    def init(self, x: Tensor, y: Tensor) -> State:
        return {**super().init(x, y), "x": x.new_zeros(()), "y": y.new_zeros(())}

    def momentum(self, player: str, hp: Hyperparameters, t: Tensor) -> Tensor:
        return (t - 1).clamp(min=1) ** (-2 / 3)

    def accumulate(
        self,
        player: str,
        estimate: Tensor,
        grad: Tensor,
        state: State,
        hp: Hyperparameters,
        t: Tensor,
    ) -> State:
        return {player: state[player] + estimate.square().sum() / self.momentum(player, hp, t + 1)}

    def rate_x(self, state: State, hp: Hyperparameters, t: Tensor) -> Tensor:
        return quotient(hp["gamma"], torch.maximum(state["x"], state["y"]) ** (1 / 3 + hp["delta"]))

    def rate_y(self, state: State, hp: Hyperparameters, t: Tensor) -> Tensor:
        return quotient(hp["lambda"], state["y"] ** (1 / 3 - hp["delta"]))
