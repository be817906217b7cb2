"""All that a `Game` or a `Minimization` may assume, and all that it must do."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from robustness.training.modules.workload import ModuleWorkload


class Game(ModuleWorkload):
    """A workload of two players, each an `nn.Module`.

    A subclass gives `metrics`, `modules`, `batches`, `loss_x` and `score`, and `loss_y` unless the
    game is zero-sum. Settings and data are as in a `Workload`.

    Example:
        >>> import torch
        >>> class ShiftGAN(robustness.Game):
        ...     metrics = {"error": robustness.Metric(label="error of the mean", direction="min")}
        ...
        ...     def modules(self):
        ...         return torch.nn.Linear(2, 1), torch.nn.Linear(1, 1)
        ...
        ...     def batches(self, generator):
        ...         while True:
        ...             yield 3 + torch.randn(16, 1, generator=generator)
        ...
        ...     def loss_x(self, g, d, real):
        ...         return d(real).mean() - d(g(torch.randn(16, 2))).mean()
        ...
        ...     def score(self, g, d):
        ...         return {"error": (g(torch.randn(100, 2)).mean() - 3).abs()}
        >>> gan = {"tasks": {"gan": {"workload": ShiftGAN, "steps": 10}}, "optimizers": ["sgda"]}
        >>> robustness.run(study | gan | {"seeds": 1}, "gan", report=False).complete
        True
    """

    @classmethod
    def has_two_losses(cls) -> bool:
        return cls.loss_y is not Game.loss_y

    @classmethod
    def users_method(cls, method: str) -> str:
        of_y = "loss_y" if cls.has_two_losses() else "loss_x"
        names = {"init": "modules", "objective": of_y, "objective_for_x": "loss_x"}
        return names.get(method) or super().users_method(method)

    def modules(self) -> tuple[nn.Module, nn.Module]:
        """x's and then y's, built anew. torch's global generator is seeded for the call."""
        raise NotImplementedError

    def loss_x(self, x: Any, y: Any, batch: Any, /) -> Tensor:
        """What x minimizes, a scalar."""
        raise NotImplementedError

    def loss_y(self, x: Any, y: Any, batch: Any, /) -> Tensor:
        """What y minimizes. If this is left as it is, one pass serves both players."""
        return -self.loss_x(x, y, batch)

    def score(self, x: Any, y: Any, /) -> Mapping[str, Tensor | float]:
        """A value for each metric. It runs in eval mode, without gradients."""
        raise NotImplementedError


class Minimization(ModuleWorkload):
    """A workload of one `nn.Module` and a loss. It has no y and no λ.

    A subclass gives `metrics`, `module`, `batches`, `loss` and `score`. Settings and data are as in
    a `Workload`.

    Example:
        >>> import torch
        >>> class Sum(robustness.Minimization):
        ...     metrics = {"error": robustness.Metric(label="squared error", direction="min")}
        ...
        ...     def module(self):
        ...         return torch.nn.Linear(4, 1)
        ...
        ...     def batches(self, generator):
        ...         while True:
        ...             yield torch.randn(16, 4, generator=generator)
        ...
        ...     def loss(self, model, batch):
        ...         return (model(batch) - batch.sum(1, keepdim=True)).square().mean()
        ...
        ...     def score(self, model):
        ...         return {"error": self.loss(model, torch.randn(100, 4))}
        >>> tasks = {"sum": {"workload": Sum, "steps": 10}}
        >>> rates = {"seeds": 1, "tasks": tasks, "optimizers": {"sgda": {"gamma": [0.01, 0.1]}}}
        >>> robustness.run(rates, "sum", report=False).complete
        True
    """

    has_y = False

    @classmethod
    def has_two_losses(cls) -> bool:
        return False

    @classmethod
    def users_method(cls, method: str) -> str:
        names = {"init": "module", "objective": "loss", "objective_for_x": "loss"}
        return names.get(method) or super().users_method(method)

    def module(self) -> nn.Module:
        """The model, built anew. torch's global generator is seeded for the call."""
        raise NotImplementedError

    def loss(self, model: Any, batch: Any, /) -> Tensor:
        """What is minimized, a scalar."""
        raise NotImplementedError

    def score(self, model: Any, /) -> Mapping[str, Tensor | float]:
        """A value for each metric. It runs in eval mode, without gradients."""
        raise NotImplementedError
