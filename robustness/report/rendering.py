"""Drawing figures and turning them into files, which is most of a report's time, on all cores."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress

from robustness.report.drawing import Picture, Planned

# Each takes 80 MB of its own beside a million trials, whose report is to fit into 2 GB.
_MOST_PROCESSES = 4

_inherited: list[Planned] = []


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _inherit(planned: list[Planned]) -> None:
    # Ctrl-C is the parent's to handle, and SIGTERM is how its pool ends a process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # Left by a parent that was killed, a process would wait for work for ever.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # Searching the parent's objects for garbage would copy the memory that they lie in.
    gc.freeze()
    _inherited[:] = planned


def _render_inherited(at: int) -> Picture | None:
    return _render(_inherited[at])


def _render(planned: Planned) -> Picture | None:
    """Figures are full of cycles, and hold their pixels until they are collected.

    With no collection in between, all of a figure is young, and nothing older need be searched.
    """
    was_on = gc.isenabled()
    gc.disable()
    try:
        return planned.render()
    finally:
        gc.collect(0)
        if was_on:
            gc.enable()


def rendered(planned: list[Planned]) -> list[Picture]:
    """What is to be drawn does not pickle, so this takes `fork`, which only Linux makes safe."""
    forks = sys.platform == "linux" and not multiprocessing.current_process().daemon
    count = min(len(os.sched_getaffinity(0)), len(planned), _MOST_PROCESSES) if forks else 1
    if count > 1:
        pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _inherit, (planned,))
        # If one is killed, for lack of memory say, this process draws them all in turn.
        with suppress(BrokenProcessPool), warnings.catch_warnings(), pool:
            # The other threads are those of pyarrow and Ray, which drawing never calls.
            warnings.filterwarnings("ignore", ".*multi-threaded, use of fork", DeprecationWarning)
            return [*filter(None, pool.map(_render_inherited, range(len(planned))))]
    return [*filter(None, map(_render, planned))]
