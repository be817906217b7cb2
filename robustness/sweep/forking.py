"""A local Ray's workers, as forks of one process that has imported torch and Tune for them all.

Those imports take a new interpreter longer than many studies take to train. Ray is given this file
as its workers' `py_executable`, so it is to import little, and nothing of this package.

    python -I -S forking.py SOCKET SCRIPT [ARGUMENTS]

That process stands in for its fork: each ends when the other does. If the server is gone, it runs
the script itself.
"""

import gc
import json
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from typing import Any, NoReturn

_STREAMS = (0, 1, 2)
# Ray has Linux kill its workers first when memory runs out.
_KILL_PRIORITY = "/proc/self/oom_score_adj"


def serve(listener: socket.socket) -> NoReturn:
    """For as long as its parent lives.

    Nothing may run in torch here: a fork could use neither its threads nor a CUDA context.
    """
    import runpy

    # Ray's workers give way like this, and Ray fails to start if its own processes are too slow.
    os.nice(max(int(os.environ.get("RAY_worker_niceness", 15)) - os.nice(0), 0))  # noqa: SIM112
    parent = os.getppid()
    _import_libraries()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener.settimeout(1)
    while os.getppid() == parent:
        try:
            stand_in, _ = listener.accept()
        except TimeoutError:
            continue
        if not os.fork():
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            _take_the_place_of(stand_in)
            runpy.run_path(sys.argv[0], run_name="__main__")
            break
        stand_in.close()
    sys.exit()


def _import_libraries() -> None:
    gc.set_threshold(50_000)
    # As Ray does for a worker, or NumPy would start a thread for each core.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    import pyarrow.parquet  # noqa: F401
    import ray.tune  # noqa: F401
    import torch

    # Recording a step imports torch's compiler.
    torch.compiler.disable(print)
    del os.environ["OMP_NUM_THREADS"]
    # A collection in a fork would copy every page that it looks at.
    gc.freeze()


def _take_the_place_of(stand_in: socket.socket) -> None:
    _, streams, _, _ = socket.recv_fds(stand_in, 1, len(_STREAMS))
    for stream, number in zip(streams, _STREAMS, strict=True):
        os.dup2(stream, number)
        os.close(stream)
    with stand_in.makefile() as lines:
        its = json.loads(lines.readline())
    os.chdir(its["folder"])
    os.environ.update(its["environment"])
    # Ray ends a worker's whole process group, so this must leave the driver's.
    os.setpgid(0, 0)
    with suppress(OSError), open(_KILL_PRIORITY, "w") as file:  # noqa: PTH123
        file.write(its["kill priority"])
    sys.argv = its["command"]
    stand_in.sendall(b"!")

    def end_with_it() -> None:
        with suppress(OSError):
            stand_in.recv(1)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=end_with_it, daemon=True).start()
    # Or a fork that outlived this process would keep the stand-in waiting.
    os.register_at_fork(after_in_child=stand_in.close)


def _described(command: list[str]) -> dict[str, Any]:
    with open(_KILL_PRIORITY) as file:  # noqa: PTH123
        return {
            "command": command,
            "folder": os.getcwd(),  # noqa: PTH109
            "environment": dict(os.environ),
            "kill priority": file.read(),
        }


def _stand_in(address: str, *command: str) -> None:
    with socket.socket(socket.AF_UNIX) as server, suppress(OSError):
        server.connect(address)
        socket.send_fds(server, [b"?"], _STREAMS)
        server.sendall(f"{json.dumps(_described([*command]))}\n".encode())
        if server.recv(1):
            with suppress(OSError):
                server.recv(1)
            return
    os.execv(sys.executable, [sys.executable, *command])


if __name__ == "__main__":
    _stand_in(*sys.argv[1:])
