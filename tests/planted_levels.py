"""Stores with a task axis, whose good region is a square that moves with the level."""

import math

import numpy as np

from robustness.store import Result
from robustness.store.publishing import create, publish
from robustness.study.resolved import Block, Level, Method, Metric, Study, Task

RATES = [10.0**power for power in range(-4, 5)]
VALUES = [0.01, 0.1, 1, 10, 100]
METRICS = {"auc": Metric(label="AUC", direction="max"), "grad_evals": Metric(label="gradients")}
# How many decades each one's region moves in γ and λ for a decade of the level.
DRIFTS = {"adafm": (0, 0), "rsgda": (-1, 1)}


def square(optimizer, params, place, seed):
    """Good within a decade of its centre, which is best. `place` counts levels from the base."""
    moves = dict(zip(("gamma", "lambda"), DRIFTS.get(optimizer, (0, 0)), strict=True))
    off = max(abs(math.log10(params[n]) - moves[n] * place) for n in moves if n in params)
    return 0.9 - 0.01 * off if off < 1.5 else 0.55


def store_with_levels(
    folder, score=square, values=VALUES, base=1, axis="loss_scale", seeds=3, axes=None, **task
):
    """`score` may give a Result, or None for a trial that has not run. `axes(optimizer, place)`
    gives the axes of that block, a list of them for several, or None for no block."""
    places = {"t" if v == base else f"t@{axis}={v}": at for at, v in enumerate(values)}
    places = {label: at - values.index(base) for label, at in places.items()}
    tasks = {
        label: Task(
            **{"workload": "auc", "steps": 20, "score": "auc", "metrics": METRICS} | task,
            settings={axis: value},
            level=Level(base="t", axis=axis, value=value, base_value=base) if at else None,
        )
        for (label, at), value in zip(places.items(), values, strict=True)
    }
    axes = axes or (lambda *_: {"gamma": RATES, "lambda": RATES})
    defaults = {"gamma": 1.0, "lambda": 1.0}
    study = Study(
        name="levels",
        seeds=list(range(seeds) if isinstance(seeds, int) else seeds),
        tasks=tasks,
        optimizers={name: Method(use=name, code=name, defaults=defaults) for name in DRIFTS},
        blocks=[
            Block(task=label, optimizer=name, axes=own)
            for label, place in places.items()
            for name in DRIFTS
            if (given := axes(name, place))
            for own in (given if isinstance(given, list) else [given])
        ],
    )
    found = [(t, score(t.optimizer, t.params, places[t.task], t.seed)) for t in study.trials()]
    found = [(trial, _result(one)) for trial, one in found if one is not None]
    store = create(folder, study)
    store.add(*map(list, zip(*found, strict=True)))
    publish(store)
    return folder


def _result(score):
    if isinstance(score, Result):
        return score
    return Result("diverged", None, 0.5, 3) if np.isnan(score) else Result("ok", score, 0.5, 20)
