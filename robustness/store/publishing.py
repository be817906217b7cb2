"""What only a driver does to a store: start it, publish its tables, set old rows aside."""

import time
from collections.abc import Collection, Iterator

import pyarrow as pa

from robustness.errors import InputError, RunError
from robustness.store import copies, parts
from robustness.store.checksum import with_checksum
from robustness.store.copies import MANIFEST, PUBLISHED
from robustness.store.folder import Folder, Location
from robustness.store.locking import locked
from robustness.store.schema import ATTEMPT, FORMAT, TRIALS, Manifest
from robustness.store.store import (
    ATTEMPTS,
    Store,
    among,
    attempt_metrics,
    attempt_names,
    attempt_rows,
    attempt_samples,
    with_part,
)
from robustness.study.confirmation import merged
from robustness.study.resolved import Method, Study

PART_BYTES = 32 * 2**20
_OURS = {"trials", "metrics", "samples", ATTEMPTS}


def create(location: Location, study: Study) -> Store:
    """Start a store in a folder that does not hold one."""
    store = Store(Folder(location), Manifest(study=study))
    try:
        if taken := sorted((_OURS | {MANIFEST}) & set(store.folder.names())):
            lost = f"; if it is a store, restore its {MANIFEST}" if MANIFEST not in taken else ""
            raise InputError(
                f"--out: {store.folder} already holds {', '.join(taken)}; "
                f"choose another folder{lost}"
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


def changes(old: Study, new: Study) -> dict[tuple[str, str], list[str]]:
    """For each ("task" or "optimizer", label) that names another experiment now, how, in words."""
    found = {
        ("task", label): old.tasks[label].differences(task)
        for label, task in new.tasks.items()
        if label in old.tasks
    } | {
        ("optimizer", label): _differences(old.optimizers[label], method)
        for label, method in new.optimizers.items()
        if label in old.optimizers
    }
    return {key: words for key, words in found.items() if words}


def _differences(old: Method, new: Method) -> list[str]:
    if old.code != new.code:
        return [f"its code was {old.code or 'imported'} and is now {new.code}"]
    if lack := old.lacked_pass_of(new):
        return [lack]
    return ["its search changed in more than `trials`"] if old.sampling != new.sampling else []


def record(store: Store) -> None:
    """Save a run's manifest and publish, keeping what another run has added."""
    with locked(store.folder) as lock:
        # Raises OSError, not InputError, while the store is out of reach.
        stored = Store.of(copies.manifest(store.folder)).manifest
        ours, theirs = store.study, stored.study
        for (kind, label), found in changes(ours, theirs).items():
            raise RunError(
                f"another run changed the {kind} {label!r} in {store.folder} "
                f"({'; '.join(found)}), so this one stops"
            )
        # Our own labels come first, and keep their records.
        tasks = ours.tasks | theirs.tasks | ours.tasks
        methods = ours.optimizers | theirs.optimizers | ours.optimizers
        store.manifest.study = ours.model_copy(update={"tasks": tasks, "optimizers": methods})
        store.manifest.devices = sorted({*store.manifest.devices, *stored.devices})
        store.manifest.origins = stored.origins
        store.manifest.confirmations = merged(stored.confirmations, store.manifest.confirmations)
        lock.check()
        store.save_manifest()
        publish(store)


def commit(folder: Folder, trials: pa.Table) -> None:
    """Replace the trials table: the one step by which anything published changes."""
    with locked(folder) as lock:
        # An older release must refuse this table, since it would publish it anew with less.
        manifest = copies.manifest(folder)
        if manifest.content is not None and (old := Store.of(manifest)).manifest.format < FORMAT:
            lock.check()
            old.save_manifest()
        revision = copies.trials(folder).revision + 1
        lock.seen.clear()
        # Arrow keeps what it has freed, which here is a whole table.
        pa.default_memory_pool().release_unused()
        content = with_checksum(trials, **{copies.REVISION: str(revision)})
        for name in copies.both(PUBLISHED):
            lock.check()
            folder.write(name, content)


def publish(store: Store) -> None:
    """Fold `_attempts` into the published tables.

    A crash before the commit leaves the attempts to be folded again, and parts that no trial
    refers to. After it, the attempts lose to the published rows.
    """
    folder = store.folder
    with locked(folder):
        if not attempt_names(folder) or not (snapshot := store.snapshot(curves=False)).unpublished:
            return
        fresh = len(snapshot.trials.select(["part"]).filter(among("part", snapshot.unpublished)))
        tables = [snapshot.trials[: len(snapshot.trials) - fresh]]
        for rows in _batches(folder, snapshot.unpublished):
            part = parts.write_part(folder, attempt_metrics(rows), attempt_samples(rows))
            tables.append(with_part(rows.select(TRIALS.names), part))
        commit(folder, pa.concat_tables(tables))
        for name in snapshot.unpublished:
            folder.delete(f"{ATTEMPTS}/{name}")


def _batches(folder: Folder, unpublished: dict[str, pa.Table]) -> Iterator[pa.Table]:
    """These rows with their curves, as many at a time as make a part small enough to read whole."""
    batch: list[pa.Table] = []
    size = 0
    for name, rows in unpublished.items():
        standing = among("trial_id", rows["trial_id"])
        attempt = attempt_rows(folder, name, ATTEMPT.names).filter(standing)
        own = attempt.nbytes
        if batch and size + own > PART_BYTES:
            yield pa.concat_tables(batch)
            batch, size = [], 0
        batch.append(attempt)
        size += own
    yield pa.concat_tables(batch)


def set_aside(store: Store, tasks: Collection[str], optimizers: Collection[str]) -> str | None:
    """Move these labels' rows into a store of their own inside this one, and name its folder."""
    folder = store.folder
    with locked(folder):
        publish(store)
        trials = store.published()
        leaving = among("task", tasks) | among("optimizer", optimizers)
        old, kept = trials.filter(leaving), trials.filter(~leaving)
        if not len(old):
            return None
        stamp = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{time.time_ns() % 10**6}"
        aside = Folder(folder.child(f"_set_aside/{stamp}"))
        touched = [[part] for part in parts.parts_of(old)]
        commit(aside, parts.copy_parts(folder, old, touched, aside))
        unplanned = store.study.model_copy(update={"blocks": [], "searches": []})
        update = {"study": unplanned, "origins": {}}
        Store(aside, store.manifest.model_copy(update=update)).save_manifest()
        kept = parts.copy_parts(folder, kept, touched, folder)
        commit(folder, kept)
        parts.delete(folder, parts.parts_of(old))
    return str(aside)
