"""The networks that judge generated images. Each takes images in [−1, 1].

Weights travel from the driver to workers as one array of safetensors bytes.
"""

import hashlib
import itertools
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from robustness import InputError
from robustness.cache import locked
from robustness.errors import unknown

from . import inception
from .batches import batch_rows

_FEATURES = 64
_TRAINING_STEPS = 800
_HUB_FILES = ("model.safetensors", "pytorch_model.bin")


def in_unit_range(pixels: Tensor, dtype: torch.dtype) -> Tensor:
    return pixels.to(dtype) / 127.5 - 1


def _as_array(network: nn.Module) -> np.ndarray:
    tensors = {name: tensor.contiguous().clone() for name, tensor in network.state_dict().items()}
    return np.frombuffer(safetensors.torch.save(tensors), np.uint8)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums are then taken in one order, however many cores there are."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Classifier(nn.Module):
    """A small classifier of the task's own dataset: an MLP up to 16×16, and otherwise a CNN."""

    def __init__(self, shape: tuple[int, ...], classes: int) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.Flatten(), nn.Linear(math.prod(shape), 128), nn.ReLU()]
        inputs = 128
        if shape[-1] > 16:
            layers = [nn.Conv2d(shape[0], 16, 4, 2, 1), nn.ReLU()]
            layers += [nn.Conv2d(16, 32, 4, 2, 1), nn.ReLU()]
            layers += [nn.Identity() if shape[-1] == 32 else nn.AdaptiveAvgPool2d(8), nn.Flatten()]
            inputs = 32 * 8 * 8
        self.body = nn.Sequential(*layers, nn.Linear(inputs, _FEATURES), nn.ReLU())
        self.head = nn.Linear(_FEATURES, classes)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(images)
        return features, self.head(features)

    @classmethod
    def trained_weights(cls, pixels: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
        """Trained on the CPU in float64, so that every machine arrives at the same scorer."""
        images, targets = torch.tensor(pixels), torch.tensor(labels)
        with torch.random.fork_rng(devices=[]), torch.enable_grad(), _one_thread():
            generator = torch.default_generator.manual_seed(seed)
            network = cls(pixels.shape[1:], int(labels.max()) + 1).double()
            network.to(memory_format=torch.channels_last)
            optimizer = torch.optim.Adam(network.parameters(), 0.003)
            schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _TRAINING_STEPS)
            batches = batch_rows(len(labels), min(64, len(labels)), generator)
            for rows in itertools.islice(batches, _TRAINING_STEPS):
                _, logits = network(in_unit_range(images[rows], torch.float64))
                optimizer.zero_grad()
                nn.functional.cross_entropy(logits, targets[rows]).backward()
                optimizer.step()
                schedule.step()
        return _as_array(network)

    @classmethod
    def restored(cls, weights: np.ndarray, shape: tuple[int, ...]) -> "Classifier":
        tensors = safetensors.torch.load(weights.tobytes())
        with torch.device("meta"):
            network = cls(shape, len(tensors["head.bias"]))
        network.load_state_dict(tensors, assign=True)
        return network


class TimmScorer(nn.Module):
    """A timm model, behind the resizing and normalization that its weights were trained with."""

    def __init__(self, name: str, weights: np.ndarray) -> None:
        super().__init__()
        self.network = _with_weights(name, safetensors.torch.load(weights.tobytes())).eval()
        config = self.network.pretrained_cfg
        self.size = config["input_size"][1:]
        self.mean, self.deviation = (
            nn.Buffer(torch.tensor(config[key])[:, None, None]) for key in ("mean", "std")
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        images = nn.functional.interpolate(
            (images.to(self.mean.dtype) + 1) / 2, self.size, mode="bilinear"
        )
        maps = self.network.forward_features((images - self.mean) / self.deviation)
        return self.network.forward_head(maps, pre_logits=True), self.network.forward_head(maps)


def pretrained_scorer(name: str, weights: np.ndarray) -> nn.Module:
    if name != inception.NAME:
        return TimmScorer(name, weights)
    tensors = safetensors.torch.load(weights.tobytes())
    return inception.Inception2015(_with_weights(inception.LAYOUT, tensors))


def _with_weights(name: str, tensors: dict[str, Tensor]) -> Any:
    import timm

    heads: Any = timm.get_pretrained_cfg_value(name, "classifier")
    head = tensors.get(f"{heads if isinstance(heads, str) else heads[0]}.weight")
    network = timm.create_model(name, num_classes=None if head is None else len(head))
    # Inception's files also hold a head that serves only in training.
    network.load_state_dict({k: v for k, v in tensors.items() if not k.startswith("AuxLogits.")})
    return network


def _downloaded(name: str) -> Any:
    """Hugging Face's cache names a file of weights by its SHA-256, but never looks at it again.

    A cache without symbolic links keeps no checksum, so damage there goes unseen.
    """
    import huggingface_hub as hub
    import timm

    config: Any = timm.models.get_pretrained_cfg(name)
    repository, _, revision = ((config and config.hf_hub_id) or "").partition("@")
    with locked("scorers"):
        for file in _HUB_FILES if repository else ():
            place: dict[str, Any] = {"repo_id": repository, "filename": file}
            cached = hub.try_to_load_from_cache(**place, revision=revision or None)
            if isinstance(cached, str) and _is_damaged(Path(cached)):
                hub.hf_hub_download(**place, revision=revision or None, force_download=True)
        return timm.create_model(name, pretrained=True)


def _is_damaged(link: Path) -> bool:
    if not (link.is_symlink() and re.fullmatch("[0-9a-f]{64}", checksum := link.readlink().name)):
        return False
    with link.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() != checksum


def timm_weights(name: str, file: Path | None) -> np.ndarray:
    """From `file`, or else downloaded. No other scorer ever stands in."""
    import timm

    model = inception.LAYOUT if name == inception.NAME else name
    if name == inception.NAME and file is None:
        raise InputError(
            f"scorer: {name} needs `scorer_weights: FILE`, with the weights that pytorch-fid or "
            "torch-fidelity publishes (…inception-2015-12-05-6726825d.pth)"
        )
    if not timm.is_model(model):
        known = ["classifier", inception.NAME, "inception_v3.tv_in1k", "resnet18.a1_in1k"]
        problem = unknown("scorer", name, known)
        raise InputError(
            f"scorer: {problem}, or any other timm model. With a weights file, "
            "write `scorer: MODEL` and `scorer_weights: FILE`"
        )
    if file is not None and not file.is_file():
        raise InputError(f"scorer_weights: {file} is not a file")
    try:
        if file is None:
            network = _downloaded(name)
        else:
            network = _with_weights(model, timm.models.load_state_dict(str(file)))
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        if file is not None:
            raise InputError(f"scorer_weights: {file} is not weights of {name} ({cause})") from None
        raise InputError(
            f"scorer: could not download the weights of {name} ({cause}). "
            "Give them as `scorer_weights: FILE`, or name another scorer"
        ) from None
    if not network.num_classes:
        raise InputError(f"scorer: {name} predicts no classes, so it gives no inception score")
    if name == inception.NAME and network.num_classes != inception.CLASSES:
        raise InputError(
            f"scorer_weights: {file} has {network.num_classes:,} classes, and {name} has "
            f"{inception.CLASSES:,}; torchvision's weights go with `scorer: inception_v3.tv_in1k`"
        )
    is_inception = network.pretrained_cfg.get("architecture") == inception.LAYOUT
    if name != inception.NAME and is_inception and network.num_classes == inception.CLASSES:
        raise InputError(
            f"scorer_weights: {file} has {inception.CLASSES:,} classes, so it is TensorFlow's "
            f"network of 2015, which {name} would run wrongly; write `scorer: {inception.NAME}`"
        )
    return _as_array(network)
