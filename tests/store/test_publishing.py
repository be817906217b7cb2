"""What readers see as results arrive, are retried and are merged, and when a driver crashes."""

import itertools
import os
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest
from store.stores import add, assert_holds, assert_tidy, fail, opened, study

from robustness.store import Result, Store, compaction, load_metrics, load_trials, publishing
from robustness.store.compaction import compact
from robustness.store.folder import Folder
from robustness.store.publishing import publish, set_aside
from robustness.store.schema import ATTEMPT, METRICS, TRIALS
from robustness.store.store import attempt_names, attempt_rows

PLANNED = list(study().trials())


def test_unpublished_results_are_read(tmp_path):
    store = opened(tmp_path)
    add(store, PLANNED[:3])
    publish(store)
    add(store, PLANNED[3:5])
    assert len(pd.read_parquet(tmp_path / "trials")) == 3
    assert_holds(tmp_path, PLANNED[:5])
    chosen = [PLANNED[0].trial_id, PLANNED[4].trial_id]
    assert store.snapshot().samples(chosen) == dict(zip(chosen, [b"1.0", b"5.0"], strict=True))
    assert set(load_metrics(tmp_path, trial_ids=chosen)["trial_id"]) == set(chosen)


@pytest.mark.parametrize("between", [publish, id], ids=["published", "unpublished"])
def test_the_first_result_stands_and_else_the_latest_failure(tmp_path, between):
    store = opened(tmp_path)
    one, two = PLANNED[:2]
    for write in (
        lambda: fail(store, [one, two], "earlier"),
        lambda: add(store, [one], attempt=1),
        lambda: add(store, [one], attempt=2),
        lambda: fail(store, [one, two], "later"),
    ):
        write()
        between(store)
    rows = load_trials(tmp_path).set_index("trial_id")
    assert rows.loc[one.trial_id, "score"] == 1.01 and rows.loc[two.trial_id, "error"] == "later"
    assert_holds(tmp_path, [one, two])
    compact(store)
    assert_tidy(tmp_path)


def test_a_trial_that_one_attempt_holds_twice_costs_no_other_its_row(tmp_path):
    store = opened(tmp_path)
    for trials in (PLANNED[:3], PLANNED[3:4] * 2):
        add(store, trials)
        publish(store)
    assert set(load_trials(tmp_path)["trial_id"]) == {trial.trial_id for trial in PLANNED[:4]}


def test_files_keep_their_schema_when_a_column_is_all_null(tmp_path):
    store = opened(tmp_path)
    store.add(PLANNED[:1], [Result("diverged", points=[(0, "loss", 1.0)])])
    publish(store)
    assert pq.read_table(tmp_path / "trials").schema == TRIALS
    assert pq.read_table(tmp_path / "metrics").schema == METRICS


def test_a_large_backlog_becomes_several_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(publishing, "PART_BYTES", 1)
    store = opened(tmp_path)
    for trial in PLANNED[:3]:
        add(store, [trial])
    publish(store)
    assert len(list(tmp_path.glob("metrics/*"))) == 3
    assert_tidy(tmp_path)


def test_a_backlog_is_cut_into_parts_as_full_as_may_be(tmp_path, monkeypatch):
    store = opened(tmp_path)
    for trial in PLANNED[:5]:
        add(store, [trial])
    first = attempt_rows(store.folder, attempt_names(store.folder)[0], ATTEMPT.names)
    monkeypatch.setattr(publishing, "PART_BYTES", 2.5 * first.nbytes)
    publish(store)
    assert sorted(load_trials(tmp_path)["part"].value_counts()) == [1, 2, 2]


def test_compaction_merges_small_files_and_clears_what_was_abandoned(tmp_path):
    store = opened(tmp_path)
    for trial in PLANNED:
        add(store, [trial])
        publish(store)
    old, young = tmp_path / "_attempts/.old.partial", tmp_path / "metrics/.young.partial"
    old.touch()
    young.touch()
    os.utime(old, (0, 0))
    compact(store)
    assert young.exists() and not old.exists()
    assert len(list(tmp_path.glob("*s/????????????????????????.parquet"))) == 2
    assert_holds(tmp_path, PLANNED)
    assert_tidy(tmp_path)


class Crash(BaseException):
    pass


def crash_after(patch, changes):
    """After this many changes to its tables, the process writes and deletes no more."""
    counter = itertools.count()

    def doomed(original):
        def change(self, file, *content):
            if not file.endswith(".turn") and next(counter) >= changes:
                raise Crash
            original(self, file, *content)

        return change

    patch.setattr(Folder, "write", doomed(Folder.write))
    patch.setattr(Folder, "delete", doomed(Folder.delete))


@pytest.mark.parametrize("rerun", [[], ["a"]], ids=["compacting", "setting-aside"])
@pytest.mark.slow
def test_a_crash_at_any_point_loses_and_repeats_nothing(tmp_path, monkeypatch, rerun):
    monkeypatch.setattr(compaction, "_MERGE_FROM", 2)
    store = opened(tmp_path / "start")
    add(store, PLANNED[::3])
    publish(store)
    add(store, PLANNED[1::3])
    add(store, PLANNED[2::3] + PLANNED[:2], attempt=1)
    staying = [trial for trial in PLANNED if trial.optimizer not in rerun]

    for changes in itertools.count():
        path = shutil.copytree(tmp_path / "start", tmp_path / str(changes))
        with monkeypatch.context() as patch:
            crash_after(patch, changes)
            try:
                set_aside(Store.open(path), [], rerun) if rerun else compact(Store.open(path))
                break
            except Crash:
                pass
        assert pd.read_parquet(path / "trials")["trial_id"].is_unique
        assert_holds(path, PLANNED if len(load_trials(path)) > len(staying) else staying)
        compact(opened(path, rerun=rerun))
        assert_holds(path, staying)
        assert_tidy(path)
    assert changes > 10
