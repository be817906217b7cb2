import itertools
import json
import math

import numpy as np
import pytest

from robustness.analysis.findings import find
from robustness.analysis.options import AnalysisOptions
from robustness.analysis.tables import sources
from robustness.store import Result
from robustness.store.publishing import record
from robustness.store.resuming import open_for_run
from robustness.study import reading
from robustness.study.descriptions import (
    OptimizerDescription,
    Scoring,
    TaskSettings,
    WorkloadDescription,
)
from robustness.study.file import resolve
from robustness.study.resolved import Metric
from robustness.sweep.pending import PendingTrials

DEFAULTS = {"gamma": 1.0, "lambda": 1.0, "beta": 0.9, "order": "simultaneous"}
# Names that the trials table and the report have uses of their own for.
DEFAULTS |= dict.fromkeys(["seed", "optimizer", "status", "interaction"], 0.5)


class Planted:
    """A catalog in which every name is known. The workload `loss` is minimized."""

    def workload(self, label, use):
        metric = Metric(label="score", direction="min" if use == "loss" else "max")
        return WorkloadDescription(use, TaskSettings, lambda _: Scoring("score", {"score": metric}))

    def optimizer(self, label, use):
        return OptimizerDescription(use, DEFAULTS)


def disc(x, y):
    return math.exp(-((math.hypot(x + 1, y + 1.3) / 2) ** 6))


def ridge(x, y):
    return math.exp(-(((x - y + 0.4) / 1.1) ** 4))


def corner(x, y):
    return None if x > 1 else 1 / (1 + math.exp(-4 * min(x + 2, y + 1.5)))


def peak(x, y):
    return math.exp(-((math.hypot(x - 0.6, y + 2.4) / 1.5) ** 2))


SHAPES = {"disc": disc, "ridge": ridge, "corner": corner, "peak": peak}


def planted(trial):
    """The landscape that the optimizer is named after, with a little noise. `tall-` doubles it."""
    kind, _, shape = trial.optimizer.rpartition("-")
    x, y = (math.log10(trial.params[name]) for name in ("gamma", "lambda"))
    if (height := SHAPES[shape](x, y)) is None:
        return Result("diverged", None, 0.0, 1)
    seed = [trial.seed, *(round(1000 * (one + 10)) for one in (x, y))]
    height = height * (2 if kind == "tall" else 1) + np.random.default_rng(seed).normal(0, 0.005)
    return Result("ok", -height if trial.task == "loss" else height, 0.0, 1000)


@pytest.fixture(scope="session")
def plan():
    def resolved(optimizers, num=17, **keys):
        rate = {"log": [1e-4, 1e2], "num": num}
        grid = {"gamma": rate, "lambda": rate}
        content = {"tasks": ["gain"], "grid": grid, "optimizers": optimizers} | keys
        return resolve(reading.read(json.loads(json.dumps(content))), Planted()).study

    return resolved


@pytest.fixture(scope="session")
def sweep():
    """Works through the pending trials as the driver does, and returns those it trained."""

    def run(study, folder, stop=None, pack=10_000, fails=lambda _: False, extend=False):
        store = open_for_run(folder, study, (), print, extend)
        pending = PendingTrials(study, store)
        queue, trained, results = list(pending.first), [], []
        for turn in itertools.count():
            room = pack if stop is None else min(pack, stop - len(trained))
            if not queue or not room:
                break
            # Packs come back in no fixed order.
            queue = queue[::-1] if turn % 2 else queue
            trials, queue = queue[:room], queue[room:]
            made = [Result("failed", error="no") if fails(t) else planted(t) for t in trials]
            trained, results = trained + trials, results + made
            queue += pending.note(trials, made)
        if trained:
            store.add(trained, results)
            record(store)
        return trained

    return run


@pytest.fixture(scope="session")
def findings():
    return lambda folder, **options: find(sources.read([folder]), AnalysisOptions(**options))
