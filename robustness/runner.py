"""`run`: train what a store lacks of a study, then report on it."""

import gc
import platform
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

import torch

from robustness.errors import InputError, RunError
from robustness.plugins.catalog import LoadedStudy, load_study
from robustness.plugins.parameters import check_parameters
from robustness.plugins.tasks import LoadedTask, load_tasks
from robustness.store import Store, compaction
from robustness.store.checkpoints import delete_checkpoints, saved_packs
from robustness.store.folder import Location
from robustness.store.locking import locked
from robustness.store.progress import PROGRESS_COLUMNS, StudyProgress
from robustness.store.publishing import record
from robustness.store.repair import mending
from robustness.store.resuming import check_writable, open_for_run
from robustness.store.store import FINISHED
from robustness.study.confirmation import seed_limit
from robustness.study.file import Resources
from robustness.study.origins import Origin
from robustness.study.reading import StudySource, as_list
from robustness.sweep import cluster
from robustness.sweep.display import Display
from robustness.sweep.pending import PendingTrials, Work
from robustness.sweep.signals import interrupts

_LIBRARIES = ("minimax-robustness", "torch", "ray", "numpy", "pyarrow", "optuna", "timm")


@dataclass(frozen=True)
class Run:
    """How a run ended, as its store has it. `run` and `compare` return one.

    Attributes:
        store: The open store. `load_trials` and `load_metrics` read one into DataFrames.
        tally: Counts of the planned trials: in all (`total()`), by task and optimizer (`pairs`)
            and by error (`failures`).
        report: What `analyze` returned. None with `report=False`, or if no trial has a result.
        unconfirmed: How many trials on fresh seeds it asked for that have no result.

    Example:
        >>> total = outcome.tally.total()
        >>> total.planned, total.ok, total.diverged, total.failed
        (24, 24, 0, 0)
        >>> outcome.tally.pairs["toy", "sgda"].ok
        12
    """

    store: Store
    tally: StudyProgress
    report: Any = None
    unconfirmed: int = 0

    @property
    def complete(self) -> bool:
        """Whether every planned trial has a result. A diverged trial is a result.

        Example:
            >>> outcome.complete
            True
        """
        total = self.tally.total()
        return total.finished == total.planned and not self.unconfirmed


def run(
    study: StudySource,
    out: Location,
    *,
    address: str | None = None,
    overrides: Iterable[str] = (),
    only: Collection[str] = (),
    rerun: Collection[str] = (),
    report: bool = True,
    until_decided: bool = False,
    max_seeds: int | None = None,
) -> Run:
    """Train the trials of `study` that `out` lacks, and write the report to `out`/report.

    Args:
        study: A study file, a preset's name, or a mapping with a study file's keys.
        out: The store: a folder, s3://… or gs://…. It is made if need be.
        address: The Ray cluster to join, "auto" or HOST:PORT. Otherwise Ray starts here.
        overrides: KEY=VALUE texts that change the study, as `--set` does.
        only: Labels of the tasks or optimizers to train.
        rerun: Labels of tasks or optimizers whose stored rows are set aside and trained again.
        report: Whether to write the report.
        until_decided: Whether to confirm open claims on fresh seeds afterwards.
        max_seeds: The most fresh seeds that `until_decided` may use; 40 by default.

    Returns:
        A `Run`. A trial that fails is counted there, not raised.

    Raises:
        InputError: The study or an argument is wrong, or the store has rows of other code or
            settings under the same label.
        RunError: The work could not go on. The same call resumes it.

    Example:
        A third seed trains only the 12 trials that the store lacks.

        >>> outcome = robustness.run(study, "results", overrides=["seeds=3"], report=False)
        >>> outcome.complete, outcome.tally.total().finished
        (True, 36)
    """
    limit, overrides = seed_limit(until_decided, max_seeds), as_list(overrides)
    loaded, origin = load_study(study, overrides, as_list(only)), Origin.of(study, overrides)
    outcome = train(loaded, out, address=address, rerun=rerun, origin=origin, max_seeds=limit)
    return reported(outcome) if report else outcome


def reported(outcome: Run, **options: Any) -> Run:
    if not outcome.tally.total().finished:
        return outcome
    from robustness.report import analyze

    folder = outcome.store.folder
    with interrupts():
        return replace(outcome, report=analyze(folder.uri, folder.child("report"), **options))


def train(
    loaded: LoadedStudy,
    out: Location,
    *,
    address: str | None = None,
    rerun: Collection[str] = (),
    extend: bool = False,
    origin: Origin | None = None,
    max_seeds: int | None = None,
) -> Run:
    """With `extend`, the study joins the store's plan and does not replace it.

    With `max_seeds`, open claims are then confirmed on up to so many fresh seeds.
    """
    display = Display()
    if address is not None:
        cluster.check_address(address)
    with interrupts():
        check_writable(out)
        study, tasks = load_tasks(loaded)
        try:
            rerun = as_list(rerun)
            alternating, as_stored = loaded.alternating(), loaded.as_stored
            store = open_for_run(
                out, study, rerun, display.say, extend, as_stored, alternating, origin, loaded.order
            )
            study = loaded.as_stored(study, store.study)
            record(store)
            pending, fresh = PendingTrials(study, store), None
            with _Sweeps(store, loaded, tasks, address, display) as sweeps:
                if pending.first:
                    sweeps.train(pending)
                if max_seeds is not None:
                    from robustness.sweep.confirming import PendingFreshTrials

                    fresh = PendingFreshTrials(pending.study, store, max_seeds, display.say)
                    while fresh.begin():
                        sweeps.train(fresh)
            with locked(store.folder):
                mending(store, display.say, lambda: record(store))
                mending(store, display.say, lambda: compaction.compact(store))
            if saved := {name for slot in saved_packs(store.folder) for name in slot.trial_ids}:
                finished = store.trials(["trial_id", "status"], saved).filter(FINISHED)
                delete_checkpoints(store.folder, set(finished["trial_id"].to_pylist()))
            trials = store.trials(PROGRESS_COLUMNS)
        except OSError as error:
            raise RunError(
                f"the run could not go on: {error}. What was stored is safe; "
                "run the same command again once that is mended"
            ) from error
    return Run(
        store,
        StudyProgress.of(pending.study, trials),
        unconfirmed=len(fresh.failed) if fresh else 0,
    )


class _Sweeps(ExitStack):
    """Starts Ray for the first sweep, and keeps it for any that follow."""

    def __init__(
        self,
        store: Store,
        loaded: LoadedStudy,
        tasks: dict[str, LoadedTask],
        address: str | None,
        display: Display,
    ) -> None:
        super().__init__()
        self._store, self._loaded, self._tasks = store, loaded, tasks
        self._address, self._display = address, display
        self._local: bool | None = None

    def train(self, pending: Work) -> None:
        optimizers, resources = self._loaded.optimizers, self._loaded.resources
        if cluster.is_own(self._address) and _trains_on_cpus(resources):
            for label in dict.fromkeys(trial.task for trial in pending.first):
                self._tasks[label].check_on_cpu()
        if self._local is None:
            check_parameters(optimizers, self._tasks, pending.study.sizes())
            self._store.manifest.versions = _versions()
            self.push(self._record_on_error)
            self.enter_context(self._display.running())
            self._local = self.enter_context(cluster.connected(self._address, self._display.say))
            self.enter_context(interrupts())
        from robustness.sweep.driver import sweep

        sweep(self._store, pending, self._tasks, optimizers, resources, self._display, self._local)
        # Tune's cycles still hold its trials, and the largest table is yet to be written.
        gc.collect()

    def _record_on_error(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            with suppress(OSError, InputError, RunError):
                record(self._store)


def _trains_on_cpus(resources: Resources) -> bool:
    """If it trains on this machine."""
    return resources.gpus_per_pack == 0 or not torch.cuda.device_count()


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
