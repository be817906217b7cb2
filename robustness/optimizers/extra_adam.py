from torch import Tensor

from robustness.optimizers.adam import Adam
from robustness.optimizers.contract import Hyperparameters, Problem, State


class ExtraAdam(Adam):
    """Extragradient with Adam's steps (Gidel et al. 2019), with the same draws at both points.

    Both halves update the moments, so Adam's own count is 2t − 1 and then 2t. Both start at x, y.
    """

    revision = 1
    traceable = True
    defaults = {name: value for name, value in Adam.defaults.items() if name != "order"}

    def step(
        self, problem: Problem, x: Tensor, y: Tensor, state: State, hp: Hyperparameters, t: Tensor
    ) -> tuple[Tensor, Tensor, State]:
        new_x, new_y = x, y
        for count in (2 * t - 1, 2 * t):
            gx, gy = problem.grads(new_x, new_y)
            state = state | self.accumulate("x", gx, gx, state, hp, count)
            state = state | self.accumulate("y", gy, gy, state, hp, count)
            v, w = (
                self.direction("x", gx, state, hp, count),
                self.direction("y", gy, state, hp, count),
            )
            new_x = x - self.rate_x(state, hp, count) * v
            new_y = problem.project(y + self.rate_y(state, hp, count) * w)
        return new_x, new_y, state

    def rates(self, state: State, hp: Hyperparameters, t: Tensor) -> tuple[Tensor, Tensor]:
        return super().rates(state, hp, 2 * t)
