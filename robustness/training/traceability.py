"""Holding a task's plug-ins to their promise to be `traceable`, for as long as they train."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torch import Tensor

from robustness.optimizers.contract import Optimizer
from robustness.study.packing import shared_settings
from robustness.study.resolved import Params, canonical
from robustness.training.modules.workload import ModuleWorkload
from robustness.training.probing import Verdict, probe_optimizer, probe_workload
from robustness.training.randomness import SET_UP_SEED, generator_states, others_seeded, seeded
from robustness.training.recovery import StartOver
from robustness.training.snapshot import PluginState
from robustness.training.workload import Workload


class UnrepeatableError(RuntimeError):
    """No way of stepping would give this plug-in the same result twice."""


def says_traceable(plugin: type) -> bool:
    """A `Game` or a `Minimization` is taken to, unless it denies it."""
    if issubclass(plugin, ModuleWorkload):
        return plugin.traceable
    return bool(vars(plugin).get("traceable"))


def _examined(workload: Workload) -> Verdict:
    if not isinstance(workload, ModuleWorkload):
        return probe_workload(workload)
    # Its first `init` sets it up, which is no change to be put back.
    with seeded(SET_UP_SEED, workload.device), others_seeded(SET_UP_SEED):
        workload.init()
    verdict = probe_workload(workload)
    if verdict.is_traceable and workload.stray_draws:
        return Verdict(False, workload.stray_draws)
    return verdict


class Audit:
    """Probes each plug-in once, and watches the workload in each pack.

    What a pack changes in a plug-in that keeps state is put back when the pack ends. Nothing is
    watched between packs, when another task may be at work on the same globals.
    """

    def __init__(self, workload: Workload, say: Callable[[str], None]) -> None:
        self._workload, self._say = workload, say
        self._of_workload = None if says_traceable(type(workload)) else Verdict(is_traceable=False)
        self._of_optimizers: dict[object, Verdict] = {}
        self._to_restore: list[PluginState] = []
        self._before_init: PluginState | None = None
        self._at_start: PluginState | None = None
        self._watched: PluginState | None = None
        self._has_scored = False

    def begin_pack(self) -> Verdict:
        """On the workload. To be called before its `init`."""
        self.end_pack()
        workload = self._workload
        if self._of_workload is None:
            self._of_workload = self._told(type(workload), _examined(workload))
        self._before_init = PluginState(workload) if self._of_workload.is_traceable else None
        return self._heeded(self._of_workload, workload)

    def watch_workload(self) -> bool:
        """From after its `init`. Whether that changed it, so that a recording suits one seed."""
        self._at_start = self._watched = before = self._before_init
        if not (before and before.changed()):
            return False
        self._to_restore.append(before)
        self._at_start = self._watched = PluginState(self._workload)
        return True

    def of_optimizer(self, kind: type, cell: Params, x: Tensor, y: Tensor) -> Verdict:
        if not (issubclass(kind, Optimizer) and says_traceable(kind)):
            return Verdict(is_traceable=False)
        if (key := (kind, canonical(shared_settings(cell)))) not in self._of_optimizers:
            found = probe_optimizer(kind, cell, x, y, self._workload)
            self._of_optimizers[key] = self._told(kind, found)
        return self._heeded(self._of_optimizers[key], kind)

    def end_pack(self) -> None:
        self._before_init = self._at_start = self._watched = None
        while self._to_restore:
            self._to_restore.pop().restore()

    @contextmanager
    def watching(self, is_scoring: bool = False) -> Iterator[None]:
        """Around the workload's own code, whose first calls need not be like its later ones."""
        with self.watching_draws("in `draws`"):
            yield
        name = self._watched and self._watched.changed(tensors=is_scoring)
        if is_scoring and not self._has_scored:
            # The first scoring comes before the steps, and may fill in a cache for the later ones.
            self._has_scored = True
            self._watched = PluginState(self._workload) if name else self._watched
        elif name and self._at_start:
            self._to_restore.append(self._at_start)
            self._revoke(Verdict(False, f"changes `{name}`", keeps_state=True))

    @contextmanager
    def watching_draws(self, where: str) -> Iterator[None]:
        before = self._watched and generator_states(self._workload.device)
        yield
        if before and generator_states(self._workload.device) != before:
            self._revoke(Verdict(False, f"draws from torch's global generator {where}"))

    def _revoke(self, verdict: Verdict) -> None:
        self._of_workload = self._told(type(self._workload), verdict)
        raise StartOver

    def _told(self, kind: type, verdict: Verdict) -> Verdict:
        if verdict.cause and verdict.is_repeatable:
            promise = "" if issubclass(kind, ModuleWorkload) else "says that it is traceable but "
            self._say(f"takes the plain step with {kind.__name__}, which {promise}{verdict.cause}")
        return verdict

    def _heeded(self, verdict: Verdict, plugin: object) -> Verdict:
        if not verdict.is_repeatable:
            kind = plugin if isinstance(plugin, type) else type(plugin)
            raise UnrepeatableError(f"{kind.__name__} {verdict.cause}")
        if verdict.keeps_state:
            self._to_restore.append(PluginState(plugin))
        return verdict
