"""One task's entry in a study file: its workload, its settings, and the levels of its `vary`."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from robustness.errors import InputError, unknown
from robustness.study.axes import items_of, read_range
from robustness.study.descriptions import (
    Catalog,
    TaskSettings,
    WorkloadDescription,
    later_names,
    later_settings,
)
from robustness.study.levels import MAX_LEVELS, level_label, spelled
from robustness.study.reading import LENGTHS, FromCommandLine
from robustness.study.resolved import Level, Params, Task
from robustness.study.values import as_setting, mapping, rounded_within, validated


class TaskEntry(NamedTuple):
    task: Task
    settings: TaskSettings
    given: Params
    """The keys that `settings` were made from."""


def read_task(label: str, content: Any, folder: Path, catalog: Catalog) -> dict[str, TaskEntry]:
    """The task as it is written, and then its levels."""
    where = f"tasks.{label}"
    given = mapping(content, where)
    use = given.pop("workload", label)
    try:
        workload = catalog.workload(label, use)
    except InputError as error:
        raise InputError(f"{where}.workload: {error}") from None
    reader = _SettingsReader(getattr(use, "__name__", use), workload, folder)
    # A workload that is older than task axes may mean something of its own by the key.
    axes = {} if "vary" in reader.names else mapping(given.pop("vary", None), f"{where}.vary")
    found = {label: reader.entry(_one_length(given, workload.settings), where)}
    for key, values in axes.items():
        found |= _levels(reader, label, found[label], str(key), values)
    return found


class _SettingsReader:
    def __init__(self, use: str, workload: WorkloadDescription, folder: Path) -> None:
        self._use, self._workload, self._folder = use, workload, folder
        self.fields = workload.settings.model_fields
        self.names = {field.alias or name: name for name, field in self.fields.items()}
        """Each setting's name, by its key in a study file."""
        self.places = [n for n, f in self.fields.items() if f.annotation in (Path, Path | None)]

    def entry(self, given: Params, where: str) -> TaskEntry:
        workload = self._workload
        settings = validated(workload.settings, given, where)
        typed_here = {str(Path(v)) for v in given.values() if isinstance(v, FromCommandLine)}
        # `Path.expanduser` raises on an unknown user; this leaves a path that is reported missing.
        paths = {
            key: (Path.cwd() if str(value) in typed_here else self._folder)
            / os.path.expanduser(value)  # noqa: PTH111
            for key, value in settings
            if isinstance(value, Path)
        }
        settings = settings.model_copy(update=paths)
        values = settings.model_dump(mode="json")
        for key, value in (later := later_settings(settings)).items():
            if value == TaskSettings.model_fields[key].default:
                del values[key]
        if later.get("precision") == "tf32" and settings.dtype != "float32":
            raise InputError(
                f"{where}.precision: tf32 rounds float32, and `dtype` is {settings.dtype}"
            )
        incidental = {key: values.pop(key) for key in ["eval_every", *self.places]}
        scoring = workload.scoring(settings)
        if scoring.score not in scoring.metrics or not scoring.metrics[scoring.score].direction:
            raise InputError(f"{where}.workload: the first of its `metrics` needs a direction")
        task = Task(
            workload=self._use,
            code=workload.code,
            settings=values,
            incidental=incidental,
            steps=None if later.get("grad_evals") else settings.steps,
            has_y=workload.has_y,
            score=scoring.score,
            metrics=dict(scoring.metrics),
            scorer=scoring.scorer,
        )
        return TaskEntry(task, settings, given)

    def value(self, entry: TaskEntry, key: str) -> Any:
        """A path is as it was typed, so that its label is the same in any folder."""
        if self.names[key] in self.places and entry.given.get(key) is not None:
            return str(Path(entry.given[key]))
        return rounded_within(entry.settings.model_dump(mode="json").get(self.names[key]))


def _one_length(given: Params, kind: type[TaskSettings]) -> Params:
    """A budget and another length are an error in a file. With `--set`, the later word stands."""
    lengths = [key for key in given if key in LENGTHS and given[key] is not None]
    typed_last = [key for key in lengths if isinstance(key, FromCommandLine)][-1:]
    if not typed_last or "grad_evals" not in lengths or "grad_evals" not in later_names(kind):
        return given
    return {key: value for key, value in given.items() if key in typed_last or key not in lengths}


def _levels(
    reader: _SettingsReader, label: str, base: TaskEntry, key: str, content: Any
) -> dict[str, TaskEntry]:
    where = f"tasks.{label}.vary.{key}"
    if key not in reader.names:
        known = reader.names.keys() - {"eval_every"}
        raise InputError(f"{where}: {unknown('setting', key, known)}")
    if key == "eval_every":
        raise InputError(f"{where}: this changes no result, so every level would train the same")
    if (base_value := reader.value(base, key)) is None and key in LENGTHS:
        raise InputError(
            f"{where}: the task itself is a level, and its length is not in `{key}`; "
            f"give it `{key}` in place of the length that it has"
        )
    found, seen = {level_label(label, key, base_value): base}, {_experiment(base)}
    for item in _items(content, reader.fields[reader.names[key]].annotation, base_value, where):
        try:
            entry = reader.entry(base.given | {key: item}, f"tasks.{label}")
        except InputError as error:
            raise InputError(f"{where}: the level {spelled(item)} is refused. {error}") from None
        if _experiment(entry) in seen:
            continue
        seen.add(_experiment(entry))
        value = reader.value(entry, key)
        if (name := level_label(label, key, value)) in found:
            raise InputError(
                f"{where}: two different levels would both be {name!r}; make one a task of its own"
            )
        level = Level(base=label, axis=key, value=value, base_value=base_value)
        found[name] = entry._replace(task=entry.task.model_copy(update={"level": level}))
    return {name: entry for name, entry in found.items() if entry is not base}


def _experiment(entry: TaskEntry) -> str:
    return spelled(entry.settings.model_dump(mode="json"))


def _items(content: Any, kind: Any, base_value: Any, where: str) -> Iterator[Any]:
    """Each is rounded before the workload sees it, so that a label tells all of its value."""
    if isinstance(content, Mapping):
        span = read_range(content, float, where)
        _check_count(span.count(), where)
        return (int(n) if n.is_integer() and abs(n) < 1e12 else n for n in span.values())
    # A flat list is one value of a setting that is a list, unless null shows it to be several.
    has_null = isinstance(content, list | tuple) and None in content
    like = float if base_value is None else type(base_value)
    items = items_of(content, object if like is list and has_null else like, has_null, where)
    _check_count(len(items), where)
    return (as_setting(item, kind) for item in items)


def _check_count(count: int, where: str) -> None:
    if count > MAX_LEVELS:
        raise InputError(f"{where}: that is {count:,} levels, and the limit is {MAX_LEVELS}")
