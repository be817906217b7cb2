"""Turning drawings into files, which is most of a report's time, on all cores."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor

from robustness.report.plate import Drawing, Plate

# Each holds a figure's pixels.
_MOST_PROCESSES = 8

_inherited: list[tuple[str, Drawing]] = []


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _inherit(drawings: list[tuple[str, Drawing]]) -> None:
    # The parent decides what an interruption means.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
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
    if count < 2:
        return [drawing.finish(name, task) for name, drawing in drawings]
    context = multiprocessing.get_context("fork")
    with (
        warnings.catch_warnings(),
        ProcessPoolExecutor(count, context, _inherit, (drawings,)) as pool,
    ):
        # The other threads are those of pyarrow and Ray, which drawing never calls.
        warnings.filterwarnings("ignore", ".*multi-threaded, use of fork", DeprecationWarning)
        return list(pool.map(_finish, range(len(drawings)), [task] * len(drawings)))
