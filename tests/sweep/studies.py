"""A small study whose packs a test can hold at any step, and its undisturbed results."""

import json
import shutil
from pathlib import Path

import pandas as pd
import torch
import yaml

from robustness import load_metrics, load_trials
from robustness.plugins.catalog import load_study
from robustness.plugins.tasks import load_tasks

STEPS = 12
TASK = {"workload": "quadratic", "noise": 0.1, "steps": STEPS, "eval_every": 3}


class GatedStudy:
    """One pack of four trials for each seed, with a checkpoint after every step."""

    def __init__(self, folder, packs, project=None, **resources):
        self.packs = packs
        self.folder, self.control = project or folder / "project", folder / "control"
        self.file, self.out = self.folder / "study.yaml", folder / "store"
        self.folder.mkdir(parents=True)
        self.control.mkdir()
        (self.control / "journal").touch()
        shutil.copy(Path(__file__).with_name("gated.py"), self.folder)
        (self.folder / "gated_momentum.py").write_text(
            "def averaged(old, new):\n    return 0.5 * old + 0.5 * new\n"
        )
        content = {
            "seeds": packs,
            "tasks": {"toy": TASK},
            "grid": {"gamma": [0.01, 0.03], "lambda": [0.1, 0.2]},
            "optimizers": {"gated": {"use": "gated.py:Gated", "control": str(self.control)}},
            "resources": {"pack_size": 4, "checkpoint_seconds": 1e-9, **resources},
        }
        self.file.write_text(yaml.safe_dump(content))

    def hold(self, step=None):
        """From now on packs wait in this step, and in no other."""
        before = list(self.control.glob("hold-*"))
        if step:
            (self.control / f"hold-{step}").touch()
        for file in before:
            file.unlink()

    def arrivals(self, step):
        lines = (self.control / "journal").read_text().split("\n")[:-1]
        return [entry for entry in map(json.loads, lines) if entry["step"] == step]

    def assert_undisturbed(self, out=None):
        """Every trial is there once, with its curves, and no pack ever started over."""
        assert_as_if_undisturbed(self.file, out or self.out)
        assert len(self.arrivals(1)) == self.packs


def undisturbed(study):
    """Each trial's result from the trainer alone, with no Ray, store or checkpoint."""
    loaded = load_study(study)
    resolved, tasks = load_tasks(loaded)
    cpu = torch.device("cpu")
    trainers = {label: task.recipe.trainer(task.data(), cpu) for label, task in tasks.items()}
    results = {}
    for trial in resolved.trials():
        cell = trial.params | ({"control": "nowhere"} if "control" in trial.params else {})
        optimizer = loaded.optimizers[trial.optimizer].load()
        (results[trial.trial_id],) = trainers[trial.task].train(optimizer, [cell], trial.seed)
    return results


def assert_as_if_undisturbed(study, out):
    expected = undisturbed(study)
    trials, metrics = load_trials(out), load_metrics(out)
    assert sorted(zip(trials["trial_id"], trials["score"], strict=True)) == sorted(
        (trial_id, result.score) for trial_id, result in expected.items()
    )
    assert sorted(metrics.itertuples(index=False, name=None)) == sorted(
        (trial_id, *point) for trial_id, result in expected.items() for point in result.points
    )
    if isinstance(out, Path):
        assert sorted(pd.read_parquet(out / "trials")["trial_id"]) == sorted(expected)
        assert len(pd.read_parquet(out / "metrics")) == len(metrics)
        assert not list(out.glob("_checkpoints/[!.]*")) + list(out.glob("_attempts/[!.]*"))
