"""Kills a local sweep at random moments, and compares its store with an undisturbed run's.

    python benchmarks/kill_points.py                 # 50 kill points
    python benchmarks/kill_points.py 10 --seed 3

Each `kill -9` takes a worker, the node's raylet, the driver, or every process at once. After each,
whatever the store holds must be there once, with the undisturbed float64 scores and curves. The
study is run again until it is complete, when it must equal the undisturbed one, and then begins
anew in another folder. Exits 1 at the first difference. Needs Linux.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pandas as pd

from robustness import load_metrics, load_trials

STUDY = """
seeds: 2
tasks:
  toy: {workload: quadratic, noise: 0.1, steps: 600, dtype: float64}
grid:
  gamma: {log: [1e-3, 1e1], num: 4}
  lambda: {log: [1e-3, 1e1], num: 4}
optimizers: [adafm, tiada, rsgda]
resources: {pack_size: 4, gpus_per_pack: 0, checkpoint_seconds: 0.1, compile: false}
"""
# What each victim's command line holds.
VICTIMS = {
    "worker": "Trainable.train",
    "node": "raylet/raylet ",
    "driver": "robustness run",
    "all": "",
}
COMPARED = ["trial_id", "status", "score", "initial_score", "steps_done", "grad_evals"]


class Sweep:
    def __init__(self, study: Path, out: Path) -> None:
        command = [sys.executable, "-m", "robustness", "run", study, "--out", out, "--no-report"]
        self.log = study.with_name("log")
        with self.log.open("w") as log:
            self.driver = subprocess.Popen(
                command,
                stdout=log,
                stderr=log,
                start_new_session=True,
                env=os.environ | {"TMPDIR": str(study.parent)},
            )

    def processes(self, victim: str = "all") -> list[int]:
        sign, found = VICTIMS[victim], []
        for pid in (int(path.name) for path in Path("/proc").glob("[0-9]*")):
            with suppress(OSError):
                command = Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ")
                if command and sign in command and os.getsid(pid) == self.driver.pid:
                    found.append(pid)
        return found

    def ends_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.driver.wait(seconds)
        return self.driver.returncode is not None

    def wait_for(self, victim: str) -> None:
        while not self.processes(victim) and not self.ends_within(0.1):
            pass

    def require(self, condition: bool, otherwise: str) -> None:
        if not condition:
            kill(self.processes())
            sys.exit(f"FAILED: {otherwise}\n{self.log.read_text()}")

    def require_gone(self) -> None:
        deadline = time.monotonic() + 120
        while self.processes() and time.monotonic() < deadline:
            time.sleep(0.1)
        self.require(not self.processes(), "a Ray process was left behind")


def kill(pids: list[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def results(out: Path, trial_ids: pd.Series) -> list[pd.DataFrame]:
    tables = load_trials(out)[COMPARED], load_metrics(out)
    tables = [table[table["trial_id"].isin(trial_ids)] for table in tables]
    return [table.sort_values(list(table.columns), ignore_index=True) for table in tables]


def agrees(out: Path, reference: Path, whole: bool) -> bool:
    if not (out / "study.json").exists():
        return not whole
    ids = load_trials(reference if whole else out).query("status != 'failed'")["trial_id"]
    if (out / "trials/trials.parquet").exists():
        published = pd.read_parquet(out / "trials")["trial_id"]
        if not published.is_unique or (whole and set(published) != set(ids)):
            return False
    return all(map(pd.DataFrame.equals, results(out, ids), results(reference, ids)))


def main(points: int, rng: random.Random, folder: Path) -> None:
    study, reference = folder / "study.yaml", folder / "undisturbed"
    study.write_text(STUDY)
    began = time.monotonic()
    sweep = Sweep(study, reference)
    sweep.wait_for("worker")
    starting = time.monotonic() - began
    sweep.require(sweep.driver.wait() == 0, "the undisturbed run failed")
    training = time.monotonic() - began - starting

    sweeps, kills, stores = [sweep], Counter(), 0
    while kills.total() < points:
        out = folder / f"store-{stores}"
        sweeps.append(sweep := Sweep(study, out))
        while kills.total() < points:
            victim = rng.choice(list(VICTIMS))
            # Starting takes as long as training here, but far less can go wrong in it.
            early = victim != "worker" and rng.random() < 0.2 and not sweep.processes("worker")
            sweep.wait_for(victim if early else "worker")
            if sweep.ends_within(rng.uniform(0, starting / 2 if early else training / 2)):
                break
            if not (present := sweep.processes(victim)):
                continue
            kill(present if victim == "all" else [rng.choice(present)])
            kills[victim] += 1
            if victim != "worker":
                sweep.require(sweep.ends_within(300), "the driver hangs")
            sweep.require(agrees(out, reference, whole=False), f"after killing: {victim}")
            stored = len(load_trials(out)) if (out / "study.json").exists() else 0
            print(f"{kills.total()}: killed {victim} in {out.name} at {stored} trials", flush=True)
            if victim != "worker":
                sweeps.append(sweep := Sweep(study, out))
        sweep.require(sweep.ends_within(900), "the last run hangs")
        # A run says that it failed if one pack has lost four workers in a row.
        if sweep.driver.returncode == 1 and "its worker kept dying" in sweep.log.read_text():
            sweeps.append(sweep := Sweep(study, out))
        sweep.require(sweep.driver.wait(900) == 0, "a run that was not killed failed")
        sweep.require(agrees(out, reference, whole=True), f"{out.name} differs at its end")
        stores += 1
    for sweep in sweeps:
        sweep.require_gone()
    print(f"{kills.total()} kill points {dict(kills)}; all {stores} stores equal the undisturbed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("points", nargs="?", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    # Short, so that Ray's folders lie inside it and go with it.
    with tempfile.TemporaryDirectory(prefix="kill", dir="/tmp") as scratch:
        main(arguments.points, random.Random(arguments.seed), Path(scratch))
