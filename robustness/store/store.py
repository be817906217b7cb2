"""Reading a store, and adding a pack's results to it."""

import itertools
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from robustness.errors import InputError, RunError
from robustness.store import copies
from robustness.store.copies import MANIFEST, PUBLISHED
from robustness.store.folder import MEND, DamagedFileError, Folder, Location, parsed
from robustness.store.schema import (
    ATTEMPT,
    FORMAT,
    METRICS,
    SAMPLES,
    SINCE_FORMAT_1,
    TRIALS,
    Manifest,
    attempt_table,
)
from robustness.study.resolved import CONFIRM, Result, Study, Trial

ATTEMPTS = "_attempts"
HOLDS = {"metrics": "curves", "samples": "sample sheets"}
# An empty `_PART.lost` marks a part that is known to be gone; `.left-out` one not to train again.
LOST, LEFT_OUT = ".lost", ".left-out"
EVERY_ROW = pc.scalar(True)
FINISHED = pc.field("status") != "failed"
FRESH = pc.field("sampler").isin([CONFIRM])
WHEREABOUTS = ["trial_id", "seconds", "part"]


def lost_parts(names: Collection[str]) -> dict[str, str]:
    """Of the names in `metrics` or `samples`: each part that is marked as gone, and its mark."""
    return {name[1:].partition(".")[0]: name for name in names if name.endswith((LOST, LEFT_OUT))}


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
    """For each file in `_attempts`, its rows that are in no published file. They end `trials`."""

    def split_fresh(self) -> tuple["Snapshot", pa.Table]:
        """Without the trials on fresh seeds, which belong to no grid; and their rows."""
        if pc.index(self.trials["sampler"], CONFIRM).as_py() < 0:
            return self, TRIALS.empty_table()
        unpublished = {name: rows.filter(~FRESH) for name, rows in self.unpublished.items()}
        rest = Snapshot(self.folder, self.trials.filter(~FRESH), unpublished)
        return rest, self.trials.filter(FRESH)

    def metrics(
        self, names: Collection[str] | None = None, trial_ids: Collection[str] | None = None
    ) -> Iterator[pa.Table]:
        """The metrics, a file at a time. All of one trial's rows come in the same table."""
        wanted = EVERY_ROW if names is None else among("metric", names)
        yield from self.published("metrics", trial_ids, wanted)
        for attempt in self._attempts(trial_ids):
            yield attempt_metrics(attempt).filter(wanted)

    def coded_metrics(
        self, names: Collection[str], trial_ids: Collection[str] | None
    ) -> Iterator[tuple[str, pa.RecordBatch]]:
        """`metrics`, one name at a time, with the ids as a dictionary: several times as quick."""

        def read(path: str, owned: pa.Array) -> pa.Table:
            table = self.folder.read_table(path, read_dictionary=["trial_id", "metric"])
            held = pa.chunked_array(
                [ids.dictionary for ids in table["trial_id"].chunks], pa.string()
            )
            is_all_owned = pc.all(pc.is_in(held, owned)).as_py()
            return table if is_all_owned else table.filter(pc.field("trial_id").isin(owned))

        attempts = map(attempt_metrics, self._attempts(trial_ids))
        for table in itertools.chain(self._parts("metrics", trial_ids, read), attempts):
            metrics = table["metric"].dictionary_encode().combine_chunks()
            for name in names:
                if (code := metrics.dictionary.index(name).as_py()) >= 0:
                    own = table.drop_columns("metric").filter(pc.equal(metrics.indices, code))
                    own = own.set_column(0, "trial_id", own["trial_id"].dictionary_encode())
                    yield from ((name, batch) for batch in own.combine_chunks().to_batches())

    def samples(self, trial_ids: Collection[str]) -> dict[str, bytes]:
        """The PNG sample sheets of those among these trials that have one."""
        tables = [
            *self.published("samples", trial_ids),
            *map(attempt_samples, self._attempts(trial_ids)),
        ]
        return {row["trial_id"]: row["png"] for table in tables for row in table.to_pylist()}

    def slim(self) -> "Snapshot":
        """With only those columns of `trials` that lead to metrics and samples."""
        return replace(self, trials=self.trials.select(WHEREABOUTS))

    def _attempts(self, trial_ids: Collection[str] | None) -> Iterator[pa.Table]:
        wanted = EVERY_ROW if trial_ids is None else among("trial_id", trial_ids)
        return (attempt.filter(wanted) for attempt in self.unpublished.values())

    def published(
        self, directory: str, trial_ids: Collection[str] | None, wanted: pc.Expression = EVERY_ROW
    ) -> Iterator[pa.Table]:
        """The rows of these trials in the files of `metrics` or `samples`."""

        def read(path: str, owned: pa.Array) -> pa.Table:
            return self.folder.read_table(path, filters=pc.field("trial_id").isin(owned) & wanted)

        return self._parts(directory, trial_ids, read)

    def _parts(
        self,
        directory: str,
        trial_ids: Collection[str] | None,
        read: Callable[[str, pa.Array], pa.Table],
    ) -> Iterator[pa.Table]:
        """`read` gets each file, and the ids of those of these trials whose part it is."""
        rows = self.trials.select(WHEREABOUTS)
        rows = rows.filter(pc.field("part").is_valid() & ~among("part", self.unpublished))
        if trial_ids is not None:
            rows = rows.filter(among("trial_id", trial_ids))
        while len(rows):
            present, absent = set(self.folder.names(directory)), []
            parts = rows.group_by("part", use_threads=False).aggregate([("trial_id", "list")])
            for part, ids in zip(parts["part"].to_pylist(), parts["trial_id_list"], strict=True):
                name = f"{part}.parquet"
                try:
                    if name not in present:
                        raise FileNotFoundError
                    yield read(f"{directory}/{name}", ids.values)
                except FileNotFoundError:
                    absent.append(part)
            lost = set(absent) & lost_parts(present).keys()
            for part in sorted(lost)[:1]:
                name = f"{self.folder}/{directory}/{part}.parquet"
                copies.warn_once(f"{name} is lost, so some trials have no {HOLDS[directory]}")
            # Not every part has samples, and a store may be shared with its trials table alone.
            required = directory == "metrics" and bool(present)
            if directory == "metrics" and not present:
                copies.warn_once(f"{self.folder}/metrics is missing, so its trials have no curves")
            rows = self._followed(rows.filter(among("part", set(absent) - lost)), required)

    def _followed(self, rows: pa.Table, required: bool) -> pa.Table:
        """Those of these rows, whose files are gone, that a run has since moved to other parts."""
        if not len(rows):
            return rows
        now = _published(copies.trials(self.folder), WHEREABOUTS)
        now = now.take(pc.index_in(rows["trial_id"], now["trial_id"].combine_chunks()))
        # Another attempt at a trial may have other curves. Its time tells it apart.
        if not now.drop_columns("part").equals(rows.drop_columns("part")):
            raise RunError(f"a run set rows of {self.folder} aside while it was read; try again")
        stayed = pc.equal(now["part"], rows["part"])
        if required and (missing := rows["part"].filter(stayed).to_pylist()):
            raise DamagedFileError(f"{self.folder}/metrics/{missing[0]}.parquet is missing. {MEND}")
        return now.filter(pc.invert(stayed))


def attempt_metrics(attempt: pa.Table) -> pa.Table:
    points = attempt["points"].combine_chunks()
    ids = attempt["trial_id"].take(points.value_parent_indices())
    return pa.table([ids, *points.flatten().flatten()], schema=METRICS)


def attempt_samples(attempt: pa.Table) -> pa.Table:
    return attempt.select(SAMPLES.names).drop_null()


def _published(
    newest: copies.Newest, columns: list[str], wanted: pc.Expression | None = None
) -> pa.Table:
    if newest.content is None:
        return TRIALS.empty_table().select(columns)
    return parsed(newest.content, SINCE_FORMAT_1, columns=columns, filters=wanted)


def attempt_names(folder: Folder) -> list[str]:
    return [name for name in folder.names(ATTEMPTS) if name.endswith(".parquet")]


def attempt_rows(
    folder: Folder, name: str, columns: list[str], wanted: pc.Expression | None = None
) -> pa.Table:
    path = f"{ATTEMPTS}/{name}"
    return folder.read_table(path, optional=SINCE_FORMAT_1, columns=columns, filters=wanted)


def _standing(published: pa.Table, fresh: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Of each, what stands: a trial's first result or, if it has none, its latest failure."""
    ranked = pa.concat_tables([fresh.filter(FINISHED), fresh.filter(~FINISHED)[::-1]])
    fresh = ranked.filter(pa.array(~ranked["trial_id"].to_pandas().duplicated(), pa.bool_()))
    again = published.filter(among("trial_id", fresh["trial_id"]))
    # Filtering copies the table, which may be large, and trials are seldom tried again.
    if len(retried := again.filter(~FINISHED)["trial_id"]):
        published = published.filter(~among("trial_id", retried))
    return published, fresh.filter(~among("trial_id", again.filter(FINISHED)["trial_id"]))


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
        if (store := cls.if_any(location)) is None:
            raise InputError(
                f"{Folder(location)} is not a store: it has no {MANIFEST}. "
                "Name the folder that was given to --out"
            )
        return store

    @classmethod
    def if_any(cls, location: Location) -> "Store | None":
        folder = Folder(location)
        try:
            newest = copies.manifest(folder)
        except OSError as error:
            raise InputError(f"cannot read {folder}: {error}") from error
        if newest.is_absent:
            return None
        newest.warn()
        return cls.of(newest)

    @classmethod
    def of(cls, manifest: copies.Newest) -> "Store":
        folder = manifest.folder
        if manifest.is_absent:
            raise FileNotFoundError(f"{folder}/{MANIFEST} is gone")
        if manifest.content is None:
            raise InputError(
                f"{manifest.says(MANIFEST)}, and has no whole spare copy; restore it from a backup"
            )
        return cls(folder, Manifest.model_validate_json(manifest.content.to_pybytes()))

    def save_manifest(self) -> None:
        def content(revision: int) -> bytes:
            self.manifest.format, self.manifest.revision = FORMAT, revision
            return self.manifest.model_dump_json(indent=1).encode()

        saved = copies.manifest(self.folder)
        if saved.faults or saved.content != pa.py_buffer(content(saved.revision)):
            changed = content(saved.revision + 1)
            for name in copies.both(MANIFEST):
                self.folder.write(name, changed)

    def delete_manifest(self) -> None:
        for name in copies.both(MANIFEST):
            self.folder.delete(name)

    def add(self, trials: Sequence[Trial], results: Sequence[Result]) -> None:
        add_attempt(self.folder, attempt_table(self.study, trials, results))

    def snapshot(self, curves: bool = True) -> Snapshot:
        """Without `curves`, the unpublished rows have only the columns of `trials`."""
        trials, fresh, attempts = self._read(TRIALS.names, None, False, curves)
        # Grouped once, since a filter for each of thousands of attempts would take minutes.
        groups = fresh.group_by("part").aggregate([("trial_id", "list")])
        standing = dict(zip(groups["part"].to_pylist(), groups["trial_id_list"], strict=True))
        unpublished = {
            name: attempt.filter(
                among("trial_id", standing[name].as_py() if name in standing else [])
            )
            for name, attempt in attempts.items()
        }
        return Snapshot(self.folder, trials, unpublished)

    def trials(
        self,
        columns: Sequence[str] = TRIALS.names,
        trial_ids: Collection[str] | None = None,
        skip_damaged: bool = False,
    ) -> pa.Table:
        """So much of a snapshot's `trials`, for far less time and memory."""
        needed = list(dict.fromkeys([*columns, "trial_id", "status", "part"]))
        wanted = None if trial_ids is None else among("trial_id", trial_ids)
        return self._read(needed, wanted, skip_damaged, curves=False)[0].select(columns)

    def published(self, columns: list[str] = TRIALS.names) -> pa.Table:
        """The trials table alone, without what workers have added. For the lock's holder."""
        is_expected = bool(self.folder.names("metrics")) and not attempt_names(self.folder)
        return _published(self._table(is_expected), columns)

    def _read(
        self, columns: list[str], wanted: pc.Expression | None, skip_damaged: bool, curves: bool
    ) -> tuple[pa.Table, pa.Table, dict[str, pa.Table]]:
        """All rows that stand, those of them that are unpublished, and the attempts by name."""
        folder = self.folder
        skipped = (FileNotFoundError, DamagedFileError) if skip_damaged else (FileNotFoundError,)
        labelled = among("task", self.study.tasks) & among("optimizer", self.study.optimizers)
        read = ATTEMPT.names if curves else [*TRIALS.names, "lineage"]
        had_parts = bool(folder.names("metrics"))
        # Attempts are deleted only after they are published, so reading them first misses none.
        attempts, names = {}, attempt_names(folder)
        for name in names:
            try:
                attempt = attempt_rows(folder, name, read, wanted)
            except skipped:
                continue
            # A label that is unknown here is that of another run, which will add it.
            if len(attempt.filter(labelled)):
                attempts[name] = with_part(self._current(attempt), name)
        published = _published(self._table(had_parts and not names, skip_damaged), columns, wanted)
        if not attempts:
            return published, published[:0], {}
        fresh = pa.concat_tables(attempt.select(columns) for attempt in attempts.values())
        published, fresh = _standing(published, fresh)
        return pa.concat_tables([published, fresh]), fresh, attempts

    def _table(self, is_expected: bool, skip_damaged: bool = False) -> copies.Newest:
        """Before the first commit none is expected, as any part is made of attempts."""
        # Arrow would keep what the last reading took, some 500 MB for a million trials.
        pa.default_memory_pool().release_unused()
        newest = copies.trials(self.folder)
        if newest.content is None and (is_expected or not newest.is_absent) and not skip_damaged:
            raise DamagedFileError(f"{newest.says(PUBLISHED)}, and has no whole spare copy. {MEND}")
        newest.warn()
        return newest

    def _current(self, attempt: pa.Table) -> pa.Table:
        """Leave out rows that a worker wrote late, for code or settings since set aside."""
        study = self.study
        lineages = [study.lineage(t, o) for t in study.tasks for o in study.optimizers]
        return attempt.filter(among("lineage", lineages))


def add_attempt(folder: Folder, rows: pa.Table) -> None:
    """Write results as one new, immutable file. Any number of writers may do so at once."""
    folder.write_table(f"{ATTEMPTS}/{time.time_ns():020d}-{uuid.uuid4().hex[:12]}.parquet", rows)


def with_part(table: pa.Table, part: str | None) -> pa.Table:
    index = table.schema.get_field_index("part")
    return table.set_column(index, "part", pa.repeat(pa.scalar(part, pa.string()), len(table)))


def load_trials(location: Location) -> pd.DataFrame:
    """Read a store's trials, also while a run is adding to them.

    Args:
        location: The store: a folder, s3://… or gs://….

    Returns:
        A row for each trial, with its `trial_id`, `task`, `optimizer`, `seed`, `gamma`, `lambda`,
        `status` (ok, diverged or failed), `score` and more. `params` is the whole cell, as JSON.

    Raises:
        InputError: That is no store, or it cannot be read.

    Example:
        >>> trials = robustness.load_trials("results")
        >>> trials.groupby("optimizer").size().to_dict()
        {'adafm': 12, 'sgda': 12}
    """
    return Store.open(location).trials().to_pandas()


def load_metrics(
    location: Location,
    metrics: Collection[str] | None = None,
    trial_ids: Collection[str] | None = None,
) -> pd.DataFrame:
    """Read the learning curves of the trials that `load_trials` gives.

    Args:
        location: The store: a folder, s3://… or gs://….
        metrics: The name, or names, of the metrics to read; by default all.
        trial_ids: The whole id, or ids, of the trials to read; by default all.

    Returns:
        A row for each evaluation, with its `trial_id`, `step`, `metric` and `value`.

    Raises:
        InputError: That is no store, or it cannot be read.

    Example:
        >>> curves = robustness.load_metrics("results", "grad_norm")
        >>> curves.pivot(index="trial_id", columns="step", values="value").shape
        (24, 11)
        >>> one = robustness.load_metrics("results", trial_ids=curves["trial_id"][0])
        >>> one["trial_id"].nunique(), "grad_evals" in set(one["metric"])
        (1, True)
    """
    metrics, trial_ids = ([one] if isinstance(one, str) else one for one in (metrics, trial_ids))
    tables = Store.open(location).snapshot().metrics(metrics, trial_ids)
    return pa.concat_tables([METRICS.empty_table(), *tables]).to_pandas()
