"""A report's folder, in which only the report's own files are ever replaced or deleted."""

import hashlib
import json
import re
from collections.abc import Iterable

from robustness.errors import InputError
from robustness.store.folder import Folder, Location
from robustness.store.publishing import unwritable

LISTING = "report-files.json"
_OWN_NAME = re.compile(r"figures/[a-z0-9_-]+\.(png|pdf)")


def file_name(label: str) -> str:
    """Safe on any file system, and different for different labels."""
    safe = re.sub(r"[^a-z0-9-]+", "-", label.lower()).strip("-")[:40]
    return safe if safe == label else f"{safe}_{hashlib.sha256(label.encode()).hexdigest()[:6]}"


class Output:
    def __init__(self, location: Location) -> None:
        self.folder = Folder(location)
        try:
            self._written = set(json.loads(self.folder.read(LISTING).to_pybytes()))
        except (FileNotFoundError, ValueError, TypeError):
            self._written = set()
        except OSError as error:
            raise unwritable(self.folder, error) from error

    def replace(self, files: dict[str, bytes]) -> None:
        try:
            present = {
                *self.folder.names(),
                *(f"figures/{n}" for n in self.folder.names("figures")),
            }
            if foreign := sorted(present & files.keys() - self._written):
                raise InputError(
                    f"--out: {self.folder} holds {foreign[0]}, which its {LISTING} does not list "
                    "as part of a report; move it away or choose another folder"
                )
            stale = {n for n in self._written - files.keys() if _OWN_NAME.fullmatch(str(n))}
            # Listed before they are written, so that a rerun after a crash knows them as its own.
            self._list([*files, *stale])
            for name, content in files.items():
                self.folder.write(name, content)
            for name in stale:
                self.folder.delete(name)
            self._list(files)
        except OSError as error:
            raise unwritable(self.folder, error) from error

    def _list(self, names: Iterable[str]) -> None:
        self.folder.write(LISTING, json.dumps(sorted(names), indent=1).encode())
