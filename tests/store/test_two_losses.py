"""A store in which the first release trained a workload whose x has a loss of its own."""

import shutil
from pathlib import Path

import pytest
import torch
from store.stores import contents

import robustness
from robustness import InputError
from robustness.analysis.findings import find
from robustness.analysis.options import AnalysisOptions
from robustness.analysis.tables import sources
from robustness.plugins.catalog import load_study
from robustness.plugins.tasks import load_tasks
from robustness.store import Store
from robustness.store.checkpoints import CheckpointSlot, saved_packs
from robustness.store.resuming import open_for_run
from robustness.sweep.pending import PendingTrials

KEPT = Path(__file__).with_name("kept")
STUDY = KEPT / "plugins.yaml"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr("robustness.sweep.cluster.connected", lambda *_: pytest.fail("trained"))
    return shutil.copytree(KEPT / "plugins", tmp_path / "store")


def run(store, task, **options):
    return robustness.run(STUDY, store, only=[task], report=False, **options)


def trained_here(out, task, overrides=(), rerun=()):
    """As `run` does, but in this process. Returns the trials that it trained."""
    loaded = load_study(STUDY, overrides, [task])
    study, tasks = load_tasks(loaded)
    store = open_for_run(out, study, rerun, print, False, loaded.as_stored, loaded.alternating())
    trainer = tasks[task].recipe.trainer({}, torch.device("cpu"))
    trials = PendingTrials(study, store).first
    for trial in trials:
        kind = loaded.optimizers[trial.optimizer].load()
        store.add([trial], trainer.train(kind, [trial.params], trial.seed))
    return trials


def ends(store, task):
    rows = robustness.load_trials(store).query("task == @task and optimizer == 'sgda'")
    return sorted(rows["score"].round(4))


@pytest.mark.parametrize(("task", "optimizer"), [("both", "sgda"), ("unknown", "overrides")])
def test_rows_that_followed_the_wrong_loss_are_refused(store, task, optimizer):
    assert ends(store, "both") == [1, 3]
    before = contents(store / "trials"), Store.open(store).study
    message = f"`objective_for_x` in trials of {optimizer} that.*--rerun {task}"
    with pytest.raises(InputError, match=message):
        run(store, task)
    assert (contents(store / "trials"), Store.open(store).study) == before


@pytest.mark.parametrize("task", ["apart", "in-turn"])
def test_rows_that_were_right_resume(store, task):
    ids = set(robustness.load_trials(store)["trial_id"])
    assert run(store, task).complete and run(store, task).complete
    assert set(robustness.load_trials(store)["trial_id"]) == ids


@pytest.mark.parametrize(("label", "count"), [("both", 3), ("sgda", 2)])
def test_after_a_rerun_x_ends_at_3_under_both_orders(store, label, count):
    assert len(trained_here(store, "both", rerun=[label])) == count
    assert ends(store, "both") == [3, 3]
    assert run(store, "both").complete
    (aside,) = store.glob("_set_aside/*")
    assert ends(aside, "both") == [1, 3]
    with pytest.raises(InputError, match="objective_for_x"):
        run(aside, "both")


def test_right_rows_may_join_those_that_were_right(store):
    overrides = ["optimizers.adafm.order=[simultaneous, alternating]"]
    assert len(trained_here(store, "in-turn", overrides)) == 1
    assert run(store, "in-turn", overrides=overrides).complete


def test_no_pack_goes_on_from_a_checkpoint_of_the_wrong_loss(store):
    old = Store.open(store)
    blocks = [
        block.model_copy(update={"axes": block.axes | {"order": ["simultaneous", "alternating"]}})
        for block in old.study.blocks
        if block.optimizer == "adafm" and block.task == "in-turn"
    ]
    old.manifest.study = old.study.model_copy(update={"blocks": blocks})
    old.save_manifest()
    wrong, right = ([trial.trial_id] for trial in old.study.trials())
    for ids in (wrong, right):
        CheckpointSlot(old.folder, ids).write(b"state")
    trained_here(store, "in-turn")
    assert [slot.trial_ids for slot in saved_packs(old.folder)] == [right]


@pytest.mark.slow
def test_analysis_opens_the_store_but_joins_no_right_rows_to_wrong_ones(store, tmp_path):
    assert "both" in set(find(sources.read([store]), AnalysisOptions()).summary["task"])
    trained_here(apart := tmp_path / "apart", "apart")
    assert len(sources.read([store, apart]).studies) == 2
    trained_here(both := tmp_path / "both", "both")
    for stores in ([store, both], [both, store]):
        with pytest.raises(InputError, match=r"analyzed together.*objective_for_x"):
            sources.read(stores)
