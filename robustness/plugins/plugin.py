"""From what a study says after `use` or `workload` to a class, on the driver and on workers."""

import ast
import functools
import importlib.util
import inspect
import itertools
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from robustness.errors import InputError, unknown
from robustness.plugins import sources, spelling
from robustness.plugins.fingerprint import (
    Fingerprint,
    ReleasedFingerprint,
    UnhookedFingerprint,
    has_no_file,
)
from robustness.plugins.sources import Sources
from robustness.study.reading import FromCommandLine
from robustness.study.resolved import digest
from robustness.training.recovery import explain, is_library_file

Kind = Literal["optimizer", "workload"]

_BUILT_IN = ("robustness.", "robustness_workloads.")
_FROM_FILE = "_plugin_"


@dataclass(frozen=True)
class Plugin:
    """A class, in a form that can be sent to a node that lacks the user's files."""

    module: str
    name: str
    sources: Sources = field(default_factory=dict)
    pickled: bytes | None = None
    """A class that has no file, sent by value."""
    fingerprint: str = ""
    original: type | None = None
    """That class itself. Unpickling it where it was made would cut it off from its globals."""
    released: tuple["Plugin", ...] = ()
    """That class with the fingerprints, and so the sources, that the first release found."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "original": None}

    def load(self) -> type:
        if self.original is not None:
            return self.original
        sources.provide(self.sources)
        if self.pickled is not None:
            return _unpickled(self.pickled)
        module = importlib.import_module(self.module)
        if not hasattr(module, self.name):
            classes = [name for name, value in vars(module).items() if isinstance(value, type)]
            raise InputError(unknown("class", self.name, classes))
        return getattr(module, self.name)

    def code(self) -> str:
        """What identity takes for this plug-in's code."""
        return self._code(spelling.spelled)

    def has_code(self, code: str) -> bool:
        """Whether this is its code, also as a store of the first release has it."""
        return code == self.code() or code in self._released_codes()

    def pieces(self, code: str) -> list[tuple["Plugin", str]]:
        """The classes that it is made of, each with its part of this code."""
        return [(self, code)]

    def mentions(self, word: str) -> bool:
        """Whether the word is anywhere in a user's code for this class."""
        texts = [source.text for source in self.sources.values()]
        for base in self.load().__mro__:
            if not base.__module__.startswith(_BUILT_IN) and self._is_installed(base):
                texts.append(sources.read(Path(inspect.getfile(base))).text)
        return word.encode() in (self.pickled or b"") or any(word in text for text in texts)

    def _is_installed(self, base: type) -> bool:
        return base.__module__ not in self.sources and not _is_bare(base)

    def _released_codes(self) -> Iterator[str]:
        for plugin, spell in itertools.product(self.released or [self], spelling.RELEASED):
            # Python 3.11 cannot unparse every f-string that it can parse.
            with suppress(ValueError):
                yield plugin._code(spell)

    def _code(self, spell: spelling.Spelling) -> str:
        plugin = self.load()
        if plugin.__module__.startswith(_BUILT_IN):
            return _revision(plugin)
        texts = [spell(ast.parse(source.text, source.path)) for source in self.sources.values()]
        parts = [self.name, self.fingerprint, *sorted(texts)]
        for base in plugin.__mro__:
            if base.__module__.startswith(_BUILT_IN):
                parts += [_revision(base)] if "revision" in vars(base) else []
            elif self._is_installed(base):
                parts.append(spell(ast.parse(sources.read(Path(inspect.getfile(base))).text)))
        return f"{plugin.__name__} {digest(*parts)[:12]}"


@functools.lru_cache(maxsize=64)
def _unpickled(pickled: bytes) -> type:
    import cloudpickle

    return cloudpickle.loads(pickled)


def _revision(plugin: Any) -> str:
    return f"{plugin.__name__} revision {plugin.revision}"


def _is_bare(base: type) -> bool:
    """Whether the class says nothing of the method, or has no file to read."""
    top = base.__module__.partition(".")[0]
    frame = top in sys.stdlib_module_names or base.__module__ == "torch.optim.optimizer"
    return frame or has_no_file(base)


def installed(kind: Kind) -> dict[str, metadata.EntryPoint]:
    return {entry.name: entry for entry in metadata.entry_points(group=f"robustness.{kind}s")}


def find(use: Any, kind: Kind, folder: Path) -> Plugin:
    """`use` is an entry point's name, `file.py:Class`, `module:Class` or a class."""
    try:
        plugin = _find(use, kind, Path.cwd() if isinstance(use, FromCommandLine) else folder)
        if not isinstance(plugin.load(), type):
            raise InputError(f"{use} is not a class")
        plugin = _with_all_imports(plugin)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"could not load {use}: {explain(error)}") from None
    return plugin


def _find(use: Any, kind: Kind, folder: Path) -> Plugin:
    if isinstance(use, type):
        return _from_class(use)
    if not isinstance(use, str):
        raise InputError(f"name the {kind} as a built-in, file.py:Class or module:Class")
    place, colon, name = (part.strip() for part in use.rpartition(":"))
    if use.endswith(".py"):
        raise InputError(f"say which class of {use}, as in {use}:Class")
    if not colon:
        if (entry := installed(kind).get(use)) is None:
            key = "use" if kind == "optimizer" else "workload"
            raise InputError(
                f"{unknown(kind, use, installed(kind))}; for your own, write `{key}: file.py:Class`"
            )
        return _from_module(entry.module, entry.attr)
    if place.endswith(".py"):
        return _from_file(folder / Path(place).expanduser(), name)
    if sources.locate(place, folder):
        return Plugin(place, name, sources.gather({}, [place], folder))
    return _from_module(place, name)


def _from_file(path: Path, name: str) -> Plugin:
    source = sources.read(path)
    # A name of its own, so that a file called torch.py or adam.py replaces nothing.
    module = f"{_FROM_FILE}{digest(source.path)[:12]}"
    return Plugin(module, name, sources.gather({module: source}, [], path.parent))


def _from_module(module: str, name: str) -> Plugin:
    return Plugin(module, name, _local_sources(module))


def _local_sources(module: str) -> Sources:
    """The sources of a module that Python finds outside its installed packages."""
    top = module.partition(".")[0]
    if f"{top}.".startswith((*_BUILT_IN, _FROM_FILE, "__main__")) or top in sys.stdlib_module_names:
        return {}
    sources.withdraw(module)
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:
        return {}
    if spec is None:
        return {}
    places = spec.submodule_search_locations or [spec.origin or ""]
    folders = [Path(place).parent for place in places if not is_library_file(place)]
    return {
        name: s for folder in folders for name, s in sources.gather({}, [module], folder).items()
    }


def _with_all_imports(plugin: Plugin) -> Plugin:
    """Add the user's code that it imports from other folders, once it has set its own path."""
    found, seen = dict(plugin.sources), set(plugin.sources)
    while wanted := {name for item in found.items() for name in sources.imports(*item)} - seen:
        seen |= wanted
        ours = {name.partition(".")[0] for name in plugin.sources}
        for name in sorted(name for name in wanted if name and name.partition(".")[0] not in ours):
            found = _local_sources(name) | found
    return replace(plugin, sources=found, released=tuple(map(_with_all_imports, plugin.released)))


def _from_class(plugin: type) -> Plugin:
    import cloudpickle

    if not has_no_file(plugin):
        module, path = plugin.__module__, Path(inspect.getfile(plugin))
        if module.startswith(_BUILT_IN) or is_library_file(str(path)):
            return Plugin(module, plugin.__name__)
        # By where its file lies, since it may have been imported from outside Python's path.
        depth = module.count(".") + (path.name == "__init__.py")
        if depth < len(path.parents) and sources.locate(module, path.parents[depth]) == path:
            return Plugin(
                module, plugin.__name__, sources.gather({}, [module], path.parents[depth])
            )
        return _from_file(path, plugin.__name__)
    pickled = cloudpickle.dumps(plugin)

    def seen_by(walk: ReleasedFingerprint) -> Plugin:
        used: Sources = {}
        for module in sorted(walk.modules):
            used |= _local_sources(module)
        return Plugin("", plugin.__name__, used, pickled, walk.text, plugin)

    released = (seen_by(ReleasedFingerprint(plugin)), seen_by(UnhookedFingerprint(plugin)))
    return replace(seen_by(Fingerprint(plugin)), released=released)
