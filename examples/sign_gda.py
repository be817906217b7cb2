from robustness import Optimizer


class SignGDA(Optimizer):
    defaults = {"gamma": 0.01, "lambda": 0.01}

    def step(self, problem, x, y, state, hp, t):
        gx, gy = problem.grads(x, y)
        x = x - hp["gamma"] * gx.sign()
        y = problem.project(y + hp["lambda"] * gy.sign())
        return x, y, state
