"""Opening a store again, with the same study or another."""

import pytest
from store.stores import add, assert_holds, assert_tidy, contents, fail, opened, study

from robustness.errors import InputError
from robustness.store import Result, Store, load_trials
from robustness.store.checkpoints import CheckpointSlot, saved_packs
from robustness.store.copies import PUBLISHED, both
from robustness.store.folder import Folder
from robustness.store.progress import StudyProgress
from robustness.store.publishing import publish, record
from robustness.store.resuming import check_writable

PLANNED = list(study().trials())


@pytest.fixture
def store(tmp_path):
    store = opened(tmp_path)
    add(store, PLANNED)
    publish(store)
    return store


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (study(noise=0.1), "noise was 0.0 and is now 0.1.*--rerun toy"),
        (study(a="two", b="one"), "code was one and is now two.*--rerun a"),
    ],
)
def test_another_experiment_under_an_old_label_is_refused(tmp_path, store, changed, message):
    before = contents(tmp_path)
    with pytest.raises(InputError, match=message):
        opened(tmp_path, changed)
    assert contents(tmp_path) == before


def test_rerun_makes_a_store_of_the_old_rows(tmp_path, store):
    for trial in (PLANNED[0], PLANNED[-1]):
        CheckpointSlot(store.folder, [trial.trial_id]).write(b"state")
    opened(tmp_path, study(a="two", b="one"), rerun=["a"])
    assert_tidy(tmp_path)
    # A worker of the old run may still deliver.
    add(store, PLANNED[:2])
    assert_holds(tmp_path, PLANNED[10:])
    (aside,) = tmp_path.glob("_set_aside/*")
    assert_holds(aside, PLANNED[:10])
    assert Store.open(aside).study.optimizers["a"].code == "one"
    assert [slot.trial_ids for slot in saved_packs(store.folder)] == [[PLANNED[-1].trial_id]]


def test_code_that_only_ever_failed_may_change_freely(tmp_path):
    fail(opened(tmp_path), PLANNED[:10], "a typo")
    opened(tmp_path, study(a="mended", b="one"))
    assert load_trials(tmp_path).empty


def test_an_unknown_label_to_rerun_is_refused(tmp_path, store):
    with pytest.raises(InputError, match="did you mean 'toy'"):
        opened(tmp_path, rerun=["tox"])


def test_a_new_plan_keeps_the_old_rows_and_counts_them_apart(tmp_path, store):
    plan = study(cells=12, a="one")
    store = opened(tmp_path, plan)
    fail(store, list(plan.trials())[-1:], "oops")
    tally = StudyProgress.of(store.study, store.snapshot().trials)
    total = tally.total()
    assert (total.ok, total.failed, total.left, tally.unplanned) == (10, 1, 1, 10)
    assert tally.failures == {("toy", "a", "oops"): 1}
    assert tally.seconds_left(workers=2, estimates={}) == 0.5
    assert "b" in store.study.optimizers


def test_a_folder_that_cannot_be_a_store_is_refused(tmp_path):
    (tmp_path / "metrics").write_text("the user's own")
    with pytest.raises(InputError, match="already holds metrics"):
        opened(tmp_path)
    with pytest.raises(InputError, match="cannot write"):
        check_writable(tmp_path / "metrics/below")


def test_opening_fetches_each_copy_of_the_trials_table_once(tmp_path, store, monkeypatch):
    fetched, read = [], Folder.read
    monkeypatch.setattr(Folder, "read", lambda *call: fetched.append(call[1]) or read(*call))
    record(opened(tmp_path))
    assert [name for name in fetched if "trials" in name] == list(both(PUBLISHED))


def test_status_counts_by_cause_and_names_a_trial_of_each(tmp_path, cli):
    store = opened(tmp_path)
    causes = ["gradient", "x", "gradient", None]
    store.add(PLANNED[:4], [Result("diverged", divergence=cause) for cause in causes])
    fail(store, PLANNED[4:5], "oops")
    ids = [trial.trial_id[:12] for trial in PLANNED]
    lines = [line.split() for line in cli("status", tmp_path)[1].splitlines()]
    assert ["toy", "a", "gradient", min(ids[0], ids[2]), "2"] in lines
    assert ["toy", "a", "x", ids[1], "1"] in lines
    for text in ("The store has no cause for the other 1", f"such as trial {ids[4]}"):
        assert text.split() in lines
    assert sum("replay" in line for line in lines) == 1
