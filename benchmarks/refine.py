"""How much of a 33×33 digits-AUC grid `refine` trains, and how near its measures come.

    python benchmarks/refine.py STORE

Trains the full grid into STORE, or what STORE lacks of it. Refinement then asks for its trials as
in any run, and gets them from that store, so that the two differ only in the cells that they have.
"""

import argparse
import tempfile
from typing import Any

import pandas as pd

import robustness
from robustness.analysis.findings import find
from robustness.analysis.options import AnalysisOptions
from robustness.analysis.tables import sources
from robustness.plugins.catalog import load_study
from robustness.plugins.tasks import load_tasks
from robustness.store import Result, Store
from robustness.store.publishing import create, record
from robustness.sweep.pending import PendingTrials

RATE = {"log": [1e-4, 1e2], "num": 33}
AUC = {"dataset": "digits", "model": "mlp", "imratio": 0.1, "steps": 400, "batch_size": 64}
STUDY = {
    "name": "refine",
    "tasks": {"auc": {"workload": "auc", **AUC}},
    "grid": {"gamma": RATE, "lambda": RATE},
    "optimizers": ["adafm", "tiada", "rsgda"],
}


def replay(content: dict[str, Any], full: str, out: str) -> int:
    """Refine into `out`, and return the number of rounds."""
    fields = ["status", "score", "initial_score", "steps_done"]
    stored = Store.open(full).snapshot().trials.to_pylist()
    results = {row["trial_id"]: Result(*(row[name] for name in fields)) for row in stored}
    study, _ = load_tasks(load_study(content))
    store = create(out, study)
    pending = PendingTrials(study, store)
    trials, rounds = pending.first, 0
    while trials:
        found = [results[trial.trial_id] for trial in trials]
        store.add(trials, found)
        trials, rounds = pending.note(trials, found), rounds + 1
    record(store)
    return rounds


def measures(store: str, good: float) -> pd.DataFrame:
    return find(sources.read([store]), AnalysisOptions(good=good)).summary.set_index("optimizer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--good", type=float, nargs="+", default=[0.9])
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    study = STUDY | {"seeds": options.seeds}
    outcome = robustness.run(study, options.store, report=False)
    if outcome.tally.unplanned or not outcome.complete:
        parser.error(f"{options.store} does not hold exactly this study's trials")
    for good in options.good:
        with tempfile.TemporaryDirectory() as out:
            rounds = replay(study | {"refine": {"good": good}}, options.store, out)
            full, part = measures(options.store, good), measures(out, good)
        table = {
            "trained %": 100 * part["trials"] / full["trials"],
            "area error %": 100 * (part["good_area"] / full["good_area"] - 1),
        }
        for name in ("good_area", "mean_regret", "s_star"):
            table |= {name: part[name], f"full {name}": full[name]}
        print(f"\nQuality {good}, in {rounds} rounds")
        print(pd.DataFrame(table).round(4).to_string())


if __name__ == "__main__":
    main()
