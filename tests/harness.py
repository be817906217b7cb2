"""Training in this process, with no Ray, from the keys of a study file."""

import functools
import json

import torch

from robustness.plugins.catalog import load_study
from robustness.plugins.plugin import installed
from robustness.plugins.tasks import load_tasks

OPTIMIZERS = sorted(installed("optimizer"))


def trainer_for(task, device="cpu"):
    _, tasks = load_tasks(load_study({"tasks": {"t": task}, "optimizers": ["sgda"]}))
    return tasks["t"].recipe.trainer(tasks["t"].data(), torch.device(device))


@functools.cache
def _shared(task):
    return trainer_for(json.loads(task))


def shared_trainer(task):
    """For tests that leave the trainer as they found it."""
    return _shared(json.dumps(task, sort_keys=True))


def method(use, **axes):
    """An optimizer's class and cells. Write `lam` for lambda."""
    axes = {"lambda" if name == "lam" else name: values for name, values in axes.items()}
    loaded = load_study({"tasks": ["quadratic"], "optimizers": {"o": {"use": use, **axes}}})
    return loaded.optimizers["o"].load(), loaded.study.cells("quadratic", "o")


@torch.no_grad()
def trained(trainer, optimizer, cells, seed=0):
    """The pack after all of the task's steps."""
    pack = trainer.pack(optimizer, cells, seed)
    for _ in trainer.steps(pack, seed):
        pass
    return pack


def everything(pack, row=0):
    """One trial's x, y and buffers as a single vector."""
    parts = [pack.x, pack.y, *pack.buffers.values()]
    return torch.cat([part[row].flatten().double().cpu() for part in parts])


def curve(result, metric):
    return {step: value for step, name, value in result.points if name == metric}
