"""What all packs of a run share, and the training of them in a supervised process."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import Any, NamedTuple

import pyarrow as pa
import ray
import torch

from robustness.errors import InputError, RunError
from robustness.plugins.catalog import Recipe
from robustness.plugins.plugin import Plugin
from robustness.store.schema import Manifest, attempt_table
from robustness.study.file import Resources
from robustness.study.levels import family
from robustness.study.packing import loss_scales
from robustness.study.resolved import Result, Trial
from robustness.sweep.dividing import divide_checkpoint
from robustness.sweep.nodes import Booking, StoreAccess
from robustness.sweep.supervisor import Ask, Supervisor
from robustness.training import pulse
from robustness.training.checkpoint import Checkpoint
from robustness.training.precision import check_precision
from robustness.training.process import UnsupportedCardError, keep_freed_memory, worker_device
from robustness.training.sizing import Sizing, Wanted, choose_sizes
from robustness.training.steps.choice import StepRequest
from robustness.training.trainer import Trainer
from robustness.training.workload import Arrays

Largest = dict[str, tuple[Trial, int]]
"""For each optimizer, a trial and how many could share its pack."""
Sized = tuple[dict[str, Sizing], list[str]]
"""For each optimizer that could be timed; and notices."""


@dataclass(frozen=True)
class Job:
    """Each node fetches the data once. Only a task that hosts packs has a recipe."""

    access: StoreAccess
    manifest: Manifest
    resources: Resources
    booking: Booking
    recipes: dict[str, Recipe]
    optimizers: dict[str, Plugin]
    data: "ray.ObjectRef[dict[str, Arrays]]"
    requests: dict[str, StepRequest]

    def supervised(self, checkpoints: Any) -> Supervisor:
        # A child process cannot call Ray.
        data = ray.get(self.data)
        node = ray.util.get_node_ip_address()
        if not self.booking.gpus:
            # Recording a step imports torch's compiler, which takes each new child seconds.
            torch.compiler.disable(print)

        def guest(ask: Ask) -> Trainers:
            keep_freed_memory()
            return Trainers(self, data, node, ask)

        return Supervisor(guest, checkpoints, self.resources.stall_seconds)


class Trained(NamedTuple):
    results: list[Result]
    """Without their curves and samples, which are in `rows`."""
    rows: pa.Table
    notices: list[str]


class Refusal(NamedTuple):
    """This node cannot train the task, and it is no trial's failure."""

    error: InputError | RunError


def task_notices(task: str, notices: Sequence[str]) -> list[str]:
    return [f"The task {task} {notice}" for notice in dict.fromkeys(notices)]


class _Slot:
    """A checkpoint that the supervisor keeps, so that waiting for the store is never a stall."""

    def __init__(self, ask: Ask, trials: Sequence[Trial]) -> None:
        self._ask, self._trial_ids = ask, [trial.trial_id for trial in trials]

    def read(self) -> bytes | None:
        return self._ask(methodcaller("read", self._trial_ids))

    def write(self, content: bytes) -> None:
        self._ask(methodcaller("write", self._trial_ids, content))

    def delete(self) -> None:
        self._ask(methodcaller("delete", self._trial_ids))


class Trainers:
    """One for each task, kept with its data and its steps."""

    def __init__(self, job: Job, data: dict[str, Arrays], node: str, ask: Ask) -> None:
        self._job, self._data, self._node = job, data, node
        self._slot = functools.partial(_Slot, ask)
        self._hosts = job.manifest.study.hosts()
        self._checked: set[tuple[str, str]] = set()
        self._trainers: dict[str, Trainer] = {}

    def train(self, trials: Sequence[Trial], plainly: bool) -> Trained | Refusal:
        job, first = self._job, trials[0]._replace(task=self._hosts[trials[0].task])
        self._check_code(first)
        if isinstance(trainer := self._trainer(first.task), Refusal):
            return trainer
        results = (trainer.asking("plain") if plainly else trainer).train(
            job.optimizers[first.optimizer].load(),
            [trial.params for trial in trials],
            first.seed,
            loss_scales=loss_scales(job.manifest.study, trials),
            samples=first.seed == job.manifest.study.seeds[0],
            checkpoint=Checkpoint(self._slot(trials), job.resources.checkpoint_seconds),
        )
        rows = attempt_table(job.manifest.study, trials, results)
        for result in results:
            result.points, result.png = [], None
        pulse.current.enter(pulse.Phase.SET_UP, 0)
        return Trained(results, rows, task_notices(first.task, trainer.notices))

    def divide(self, parts: list[Sequence[Trial]]) -> None:
        divide_checkpoint(self._slot, parts)

    def sizes(self, task: str, largest: Largest) -> Sized:
        if isinstance(trainer := self._trainer(task), Refusal):
            # The first pack will stop the run, and say why.
            return {}, []
        wanted = {
            label: Wanted(self._job.optimizers[label].load(), trial.params, most)
            for label, (trial, most) in largest.items()
        }
        sizes = choose_sizes(trainer, wanted, self._job.booking.gpus)
        return sizes, task_notices(task, trainer.notices)

    def _trainer(self, task: str) -> Trainer | Refusal:
        job, recipe = self._job, self._job.recipes[task]
        os.environ.update(job.access.environment)
        recipe.plugin.load()
        if task in self._trainers:
            return self._trainers[task]
        try:
            device = worker_device(job.booking.cpus, job.booking.gpus)
            check_precision(recipe.parts()[1], device)
        except InputError as error:
            return Refusal(InputError(f"tasks.{task}.{error}"))
        except UnsupportedCardError as error:
            return Refusal(RunError(f"on the node {self._node}, {error}"))
        trainer = recipe.trainer(self._data[task], device, job.requests[task])
        tasks = job.manifest.study.tasks
        for label, other in self._trainers.items():
            if family(label, tasks) == family(task, tasks):
                trainer.share_data(other)
        if job.booking.gpus and device.type != "cuda":
            trainer.notices.append("books a GPU but trains on a CPU, as torch finds no CUDA device")
        return self._trainers.setdefault(task, trainer)

    def _check_code(self, trial: Trial) -> None:
        """An installed plug-in is not sent along, and this node may have another release of it."""
        if (trial.task, trial.optimizer) in self._checked:
            return
        job, study = self._job, self._job.manifest.study
        for plugin, code in (
            (job.recipes[trial.task].plugin, study.tasks[trial.task].code),
            *job.optimizers[trial.optimizer].pieces(study.optimizers[trial.optimizer].code),
        ):
            if not plugin.sources and plugin.pickled is None and not plugin.has_code(code):
                raise ImportError(
                    f"the node {self._node} has another release of "
                    f"{plugin.module}:{plugin.name} than the driver"
                )
        self._checked.add((trial.task, trial.optimizer))
