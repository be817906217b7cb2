"""Running packs as the trials of a `ray.tune.Tuner`."""

import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from functools import partial
from typing import Any, Protocol, TypeVar

import ray
from ray import tune
from ray.exceptions import OutOfMemoryError, RayActorError
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.search import Searcher

from robustness.store.folder import SECRET_VARIABLES
from robustness.sweep.breaker import Allowance
from robustness.sweep.cluster import ACTOR_ENVIRONMENT, environment
from robustness.sweep.job import Job
from robustness.sweep.nodes import capacity
from robustness.sweep.reuse import SparingStarts
from robustness.sweep.signals import deferred_interrupts
from robustness.sweep.worker import Opaque, Order, PackWorker, Receipt

# Tune slows badly past a few thousand trials, so a longer study takes several Tuners in turn.
_PACKS_PER_TUNER = 2000
_KILLED_ACTOR = re.compile(r"Selected to kill: \(Actor\((\w+)\)")

Work = TypeVar("Work")


class WorkerLoss(Enum):
    """How a worker was lost. The death of the process that trains for it is its own affair."""

    MEMORY = "Ray killed it, as its node was running out of memory"
    DEATH = "it or its node died"
    ERROR = "it raised an error that no trial caused"
    BYSTANDER = "Tune stopped it, or never started it, as Ray had killed another"


class Dispatcher(Protocol[Work]):
    def has_packs(self) -> bool: ...

    def take(self) -> Work: ...

    def allowance(self, pack: Work) -> Allowance: ...

    def completed(self, pack: Work, receipt: Receipt) -> None: ...

    def lost(self, pack: Work, error: str, loss: WorkerLoss) -> None: ...

    def tick(self) -> None:
        """Called several times a second."""


class _Packs(Searcher):
    def __init__(self, dispatcher: Dispatcher[Order]) -> None:
        super().__init__()
        self._dispatcher = dispatcher
        self.taken = 0
        self.running: dict[str, Opaque] = {}

    def suggest(self, trial_id: str) -> Any:
        if self.taken >= _PACKS_PER_TUNER or not self._dispatcher.has_packs():
            # A running pack may yet lead to more, as a search's does.
            return None if self.running else Searcher.FINISHED
        self.taken += 1
        pack = self.running[trial_id] = Opaque(self._dispatcher.take())
        return {"pack": pack, "allowance": Opaque(self._dispatcher.allowance(pack.content))}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    # A run resumes from the store, so Tune has nothing of ours to save.
    def save(self, checkpoint_path: str) -> None:
        pass

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Events(tune.Callback):
    def __init__(
        self, dispatcher: Dispatcher[Order], packs: _Packs, interrupted: list[int]
    ) -> None:
        self._dispatcher, self._packs, self._interrupted = dispatcher, packs, interrupted
        self._actors: dict[str, str] = {}

    def _closed(self, trial_id: str) -> Order:
        self._actors.pop(trial_id, None)
        # Tune keeps every config and result to the end.
        opaque = self._packs.running.pop(trial_id)
        pack, opaque.content = opaque.content, None
        return pack

    def on_trial_start(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        self._actors[trial.trial_id] = repr(trial.temporary_state.ray_actor)

    def on_trial_complete(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        opaque = trial.last_result["receipt"]
        receipt, opaque.content = opaque.content, None
        self._dispatcher.completed(self._closed(trial.trial_id), receipt)

    def on_trial_error(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        text, error = str(trial.get_error() or "").strip(), trial.get_pickled_error()
        if "running low on memory" in text:
            loss, reason = WorkerLoss.MEMORY, WorkerLoss.MEMORY.value
        else:
            has_died = isinstance(error, RayActorError) and not error.actor_init_failed
            loss = WorkerLoss.DEATH if has_died else WorkerLoss.ERROR
            reason = text.splitlines()[-1][:400] if text else loss.value
        self._dispatcher.lost(self._closed(trial.trial_id), reason, loss)

    def after_memory_kill(self, error: OutOfMemoryError) -> None:
        """Tune has ended, and told of none of its packs. Only Ray's text says whom it killed."""
        killed = _KILLED_ACTOR.findall(str(error))
        named = [key for key, actor in self._actors.items() if any(k in actor for k in killed)]
        blamed = {*(named or self._actors or self._packs.running)}
        # Each goes back to the front of the queue.
        for trial_id in [*reversed(self._packs.running)]:
            loss = WorkerLoss.MEMORY if trial_id in blamed else WorkerLoss.BYSTANDER
            self._dispatcher.lost(self._closed(trial_id), loss.value, loss)
        self._dispatcher.tick()

    def on_step_end(self, iteration: int, trials: list[TuneTrial], **info: Any) -> None:
        try:
            if self._interrupted:
                raise InterruptedError
            self._dispatcher.tick()
        except Exception:
            # Tune would wait ten seconds for each busy actor before it kills it.
            for trial in trials:
                if trial.status == TuneTrial.RUNNING and trial.temporary_state.ray_actor:
                    ray.kill(trial.temporary_state.ray_actor)
            raise

    def __getstate__(self) -> dict[str, Any]:
        return {}


@contextmanager
def _keys_hidden_from_tune() -> Iterator[None]:
    """Tune copies AWS keys from `os.environ` to its actors' runtime environment, which Ray logs.

    They stay in the environment that C code sees, where pyarrow looks for them.
    """
    names = [*SECRET_VARIABLES, "AWS_SECURITY_TOKEN"]
    keys = {name: os.environ[name] for name in names if name in os.environ}
    try:
        for name, key in keys.items():
            del os.environ[name]
            os.putenv(name, key)
        yield
    finally:
        os.environ.update(keys)


@contextmanager
def _no_warning_of_missing_logs() -> Iterator[None]:
    """With its loggers off, Tune would warn that it finds no file of theirs for each pack."""
    logger = logging.getLogger(tune.ExperimentAnalysis.__module__)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def run_packs(dispatcher: Dispatcher[Order], job: Job, workers: int) -> None:
    """Until the dispatcher has no more. Raises KeyboardInterrupt on Ctrl-C or SIGTERM."""
    settings = {
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
        "TUNE_DISABLE_SIGINT_HANDLER": "1",
        "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
        "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
        # Packs that wait are what makes an autoscaler add nodes.
        "TUNE_MAX_PENDING_TRIALS_PG": str(workers + 32),
        **ACTOR_ENVIRONMENT,
    }
    with (
        environment(settings),
        _keys_hidden_from_tune(),
        _no_warning_of_missing_logs(),
        deferred_interrupts() as interrupted,
    ):
        while dispatcher.has_packs() and not interrupted:
            _fit(dispatcher, job, interrupted)


def _fit(dispatcher: Dispatcher[Order], job: Job, interrupted: list[int]) -> None:
    packs = _Packs(dispatcher)
    events = _Events(dispatcher, packs, interrupted)
    trainable = tune.with_resources(
        tune.with_parameters(PackWorker, job=job),
        {"cpu": job.booking.cpus, "gpu": job.booking.gpus},
    )
    with tempfile.TemporaryDirectory(prefix="robustness-tune-") as storage:
        tuner = tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=packs,
                scheduler=SparingStarts(partial(capacity, job.booking)),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="packs",
                storage_path=storage,
                verbose=0,
                callbacks=[events],
                # Tune would retry a pack whole. The dispatcher retries only what the store lacks.
                failure_config=tune.FailureConfig(max_failures=0),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except RuntimeError as error:
            # Tune does not expect this error of a running trial, and gives up all the others.
            if not isinstance(error.__cause__, OutOfMemoryError):
                raise
            events.after_memory_kill(error.__cause__)
