"""Files that are damaged or missing, and stores that must be left alone."""

import json
import shutil
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pytest
from store.stores import add, assert_holds, assert_tidy, contents, opened, study

from robustness.errors import InputError
from robustness.store import Store, load_metrics, load_trials
from robustness.store.checkpoints import CheckpointSlot, last_saved, saved_packs
from robustness.store.compaction import compact
from robustness.store.folder import DamagedFileError, Folder
from robustness.store.publishing import publish, record, set_aside
from robustness.store.repair import mending, repair
from robustness.store.resuming import check_writable

PLANNED = list(study().trials())


@pytest.fixture
def files(tmp_path):
    """A store with trials 0 to 4 in one part, 5 to 9 in another and the rest unpublished."""
    store = opened(tmp_path)
    add(store, PLANNED[:5])
    publish(store)
    part = store.published()["part"][0]
    add(store, PLANNED[5:10])
    publish(store)
    add(store, PLANNED[10:])
    return {
        "metrics": tmp_path / f"metrics/{part}.parquet",
        "samples": tmp_path / f"samples/{part}.parquet",
        "attempt": next(tmp_path.glob("_attempts/*")),
        "trials": tmp_path / "trials/trials.parquet",
        "spare": tmp_path / "_spare/trials.parquet",
    }


@pytest.mark.parametrize(
    ("kinds", "kept"),
    [
        (["metrics"], PLANNED[5:]),
        (["samples"], PLANNED),
        (["attempt"], PLANNED[:10]),
        (["trials"], PLANNED),
        (["trials", "spare"], PLANNED[10:]),
    ],
)
def test_a_damaged_file_is_named_and_only_its_trials_are_lost(tmp_path, files, kinds, kept, caplog):
    for kind in kinds:
        files[kind].write_bytes(files[kind].read_bytes()[:100])
    file, said = files[kinds[0]], []
    if kinds == ["trials"]:
        assert_holds(tmp_path, PLANNED)
        assert f"{file} is damaged" in caplog.text
    elif kinds != ["samples"]:
        with pytest.raises(DamagedFileError, match=file.name):
            load_metrics(tmp_path)
    store = opened(tmp_path, say=said.append)
    assert len(said) == len(kinds) and f"{file} is damaged" in said[0]
    assert (tmp_path / "_damaged" / file.relative_to(tmp_path)).stat().st_size == 100
    assert_holds(tmp_path, kept)
    add(store, PLANNED, attempt=1)
    compact(store)
    assert_holds(tmp_path, PLANNED)
    assert_tidy(tmp_path)


def as_released(path):
    """The first release counted no revisions, and kept no spare manifest."""
    folder = Folder(path)
    for name in ("trials/trials.parquet", "_spare/trials.parquet"):
        folder.write_table(name, folder.read_table(name))
    folder.delete("_spare/study.json")
    manifest = json.loads((path / "study.json").read_text())
    manifest.pop("revision", None)
    (path / "study.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("stale", ["trials", "spare"])
@pytest.mark.parametrize("rerun", [[], ["b"]], ids=["fewer-rows", "rows-since-set-aside"])
def test_a_stale_table_is_known_in_a_released_store(tmp_path, files, stale, rerun):
    store = opened(tmp_path) if rerun else Store.open(tmp_path)
    as_released(tmp_path)
    old = files[stale].read_bytes()
    set_aside(store, [], rerun) if rerun else publish(store)
    as_released(tmp_path)
    files[stale].write_bytes(old)
    (said,) = repair(store)
    assert f"{files[stale]} is stale" in said
    assert_holds(tmp_path, PLANNED[:10] if rerun else PLANNED)


def test_what_the_first_release_wrote_last_is_not_taken_for_stale(tmp_path, files):
    spare = (tmp_path / "_spare/study.json").read_bytes()
    opened(tmp_path, study(a="two", b="one"), rerun=["a"])
    as_released(tmp_path)
    (tmp_path / "_spare/study.json").write_bytes(spare)
    assert Store.open(tmp_path).study.optimizers["a"].code == "two"


def test_parts_outlive_the_loss_of_a_table_that_has_no_spare(tmp_path, files):
    compact(opened(tmp_path))
    parts = {file.name: file.read_bytes() for file in tmp_path.glob("metrics/*")}
    for kind in ("trials", "spare"):
        files[kind].unlink()
    with pytest.raises(DamagedFileError, match=r"trials\.parquet is missing"):
        load_trials(tmp_path)
    lost, strays = repair(Store.open(tmp_path))
    assert "has no whole spare" in lost and "No trial accounts for" in strays
    assert {f.name: f.read_bytes() for f in tmp_path.glob("_damaged/metrics/*")} == parts


@pytest.mark.parametrize(
    "plan", [study(cells=2), study(a="two", b="one")], ids=["fewer", "refused"]
)
def test_only_trials_that_will_be_trained_again_lose_their_scores(tmp_path, files, plan):
    whole, said = files["metrics"].read_bytes(), []
    files["metrics"].unlink()
    with suppress(InputError):
        opened(tmp_path, plan, say=said.append)
    kept = PLANNED[2:] if plan == study(cells=2) else PLANNED
    assert f"{len(kept) - 15} trials keep their scores" in said[0]
    files["metrics"].write_bytes(whole)
    assert_holds(tmp_path, kept)


def test_the_repair_command_mends_and_trains_nothing(tmp_path, files, cli):
    files["trials"].unlink()
    files["metrics"].write_bytes(b"")
    status, said = cli("repair", tmp_path)
    assert status == 0 and "spare copy takes its place" in said and "5 trials keep their" in said
    assert len(pd.read_parquet(tmp_path / "trials")) == 20
    assert cli("repair", tmp_path) == (0, "Nothing to mend\n")


@pytest.mark.parametrize("then", ["a backup", "a run"])
def test_curves_that_repair_gave_up_are_missed_aloud_and_can_come_back(
    tmp_path, files, then, caplog, monkeypatch
):
    monkeypatch.setattr("robustness.store.compaction._MERGE_FROM", 2)
    whole, store = files["metrics"].read_bytes(), Store.open(tmp_path)
    files["metrics"].unlink()
    assert repair(store) and not repair(store)
    compact(store)
    assert load_metrics(tmp_path)["trial_id"].nunique() == 15
    assert f"{files['metrics']} is lost" in caplog.text
    if then == "a backup":
        files["metrics"].write_bytes(whole)
    opened(tmp_path)
    assert_holds(tmp_path, PLANNED if then == "a backup" else PLANNED[5:])


def test_the_loss_of_a_stores_only_part_is_not_taken_for_sharing(tmp_path):
    add(store := opened(tmp_path), PLANNED)
    publish(store)
    (tmp_path / f"metrics/{store.published()['part'][0]}.parquet").unlink()
    opened(tmp_path)
    assert load_trials(tmp_path).empty


def test_an_edited_manifest_is_read_with_a_warning(tmp_path, files, caplog):
    manifest = tmp_path / "study.json"
    manifest.write_text(manifest.read_text().replace('"min"', '"max"'))
    (said,) = repair(Store.open(tmp_path))
    assert "edited or damaged" in caplog.text and "edited or damaged" in said
    assert '"min"' in (tmp_path / "_damaged/_spare/study.json").read_text()


def test_a_file_damaged_under_a_run_does_not_stop_it(tmp_path, files):
    store, said = Store.open(tmp_path), []
    files["attempt"].write_bytes(b"")
    mending(store, said.append, lambda: record(store))
    assert len(store.published()) == 10
    assert f"{files['attempt']} is damaged" in said[0]


def test_no_flipped_bit_changes_what_is_read(tmp_path):
    folder, table = Folder(tmp_path), pa.table({"step": [1, 2, 3], "value": [0.5, 0.25, 0.125]})
    folder.write_table("file.parquet", table)
    whole = (tmp_path / "file.parquet").read_bytes()
    for at in range(len(whole)):
        (tmp_path / "file.parquet").write_bytes(
            whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        )
        with suppress(DamagedFileError):
            assert folder.read_table("file.parquet").equals(table)


def test_a_missing_part_never_drops_curves_silently(tmp_path, files):
    files["metrics"].unlink()
    with pytest.raises(DamagedFileError, match=f"{files['metrics'].name} is missing"):
        load_metrics(tmp_path)
    said = []
    opened(tmp_path, say=said.append)
    assert f"{files['metrics']} is missing" in said[0]
    assert_holds(tmp_path, PLANNED[5:])


def test_a_store_shared_without_its_curves_keeps_its_scores(tmp_path, files):
    for name in ("metrics", "samples"):
        shutil.rmtree(tmp_path / name)
    assert load_metrics(tmp_path)["trial_id"].nunique() == 10
    for _ in range(2):
        compact(opened(tmp_path))
        assert len(load_trials(tmp_path)) == 20
        assert load_metrics(tmp_path)["trial_id"].nunique() == 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: json.dumps(json.loads(text) | {"format": 99}), "format 99.*upgrade"),
        (lambda text: text[:40], "study.json is damaged.*no whole spare"),
    ],
)
def test_a_store_that_cannot_be_understood_is_refused_untouched(tmp_path, files, change, message):
    manifest = tmp_path / "study.json"
    manifest.write_text(change(manifest.read_text()))
    if "damaged" in message:
        (tmp_path / "_spare/study.json").unlink()
    before = contents(tmp_path), tmp_path.stat().st_mtime_ns
    for use in (check_writable, load_trials):
        with pytest.raises(InputError, match=message):
            use(tmp_path)
    assert (contents(tmp_path), tmp_path.stat().st_mtime_ns) == before


def test_a_store_whose_mount_is_gone_is_not_made_anew(tmp_path):
    store = opened(tmp_path / "store")
    (tmp_path / "store").rename(tmp_path / "away")
    with pytest.raises(FileNotFoundError):
        add(store, PLANNED)
    assert not (tmp_path / "store").exists()


def test_a_damaged_checkpoint_is_ignored(tmp_path):
    folder = Folder(tmp_path)
    CheckpointSlot(folder, ["one", "two"]).write(b"weights")
    (slot,) = saved_packs(folder)
    assert slot.trial_ids == ["one", "two"] and slot.read() == b"weights"
    assert last_saved(folder, {"one", "two"}) > last_saved(folder, {"three"})
    (file,) = tmp_path.glob("_checkpoints/*.state")
    file.write_bytes(file.read_bytes().replace(b"weights", b"heights"))
    assert slot.read() is None
