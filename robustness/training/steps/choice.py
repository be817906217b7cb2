"""The one place that decides how a step runs, and that lets no fast way run unproven."""

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from robustness.study.descriptions import later_setting
from robustness.study.file import Resources
from robustness.study.resolved import Study
from robustness.training.draws import Inputs
from robustness.training.precision import precision_of
from robustness.training.recovery import StartOver, explain, is_out_of_memory
from robustness.training.steps.comparison import first_difference
from robustness.training.steps.compiled.building import BuildError, built
from robustness.training.steps.compiled.examples import CompiledExamples
from robustness.training.steps.compiled.step import CompiledStep
from robustness.training.steps.contract import (
    Step,
    StepOutput,
    StepProgram,
    UnfitError,
    UnsupportedError,
)
from robustness.training.steps.cuda_graph import CudaGraphStep
from robustness.training.steps.plain import PlainStep
from robustness.training.steps.recorded import RecordedStep
from robustness.training.workload import Workload, examples_passed_by

STEPS: dict[str, type[Step]] = {
    kind.name: kind for kind in (CudaGraphStep, CompiledStep, RecordedStep, PlainStep)
}
"""From the fastest to the simplest."""

# Recording costs about as much as it saves in this many steps. Both grow with the number of
# operations, so the figure holds for any model.
_RECORDING_PAYS_AFTER = 150
# Many methods treat their first step apart.
_COMPARED_AT_FIRST = 2
# Draws whose shapes or Python values keep changing would be recorded without end.
_MOST_FORMS = 4
_MOST_KEPT = 64


def steps_on(device: torch.device) -> list[str]:
    return [name for name, kind in STEPS.items() if kind.device_type in (None, device.type)]


def missing_tools() -> str | None:
    """What keeps this machine from building the fastest step for a CPU, if anything does."""
    try:
        built('extern "C" void run() {}')
    except BuildError as error:
        return str(error)
    return None


@dataclass(frozen=True)
class StepRequest:
    """What a study asks for one task, and how much work it plans there."""

    step: str = "auto"
    may_compile: bool = True
    trials: int = 0
    """Those of the optimizer that has the most. 0 if there is no plan."""
    seeds: int = 0

    @classmethod
    def of(cls, study: Study, task: str, resources: Resources) -> "StepRequest":
        hosts, planned = study.hosts(), Counter[str]()
        for (name, optimizer), size in study.sizes().items():
            planned[optimizer] += size * (hosts[name] == hosts[task])
        trials = max([1, *planned.values()])
        step = CompiledStep.name if resources.compile is True else resources.step
        return cls(step, resources.compile is not False, trials, len(study.seeds))

    def compiling_pays(self, steps: int, gradient_bytes: Callable[[], int]) -> bool:
        """Compiling a small step takes a second for each optimizer, and saves at least 20 µs on
        each step of a trial and fifty times that on each step of a pack. Compiling a large one
        takes ten seconds, and saves roughly 0.5 ns for each byte. All this follows from the plan,
        not from a clock or from what is left, so that a resumed run rounds as the first did.
        """
        if not (self.may_compile and self.trials):
            return False
        return (
            steps * (self.trials + 50 * self.seeds) >= 40_000
            or steps * self.trials * gradient_bytes() >= 2e10
        )


@dataclass
class _OnTrial:
    """A fast step, and how far it has proven itself."""

    step: Step | None = None
    compared: int = 0
    compared_at_the_end: bool = False


class Stepper:
    """Runs the steps of one task's packs, and keeps what it has built for the next pack."""

    def __init__(
        self,
        request: StepRequest,
        workload: Workload,
        gradient_bytes: Callable[[], int],
        say: Callable[[str], None],
    ) -> None:
        self._request, self._workload = request, workload
        self._gradient_bytes, self._say = gradient_bytes, say
        self._built: dict[Hashable, _OnTrial] = {}
        self._forms: dict[Hashable, list[Hashable]] = defaultdict(list)
        self._dropped: set[tuple[Hashable, type[Step]]] = set()
        self._at_work: dict[Hashable, _OnTrial] = {}
        self._shapes_at_work: Hashable = None
        self._last: type[Step] | None = None
        self._examples = CompiledExamples(say, asked=request.step == CompiledStep.name)

    @cached_property
    def _fast(self) -> list[type[Step]]:
        """Those to try, in order."""
        workload, asked = self._workload, self._request.step
        # With a budget, `steps` is that of whichever optimizer came first.
        length = later_setting(workload.settings, "grad_evals") or workload.steps
        names = steps_on(workload.device)
        if asked in names:
            names = names[names.index(asked) :]
        elif CompiledStep.name in names and not (
            precision_of(workload.settings) == "full"
            and self._request.compiling_pays(length, self._gradient_bytes)
        ):
            names.remove(CompiledStep.name)
        if asked not in ("auto", *names):
            needed = STEPS[asked].device_type
            self._tell(asked, f"it runs on {needed} only, and this is {workload.device.type}")
        return [STEPS[name] for name in names if name != PlainStep.name]

    @property
    def name(self) -> str:
        """Of the way that took the last step; before any, of the first that will be tried."""
        return (self._last or next(iter(self._fast), PlainStep)).name

    @property
    def in_turn(self) -> bool:
        return STEPS[self.name].in_turn

    def note_untraceable(self, plugin: type) -> None:
        if self._request.step not in ("auto", PlainStep.name):
            self._tell(self._request.step, f"{plugin.__name__} is not traceable")

    def _tell(self, name: str, cause: str) -> None:
        self._say(f"takes a slower step than `{name}`, as {cause}")

    def take(
        self, program: StepProgram, own: list[Tensor], block: Sequence[Inputs], traceable: bool
    ) -> StepOutput:
        """Take the first step of `block`, or more. Its steps must have the same form."""
        first = block[0]
        plain = PlainStep(program.function_for(first), own, first.tensors)
        for kind in self._fast if traceable else ():
            if (program.key, kind) in self._dropped:
                continue
            if (on_trial := self._ready(kind, program, own, first)) is None:
                continue
            try:
                if outcome := self._attempt(kind, on_trial, plain, program, own, block):
                    self._last = kind
                    return outcome
            except Exception as error:
                # A larger pack is halved. For this one, a simpler step may need less.
                if len(own[0]) > 1 or not is_out_of_memory(error):
                    raise
                self._drop(kind, on_trial, program, "it ran out of memory on one trial")
        self._last = PlainStep
        return plain(own, [first.tensors])

    def _ready(
        self, kind: type[Step], program: StepProgram, own: list[Tensor], first: Inputs
    ) -> _OnTrial | None:
        shapes = tuple(tensor.shape[kind.in_turn :] for tensor in own)
        key = (program.key, kind, first.form, shapes)
        if key not in self._built:
            is_short = self._workload.steps < _RECORDING_PAYS_AFTER
            if is_short and not kind.in_turn and self._request.step == "auto":
                return None
            forms = self._forms[program.key]
            if first.form not in forms:
                if first.form is None:
                    self._tell(kind.name, "its draws hold objects other than tensors and numbers")
                    return None
                if len(forms) == _MOST_FORMS:
                    self._tell(kind.name, "its draws keep changing their shapes or Python values")
                    return None
                forms.append(first.form)
            if len(self._built) == _MOST_KEPT:
                del self._built[next(iter(self._built))]
            self._built[key] = _OnTrial()
        if self._shapes_at_work != (program.key, shapes):
            self.release()
            self._shapes_at_work = program.key, shapes
        return self._at_work.setdefault(key, self._built[key])

    def _attempt(
        self,
        kind: type[Step],
        on_trial: _OnTrial,
        plain: PlainStep,
        program: StepProgram,
        own: list[Tensor],
        block: Sequence[Inputs],
    ) -> StepOutput | None:
        """None if this way has just been dropped."""
        first, end = block[0], self._workload.steps
        is_early = on_trial.compared < _COMPARED_AT_FIRST
        expected = None

        def plainly() -> StepOutput:
            if any(map(operator.is_not, alike := kind.laid_out(first.tensors), first.tensors)):
                # A `view` in the step may need a draw's own strides.
                with suppress(RuntimeError):
                    return plain(own, [alike])
            return plain(own, [first.tensors])

        if is_early or (first.step == end and not on_trial.compared_at_the_end):
            # An error here is the step's own, and no fault of the fast way.
            block, expected = block[:1], plainly()
        elif block[-1].step == end and not on_trial.compared_at_the_end:
            block = block[:-1]
        try:
            on_trial.step = on_trial.step or kind(program.function_for(first), own, first.tensors)
            outcome = on_trial.step(own, [inputs.tensors for inputs in block])
            if expected is None:
                return outcome
            at = first_difference(outcome, expected, own, plainly)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            cause = str(error) if isinstance(error, UnfitError) else f"it raised {explain(error)}"
            if expected is None:
                plain(own, [first.tensors])
            is_usual = isinstance(error, UnsupportedError) and self._request.step == "auto"
            self._drop(kind, on_trial, program, "" if is_usual else cause)
            return None
        if at is None:
            on_trial.compared += 1
            on_trial.compared_at_the_end |= first.step == end
            return outcome
        what = [*program.carried, "divergence"][at]
        self._drop(kind, on_trial, program, f"it gave other numbers than the plain step ({what})")
        if not is_early:
            raise StartOver
        return None

    def _drop(self, kind: type[Step], on_trial: _OnTrial, program: StepProgram, cause: str) -> None:
        on_trial.step = None
        self.release()
        self._dropped.add((program.key, kind))
        if cause:
            self._tell(kind.name, cause)

    def release(self) -> None:
        """Give back what the last pack's step holds on the device."""
        while self._at_work:
            _, on_trial = self._at_work.popitem()
            if on_trial.step and on_trial.step.release():
                on_trial.compared, on_trial.compared_at_the_end = 0, False

    @contextmanager
    def scoring(self, traceable: bool) -> Iterator[None]:
        """Meanwhile `Workload.over_examples` is compiled, if the steps are."""
        compiles = traceable and not self._workload.packs_evaluation and CompiledStep in self._fast
        with examples_passed_by(self._examples if compiles else None):
            yield
