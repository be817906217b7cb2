"""Keeping a store in order between runs: damaged files out, small files merged."""

import time

import pyarrow as pa
import pyarrow.compute as pc

from robustness.store.folder import DamagedFileError, Folder
from robustness.store.publishing import part_files, publish, write_part
from robustness.store.schema import METRICS, SAMPLES, TRIALS
from robustness.store.store import ATTEMPTS, PUBLISHED, Store, among
from robustness.study.resolved import digest

_SCHEMAS = {"metrics": METRICS, "samples": SAMPLES}
_SMALL_BYTES = 4 * 2**20
_MERGED_BYTES = 16 * 2**20
_MERGE_FROM = 8
# Another run may have written a part that it is about to publish.
_ORPHAN_SECONDS = 3600


def repair(store: Store) -> list[str]:
    """Move damaged files to `_damaged` and forget their trials. Returns the files' names."""
    folder = store.folder
    names = [PUBLISHED]
    names += [f"{d}/{name}" for d in (ATTEMPTS, *_SCHEMAS) for name in folder.names(d)]
    damaged = [name for name in names if _is_damaged(folder, name)]
    lost = {name.partition("/")[2].removesuffix(".parquet") for name in damaged}
    if lost and PUBLISHED not in damaged and folder.exists(PUBLISHED):
        folder.write_table(PUBLISHED, folder.read_table(PUBLISHED).filter(~among("part", lost)))
    # Parts that nothing refers to any more would repeat the rows of the trials' next attempt.
    if PUBLISHED in damaged:
        unused = [name for name in names if name.partition("/")[0] in _SCHEMAS]
    else:
        unused = list(part_files(folder, lost))
    for name in dict.fromkeys(damaged + unused):
        folder.write(f"_damaged/{name}", folder.read(name))
        folder.delete(name)
    if PUBLISHED in damaged:
        folder.write_table(PUBLISHED, TRIALS.empty_table())
    return damaged


def _is_damaged(folder: Folder, name: str) -> bool:
    try:
        folder.read_table(name)
    except FileNotFoundError:
        return False
    except DamagedFileError:
        return True
    return False


def compact(store: Store) -> None:
    """Merge small parts, and delete those that a crash left with no trial."""
    folder = store.folder
    trials = publish(store)
    used = set(pc.unique(trials["part"]).to_pylist())
    sizes = dict.fromkeys(sorted(used), 0)
    for directory in _SCHEMAS:
        for name, info in folder.files(directory).items():
            if (part := name.removesuffix(".parquet")) in used:
                sizes[part] += info.size
            elif _is_ours(part) and time.time() - info.mtime.timestamp() > _ORPHAN_SECONDS:
                folder.delete(f"{directory}/{name}")
    small = [part for part, size in sizes.items() if 0 < size < _SMALL_BYTES]
    if len(small) < _MERGE_FROM:
        return
    groups: list[list[str]] = [[]]
    for part in small:
        if sum(sizes[member] for member in groups[-1]) >= _MERGED_BYTES:
            groups.append([])
        groups[-1].append(part)

    snapshot = store.snapshot()
    renamed: dict[str, str] = {}
    for parts in groups:
        ids = snapshot.trials.filter(among("part", parts))["trial_id"].to_pylist()
        merged = digest(*parts)
        for directory, schema in _SCHEMAS.items():
            tables = snapshot.published(directory, ids)
            write_part(folder, directory, merged, pa.concat_tables([schema.empty_table(), *tables]))
        renamed |= dict.fromkeys(parts, merged)
    # Read again, to keep what another run has published in the meantime.
    trials = folder.read_table(PUBLISHED)
    column = pa.array([renamed.get(part, part) for part in trials["part"].to_pylist()], pa.string())
    folder.write_table(PUBLISHED, trials.set_column(TRIALS.get_field_index("part"), "part", column))
    for name in list(part_files(folder, small)):
        folder.delete(name)


def _is_ours(part: str) -> bool:
    return len(part) == len(digest()) and set(part) <= set("0123456789abcdef")
