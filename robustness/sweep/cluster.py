"""Starting a Ray that contacts nothing, or joining a cluster."""

import gc
import json
import logging
import os
import secrets
import shlex
import shutil
import site
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from robustness.errors import InputError, RunError
from robustness.sweep import head
from robustness.sweep.shipping import copy_packages
from robustness.sweep.signals import children_outlive_interrupts, deferred_interrupts

logger = logging.getLogger(__name__)

Say = Callable[[str], None]

_TRIES_TO_START = 3
# Ray's sockets lie about 75 bytes below its folder, and a socket's path may have 107.
_LONGEST_TEMPORARY_FOLDER = 22
_HEAD_LOG = "head.log"
ACTOR_ENVIRONMENT = {"RAY_CHDIR_TO_TRIAL_DIR": "0"}
# A fifth of a worker's imports would go to searching their objects for garbage.
_QUICK_IMPORTS = {"worker_process_setup_hook": lambda: gc.set_threshold(50_000)}


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def quiet_environment(home: Path) -> dict[str, str]:
    """What keeps a Ray head on loopback, behind a token, and from calling anybody.

    Even with usage reporting off, a head asks cloud metadata addresses which cloud it is on unless
    ~/ray_bootstrap_config.yaml exists. So it gets a home of its own that has the file.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "none",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # The port that exports metrics asks for no token.
        "RAY_enable_metrics_collection": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


def _forget_token() -> None:
    """Ray keeps the first token and mode that a process reads, for every cluster that it joins.

    The one public call that drops them is the start of a test cluster. Given an empty file for its
    token, that start ends before any process is made.
    """
    if "ray" not in sys.modules:
        return
    from ray.cluster_utils import Cluster
    from ray.exceptions import AuthenticationError

    no_token = {"RAY_AUTH_TOKEN": "", "RAY_AUTH_TOKEN_PATH": os.devnull}
    with environment(no_token), suppress(AuthenticationError):
        # Should it ever go further, it finds no folder to start a head in.
        Cluster(initialize_head=True, head_node_args={"temp_dir": os.devnull})


class _SlowStartError(Exception):
    """A node gives its agents 15 seconds to come up, and `ray.init` has no setting for that."""


class _Head(NamedTuple):
    """A process that is ready to start Ray."""

    process: subprocess.Popen[str]
    folder: Path
    settings: dict[str, str]

    def start(self, forks: bool) -> None:
        assert self.process.stdin is not None
        order = {"environment": os.environ | self.settings, "forks": forks}
        # `connect` says why it has ended.
        with suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), f"{json.dumps(order)}\n".encode())

    def connect(self, forks: bool) -> None:
        import ray

        process = self.process
        assert process.stdout is not None
        if not (address := process.stdout.readline().strip()):
            said = (self.folder / _HEAD_LOG).read_text(errors="replace").strip()
            if "timed out" in (last := said.rpartition("\n")[2]).lower():
                raise _SlowStartError(said)
            print(said, file=sys.stderr)
            raise RuntimeError(last or f"it ended with status {process.wait()}")
        # Only Ray's own processes keep the stand-in for the home folder.
        runtime_env: dict[str, Any] = {"env_vars": {"HOME": str(Path.home())}, **_QUICK_IMPORTS}
        if forks:
            server = str(self.folder / head.FORKING_SOCKET)
            command = [sys.executable, "-I", "-S", head.FORKING, server]
            runtime_env["py_executable"] = shlex.join(command)
            # They inherit the server's, which this would be added to.
            runtime_env["env_vars"]["RAY_worker_niceness"] = "0"
        # Ray cannot shut down what it has only half started.
        with deferred_interrupts():
            ray.init(
                # Ray takes 127.0.0.1 for this machine's outward address. This is the same in IPv6.
                address=address.replace("127.0.0.1", "[::ffff:127.0.0.1]"),
                logging_level=logging.WARNING,
                runtime_env=runtime_env,
            )


_heads_ahead: list[tuple[_Head, ExitStack]] = []


def _new_head() -> tuple[_Head, ExitStack]:
    """And what ends it."""
    usual = tempfile.gettempdir()
    short = usual if len(usual) <= _LONGEST_TEMPORARY_FOLDER else "/tmp"
    with ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="ray", dir=short))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        settings = quiet_environment(folder) | {"RAY_TMPDIR": str(folder)}
        # Workers started ahead have no runtime environment, so Tune's actors could not use them.
        settings |= {"RAY_prestart_worker_first_driver": "0"}
        # They wait for torch to be imported, which takes minutes from some network file systems.
        settings |= {"RAY_worker_register_timeout_seconds": "600"}
        # Under `uv run` it would upload the working folder, for workers that it never asks for.
        settings |= {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
        with (folder / _HEAD_LOG).open("w") as log, children_outlive_interrupts():
            process = subprocess.Popen(
                [sys.executable, "-P", head.__file__, folder],
                env=os.environ | settings,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(head.kill_with_descendants, psutil.Process(process.pid))
        return _Head(process, folder, settings), stack.pop_all()


@contextmanager
def head_start(address: str | None) -> Iterator[None]:
    """A local Ray's workers import torch while this process does. Ray itself does not start yet."""
    try:
        if address is None and "torch" not in sys.modules:
            _heads_ahead.append(_new_head())
        yield
    finally:
        while _heads_ahead:
            _heads_ahead.pop()[1].close()


def _may_fork_workers() -> bool:
    """Importing torch's compiler may start CUDA, which a fork could then not use."""
    import torch

    return sys.platform == "linux" and not torch.cuda.device_count()


def _started() -> ExitStack:
    """Starts a local Ray and connects to it. Returns what ends it."""
    with ExitStack() as stack:
        stack.callback(_forget_token)
        ours, ending = _heads_ahead.pop() if _heads_ahead else _new_head()
        stack.enter_context(ending)
        ours.start(forks := _may_fork_workers())
        token = {name: ours.settings[name] for name in ("RAY_AUTH_MODE", "RAY_AUTH_TOKEN")}
        stack.enter_context(environment(token | ACTOR_ENVIRONMENT))
        # An interrupt that is raised in a finalizer, or under a library's bare `except`, is lost.
        with deferred_interrupts():
            _forget_token()
            # Tune takes seconds to import, which would otherwise be spent waiting for the head.
            import ray.tune

        stack.callback(ray.shutdown)
        try:
            ours.connect(forks)
        except _SlowStartError:
            raise
        except Exception as error:
            raise RunError(f"could not start Ray on this machine: {error}") from error
        return stack.pop_all()


@contextmanager
def local_ray(say: Say = logger.warning) -> Iterator[None]:
    with ExitStack() as stack:
        for tries_left in reversed(range(_TRIES_TO_START)):
            try:
                stack.enter_context(_started())
                break
            except _SlowStartError as error:
                load = f"this machine's load is {psutil.getloadavg()[0]:.0f}"
                if not tries_left:
                    print(error, file=sys.stderr)
                    raise RunError(
                        f"could not start Ray on this machine: it timed out {_TRIES_TO_START} "
                        f"times, as it does on a busy machine or a slow file system ({load}). "
                        "What was stored is safe; run the same command again"
                    ) from None
                say(f"Ray took too long to start ({load}); tries left: {tries_left}")
        yield


def check_address(address: str, command: str = "run") -> None:
    if "://" in address:
        raise InputError(
            f"--address: `{command}` joins a cluster from one of its nodes, as `auto` or "
            "HOST:PORT. To start a sweep from elsewhere, use "
            f"`robustness submit --address {address}`"
        )
    host, _, port = address.rpartition(":")
    if address != "auto" and not (host and port.isdecimal() and int(port) < 2**16):
        raise InputError(f"--address: write `auto` or HOST:PORT, not {address!r}")


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    import ray

    with ExitStack() as stack:
        runtime_env = None
        # A job's driver and workers already share the code that was submitted.
        if "RAY_JOB_CONFIG_JSON_ENV_VAR" not in os.environ:
            staging = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            runtime_env = {"py_modules": copy_packages(staging), **_QUICK_IMPORTS}
        stack.callback(ray.shutdown)
        try:
            if address != "auto":
                # Ray itself would keep trying for minutes.
                host, _, port = address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            ray.init(address=address, logging_level=logging.WARNING, runtime_env=runtime_env)
        except Exception as error:
            raise RunError(
                f"--address: could not join a Ray cluster at {address}: {error}"
            ) from error
        yield


def _is_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def is_own(address: str | None) -> bool:
    """Whether `connected` would start a Ray on this machine."""
    return address is None and not _is_running()


@contextmanager
def connected(address: str | None, say: Say = logger.warning) -> Iterator[bool]:
    """Yields whether Ray is our own on this machine. One that the caller started stays up."""
    if _is_running():
        yield False
        return
    with local_ray(say) if address is None else joined_ray(address):
        yield address is None
