"""Drawing batches of images that stay on the device."""

from collections.abc import Iterator

import torch
from torch import Tensor

from robustness import InputError


def steps_per_epoch(count: int, batch_size: int) -> int:
    if batch_size > count:
        raise InputError(f"batch_size: {batch_size} is more than the {count} training images")
    return count // batch_size


def batch_rows(count: int, batch_size: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Each epoch is a new shuffle, less the images that would not fill a batch."""
    used = steps_per_epoch(count, batch_size) * batch_size
    while True:
        yield from torch.randperm(count, generator=generator)[:used].split(batch_size)


def augmented(images: Tensor, flip: bool, generator: torch.Generator) -> Tensor:
    """A random crop from each image padded by an eighth of its side, mirrored half the time."""
    count, _, side, _ = images.shape
    margin = max(side // 8, 1)
    rows, columns = torch.randint(
        2 * margin + 1, (2, count, 1), generator=generator
    ) + torch.arange(side)
    if flip:
        mirrored = torch.rand(count, 1, generator=generator) < 0.5
        columns = torch.where(mirrored, columns.flip(1), columns)
    padded = torch.nn.functional.pad(images, (margin,) * 4)
    rows, columns = rows.to(images.device), columns.to(images.device)
    each = torch.arange(count, device=images.device)[:, None, None]
    return padded[each, :, rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2).contiguous()
