"""Files that are damaged or missing, and stores that must be left alone."""

import json
import shutil

import pyarrow as pa
import pytest
from store.stores import add, assert_holds, assert_tidy, contents, opened, study

from robustness.errors import InputError
from robustness.store import load_metrics, load_trials
from robustness.store.checkpoints import CheckpointSlot, last_saved, saved_packs
from robustness.store.folder import DamagedFileError, Folder
from robustness.store.publishing import publish
from robustness.store.resuming import check_writable
from robustness.store.upkeep import compact

PLANNED = list(study().trials())


@pytest.fixture
def files(tmp_path):
    """A store with trials 0 to 4 in one part, 5 to 9 in another and the rest unpublished."""
    store = opened(tmp_path)
    add(store, PLANNED[:5])
    part = publish(store)["part"][0]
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
        (["samples"], PLANNED[5:]),
        (["attempt"], PLANNED[:10]),
        (["trials"], PLANNED),
        (["trials", "spare"], PLANNED[10:]),
    ],
)
def test_a_damaged_file_is_named_and_only_its_trials_are_lost(tmp_path, files, kinds, kept):
    for kind in kinds:
        files[kind].write_bytes(files[kind].read_bytes()[:100])
    file, said = files[kinds[0]], []
    if kinds != ["samples"]:
        with pytest.raises(DamagedFileError, match=file.name):
            load_metrics(tmp_path)
    store = opened(tmp_path, say=said.append)
    assert len(said) == 1 and f"{file} is damaged" in said[0]
    assert (tmp_path / "_damaged" / file.relative_to(tmp_path)).stat().st_size == 100
    assert_holds(tmp_path, kept)
    add(store, PLANNED, attempt=1)
    compact(store)
    assert_holds(tmp_path, PLANNED)
    assert_tidy(tmp_path)


def test_no_flipped_bit_changes_what_is_read(tmp_path):
    folder, table = Folder(tmp_path), pa.table({"step": [1, 2, 3], "value": [0.5, 0.25, 0.125]})
    folder.write_table("file.parquet", table)
    whole = (tmp_path / "file.parquet").read_bytes()
    for at in range(len(whole)):
        (tmp_path / "file.parquet").write_bytes(
            whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        )
        if folder.is_damaged("file.parquet"):
            with pytest.raises(DamagedFileError):
                folder.read_table("file.parquet")
        else:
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
        (lambda text: text[:40], "study.json is damaged"),
    ],
)
def test_a_store_that_cannot_be_understood_is_refused_untouched(tmp_path, files, change, message):
    manifest = tmp_path / "study.json"
    manifest.write_text(change(manifest.read_text()))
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
