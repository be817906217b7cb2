"""The command line that planned a task's trials, which a store keeps so that it can be printed."""

import hashlib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from robustness.study import reading
from robustness.study.analysis import read_analysis
from robustness.study.axes import axis
from robustness.study.parsing import parse
from robustness.study.resolved import Analysis, Record, Study, Task
from robustness.study.seeds import read_seeds


class Origin(Record):
    study: str
    """A file's absolute path, or a preset's name."""
    digest: str
    overrides: list[str]
    folder: str | None = None
    """The shell's, if an override may name something in it."""
    optimizers: list[str]
    """All that the study names, also those that `--only` left out."""
    seeds: list[int]
    analysis: Analysis = Analysis()
    is_exact: bool = True
    """Whether the study is known to plan no more than the store's runs have."""

    @classmethod
    def of(cls, source: reading.StudySource, overrides: Sequence[str]) -> "Origin | None":
        """A study that is a mapping has no command."""
        if isinstance(source, Mapping):
            return None
        name = os.fspath(source)
        if (path := Path(name).expanduser()).is_file():
            name = str(path.absolute())
        elif name not in reading.presets():
            return None
        texts = (text for one in overrides for text in _texts(parse(one.partition("=")[2], one)))
        return cls(
            study=name,
            digest=_digest(name),
            overrides=list(overrides),
            seeds=[],
            folder=str(Path.cwd()) if any(map(_is_here, texts)) else None,
            optimizers=list(reading.read(source, overrides).content["optimizers"]),
        )

    @property
    def has_changed(self) -> bool:
        """Whether the file is gone from this machine, or edited."""
        return _digest(self.study) != self.digest

    def after(self, earlier: "Origin | None", trained: Collection[str]) -> "Origin":
        """As the origin of a task on which a run has planned only the `trained` optimizers."""
        if earlier is None or earlier.digest != self.digest:
            return self.model_copy(update={"is_exact": set(self.optimizers) <= set(trained)})
        # What `compare` added stays in the store, so it stays in the command.
        added = [label for label in earlier.optimizers if label not in self.optimizers]
        kept = [one for one in earlier.overrides if _concerns(one, added)]
        overrides, optimizers = [*kept, *self.overrides], [*self.optimizers, *added]
        spares_the_rest = earlier.is_exact and all(
            _concerns(one, trained) or one.startswith(("analysis", "resources", "tasks"))
            for one in set(overrides) ^ set(earlier.overrides)
        )
        update = {
            "overrides": overrides,
            "optimizers": optimizers,
            "folder": self.folder or (earlier.folder if kept else None),
            "is_exact": spares_the_rest or set(optimizers) <= set(trained),
        }
        return self.model_copy(update=update)


def noted(origins: dict[str, Origin], origin: Origin | None, study: Study) -> dict[str, Origin]:
    """By task, once a run has planned `study`."""
    trained: dict[str, list[str]] = {}
    for task, optimizer in study.sizes():
        trained.setdefault(task, []).append(optimizer)
    found = {task: one for task, one in origins.items() if task not in trained}
    if origin is None:
        return found
    origin = origin.model_copy(update={"seeds": study.seeds, "analysis": study.analysis})
    # An optimizer that the study keeps from a task is no gap in it.
    return found | {task: origin.after(origins.get(task), study.optimizers) for task in trained}


def of_a_preset(study: Study) -> dict[str, Origin]:
    """For a store that kept no origins: the tasks that are as the preset of its name has them."""
    if study.name not in reading.presets() or not study.seeds:
        return {}
    content = reading.read(reading.presets()[study.name]).content
    seeds = list(read_seeds(content["seeds"]))
    origin = Origin(
        study=study.name,
        digest=_digest(study.name),
        overrides=[] if study.seeds == seeds else [seeds_override(study.seeds)],
        optimizers=list(content["optimizers"]),
        seeds=study.seeds,
        analysis=read_analysis(content.get("analysis"), content["optimizers"]),
    )
    return {
        label: origin
        for label, task in study.tasks.items()
        if (base := task.level.base if task.level else label) in content["tasks"]
        and _has_settings(study.tasks.get(base, task), content["tasks"][base] or {})
        and _has_grids(study, label, base, content)
    }


def seeds_override(seeds: list[int]) -> str:
    return f"seeds={len(seeds) if seeds == list(range(len(seeds))) else seeds}"


def _has_settings(task: Task, given: dict[str, Any]) -> bool:
    stored = task.settings | task.incidental | {"workload": task.workload}
    numbers = {key: value for key, value in stored.items() if type(value) in (int, float)}
    return bool(task.code) and all(
        float(value) == numbers[key] if key in numbers else str(value) == str(stored[key])
        for key, value in given.items()
        if key in stored and isinstance(value, str | int | float)
    )


def _has_grids(study: Study, task: str, base: str, content: dict[str, Any]) -> bool:
    for label, entry in content["optimizers"].items():
        written = [block or {} for block in (entry if isinstance(entry, list) else [entry])]
        written = [block for block in written if base in block.get("tasks", [base])]
        blocks = [b for b in study.blocks if (b.task, b.optimizer) == (task, label)]
        if len(blocks) != len(written):
            return False
        for block, keys in zip(blocks, written, strict=True):
            given = content.get("grid", {}) | keys
            for name, values in block.axes.items():
                if name in given and isinstance(values[0], float):
                    is_same = axis(given[name], float, 0.0, name).values() == values
                else:
                    is_same = name in given or len(values) == 1
                if not is_same:
                    return False
    return True


def _concerns(override: str, optimizers: Collection[str]) -> bool:
    key = f"{override.partition('=')[0].strip()}."
    return key.startswith(tuple(f"optimizers.{label}." for label in optimizers))


def _digest(study: str) -> str:
    try:
        content = reading.presets().get(study, Path(study)).read_bytes()
    except OSError:
        return ""
    return hashlib.sha256(content).hexdigest()[:24]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


def _is_here(text: str) -> bool:
    """Whether it may be a relative path, or a plug-in in the shell's folder."""
    place = text.rpartition(":")[0].strip() or text
    top = place.partition(".")[0]
    return not Path(place).is_absolute() and any(map(os.path.exists, [place, top, f"{top}.py"]))
