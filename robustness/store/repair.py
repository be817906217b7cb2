"""Mending a store whose files are missing, damaged or stale.

A file is deleted only if all that it holds is read from another. Any other moves to `_damaged`.
"""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from robustness.errors import RunError
from robustness.store import copies, parts
from robustness.store.checkpoints import broken_checkpoints
from robustness.store.checksum import with_checksum
from robustness.store.copies import DAMAGED, MISSING
from robustness.store.folder import DamagedFileError, Folder, Location, footer_notes
from robustness.store.locking import locked
from robustness.store.plan import is_planned
from robustness.store.publishing import commit, publish
from robustness.store.schema import TRIALS
from robustness.store.store import (
    ATTEMPTS,
    HOLDS,
    LEFT_OUT,
    LOST,
    WHEREABOUTS,
    Snapshot,
    Store,
    among,
    attempt_names,
    lost_parts,
)
from robustness.study.resolved import Study

Answer = TypeVar("Answer")

KEPT = "_damaged"


def repair(store: Store, retraining: Study | None = None) -> list[str]:
    """Returns what to tell the user.

    Trials that have lost their curves keep their scores, unless they are in the plan of
    `retraining`: those are forgotten, so that a run trains them again.
    """
    folder = store.folder
    with locked(folder):
        notes = [*_mend_manifest(folder), *_mend_trials(folder)]
        for name in attempt_names(folder):
            if _notes(folder, path := f"{ATTEMPTS}/{name}") is None:
                _move_away(folder, path)
                notes.append(f"{folder}/{path} is damaged; a run will train its trials again")
        for path in list(broken_checkpoints(folder)):
            _move_away(folder, path)
            notes.append(f"{folder}/{path} is of a damaged checkpoint; its pack starts over")
        # Before new attempts are published, which would lose to rows that are then forgotten.
        notes += _mend_parts(store, retraining)
        publish(store)
        return notes + _clear_unused(folder, store.published(WHEREABOUTS))


def repair_at(location: Location) -> list[str]:
    store = Store.open(location)
    try:
        return repair(store)
    except OSError as error:
        raise RunError(f"could not mend {store.folder}: {error}") from error


def mending(store: Store, say: Callable[[str], None], action: Callable[[], Answer]) -> Answer:
    """For a run, under which a file may be damaged at any time."""
    try:
        return action()
    except DamagedFileError:
        for note in repair(store):
            say(note)
        return action()


def _keep(folder: Folder, name: str, content: bytes | pa.Buffer) -> None:
    is_taken = folder.exists(kept := f"{KEPT}/{name}")
    folder.write(f"{kept}.{time.time_ns()}" if is_taken else kept, content)


def _move_away(folder: Folder, name: str) -> None:
    with locked(folder) as lock:
        _keep(folder, name, folder.read(name))
        lock.check()
        folder.delete(name)


def _notes(folder: Folder, name: str) -> dict[bytes, bytes] | None:
    """None if the file is damaged."""
    try:
        return footer_notes(folder.read(name))
    except ValueError:
        return None


def _restored(newest: copies.Newest) -> Iterator[str]:
    """Put the whole copy in the other's place."""
    folder = newest.folder
    for copy, fault in newest.faults.items():
        if fault != MISSING:
            _keep(folder, copy, folder.read(copy))
        if newest.content is None:
            continue
        with locked(folder) as lock:
            lock.check()
            lock.seen.clear()
            folder.write(copy, newest.content)
        if copy == newest.name:
            yield f"{newest.says(copy)}; its spare copy takes its place"
        # The first release kept no spare of some files.
        elif fault != MISSING or newest.revision:
            yield f"{newest.says(copy)}; it is copied anew from {newest.name}"


def _mend_manifest(folder: Folder) -> Iterator[str]:
    Store.of(newest := copies.manifest(folder))
    return _restored(newest)


def _mend_trials(folder: Folder) -> Iterator[str]:
    newest = copies.trials(folder)
    yield from _restored(newest)
    if newest.content is None and (folder.names("metrics") or not newest.is_absent):
        commit(folder, TRIALS.empty_table())
        # A driver that died in its first commit has left attempts, and lost nothing.
        if not (newest.is_absent and folder.names(ATTEMPTS)):
            said = newest.says(newest.name)
            yield f"{said}, and has no whole spare copy; a run will train its trials again"


def _mend_parts(store: Store, retraining: Study | None) -> list[str]:
    folder = store.folder
    if copies.trials(folder).content is None:
        return []
    used = parts.parts_of(store.published(["part"]))
    # A store may be shared with its trials table alone.
    is_bare = not folder.names("metrics") and (len(used) > 1 or not folder.exists("metrics"))
    faults = dict(_faults(folder, used))
    marks = {
        (kind, part): f"{kind}/{name}"
        for kind in parts.SCHEMAS
        for part, name in lost_parts(folder.names(kind)).items()
    }
    for (kind, part), mark in marks.items():
        if part not in used or folder.exists(f"{kind}/{part}.parquet"):
            folder.delete(mark)
    marks = {key: mark for key, mark in marks.items() if faults.get(key) == MISSING}
    if not faults:
        return []
    trials, notes = store.published(), []
    wanted = [key for key in faults if not (is_bare or marks.get(key, "").endswith(LEFT_OUT))]
    lost = trials.filter(among("part", [part for kind, part in wanted if kind == "metrics"]))
    forgotten = lost.filter(is_planned(retraining, lost)) if retraining else lost[:0]
    if len(forgotten):
        _keep(folder, "trials/forgotten.parquet", with_checksum(forgotten))
        commit(folder, trials.filter(~among("trial_id", forgotten["trial_id"])))
    for (kind, part), fault in faults.items():
        if fault == DAMAGED:
            _move_away(folder, f"{kind}/{part}.parquet")
        count, again = (len(t.filter(pc.field("part") == part)) for t in (trials, forgotten))
        outcomes = [f"{again:,} trials will be trained again"] if again else []
        if again < count:
            outcomes.append(f"{count - again:,} trials keep their scores, but no {HOLDS[kind]}")
            folder.write(
                marks.get((kind, part), f"{kind}/_{part}{LEFT_OUT if is_bare else LOST}"), b""
            )
        elif (
            folder.exists(samples := f"samples/{part}.parquet") and ("samples", part) not in faults
        ):
            _move_away(folder, samples)
        if again or (kind, part) not in marks:
            notes.append(f"{folder}/{kind}/{part}.parquet is {fault}; {', and '.join(outcomes)}")
    if is_bare:
        return [f"{folder}/metrics is missing; its trials keep their scores, but no curves"]
    return notes


def _faults(folder: Folder, used: list[str]) -> Iterator[tuple[tuple[str, str], str]]:
    """For each (directory, part) that is not whole, how."""
    present = {kind: set(folder.names(kind)) for kind in parts.SCHEMAS}
    for part in used:
        is_expected = True
        for kind in parts.SCHEMAS:
            notes = None
            if (name := f"{part}.parquet") not in present[kind]:
                yield from [((kind, part), MISSING)] if is_expected else []
            elif (notes := _notes(folder, f"{kind}/{name}")) is None:
                yield (kind, part), DAMAGED
            is_expected = parts.HAS_SAMPLES.encode() in (notes or {})


def _clear_unused(folder: Folder, trials: pa.Table) -> list[str]:
    """Parts that no trial names. A driver that died leaves some, and so does a lost table."""
    strays = []
    for name in list(parts.unused_files(folder, trials)):
        if _is_read_elsewhere(Snapshot(folder, trials, {}), name):
            with locked(folder) as lock:
                lock.check()
                folder.delete(name)
        else:
            _move_away(folder, name)
            strays.append(name)
    if not strays:
        return []
    more = f" and {len(strays) - 1:,} more" if len(strays) > 1 else ""
    return [f"No trial accounts for {folder}/{strays[0]}{more}; moved to {folder}/{KEPT}"]


def _is_read_elsewhere(snapshot: Snapshot, name: str) -> bool:
    def ids(table: pa.Table) -> set[str]:
        return set(pc.unique(table["trial_id"]).to_pylist())

    try:
        held = ids(snapshot.folder.read_table(name, columns=["trial_id"]))
    except DamagedFileError:
        return False
    return held == set().union(*map(ids, snapshot.published(name.partition("/")[0], held)))
