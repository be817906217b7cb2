"""The inception score and the Fréchet distance, from a scorer's outputs, in float64."""

import functools
import math

import torch
from torch import Tensor


@functools.lru_cache(maxsize=4)
def _split_means(count: int, splits: int) -> Tensor:
    """The matrix that takes the mean of each split."""
    # Images sorted by class would give each split few classes, and a low score.
    order = torch.randperm(count, generator=torch.Generator().manual_seed(0))
    weights = torch.zeros(splits, count, dtype=torch.float64)
    for split, rows in enumerate(order.tensor_split(splits)):
        weights[split, rows] = 1 / len(rows)
    return weights


def inception_score(logits: Tensor, splits: int) -> Tensor:
    """exp E KL(p(class | image) ‖ p(class)), averaged over splits (Salimans et al. 2016)."""
    means, chances = _split_means(len(logits), splits).to(logits.device), logits.double().softmax(1)
    entropy = torch.special.entr
    return (entropy(means @ chances).sum(1) - means @ entropy(chances).sum(1)).exp().mean()


class FrechetReference:
    """The Gaussian fitted to the features of real images."""

    def __init__(self, features: Tensor) -> None:
        self._mean, covariance = _moments(features)
        self._trace = covariance.trace()
        values, vectors = torch.linalg.eigh(covariance)
        self._root = vectors * values.clamp(min=0).sqrt() @ vectors.T

    def distance(self, features: Tensor) -> Tensor:
        """‖μ − μ′‖² + tr(Σ + Σ′ − 2(ΣΣ′)^½), the square that the field reports as FID."""
        mean, covariance = _moments(features)
        # Symmetric, with the eigenvalues of ΣΣ′.
        product = self._root @ covariance @ self._root
        if not product.isfinite().all():
            return product.new_tensor(math.nan)
        overlap = torch.linalg.eigvalsh(product).clamp(min=0).sqrt().sum()
        return (mean - self._mean).square().sum() + covariance.trace() + self._trace - 2 * overlap


def _moments(features: Tensor) -> tuple[Tensor, Tensor]:
    features = features.double()
    return features.mean(0), features.T.cov()
