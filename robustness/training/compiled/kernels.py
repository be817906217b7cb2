"""Compiled steps, kept across packs, and held to torch's own results before they are trusted."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_structure

from robustness.training.compiled.building import BuildError
from robustness.training.compiled.kernel import Kernel
from robustness.training.compiled.layers import SpelledOutInstanceNorm
from robustness.training.compiled.program import NotCompilableError
from robustness.training.recovery import explain, is_out_of_memory
from robustness.training.replay import Step, record

_CHECKED_STEPS = 3
_CHECKED_TRIALS = 8
# Draws whose shapes keep changing would be compiled without end.
_MOST_SHAPES = 4

Arguments = tuple[Any, ...]
"""A step's. The first is a list of the tensors that have a trial axis."""


class _Checked:
    def __init__(self, step: Step, arguments: Arguments) -> None:
        self._own = len(arguments[0])
        one = self._one(_flattened(arguments)[0], 0)
        with SpelledOutInstanceNorm():
            self._graph, _, self.evaluations = record(step, one, tree_structure(arguments))
        self.kernel = Kernel(self._graph, one, self._own)
        self.unchecked = _CHECKED_STEPS
        for result, given in zip(self.kernel.results[:-1], one, strict=False):
            if (result.shape, result.dtype) != (given.shape, given.dtype):
                raise NotCompilableError("a buffer that changes its shape or type")

    def _one(self, leaves: list[Tensor], row: int) -> list[Tensor]:
        one = [leaf[row : row + 1] for leaf in leaves[: self._own]] + leaves[self._own :]
        return [leaf.contiguous() for leaf in one]

    def check(self, leaves: list[Tensor], results: list[Tensor]) -> None:
        """An unstable trial can make much of a rounding error, so one that agrees is enough."""
        size, compared = len(leaves[0]), False
        for row in range(size - 1, -1, -max(size // _CHECKED_TRIALS, 1)):
            expected = self._graph(*(given := self._one(leaves, row)))
            if all(tensor.isfinite().all() for tensor in expected):
                compared = True
                *moved, finite = (result[row] for result in results)
                if finite == expected[-1] and all(map(_close, moved, expected, given)):
                    self.unchecked -= 1
                    return
        if compared:
            raise BuildError("a compiled step gave other numbers than torch; please report this")


def _close(found: Tensor, expected: Tensor, before: Tensor) -> bool:
    """As a share of the change, but for the few elements where a sign or a ReLU went otherwise."""
    if not expected.is_floating_point():
        return bool((found == expected).all())
    share = 1e-6 if expected.dtype == torch.float64 else 0.03
    rounding = 256 * torch.finfo(expected.dtype).eps
    found, expected, before = (tensor.double() for tensor in (found, expected, before))
    allowed = share * (expected - before).abs() + rounding * expected.abs()
    return bool(((found - expected).abs() <= allowed + allowed.mean()).double().mean() >= 0.995)


def _flattened(arguments: Arguments) -> tuple[list[Any], Hashable]:
    """The leaves, and all about them that a kernel is made for; None unless they are tensors."""
    own, (shared, structure) = arguments[0], tree_flatten(arguments[1:])
    if not all(isinstance(leaf, Tensor) for leaf in shared):
        return [], None
    forms = [(leaf.shape[1:], leaf.dtype) for leaf in own] + [(t.shape, t.dtype) for t in shared]
    return [*own, *shared], (structure, *forms)


class Kernels:
    """Both ways to step return what `Kernel` does and a step's evaluations, or else None."""

    def __init__(self, say: Callable[[str], None], asked: bool) -> None:
        """Most steps that cannot be compiled would gain nothing, so only who `asked` is told."""
        self._say, self._asked = say, asked
        self._steps: dict[Hashable, dict[Hashable, _Checked | None]] = defaultdict(dict)

    def call(self, key: Hashable, step: Step, arguments: Arguments) -> Any:
        """One step. Steps with the same `key` must be the same function."""
        (leaves, form), steps = _flattened(arguments), self._steps[key]
        try:
            if form and form not in steps and len(steps) < _MOST_SHAPES:
                steps[form] = _Checked(step, arguments)
            if not (checked := steps.get(form)):
                return None
            results = checked.kernel([leaves])
            if checked.unchecked:
                checked.check(leaves, results)
            return results, checked.evaluations
        except BuildError as error:
            self._say(f"trains uncompiled, which is slower, as {error}")
        except Exception as error:
            # If the fault is the step's own, torch will raise it again.
            if is_out_of_memory(error):
                raise
            if self._asked:
                known = isinstance(error, NotCompilableError)
                cause = f"it needs {error}" if known else f"compiling raised {explain(error)}"
                self._say(f"leaves a step uncompiled, as {cause}")
        steps[form] = None
        return None

    def call_in_a_row(self, key: Hashable, steps: Sequence[Arguments]) -> Any:
        """Several steps, if one trusted kernel serves them all."""
        leaves, forms = zip(*map(_flattened, steps), strict=True)
        form, *others = set(forms)
        checked = self._steps[key].get(form)
        if others or not checked or checked.unchecked:
            return None
        return checked.kernel(leaves), checked.evaluations
