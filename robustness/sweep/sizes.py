"""Sizing a run's packs, as the first work of the workers that will train them."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from robustness.optimizers.contract import Optimizer
from robustness.store.folder import Folder
from robustness.store.progress import Pair
from robustness.study.resolved import Trial
from robustness.sweep.breaker import Allowance
from robustness.sweep.job import Job, Largest, task_notices
from robustness.sweep.tuner import Dispatcher, WorkerLoss
from robustness.sweep.worker import Order, Receipt, Timing, Waiting
from robustness.training.recovery import Failure
from robustness.training.sizing import Sizing, unsized

_RELAY_EVERY_SECONDS = 5


def timings(job: Job, groups: list[list[Trial]]) -> list[Timing]:
    """For each task and optimizer that has several trials for a pack."""
    largest: dict[str, Largest] = {}
    for group in sorted((group for group in groups if len(group) > 1), key=len):
        middle = group[len(group) // 2]
        largest.setdefault(middle.task, {})[middle.optimizer] = middle, len(group)
    found = []
    for task, of_task in largest.items():
        alike = {
            k: v for k, v in of_task.items() if issubclass(job.optimizers[k].load(), Optimizer)
        }
        # A `torch.optim` class is timed itself, so each has its own turn to crash.
        apart = [{label: entry} for label, entry in of_task.items() if label not in alike]
        found.append(Timing(task, [batch for batch in [alike, *apart] if batch]))
    return found


class SizingFirst:
    """Hands out the timings, and then whatever the dispatcher that `sized` makes does.

    So many `others` start meanwhile, and wait. Throughout, it passes workers' notices on.
    """

    def __init__(
        self,
        job: Job,
        folder: Folder,
        asked: list[Timing],
        others: int,
        say: Callable[[str], None],
        sized: Callable[[dict[Pair, Sizing]], Dispatcher[list[Trial]]],
    ) -> None:
        self._access, self._folder, self._say, self._sized = job.access, folder, say, sized
        self._queue: deque[Timing | Waiting] = deque([*asked, *[Waiting()] * others])
        self._open = {timing.task for timing in asked}
        self._retried: set[str] = set()
        self._found: dict[Pair, Sizing] = {}
        self._next_relay = 0.0
        self._packs = None if asked else sized({})

    def has_packs(self) -> bool:
        return self._packs.has_packs() if self._packs else bool(self._queue)

    def take(self) -> Order:
        return self._packs.take() if self._packs else self._queue.popleft()

    def allowance(self, pack: Order) -> Allowance:
        if self._packs and isinstance(pack, list):
            return self._packs.allowance(pack)
        return Allowance(None)

    def completed(self, pack: Order, receipt: Receipt) -> None:
        if isinstance(pack, Timing):
            for batch, answer in zip(pack.batches, receipt.timed, strict=True):
                if isinstance(answer, Failure):
                    self._unsized(pack.task, f"timing {', '.join(batch)} failed", answer.reason)
                    continue
                self._found |= {(pack.task, label): size for label, size in answer[0].items()}
                for notice in answer[1]:
                    self._say(notice)
            self._open.remove(pack.task)
        elif self._packs and isinstance(pack, list):
            self._packs.completed(pack, receipt)

    def lost(self, pack: Order, error: str, loss: WorkerLoss) -> None:
        if isinstance(pack, Timing) and loss is WorkerLoss.BYSTANDER:
            self._queue.appendleft(pack)
        elif isinstance(pack, Timing) and pack.task not in self._retried:
            self._retried.add(pack.task)
            self._queue.appendleft(pack)
        elif isinstance(pack, Timing):
            self._unsized(pack.task, "the workers that timed it were lost", error)
            self._open.remove(pack.task)
        elif self._packs and isinstance(pack, list):
            self._packs.lost(pack, error, loss)

    def _unsized(self, task: str, what: str, reason: str) -> None:
        self._say(*task_notices(task, [unsized(f"{what} ({reason})")]))

    def tick(self) -> None:
        if time.monotonic() >= self._next_relay:
            self._access.relay(self._folder, self._say)
            self._next_relay = time.monotonic() + _RELAY_EVERY_SECONDS
        # Not where the last timing ends, since Tune would take an error there for the trial's.
        if not (self._packs or self._open):
            self._packs = self._sized(self._found)
            with suppress(OSError):
                self._access.call_workers(self._folder)
        if self._packs:
            self._packs.tick()
