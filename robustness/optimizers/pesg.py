import torch
from torch import Tensor

from robustness.optimizers.contract import Hyperparameters, Problem, State
from robustness.optimizers.descent_ascent import ORDER, DescentAscent
from robustness.study.descriptions import Interval


class PESG(DescentAscent):
    """The proximal epoch stochastic method (Yuan et al. 2021), with y moved by its gradient.

    x −= γ(gˣ + κ(x − x_ref))    y = P(y + λgʸ)

    x_ref is the mean of the points that the stage before reached, and at first the start. The
    method ends a stage where it cuts the rate. Here the task cuts it, so a stage ends once γ has
    fallen to half of its greatest value in that stage; or after `stage_steps`, unless that is 0.

    LibAUC 2.0.1 differs. It moves α by lr·(2(margin + b − a) − 2α), up to 999, and draws the first
    x_ref from N(0, 0.01²). It clips gˣ to ±1 in each coordinate, averages it over steps with a
    weight of 0.9 on the newest, and decays the weights by 1e-5. Its user ends each stage.
    """

    revision = 1
    traceable = True
    takes_y_steps = True
    defaults = {
        "gamma": 0.1,
        "lambda": 0.1,
        "kappa": 0.002,
        "stage_steps": 0,
        "order": "simultaneous",
        "y_steps": 1,
    }
    limits = {"kappa": Interval(0), "stage_steps": Interval(0), "order": ORDER}

    def init(self, x: Tensor, y: Tensor) -> State:
        return {"ref": x, "mean": x, "count": x.new_zeros(()), "peak": x.new_zeros(())}

    def step(
        self, problem: Problem, x: Tensor, y: Tensor, state: State, hp: Hyperparameters, t: Tensor
    ) -> tuple[Tensor, Tensor, State]:
        gamma = hp["gamma"]
        ended = 2 * gamma <= state["peak"]
        if hp["stage_steps"]:
            ended = ended | (state["count"] >= hp["stage_steps"])
        ref = torch.where(ended, state["mean"], state["ref"])
        count = torch.where(ended, 0.0, state["count"]) + 1
        peak = torch.where(ended, gamma, torch.maximum(gamma, state["peak"]))

        moved, y, state = super().step(problem, x, y, state, hp, t)
        x = moved - gamma * hp["kappa"] * (x - ref)
        mean = state["mean"] + (x - state["mean"]) / count
        return x, y, state | {"ref": ref, "mean": mean, "count": count, "peak": peak}
