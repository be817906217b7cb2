"""AdaFM as a competent user would write it: one trial, plain PyTorch, data cached.

It starts from the product's weights, and takes its batches and its scoring from the product's
workload, so that both sides do the same work and must arrive at the same score.
"""

import copy
import math

import torch
from torch import Tensor, nn

from robustness import Point
from robustness.training.randomness import Stream, seeded, stream_seed
from robustness_workloads import models

DELTA = 0.001


class Quadratic(nn.Module):
    def __init__(self, workload) -> None:
        super().__init__()
        start = torch.tensor(workload.settings.start, dtype=torch.float64)
        self.x, self.y = nn.Parameter(start[:1].clone()), nn.Parameter(start[1:].clone())

    def forward(self, noise: Tensor) -> Tensor:
        return -0.5 * (self.y - 2 * self.x).square().sum()

    def players(self) -> tuple[list[Tensor], list[Tensor]]:
        return [self.x], [self.y]

    def project(self) -> None:
        pass

    def point(self) -> Point:
        return Point({"x": self.x}, {"y": self.y}, {})


class DeepAUC(nn.Module):
    def __init__(self, workload) -> None:
        super().__init__()
        settings, shape = workload.settings, workload.data["train images"].shape[1:]
        self.network, self.p = getattr(models, settings.model)(shape, settings.width), workload.p
        self.a, self.b, self.alpha = (nn.Parameter(torch.zeros(())) for _ in range(3))

    def forward(self, draw: tuple[Tensor, Tensor]) -> Tensor:
        images, positive = draw
        h, p = self.network(images)[:, 0].sigmoid(), self.p
        on_positives, on_negatives = (1 - p) * positive, p * (1 - positive)
        spread = (on_positives * (h - self.a) ** 2 + on_negatives * (h - self.b) ** 2).mean()
        gap = p * (1 - p) + ((on_negatives - on_positives) * h).mean()
        return spread + 2 * self.alpha * gap - p * (1 - p) * self.alpha**2

    def players(self) -> tuple[list[Tensor], list[Tensor]]:
        return [*self.network.parameters(), self.a, self.b], [self.alpha]

    def project(self) -> None:
        self.alpha.clamp_(min=0)

    def point(self) -> Point:
        return Point(dict(self.network.named_parameters()), {}, dict(self.network.named_buffers()))


class WGANGP(nn.Module):
    def __init__(self, workload) -> None:
        super().__init__()
        settings, shape = workload.settings, workload.data["images"].shape[1:]
        build = getattr(models, f"{settings.model}_generator")
        self.generator = build(shape, settings.width, settings.latent)
        self.critic = getattr(models, f"{settings.model}_critic")(shape, settings.width)

    def forward(self, draw: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        real, latent, mixing = draw
        fake = self.generator(latent)
        mix = (mixing * real + (1 - mixing) * fake.detach()).requires_grad_()
        (slope,) = torch.autograd.grad(self.critic(mix).sum(), mix, create_graph=True)
        penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
        return self.critic(real).mean() - self.critic(fake).mean() - penalty

    def players(self) -> tuple[list[Tensor], list[Tensor]]:
        return [*self.generator.parameters()], [*self.critic.parameters()]

    def project(self) -> None:
        pass

    def point(self) -> Point:
        generator = self.generator
        return Point(dict(generator.named_parameters()), {}, dict(generator.named_buffers()))


def start(workload, seed: int):
    """The model and the batches of this seed."""
    with seeded(stream_seed(seed, Stream.WEIGHTS), workload.device):
        model = globals()[type(workload).__name__](workload).to(workload.device, workload.dtype)
    return model, workload.draws(torch.Generator().manual_seed(stream_seed(seed, Stream.DRAWS_X)))


def train(workload, seed: int, gamma: float, lam: float, channels_last: bool = False) -> float:
    """Returns the last score, which it takes as often as the product does; NaN if it diverges.

    Batches are laid out as a DataLoader gives them, or else as the product's AUC workload does.
    """
    model, draws = start(workload, seed)
    before = copy.deepcopy(model)
    xs, ys = model.players()
    now, last, split = xs + ys, [one for side in before.players() for one in side], len(xs)
    every = workload.settings.eval_every or math.ceil(workload.steps / 10)
    alpha_x = alpha_y = 0.0
    for t, draw in zip(range(1, workload.steps + 1), draws, strict=False):
        if isinstance(draw, tuple):
            draw = tuple(workload.placed(p if channels_last else p.contiguous()) for p in draw)
        grads = torch.autograd.grad(model(draw), now)
        if t == 1:
            estimates = [grad.clone() for grad in grads]
        else:
            torch._foreach_sub_(estimates, torch.autograd.grad(before(draw), last))
            torch._foreach_mul_(estimates, 1 - (t - 1) ** (-2 / 3))
            torch._foreach_add_(estimates, grads)
        with torch.no_grad():
            squares = torch.stack(torch._foreach_norm(estimates)).square().tolist()
            alpha_x += sum(squares[:split]) * t ** (2 / 3)
            alpha_y += sum(squares[split:]) * t ** (2 / 3)
            if not math.isfinite(alpha_x + alpha_y):
                return math.nan
            torch._foreach_copy_(last, now)
            rate_x = gamma / max(alpha_x, alpha_y) ** (1 / 3 + DELTA)
            torch._foreach_add_(xs, estimates[:split], alpha=-rate_x)
            torch._foreach_add_(ys, estimates[split:], alpha=lam / alpha_y ** (1 / 3 - DELTA))
            model.project()
            if t % every == 0 or t == workload.steps:
                with seeded(stream_seed(seed, Stream.EVALUATION), workload.device):
                    score = next(iter(workload.evaluate(model.point()).values()))
    return float(score)
