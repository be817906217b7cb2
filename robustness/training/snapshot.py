"""All the Python state that a plug-in can reach, so as to see it change and to put it back."""

import gc
import itertools
import math
import operator
import random
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from io import IOBase
from types import (
    CellType,
    CodeType,
    FunctionType,
    GeneratorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler

from robustness.training.recovery import is_library_file

_LARGEST_COPIED = 2**20
"""Elements of a tensor or array. A larger one is data."""
# Of a longer container, and of any once so many entries are watched, only the length is.
_LONGEST_WALKED, _MOST_ENTRIES = 256, 10_000
# The objects of libraries that plug-ins keep their state in.
_HOLDERS = (torch.nn.Module, torch.optim.Optimizer, LRScheduler, SimpleNamespace, Namespace)
_NUMBERS = (bool, int, float, complex, str, bytes)
_MISSING = object()
_UNKNOWN = itertools.count()


class _Cell(NamedTuple):
    """One thing that can change. `read` gives its parts, by their names."""

    name: str
    read: Callable[[], dict[Any, Any]]
    write: Callable[[dict[Any, Any]], object]
    saved: dict[Any, Any]
    view: Collection[Any] | None
    """What `read` reads from, where a glance at that can show that nothing has changed."""
    viewed: tuple[Any, ...]

    def change(self) -> str | None:
        view, viewed = self.view, self.viewed
        if view is not None and len(view) == len(viewed) and all(map(operator.is_, view, viewed)):
            return None
        now = self.read()
        for key in [*self.saved, *now]:
            if not _is_same(now.get(key, _MISSING), self.saved.get(key, _MISSING)):
                return _joined(self.name, key) if isinstance(key, _Attribute) else self.name
        return None


class PluginState:
    """Follows attributes, containers, closures, default arguments and the globals that functions
    name. It stops at libraries, other than the one that the plug-in comes from."""

    def __init__(self, plugin: object) -> None:
        kind = plugin if isinstance(plugin, type) else type(plugin)
        packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
        self._packages = packages - {"robustness", "torch", *sys.stdlib_module_names}
        self._seen: dict[int, object] = {}
        self._cells: list[_Cell] = []
        self._tensors: list[tuple[str, Any, Any]] = []
        self._empty_caches: list[Any] = []
        self._entries = 0
        # A network has many layers of few classes.
        self._members: Callable[[type, type], list[str]] = cache(_members)
        queue = deque([("self", plugin)])
        while queue:
            name, value = queue.popleft()
            if id(value) not in self._seen and not isinstance(value, _NUMBERS):
                self._seen[id(value)] = value
                # Such as a lazy module's parameter, which raises when it is looked at.
                with suppress(RuntimeError, ValueError, TypeError):
                    queue += self._visit(name, value, is_root=value is plugin)

    def changed(self, tensors: bool = True) -> str | None:
        """The name of something that is not as it was. Reading `tensors` makes a GPU wait."""
        if name := next(filter(None, map(_Cell.change, self._cells)), None):
            return name
        for name, tensor, saved in self._tensors if tensors else ():
            if not _is_equal(tensor, saved):
                return name
        return None

    def restore(self) -> None:
        """All but an iterator, which cannot be turned back."""
        for cell in self._cells:
            if cell.change():
                cell.write(cell.saved)
        for _, tensor, saved in self._tensors:
            if not _is_equal(tensor, saved):
                tensor[...] = saved
        for function in self._empty_caches:
            function.cache_clear()

    def _is_own(self, module: str | None) -> bool:
        top = (module or "").partition(".")[0]
        if top in self._packages:
            return True
        file = getattr(sys.modules.get(module or ""), "__file__", None)
        return bool(file) and not is_library_file(str(file))

    def _watch(
        self, name: str, read: Callable[[], Any], write: Callable[[Any], object], view: Any = None
    ) -> Any:
        self._cells.append(_Cell(name, read, write, saved := read(), view, tuple(view or ())))
        return saved

    def _watch_whole(self, name: str, read: Callable[[], Any], write: Any = None) -> None:
        """Something that only its own `write` can take apart, if anything can."""
        kept = read()
        self._watch(name, lambda: {0: _mark(read())}, lambda _: write and write(kept))

    def _attributes(
        self, name: str, owner: Any, only: Iterable[str] | None = None
    ) -> list[tuple[str, Any]]:
        """`owner` is an object, or a module's globals."""
        space = owner if isinstance(owner, dict) else vars(owner)
        wanted = None if only is None else sorted(set(only))
        caches = set(self._members(type(owner), cached_property))
        if isinstance(owner, torch.nn.Module):
            # Steps and scorings each set the mode that they need.
            caches.add("training")

        def read() -> dict[Any, Any]:
            keys = space if wanted is None else filter(space.__contains__, wanted)
            return {_Attribute(k): space[k] for k in keys if k[:2] != "__" and k not in caches}

        def write(saved: dict[Any, Any]) -> None:
            is_class = isinstance(owner, type)
            for key in read().keys() - saved.keys():
                delattr(owner, str(key)) if is_class else space.pop(key)
            for key, value in saved.items():
                if space.get(key, _MISSING) is not value:
                    setattr(owner, str(key), value) if is_class else space.update({str(key): value})

        saved = self._watch(name, read, write, space.values())
        return [(_joined(name, key), value) for key, value in saved.items()]

    def _visit(self, name: str, value: Any, is_root: bool) -> list[tuple[str, Any]]:
        """Watch `value`, and return what it leads to."""
        if isinstance(value, Tensor | np.ndarray):
            self._watch_array(name, value)
        elif isinstance(value, torch.Generator | np.random.RandomState):
            self._watch_whole(name, value.get_state, value.set_state)
        elif isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
            self._watch_whole(name, value.getstate, value.setstate)
        elif isinstance(value, np.random.Generator):
            bits = value.bit_generator
            self._watch_whole(name, lambda: bits.state, lambda s: setattr(bits, "state", s))
        elif isinstance(value, dict | list | set | deque | tuple):
            return self._items(name, value)
        elif isinstance(value, CellType):
            return self._closed_over(name, value)
        elif isinstance(value, partial):
            return [(name, part) for part in (value.func, value.args, value.keywords)]
        elif hasattr(type(value), "cache_info"):
            return self._cached(name, value)
        elif isinstance(value, Iterator) and not (isinstance(value, IOBase) or self._holds(value)):
            self._watch_whole(name, lambda: _position(value))
        elif isinstance(value, FunctionType):
            return self._function(value) if self._is_own(value.__module__) else []
        elif isinstance(value, MethodType):
            return [(name, value.__func__), (name, value.__self__)]
        elif isinstance(value, staticmethod | classmethod | property):
            return [(name, value.fget if isinstance(value, property) else value.__func__)]
        elif isinstance(value, ModuleType):
            return self._attributes(name, value) if self._is_own(value.__name__) else []
        elif isinstance(value, type):
            if self._is_own(value.__module__):
                bases = [(base.__name__, base) for base in value.__bases__]
                return self._attributes(value.__name__, value) + bases
        elif is_root or self._holds(value):
            attributes = self._attributes(name, value) if hasattr(value, "__dict__") else []
            if isinstance(value, torch.nn.Module):
                # Under the names that a user knows them by, and not that of torch's own table.
                attributes += [(_joined(name, key), one) for key, one in value.named_children()]
            return [*attributes, *self._slots(name, value), (name, type(value))]
        return []

    def _holds(self, value: Any) -> bool:
        return isinstance(value, _HOLDERS) or self._is_own(type(value).__module__)

    def _slots(self, name: str, owner: Any) -> list[tuple[str, Any]]:
        slots = self._members(type(owner), MemberDescriptorType)

        def read() -> dict[Any, Any]:
            return {_Attribute(k): getattr(owner, k) for k in slots if hasattr(owner, k)}

        def write(saved: dict[Any, Any]) -> None:
            for key, value in saved.items():
                object.__setattr__(owner, str(key), value)

        saved = self._watch(name, read, write) if slots else {}
        return [(_joined(name, key), value) for key, value in saved.items()]

    def _cached(self, name: str, function: Any) -> list[tuple[str, Any]]:
        """To fill a `functools.lru_cache` is harmless, but whoever gets a result may change it."""
        if not self._is_own(function.__module__):
            return []
        if not function.cache_info().currsize:
            self._empty_caches.append(function)
        kept = [one for one in gc.get_referents(function) if one is not vars(function)]
        # The last dictionary is the cache itself, which holds the results if it has no bound.
        *_, cache = (one for one in kept if isinstance(one, dict))
        return [(f"what {name} keeps", one) for one in [*kept, *cache.values()] if one is not cache]

    def _watch_array(self, name: str, array: Any) -> None:
        if math.prod(array.shape) > _LARGEST_COPIED:
            return
        if isinstance(array, np.ndarray):
            if type(array) is np.ndarray and array.flags.writeable and array.dtype.kind in "biuf":
                self._tensors.append((name, array, array.copy()))
        elif array.layout == torch.strided and not array.is_meta:
            self._tensors.append((name, array.detach(), array.detach().clone()))

    def _items(self, name: str, container: Any) -> list[tuple[str, Any]]:
        def read() -> dict[Any, Any]:
            return dict(container if isinstance(container, dict) else enumerate(container))

        def write(saved: dict[Any, Any]) -> None:
            container.clear()
            if isinstance(container, dict):
                container.update(saved)
            else:
                (getattr(container, "extend", None) or container.update)(saved.values())

        if len(container) > min(_LONGEST_WALKED, max(_MOST_ENTRIES - self._entries, 0)):
            self._entries += 1
            if self._entries < 2 * _MOST_ENTRIES:
                self._watch(name, lambda: {0: len(container)}, lambda saved: None)
            return []
        self._entries += len(container)
        view = container.values() if isinstance(container, dict) else container
        items = read() if isinstance(container, tuple) else self._watch(name, read, write, view)
        return [(f"{name}[{key!r}]", item) for key, item in items.items()]

    def _closed_over(self, name: str, cell: CellType) -> list[tuple[str, Any]]:
        try:
            saved = self._watch(
                name,
                lambda: {0: cell.cell_contents},
                lambda saved: setattr(cell, "cell_contents", saved[0]),
            )
        except ValueError:
            return []
        return [(name, saved[0])]

    def _function(self, function: FunctionType) -> list[tuple[str, Any]]:
        defaults = function.__defaults__, function.__kwdefaults__
        return [
            *self._attributes("", function.__globals__, _names(function.__code__)),
            *self._attributes(function.__name__, function),
            *zip(function.__code__.co_freevars, function.__closure__ or (), strict=True),
            (f"the default arguments of {function.__name__}", defaults),
        ]


class _Attribute(str):
    """A key that is written after a dot."""


def _joined(name: str, key: str) -> str:
    return f"{name}.{key}" if name else str(key)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _position(iterator: Any) -> object:
    if isinstance(iterator, GeneratorType):
        frame = iterator.gi_frame
        values = frame.f_locals.values() if frame else ()
        return frame and frame.f_lasti, [v for v in values if isinstance(v, _NUMBERS)]
    if isinstance(iterator, itertools.count) or hasattr(iterator, "__length_hint__"):
        return repr(iterator), operator.length_hint(iterator)
    # Where it stands cannot be read, so it never counts as unchanged.
    return next(_UNKNOWN)


def _mark(state: Any) -> str:
    """A generator's state, in a form that `==` compares."""
    with np.printoptions(threshold=sys.maxsize):
        return repr(state.numpy().tobytes() if isinstance(state, Tensor) else state)


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (type(one) is type(other) and isinstance(one, _NUMBERS) and one == other)


def _is_equal(one: Any, other: Any) -> bool:
    return one.shape == other.shape and bool(
        ((one == other) | (one != one) & (other != other)).all()
    )


def _members(owner: type, kind: type) -> list[str]:
    members = (item for base in owner.__mro__[:-1] for item in vars(base).items())
    return [key for key, member in members if isinstance(member, kind)]
