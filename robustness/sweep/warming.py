"""Having a local Ray's workers import their libraries while the driver prepares the data."""

import os
import time
from pathlib import Path

_MODULE = "robustness_warming"
# Only libraries: a worker does not yet have the driver's path, and may find another copy of ours.
_SOURCE = """
import gc, os, pathlib
gc.disable()
try:
    import pandas, pyarrow.dataset, ray.tune, torch._dynamo
finally:
    gc.freeze()
    gc.enable()
    pathlib.Path(__file__).with_name(f"{os.getpid()}.ready").touch()
"""
_PATIENCE_SECONDS = 30


class Warming:
    _folder: Path | None = None

    def environment(self, scratch: Path) -> dict[str, str]:
        """For starting Ray, which starts a worker for each core."""
        self._folder = scratch / "warming"
        self._folder.mkdir()
        (self._folder / f"{_MODULE}.py").write_text(_SOURCE)
        path = [os.environ.get("PYTHONPATH"), str(self._folder)]
        return {
            "RAY_preload_python_modules": _MODULE,
            "PYTHONPATH": os.pathsep.join(filter(None, path)),
            # Once Tune has booked the cores, Ray would end these workers for being idle.
            "RAY_kill_idle_workers_interval_ms": "0",
            # Ray would set this only after the imports, when NumPy has read it.
            "OMP_NUM_THREADS": "1",
        }

    def wait(self, workers: int) -> None:
        """Asked for an actor any sooner, Ray would start more workers beside these."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._folder and time.monotonic() < deadline:
            if len([*self._folder.glob("*.ready")]) >= workers:
                return
            time.sleep(0.05)
