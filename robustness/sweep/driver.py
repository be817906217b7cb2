"""The driver of a sweep: sizes packs, hands them to Tune, and publishes what comes back."""

import logging
import time
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

import pyarrow as pa
import ray

from robustness.errors import RunError
from robustness.plugins.plugin import Plugin
from robustness.plugins.tasks import LoadedTask
from robustness.store import Store
from robustness.store.checkpoints import CheckpointSlot, last_saved, saved_packs
from robustness.store.progress import Pair, TrialSummary
from robustness.store.publishing import record
from robustness.store.repair import mending
from robustness.store.store import FINISHED
from robustness.study.file import Resources
from robustness.study.packing import Sizes, form_packs, packable_groups, pair_of, tapered
from robustness.study.resolved import Result, Trial
from robustness.sweep import nodes
from robustness.sweep.breaker import Allowance, Breaker
from robustness.sweep.display import Display
from robustness.sweep.dividing import divide_checkpoint
from robustness.sweep.job import Job
from robustness.sweep.pending import Work
from robustness.sweep.sharing import Sharing
from robustness.sweep.sizes import SizingFirst, timings
from robustness.sweep.tuner import WorkerLoss, run_packs
from robustness.sweep.worker import Receipt
from robustness.training.recovery import Failure, halves
from robustness.training.sizing import Sizing
from robustness.training.steps.choice import StepRequest

logger = logging.getLogger(__name__)

_COUNT_EVERY_SECONDS = 10
_PUBLISH_EVERY_SECONDS = 30
# Publishing rewrites the whole trials table, so a large one is published less often.
_MOST_TIME_PUBLISHING = 0.02
# Publishing holds all new curves in memory, so many quick trials bring it forward.
_MOST_UNPUBLISHED = 10_000
# A pack that loses workers with no checkpoint or result between them is halved, or else fails.
_LOSSES_TO_HALVE = 2
_LOSSES_TO_FAIL = 4
_STACKS_SHOWN = 3


def sweep(
    store: Store,
    pending: Work,
    tasks: dict[str, LoadedTask],
    optimizers: dict[str, Plugin],
    resources: Resources,
    display: Display,
    local: bool,
) -> None:
    """Train what is pending on the running Ray. `local` says that it is this machine alone."""
    booking = nodes.book(resources, local, display.say)
    groups = _foreseen(pending)
    sharing = Sharing(pending.study, tasks, groups)
    wanted = sharing.hosts
    with nodes.shared_store(store.folder, booking, local) as access:
        display.preparing("preparing the data and sizing packs")
        job = Job(
            access,
            store.manifest,
            resources,
            booking,
            recipes={label: tasks[label].recipe for label in wanted},
            optimizers=optimizers,
            # As one object, so that an array which several levels have is sent once.
            data=ray.put({label: tasks[label].data() for label in wanted}),
            requests={label: StepRequest.of(pending.study, label, resources) for label in wanted},
        )
        groups = [*map(sharing.as_timed, groups)]
        asked = timings(job, groups) if resources.pack_size == "auto" else []
        # Each trial is then freed once it is trained, while the table of results grows.
        del groups

        def sized(found: dict[Pair, Sizing]) -> _Driver:
            sizes = dict.fromkeys(
                pending.study.sizes(), 1 if resources.pack_size == "auto" else resources.pack_size
            )
            found = sharing.sizings(found)
            for pair, sizing in found.items():
                sizes[pair] = sizing.size
                store.manifest.estimates[pair[0]] = sizing.trial_seconds
            cut_freely = [pair for pair, sizing in found.items() if sizing.cuts_freely]
            return _Driver(store, pending, sizes, resources, booking, display, cut_freely)

        workers = max(nodes.capacity(booking), 1)
        # On a cluster that others use too, those that wait might keep the timings from starting.
        others = max(min(workers, len(pending.first)) - len(asked), 0) if local else 0
        try:
            run_packs(
                SizingFirst(job, store.folder, asked, others, display.say, sized), job, workers
            )
        finally:
            access.relay(store.folder, display.say)


def _foreseen(pending: Work) -> list[list[Trial]]:
    """The groups to size packs for. A refined grid may have nothing to train until later."""
    study, hosts = pending.study, pending.study.hosts()
    unsettled = [block for block in study.blocks if block.refine and not block.refine.settled]
    later = study.model_copy(update={"blocks": unsettled}).trials()
    return [*packable_groups(pending.first, hosts), *packable_groups(later, hosts)]


class _Driver:
    """A pack's pair names its host, whichever levels its trials are of."""

    def __init__(
        self,
        store: Store,
        pending: Work,
        sizes: Sizes,
        resources: Resources,
        booking: nodes.Booking,
        display: Display,
        cut_freely: Collection[Pair] = (),
    ) -> None:
        self._store, self._pending, self._sizes = store, pending, sizes
        self._hosts = pending.study.hosts()
        self._cut_freely = {pair: sizes[pair] for pair in cut_freely}
        self._booking, self._display = booking, display
        store.manifest.workers = max(nodes.capacity(booking), 1)
        self._progress = pending.progress()
        self._publish()
        self._next_publishing = self._next_showing = self._next_count = 0.0
        self._last_result = time.monotonic()
        self._unpublished = 0
        self._fatal: Exception | None = None
        self._losses: Counter[tuple[str, int, float]] = Counter()
        self._limits: dict[Pair, int] = {}
        self._running: Counter[Pair] = Counter()
        self._shown: dict[Pair, set[str]] = defaultdict(set)
        self._queue: deque[list[Trial]] = deque()
        first, pending.first = pending.first, []
        self._most_unpublished = max(_MOST_UNPUBLISHED, len(first) // 20)
        groups = packable_groups(self._without_checkpointed(first), self._hosts)
        working = [pair for pair, counts in self._progress.pairs.items() if counts.finished]
        self._breaker = Breaker(resources.failures_to_stop, groups, working, self._hosts)
        self._enqueue(groups, store.manifest.workers)

    def _pair_of(self, pack: Sequence[Trial]) -> Pair:
        return pair_of(pack, self._hosts)

    def _without_checkpointed(self, trials: list[Trial]) -> list[Trial]:
        """Queue first the packs that were left half done, just as they were."""
        if not (slots := list(saved_packs(self._store.folder))):
            return trials
        waiting = {trial.trial_id: trial for trial in trials}
        for slot in sorted(slots, key=lambda slot: -len(slot.trial_ids)):
            pack = [waiting[trial_id] for trial_id in slot.trial_ids if trial_id in waiting]
            # A level can keep its ids and yet stop sharing packs. It would get another's scale.
            if len(pack) == len(slot.trial_ids) and len(packable_groups(pack, self._hosts)) == 1:
                self._queue.appendleft([waiting.pop(trial.trial_id) for trial in pack])
        return list(waiting.values())

    def _enqueue(self, groups: list[list[Trial]], workers: int = 1) -> None:
        packs = form_packs(groups, self._sizes, workers, self._pending.study.optimizers)
        self._queue.extend(tapered(packs, workers, self._cut_freely))

    def _next(self) -> int | None:
        is_over = self._breaker.has_given_up
        return next(
            (at for at, pack in enumerate(self._queue) if not is_over(self._pair_of(pack))), None
        )

    def has_packs(self) -> bool:
        return self._next() is not None

    def take(self) -> list[Trial]:
        pack = self._queue[at := self._next() or 0]
        del self._queue[at]
        while len(pack) > self._limits.get(self._pair_of(pack), len(pack)):
            pack, rest = self._halves(pack)
            self._queue.appendleft(rest)
        self._running[self._pair_of(pack)] += 1
        return pack

    def _halves(self, pack: list[Trial]) -> list[list[Trial]]:
        def slot(trials: Sequence[Trial]) -> CheckpointSlot:
            return CheckpointSlot(self._store.folder, [trial.trial_id for trial in trials])

        with suppress(OSError):
            divide_checkpoint(slot, halves(pack))
        return list(map(list, halves(pack)))

    def allowance(self, pack: list[Trial]) -> Allowance:
        return self._breaker.allowances[self._pair_of(pack)]

    def completed(self, pack: list[Trial], receipt: Receipt) -> None:
        for notice in receipt.notices:
            self._display.say(notice)
        if receipt.refusal:
            self._fatal = receipt.refusal
        elif receipt.store_error:
            self._fatal = self._unwritable(receipt.store_error)
        else:
            self._show(self._pair_of(pack), receipt.failures)
            if receipt.results:
                self._note(pack[: len(receipt.results)], receipt.results)
            self._queue.extend(filter(None, [pack[len(receipt.results) :]]))
        self._ended(self._pair_of(pack))

    def _show(self, pair: Pair, failures: Iterable[Failure]) -> None:
        shown = self._shown[pair]
        for failure in failures:
            # Messages often hold a cell's own numbers, so it is the place that makes one new.
            place = failure.stack.rpartition('  File "')[2].partition("\n")[0] or failure.reason
            if len(shown) < _STACKS_SHOWN and place not in shown:
                shown.add(place)
                said = f"On {pair[0]}, a trial of {pair[1]} failed: {failure.reason}"
                self._display.say(f"{said}\n{failure.stack}".rstrip())

    def lost(self, pack: list[Trial], error: str, loss: WorkerLoss) -> None:
        """The worker may have stored some of its trials, and a checkpoint of others."""
        pair, progress = self._pair_of(pack), 0.0
        with suppress(OSError):
            pack = self._without_stored(pack)
            progress = last_saved(self._store.folder, {trial.trial_id for trial in pack})
        if pack and loss is WorkerLoss.BYSTANDER:
            self._put_back([pack])
        elif pack:
            self._losses[state := (pack[0].trial_id, len(pack), progress)] += 1
            self._retry(pack, error, loss, self._losses[state])
        self._ended(pair)

    def _retry(self, pack: list[Trial], error: str, loss: WorkerLoss, losses: int) -> None:
        task, optimizer = pair = self._pair_of(pack)
        if losses >= _LOSSES_TO_FAIL:
            # So the size was not the cause.
            self._limits.pop(pair, None)
            results = [Result("failed", error=f"its worker kept dying: {error}") for _ in pack]
            try:
                self._store.add(pack, results)
            except OSError as trouble:
                self._fatal = self._unwritable(f"the driver: {trouble}")
            self._note(pack, results)
            return
        if loss is WorkerLoss.MEMORY:
            self._display.say(f"A node ran out of memory on {task}; {optimizer}'s packs are halved")
            self._limits[pair] = (len(pack) + 1) // 2
        elif losses < _LOSSES_TO_HALVE:
            self._display.say("A worker was lost; its pack goes on from its last checkpoint")
        else:
            self._display.say(f"A pack of {task} keeps losing workers: {error}")
        # A container's or a job's limit on memory kills all its processes, and leaves no word.
        is_halved = loss is WorkerLoss.DEATH and losses >= _LOSSES_TO_HALVE and len(pack) > 1
        self._put_back(self._halves(pack) if is_halved else [pack])

    def _put_back(self, parts: list[list[Trial]]) -> None:
        for part in reversed(parts):
            with suppress(OSError):
                part = self._without_checkpointed(part)
            self._queue.extendleft(filter(None, [part]))

    def _without_stored(self, pack: list[Trial]) -> list[Trial]:
        waiting = {trial.trial_id: trial for trial in pack}
        names = ["trial_id", "status", "score", "initial_score", "seconds", "device"]
        rows = self._store.trials(names, waiting, skip_damaged=True).filter(FINISHED).to_pylist()
        if stored := [waiting.pop(row.pop("trial_id")) for row in rows]:
            self._note(stored, [Result(**row) for row in rows])
        return list(waiting.values())

    def _note(self, pack: list[Trial], results: list[Result]) -> None:
        self._last_result = time.monotonic()
        self._progress.add(
            TrialSummary(trial.task, trial.optimizer, result.status, result.seconds, result.error)
            for trial, result in zip(pack, results, strict=True)
        )
        self._breaker.note(pack, results)
        devices = {*self._store.manifest.devices, *(r.device for r in results if r.device)}
        self._store.manifest.devices = sorted(devices)
        if self._unpublished < self._most_unpublished <= self._unpublished + len(results):
            self._next_publishing = 0.0
        self._unpublished += len(results)
        self._follow(pack, results)

    def _follow(self, pack: list[Trial], results: list[Result]) -> None:
        if more := self._pending.note(pack, results):
            self._progress.plan(self._pending.sizes())
            self._enqueue(packable_groups(more, self._hosts))

    def _ended(self, pair: Pair) -> None:
        """A pair that is given up waits for its running packs, which may yet have a result."""
        self._running[pair] -= 1
        idle = (pair for pair, packs in self._running.items() if not packs)
        given_up = set(filter(self._breaker.has_given_up, idle))
        while given_up and (dropped := [p for p in self._queue if self._pair_of(p) in given_up]):
            self._queue = deque(pack for pack in self._queue if self._pair_of(pack) not in given_up)
            for pack in dropped:
                task, optimizer = self._pair_of(pack)
                failed = self._breaker.failures(self._pair_of(pack))
                self._display.say(
                    f"On {task}, all {failed:,} trials of {optimizer} so far have failed, "
                    "so its others are left untried. To try more, raise resources.failures_to_stop"
                )
                for trial in pack:
                    self._progress.pairs[trial.task, optimizer].planned -= 1
                # Other optimizers' grids are refined only once each of a round's trials has ended.
                self._follow(pack, [Result("failed")] * len(pack))

    def _publish(self) -> None:
        mending(self._store, self._display.say, lambda: record(self._store))
        pa.default_memory_pool().release_unused()

    def _unwritable(self, source: str) -> RunError:
        return RunError(
            f"could not write to {self._store.folder} from {source}. What was stored is safe; "
            "run the same command again once the store can be written"
        )

    def tick(self) -> None:
        if self._fatal:
            raise self._fatal
        manifest, now = self._store.manifest, time.monotonic()
        if now >= self._next_count:
            if not (workers := nodes.capacity(self._booking)):
                self._display.say(f"Waiting for a node with {self._booking}")
            manifest.workers, self._next_count = max(workers, 1), now + _COUNT_EVERY_SECONDS
        if self._unpublished and now >= self._next_publishing:
            try:
                self._publish()
                self._unpublished = 0
            except OSError as error:
                logger.warning("could not publish; will try again: %s", error)
            pause = max(_PUBLISH_EVERY_SECONDS, (time.monotonic() - now) / _MOST_TIME_PUBLISHING)
            self._next_publishing = now + pause
        if now >= self._next_showing:
            left = self._progress.seconds_left(manifest.workers, manifest.estimates)
            if left:
                # The running packs have been at work since the last one ended, at least.
                left = max(left - (now - self._last_result), 0)
            self._display.show(self._progress.total(), left)
            self._next_showing = now + 0.5
