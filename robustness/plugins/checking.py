"""`check`: whether an optimizer keeps the contract, on a small task of every kind."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import linear

from robustness.plugins.catalog import load_study
from robustness.plugins.checked import Finding
from robustness.plugins.parameters import missing_keys
from robustness.plugins.plugin import find
from robustness.plugins.tasks import load_tasks
from robustness.study.resolved import Metric, Params
from robustness.training.functional_pack import FunctionalPack
from robustness.training.recovery import explain
from robustness.training.snapshot import PluginState
from robustness.training.traceability import says_traceable
from robustness.training.trainer import Trainer
from robustness.training.workload import Point, Workload


class Regression(Workload):
    """Matrices and vectors, and no y. A `Minimization`'s rehearsal would load torch's compiler."""

    metrics: ClassVar = {"error": Metric(label="squared error", direction="min")}
    revision = 1
    traceable = True
    has_y = False

    def init(self) -> Point:
        shapes = {"0.weight": (8, 6), "0.bias": (8,), "1.weight": (6, 8), "1.bias": (6,)}
        return Point({name: torch.randn(shape) / 4 for name, shape in shapes.items()}, {}, {})

    def draws(self, generator: torch.Generator) -> Iterator[Tensor]:
        while True:
            yield torch.randn(16, 6, generator=generator)

    def objective(self, point: Point, draw: Tensor) -> Tensor:
        hidden = linear(draw, point.x["0.weight"], point.x["0.bias"]).tanh()
        return (linear(hidden, point.x["1.weight"], point.x["1.bias"]) - draw.sin()).square().mean()

    def evaluate(self, point: Point) -> dict[str, Tensor]:
        return {"error": self.objective(point, self.placed(torch.randn(64, 6)))}


_SMALL = {"steps": 4, "dtype": "float64"}
_IMAGES = {**_SMALL, "batch_size": 16}
TASKS = {
    "quadratic": {"workload": "quadratic", "noise": 0.1, **_SMALL},
    "mccormick": {"workload": "mccormick", "noise": 0.1, **_SMALL},
    "auc": {"workload": "auc", **_IMAGES},
    "auc with BatchNorm": {"workload": "auc", "model": "cnn", "width": 0.25, **_IMAGES},
    "wgan-gp": {"workload": "wgan-gp", **_IMAGES},
    "minimization": {"workload": Regression, **_SMALL},
}
_WITHOUT_MATRICES = ("quadratic", "mccormick")


class Checker:
    """Holds the tasks, so that several optimizers can be checked on them."""

    def __init__(self) -> None:
        _, tasks = load_tasks(load_study({"tasks": TASKS, "optimizers": ["adafm"]}))
        cpu = torch.device("cpu")
        # Nothing is scored here, and training the GAN's scorer would take as long as all checks.
        self._trainers = {name: t.recipe.trainer(t.underived(), cpu) for name, t in tasks.items()}

    def check(self, use: Any) -> Iterator[Finding]:
        keys, note = missing_keys(find(use, "optimizer", Path.cwd()).load())
        entry = {"use": use, **keys}
        loaded = load_study({"tasks": ["quadratic"], "optimizers": {"checked": entry}})
        optimizer = loaded.optimizers["checked"].load()
        cell = loaded.study.optimizers["checked"].defaults
        for label, trainer in self._trainers.items():
            if "groups" in keys and label in _WITHOUT_MATRICES:
                continue
            finding = Finding(label, notes=[note] * bool(note))
            try:
                _check(finding, trainer, optimizer, cell)
            except Exception as error:
                finding.faults.append(explain(error))
            yield finding


@torch.no_grad()
def end_point(trainer: Trainer, optimizer: type, cells: list[Params]) -> Tensor:
    pack = trainer.pack(optimizer, cells, 0)
    for _ in trainer.steps(pack, 0):
        pass
    return torch.cat([pack.x, pack.y], 1)


def _same(one: Tensor, other: Tensor, tolerance: float) -> bool:
    return torch.allclose(one, other, rtol=tolerance, atol=tolerance, equal_nan=True)


def _check(finding: Finding, trainer: Trainer, optimizer: type, cell: Params) -> None:
    if issubclass(optimizer, torch.optim.Optimizer) and not trainer.workload.has_y:
        cell = {name: value for name, value in cell.items() if name != "lambda"}
    if says_traceable(optimizer):
        finding.traceable = False
        pack = trainer.pack(optimizer, [cell], 0)
        verdict = trainer.audit.of_optimizer(optimizer, cell, pack.x[0], pack.y[0])
        finding.traceable = verdict.is_traceable
        if not verdict.is_traceable:
            found = finding.faults if verdict.is_proven else finding.notes
            found.append(f"it says that it is traceable, but {verdict.cause}")
    alone = end_point(trainer, optimizer, [cell])
    finding.runs = True
    if not alone.isfinite().all():
        finding.notes.append("its defaults diverge at once, so the other checks show little")
    finding.deterministic = _same(alone, end_point(trainer, optimizer, [cell]), 0)
    if not finding.deterministic:
        finding.faults.append("two runs with one seed differ; take random numbers from torch")
    _check_steps(finding, trainer, optimizer, cell)
    if not finding.deterministic:
        return

    neighbour = {k: v / 2 if k in ("gamma", "lambda") else v for k, v in cell.items()}
    may_ignore_lr = issubclass(optimizer, torch.optim.Optimizer) and neighbour != cell
    if may_ignore_lr and torch.equal(alone, end_point(trainer, optimizer, [neighbour])):
        finding.notes.append(
            "its first steps are the same at half the rates; if it ignores `lr`, give it one "
            "gamma and one lambda, as a grid would repeat one result"
        )
    try:
        packed = end_point(trainer, optimizer, [neighbour, cell])[1:]
    except Exception as error:
        finding.packs = False
        finding.notes.append(
            f"it will train one trial at a time, as a pack raised {explain(error)}"
        )
        return
    finding.packs = _same(packed, alone, 1e-6)
    if not finding.packs:
        finding.faults.append("a trial in a pack differs from the same trial alone")


@torch.no_grad()
def _check_steps(finding: Finding, trainer: Trainer, optimizer: type, cell: Params) -> None:
    pack = trainer.pack(optimizer, [cell], 0)
    start = pack.y[0].clone()
    # A few steps seldom leave the real feasible set, so it is shrunk to a box around the start.
    boxed: Any = copy.copy(trainer.workload)
    boxed.project = lambda y: torch.minimum(torch.maximum(y, start - 1e-9), start + 1e-9)
    pack.game = pack.game._replace(workload=boxed)
    before = PluginState(pack.optimizer if isinstance(pack, FunctionalPack) else None)
    has_left = [((pack.y[0] - start).abs() > 2e-9).any() for _ in trainer.steps(pack, 0)]
    finding.feasible = not any(has_left)
    if not finding.feasible:
        finding.faults.append("y leaves its feasible set; return `problem.project(y)`")
    if (name := before.changed()) and not says_traceable(optimizer):
        holder = "`self`" if name.startswith("self") else "what all trials share"
        finding.faults.append(
            f"`step` changes {holder}, which no checkpoint keeps; put `{name}` in `state`"
        )
