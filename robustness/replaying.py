"""`replay`: train one stored trial again in this process, where it can be watched and stopped."""

import bdb
import json
import shlex
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from robustness.analysis.tables import scorers
from robustness.debugging.watcher import Watcher, curve
from robustness.errors import InputError
from robustness.plugins.catalog import LoadedStudy, load_document
from robustness.plugins.tasks import load_tasks
from robustness.store import Store, two_losses
from robustness.store.folder import Location
from robustness.store.plan import is_planned
from robustness.store.publishing import changes
from robustness.store.schema import METRICS
from robustness.study import reading
from robustness.study.file import entries
from robustness.study.levels import base_of
from robustness.study.resolved import CONFIRM, Params, Result, Study, Trial
from robustness.training.probing import Verdict
from robustness.training.process import worker_device
from robustness.training.recovery import explain, from_users_code
from robustness.training.steps.choice import StepRequest
from robustness.training.traceability import Audit
from robustness.training.trainer import Trainer

_MATCHES_SHOWN = 5
_ROUNDING = (
    "A replay takes the plain step, alone. A pack, a faster step or another device sums in another "
    "order, and an unstable cell amplifies the last bits; `dtype: float64` keeps them small."
)


@dataclass(frozen=True)
class Replay:
    """What came of a trial in the store, and here. `replay` returns one.

    Attributes:
        trial: Its `trial_id`, `task`, `optimizer`, `seed` and `params`.
        stored: The store's result, with its `status`, `score`, `steps_done` and `error`.
        replayed: The same of this replay.
        notices: How the study differs from the one that the stored trial came from.

    Example:
        >>> trial_id = robustness.load_trials("results")["trial_id"][0]
        >>> longer = robustness.replay(study, "results", trial_id, overrides="tasks.toy.steps=30")
        Trial ...
        >>> longer.stored.steps_done, longer.replayed.steps_done
        (20, 30)
        >>> longer.notices
        ["The task 'toy' is not the stored one: ..."]
    """

    trial: Trial
    stored: Result
    replayed: Result
    notices: list[str]

    @property
    def curves(self) -> pd.DataFrame:
        """A row for each step and metric, with the `stored` and the `replayed` value.

        Example:
            >>> trial_id = robustness.load_trials("results")["trial_id"][0]
            >>> curves = robustness.replay(study, "results", trial_id).curves
            Trial ...
            >>> print((curves["stored"] - curves["replayed"]).abs().max() < 1e-9)
            True
        """
        stored, replayed = (
            pd.DataFrame(result.points, columns=["step", "metric", name]).astype({"step": int})
            for name, result in (("stored", self.stored), ("replayed", self.replayed))
        )
        return stored.merge(replayed, "outer", ["step", "metric"], sort=True)


def replay(
    study: reading.StudySource,
    out: Location,
    trial: str,
    *,
    overrides: Iterable[str] = (),
    save: Location | None = None,
    pdb: bool = False,
) -> Replay:
    """Train one stored trial again in this process, and print its curve by the stored one.

    The seed and the hyperparameters are the stored ones; the code and the task's settings are those
    of `study` as it is now.

    Args:
        study: A study with the trial's task and optimizer, as `run` takes it.
        out: The store, which is only read.
        trial: The trial's id, or a start of it that no other has.
        overrides: KEY=VALUE texts that change the study.
        save: A new file for the trial's last sound weights, which `torch.load` reads.
        pdb: Whether to open the debugger where the trial fails or diverges.

    Returns:
        A `Replay`. A failure of the trial is reported there, not raised.

    Raises:
        InputError: `trial` names no trial, several or an imported one; the study lacks its task or
            optimizer; or `save` cannot be made.
        RunError: The weights could not be written.

    Example:
        >>> trial_id = robustness.load_trials("results")["trial_id"][0]
        >>> again = robustness.replay(study, "results", trial_id[:8], save="weights.pt")
        Trial ...
        Saved x, y, buffers as of step 20 in weights.pt
        >>> again.replayed.status
        'ok'
    """
    target = None if save is None else _unused(Path(save).expanduser())
    store = Store.open(out)
    row = _row(store, trial)
    found, stored = _stored(store, row)
    loaded = _loaded(reading.read(study, reading.as_list(overrides)), found, store.study)
    now, tasks = load_tasks(loaded)
    now = loaded.as_stored(now, store.study)
    notices = [*_differences(store.study, now, row, loaded.alternating())]
    if (device := _device(loaded, stored)).type == "cpu":
        tasks[found.task].check_on_cpu()
    data, cell = tasks[found.task].data(), _gained(store.study, now, found) | found.params

    settings = ", ".join(f"{name} {value}" for name, value in cell.items())
    print(
        f"Trial {found.trial_id}: {found.optimizer} on {found.task}, seed {found.seed}, {settings}"
    )
    for notice in notices:
        print(notice)
    task = now.tasks[found.task]
    scorer = scorers.describe(task)
    print(f"\n{task.metrics[task.score].label}" + (f" (scorer: {scorer})" if scorer else ""))
    watcher = Watcher(task.score, stored, keeps_state=pdb or target is not None)
    failure = None
    try:
        trainer = _plain(tasks[found.task].recipe.trainer(data, device, StepRequest("plain")))
        optimizer = loaded.optimizers[found.optimizer].load()
        (replayed,) = trainer.train(optimizer, [cell], found.seed, watch=watcher.see)
    except bdb.BdbQuit:
        raise
    except Exception as error:
        failure, replayed = error, Result("failed", error=explain(error), points=watcher.points)
    watcher.print_the_rest()

    print(f"\nStored:   {_outcome(stored)}\nReplayed: {_outcome(replayed)}")
    if failure:
        print(from_users_code(traceback.extract_tb(failure.__traceback__)))
    elif stored.status != "failed" and not notices and not _agree(stored, replayed, task.score):
        print(f"It was stored from a pack of {stored.pack_size} on {stored.device}. {_ROUNDING}")
    if target:
        watcher.save(target)
    if pdb and replayed.status != "ok":
        watcher.debug(failure)
    return Replay(found, stored, replayed, notices)


def _unused(file: Path) -> Path:
    """Found out before any training."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(exist_ok=False)
        file.unlink()
    except OSError as error:
        raise InputError(f"--save: cannot make {file} ({error.strerror})") from None
    return file


def _row(store: Store, prefix: str) -> pa.Table:
    ids = store.trials(["trial_id"])["trial_id"]
    ids = ids.filter(pc.starts_with(ids, prefix.strip().lower()))
    if not len(ids):
        raise InputError(
            f"--trial: no trial of {store.folder} has an id that starts with {prefix!r}. "
            "`robustness status` names some that failed or diverged, and "
            "`robustness.load_trials` lists them all"
        )
    if len(ids) > 1:
        raise InputError(
            f"--trial: {len(ids):,} ids start with {prefix!r}, such as "
            f"{', '.join(ids[:_MATCHES_SHOWN].to_pylist())}; give more of it"
        )
    return store.trials(trial_ids=ids.to_pylist())


def _stored(store: Store, row: pa.Table) -> tuple[Trial, Result]:
    (values,) = row.to_pylist()
    values["params"] = json.loads(values["params"])
    tables = store.snapshot().metrics(trial_ids=[values["trial_id"]])
    curves = pa.concat_tables([METRICS.empty_table(), *tables]).drop_columns("trial_id")
    values |= {"points": [tuple(point.values()) for point in curves.to_pylist()], "png": None}
    result = Result(**{field.name: values[field.name] for field in fields(Result)})
    return Trial(*(values[name] for name in Trial._fields)), result


def _loaded(document: reading.Document, trial: Trial, stored: Study) -> LoadedStudy:
    if not stored.tasks[trial.task].code:
        raise InputError("that trial was imported, so there is no code to train it with")
    lacking = InputError(f"that trial is of the task {trial.task!r}, which this study lacks")
    if not (base := base_of(trial.task, entries(document.content.get("tasks"), "tasks"))):
        raise lacking
    if trial.optimizer not in entries(document.content.get("optimizers"), "optimizers"):
        # A store may be someone else's, so the code that it names is not loaded unasked.
        use = json.dumps({"use": stored.optimizers[trial.optimizer].use}, ensure_ascii=False)
        raise InputError(
            f"that trial is of the optimizer {trial.optimizer!r}, which this study lacks. If "
            f"`compare` added it, add --set {shlex.quote(f'optimizers.{trial.optimizer}={use}')}"
        )
    if trial.task not in load_document(document, only=[base, trial.optimizer]).recipes:
        raise lacking
    return load_document(document, only=[trial.task, trial.optimizer])


def _differences(stored: Study, now: Study, row: pa.Table, alternating: list[str]) -> Iterator[str]:
    changed = changes(stored, now)
    for label in two_losses.unchecked_tasks(stored, now):
        if wrong := two_losses.wrong_optimizers(stored, row, label, alternating):
            changed.setdefault(("task", label), []).append(two_losses.cause(wrong))
    for (kind, label), found in changed.items():
        yield f"The {kind} {label!r} is not the stored one: {'; '.join(found)}."
    if row["sampler"][0].as_py() != CONFIRM and not is_planned(now.unrefined(), row)[0]:
        yield "This study does not plan the trial. It keeps its stored seed and hyperparameters."


def _gained(stored: Study, now: Study, trial: Trial) -> Params:
    """The study's first value of each hyperparameter that edited code has gained."""
    spaces = [block.axes for block in now.blocks] + [search.space for search in now.searches]
    had, defaults = (study.optimizers[trial.optimizer].defaults for study in (stored, now))
    return {
        name: axis[0] if isinstance(axis, list) else defaults[name]
        for name, axis in spaces[0].items()
        if name in defaults.keys() - had.keys()
    }


def _device(loaded: LoadedStudy, stored: Result) -> torch.device:
    """A worker's settings hold for its whole process, so only a GPU gets them."""
    if stored.device == "cpu" or loaded.resources.gpus_per_pack == 0:
        return torch.device("cpu")
    return worker_device(torch.get_num_threads(), 1)


class _Unprobed(Audit):
    """A probe calls a plug-in with made-up tensors, which would confuse anyone at a breakpoint."""

    def begin_pack(self) -> Verdict:
        return Verdict(is_traceable=False)

    def of_optimizer(self, kind: type, cell: Params, x: Tensor, y: Tensor) -> Verdict:
        return Verdict(is_traceable=False)


def _plain(trainer: Trainer) -> Trainer:
    trainer.audit = _Unprobed(trainer.workload, trainer.notices.append)
    return trainer


def _agree(one: Result, other: Result, score: str) -> bool:
    same_end = (one.status, one.steps_done) == (other.status, other.steps_done)
    return same_end and curve(one.points, score) == curve(other.points, score)


def _outcome(result: Result) -> str:
    if result.status == "failed":
        return f"failed: {result.error}"
    if result.status == "ok":
        return f"ok, {result.score:.8g} after {result.steps_done:,} steps"
    cause = f"; what went first: {result.divergence}" if result.divergence else ""
    return f"diverged in step {result.steps_done:,}{cause}"
