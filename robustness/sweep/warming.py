"""Having local workers import their libraries while the driver is still preparing the data."""

import gc
import importlib

import ray

# What Tune gives its actors. Ray puts an actor in an idle process only if the two agree.
ACTOR_ENVIRONMENT = {"PL_DISABLE_FORK": "1", "RAY_CHDIR_TO_TRIAL_DIR": "0"}


def _import_libraries() -> None:
    # Collecting garbage among their objects would take a fifth of the time, and find none.
    gc.disable()
    try:
        for module in ("robustness.sweep.worker", "torch._dynamo"):
            importlib.import_module(module)
        gc.freeze()
    finally:
        gc.enable()


def warm_workers(count: int) -> None:
    """Returns at once. Nothing depends on the outcome."""
    task = ray.remote(runtime_env={"env_vars": ACTOR_ENVIRONMENT}, max_retries=0)(_import_libraries)
    for _ in range(count):
        task.remote()
