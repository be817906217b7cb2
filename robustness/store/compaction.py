"""Merging a store's small files, and clearing what was left half written."""

import itertools
import posixpath
import time
from collections import Counter

from robustness.store import parts
from robustness.store.checkpoints import CHECKPOINTS
from robustness.store.copies import SPARE
from robustness.store.folder import Folder
from robustness.store.locking import locked
from robustness.store.publishing import commit, publish
from robustness.store.store import ATTEMPTS, Store, lost_parts

_SMALL_BYTES = 4 * 2**20
_MERGED_BYTES = 16 * 2**20
_MERGE_FROM = 8
# Workers write without the lock, so only an old half-written file is surely abandoned.
_ABANDONED_SECONDS = 3600


def compact(store: Store) -> None:
    """Publish, merge small parts, and delete half-written files."""
    folder = store.folder
    with locked(folder):
        publish(store)
        if groups := _groups(folder, parts.parts_of(store.published(["part"]))):
            commit(folder, parts.copy_parts(folder, store.published(), groups, folder))
            parts.delete(folder, itertools.chain(*groups))
    for directory in ("", "trials", SPARE, ATTEMPTS, CHECKPOINTS, *parts.SCHEMAS):
        for name, written in folder.hidden(directory, ".partial").items():
            if time.time() - written > _ABANDONED_SECONDS:
                folder.delete(posixpath.join(directory, name))


def _groups(folder: Folder, used: list[str]) -> list[list[str]]:
    """The small parts, in groups that are each worth a file."""
    sizes: Counter[str] = Counter()
    lost: set[str] = set()
    for directory in parts.SCHEMAS:
        lost.update(lost_parts(files := folder.files(directory)))
        for name, info in files.items():
            sizes[name.removesuffix(".parquet")] += info.size
    # A lost part keeps its name, under which a backup can bring it back.
    small = [part for part in used if 0 < sizes[part] < _SMALL_BYTES and part not in lost]
    if len(small) < _MERGE_FROM:
        return []
    groups: list[list[str]] = [[]]
    size = 0
    for part in small:
        if size >= _MERGED_BYTES:
            groups.append([])
            size = 0
        groups[-1].append(part)
        size += sizes[part]
    return groups
