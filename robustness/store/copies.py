"""The two files of a store that get replaced: the manifest and the trials table.

Each is kept twice and counts its revisions, so either copy may be missing, damaged or stale.
"""

import functools
import json
import logging
import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from robustness.errors import InputError
from robustness.store.folder import MEND, Folder, footer_notes, parsed
from robustness.store.locking import seen_under_lock
from robustness.store.schema import FORMAT, Manifest

logger = logging.getLogger(__name__)

MANIFEST = "study.json"
PUBLISHED = "trials/trials.parquet"
SPARE = "_spare"
REVISION = "robustness_revision"
MISSING, DAMAGED, STALE = "missing", "damaged", "stale"
UNLIKE = "unlike its twin of the same revision, so one was edited or damaged"


def both(name: str) -> tuple[str, str]:
    """In the order of writing and of reading, in which the spare is never seen far ahead."""
    return f"{SPARE}/{posixpath.basename(name)}", name


@functools.cache
def warn_once(text: str) -> None:
    logger.warning("%s", text)


@dataclass
class Newest:
    """The newer of a file's whole copies."""

    folder: Folder
    name: str
    content: pa.Buffer | None = None
    revisions: dict[str, int] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    """What is wrong with either copy."""
    causes: dict[str, str] = field(default_factory=dict)

    @property
    def revision(self) -> int:
        return max(self.revisions.values(), default=0)

    @property
    def is_absent(self) -> bool:
        return list(self.faults.values()) == [MISSING, MISSING]

    def says(self, copy: str) -> str:
        cause = f" ({self.causes[copy]})" if copy in self.causes else ""
        return f"{self.folder}/{copy} is {self.faults[copy]}{cause}"

    def warn(self) -> None:
        """For readers. A copy that is one revision behind may be about to be replaced."""
        is_behind = self.revisions.get(self.name) == self.revision - 1
        if self.content is not None and self.name in self.faults and not is_behind:
            warn_once(f"{self.says(self.name)}, so its spare copy is read. {MEND}")
        if self.faults.get(spare := both(self.name)[0]) == UNLIKE:
            warn_once(f"{self.says(spare)}. {self.name} is read as it is")


def _newest(
    folder: Folder,
    name: str,
    revision_of: Callable[[pa.Buffer], int],
    rank: Callable[[pa.Buffer, int], tuple[int, ...]],
) -> Newest:
    """`revision_of` raises ValueError for damage. `rank` decides between copies that differ."""
    found = Newest(folder, name)
    whole: dict[str, pa.Buffer] = {}
    for copy in both(name):
        try:
            content = folder.read(copy)
            twins = [other for other in whole if whole[other] == content]
            found.revisions[copy] = found.revisions[twins[0]] if twins else revision_of(content)
            whole[copy] = whole[twins[0]] if twins else content
        except (FileNotFoundError, NotADirectoryError):
            found.faults[copy] = MISSING
        except InputError:
            raise
        except ValueError as error:
            found.faults[copy] = DAMAGED
            found.causes[copy] = " ".join(str(error).split())[:200]
    if len({id(content) for content in whole.values()}) > 1:
        older = min(whole, key=lambda copy: rank(whole[copy], found.revisions[copy]))
        found.faults[older] = (
            UNLIKE if min(found.revisions.values()) == found.revision > 0 else STALE
        )
        del whole[older]
    found.content = next(iter(whole.values()), None)
    return found


def trials(folder: Folder) -> Newest:
    """Both copies are fetched and checked, so a driver does it once under its lock."""

    def rank(content: pa.Buffer, revision: int) -> tuple[int, ...]:
        # The first release counted no revisions. A stale table names parts that have since been
        # merged or set aside, or else has fewer results.
        rows = parsed(content, columns=["part", "status"])
        parts = {f"{part}.parquet" for part in pc.unique(rows["part"]).drop_null().to_pylist()}
        results = len(rows.filter(pc.field("status") != "failed"))
        return revision, -len(parts - set(folder.names("metrics"))), results, len(rows)

    def revision_of(content: pa.Buffer) -> int:
        return int(footer_notes(content).get(REVISION.encode(), 0))

    if PUBLISHED not in (seen := seen_under_lock(folder)):
        seen[PUBLISHED] = _newest(folder, PUBLISHED, revision_of, rank)
    return seen[PUBLISHED]


def manifest(folder: Folder) -> Newest:
    """Raises InputError if the store's format is newer than this release's."""

    def rank(content: pa.Buffer, revision: int) -> tuple[int, ...]:
        # If the first release wrote the trials last, it left a spare manifest as it was.
        return not revision and not trials(folder).revision, revision

    def revision_of(content: pa.Buffer) -> int:
        fields = json.loads(content.to_pybytes())
        written = fields.get("format") if isinstance(fields, dict) else None
        if not isinstance(written, int):
            raise ValueError("it names no format")
        if written > FORMAT:
            raise InputError(
                f"{folder} is a store of format {written}, and this release reads "
                f"formats up to {FORMAT}; upgrade minimax-robustness"
            )
        return Manifest.model_validate(fields).revision

    return _newest(folder, MANIFEST, revision_of, rank)
