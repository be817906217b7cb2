"""The inception score and the Fréchet distance, from a scorer's outputs, in float64."""

import math

import torch
from torch import Tensor


def inception_score(logits: Tensor, splits: int) -> Tensor:
    """exp E KL(p(class | image) ‖ p(class)), averaged over splits (Salimans et al. 2016)."""
    # Images sorted by class would give each split few classes, and a low score.
    order = torch.randperm(len(logits), generator=torch.Generator().manual_seed(0))
    scores = []
    for part in logits.double()[order].softmax(1).tensor_split(splits):
        entropies = torch.special.entr(part.mean(0)).sum(), torch.special.entr(part).sum(1).mean()
        scores.append((entropies[0] - entropies[1]).exp())
    return torch.stack(scores).mean()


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
