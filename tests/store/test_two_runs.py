"""Several drivers and readers on one store."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from store.stores import add, assert_curves_match, assert_holds, assert_tidy, opened, study

from robustness.errors import RunError
from robustness.store import Store, compaction, load_trials, locking, parts
from robustness.store.compaction import compact
from robustness.store.folder import Folder
from robustness.store.locking import locked
from robustness.store.publishing import publish, record, set_aside
from robustness.store.repair import repair

pytestmark = pytest.mark.slow

PLANNED = list(study().trials())


def in_small_parts(path):
    store = opened(path)
    for index in range(10):
        add(store, PLANNED[index::10])
        publish(store)
    return store


def test_drivers_and_a_reader_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "_MERGE_FROM", 2)

    def drive(attempt):
        store = opened(tmp_path)
        # Each driver has trials of its own, and some that all three train.
        for trial in PLANNED[attempt:18:3] + PLANNED[18:]:
            add(store, [trial], attempt)
            record(store)
            assert not repair(store)
            compact(store)

    seen = []
    with ThreadPoolExecutor(3) as pool:
        drivers = [pool.submit(drive, attempt) for attempt in range(3)]
        while not all(driver.done() for driver in drivers):
            if (tmp_path / "study.json").exists():
                snapshot = Store.open(tmp_path).snapshot()
                if tables := list(snapshot.metrics()):
                    metrics = pa.concat_tables(tables).to_pandas()
                    assert_curves_match(snapshot.trials.to_pandas(), metrics)
                seen.append(len(snapshot.trials))
        for driver in drivers:
            driver.result()
    assert seen and seen == sorted(seen)
    assert_holds(tmp_path, PLANNED)
    assert_tidy(tmp_path)


@pytest.mark.parametrize("parts_read", [0, 3])
def test_a_reader_follows_parts_that_are_merged_under_it(tmp_path, parts_read):
    store = in_small_parts(tmp_path)
    snapshot = Store.open(tmp_path).snapshot()
    reading = snapshot.metrics()
    tables = [next(reading) for _ in range(parts_read)]
    compact(store)
    assert len(store.folder.names("metrics")) == 1
    metrics = pa.concat_tables([*tables, *reading])
    assert_curves_match(snapshot.trials.to_pandas(), metrics.to_pandas())
    assert len(snapshot.samples([trial.trial_id for trial in PLANNED])) == len(PLANNED)


@pytest.mark.parametrize("retrained", [False, True])
def test_a_reader_is_told_when_its_rows_are_set_aside(tmp_path, retrained):
    store = in_small_parts(tmp_path)
    snapshot = Store.open(tmp_path).snapshot()
    set_aside(store, [], ["a"])
    if retrained:
        add(store, PLANNED, attempt=1)
        publish(store)
    with pytest.raises(RunError, match="while it was read"):
        list(snapshot.metrics())


def test_a_run_keeps_the_labels_and_rows_of_another(tmp_path):
    first = opened(tmp_path, study(a="one"))
    second = opened(tmp_path, study(b="one"))
    add(first, PLANNED[:10])
    add(second, PLANNED[10:])
    for store in (second, first, second):
        record(store)
    assert set(Store.open(tmp_path).study.optimizers) == {"a", "b"}
    assert_holds(tmp_path, PLANNED)


def test_a_run_stops_when_another_changes_its_code(tmp_path):
    first = opened(tmp_path, study(a="one"))
    second = opened(tmp_path, study(a="two"))
    add(first, PLANNED[:10])
    with pytest.raises(RunError, match="another run changed the optimizer 'a'"):
        record(first)
    record(second)
    assert load_trials(tmp_path).empty
    assert Store.open(tmp_path).study.optimizers["a"].code == "two"


def test_a_killed_driver_does_not_block_the_next(tmp_path):
    store = opened(tmp_path)
    add(store, PLANNED)
    claim = tmp_path / ".killed.turn"
    claim.touch()
    nearly_lapsed = time.time() - locking._LAPSE_SECONDS + 0.5
    os.utime(claim, (nearly_lapsed, nearly_lapsed))
    publish(store)
    assert len(store.published()) == len(PLANNED)
    assert not list(tmp_path.glob(".*"))


def test_a_long_turn_is_renewed(tmp_path, monkeypatch):
    renewals = []
    claim = locking.Lock._claim
    monkeypatch.setattr(locking.Lock, "_claim", lambda lock: renewals.append(claim(lock)))
    monkeypatch.setattr(locking, "_RENEW_EVERY_SECONDS", 0.01)
    with locked(Folder(tmp_path)):
        deadline = time.monotonic() + 60
        while len(renewals) < 3 and time.monotonic() < deadline:
            time.sleep(0.01)
    assert len(renewals) >= 3 and not list(tmp_path.iterdir())


def test_a_driver_that_stalls_in_its_turn_commits_nothing(tmp_path, monkeypatch):
    store = opened(tmp_path)
    add(store, PLANNED)
    write_part, now = parts.write_part, time.time

    def suspended(*content):
        monkeypatch.setattr(time, "time", lambda: now() + 3600)
        return write_part(*content)

    monkeypatch.setattr(parts, "write_part", suspended)
    with pytest.raises(OSError, match="stalled"):
        publish(store)
    assert not (tmp_path / "trials").exists()
    assert len(load_trials(tmp_path)) == len(PLANNED)
