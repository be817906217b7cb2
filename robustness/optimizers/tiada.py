import torch
from torch import Tensor

from robustness.optimizers.contract import Hyperparameters, State
from robustness.optimizers.descent_ascent import ORDER, DescentAscent, quotient
from robustness.study.descriptions import Interval


class TiAda(DescentAscent):
    """Time-scale adaptive descent ascent (Li, Yang and He 2023), on plain gradients.

    Sˣ += ‖gˣ‖²                       Sʸ += ‖gʸ‖²
    ηˣ = γ / max(Sˣ, Sʸ)^(1/2 + δ)    ηʸ = λ / (Sʸ)^(1/2 − δ)
    """

    revision = 1
    traceable = True
    defaults = {"gamma": 1.0, "lambda": 1.0, "delta": 0.001, "order": "simultaneous"}
    limits = {"delta": Interval(0, 1 / 2, "[)"), "order": ORDER}

    def init(self, x: Tensor, y: Tensor) -> State:
        return {"x": x.new_zeros(()), "y": y.new_zeros(())}

    def accumulate(
        self,
        player: str,
        estimate: Tensor,
        grad: Tensor,
        state: State,
        hp: Hyperparameters,
        t: Tensor,
    ) -> State:
        return {player: state[player] + grad.square().sum()}

    def rate_x(self, state: State, hp: Hyperparameters, t: Tensor) -> Tensor:
        return quotient(hp["gamma"], torch.maximum(state["x"], state["y"]) ** (1 / 2 + hp["delta"]))

    def rate_y(self, state: State, hp: Hyperparameters, t: Tensor) -> Tensor:
        return quotient(hp["lambda"], state["y"] ** (1 / 2 - hp["delta"]))
