"""What only a driver does to a store: start it, publish its tables, set old rows aside."""

import time
from collections.abc import Collection, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from robustness.errors import InputError
from robustness.store.folder import Folder, Location
from robustness.store.schema import TRIALS, Manifest
from robustness.store.store import (
    ATTEMPTS,
    MANIFEST,
    PUBLISHED,
    Store,
    among,
    attempt_metrics,
    attempt_samples,
    with_part,
)
from robustness.study.resolved import Study, digest

PART_BYTES = 128 * 2**20
_OURS = {"trials", "metrics", "samples", ATTEMPTS}


def create(location: Location, study: Study) -> Store:
    """Start a store in a folder that does not hold one."""
    store = Store(Folder(location), Manifest(study=study))
    try:
        if taken := sorted((_OURS | {MANIFEST}) & set(store.folder.names())):
            raise InputError(
                f"--out: {store.folder} already holds {', '.join(taken)}; choose another folder"
            )
        store.save_manifest()
    except OSError as error:
        raise unwritable(store.folder, error) from error
    return store


def unwritable(folder: Folder, error: OSError) -> InputError:
    return InputError(
        f"--out: cannot write to {folder} ({error.strerror or error}); "
        "choose a folder that you may write to"
    )


def publish(store: Store) -> pa.Table:
    """Fold `_attempts` into the published tables, and return the trials.

    Replacing the trials file is the one step that commits. A crash before it leaves the attempts
    to be folded again, into parts of the same names; after it, they lose to the published rows.
    """
    snapshot = store.snapshot()
    if not snapshot.unpublished:
        return snapshot.trials
    tables = [snapshot.trials.filter(~among("part", snapshot.unpublished))]
    for names in _batches(snapshot.unpublished):
        rows = pa.concat_tables(snapshot.unpublished[name] for name in names)
        part = digest(*names)
        write_part(store.folder, "metrics", part, attempt_metrics(rows))
        write_part(store.folder, "samples", part, attempt_samples(rows))
        tables.append(with_part(rows.select(TRIALS.names), part))
    trials = pa.concat_tables(tables)
    store.folder.write_table(PUBLISHED, trials)
    for name in snapshot.unpublished:
        store.folder.delete(f"{ATTEMPTS}/{name}")
    return trials


def _batches(attempts: dict[str, pa.Table]) -> Iterator[list[str]]:
    """Names of attempts that together make a part small enough to read whole."""
    names: list[str] = []
    size = 0
    for name, attempt in attempts.items():
        if names and size + attempt.nbytes > PART_BYTES:
            yield names
            names, size = [], 0
        names.append(name)
        size += attempt.nbytes
    yield names


def write_part(folder: Folder, directory: str, part: str, table: pa.Table) -> None:
    if len(table):
        folder.write_table(f"{directory}/{part}.parquet", table)


def set_aside(store: Store, tasks: Collection[str], optimizers: Collection[str]) -> str | None:
    """Move these labels' rows into a store of their own inside this one, and name its folder."""
    trials = publish(store)
    leaving = among("task", tasks) | among("optimizer", optimizers)
    old = trials.filter(leaving)
    if not len(old):
        return None
    aside = f"_set_aside/{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{time.time_ns() % 10**6}"
    folder = store.folder
    gone = among("trial_id", old["trial_id"])
    files = list(part_files(folder, pc.unique(old["part"]).to_pylist()))
    for name in files:
        folder.write_table(f"{aside}/{name}", folder.read_table(name, filters=gone))
    folder.write_table(f"{aside}/{PUBLISHED}", old)
    unplanned = store.study.model_copy(update={"blocks": [], "searches": []})
    manifest = store.manifest.model_copy(update={"study": unplanned})
    folder.write(f"{aside}/{MANIFEST}", manifest.model_dump_json(indent=1).encode())
    folder.write_table(PUBLISHED, trials.filter(~leaving))
    for name in files:
        folder.write_table(name, folder.read_table(name, filters=~gone))
    return f"{folder}/{aside}"


def part_files(folder: Folder, parts: Iterable[str]) -> Iterator[str]:
    for part in parts:
        for directory in ("metrics", "samples"):
            if folder.exists(name := f"{directory}/{part}.parquet"):
                yield name
