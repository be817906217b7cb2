"""The lock that a driver holds to change a store's tables. Workers and readers never wait.

Object stores have no locks, so a driver writes a claim, and has the lock if a listing then shows
no other. Of two that claim at once, at least one sees the other. A claim lapses unless it is
renewed, so a driver that was killed with the lock holds the next up for seconds at most.
"""

import random
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from robustness.store.folder import Folder

_LAPSE_SECONDS = 30.0
_RENEW_EVERY_SECONDS = 3.0
_SUFFIX = ".turn"


class Lock:
    def __init__(self, folder: Folder) -> None:
        self.seen: dict[str, Any] = {}
        """What was read of files that only the holder changes. It clears this when it does."""
        self._folder = folder
        self._name = f".{uuid.uuid4().hex}{_SUFFIX}"
        self._renewed = 0.0
        self._over = threading.Event()
        self._renewer = threading.Thread(target=self._keep, daemon=True)

    def _claim(self) -> None:
        now = time.time()
        self._folder.write(self._name, b"")
        self._renewed = now

    def take(self) -> None:
        while True:
            self._claim()
            if self._is_alone():
                self._renewer.start()
                return
            self._folder.delete(self._name)
            time.sleep(random.SystemRandom().uniform(0.02, 0.5))

    def _is_alone(self) -> bool:
        # Ages are taken on the store's own clock, as the machines' clocks may differ.
        claims = self._folder.hidden("", _SUFFIX)
        if (now := claims.pop(self._name, None)) is None:
            raise OSError(f"{self._folder} does not list a file that was just written to it")
        lapsed = [name for name, written in claims.items() if now - written > _LAPSE_SECONDS]
        for name in lapsed:
            self._folder.delete(name)
        return len(lapsed) == len(claims)

    def _keep(self) -> None:
        while not self._over.wait(_RENEW_EVERY_SECONDS) and self._is_held():
            with suppress(OSError):
                self._claim()

    def _is_held(self) -> bool:
        return time.time() - self._renewed < _LAPSE_SECONDS * 2 / 3

    def check(self) -> None:
        """A driver that was suspended or cut off must not write what it read before."""
        if not self._is_held():
            raise OSError(f"this run stalled in its turn at {self._folder}")

    def give_up(self) -> None:
        self._over.set()
        if self._renewer.is_alive():
            self._renewer.join()
        with suppress(OSError):
            self._folder.delete(self._name)


_held: dict[tuple[int, str], Lock] = {}


def _key(folder: Folder) -> tuple[int, str]:
    return threading.get_ident(), folder.uri


def seen_under_lock(folder: Folder) -> dict[str, Any]:
    """Without the lock nothing can be kept, so this is then a new dictionary."""
    return lock.seen if (lock := _held.get(_key(folder))) else {}


@contextmanager
def locked(folder: Folder) -> Iterator[Lock]:
    """May be nested."""
    if (key := _key(folder)) in _held:
        yield _held[key]
        return
    lock = _held[key] = Lock(folder)
    try:
        lock.take()
        yield lock
    finally:
        del _held[key]
        lock.seen.clear()
        lock.give_up()
