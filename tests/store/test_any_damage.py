"""Any one file or folder of a store missing, empty, cut short or stale; on a disk and on S3."""

import os
import random
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
from store.buckets import served_bucket
from store.stores import add, assert_holds, contents, fail, opened, study

from robustness.errors import InputError
from robustness.store import Store, compaction, load_metrics, load_trials
from robustness.store.checkpoints import CheckpointSlot, saved_packs
from robustness.store.publishing import publish

pytestmark = pytest.mark.slow

PLAN = study(a="two", b="one")
PLANNED = list(PLAN.trials())
PUBLISHED, UNPUBLISHED, RUNNING = PLANNED[:14], PLANNED[14:18], PLANNED[18:]


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda file: None)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A store's files at each stage of a life with a rerun, a merge, a retry and a kill."""
    path, stages = tmp_path_factory.mktemp("life"), []

    def stage():
        files = {str(file.relative_to(path)): content for file, content in contents(path).items()}
        stages.append({name: files[name] for name in files if not name.startswith("_set_aside")})

    store = opened(path, study(cells=4, a="one", b="one"))
    add(store, list(store.study.trials()))
    stage()
    publish(store)
    stage()
    store = opened(path, PLAN, rerun=["a"])
    fail(store, PLANNED[:2], "not yet")
    add(store, PLANNED[2:6])
    publish(store)
    stage()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compaction, "_MERGE_FROM", 2)
        compaction.compact(store)
    for content in (b"early", b"late"):
        stage()
        add(store, PLANNED[:10])
        publish(store)
        CheckpointSlot(store.folder, [trial.trial_id for trial in RUNNING]).write(content)
    add(store, UNPUBLISHED)
    stage()
    return stages


def damages(history):
    """Each as (the file or folder, what befalls it, all the store's files then)."""
    whole, rng = history[-1], random.Random(0)
    for place in sorted({*whole, *(name.partition("/")[0] for name in whole)}):

        def inside(files, place=place):
            return {k: v for k, v in files.items() if Path(k).is_relative_to(place)}

        own = inside(whole)
        changed = {
            "missing": {},
            "empty": dict.fromkeys(own, b""),
            "cut": {
                name: content[: rng.randrange(1, len(content))] for name, content in own.items()
            },
        }
        for at, files in enumerate(history):
            if (old := inside(files)) != own and old not in changed.values():
                changed[f"stale from {at}"] = old
        for how, files in changed.items():
            yield place, how, {k: v for k, v in whole.items() if k not in own} | files


def assert_recovers(location, place, how, files, read_all, caplog):
    """Readers never give less in silence, and a run gets back all that any file still holds."""
    caplog.clear()
    top, is_cut = place.partition("/")[0], how in ("empty", "cut")
    held = PUBLISHED + (UNPUBLISHED if top != "_attempts" else [])
    with suppress(InputError):
        assert sorted(load_trials(location)["trial_id"]) == sorted(t.trial_id for t in held)
        if load_metrics(location)["trial_id"].nunique() < len(held):
            assert "metrics is missing" in caplog.text
        else:
            assert_holds(location, held)

    said = []
    store = opened(location, PLAN, say=said.append)
    # Nothing records what workers write out of turn, so a loss of it is only work to do again.
    if top not in ("_attempts", "_checkpoints") or is_cut:
        assert any(place in note for note in said), said
    assert store.study == PLAN
    stored = set(load_trials(location)["trial_id"])
    if top != "metrics" or (place, how) == ("metrics", "missing"):
        assert stored == {trial.trial_id for trial in held}
    if top != "_checkpoints":
        assert [slot.read() for slot in saved_packs(store.folder)] == [b"late"]
    kept = set(read_all().values())
    for name, content in files.items():
        assert content in kept or not name.startswith(("metrics", "samples")), f"{name} is deleted"

    add(store, [trial for trial in PLANNED if trial.trial_id not in stored])
    compaction.compact(store)
    if (place, how) == ("metrics", "missing"):
        assert load_metrics(location)["trial_id"].nunique() == len(UNPUBLISHED + RUNNING)
    else:
        assert_holds(location, PLANNED)
    if top not in ("metrics", "samples"):
        assert len(Store.open(location).snapshot().samples(stored)) == len(stored)
    opened(location, PLAN, say=pytest.fail)


def test_on_a_disk(history, tmp_path, caplog):
    cases = list(damages(history))
    assert len(cases) > 70
    for at, (place, how, files) in enumerate(cases):
        path = tmp_path / str(at)
        for name, content in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
        print(place, how)
        assert_recovers(path, place, how, files, lambda path=path: contents(path), caplog)


def test_on_s3(history, monkeypatch, caplog):
    """A request takes far longer than a file does, so this draws one damage for each folder."""
    cases = list(damages(history))
    random.Random(0).shuffle(cases)
    if not os.environ.get("ROBUSTNESS_TEST_ALL_DAMAGE"):
        cases = {case[0].partition("/")[0]: case for case in cases}.values()
    with served_bucket(monkeypatch) as (bucket, _):
        for place, how, files in cases:
            key = uuid.uuid4().hex
            for name, content in files.items():
                bucket.put_object(Key=f"{key}/{name}", Body=content)

            def read_all(key=key):
                return {o.key: o.get()["Body"].read() for o in bucket.objects.filter(Prefix=key)}

            print(place, how)
            assert_recovers(f"s3://results/{key}", place, how, files, read_all, caplog)
