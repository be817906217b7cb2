"""Hills on a γ × λ grid, the seeds' noise around them, and the product's view of the result.

An untrained score is 0, a hill's top is near 1, and a trial that diverges counts as 0.
"""

from dataclasses import dataclass
from functools import cache
from math import ceil

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri
from scipy.stats import qmc

from robustness.analysis.measures.quality import Comparison
from robustness.analysis.tables.landscape import Grid, Landscape, State
from robustness.analysis.tables.plane import Plane, find_plane
from robustness.analysis.tables.scale import Scale
from robustness.study.resolved import Metric

STEP = 0.5
EXPONENTS = np.arange(-3, 3 + STEP, STEP)
POINTS = np.stack(np.meshgrid(EXPONENTS, EXPONENTS, indexing="ij"), axis=-1).reshape(-1, 2)
DEFAULT = len(POINTS) // 2
"""γ = λ = 1."""
SCALE = Scale("score", Metric(label="score", direction="max"))
_QUANTILES = (np.arange(100) + 0.5) / 100
_DRAWS = qmc.Sobol(20, seed=0).random(512).T.reshape(2, 10, -1)


@dataclass(frozen=True)
class Hill:
    """Lengths are in decades. Its shape changes no area, as each is one stretch of another."""

    centre: np.ndarray
    radius: float = 1.0
    """Where it has fallen to 0.9 of its top."""
    top: float = 1.0
    aspect: float = 1.0
    angle: float = 0.0
    steepness: float = 4
    squareness: float = 2
    """2 is an ellipse, and more is nearer to a rectangle, whose sides a grid misses all at once."""

    @classmethod
    def drawn(cls, rng: np.random.Generator, **shape: float) -> "Hill":
        """Within half a step of the default cell, so at any offset from the grid."""
        return cls(rng.uniform(-STEP / 2, STEP / 2, 2), **shape)

    def places(self) -> np.ndarray:
        """Of the cells along its own two axes, in radii."""
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        turned = (POINTS - self.centre) @ [[cos, -sin], [sin, cos]]
        return turned / self.radius / [self.aspect**0.5, self.aspect**-0.5]

    def heights(self) -> np.ndarray:
        distance = np.linalg.norm(self.places(), self.squareness, axis=1)
        return self.top * 0.9 ** (distance**self.steepness)


@dataclass(frozen=True)
class Noise:
    spread: float = 0.02
    """A trial's standard deviation, as a share of its cell's height."""
    skewed: bool = False
    """Exponential, with the long tail below, in place of normal."""
    edge: float | None = None
    """Half of the seeds diverge this many radii from the centre towards a large γ, and 2% of them
    0.6 radii nearer."""
    anywhere: float = 0.0
    """The chance of diverging that every cell has."""
    collapses: bool = False
    """Whether such a trial keeps a finite score, the untrained one."""

    def diverging(self, hill: Hill) -> np.ndarray:
        beyond = -np.inf if self.edge is None else hill.places()[:, 0] - self.edge
        return np.broadcast_to(1 - (1 - self.anywhere) * expit(-beyond / 0.15), len(POINTS))

    def means(self, hill: Hill) -> np.ndarray:
        """Each cell's true mean score."""
        return hill.heights() * (1 - self.diverging(hill))

    def qualities(self, hill: Hill, best: float) -> np.ndarray:
        """Each cell's true mean quality, which is clipped trial by trial."""
        each = hill.heights()[:, None] * self._factors(_QUANTILES) / best
        return each.clip(0, 1).mean(axis=1) * (1 - self.diverging(hill))

    def shares(self, hill: Hill, mark: float) -> np.ndarray:
        """Each cell's true share of seeds that reach this score."""
        each = hill.heights()[:, None] * self._factors(_QUANTILES) >= mark
        return each.mean(axis=1) * (1 - self.diverging(hill))

    def scores(self, rng: np.random.Generator, hill: Hill, seeds: int) -> np.ndarray:
        """By cell and seed; NaN diverged."""
        chance, quantiles = rng.random((2, len(POINTS), seeds))
        scores = hill.heights()[:, None] * self._factors(quantiles)
        lost = 0.0 if self.collapses else np.nan
        return np.where(chance < self.diverging(hill)[:, None], lost, scores)

    def _factors(self, quantiles: np.ndarray) -> np.ndarray:
        return 1 + self.spread * (1 + np.log(quantiles) if self.skewed else ndtri(quantiles))

    def best(self, *hills: Hill) -> float:
        """s* as endless seeds would give it: the mean of the median of the truly best k cells."""
        heights = np.concatenate([hill.heights() for hill in hills])
        chance = np.concatenate([self.diverging(hill) for hill in hills])
        count = min(10, ceil(len(heights) / 100))
        cells = np.argsort(heights * (1 - chance))[-count:, None]
        diverges, quantiles = _DRAWS[:, :count]
        scores = heights[cells] * self._factors(quantiles) * (diverges >= chance[cells])
        return float(np.median(scores, axis=0).mean())


NORMAL = Noise()
NOISES = {
    "normal": NORMAL,
    "skewed": Noise(skewed=True),
    "diverging at large γ": Noise(edge=0.6),
    "collapsing at large γ": Noise(edge=0.6, collapses=True),
    "5% diverging anywhere": Noise(anywhere=0.05),
}


def comparison(scores: dict[str, np.ndarray], name: str = "task") -> Comparison:
    """`scores` holds those of `Noise.scores`, by optimizer."""
    seeds = next(iter(scores.values())).shape[1]
    landscapes = {
        label: Landscape(
            _grid(seeds),
            np.where(np.isnan(own), State.DIVERGED, State.OK),
            own,
            own,
            np.zeros(own.shape),
        )
        for label, own in scores.items()
    }
    return Comparison(name, SCALE, np.arange(seeds), landscapes, _plane(tuple(scores), seeds))


@cache
def _grid(seeds: int) -> Grid:
    cells, shape = pd.DataFrame(10**POINTS, columns=["gamma", "lambda"]), (len(POINTS), seeds)
    rows = np.arange(np.prod(shape)).reshape(shape)
    planned, blocks = np.ones(shape, bool), [np.arange(len(cells))]
    return Grid(cells, rows, planned, planned[0], blocks, DEFAULT, np.ones(len(cells)))


@cache
def _plane(labels: tuple[str, ...], seeds: int) -> Plane:
    return find_plane(dict.fromkeys(labels, _grid(seeds)), None, None)
