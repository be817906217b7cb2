from torch import Tensor

from robustness.optimizers.contract import Hyperparameters, Optimizer, Problem, State


class Extragradient(Optimizer):
    """Korpelevich's method (1976), with the same draws at both of its points.

    x′ = x − γgˣ(x, y)      y′ = P(y + λgʸ(x, y))
    x −= γgˣ(x′, y′)        y = P(y + λgʸ(x′, y′))
    """

    revision = 1
    traceable = True
    defaults = {"gamma": 0.01, "lambda": 0.01}

    def step(
        self, problem: Problem, x: Tensor, y: Tensor, state: State, hp: Hyperparameters, t: Tensor
    ) -> tuple[Tensor, Tensor, State]:
        def moved(gx: Tensor, gy: Tensor) -> tuple[Tensor, Tensor]:
            return x - hp["gamma"] * gx, problem.project(y + hp["lambda"] * gy)

        ahead = moved(*problem.grads(x, y))
        return *moved(*problem.grads(*ahead)), state

    def rates(self, state: State, hp: Hyperparameters, t: Tensor) -> tuple[Tensor, Tensor]:
        return hp["gamma"], hp["lambda"]
