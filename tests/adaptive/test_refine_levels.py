"""Refinement along a task axis, on a planted disc that drifts with the level."""

import math

import pytest

from robustness.store import Result
from robustness.store.publishing import record
from robustness.store.resuming import open_for_run
from robustness.sweep.pending import PendingTrials

pytestmark = pytest.mark.slow

SCALES = [1, 3, 1e4]


def height(trial):
    x, y = (math.log10(trial.params[name]) for name in ("gamma", "lambda"))
    shift = math.log10(float(trial.task.partition("=")[2] or 1))
    return math.exp(-((math.hypot(x - 1 + shift, y + 1.2) / 1.2) ** 4))


def train(study, folder, rounds=100):
    store = open_for_run(folder, study, (), print)
    pending, trained = PendingTrials(study, store), []
    trials = pending.first
    while trials and (rounds := rounds - 1) >= 0:
        trained += trials
        trials = pending.note(trials, [Result("ok", height(t), 0.0, 1) for t in trials])
    store.add(trained, [Result("ok", height(t), 0.0, 1) for t in trained])
    record(store)
    return trained


def test_a_level_starts_from_its_neighbour_and_finds_the_same_border(plan, tmp_path):
    keys = {"seeds": 2, "refine": {"stride": 2}}
    levels = plan(["o"], tasks={"t": {"vary": {"loss_scale": SCALES}}}, **keys)
    apart = plan(["o"], tasks={label: {} for label in levels.tasks}, **keys)
    alone = train(apart, tmp_path / "apart")
    together = train(levels, tmp_path / "levels")

    def good(trials):
        return {(t.task, *t.params.values()) for t in trials if height(t) > 0.9}

    def counts(trials):
        return [sum(trial.task == label for trial in trials) for label in levels.tasks]

    assert good(together) == good(alone)
    base, near, far = zip(counts(together), counts(alone), strict=True)
    assert base[0] == base[1] and near[0] < 0.7 * near[1]
    # Its neighbour's region is no guide to it, so it trains every coarse cell.
    assert far[0] >= 2 * 9 * 9

    resumed = train(levels, tmp_path / "resumed", 4) + train(levels, tmp_path / "resumed")
    assert sorted(t.trial_id for t in resumed) == sorted(t.trial_id for t in together)
