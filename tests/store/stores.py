"""Small stores of made-up results, in which every number follows from its trial."""

import pandas as pd

from robustness.store import Result, load_metrics, load_trials
from robustness.store.resuming import open_for_run
from robustness.study.resolved import Block, Method, Metric, Study, Task


def study(cells=10, noise=0.0, **codes):
    codes = codes or {"a": "one", "b": "one"}
    metrics = {"loss": Metric(label="loss", direction="min")}
    task = Task(workload="toy", settings={"noise": noise}, score="loss", metrics=metrics)
    axes = {"gamma": [float(n) for n in range(1, cells + 1)], "lambda": [0.5]}
    return Study(
        name="test",
        seeds=[0],
        tasks={"toy": task},
        optimizers={label: Method(use=label, code=code) for label, code in codes.items()},
        blocks=[Block(task="toy", optimizer=label, axes=axes) for label in codes],
    )


def opened(location, plan=None, rerun=(), say=print, extend=False):
    return open_for_run(location, plan or study(), rerun, say, extend)


def add(store, trials, attempt=0):
    """`attempt` shows in the score and in the curves, so that a mix of two is seen."""
    results = []
    for trial in trials:
        score = trial.params["gamma"] + attempt / 100
        points = [(0, "loss", 99.0), (5, "loss", score)]
        png = f"{score}".encode()
        results.append(Result("ok", score, 99.0, 5, seconds=attempt + 1.0, points=points, png=png))
    store.add(trials, results)


def fail(store, trials, error):
    store.add(trials, [Result("failed", error=error) for _ in trials])


def assert_curves_match(trials, metrics):
    assert trials["trial_id"].is_unique
    ok = trials[trials["status"] == "ok"]
    expected = [(name, 0, "loss", 99.0) for name in ok["trial_id"]]
    expected += [(row.trial_id, 5, "loss", row.score) for row in ok.itertuples()]
    assert sorted(metrics.itertuples(index=False, name=None)) == sorted(expected)


def assert_holds(location, planned):
    trials = load_trials(location)
    assert sorted(trials["trial_id"]) == sorted(trial.trial_id for trial in planned)
    assert_curves_match(trials, load_metrics(location))


def assert_tidy(path):
    """The plain Parquet folders say what the product's own readers do."""
    trials = pd.read_parquet(path / "trials")
    assert sorted(trials["trial_id"]) == sorted(load_trials(path)["trial_id"])
    assert_curves_match(trials, pd.read_parquet(path / "metrics"))
    assert not list(path.glob("_attempts/*"))


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}
