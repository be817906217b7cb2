"""Compiled steps, kept across packs, and held to torch's own results before they are trusted."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.fx.experimental import proxy_tensor
from torch.utils._pytree import tree_leaves, tree_map_only, tree_structure

from robustness.training.compiled.building import BuildError
from robustness.training.compiled.kernel import Kernel
from robustness.training.compiled.layers import SpelledOutInstanceNorm
from robustness.training.compiled.program import NotCompilableError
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
        one = self._one(_leaves(arguments), 0)
        # Noting each value as a fake tensor would be most of the work of recording.
        noting = mock.patch.object(proxy_tensor, "extract_val", _noted, create=True)
        with noting, SpelledOutInstanceNorm():
            self._graph, _, self.evaluations = record(step, one, tree_structure(arguments))
        self.kernel = Kernel(self._graph, one, self._own)
        self.unchecked = _CHECKED_STEPS

    def _one(self, leaves: list[Tensor], row: int) -> list[Tensor]:
        return [leaf[row : row + 1] for leaf in leaves[: self._own]] + leaves[self._own :]

    def check(self, leaves: list[Tensor], results: list[Tensor]) -> None:
        """An unstable trial can make much of a rounding error, so one that agrees is enough."""
        size, compared = len(leaves[0]), False
        for row in range(size - 1, -1, -max(size // _CHECKED_TRIALS, 1)):
            expected = self._graph(*self._one(leaves, row))
            if all(tensor.isfinite().all() for tensor in expected):
                compared = True
                if all(map(_close, (result[row] for result in results), expected)):
                    self.unchecked -= 1
                    return
        if compared:
            raise BuildError("a compiled step gave other numbers than torch; please report this")


def _noted(value: Any, *_: Any, **__: Any) -> Any:
    return tree_map_only(Tensor, lambda t: SimpleNamespace(shape=t.shape, dtype=t.dtype), value)


def _close(found: Tensor, expected: Tensor) -> bool:
    """But for the few elements where a sign or a ReLU went the other way."""
    tolerance = 1e-7 if expected.dtype == torch.float64 else 0.03
    found, expected = found.double().flatten(), expected.double().flatten()
    near = (found - expected).abs() <= tolerance * (expected.abs() + expected.abs().mean())
    return bool(near.double().mean() >= 0.995)


def _leaves(arguments: Arguments) -> list[Any]:
    return [*arguments[0], *tree_leaves(arguments[1:])]


def _form(leaves: list[Any], own: int) -> Hashable:
    if all(isinstance(leaf, Tensor) for leaf in leaves):
        return tuple((leaf.shape[at < own :], leaf.dtype) for at, leaf in enumerate(leaves))
    return None


class Kernels:
    """Both ways to step return what `Kernel` does and a step's evaluations, or else None."""

    def __init__(self, say: Callable[[str], None], asked: bool) -> None:
        """Most steps that cannot be compiled would gain nothing, so only who `asked` is told."""
        self._say, self._asked = say, asked
        self._steps: dict[Hashable, dict[Hashable, _Checked | None]] = defaultdict(dict)

    def call(self, key: Hashable, step: Step, arguments: Arguments) -> Any:
        """One step. Steps with the same `key` must be the same function."""
        leaves, steps = _leaves(arguments), self._steps[key]
        form = _form(leaves, len(arguments[0]))
        try:
            if form and form not in steps and len(steps) < _MOST_SHAPES:
                steps[form] = _Checked(step, arguments)
            if not (checked := steps.get(form)):
                return None
            results = checked.kernel([leaves])
            if checked.unchecked:
                checked.check(leaves, results)
            return results, checked.evaluations
        except NotCompilableError as error:
            if self._asked:
                self._say(f"leaves a step uncompiled, as it needs {error}")
        except BuildError as error:
            self._say(f"trains uncompiled, which is slower, as {error}")
        steps[form] = None
        return None

    def call_in_a_row(self, key: Hashable, steps: Sequence[Arguments]) -> Any:
        """Several steps, if one trusted kernel serves them all."""
        leaves = [_leaves(arguments) for arguments in steps]
        form, *others = {_form(one, len(steps[0][0])) for one in leaves}
        checked = self._steps[key].get(form)
        if others or not checked or checked.unchecked:
            return None
        return checked.kernel(leaves), checked.evaluations
