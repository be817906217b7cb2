"""Checkpoints of running packs, in `_checkpoints`. Their content is opaque here."""

import hashlib
import logging
from collections.abc import Collection, Iterator, Sequence

from robustness.store.folder import Folder
from robustness.study.resolved import digest

logger = logging.getLogger(__name__)

CHECKPOINTS = "_checkpoints"
_CHECKSUM_BYTES = 32


class CheckpointSlot:
    """The latest checkpoint of the pack that holds exactly these trials, in this order."""

    def __init__(self, folder: Folder, trial_ids: Sequence[str]) -> None:
        self._folder, self.trial_ids = folder, trial_ids
        self._stem = f"{CHECKPOINTS}/{digest(*trial_ids)}"

    def read(self) -> bytes | None:
        try:
            content = self._folder.read(f"{self._stem}.state").to_pybytes()
        except FileNotFoundError:
            return None
        checksum, state = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(state).digest() != checksum:
            logger.warning("%s.state is damaged, so its pack starts over", self._stem)
            return None
        return state

    def write(self, content: bytes) -> None:
        # The list lets a later run form this pack again without reading the state.
        self._folder.write(f"{self._stem}.trials", "\n".join(self.trial_ids).encode())
        self._folder.write(f"{self._stem}.state", hashlib.sha256(content).digest() + content)

    @property
    def state_name(self) -> str:
        return f"{self._stem.partition('/')[2]}.state"

    def delete(self) -> None:
        self._folder.delete(f"{self._stem}.state")
        self._folder.delete(f"{self._stem}.trials")


def saved_packs(folder: Folder) -> Iterator[CheckpointSlot]:
    for name in folder.names(CHECKPOINTS):
        if name.endswith(".trials"):
            try:
                listing = folder.read(f"{CHECKPOINTS}/{name}").to_pybytes()
            except FileNotFoundError:
                continue
            yield CheckpointSlot(folder, listing.decode(errors="replace").split("\n"))


def last_saved(folder: Folder, trial_ids: Collection[str]) -> float:
    """When any of these trials was last in a checkpoint, or 0."""
    files = folder.files(CHECKPOINTS)
    names = [slot.state_name for slot in saved_packs(folder) if slot.trial_ids[0] in trial_ids]
    return max((files[name].mtime_ns / 1e9 for name in names if name in files), default=0.0)


def delete_checkpoints(folder: Folder, trial_ids: Collection[str]) -> None:
    """Delete those that hold any of these trials."""
    for slot in saved_packs(folder):
        if any(trial_id in trial_ids for trial_id in slot.trial_ids):
            slot.delete()
