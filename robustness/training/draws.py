"""What all trials of a pack share in each step, brought to the device many steps at a time.

It is drawn on the CPU, so that a seed is the same experiment on every device.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import nullcontext
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from robustness.training.problem import Draws
from robustness.training.randomness import Stream, seeded, stream_seed
from robustness.training.trees import Branch, flattened, unflattened
from robustness.training.workload import ContractError, Workload

_BLOCK_BYTES = 2**26
_RECORDABLE = (Tensor, int, float, str, type(None), Enum, np.generic, torch.dtype)


class Inputs(NamedTuple):
    step: int
    rate_scale: float
    tensors: list[Tensor]
    """The same two numbers, and then the tensors of the draws."""
    leaves: list[Any]
    structure: Branch | None
    form: Hashable
    """All about the draws but their tensors' values. None if they hold other objects."""

    def all_draws(self, tensors: list[Tensor] | None = None) -> tuple[Draws, ...]:
        """The step's first draw and those that it moves on to; with `tensors` for their own."""
        given = iter((tensors or self.tensors)[2:])
        leaves = [next(given) if leaf is Tensor else leaf for leaf in self.leaves]
        return unflattened(leaves, self.structure)

    def draws(self, tensors: list[Tensor] | None = None) -> Draws:
        return self.all_draws(tensors)[0]

    def for_step(self, step: int, rate_scale: float) -> "Inputs":
        """The same draws, in another step."""
        numbers = [self.tensors[0].new_full((), number) for number in (step, rate_scale)]
        return self._replace(step=step, rate_scale=rate_scale, tensors=numbers + self.tensors[2:])


def blocks(
    workload: Workload,
    seed: int,
    done: int,
    most: int,
    traceable: bool,
    each: int = 1,
    rate_scale: Callable[[int], float] = lambda step: 1.0,
) -> Iterator[list[Inputs]]:
    """The steps after `done` with `each` draws apiece, up to `most` of one form at a time.

    An untraceable workload gets one at a time, since its next draw may change what a step does.
    """
    block: list[Inputs] = []
    size = 0
    # The draws follow from the seed alone, so a resumed pack draws past those it has used.
    stream = itertools.islice(_draws(workload, seed, traceable), done * each, None)
    for step in itertools.count(done + 1):
        tensors, leaves, parts = [], [], []
        for drawn in itertools.islice(stream, each):
            found, part = flattened(drawn)
            # A draw that waits is copied, since a workload may make the next in the same tensor.
            tensors += [t.clone() if traceable else t for t in found if isinstance(t, Tensor)]
            leaves += found
            parts.append(part)
        structure = Branch(tuple, (), None, tuple(parts))
        form = _form(leaves, structure)
        if block and form != block[0].form:
            yield _placed(workload, block)
            block, size = [], 0
        leaves = [Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        block.append(Inputs(step, rate_scale(step), tensors, leaves, structure, form))
        size += sum(tensor.numel() * tensor.itemsize for tensor in tensors)
        waits = traceable and form is not None
        if not waits or step % most == 0 or step == workload.steps or size >= _BLOCK_BYTES:
            yield _placed(workload, block)
            block, size = [], 0


def _draws(workload: Workload, seed: int, traceable: bool) -> Iterator[Draws]:
    streams = [Stream.DRAWS_X, Stream.DRAWS_Y][: 1 + (workload.settings.batches != "shared")]
    generators = [torch.Generator().manual_seed(stream_seed(seed, one)) for one in streams]
    draws = None
    for count in itertools.count(1):
        # A workload that forgets `generator=` somewhere still follows the seed.
        with (
            nullcontext()
            if traceable
            else seeded(stream_seed(seed, Stream.STRAY_DRAWS, count), workload.device)
        ):
            draws = draws or zip(*map(workload.draws, generators), strict=True)
            drawn = next(draws, None)
        if drawn is None:
            raise ContractError(
                f"{type(workload).named('draws')} ended after {count - 1} draws; it must never end"
            )
        yield drawn


def _form(leaves: list[Any], structure: Branch | None) -> Hashable:
    if not all(isinstance(leaf, _RECORDABLE) for leaf in leaves):
        return None
    return structure, *(
        (leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else repr(leaf) for leaf in leaves
    )


def _placed(workload: Workload, block: list[Inputs]) -> list[Inputs]:
    """With each step's numbers, and with one copy from the host for each dtype."""
    how: dict[str, Any] = {"dtype": workload.dtype, "device": workload.device}
    scales = [inputs.rate_scale for inputs in block]
    steps = torch.arange(block[0].step, block[-1].step + 1, device=workload.device)
    if len(set(scales)) == 1:
        factors = torch.full([len(block)], scales[0], **how)
    else:
        factors = torch.tensor(scales, **how)
    rows = [
        [t, factor, *inputs.tensors]
        for t, factor, inputs in zip(steps.to(workload.dtype), factors, block, strict=True)
    ]
    on_host = defaultdict(list)
    for row in rows:
        for at, tensor in enumerate(row[2:], 2):
            if tensor.device.type == workload.device.type or tensor.layout != torch.strided:
                row[at] = workload.placed(tensor)
            else:
                on_host[tensor.dtype].append((row, at))
    for places in on_host.values():
        joined = workload.placed(torch.cat([row[at].flatten() for row, at in places]))
        pieces = joined.split([row[at].numel() for row, at in places])
        for (row, at), piece in zip(places, pieces, strict=True):
            row[at] = piece.view(row[at].shape)
    return [inputs._replace(tensors=row) for inputs, row in zip(block, rows, strict=True)]
