"""AdaFM on deep AUC as a competent user would write it: one trial, plain PyTorch, data cached."""

import copy

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn


class AUCModel(nn.Module):
    def __init__(self, network: nn.Module, p: float) -> None:
        super().__init__()
        self.network, self.p = network, p
        self.a, self.b, self.alpha = (nn.Parameter(torch.zeros(())) for _ in range(3))

    def forward(self, images: Tensor, positive: Tensor) -> Tensor:
        h, p = self.network(images)[:, 0].sigmoid(), self.p
        on_positives, on_negatives = (1 - p) * positive, p * (1 - positive)
        spread = (on_positives * (h - self.a) ** 2 + on_negatives * (h - self.b) ** 2).mean()
        gap = p * (1 - p) + ((on_negatives - on_positives) * h).mean()
        return spread + 2 * self.alpha * gap - p * (1 - p) * self.alpha**2

    def variables(self) -> list[Tensor]:
        """x, and then the one variable of y."""
        return [*self.network.parameters(), self.a, self.b, self.alpha]


def train_auc(model, draws, test, steps: int, gamma: float, lam: float, delta=0.001) -> float:
    """Returns the test AUC, which it takes as often as the product does."""
    before = copy.deepcopy(model)
    now, last = model.variables(), before.variables()
    alpha_x = alpha_y = 0.0
    estimates: list[Tensor] = []
    for t, batch in zip(range(1, steps + 1), draws, strict=False):
        grads = torch.autograd.grad(model(*batch), now)
        if t == 1:
            estimates = [grad.clone() for grad in grads]
        else:
            torch._foreach_sub_(estimates, torch.autograd.grad(before(*batch), last))
            torch._foreach_mul_(estimates, 1 - (t - 1) ** (-2 / 3))
            torch._foreach_add_(estimates, grads)
        with torch.no_grad():
            *for_x, for_y = torch.stack(torch._foreach_norm(estimates)).square().tolist()
            alpha_x += sum(for_x) * t ** (2 / 3)
            alpha_y += for_y * t ** (2 / 3)
            torch._foreach_copy_(last, now)
            rate_x = gamma / max(alpha_x, alpha_y) ** (1 / 3 + delta)
            torch._foreach_add_(now[:-1], estimates[:-1], alpha=-rate_x)
            now[-1].add_(estimates[-1], alpha=lam / alpha_y ** (1 / 3 - delta)).clamp_(min=0)
            if t % (steps // 10) == 0:
                auc = roc_auc_score(test[1], model.network(test[0])[:, 0])
    return auc
