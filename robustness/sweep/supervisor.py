"""Running users' code in a child process, which may crash, be killed or hang.

Ray says only that a worker is gone, takes seconds to start the next, and cannot look into one that
hangs. A parent learns the signal, reads the stack, and forks anew at once. It must itself run
nothing in torch: a fork can use neither its parent's CUDA context nor its thread pools.
A plug-in that calls Ray cannot run in a fork, so its worker gives all this up.
"""

import ctypes
import faulthandler
import gc
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil
import ray

from robustness.store.progress import duration
from robustness.sweep.watchdog import Pace, Watchdog
from robustness.training import pulse
from robustness.training.pulse import Phase, Pulse
from robustness.training.recovery import Cause, Failure, caught, from_users_code, users_line

Call = Callable[[Any], Any]
"""What to do with the object on the other side. It is pickled, so an `operator.methodcaller`."""
Ask = Callable[[Call], Any]

_TICK_SECONDS = 0.25
# Any longer between two ticks, and the machine or the job was suspended.
_LONGEST_TICK_SECONDS = 1.0
_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)
_SHOW_STACK = signal.SIGUSR2
# These need Ray's threads, which a fork lacks.
_CALLS_OF_RAY = (
    *("remote", "get", "put", "wait", "get_actor", "kill", "cancel"),
    *("nodes", "cluster_resources", "available_resources"),
)
_NEEDS_RAY = object()
_FRAME = re.compile(r'^ +File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_WHERE = {
    Phase.SET_UP: "while it was set up",
    Phase.FIRST_STEPS: "in its first steps",
    Phase.STEP: "in a step",
    Phase.SCORING: "while it was scored",
    Phase.SAMPLES: "while it drew samples",
}


class Supervisor:
    """`guest(ask)` makes the object that lives in the child. Through `ask` it calls on `host`."""

    def __init__(self, guest: Callable[[Ask], Any], host: Any, stall_seconds: float | None) -> None:
        self._guest, self._host, self._stall_seconds = guest, host, stall_seconds
        self._pulse = Pulse()
        self._child: Any = None
        self._may_fork = True
        self._own_guest: Any = None

    def call(self, call: Call, pace: Pace, say: Callable[[str], None]) -> Any:
        """What the guest answers, or a `Failure`. `say` is told when it seems to have stalled."""
        if self._may_fork:
            if (answer := self._in_the_child(call, pace, say)) is not _NEEDS_RAY:
                return answer
            self.stop()
            self._may_fork = False
            say(
                "calls Ray. Its worker therefore trains without a child process from now on, and "
                "can neither stop a stall nor name the signal of a crash"
            )
        if self._own_guest is None:
            self._own_guest = self._guest(lambda asked: asked(self._host))
        answer = caught(call, self._own_guest)
        if isinstance(answer, Failure) and answer.cause is Cause.CRASH:
            sys.exit(answer.reason)
        return answer

    def _in_the_child(self, call: Call, pace: Pace, say: Callable[[str], None]) -> Any:
        if self._child is None or not self._child.is_alive():
            self._start()
        if pace not in self._paces:
            self._paces.add(pace)
            pace.start_cold()
        memory_kills = _memory_kills()
        watchdog = Watchdog(self._pulse, pace, self._stall_seconds)
        try:
            self._send(call)
            answer = self._answer(watchdog, say)
        except EOFError:
            answer = self._death(is_for_memory=_memory_kills() > memory_kills)
        except BaseException:
            self.stop()
            raise
        if not isinstance(answer, Failure):
            return answer
        if answer.cause not in (Cause.ERROR, Cause.MEMORY):
            self.stop()
        return answer._replace(may_step_fast=self._pulse.may_step_fast)

    def stop(self) -> None:
        self._own_guest = None
        if self._child is None:
            return
        programs = self._programs() if self._child.is_alive() else []
        self._child.kill()
        for program in programs:
            with suppress(psutil.Error):
                program.kill()
        self._child.join()
        self._pipe.close()
        self._stacks.close()
        self._child = None

    def _start(self) -> None:
        self.stop()
        self._paces: set[Pace] = set()
        self._pipe, theirs = multiprocessing.Pipe()
        self._stacks = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        fork = multiprocessing.get_context("fork")
        self._child = fork.Process(target=self._serve, args=(theirs, os.getpid()))
        self._child.start()
        theirs.close()

    def _serve(self, pipe: Connection, parent: int) -> None:
        def ask(call: Call) -> Any:
            pipe.send((False, call))
            return pipe.recv()

        def hand_back(*arguments: Any, **options: Any) -> None:
            pipe.send((False, None))
            pipe.recv()

        for name in _CALLS_OF_RAY:
            setattr(ray, name, hand_back)
        self._pipe.close()
        # Or a message that this process dies in the middle of would never end.
        os.register_at_fork(after_in_child=pipe.close)
        _become_a_child(parent, self._stacks.fileno())
        pulse.current = self._pulse
        guest = self._guest(ask)
        with suppress(EOFError):
            while True:
                pipe.send((True, caught(pipe.recv(), guest, (Exception, SystemExit))))

    def _send(self, message: Any) -> None:
        with suppress(ConnectionError):
            self._pipe.send(message)

    def _answer(self, watchdog: Watchdog, say: Callable[[str], None]) -> Any:
        """Raises EOFError if the child dies first."""
        last, has_said = time.monotonic(), False
        while True:
            has_message = self._pipe.poll(_TICK_SECONDS)
            # A process that the child started may hold the pipe open.
            if not (has_message or self._child.is_alive() or self._pipe.poll()):
                raise EOFError
            seconds = min(time.monotonic() - last, _LONGEST_TICK_SECONDS)
            if watchdog.quiet and not has_message:
                watchdog.tick(0 if self._is_stopped() else seconds, self._runs_a_program())
            else:
                watchdog.tick(seconds)
            if has_message:
                try:
                    is_answer, content = self._pipe.recv()
                except OSError:
                    raise EOFError from None
                if is_answer:
                    return content
                if content is None:
                    return _NEEDS_RAY
                self._send(content(self._host))
            elif watchdog.is_stalled:
                frames, stalled = self._stack(), _stalled(watchdog)
                reason = f"it {stalled}{users_line(frames)}; resources.stall_seconds sets the limit"
                return Failure(Cause.STALL, reason, from_users_code(frames))
            elif watchdog.is_suspect and not has_said:
                has_said = True
                say(
                    f"has {_stalled(watchdog)}, and will be stopped after "
                    f"{duration(watchdog.limit)} (resources.stall_seconds). Its stack:\n"
                    f"{from_users_code(self._stack())}"
                )
            last = time.monotonic()

    def _programs(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return psutil.Process(self._child.pid).children(recursive=True)
        return []

    def _runs_a_program(self) -> bool:
        at_work = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
        return any(_status(program.pid) in at_work for program in self._programs())

    def _is_stopped(self) -> bool:
        return _status(self._child.pid) in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)

    def _stack(self) -> traceback.StackSummary:
        """The child's handler is in C, so it answers even while the interpreter is held up."""
        os.kill(self._child.pid, _SHOW_STACK)
        time.sleep(2 * _TICK_SECONDS)
        return self._last_stack()

    def _last_stack(self) -> traceback.StackSummary:
        text = os.pread(self._stacks.fileno(), 2**20, 0).decode(errors="replace")
        self._stacks.truncate(0)
        # The main thread comes last, its innermost frame first.
        frames = []
        for file, line, name in _FRAME.findall(text.rpartition("(most recent call first)")[2]):
            if file == __file__:
                break
            frames.append((file, int(line), name, None))
        return traceback.StackSummary.from_list(frames[::-1])

    def _death(self, is_for_memory: bool) -> Failure:
        # `join` with a limit would wait for the processes that it started too.
        deadline = time.monotonic() + 10
        while self._child.is_alive() and time.monotonic() < deadline:
            time.sleep(0.01)
        status, frames = self._child.exitcode, self._last_stack()
        if status is None or status >= 0:
            return Failure(Cause.CRASH, f"its process exited with status {status}")
        name = next((s.name for s in signal.Signals if s == -status), f"signal {-status}")
        if -status == signal.SIGKILL and is_for_memory:
            return Failure(Cause.MEMORY_KILL, "its process was killed for memory (SIGKILL)")
        if -status in _FROM_OUTSIDE:
            return Failure(Cause.KILL, f"its process was killed by {name}")
        reason = f"its process died of {name}{users_line(frames)}"
        return Failure(Cause.CRASH, reason, from_users_code(frames))


def _become_a_child(parent: int, stacks: int) -> None:
    # Freeing one of Ray's objects would call into a Ray whose threads did not come along.
    gc.freeze()
    faulthandler.disable()
    for number in (*_FAULTS, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    faulthandler.enable(stacks)
    faulthandler.register(_SHOW_STACK, stacks)
    if sys.platform == "linux":
        # Elsewhere, a child that is left alone ends at its next checkpoint or result.
        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)
    if os.getppid() != parent:
        sys.exit()


def _status(pid: int) -> str | None:
    with suppress(psutil.Error):
        return psutil.Process(pid).status()
    return None


def _memory_kills() -> int:
    """How many processes Linux has killed for the memory of the machine or of a control group."""
    with suppress(OSError):
        return sum(map(int, re.findall(r"oom_kill (\d+)", Path("/proc/vmstat").read_text())))
    return 0


def _stalled(watchdog: Watchdog) -> str:
    return f"stalled for {duration(watchdog.quiet)} {_WHERE[watchdog.phase]}"
