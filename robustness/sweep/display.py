"""One progress display for a run, with Ray's chatter kept in a log file."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from robustness.store.progress import Counts, duration

_LINE_EVERY_SECONDS = 30


class Display:
    """A bar on a terminal, and otherwise a line now and then."""

    def __init__(self) -> None:
        self._console = Console(file=sys.stderr, markup=False, highlight=False, soft_wrap=True)
        self._bar = Progress(
            BarColumn(bar_width=20),
            TextColumn("{task.description}"),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("starting Ray", total=None)
        self._said: set[str] = set()
        self._last_line = -float("inf")

    def say(self, text: str) -> None:
        """Says each thing once."""
        if text not in self._said:
            self._said.add(text)
            self._console.print(text)

    def preparing(self, text: str) -> None:
        self._bar.update(self._task, description=text)

    def show(self, counts: Counts, seconds_left: float | None) -> None:
        done = counts.planned - counts.left
        text = f"{done:,} of {counts.planned:,} trials, {counts.diverged:,} diverged"
        text += f", {counts.failed:,} failed" if counts.failed else ""
        text += f", about {duration(seconds_left)} left" if seconds_left else ""
        self._bar.update(self._task, description=text, completed=done, total=counts.planned)
        if self._bar.disable and time.monotonic() - self._last_line > _LINE_EVERY_SECONDS:
            self._console.print(text)
            self._last_line = time.monotonic()

    @contextmanager
    def running(self) -> Iterator[None]:
        descriptor, path = tempfile.mkstemp(prefix="robustness-", suffix=".log")
        self.say(f"Ray's log: {path}")
        log = os.fdopen(descriptor, "w", buffering=1, encoding="utf-8")
        # Not closed here: Ray's log handlers may keep hold of it.
        with self._bar, redirect_stdout(log), redirect_stderr(log):
            yield
