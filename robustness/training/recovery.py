"""Getting a result for every cell, whatever goes wrong with its pack."""

import gc
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import torch

from robustness.study.resolved import Result

Item = TypeVar("Item")

_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    f"{Path(__file__).parent.parent}/",
    "<",
)


class DeviceLostError(RuntimeError):
    """After a CUDA error the process can do no more, so its packs must go to a fresh one."""


def explain(error: BaseException) -> str:
    """The error in a line, with the user's own line of code where there is one."""
    lines = str(error).strip().splitlines()
    text = f"{type(error).__name__}: {' '.join(lines[:3])[:600]}"
    frames = traceback.extract_tb(error.__traceback__)
    for frame in reversed(frames):
        if frame.name == "<module>" and frame is frames[0]:
            break
        if not frame.filename.startswith(_LIBRARIES):
            return f"{text} ({Path(frame.filename).name}, line {frame.lineno}: {frame.line})"
    return text


def is_out_of_memory(error: BaseException) -> bool:
    # torch's CPU allocator, cuBLAS and cuDNN raise plain RuntimeErrors.
    signs = ("can't allocate memory", "out of memory", "_ALLOC_FAILED", "ALLOCATION_FAILED")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    )


@dataclass
class Recovery:
    """Trains packs of one task and optimizer, and remembers how large a pack has worked."""

    limit: int | None = None
    notices: list[str] = field(default_factory=list)

    def train(
        self, items: Sequence[Item], train: Callable[[Sequence[Item]], list[Result]]
    ) -> Iterator[tuple[Sequence[Item], list[Result]]]:
        """Results for all `items`, a finished pack at a time.

        Out of memory halves the pack. After any other error the trials run alone, which serves a
        step that vmap refuses, and keeps one trial's exception from failing its neighbours.
        """
        first, alone_until, refusal = 0, 0, ""
        while first < len(items):
            size = 1 if first < alone_until else self.limit or len(items)
            part = items[first : first + size]
            try:
                results = train(part)
            except Exception as error:
                full = is_out_of_memory(error)
                if isinstance(error, torch.AcceleratorError) and not full:
                    raise DeviceLostError(explain(error)) from error
                message = explain(error)
            else:
                if refusal:
                    self.notices.append(f"trains one trial at a time, as a pack raised {refusal}")
                    refusal = ""
                yield part, results
                first += len(part)
                continue
            # Out here, the traceback no longer holds the pack's tensors.
            if full:
                gc.collect()
                torch.cuda.empty_cache()
            if len(part) == 1:
                prefix = "out of memory even in a pack of one: " if full else ""
                yield part, [Result("failed", pack_size=1, error=prefix + message)]
                first += 1
            elif full:
                self.limit = (len(part) + 1) // 2
                self.notices.append(f"ran out of memory, so its packs now hold {self.limit}")
            else:
                alone_until, refusal = first + len(part), message
