"""Opening a store for a run: new rows are never mixed with those of other code or settings."""

import itertools
import shlex
import uuid
from collections.abc import Callable, Collection

import pyarrow.compute as pc

from robustness.errors import InputError, unknown
from robustness.store import copies, publishing, two_losses
from robustness.store.checkpoints import delete_checkpoints, saved_packs
from robustness.store.folder import Folder, Location
from robustness.store.locking import locked
from robustness.store.repair import repair
from robustness.store.store import FINISHED, Store, among
from robustness.study.levels import with_levels
from robustness.study.order import LabelOrder
from robustness.study.origins import Origin, noted
from robustness.study.resolved import Study

Say = Callable[[str], None]
AsStored = Callable[[Study, Study, Collection[str]], Study]
"""Gives a study the names that a store has for the same code, but for the labels to rerun."""


def check_writable(location: Location) -> None:
    folder = Folder(location)
    try:
        if not (manifest := copies.manifest(folder)).is_absent:
            # A store that cannot be understood is refused before anything is written in it.
            Store.of(manifest)
        folder.write(name := f".{uuid.uuid4().hex}.probe", b"")
        folder.delete(name)
    except OSError as error:
        raise publishing.unwritable(folder, error) from error


def open_for_run(
    location: Location,
    study: Study,
    rerun: Collection[str],
    say: Say,
    extend: bool = False,
    as_stored: AsStored = lambda study, stored, rerun: study,
    alternating: Collection[str] = (),
    origin: Origin | None = None,
    order: LabelOrder | None = None,
) -> Store:
    """The study becomes the store's plan or, with `extend`, joins it. Old rows stay either way.

    `alternating` has the optimizers that never call `grads` under `order: alternating`.
    """
    with locked(Folder(location)):
        earlier = (
            None if (found := copies.manifest(Folder(location))).is_absent else Store.of(found)
        )
        store = _opened(location, study, rerun, say, extend, as_stored, alternating)
        if order and not extend:
            store.manifest.study = order.applied(store.study)
        origins = earlier.manifest.known_origins() if earlier else {}
        store.manifest.origins = noted(origins, origin, study)
        store.save_manifest()
        return store


def _opened(
    location: Location,
    study: Study,
    rerun: Collection[str],
    say: Say,
    extend: bool,
    as_stored: AsStored,
    alternating: Collection[str],
) -> Store:
    manifest = copies.manifest(Folder(location))
    old = study if manifest.is_absent else Store.of(manifest).study
    for name in rerun:
        if name not in (labels := {*study.tasks, *study.optimizers, *old.tasks, *old.optimizers}):
            raise InputError(f"--rerun: {unknown('task or optimizer', name, labels)}")
    if manifest.is_absent:
        return publishing.create(location, study)

    rerun = with_levels(with_levels(rerun, old.tasks), study.tasks)
    study = as_stored(study, old, rerun)
    store, changes = Store.of(manifest), publishing.changes(old, study)
    unchecked = two_losses.unchecked_tasks(old, study)
    # A study that changes a label may yet be refused, and must cost the store no row.
    for note in repair(store, retraining=None if changes or unchecked else study):
        say(note)
    columns = two_losses.COLUMNS if unchecked else ["task", "optimizer", "status"]
    finished = store.trials(columns).filter(FINISHED)
    # Rows that --rerun sets aside under one label hold nothing back under another.
    staying = finished.filter(~(among("task", rerun) | among("optimizer", rerun)))
    for label in unchecked:
        if wrong := two_losses.wrong_optimizers(old, staying, label, alternating):
            changes.setdefault(("task", label), []).append(two_losses.cause(wrong))
    refused = [key for key in changes if len(staying.filter(pc.field(key[0]) == key[1]))]
    # The levels of a changed base go without saying.
    levels = [k for k, v in study.tasks.items() if v.level and ("task", v.level.base) in refused]
    refusals = [
        f"the {kind} {label!r} is not the one that {store.folder} has results for: "
        f"{'; '.join(changes[kind, label])}. Give it a new label, "
        f"or pass --rerun {shlex.quote(label)} to set the old rows aside"
        for kind, label in refused
        if label not in levels
    ]
    if refusals:
        raise InputError("\n".join(refusals))

    leaving = {
        kind: {*rerun, *(label for of, label in changes if of == kind)}
        for kind in ("task", "optimizer")
    }
    if any(leaving.values()):
        if aside := publishing.set_aside(store, leaving["task"], leaving["optimizer"]):
            say(f"Set the old rows aside in {aside}")
        if any(saved_packs(store.folder)):
            fresh = (one.trials(one.asked) for one in store.manifest.confirmations)
            stale = {
                trial.trial_id
                for trial in itertools.chain(old.trials(), *fresh)
                if trial.task in leaving["task"] or trial.optimizer in leaving["optimizer"]
            }
            delete_checkpoints(store.folder, stale)
    if unchecked:
        two_losses.delete_wrong_checkpoints(store.folder, old, unchecked, alternating)
    trials = store.trials(["task", "optimizer"])
    used = {kind: set(pc.unique(trials[kind]).to_pylist()) for kind in ("task", "optimizer")}
    store.manifest.study = _extended(old, study) if extend else _with_labels(study, old, used)
    return store


def _with_labels(study: Study, old: Study, used: dict[str, set[str]]) -> Study:
    tasks = {k: v for k, v in old.tasks.items() if k in used["task"] - study.tasks.keys()}
    changed = publishing.changes(old, study)
    for label, task in tasks.items():
        if task.level and ("task", task.level.base) in changed:
            tasks[label] = task.model_copy(update={"level": None})
    # A level may have rows before its base has any.
    bases = {task.level.base for task in tasks.values() if task.level} - study.tasks.keys()
    tasks = {k: tasks.get(k, v) for k, v in old.tasks.items() if k in tasks or k in bases}
    methods = {
        k: v for k, v in old.optimizers.items() if k in used["optimizer"] - study.optimizers.keys()
    }
    update = {"tasks": study.tasks | tasks, "optimizers": study.optimizers | methods}
    # A label that has left the study file keeps its name with its rows.
    names = {k: v for k, v in old.names.items() if k in tasks.keys() - study.tasks or k in methods}
    return study.model_copy(update=update | {"names": names | study.names})


def _extended(old: Study, study: Study) -> Study:
    replaced = study.sizes()
    return Study(
        name=old.name,
        seeds=study.seeds,
        tasks=old.tasks | study.tasks,
        optimizers=old.optimizers | study.optimizers,
        names=old.names | study.names,
        blocks=[b for b in old.blocks if (b.task, b.optimizer) not in replaced] + study.blocks,
        searches=[s for s in old.searches if (s.task, s.optimizer) not in replaced]
        + study.searches,
        analysis=study.analysis,
    )
