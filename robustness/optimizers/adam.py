import torch
from torch import Tensor

from robustness.optimizers.contract import Hyperparameters, State
from robustness.optimizers.descent_ascent import ORDER, DescentAscent
from robustness.study.descriptions import Interval


class Adam(DescentAscent):
    """Adam (Kingma and Ba 2015) for each player, as `torch.optim.Adam` has it.

    m = β₁m + (1 − β₁)g    s = β₂s + (1 − β₂)g²
    x −= γ · m / (1 − β₁ᵗ) / (√(s / (1 − β₂ᵗ)) + ε), and y ascends likewise with λ
    """

    revision = 1
    traceable = True
    defaults = {
        "gamma": 0.001,
        "lambda": 0.001,
        "beta1": 0.9,
        "beta2": 0.999,
        "epsilon": 1e-8,
        "order": "simultaneous",
    }
    limits = {
        **dict.fromkeys(["beta1", "beta2"], Interval(0, 1, "[)")),
        "epsilon": Interval(0, ends="()"),
        "order": ORDER,
    }

    def init(self, x: Tensor, y: Tensor) -> State:
        players = {"x": x, "y": y}
        return {f"{moment}{p}": torch.zeros_like(players[p]) for p in players for moment in "ms"}

    def accumulate(
        self,
        player: str,
        estimate: Tensor,
        grad: Tensor,
        state: State,
        hp: Hyperparameters,
        t: Tensor,
    ) -> State:
        m, s = f"m{player}", f"s{player}"
        return {
            m: hp["beta1"] * state[m] + (1 - hp["beta1"]) * grad,
            s: hp["beta2"] * state[s] + (1 - hp["beta2"]) * grad.square(),
        }

    def direction(
        self, player: str, grad: Tensor, state: State, hp: Hyperparameters, t: Tensor
    ) -> Tensor:
        return state[f"m{player}"] / (1 - hp["beta1"] ** t)

    def rate_x(self, state: State, hp: Hyperparameters, t: Tensor) -> Tensor:
        return hp["gamma"] / ((state["sx"] / (1 - hp["beta2"] ** t)).sqrt() + hp["epsilon"])

    def rate_y(self, state: State, hp: Hyperparameters, t: Tensor) -> Tensor:
        return hp["lambda"] / ((state["sy"] / (1 - hp["beta2"] ** t)).sqrt() + hp["epsilon"])
