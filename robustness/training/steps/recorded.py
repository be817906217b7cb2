"""A step's tensor operations, recorded once, to run them without torch.func's overhead."""

import operator
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Node
from torch.utils.weak import WeakIdKeyDictionary

from robustness.training.dispatch import TorchDispatchMode, shape_depends_on_values
from robustness.training.steps.contract import Function, Step, StepOutput, UnfitError
from robustness.training.trees import map_tensors, tensors_in

aten = torch.ops.aten
# The tensor of a literal is recorded as a constant, which a step must not change in place.
_RECORDED_AS = {aten.lift_fresh.default: aten.lift_fresh_copy.default}


class Recording(NamedTuple):
    graph: GraphModule
    """From the own tensors and then the shared ones, to the function's list of results.

    A node's `meta["val"]` has the shape and dtype of its result, or of each of them.
    """
    evaluations: float


class RecordedStep(Step):
    name = "recorded"

    def __init__(self, function: Function, own: list[Tensor], shared: list[Tensor]) -> None:
        self._graph, self._evaluations = record(function, own, shared)

    def __call__(self, own: list[Tensor], steps: Sequence[list[Tensor]]) -> StepOutput:
        *carried, finite = self._graph.forward(*own, *steps[0])
        return StepOutput(carried, finite[None], self._evaluations)


def record(function: Function, own: list[Tensor], shared: list[Tensor]) -> Recording:
    # Copies, because one tensor given twice would be recorded as one input.
    own, shared = ([tensor.clone() for tensor in group] for group in (own, shared))
    with _Recorder([*own, *shared]) as recorder:
        results, evaluations = function(own, shared)
    return Recording(recorder.finished(results), evaluations)


class _Recorder(TorchDispatchMode):
    """Gives the graph that torch's `make_fx` would. That makes a fake tensor of every result, and
    takes ten times as long."""

    def __init__(self, inputs: list[Tensor]) -> None:
        super().__init__()
        self._graph = Graph()
        self._constants: dict[str, Tensor] = {}
        # Weak, so that recording takes no more memory than a step.
        self._nodes = WeakIdKeyDictionary()
        # For each storage seen, whether it is an input's or was made in the step.
        self._varies = WeakIdKeyDictionary()
        self._obstacle = ""
        for at, tensor in enumerate(inputs):
            self._note(tensor, self._graph.placeholder(f"input_{at}"))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.data_dependent_output in func.tags:
            if not all(map(self._is_constant, tensors_in((args, kwargs)))):
                self._obstacle = self._obstacle or f"{func} reads a tensor's value"
            return func(*args, **kwargs)
        # Also where the result is unused, since Python may read its shape.
        if shape_depends_on_values(func, args):
            self._obstacle = (
                self._obstacle or f"the shape of what {func} gives depends on the values"
            )
        func = _RECORDED_AS.get(func, func)
        # A call that raises, and that its caller tries in another way, leaves no node.
        given, result = map_tensors(self._node, (args, kwargs)), func(*args, **kwargs)
        self._note(result, self._graph.call_function(func, *given))
        return result

    def _node(self, tensor: Tensor) -> Node:
        if (node := self._nodes.get(tensor)) is not None:
            return node
        if not self._is_from_outside(tensor):
            self._obstacle = self._obstacle or (
                "a tensor is made from another in a way that cannot be recorded, "
                "such as `as_subclass` or `Parameter`"
            )
        self._constants[name := f"constant_{len(self._constants)}"] = tensor
        return self._graph.get_attr(name)

    def _note(self, result: Any, node: Node) -> None:
        node.meta["val"] = map_tensors(
            lambda t: SimpleNamespace(shape=t.shape, dtype=t.dtype), result
        )
        if isinstance(result, Tensor):
            self._nodes[result] = node
            if result.layout == torch.strided:
                self._varies.setdefault(result.untyped_storage(), True)
        elif isinstance(result, tuple | list):
            for at, part in enumerate(result):
                self._note(part, self._graph.call_function(operator.getitem, (node, at)))

    def _is_constant(self, tensor: Tensor) -> bool:
        """One from outside the step, or a literal that nothing has touched."""
        if (node := self._nodes.get(tensor)) is None:
            return self._is_from_outside(tensor)
        return node.target is aten.lift_fresh_copy.default and not node.users

    def _is_from_outside(self, unknown: Tensor) -> bool:
        """Otherwise it is an alias, made without dispatch, whose first value would be frozen."""
        return unknown.layout != torch.strided or not self._varies.setdefault(
            unknown.untyped_storage(), False
        )

    def finished(self, results: list[Tensor]) -> GraphModule:
        self._graph.output([*map(self._node, results)])
        if self._obstacle:
            raise UnfitError(self._obstacle)
        self._graph.eliminate_dead_code(_has_effect)
        return GraphModule(self._constants, self._graph)


def _has_effect(node: Node) -> bool:
    # BatchNorm moves its statistics without saying so in its schema.
    name = str(node.target)
    return node.is_impure() or ("batch_norm" in name and "backward" not in name)
