"""Small functions with exact gradients, on which an optimizer's path can be drawn."""

import functools
from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from robustness import Metric, Point, Scoring, TaskSettings, Workload


class _Settings(TaskSettings):
    steps: PositiveInt | None = 4000
    dtype: Literal["float32", "float64"] = "float64"
    noise: NonNegativeFloat = 0.0


class _TestFunction(Workload):
    size: ClassVar[int]
    packs_evaluation = True
    same_shapes = ("noise", "start")

    def f(self, x: Tensor, y: Tensor) -> Tensor:
        raise NotImplementedError

    @classmethod
    def _coordinates(cls) -> list[str]:
        return [f"{player}{index + 1}" for player in "xy" for index in range(cls.size)]

    @classmethod
    def scoring(cls, settings: Any) -> Scoring:
        score = Metric(label="gradient norm", direction="min", log=True, floor=1e-8)
        path = {name: Metric(label=name) for name in cls._coordinates()}
        return Scoring("grad_norm", {"grad_norm": score, **path})

    def init(self) -> Point:
        if self.settings.start is None:
            start = torch.randn(2 * self.size, dtype=torch.float64)
        else:
            start = torch.tensor(self.settings.start, dtype=torch.float64)
        return Point({"x": start[: self.size]}, {"y": start[self.size :]}, {})

    def draws(self, generator: torch.Generator) -> Iterator[Tensor]:
        while True:
            block = torch.randn(256, 2, self.size, generator=generator, dtype=torch.float64)
            yield from self.placed(self.settings.noise * block)

    def objective(self, point: Point, draw: Tensor) -> Tensor:
        x, y = point.x["x"], point.y["y"]
        if not self.settings.noise:
            return self.f(x, y)
        # A linear term adds its coefficients to the gradient.
        return self.f(x, y) + (draw[0] * x + draw[1] * y).sum()

    def evaluate(self, point: Point) -> dict[str, Tensor]:
        x, y = point.x["x"], point.y["y"]
        grad = torch.cat(self.grad_and_value(self.f, (0, 1))(x, y)[0])
        # Squaring would overflow on a blow-up that is still finite.
        norm = functools.reduce(torch.hypot, grad.unbind())
        return {"grad_norm": norm, **dict(zip(self._coordinates(), torch.cat([x, y]), strict=True))}


class Quadratic(_TestFunction):
    """f = −y²/2 + Lxy − L²x²/2, with L = 2. Every point of y = Lx is stationary."""

    revision = 1
    traceable = True
    size = 1

    class Settings(_Settings):
        start: tuple[float, float] | None = (0.1, 0.0)

    def f(self, x: Tensor, y: Tensor) -> Tensor:
        return (-0.5 * (y - 2 * x).square()).sum()


class McCormick(_TestFunction):
    """f = sin(x₁ + x₂) + (x₁ − x₂)² − 1.5x₁ + 2.5x₂ + 1 + x·y − ‖y‖²/2."""

    revision = 1
    traceable = True
    size = 2

    class Settings(_Settings):
        start: tuple[float, float, float, float] | None = None

    def f(self, x: Tensor, y: Tensor) -> Tensor:
        x1, x2 = x.unbind()
        mccormick = torch.sin(x1 + x2) + (x1 - x2).square() - 1.5 * x1 + 2.5 * x2 + 1
        return mccormick + (x * y - y.square() / 2).sum()
