"""Reading a store, and adding a pack's results to it."""

import json
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from robustness.errors import InputError, RunError
from robustness.store.folder import DamagedFileError, Folder, Location
from robustness.store.schema import (
    FORMAT,
    METRICS,
    SAMPLES,
    TRIALS,
    Manifest,
    attempt_table,
)
from robustness.study.resolved import Result, Study, Trial

MANIFEST = "study.json"
PUBLISHED = "trials/trials.parquet"
ATTEMPTS = "_attempts"
EVERY_ROW = pc.scalar(True)
_WHEREABOUTS = ["trial_id", "seconds", "part"]


def among(column: str, values: Collection[str] | pa.ChunkedArray) -> pc.Expression:
    if isinstance(values, pa.ChunkedArray):
        # `isin` takes an empty chunked array for one of nulls.
        return pc.field(column).isin(values.combine_chunks())
    return pc.field(column).isin(pa.array(list(values), pa.string()))


@dataclass(frozen=True)
class Snapshot:
    """One attempt for each trial, as the store stood at one moment."""

    folder: Folder
    trials: pa.Table
    unpublished: dict[str, pa.Table]
    """For each file in `_attempts`, its rows that are in `trials` and in no published file."""

    def metrics(
        self, names: Collection[str] | None = None, trial_ids: Collection[str] | None = None
    ) -> Iterator[pa.Table]:
        """The metrics, a file at a time. All of one trial's rows come in the same table."""
        wanted = EVERY_ROW if names is None else among("metric", names)
        yield from self.published("metrics", trial_ids, wanted)
        for attempt in self._attempts(trial_ids):
            yield attempt_metrics(attempt).filter(wanted)

    def samples(self, trial_ids: Collection[str]) -> dict[str, bytes]:
        """The PNG sample sheets of those among these trials that have one."""
        tables = [
            *self.published("samples", trial_ids),
            *map(attempt_samples, self._attempts(trial_ids)),
        ]
        return {row["trial_id"]: row["png"] for table in tables for row in table.to_pylist()}

    def _attempts(self, trial_ids: Collection[str] | None) -> Iterator[pa.Table]:
        wanted = EVERY_ROW if trial_ids is None else among("trial_id", trial_ids)
        return (attempt.filter(wanted) for attempt in self.unpublished.values())

    def published(
        self, directory: str, trial_ids: Collection[str] | None, wanted: pc.Expression = EVERY_ROW
    ) -> Iterator[pa.Table]:
        """The rows of these trials in the files of `metrics` or `samples`."""
        rows = self.trials.select(_WHEREABOUTS)
        rows = rows.filter(pc.field("part").is_valid() & ~among("part", self.unpublished))
        if trial_ids is not None:
            rows = rows.filter(among("trial_id", trial_ids))
        while len(rows):
            present, absent = set(self.folder.names(directory)), []
            parts = rows.group_by("part", use_threads=False).aggregate([("trial_id", "list")])
            for part, ids in zip(parts["part"].to_pylist(), parts["trial_id_list"], strict=True):
                name, owned = f"{part}.parquet", pc.field("trial_id").isin(ids.values)
                try:
                    if name not in present:
                        raise FileNotFoundError
                    yield self.folder.read_table(f"{directory}/{name}", filters=owned & wanted)
                except FileNotFoundError:
                    absent.append(part)
            # Not every part has samples, and a store may be shared with its trials table alone.
            required = directory == "metrics" and bool(present)
            rows = self._followed(rows.filter(among("part", absent)), required)

    def _followed(self, rows: pa.Table, required: bool) -> pa.Table:
        """Those of these rows, whose files are gone, that a run has since moved to other parts."""
        if not len(rows):
            return rows
        now = self.folder.read_table(PUBLISHED, columns=_WHEREABOUTS)
        now = now.take(pc.index_in(rows["trial_id"], now["trial_id"].combine_chunks()))
        # Another attempt at a trial may have other curves. Its time tells it apart.
        if not now.drop_columns("part").equals(rows.drop_columns("part")):
            raise RunError(f"a run set rows of {self.folder} aside while it was read; try again")
        stayed = pc.equal(now["part"], rows["part"])
        if required and (missing := rows["part"].filter(stayed).to_pylist()):
            raise DamagedFileError(
                f"{self.folder}/metrics/{missing[0]}.parquet is missing. "
                "`robustness run` mends the store"
            )
        return now.filter(pc.invert(stayed))


def attempt_metrics(attempt: pa.Table) -> pa.Table:
    points = attempt["points"].combine_chunks()
    ids = attempt["trial_id"].take(points.value_parent_indices())
    return pa.table([ids, *points.flatten().flatten()], schema=METRICS)


def attempt_samples(attempt: pa.Table) -> pa.Table:
    return attempt.select(SAMPLES.names).drop_null()


def _one_attempt_each(rows: pa.Table) -> pa.Table:
    """Each trial's first result or, if it has none, its latest failure."""
    failed = pc.field("status") == "failed"
    ranked = pa.concat_tables([rows.filter(~failed), rows.filter(failed)[::-1]])
    return ranked.filter(pa.array(~ranked["trial_id"].to_pandas().duplicated(), pa.bool_()))


class Store:
    """An open store. Opening changes nothing in it."""

    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self.folder = folder
        self.manifest = manifest

    @property
    def study(self) -> Study:
        return self.manifest.study

    @classmethod
    def open(cls, location: Location) -> "Store":
        folder = Folder(location)
        try:
            return cls.of(folder, folder.read(MANIFEST))
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(
                f"{folder} is not a store: it has no {MANIFEST}. "
                "Name the folder that was given to --out"
            ) from None
        except OSError as error:
            raise InputError(f"cannot read {folder}: {error}") from error

    @classmethod
    def of(cls, folder: Folder, manifest: pa.Buffer) -> "Store":
        try:
            content = json.loads(manifest.to_pybytes())
            if content["format"] > FORMAT:
                raise InputError(
                    f"{folder} is a store of format {content['format']}, and this release reads "
                    f"formats up to {FORMAT}; upgrade minimax-robustness"
                )
            return cls(folder, Manifest.model_validate(content))
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, ValidationError) as error:
            raise InputError(f"{folder}/{MANIFEST} is damaged: {error}") from error

    def save_manifest(self) -> None:
        self.folder.write(MANIFEST, self.manifest.model_dump_json(indent=1).encode())

    def add(self, trials: Sequence[Trial], results: Sequence[Result]) -> None:
        """Write results as one new, immutable file. Any number of writers may do so at once."""
        name = f"{ATTEMPTS}/{time.time_ns():020d}-{uuid.uuid4().hex[:12]}.parquet"
        self.folder.write_table(name, attempt_table(self.study, trials, results))

    def snapshot(self, skip_damaged: bool = False) -> Snapshot:
        skipped = (FileNotFoundError, DamagedFileError) if skip_damaged else (FileNotFoundError,)
        labelled = among("task", self.study.tasks) & among("optimizer", self.study.optimizers)
        # Attempts are deleted only after they are published, so reading them first misses none.
        attempts = {}
        for name in self.folder.names(ATTEMPTS):
            if not name.endswith(".parquet"):
                continue
            try:
                attempt = self.folder.read_table(f"{ATTEMPTS}/{name}")
            except skipped:
                continue
            # A label that is unknown here is that of another run, which will add it.
            if len(attempt.filter(labelled)):
                attempts[name] = with_part(self._current(attempt), name)
        try:
            published = self.folder.read_table(PUBLISHED)
        except skipped:
            published = TRIALS.empty_table()
        if not attempts:
            return Snapshot(self.folder, published, {})
        tables = [published, *(attempt.select(TRIALS.names) for attempt in attempts.values())]
        trials = _one_attempt_each(pa.concat_tables(tables))
        fresh = trials.select(["trial_id", "part"]).filter(among("part", attempts))
        unpublished = {
            name: attempt.filter(
                among("trial_id", fresh.filter(pc.field("part") == name)["trial_id"])
            )
            for name, attempt in attempts.items()
        }
        return Snapshot(self.folder, trials, unpublished)

    def _current(self, attempt: pa.Table) -> pa.Table:
        """Leave out rows that a worker wrote late, for code or settings since set aside."""
        study = self.study
        lineages = [study.lineage(t, o) for t in study.tasks for o in study.optimizers]
        return attempt.filter(among("lineage", lineages))


def with_part(table: pa.Table, part: str | None) -> pa.Table:
    index = table.schema.get_field_index("part")
    return table.set_column(index, "part", pa.repeat(pa.scalar(part, pa.string()), len(table)))


def load_trials(location: Location) -> pd.DataFrame:
    """A row for each trial in a store, including those that are not yet published."""
    return Store.open(location).snapshot().trials.to_pandas()


def load_metrics(
    location: Location,
    metrics: Collection[str] | None = None,
    trial_ids: Collection[str] | None = None,
) -> pd.DataFrame:
    """Every evaluation (trial_id, step, metric, value) of the attempts in `load_trials`."""
    tables = Store.open(location).snapshot().metrics(metrics, trial_ids)
    return pa.concat_tables([METRICS.empty_table(), *tables]).to_pandas()
