"""What `check` found of a built-in optimizer, kept until this package or torch changes.

Importing torch is over half of a check's time, and this does without it.
"""

import hashlib
import importlib.util
import platform
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from pydantic import TypeAdapter

from robustness.cache import cache_folder, read_checked, write_checked


@dataclass
class Finding:
    """None means that an earlier fault kept this from being checked."""

    task: str
    runs: bool = False
    deterministic: bool | None = None
    packs: bool | None = None
    feasible: bool | None = None
    traceable: bool | None = None
    """Also None if it does not say that it is."""
    faults: list[str] = field(default_factory=list)
    """What breaks the contract."""
    notes: list[str] = field(default_factory=list)
    """What only costs time."""


_FINDINGS = TypeAdapter(list[Finding])


def _place(name: str) -> Path | None:
    entries = metadata.entry_points(group="robustness.optimizers", name=name)
    if [entry.module.partition(".")[0] for entry in entries] != ["robustness"]:
        return None
    hasher = hashlib.sha256(f"{name} {metadata.version('torch')} {platform.uname()}".encode())
    for package in ("robustness", "robustness_workloads"):
        spec = importlib.util.find_spec(package)
        assert spec is not None and spec.origin is not None
        for file in sorted(Path(spec.origin).parent.rglob("*.py")):
            hasher.update(file.read_bytes())
    return cache_folder() / "checks" / hasher.hexdigest()[:32]


def recall(name: str) -> list[Finding]:
    """Empty if nothing is kept."""
    with suppress(OSError):
        if (place := _place(name)) and (content := read_checked(place)):
            return _FINDINGS.validate_json(content)
    return []


def keep(name: str, findings: list[Finding]) -> None:
    """A fault is looked for again, as its cause may have been the machine's."""
    with suppress(OSError):
        if not any(one.faults for one in findings) and (place := _place(name)):
            write_checked(place, _FINDINGS.dump_json(findings))
