"""Trials an hour of `robustness run --no-report`, beside plain Ray Tune on the same work.

    python benchmarks/throughput.py --cifar FOLDER            # every row, three times
    python benchmarks/throughput.py auc wgan --repeats 1

Our side is the whole command with an empty cache of compiled steps. The peer's is a random sample
of the same trials at steady state. The two take turns, as a machine's speed drifts.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import peer
import plain
import steps
import torch
from torch.utils.flop_counter import FlopCounterMode

from robustness import load_trials
from robustness.plugins.catalog import load_study
from robustness.plugins.tasks import load_tasks

CORES = len(os.sched_getaffinity(0))
DIGITS = {"dataset": "digits", "model": "mlp", "batch_size": 64}
CIFAR = {"dataset": "cifar10", "batch_size": 64, "steps": 100, "eval_every": 100}
WIDE, NARROW = [1e-4, 1e2], [0.01, 0.1]
# The task, the window and points of both axes, the seeds, and the peer's trials for each core.
ROWS = {
    "quadratic": ({"workload": "quadratic", "steps": 4000}, WIDE, 101, 1, 10),
    "auc": ({"workload": "auc", **DIGITS, "steps": 400}, WIDE, 41, 3, 20),
    "wgan": ({"workload": "wgan-gp", **DIGITS, "steps": 1000}, WIDE, 21, 3, 5),
    "resnet20": ({"workload": "auc", **CIFAR, "model": "resnet20"}, NARROW, 2, 2, 1),
    "dcgan": ({"workload": "wgan-gp", **CIFAR, "model": "dcgan", "width": 0.125}, NARROW, 2, 3, 1),
}


def peak_flops() -> float:
    """The fastest of ten large float32 products on all cores."""
    torch.set_num_threads(CORES)
    side, times = 3072, []
    a, b, c = torch.rand(3, side, side)
    for _ in range(10):
        began = time.perf_counter()
        torch.mm(a, b, out=c)
        times.append(time.perf_counter() - began)
    return 2 * side**3 / min(times)


def gradient_flops(task) -> int:
    """In the products and convolutions of one of the plain loop's gradients."""
    model, draws = plain.start(task.recipe.trainer(task.data(), torch.device("cpu")).workload, 0)
    with FlopCounterMode(display=False) as counter:
        # Its hooks on modules refuse a gradient taken inside a forward pass.
        counter.mod_tracker.__exit__()
        torch.autograd.grad(model(next(draws)), [*model.parameters()])
    return counter.get_total_flops()


def ours(study: dict):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.yaml").write_text(json.dumps(study))
        command = [sys.executable, "-m", "robustness", "run", "study.yaml", "--out", "store"]
        cold = os.environ | {"XDG_CACHE_HOME": folder}
        began = time.perf_counter()
        done = subprocess.run([*command, "--no-report"], cwd=folder, env=cold, capture_output=True)
        seconds = time.perf_counter() - began
        if done.returncode:
            sys.exit(done.stderr.decode())
        return seconds, load_trials(Path(folder, "store"))


def spread(values: list[float]) -> str:
    form = ",.0f" if min(values) >= 100 else ".3g"
    median, low, high = (format(f(values), form) for f in (statistics.median, min, max))
    return f"{median} ({low}–{high})" if len(values) > 1 else median


def agreement(scores: list[tuple[float, float]]) -> str:
    """In float32 an unstable cell's scores may differ, or diverge on one side only."""
    ours, theirs = np.array(scores).T
    gaps, one_sided = abs(ours - theirs), (np.isfinite(ours) != np.isfinite(theirs)).sum()
    return (
        f"scores differ by {np.nanmedian(gaps):.1e} in the median and {np.nanmax(gaps):.1e} at "
        f"most; {one_sided} of {len(scores)} trials diverged on one side only"
    )


def row(name: str, repeats: int, cifar: Path | None) -> str:
    settings, window, points, seeds, sampled = ROWS[name]
    if settings.get("dataset") == "cifar10" and cifar:
        settings = settings | {"path": str(cifar.resolve())}
    grid = {rate: {"log": list(window), "num": points} for rate in ("gamma", "lambda")}
    study = {"seeds": seeds, "tasks": {name: settings}, "grid": grid, "optimizers": ["adafm"]}
    task = load_tasks(load_study(study))[1][name]
    # A user who knows of channels-last gains by it on this model alone.
    peers = {name: False} | ({f"{name}, peer channels-last": True} if name == "resnet20" else {})
    flops, runs = gradient_flops(task), {label: [] for label in peers}
    for repeat in range(repeats):
        before = peak_flops()
        seconds, trials = ours(study)
        peak = max(before, peak_flops())
        speed, share = len(trials) / seconds, flops * trials["grad_evals"].sum() / seconds / peak
        training = trials["seconds"].sum() / CORES
        said = f"{seconds:.1f} s, {training:.1f} s of it in packs"
        print(f"{name}: {said}; {CORES} cores peak at {peak / 1e9:.0f} GFLOP/s", file=sys.stderr)
        scores = trials.set_index(["seed", "gamma", "lambda"])["score"].sort_index()
        cells = random.Random(repeat).sample([*scores.index], min(sampled * CORES, len(scores)))
        for label, channels_last in peers.items():
            rate, theirs = peer.run(task, cells, partial(plain.train, channels_last=channels_last))
            runs[label].append((seconds, 3600 * speed, 3600 * rate, speed / rate, 100 * share))
            said = agreement([(scores[cell], theirs[cell]) for cell in cells])
            print(f"{label}: {speed / rate:.3g}× {rate:.3g} trials/s; {said}", file=sys.stderr)
    ways = steps.costs(task, points**2)
    lines = [
        [label, f"{len(trials):,}", *map(spread, zip(*found, strict=True)), *ways]
        for label, found in runs.items()
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cifar", type=Path, help="CIFAR-10 or a subset; by default, downloaded")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(unknown)}")
    header = ["work", "trials", "seconds", "trials an hour", "the peer's", "gain", "% of peak"]
    header += steps.WAYS
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for name in options.rows:
        print(row(name, options.repeats, options.cifar), flush=True)
