"""Turning drawings into files, which is most of a report's time, on all cores."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress

from robustness.report.plate import Drawing, Plate

# Each holds a figure's pixels.
_MOST_PROCESSES = 8

_inherited: list[tuple[str, Drawing]] = []


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _inherit(drawings: list[tuple[str, Drawing]]) -> None:
    # Ctrl-C is the parent's to handle, and SIGTERM is how its pool ends a process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # Left by a parent that was killed, a process would wait for work for ever.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _inherited[:] = drawings


def _finish(at: int, task: str | None) -> Plate:
    name, drawing = _inherited[at]
    return drawing.finish(name, task)


def finished(drawings: list[tuple[str, Drawing]], task: str | None) -> list[Plate]:
    """A figure does not pickle, so this takes `fork`, which only Linux makes safe to use."""
    forks = sys.platform == "linux" and not multiprocessing.current_process().daemon
    count = min(len(os.sched_getaffinity(0)), len(drawings), _MOST_PROCESSES) if forks else 1
    if count > 1:
        pool = ProcessPoolExecutor(
            count, multiprocessing.get_context("fork"), _inherit, (drawings,)
        )
        # If one is killed, for lack of memory say, this process draws them all in turn.
        with suppress(BrokenProcessPool), warnings.catch_warnings(), pool:
            # The other threads are those of pyarrow and Ray, which drawing never calls.
            warnings.filterwarnings("ignore", ".*multi-threaded, use of fork", DeprecationWarning)
            return list(pool.map(_finish, range(len(drawings)), [task] * len(drawings)))
    return [drawing.finish(name, task) for name, drawing in drawings]
