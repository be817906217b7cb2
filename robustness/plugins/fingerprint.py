"""The code of a class that has no file, such as one defined in a notebook."""

import dis
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

_BOOKKEEPING = re.compile(r"__(dict|weakref|module|doc|qualname|firstlineno|slotnames|annot.*)__")


class Fingerprint:
    """Walks a class, and the functions, classes and values of its own module that it uses."""

    def __init__(self, root: type) -> None:
        self._home = root.__module__
        self._seen: set[int] = set()
        self.modules: set[str] = set()
        """The other modules that it uses."""
        self.text = "\n".join(self._walk(root))

    def _walk(self, value: Any) -> Iterator[str]:
        if isinstance(value, staticmethod | classmethod):
            yield from self._walk(value.__func__)
        elif isinstance(value, property):
            yield from self._walk(value.fget)
        elif isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            yield value.__name__
        elif isinstance(value, type | FunctionType):
            yield from self._definition(value)
        elif isinstance(value, CodeType):
            for instruction in dis.get_instructions(value):
                yield instruction.opname
                yield from self._walk(instruction.argval)
        elif isinstance(value, dict):
            yield from self._walk(list(value.items()))
        elif isinstance(value, list | tuple):
            yield f"{len(value)} items"
            for item in value:
                yield from self._walk(item)
        elif isinstance(value, set | frozenset):
            yield from sorted(map(repr, value))
        elif isinstance(value, torch.Tensor | np.ndarray):
            array = value.numpy(force=True) if isinstance(value, torch.Tensor) else value
            yield f"{array.shape} {hashlib.sha256(array.tobytes()).hexdigest()}"
        elif isinstance(value, torch.nn.Module):
            yield from self._walk([type(value), repr(value), dict(value.state_dict())])
        else:
            yield re.sub(r" at 0x\w+", "", repr(value))
            yield from self._walk(getattr(value, "__wrapped__", ()))

    def _definition(self, value: type | FunctionType) -> Iterator[str]:
        yield value.__name__
        if isinstance(value, FunctionType):
            value = inspect.unwrap(value)
        if value.__module__ != self._home:
            self.modules.add(value.__module__)
        elif id(value) not in self._seen:
            self._seen.add(id(value))
            yield from self._walk(self._parts(value))

    def _parts(self, value: Any) -> list[Any]:
        if not isinstance(value, type):
            names = sorted(set(_names(value.__code__)) & value.__globals__.keys())
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            used = [value.__globals__[name] for name in names]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]
        members = {k: v for k, v in vars(value).items() if not _BOOKKEEPING.fullmatch(k)}
        if issubclass(value, BaseModel):
            # A task's settings are part of identity by their values.
            members = {k: v for k, v in members.items() if isinstance(v, FunctionType)}
        return [value.__bases__, members]


def _names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _names(instruction.argval)


def has_no_file(plugin: type) -> bool:
    module = sys.modules.get(plugin.__module__)
    # By name, since loading a study imports a user's module anew.
    importable = hasattr(module, plugin.__qualname__)
    return plugin.__module__ == "__main__" or not (importable and hasattr(module, "__file__"))
