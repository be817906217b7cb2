"""The networks. `width` multiplies every hidden layer's size."""

import itertools
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

Shape = tuple[int, ...]


def _scaled(width: float, *sizes: int) -> list[int]:
    return [max(round(width * size), 1) for size in sizes]


class Network:
    """An architecture, called with one trial's tensors."""

    def __init__(self, build: Callable[[], nn.Module]) -> None:
        self._build = build
        with torch.device("meta"):
            self._training, self._scoring = build().train(), build().eval()

    def init(self) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Fresh weights and buffers."""
        module = self._build()
        return dict(module.named_parameters()), dict(module.named_buffers())

    def __call__(self, tensors: dict[str, Tensor], inputs: Tensor, training: bool = True) -> Tensor:
        module = self._training if training else self._scoring
        return torch.func.functional_call(module, tensors, inputs, tie_weights=False)


def mlp(shape: Shape, width: float) -> nn.Module:
    (hidden,) = _scaled(width, 32)
    return nn.Sequential(
        nn.Flatten(), nn.Linear(math.prod(shape), hidden), nn.ReLU(), nn.Linear(hidden, 1)
    )


class _GlobalMean(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.mean((2, 3))


def _convolution(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)]


def cnn(shape: Shape, width: float) -> nn.Module:
    channels = [shape[0], *_scaled(width, 16, 32, 64)]
    layers = []
    for inputs, outputs in itertools.pairwise(channels):
        layers += [*_convolution(inputs, outputs, 2), nn.ReLU()]
    return nn.Sequential(*layers, _GlobalMean(), nn.Linear(channels[-1], 1))


class _Residual(nn.Module):
    """The shortcut has no parameters: it skips pixels and pads channels with zeros."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.stride, self.added = stride, outputs - inputs
        self.body = nn.Sequential(
            *_convolution(inputs, outputs, stride), nn.ReLU(), *_convolution(outputs, outputs, 1)
        )

    def forward(self, images: Tensor) -> Tensor:
        shortcut = images
        if self.stride > 1:
            padding = (0, 0, 0, 0, self.added // 2, self.added - self.added // 2)
            shortcut = nn.functional.pad(images[:, :, :: self.stride, :: self.stride], padding)
        return torch.relu(self.body(images) + shortcut)


def resnet20(shape: Shape, width: float) -> nn.Module:
    stages = _scaled(width, 16, 32, 64)
    layers = [*_convolution(shape[0], stages[0], 1), nn.ReLU()]
    inputs = stages[0]
    for stage, outputs in enumerate(stages):
        for block in range(3):
            layers.append(_Residual(inputs, outputs, 2 if stage and not block else 1))
            inputs = outputs
    network = nn.Sequential(*layers, _GlobalMean(), nn.Linear(inputs, 1))
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return network


def mlp_generator(shape: Shape, width: float, latent: int) -> nn.Module:
    (hidden,) = _scaled(width, 64)
    return nn.Sequential(
        nn.Linear(latent, hidden),
        nn.ReLU(),
        nn.Linear(hidden, math.prod(shape)),
        nn.Tanh(),
        nn.Unflatten(1, shape),
    )


def mlp_critic(shape: Shape, width: float) -> nn.Module:
    (hidden,) = _scaled(width, 64)
    return nn.Sequential(
        nn.Flatten(), nn.Linear(math.prod(shape), hidden), nn.LeakyReLU(0.2), nn.Linear(hidden, 1)
    )


def dcgan_generator(shape: Shape, width: float, latent: int) -> nn.Module:
    channels = [latent, *_scaled(width, 1024, 512, 256)]
    layers: list[nn.Module] = [nn.Unflatten(1, (latent, 1, 1))]
    for index, (inputs, outputs) in enumerate(itertools.pairwise(channels)):
        stride, padding = (2, 1) if index else (1, 0)
        layers += [nn.ConvTranspose2d(inputs, outputs, 4, stride, padding)]
        layers += [nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.ConvTranspose2d(channels[-1], shape[0], 4, 2, 1), nn.Tanh())


def dcgan_critic(shape: Shape, width: float) -> nn.Module:
    channels = [shape[0], *_scaled(width, 256, 512, 1024)]
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(channels):
        layers += [nn.Conv2d(inputs, outputs, 4, 2, 1)]
        layers += [nn.InstanceNorm2d(outputs, affine=True), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Conv2d(channels[-1], 1, 4), nn.Flatten())
