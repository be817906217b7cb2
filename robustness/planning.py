"""`plan --measure`: what a study will cost, from a few real steps on this machine."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import torch

from robustness.errors import RunError
from robustness.plugins.catalog import LoadedStudy
from robustness.plugins.tasks import load_tasks
from robustness.study.resolved import Params, Span, Study
from robustness.training.process import worker_device
from robustness.training.recovery import explain
from robustness.training.sizing import Wanted, choose_sizes, measure
from robustness.training.steps.choice import StepRequest


class CostEstimate(NamedTuple):
    task: str
    optimizer: str
    device: str
    pack_size: int
    hours: float
    """For those trials on one worker, if none diverges."""
    memory_bytes: int
    """A pack's tensors and the task's data, without Python and its libraries."""


def estimates(loaded: LoadedStudy, trials: Mapping[tuple[str, str], int]) -> Iterator[CostEstimate]:
    """For so many trials of each task and optimizer."""
    study, tasks = load_tasks(loaded)
    resources = loaded.resources
    sizes = {pair: size for pair, size in study.sizes().items() if pair in trials}
    share = 1.0 if resources.gpus_per_pack is None else resources.gpus_per_pack
    device = worker_device(resources.cpus_per_pack, share)
    hosts = study.hosts()
    for label, task in tasks.items():
        if not (pairs := [pair for pair in sizes if hosts[pair[0]] == label]):
            continue
        cells: Counter[str] = Counter()
        for pair in pairs:
            cells[pair[1]] += sizes[pair] // len(study.seeds)
        typical = {name: _typical_cell(study, level, name) for level, name in reversed(pairs)}
        if device.type == "cpu":
            task.check_on_cpu()
        try:
            request = StepRequest.of(study, label, resources)
            trainer = task.recipe.trainer(task.data(), device, request)
            wanted = {
                name: Wanted(loaded.optimizers[name].load(), typical[name], n)
                for name, n in cells.items()
            }
            fixed = resources.pack_size
            chosen = choose_sizes(trainer, wanted, share) if fixed == "auto" else {}
            for name, (kind, cell, count) in wanted.items():
                size = chosen[name].size if name in chosen else 1 if fixed == "auto" else fixed
                even = math.ceil(count / math.ceil(count / size))
                cost = measure(trainer, kind, cell, even)
                for pair in (pair for pair in pairs if pair[1] == name):
                    hours = cost.trial_seconds * trials[pair] / 3600
                    yield CostEstimate(*pair, trainer.device_name, even, hours, cost.pack_bytes)
        except Exception as error:
            raise RunError(f"tasks.{label} could not be timed: {explain(error)}") from error
        finally:
            torch.cuda.empty_cache()


def _typical_cell(study: Study, task: str, optimizer: str) -> Params:
    for block in study.blocks:
        if (block.task, block.optimizer) == (task, optimizer):
            return {name: values[len(values) // 2] for name, values in block.axes.items()}
    space = next(s.space for s in study.searches if (s.task, s.optimizer) == (task, optimizer))
    return {
        name: (int(axis.low) if axis.whole else axis.low) if isinstance(axis, Span) else axis[0]
        for name, axis in space.items()
    }


# As the first release named it.
Estimate = CostEstimate
