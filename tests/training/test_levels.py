"""Levels from the study file to the store, and what they share on the way."""

import pickle
from collections import Counter
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import torch
from harness import OPTIMIZERS, everything, method, trained, trainer_for
from without_ray import fill

from robustness import (
    InputError,
    Metric,
    Point,
    TaskSettings,
    Workload,
    compare,
    load_metrics,
    load_trials,
    replay,
    runner,
)
from robustness.plugins.catalog import load_study
from robustness.plugins.tasks import load_tasks
from robustness.store.checkpoints import CheckpointSlot
from robustness.store.folder import Folder
from robustness.store.resuming import open_for_run
from robustness.study.packing import packable_groups
from robustness.study.resolved import Trial
from robustness.sweep.dividing import divide_checkpoint
from robustness.sweep.pending import PendingTrials
from robustness.sweep.sharing import Sharing
from robustness.training.checkpoint import Checkpoint
from robustness.training.sizing import Sizing

ROOT = Path(__file__).parents[2]
NOISY = {"workload": "mccormick", "noise": 0.1, "steps": 6, "eval_every": 6}
DELTA, NO_EPSILON = 0.05, {"epsilon": 1e-300}
# a and b, and what else makes a trial at (c, γ, λ) one at (1, γcᵃ, λcᵇ).
SYMMETRIES = {
    "adafm": (1 / 3 - 2 * DELTA, 1 / 3 + 2 * DELTA, {"delta": DELTA}),
    "adafm-coord": (1 / 3, 1 / 3, {}),
    **dict.fromkeys(["tiada", "tiada-coord"], (-2 * DELTA, 2 * DELTA, {"delta": DELTA})),
    "tiada-adam": (-2 * DELTA, 2 * DELTA, {"delta": DELTA} | NO_EPSILON),
    **dict.fromkeys(["rsgda", "sgda", "extragradient", "torch.optim:SGD"], (1, 1, {})),
    "pesg": (1, 1, {"kappa": 0}),
    "neada": (0, 0, {}),
    **dict.fromkeys(["adam", "adamw", "extra-adam", "lookahead-adam"], (0, 0, NO_EPSILON)),
    **dict.fromkeys(["optimistic-adam", "wgan-adam", "vradagda"], (0, 0, NO_EPSILON)),
}


@pytest.mark.slow
def test_a_level_of_loss_scale_is_the_base_at_other_rates(tmp_path):
    assert set(OPTIMIZERS) <= set(SYMMETRIES)
    scale, level = 8, "t@loss_scale=8"
    optimizers = {
        use: [
            {"gamma": 0.01, "lambda": 0.02, "tasks": level, **keys},
            {"gamma": 0.01 * scale**a, "lambda": 0.02 * scale**b, **keys},
        ]
        for use, (a, b, keys) in SYMMETRIES.items()
    }
    tasks = {"t": NOISY | {"vary": {"loss_scale": scale}}}
    fill({"seeds": 1, "tasks": tasks, "optimizers": optimizers}, tmp_path)
    trials, curves = load_trials(tmp_path), load_metrics(tmp_path)
    assert (trials["pack_size"] > 1).all()
    moved = curves[curves["metric"].isin(["x1", "x2", "y1", "y2"])]
    moved = moved.pivot_table("value", ["trial_id", "metric"], "step", observed=True)
    moved = (moved[6] - moved[0]).unstack()
    for use, own in trials.groupby("optimizer", observed=True):
        (base,) = own["trial_id"][own["task"] == "t"]
        (scaled,) = own["trial_id"][(own["task"] == level) & (own["gamma"] == 0.01)]
        # Two have an ε of 1e-10 that no study can set.
        tolerance = 1e-7 if use.endswith("-coord") else 1e-9
        np.testing.assert_allclose(moved.loc[scaled], moved.loc[base], tolerance, err_msg=use)
        assert (moved.loc[base].abs() > 1e-5).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("use", "step"),
    [
        ("torch.optim:SGD", "plain"),
        pytest.param("sgda", "compiled", marks=pytest.mark.compiler),
    ],
)
def test_a_level_in_a_shared_pack_is_the_level_alone_after_others_diverge(use, step):
    task = NOISY | {"steps": 12, "dtype": "float64"}
    (optimizer, cells), shared = method(use, gamma=0.01), trainer_for(task).asking(step)
    results = shared.train(optimizer, cells * 3, 0, loss_scales=[1e300, 3.0, 1.0])
    assert results[0].status == "diverged" and not shared.notices
    for result, scale in zip(results[1:], (3, 1), strict=True):
        (alone,) = trainer_for(task | {"loss_scale": scale}).train(optimizer, cells, 0)
        assert result.score == pytest.approx(alone.score, rel=1e-12)
    assert results[1].score != pytest.approx(results[2].score, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("use", ["sgda", "torch.optim:SGD"])
def test_a_games_level_in_a_shared_pack_is_the_level_alone(use):
    source = Path(__file__).parents[2] / "examples" / "ring_gan.py"
    task = {"workload": f"{source}:RingGAN", "steps": 4, "dtype": "float64"}
    (optimizer, cells), shared = method(use, gamma=0.01, lam=0.01), trainer_for(task)
    pack = shared.pack(optimizer, cells * 2, 0, [3.0, 1.0])
    with torch.no_grad():
        list(shared.steps(pack, 0))
    for row, scale in enumerate((3, 1)):
        alone = trained(trainer_for(task | {"loss_scale": scale}), optimizer, cells)
        torch.testing.assert_close(everything(pack, row), everything(alone), rtol=1e-10, atol=1e-12)
    assert not torch.allclose(everything(pack, 0), everything(pack, 1))


class Counted(Workload):
    calls: ClassVar[Counter] = Counter()
    metrics = {"x": Metric(label="x", direction="min")}
    same_shapes = ("rows",)

    class Settings(TaskSettings):
        rows: int = 2
        power: int = 1
        width: int = 1

    @classmethod
    def load(cls, settings):
        cls.calls["load"] += 1
        if settings.rows > 9:
            raise InputError("there are only 9 rows")
        return {"train": np.ones(settings.rows), "test": np.full(3, 2.0)}

    @classmethod
    def derive(cls, settings, data):
        cls.calls["derive"] += 1
        data["test"] **= settings.power
        return {}

    def init(self):
        return Point({"x": torch.ones(self.settings.width)}, {"y": torch.ones(1)}, {})

    def objective(self, point, draw):
        return point.x["x"].sum() * point.y["y"].sum()

    def evaluate(self, point):
        return {"x": point.x["x"].sum()}


class Dumping(Counted):
    @classmethod
    def load(cls, settings):
        return {"all": np.ones(settings.model_dump()["width"])}

    derive = Workload.derive


class Pickling(Dumping):
    @classmethod
    def load(cls, settings):
        return {"all": np.ones(pickle.loads(pickle.dumps(settings)).width)}


class Forking(Dumping):
    @classmethod
    def load(cls, settings):
        def collated(_):
            return torch.ones(settings.width)

        options = {"num_workers": 1, "multiprocessing_context": "fork", "collate_fn": collated}
        return {"all": next(iter(torch.utils.data.DataLoader([0], **options))).numpy()}


def varied(workload=Counted, steps=2, **axes):
    task = {"workload": workload, "steps": steps, "vary": axes}
    return {"seeds": 1, "tasks": {"t": task}, "optimizers": {"sgda": {"gamma": [0.1, 0.2]}}}


def test_data_is_loaded_again_only_for_a_setting_that_loading_reads():
    loaded = load_study(varied(width=[2, 3], rows=4, power=[2, 3]))
    (calls := loaded.recipes["t"].plugin.load().calls).clear()
    _, tasks = load_tasks(loaded)
    data = {label: task.data() for label, task in tasks.items()}
    assert calls == {"load": 2, "derive": 4}
    assert len(data["t@rows=4"]["train"]) == 4
    assert [data[f"t@power={power}"]["test"][0] for power in (2, 3)] == [4, 8]
    assert data["t"]["test"] is data["t@rows=4"]["test"] is data["t@width=3"]["test"]

    base, same, other = (
        tasks[label].recipe.trainer(data[label], torch.device("cpu"))
        for label in ("t", "t@width=2", "t@power=2")
    )
    same.share_data(base)
    other.share_data(base)
    assert same.workload.data["test"] is base.workload.data["test"]
    assert other.workload.data["test"][0] == 4


@pytest.mark.parametrize("workload", [Dumping, Pickling, Forking])
def test_a_load_that_takes_all_the_settings_gets_each_levels_own(workload):
    _, tasks = load_tasks(load_study(varied(workload, width=[2, 3])))
    assert [len(task.data()["all"]) for task in tasks.values()] == [1, 2, 3]


def test_a_dataset_that_is_the_bases_under_another_name_is_pointed_out(caplog):
    class Named(Dumping):
        class Settings(Counted.Settings):
            dataset: str = "a"

        @classmethod
        def load(cls, settings):
            return {"all": np.ones(len(settings.dataset))}

    load_tasks(load_study(varied(Named, dataset=["b", "cc"], width=2)))
    assert caplog.messages == ["the level t@dataset=b loads the same data as its base"]


def test_a_level_that_loading_refuses_is_named():
    with pytest.raises(InputError, match=r"tasks\.t@rows=10: there are only 9 rows"):
        load_tasks(load_study(varied(rows=10)))


def test_a_workload_that_reads_the_scale_itself_shares_no_packs(tmp_path):
    source = "from robustness_workloads.test_functions import Quadratic\nclass Own(Quadratic):\n"
    bodies = {"plain": "pass", "reads": "def f(self, x, y): return self.settings.loss_scale"}
    hosts = []
    for name, body in bodies.items():
        (path := tmp_path / f"{name}.py").write_text(f"{source}    {body}\n")
        hosts.append(load_study(varied(f"{path}:Own", loss_scale=2)).study.hosts())
    assert [found["t@loss_scale=2"] for found in hosts] == ["t", "t@loss_scale=2"]


def test_one_sizing_serves_the_levels_of_one_shape():
    content = varied("auc", steps=10, loss_scale=2, imratio=0.2, width=2)
    content["tasks"]["t"]["vary"]["steps"] = 30
    study, tasks = load_tasks(load_study(content))
    groups = packable_groups(study.trials(), study.hosts())
    sharing = Sharing(study, tasks, groups)
    assert [(sharing.as_timed(group)[0].task, len(group)) for group in groups] == [
        *[("t", 4), ("t", 2)],
        *[("t@width=2", 2), ("t", 2)],
    ]
    found = sharing.sizings({("t", "sgda"): Sizing(7, 1.0)})
    assert {task: sizing.trial_seconds for (task, _), sizing in found.items()} == {
        "t": 1,
        "t@loss_scale=2": 1,
        "t@imratio=0.2": 1,
        "t@steps=30": 3,
    }


def left(content, out, rerun=(), only=()):
    study, _ = load_tasks(load_study(content, only=only))
    store = open_for_run(out, study, rerun, print)
    return Counter(trial.task for trial in PendingTrials(study, store).first)


def test_a_finished_study_gains_only_its_new_levels_and_loses_them_with_their_base(tmp_path):
    fill(varied("quadratic"), tmp_path)
    assert left(varied("quadratic", noise=[0, 1]), tmp_path) == {"t@noise=1": 2}
    fill(varied("quadratic", noise=1), tmp_path)
    assert left(varied("quadratic", noise=[1, 2]), tmp_path) == {"t@noise=2": 2}
    assert left(varied("quadratic", noise=1), tmp_path, ["t@noise=1"]) == {"t@noise=1": 2}
    fill(varied("quadratic", noise=1), tmp_path)

    moved = varied("quadratic", noise=1)
    moved["tasks"]["t"]["noise"] = 5
    with pytest.raises(InputError, match=r"the task 't' is not the one.*--rerun t "):
        left(moved, tmp_path, only=["t@noise=1"])
    assert left(moved, tmp_path, ["t"]) == {"t": 2, "t@noise=1": 2}


def test_a_level_that_the_store_lacks_is_not_compared_nor_replayed(tmp_path, monkeypatch, caplog):
    fill(varied("quadratic", noise=1), tmp_path)
    gained, planned = varied("quadratic", noise=[1, 2]) | {"grid": {"gamma": [0.1, 0.2]}}, []
    monkeypatch.setattr(runner, "train", lambda loaded, out, **_: planned.append(loaded))
    compare("adafm", gained, tmp_path, report=False)
    assert list(load_tasks(*planned)[0].sizes()) == [("t", "adafm"), ("t@noise=1", "adafm")]
    assert "nothing to compare with: t@noise=2" in caplog.text
    with pytest.raises(InputError, match="other optimizers on t@noise=2"):
        compare("adafm", gained, tmp_path, only="t@noise=2")

    trial = load_trials(tmp_path).query("task == 't@noise=1'")["trial_id"].iloc[0]
    with pytest.raises(InputError, match=r"^that trial is of the task 't@noise=1', which this"):
        replay(varied("quadratic", noise=2), tmp_path, trial)


def test_a_replay_of_a_level_in_a_shared_pack_gives_its_stored_score(tmp_path):
    fill(content := varied("quadratic", loss_scale=3), tmp_path)
    trials = load_trials(tmp_path).query("gamma == 0.1").set_index("task")
    again = replay(content, tmp_path, trials["trial_id"]["t@loss_scale=3"])
    assert again.replayed.score == pytest.approx(again.stored.score, rel=1e-12)
    assert again.stored.pack_size == 4 and again.stored.score != trials["score"]["t"]


@pytest.mark.parametrize("use", ["adafm", "torch.optim:SGD"])
def test_a_shared_pack_keeps_each_scale_through_a_checkpoint_and_halving(tmp_path, use):
    trainer, (optimizer, cells) = trainer_for(NOISY | {"steps": 14}), method(use, gamma=0.01)
    scales = dict(zip("abcd", [1e308, 2.0, 0.5, 3.0], strict=True))

    def slot(trials):
        return CheckpointSlot(Folder(tmp_path), [trial.trial_id for trial in trials])

    def train(pack):
        checkpoint, own = Checkpoint(slot(pack), 0), [scales[trial.trial_id] for trial in pack]
        step = (checkpoint.load() or {}).get("step")
        ends = trainer.train(optimizer, cells * len(own), 0, loss_scales=own, checkpoint=checkpoint)
        return step, [result.score or 0.0 for result in ends]

    pack = [Trial(name, "t", use, 0, cells[0]) for name in scales]
    _, whole = train(pack)
    assert whole[0] == 0 and len(set(whole)) == 4
    divide_checkpoint(slot, [pack[:2], pack[2:]])
    for part in (slice(2), slice(2, 4)):
        assert train(pack[part]) == (13, pytest.approx(whole[part], rel=1e-12))


@pytest.mark.slow
def test_each_usual_axis_changes_the_trial(tmp_path):
    sizes = {"width": 0.5, "batch_size": 8, "steps": 3, "loss_scale": 2, "data_seed": 1}
    tasks = {
        "auc": {"steps": 2, "eval_every": 9, "vary": sizes | {"imratio": 0.3, "model": "cnn"}},
        "mccormick": {"grad_evals": 2, "vary": {"grad_evals": 3, "noise": 0.1}},
    }
    fill({"seeds": 1, "tasks": tasks, "optimizers": {"sgda": {"gamma": 0.5}}}, tmp_path)
    trials = load_trials(tmp_path)
    assert len(trials) == trials["score"].nunique() == 8 + 3
