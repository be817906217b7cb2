"""Loads the plug-ins that a study names, and describes them to `study`."""

import json
import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from robustness.errors import InputError
from robustness.optimizers import torch_optim
from robustness.optimizers.contract import Optimizer
from robustness.optimizers.descent_ascent import DescentAscent, VarianceReduced
from robustness.optimizers.torch_groups import TorchMethod
from robustness.optimizers.y_steps import may_ignore_y_steps, takes_y_steps
from robustness.plugins.assembled import Piece, completed
from robustness.plugins.plugin import Plugin, find
from robustness.study import file, reading
from robustness.study.descriptions import (
    Interval,
    OptimizerDescription,
    Scoring,
    TaskSettings,
    WorkloadDescription,
    later_names,
)
from robustness.study.grids import RESERVED
from robustness.study.groups import Blocks
from robustness.study.levels import family, with_levels
from robustness.study.order import LabelOrder
from robustness.study.refinement import continued
from robustness.study.resolved import Level, Method, Metric, Params, Study
from robustness.study.tasks import TaskEntry
from robustness.study.values import validated
from robustness.training.recovery import explain
from robustness.training.torch_calling import needs_optional_pass
from robustness.training.workload import Arrays, Workload

if TYPE_CHECKING:
    from robustness.training.steps.choice import StepRequest
    from robustness.training.trainer import Trainer

logger = logging.getLogger(__name__)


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

        def scoring(settings: TaskSettings) -> Scoring:
            try:
                found = kind.scoring(settings)
                if not all(isinstance(metric, Metric) for metric in found.metrics.values()):
                    raise TypeError("each of its `metrics` must be a robustness.Metric")
            except Exception as error:
                raise InputError(f"tasks.{label}.workload: {explain(error)}") from None
            return found

        return WorkloadDescription(plugin.code(), kind.Settings, scoring, kind.has_y)

    def optimizer(self, label: str, use: Any) -> OptimizerDescription:
        plugin = self.optimizers[label] = find(use, "optimizer", self._folder)
        kind = plugin.load()
        if issubclass(kind, torch.optim.Optimizer):
            found = torch_optim.describe(kind, plugin.code())

            def complete(blocks: Blocks) -> OptimizerDescription:
                main = Piece(plugin, found.code)
                self.optimizers[label], description = completed(main, blocks, self._folder)
                return description

            return replace(found, completed=complete)
        if not issubclass(kind, Optimizer):
            raise InputError(
                f"{kind.__name__} subclasses neither robustness.Optimizer nor torch.optim.Optimizer"
            )
        if taken := kind.defaults.keys() & RESERVED:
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
        if issubclass(kind, DescentAscent) and may_ignore_y_steps(kind):
            logger.warning(
                "%s has `y_steps` among its defaults, but none of its methods reads it. For the "
                "`step` that it inherits to follow it, give the class `takes_y_steps = True`",
                kind.__name__,
            )
        return OptimizerDescription(
            plugin.code(), defaults, kind.limits, types, takes_y_steps(kind)
        )


@dataclass(frozen=True)
class Recipe:
    """All but the data that a worker needs to train a task."""

    plugin: Plugin
    given: Params
    """The keys as the study has them. A user's validators must see them only in that form."""
    paths: dict[str, Path]
    varies_scale: bool = False
    """Whether it shares its packs with tasks that differ in `loss_scale`."""

    def parts(self) -> tuple[type[Workload], TaskSettings]:
        kind = self.plugin.load()
        assert issubclass(kind, Workload)
        return kind, validated(kind.Settings, self.given, "").model_copy(update=self.paths)

    def trainer(
        self, data: Arrays, device: torch.device, request: "StepRequest | None" = None
    ) -> "Trainer":
        from robustness.training.trainer import Trainer

        kind, settings = self.parts()
        trainer = Trainer.of(kind, settings, data, device, request)
        trainer.varies_scale = self.varies_scale
        return trainer


@dataclass(frozen=True)
class LoadedStudy:
    """A checked study with its plug-ins, before any data is loaded. It can be sent elsewhere."""

    study: Study
    resources: file.Resources
    recipes: dict[str, Recipe]
    optimizers: dict[str, Plugin]
    order: LabelOrder

    def as_stored(self, study: Study, stored: Study, rerun: Collection[str] = ()) -> Study:
        """`study`, with each unchanged plug-in's code as `stored` has it, so that ids stay."""

        rerun = with_levels(rerun, study.tasks)

        def kept(records: dict[str, Any], old: dict[str, Any], plugins: dict[str, Plugin]) -> Any:
            return records | {
                label: record.model_copy(update={"code": old[label].code})
                for label, record in records.items()
                if label in old and label not in rerun and record.code != old[label].code
                if plugins[label].has_code(old[label].code)
            }

        workloads = {label: recipe.plugin for label, recipe in self.recipes.items()}
        return continued(study, stored, rerun).model_copy(
            update={
                "tasks": kept(study.tasks, stored.tasks, workloads),
                "optimizers": kept(study.optimizers, stored.optimizers, self.optimizers),
            }
        )

    def alternating(self) -> list[str]:
        """The optimizers whose step is known never to call `grads` under `order: alternating`."""
        kinds: dict[str, Any] = {label: plugin.load() for label, plugin in self.optimizers.items()}
        return [
            label
            for label, kind in kinds.items()
            if issubclass(kind, torch.optim.Optimizer)
            or kind.step in (DescentAscent.step, VarianceReduced.step)
        ]

    def plugins(self) -> list[tuple[Plugin, str]]:
        """Each plug-in, with the code that it had where the study was loaded."""
        study = self.study
        plugins = [(r.plugin, study.tasks[label].code) for label, r in self.recipes.items()]
        for label, plugin in self.optimizers.items():
            plugins += plugin.pieces(study.optimizers[label].code)
        return plugins


def load_document(document: reading.Document, only: Collection[str] = ()) -> LoadedStudy:
    catalog = PluginCatalog(document.folder)
    study, entries, resources, order = file.resolve(document, catalog, only)
    recipes, tasks = {}, dict(study.tasks)
    for label, (task, settings, given) in entries.items():
        plugin = catalog.workloads[family(label, study.tasks)]
        paths = {key: value for key, value in settings if isinstance(value, Path)}
        recipes[label] = Recipe(plugin, given, paths)
        workload: Any = plugin.load()
        if workload.has_two_losses() and settings.batches == "shared":
            tasks[label] = task = task.model_copy(update={"two_losses": True})
        if (level := task.level) and _only_scales(level, entries[level.base], settings, plugin):
            shared = level.model_copy(update={"shares_packs": True})
            tasks[label] = task.model_copy(update={"level": shared})
            for one in (label, level.base):
                recipes[one] = replace(recipes[one], varies_scale=True)
    for block in study.blocks:
        if issubclass(kind := catalog.optimizers[block.optimizer].load(), torch.optim.Optimizer):
            TorchMethod.of(kind).check_values(block)
    chosen = {label: catalog.optimizers[label] for label in study.optimizers}
    methods = {label: _with_pass(study, label, plugin.load()) for label, plugin in chosen.items()}
    study = study.model_copy(update={"tasks": tasks, "optimizers": methods})
    return LoadedStudy(study, resources, recipes, chosen, order)


def _only_scales(level: Level, base: TaskEntry, settings: TaskSettings, plugin: Plugin) -> bool:
    """Whether the trainer alone tells this level from its base. A workload that reads the setting
    itself, or has its own of that name, would see the base's."""
    unscaled = settings.model_copy(update={"loss_scale": base.settings.loss_scale})
    return (
        level.axis == "loss_scale"
        and level.axis in later_names(type(settings))
        and unscaled.model_dump(mode="json") == base.settings.model_dump(mode="json")
        and not plugin.mentions(level.axis)
    )


def _with_pass(study: Study, label: str, kind: type) -> Method:
    """Judged at the class's defaults, and at both ends of each of the label's grids."""
    method = study.optimizers[label]
    if not issubclass(kind, torch.optim.Optimizer):
        return method
    if (one := TorchMethod.of(kind).main).is_torchs_own:
        return method
    ends = [end for block in study.blocks if block.optimizer == label for end in block.ends()]
    needs = any(needs_optional_pass(one, cell) for cell in [{}, *ends])
    return method.model_copy(update={"optional_pass": needs})


def load_study(
    source: reading.StudySource, overrides: Iterable[str] = (), only: Collection[str] = ()
) -> LoadedStudy:
    return load_document(reading.read(source, overrides), only)
