"""Parts: the files of `metrics` and `samples`. None is ever changed, and no name is used twice."""

import re
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from robustness.store.folder import Folder
from robustness.store.schema import METRICS, SAMPLES, TRIALS
from robustness.store.store import Snapshot, among
from robustness.store.turns import turn_at

SCHEMAS = {"metrics": METRICS, "samples": SAMPLES}
_NAME = re.compile(r"[0-9a-f]{24}\.parquet")


def write_part(folder: Folder, metrics: pa.Table, samples: pa.Table) -> str | None:
    """The new part's name, or None if there is nothing to keep. Each part has a metrics file."""
    if not len(metrics) and not len(samples):
        return None
    part = uuid.uuid4().hex[:24]
    folder.write_table(f"metrics/{part}.parquet", metrics)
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
    column = pa.array([renamed.get(part, part) for part in rows["part"].to_pylist()], pa.string())
    return rows.set_column(TRIALS.get_field_index("part"), "part", column)


def parts_of(rows: pa.Table) -> list[str]:
    return sorted(pc.unique(rows["part"]).drop_null().to_pylist())


def unused_files(folder: Folder, trials: pa.Table) -> Iterator[str]:
    used = {f"{part}.parquet" for part in parts_of(trials)}
    for directory in SCHEMAS:
        for name in folder.names(directory):
            if _NAME.fullmatch(name) and name not in used:
                yield f"{directory}/{name}"


def delete_unused(folder: Folder, trials: pa.Table) -> None:
    """`trials` is the table that was published, or read, in this same turn."""
    with turn_at(folder) as turn:
        for name in list(unused_files(folder, trials)):
            turn.check()
            folder.delete(name)
