"""A local or remote folder whose files appear whole or not at all."""

import os
import posixpath
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from robustness.errors import InputError
from robustness.store.checksum import has_checksum, with_checksum

Location = str | os.PathLike[str]

# Where an object store is, and who asks. Tune forwards only the keys to its workers.
# AWS_EC2_METADATA_DISABLED is each machine's own: it would cut a node off from its instance role.
ENDPOINT_VARIABLES = (
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "CLOUD_STORAGE_EMULATOR_ENDPOINT",
)
SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")

MEND = "`robustness run` or `robustness repair` mends the store"
# pyarrow's default is 15 minutes of silence. Those who can wait longer try again themselves.
_GCS_RETRY_SECONDS = 15
_MOST_READS = 5


class DamagedFileError(InputError):
    """A file of a store is not what was written."""


@contextmanager
def _as_os_error() -> Iterator[None]:
    """pyarrow reports a server's overload or internal error as no OSError."""
    try:
        yield
    except MemoryError:
        raise
    except pa.ArrowException as error:
        raise OSError(str(error)) from error


def _impatient(uri: str) -> str:
    if not uri.startswith(("gs://", "gcs://")) or "retry_limit_seconds=" in uri:
        return uri
    return f"{uri}{'&' if '?' in uri else '?'}retry_limit_seconds={_GCS_RETRY_SECONDS}"


def parsed(content: pa.Buffer, optional: Iterable[pa.Field] = (), **options: Any) -> pa.Table:
    """Raises ValueError if it is not Parquet. Its checksum is the caller's to check.

    Those of the `optional` columns that the file lacks are null.
    """
    try:
        if optional:
            held = pq.read_schema(pa.BufferReader(content))
            options["schema"] = pa.schema(
                [*held, *(c for c in optional if c.name not in held.names)]
            )
        return pq.read_table(pa.BufferReader(content), **options).replace_schema_metadata()
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise ValueError(error) from error


def footer_notes(content: pa.Buffer) -> dict[bytes, bytes]:
    """What was noted in a Parquet file's footer. Raises ValueError if the file is damaged."""
    if not has_checksum(content.to_pybytes()):
        parsed(content)
    return pq.read_metadata(pa.BufferReader(content)).metadata or {}


class Folder:
    def __init__(self, location: Location) -> None:
        self.uri = os.fspath(location)
        if "://" not in self.uri:
            self.uri = self._root = str(Path(self.uri).expanduser().absolute())
            self._fs = fs.LocalFileSystem()
        else:
            try:
                self._fs, self._root = fs.FileSystem.from_uri(uri := _impatient(self.uri))
            except (pa.ArrowException, OSError) as error:
                # pyarrow quotes the URI, with any credentials in it.
                reason = str(error).replace(uri, str(self))
                raise InputError(f"cannot open {self}: {reason}") from None
        self._was_there = False
        with suppress(OSError):
            self._was_there = self.local_path is not None and self.local_path.is_dir()

    def __str__(self) -> str:
        """The location without any credentials or options that its URI holds."""
        scheme, separator, rest = self.uri.partition("://")
        return f"{scheme}://{rest.split('?')[0].rpartition('@')[2]}" if separator else self.uri

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled S3FileSystem holds its secrets, so only the URI travels.
        return Folder, (self.uri,)

    @property
    def local_path(self) -> Path | None:
        return Path(self._root) if isinstance(self._fs, fs.LocalFileSystem) else None

    def child(self, name: str) -> str:
        """The location of a folder inside this one."""
        base, separator, options = (
            self.uri.partition("?") if "://" in self.uri else (self.uri, "", "")
        )
        return f"{base.rstrip('/')}/{name}{separator}{options}"

    def _path(self, name: str) -> str:
        return posixpath.join(self._root, name) if name else self._root

    @_as_os_error()
    def exists(self, name: str) -> bool:
        return bool(self._fs.get_file_info(self._path(name)).type != fs.FileType.NotFound)

    def names(self, directory: str = "") -> list[str]:
        return sorted(self.files(directory))

    @_as_os_error()
    def _listing(self, directory: str) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self._path(directory), allow_not_found=True)
        return self._fs.get_file_info(selector)

    def files(self, directory: str) -> dict[str, fs.FileInfo]:
        """What `directory` holds, by name, without half-written or hidden files."""
        found = self._listing(directory)
        return {info.base_name: info for info in found if not info.base_name.startswith(".")}

    def hidden(self, directory: str, suffix: str) -> dict[str, float]:
        """When each hidden file with this suffix was written, on the store's clock."""
        return {
            info.base_name: info.mtime_ns / 1e9
            for info in self._listing(directory)
            if info.base_name.startswith(".") and info.base_name.endswith(suffix)
        }

    @_as_os_error()
    def read(self, name: str) -> pa.Buffer:
        """One whole version of the file, also if it is replaced meanwhile."""
        path = self._path(name)
        for _ in range(_MOST_READS):
            # A stream would fetch an object in many ranges, each from whichever version is there.
            with self._fs.open_input_file(path) as file:
                size, content = file.size(), file.read_buffer()
            # S3 gives the size in one request, and that many bytes of any version in the next.
            if self.local_path or size == content.size == self._fs.get_file_info(path).size:
                return content
        raise OSError(f"{self}/{name} keeps changing while it is read")

    def read_table(self, name: str, **options: Any) -> pa.Table:
        """Raises FileNotFoundError if the file is gone, and DamagedFileError if unreadable."""
        content = self.read(name)
        try:
            has_checksum(content.to_pybytes())
            return parsed(content, **options)
        except ValueError as error:
            raise DamagedFileError(f"{self}/{name} is damaged ({error}). {MEND}") from error

    @_as_os_error()
    def _upload(self, name: str, content: bytes | pa.Buffer) -> None:
        with self._fs.open_output_stream(self._path(name), compression=None) as stream:
            stream.write(content)

    def write(self, name: str, content: bytes | pa.Buffer) -> None:
        if self.local_path is None:
            # An object appears when its stream closes, and pyarrow cannot abort one. In the main
            # thread Ctrl-C would close it early, and put an empty object in the old one's place.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(self._upload, name, content).result()
            return
        if self._was_there:
            # If its mount is gone, making the folder anew would hide results on this machine.
            self.local_path.stat()
        target = self.local_path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        self._was_there = True
        # Readers of a Parquet folder skip names that start with a dot.
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def write_table(self, name: str, table: pa.Table, **notes: str) -> None:
        self.write(name, with_checksum(table, **notes))

    @_as_os_error()
    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._fs.delete_file(self._path(name))
