"""From a study file, a preset's name and `--set` overrides to one plain mapping."""

import copy
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from robustness.errors import InputError, unknown
from robustness.study.levels import base_of
from robustness.study.parsing import parse

MAX_BYTES = 2**20
_LABELLED = ("tasks", "optimizers")
RATE_NAMES = ("gamma", "lr")
LENGTHS = ("steps", "epochs", "grad_evals")
PRESETS = Path(__file__).parent.parent / "presets"

StudySource = str | os.PathLike[str] | Mapping[str, Any]


class FromCommandLine(str):
    """Text given with `--set`. As a path it starts at the shell's folder, not the file's. As a
    name of the rate or of a length, it stands over the other names."""


@dataclass(frozen=True)
class Document:
    content: dict[str, Any]
    folder: Path
    """Where relative paths start."""
    name: str


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PRESETS.glob("*.yaml"))}


def as_list(given: Iterable[str]) -> list[str]:
    """A lone text is one item, not its letters."""
    return [given] if isinstance(given, str) else list(given)


def read(source: StudySource, overrides: Iterable[str] = ()) -> Document:
    if isinstance(source, Mapping):
        document = Document(copy.deepcopy(dict(source)), Path.cwd(), "study")
    else:
        document = _read_file(os.fspath(source))
    return overridden(document, overrides)


def overridden(document: Document, overrides: Iterable[str]) -> Document:
    content = document.content
    for override in overrides:
        content = _with_labels(content)
        key, equals, text = _split(override, content)
        if not equals or not key.strip():
            raise InputError(f"--set {override}: write KEY=VALUE, as in tasks.auc.steps=100")
        value = _marked(parse(text, f"--set {key}"), ".vary" in key)
        content = _with(content, key.strip(), value, override)
        _refuse_if_idle(key.strip(), content, override)
    return replace(document, content=content)


def _split(override: str, content: dict[str, Any]) -> tuple[str, str, str]:
    """At the first `=` that is no part of a label."""
    override = override.lstrip()
    places = [
        f"{section}.{label}"
        for section, labelled in content.items()
        if isinstance(labelled, dict)
        for label in labelled
    ]
    fitting = [place for place in places if override.startswith((f"{place}.", f"{place}="))]
    start = max(fitting, key=len, default="")
    if not start and override.startswith("tasks.") and (base := base_of(override, places)):
        raise InputError(
            f"--set {override}: a level differs from its base in one setting only, so has no keys "
            f"of its own; set those of {base}, or its `vary`"
        )
    rest, equals, text = override.removeprefix(start).partition("=")
    return start + rest, equals, text


def _read_file(name: str) -> Document:
    path = Path(name).expanduser()
    folder = path.absolute().parent
    if not path.is_file() and name in presets():
        path, folder = presets()[name], Path.cwd()
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise InputError(
            f"{name}: no such file, and {unknown('preset', name, presets())}"
        ) from None
    except OSError as error:
        raise InputError(f"{name}: cannot read this study file ({error.strerror})") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"{name}: a study file is at most 1 MiB; write long axes as ranges")
    content = parse(text, name)
    if not isinstance(content, dict):
        raise InputError(
            f"{name}: a study needs the keys `tasks` and `optimizers`; "
            "`robustness init quickstart` gives one to start from"
        )
    return Document(content, folder, path.stem)


def _marked(value: Any, is_varied: bool) -> Any:
    if isinstance(value, dict):
        return {key: _marked(item, is_varied or key == "vary") for key, item in value.items()}
    if isinstance(value, list) and is_varied:
        return [_marked(item, False) for item in value]
    return FromCommandLine(value) if isinstance(value, str) else value


def _with_labels(content: dict[str, Any]) -> dict[str, Any]:
    """`tasks: [quadratic]` is short for `tasks: {quadratic: }`."""
    return content | {
        key: dict.fromkeys(names)
        for key in _LABELLED
        if isinstance(names := content.get(key), list) and all(isinstance(n, str) for n in names)
    }


def _refuse_if_idle(key: str, content: dict[str, Any], override: str) -> None:
    """An override meant to shrink a study must not leave all of it to run."""
    section, _, name = key.partition(".")
    if section != "grid" or not isinstance(entries := content.get("optimizers"), dict):
        return
    blocks = [
        b for entry in entries.values() for b in (entry if isinstance(entry, list) else [entry])
    ]
    if all(isinstance(block, dict) and name in block for block in blocks):
        raise InputError(
            f"--set {override}: every optimizer has its own {name}, so this would change nothing; "
            f"set 'optimizers.*.{name}'"
        )


def _with(node: Any, key: str, value: Any, override: str, within: tuple[str, ...] = ()) -> Any:
    """A copy of `node` with the dotted `key` set. YAML aliases share nodes, so none is changed."""
    if isinstance(node, list) and all(isinstance(item, dict) for item in node):
        return [_with(block, key, value, override, within) for block in node]
    if not isinstance(node, dict | None):
        raise InputError(f"--set {override}: {key!r} is asked of a value that has no keys")
    node = dict(node or {})
    # A label may itself hold dots, so the longest one that fits wins.
    fitting = [name for name in node if isinstance(name, str) and f"{key}.".startswith(f"{name}.")]
    head = max(fitting, key=len, default=key.partition(".")[0])
    rest = key[len(head) + 1 :]
    if len(within) == 1 and within[0] in _LABELLED and rest and head not in (*node, "*"):
        raise InputError(f"--set {override}: {unknown(within[0][:-1], head, map(str, node))}")
    if head in RATE_NAMES and (within == ("grid",) or within[:-1] == ("optimizers",)):
        # Only the plug-ins can tell whether the two names are one key, so both stay for now.
        ranges = [node[name] for name in RATE_NAMES if isinstance(node.get(name), dict)]
        node[FromCommandLine(head)] = node.pop(head, ranges[0] if ranges else None)
    if head in LENGTHS and within[:-1] == ("tasks",):
        # Only the workload can tell whether `grad_evals` is its length.
        node[FromCommandLine(head)] = node.pop(head, None)
    for name in list(node) if head == "*" else [head]:
        below = (*within, name)
        node[name] = _with(node.get(name), rest, value, override, below) if rest else value
    # A task's length is given one way or the other, and the override is the later word.
    if other := {"steps": "epochs", "epochs": "steps"}.get(key):
        node.pop(other, None)
    return node
