"""Keeping a store in order between runs: damaged files out, small files merged."""

import time
from collections import Counter

import pyarrow as pa

from robustness.store import parts
from robustness.store.checkpoints import CHECKPOINTS
from robustness.store.folder import DamagedFileError, Folder
from robustness.store.publishing import SPARE, commit, publish
from robustness.store.schema import TRIALS
from robustness.store.store import ATTEMPTS, PUBLISHED, Store, among
from robustness.store.turns import turn_at

_SMALL_BYTES = 4 * 2**20
_MERGED_BYTES = 16 * 2**20
_MERGE_FROM = 8
# Workers write out of turn, so only an old half-written file is surely abandoned.
_ABANDONED_SECONDS = 3600


def repair(store: Store) -> list[str]:
    """Move damaged files to `_damaged` and forget their trials. Returns what to tell the user."""
    folder = store.folder
    with turn_at(folder):
        trials, notes = _trials_table(folder)
        names = [f"{d}/{name}" for d in (ATTEMPTS, *parts.SCHEMAS) for name in folder.names(d)]
        damaged = [name for name in names if name.endswith(".parquet") and folder.is_damaged(name)]
        lost = dict.fromkeys(damaged, "damaged")
        expected = [f"metrics/{part}.parquet" for part in parts.parts_of(trials)]
        kept = trials
        if folder.names("metrics"):
            lost |= dict.fromkeys(sorted(set(expected) - set(names)), "missing")
        else:
            # The store was shared with its trials table alone, and its scores still stand.
            kept = parts.repointed(trials, dict.fromkeys(parts.parts_of(trials)))
        gone = {name.partition("/")[2].removesuffix(".parquet") for name in lost}
        kept = kept.filter(~among("part", gone))
        if notes or parts.parts_of(kept) != parts.parts_of(trials):
            commit(folder, kept)
        for name in damaged:
            _keep_damaged(folder, name)
            folder.delete(name)
        parts.delete_unused(folder, kept)
    return notes + [
        f"{folder}/{name} is {how}; its trials will be run again" for name, how in lost.items()
    ]


def _trials_table(folder: Folder) -> tuple[pa.Table, list[str]]:
    try:
        return folder.read_table(PUBLISHED), []
    except FileNotFoundError:
        return TRIALS.empty_table(), []
    except DamagedFileError:
        _keep_damaged(folder, PUBLISHED)
    said = f"{folder}/{PUBLISHED} is damaged"
    try:
        return folder.read_table(SPARE), [f"{said}; its spare copy takes its place"]
    except (FileNotFoundError, DamagedFileError):
        return TRIALS.empty_table(), [f"{said}; its trials will be run again"]


def _keep_damaged(folder: Folder, name: str) -> None:
    folder.write(f"_damaged/{name}", folder.read(name))


def compact(store: Store) -> pa.Table:
    """Publish, merge small parts, and delete what a crash left behind. Returns the trials."""
    folder = store.folder
    with turn_at(folder):
        trials = publish(store)
        if groups := _groups(folder, parts.parts_of(trials)):
            trials = parts.copy_parts(folder, trials, groups, folder)
            commit(folder, trials)
        parts.delete_unused(folder, trials)
    for directory in ("trials", ATTEMPTS, CHECKPOINTS, *parts.SCHEMAS):
        for name, written in folder.hidden(directory, ".partial").items():
            if time.time() - written > _ABANDONED_SECONDS:
                folder.delete(f"{directory}/{name}")
    return trials


def _groups(folder: Folder, used: list[str]) -> list[list[str]]:
    """The small parts, in groups that are each worth a file."""
    sizes: Counter[str] = Counter()
    for directory in parts.SCHEMAS:
        for name, info in folder.files(directory).items():
            sizes[name.removesuffix(".parquet")] += info.size
    small = [part for part in used if 0 < sizes[part] < _SMALL_BYTES]
    if len(small) < _MERGE_FROM:
        return []
    groups: list[list[str]] = [[]]
    for part in small:
        if sum(sizes[member] for member in groups[-1]) >= _MERGED_BYTES:
            groups.append([])
        groups[-1].append(part)
    return groups
