"""Loads the plug-ins that a study names, and describes them to `study`."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from robustness.errors import InputError
from robustness.optimizers import torch_optim
from robustness.optimizers.contract import Optimizer
from robustness.plugins.plugin import Plugin, find
from robustness.study import file, reading
from robustness.study.descriptions import (
    Interval,
    OptimizerDescription,
    TaskSettings,
    WorkloadDescription,
)
from robustness.training.workload import Workload

_STUDY_KEYS = {"use", "tasks", "search", "refine"}


class PluginCatalog:
    """Remembers the plug-in behind each label that it has described."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.workloads: dict[str, Plugin] = {}
        self.optimizers: dict[str, Plugin] = {}

    def workload(self, label: str, use: Any) -> WorkloadDescription:
        plugin = self.workloads[label] = find(use, "workload", self._folder)
        kind = plugin.load()
        if not issubclass(kind, Workload):
            raise InputError(f"{kind.__name__} does not subclass robustness.Workload")
        if not issubclass(kind.Settings, TaskSettings):
            raise InputError(f"{kind.__name__}.Settings does not subclass robustness.TaskSettings")
        return WorkloadDescription(plugin.code(), kind.Settings, kind.scoring)

    def optimizer(self, label: str, use: Any) -> OptimizerDescription:
        plugin = self.optimizers[label] = find(use, "optimizer", self._folder)
        kind = plugin.load()
        if issubclass(kind, torch.optim.Optimizer):
            return torch_optim.describe(kind, plugin.code())
        if not issubclass(kind, Optimizer):
            raise InputError(
                f"{kind.__name__} subclasses neither robustness.Optimizer nor torch.optim.Optimizer"
            )
        if taken := _STUDY_KEYS & kind.defaults.keys():
            raise InputError(f"{kind.__name__}.defaults: the study file reserves {sorted(taken)}")
        try:
            defaults = json.loads(json.dumps(kind.defaults, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{kind.__name__}.defaults may hold only finite numbers, text, booleans, None "
                f"and lists of them ({error})"
            ) from None
        optional = [name for name, value in defaults.items() if value is None]
        types = {name: float for name in optional if isinstance(kind.limits.get(name), Interval)}
        return OptimizerDescription(plugin.code(), defaults, kind.limits, types)


@dataclass(frozen=True)
class LoadedStudy:
    file: file.StudyFile
    plugins: PluginCatalog


def load_document(document: reading.Document) -> LoadedStudy:
    catalog = PluginCatalog(document.folder)
    return LoadedStudy(file.resolve(document, catalog), catalog)


def load_study(source: reading.StudySource, overrides: Iterable[str] = ()) -> LoadedStudy:
    return load_document(reading.read(source, overrides))
