"""Digits-AUC trials a second on one core: packs against a plain PyTorch loop. Needs no Ray.

python benchmarks/packing.py
"""

import statistics
import time

import torch
from plain import AUCModel, train_auc

from robustness.plugins.catalog import load_study
from robustness.plugins.tasks import load_tasks
from robustness.training.randomness import Stream, seeded, stream_seed
from robustness.training.trainer import Trainer, worker_device
from robustness_workloads import models

STEPS, REPEATS, PLAIN_TRIALS = 400, 5, 5
STUDY = {
    "tasks": {"auc": {"workload": "auc", "steps": STEPS, "batch_size": 64}},
    "grid": {"gamma": {"log": [1e-3, 1], "num": 16}, "lambda": {"log": [1e-3, 1], "num": 8}},
    "optimizers": ["adafm"],
}


def plain(workload, cell) -> float:
    with seeded(stream_seed(0, Stream.WEIGHTS), workload.device):
        model = AUCModel(models.mlp((1, 8, 8), 1), workload.p)
    draws = workload.draws(torch.Generator().manual_seed(stream_seed(0, Stream.DRAWS_X)))
    test = workload._standardized(workload.data["test images"]), workload.data["test labels"]
    return train_auc(model, draws, test, STEPS, cell["gamma"], cell["lambda"])


def main() -> None:
    loaded = load_study(STUDY)
    study, tasks = load_tasks(loaded)
    workload = tasks["auc"].recipe.trainer(tasks["auc"].data(), worker_device(1, 0)).workload
    optimizer, cells = loaded.optimizers["adafm"].load(), study.cells("auc", "adafm")
    sample = cells[:: len(cells) // PLAIN_TRIALS][:PLAIN_TRIALS]

    # Both sides must do the same work; this also warms both up.
    packed = [result.score for result in Trainer(workload).train(optimizer, sample, 0)]
    gap = max(abs(plain(workload, cell) - auc) for cell, auc in zip(sample, packed, strict=True))
    print(f"largest difference in test AUC between the two: {gap:.1e}")

    # A new trainer each time, so that recording the step is counted.
    work = {"plain loop": (PLAIN_TRIALS, lambda: [plain(workload, cell) for cell in sample])}
    for size in (32, 128):
        part = cells[:size]
        work[f"pack of {size}"] = size, lambda p=part: Trainer(workload).train(optimizer, p, 0)
    rates = {name: [] for name in work}
    for _ in range(REPEATS):
        for name, (trials, train) in work.items():
            began = time.perf_counter()
            train()
            rates[name].append(trials / (time.perf_counter() - began))
    for name, found in rates.items():
        median = statistics.median(found)
        gain = median / statistics.median(rates["plain loop"])
        print(f"{name}: {median:.1f} trials/s ({min(found):.1f} to {max(found):.1f}), {gain:.1f}×")


if __name__ == "__main__":
    main()
