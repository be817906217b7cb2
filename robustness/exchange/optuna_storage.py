"""Opening an Optuna storage, with its credentials kept out of every message."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend
from sqlalchemy import URL, make_url
from sqlalchemy.exc import NoSuchModuleError, SQLAlchemyError

from robustness.errors import InputError

OURS = "robustness"
"""The user attribute in which an exported study describes its task and optimizer."""

_EXAMPLES = "such as sqlite:///sweep.db or postgresql://user:password@host/database"


def shown(location: str) -> str:
    """The location without the user, password and options that a URL may hold."""
    scheme, separator, rest = location.partition("://")
    if not separator:
        return location.rpartition("@")[2]
    credentials, _, address = rest.rpartition("@")
    # Here the `@` may stand inside an option's value, and what follows it may be a secret too.
    return f"{scheme}://{'…' if '?' in credentials else address.partition('?')[0]}"


@contextmanager
def opened(location: str, *, create: bool) -> Iterator[BaseStorage]:
    """A database URL, a SQLite file or a journal file. Without `create`, it must exist."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        if "://" not in location and location.lower().endswith((".log", ".journal")):
            yield _journal(Path(location).expanduser(), create)
        else:
            with _database(location, create) as storage:
                yield storage
    finally:
        optuna.logging.set_verbosity(verbosity)


def _check_file(path: Path, create: bool) -> None:
    # SQLite and Optuna would make an empty storage of a mistyped name.
    if not create and not path.is_file():
        raise InputError(f"there is no Optuna storage at {path.absolute()}; check the path")
    if not path.absolute().parent.is_dir():
        raise InputError(f"there is no folder {path.absolute().parent}; make it first")


def _journal(path: Path, create: bool) -> JournalStorage:
    _check_file(path, create)
    try:
        return JournalStorage(JournalFileBackend(str(path)))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"cannot open {path} as an Optuna journal file: {error}") from error


def _url(location: str) -> URL:
    if "://" not in location:
        if not location.lower().endswith((".db", ".sqlite", ".sqlite3")):
            raise InputError(f"name an Optuna storage by its URL, {_EXAMPLES}")
        return URL.create("sqlite", database=str(Path(location).expanduser()))
    try:
        return make_url(location)
    except (SQLAlchemyError, ValueError):
        # In a URL that does not parse, there is no telling which part is the password.
        raise InputError(f"the storage's URL is malformed; write one {_EXAMPLES}") from None


@contextmanager
def _database(location: str, create: bool) -> Iterator[RDBStorage]:
    url, name = _url(location), shown(location)
    local = url.get_backend_name() == "sqlite"
    if local:
        if url.database in (None, "", ":memory:") or url.host or url.username:
            raise InputError(f"{name} names no file; write three slashes, as in sqlite:///sweep.db")
        _check_file(Path(str(url.database)), create)
    try:
        try:
            address = url.render_as_string(hide_password=False)
            storage = RDBStorage(address, skip_table_creation=not create)
        except NoSuchModuleError:
            raise InputError(
                f"{name} is not an Optuna storage, {_EXAMPLES}; download a remote file first"
            ) from None
        except ImportError as error:
            driver = getattr(error.__cause__ or error, "name", None) or "driver"
            raise InputError(f"{name} needs the Python package {driver}; install it") from None
        except RuntimeError as error:
            raise InputError(f"{name}: {error}") from None
        try:
            yield storage
        finally:
            storage.remove_session()
            storage.engine.dispose()
    except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", error)
        # A server's driver may quote the credentials in its message.
        reason = str(cause) if local else type(cause).__name__
        check = "the path" if local else "the address, the credentials and that the server is up"
        raise InputError(
            f"cannot use {name} as an Optuna storage ({reason}); check {check}"
        ) from None
