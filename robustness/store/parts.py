"""Parts: the files of `metrics` and `samples`. None is ever changed, and no name is used twice."""

import itertools
import re
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from robustness.store.folder import Folder
from robustness.store.locking import locked
from robustness.store.schema import METRICS, SAMPLES, TRIALS
from robustness.store.store import Snapshot, among

SCHEMAS = {"metrics": METRICS, "samples": SAMPLES}
HAS_SAMPLES = "robustness_has_samples"
"""Noted in the footer of a part's metrics, so that the loss of its samples is known."""
_NAME = re.compile(r"[0-9a-f]{24}\.parquet")


def write_part(folder: Folder, metrics: pa.Table, samples: pa.Table) -> str | None:
    """The new part's name, or None if there is nothing to keep. Each part has a metrics file."""
    if not len(metrics) and not len(samples):
        return None
    part = uuid.uuid4().hex[:24]
    notes = {HAS_SAMPLES: ""} if len(samples) else {}
    folder.write_table(f"metrics/{part}.parquet", metrics, **notes)
    if len(samples):
        folder.write_table(f"samples/{part}.parquet", samples)
    return part


def copy_parts(
    source: Folder, rows: pa.Table, groups: Sequence[Collection[str]], target: Folder
) -> pa.Table:
    """Make one new part of what each group of parts holds for `rows`, and point them at it."""
    renamed: dict[str, str | None] = {}
    for parts in groups:
        members = Snapshot(source, rows.filter(among("part", parts)), {})
        tables = [
            pa.concat_tables([schema.empty_table(), *members.published(directory, None)])
            for directory, schema in SCHEMAS.items()
        ]
        renamed |= dict.fromkeys(parts, write_part(target, *tables))
    return repointed(rows, renamed)


def repointed(rows: pa.Table, renamed: Mapping[str, str | None]) -> pa.Table:
    old = pc.unique(rows["part"])
    new = pa.array([renamed.get(part, part) for part in old.to_pylist()], pa.string())
    column = new.take(pc.index_in(rows["part"], old))
    return rows.set_column(TRIALS.get_field_index("part"), "part", column)


def parts_of(rows: pa.Table) -> list[str]:
    return sorted(pc.unique(rows["part"]).drop_null().to_pylist())


def unused_files(folder: Folder, trials: pa.Table) -> Iterator[str]:
    used = {f"{part}.parquet" for part in parts_of(trials)}
    for directory in SCHEMAS:
        for name in folder.names(directory):
            if _NAME.fullmatch(name) and name not in used:
                yield f"{directory}/{name}"


def delete(folder: Folder, parts: Iterable[str]) -> None:
    """For parts that were copied, and whose copies were committed, under this same lock."""
    with locked(folder) as lock:
        for part, directory in itertools.product(parts, SCHEMAS):
            lock.check()
            folder.delete(f"{directory}/{part}.parquet")
