"""A copy of this very package, so that a cluster runs it whichever release it has, if any."""

import importlib.util
import shutil
from importlib import metadata
from pathlib import Path

DISTRIBUTION = "minimax-robustness"


def copy_packages(folder: Path) -> list[str]:
    copies = []
    for package in ("robustness", "robustness_workloads"):
        spec = importlib.util.find_spec(package)
        assert spec is not None and spec.origin is not None
        copies.append(str(folder / package))
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(spec.origin).parent, copies[-1], ignore=ignored)
    return copies


def copy_record(folder: Path) -> None:
    """The release's number, which a driver writes in the store."""
    version = metadata.version(DISTRIBUTION)
    record = folder / f"minimax_robustness-{version}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {DISTRIBUTION}\nVersion: {version}\n")
