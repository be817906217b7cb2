import torch
from torch import Tensor

from robustness.optimizers.contract import Hyperparameters, State
from robustness.optimizers.rsgda import RSGDA
from robustness.study.descriptions import Interval


class VRAdaGDA(RSGDA):
    """RSGDA with adaptive preconditioners (Huang, Wu and Hu 2023), as this project reads it.

    a = ρa + (1 − ρ)(gˣ)², for each coordinate    ηˣ = γ / (√a + ε)
    b = ρb + (1 − ρ)‖gʸ‖, a scalar                ηʸ = λ / (b + ε)

    ρ is `smoothing` and ε is `epsilon`. Neither they nor the preconditioners were checked
    against the method's own paper.
    """

    revision = 1
    traceable = True
    defaults = {
        **RSGDA.defaults,
        "gamma": 0.001,
        "lambda": 0.001,
        "smoothing": 0.9,
        "epsilon": 0.001,
    }
    limits = {**RSGDA.limits, "smoothing": Interval(0, 1, "[)"), "epsilon": Interval(0, ends="()")}

    def init(self, x: Tensor, y: Tensor) -> State:
        return {**super().init(x, y), "x": torch.zeros_like(x), "y": y.new_zeros(())}

    def accumulate(
        self,
        player: str,
        estimate: Tensor,
        grad: Tensor,
        state: State,
        hp: Hyperparameters,
        t: Tensor,
    ) -> State:
        size = grad.square() if player == "x" else torch.linalg.vector_norm(grad)
        mean = hp["smoothing"] * state[player] + (1 - hp["smoothing"]) * size
        # A dead unit's would stick among the denormal numbers, which are slow, and lost beside ε.
        return {player: torch.where(mean < torch.finfo(mean.dtype).tiny, 0.0, mean)}

    def rate_x(self, state: State, hp: Hyperparameters, t: Tensor) -> Tensor:
        return super().rate_x(state, hp, t) / (state["x"].sqrt() + hp["epsilon"])

    def rate_y(self, state: State, hp: Hyperparameters, t: Tensor) -> Tensor:
        return super().rate_y(state, hp, t) / (state["y"] + hp["epsilon"])
