"""A trial's step on one core: compiled, uncompiled and by `torch.compile`.

These are the last columns of `throughput.py`. Each way gets the pack size that the product would
choose for it, and an empty cache. `torch.compile` is given the recorded step, and is held to the
plain one as every way is.
"""

import os
import tempfile
import time
from unittest import mock

import torch

from robustness.optimizers.adafm import AdaFM
from robustness.training.sizing import choose_size, step_seconds
from robustness.training.steps import choice
from robustness.training.steps.contract import Step, StepOutput
from robustness.training.steps.recorded import record

WAYS = ("compiled", "recorded", "torch.compile")
TIMED_SECONDS = 5


class InductorStep(Step):
    name = "torch.compile"

    def __init__(self, function, own, shared):
        graph, self.evaluations = record(function, own, shared)
        self.compiled = torch.compile(graph, fullgraph=True, dynamic=False)

    def __call__(self, own, steps):
        *carried, finite = self.compiled(*own, *steps[0])
        return StepOutput(carried, finite[None], self.evaluations)


@torch.no_grad()
def costs(task, most: int) -> list[str]:
    """For each way: microseconds for one trial's step, and the seconds until its first."""
    torch.set_num_threads(1)
    base = task.recipe.trainer(task.data(), torch.device("cpu"))
    in_turn, at_once = (choose_size(base.asking(way), most, 0).size for way in WAYS[:2])
    ways = choice.STEPS | {InductorStep.name: InductorStep}
    found = []
    for way in WAYS:
        cells = [AdaFM.defaults | {"gamma": 0.01}] * (in_turn if way == "compiled" else at_once)
        with (
            tempfile.TemporaryDirectory() as cache,
            mock.patch.dict(os.environ, XDG_CACHE_HOME=cache, TORCHINDUCTOR_CACHE_DIR=cache),
            mock.patch.object(choice, "STEPS", ways),
        ):
            trainer = base.asking(way)
            began = time.perf_counter()
            next(trainer.steps(trainer.pack(AdaFM, cells, 0), 0))
            ready = time.perf_counter() - began
            each = step_seconds(trainer, AdaFM, cells, TIMED_SECONDS) / len(cells)
        if trainer.stepper.name != way:
            raise SystemExit(f"The task {trainer.notices}")
        found.append(f"{each * 1e6:{',.0f' if each > 1e-4 else '.3g'}} µs, {ready:.1f} s")
    return found
