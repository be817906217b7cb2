"""A convolution and its two gradients: by `convolution.h`, or where that is unfit, by torch."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from robustness.training.steps.compiled.program import (
    NotCompilableError,
    Program,
    Value,
    View,
    fresh,
    memory_order,
    templated,
)

aten = torch.ops.aten
_CHANNELS_LAST = (0, 2, 3, 1)
_IMAGES_LAST = (2, 3, 1, 0)
# The most that a vector of any CPU holds.
_LANES = 16
# A strip of the weight lies on the stack, and must stay in the cache.
_LARGEST_FILTER = 2**11
# Fewer channels leave most of a vector empty.
_FEWEST_CHANNELS = 4


def has_images_last(value: Value) -> bool:
    return [axis for axis in memory_order(value) if value.shape[axis] > 1][-1:] == [0]


def _in_order(program: Program, value: Value, order: Sequence[int]) -> View:
    if isinstance(value, View) and value.strides == fresh(value.shape, value.dtype, order).strides:
        return value
    return program.copied(value, order)


class Convolution:
    """Takes the arguments of `aten.convolution`, less the bias.

    A transposed convolution is the gradient of a plain one, with input and output exchanged.
    A layer whose channels would not fill a vector puts its images innermost, and later ones follow.
    """

    def __init__(
        self,
        program: Program,
        x: Value,
        weight: Value,
        stride: Sequence[int],
        padding: Sequence[int],
        dilation: Sequence[int],
        transposed: bool,
        output_padding: Sequence[int],
        groups: int,
    ) -> None:
        if len(x.shape) != len(_CHANNELS_LAST):
            raise NotCompilableError("a convolution that is not of images")
        program.has_large_operations = True
        self._program, self._transposed = program, transposed
        self._how = stride, padding, dilation, transposed, output_padding, groups
        no_images = torch.empty(0, *x.shape[1:]), torch.empty(weight.shape)
        self._shape = (x.shape[0], *aten.convolution(*no_images, None, *self._how).shape[1:])
        self._ours = (
            groups == 1
            and set(dilation) == {1}
            and max(weight.shape[:2]) * math.prod(weight.shape[2:]) <= _LARGEST_FILTER
        )
        self._images_last = (
            self._ours
            and x.shape[0] % _LANES == 0
            and (max(weight.shape[:2]) < _LANES or (x.shape[1] > 1 and has_images_last(x)))
        )
        self._order = _IMAGES_LAST if self._images_last else _CHANNELS_LAST
        self._namespace = "images_last::" if self._images_last else ""
        self._x, self._weight = self.laid_out(x), program.in_memory(weight)
        sides = (self._shape, x.shape) if transposed else (x.shape, self._shape)
        # One stride or padding may stand for both axes.
        self._axes = [
            templated("Axis", *(s[at] for s in (*sides, weight.shape)), stride[i], padding[i])
            for at, i in ((2, 0), (3, -1))
        ]

    def laid_out(self, value: Value) -> View:
        return _in_order(self._program, value, self._order)

    def _suits_ours(self, channels: int) -> bool:
        return self._images_last or (self._ours and channels >= _FEWEST_CHANNELS)

    def result(self) -> View:
        if self._suits_ours(self._shape[1]):
            return self._convolved(self._x, self._shape, back=self._transposed)
        return self._program.by_torch(
            lambda x, weight: aten.convolution(x, weight, None, *self._how),
            [self._x, self.laid_out(self._weight)],
            fresh(self._shape, self._x.dtype, _CHANNELS_LAST),
        )

    def input_gradient(self, grad: View) -> View:
        if self._suits_ours(self._x.shape[1]):
            return self._convolved(grad, self._x.shape, back=not self._transposed)
        return self._gradient_by_torch(grad, 0)

    def weight_gradient(self, grad: View) -> View:
        outputs, inputs, _, _ = shape = self._weight.shape
        if not self._suits_ours(outputs):
            return self._gradient_by_torch(grad, 1)
        name = templated("weight_gradient", grad.shape[0], *self._axes, inputs, outputs)
        sides = (grad, self._x) if self._transposed else (self._x, grad)
        target = fresh(shape, grad.dtype, (2, 3, 1, 0))
        return self._program.call(self._namespace + name, sides, target)

    def _convolved(self, images: View, shape: tuple[int, ...], back: bool) -> View:
        outputs, inputs, *taps = self._weight.strides
        strides = (*taps, outputs, inputs) if back else (*taps, inputs, outputs)
        channels = images.shape[1], shape[1]
        name = templated("convolve", shape[0], *self._axes, int(back), *channels, *strides)
        target = fresh(shape, images.dtype, self._order)
        return self._program.call(self._namespace + name, (images, self._weight), target)

    def _gradient_by_torch(self, grad: View, of: int) -> View:
        def gradient(*tensors: Tensor) -> Tensor:
            wanted = [of == 0, of == 1, False]
            return aten.convolution_backward(*tensors, None, *self._how, wanted)[of]

        inputs = self._x, self.laid_out(self._weight)
        target = fresh(inputs[of].shape, grad.dtype, _CHANNELS_LAST)
        return self._program.by_torch(gradient, [grad, *inputs], target)
