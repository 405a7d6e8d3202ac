"""Random image graphs made of the patterns that delegates rewrite."""

import math
from typing import NamedTuple

import numpy as np

from fastlite.builder import ModelBuilder
from support.cases import Case, noise
from support.strategies import quantization


class Image(NamedTuple):
    index: int
    shape: tuple
    encoding: dict


class RandomGraph:
    """Each layer usually continues the last one, so that chains form, and sometimes reads an earlier tensor again."""

    def __init__(self, rng, dtype, shape, widest=24):
        self.rng, self.dtype, self.widest = rng, dtype, widest
        self.model = ModelBuilder()
        encoding = quantization(rng, dtype)
        self.images = [Image(self.model.input(shape, dtype, **encoding), shape, encoding)]

    def case(self, layers, taps):
        """Adds that many layers. The last tensor and `taps` others are the outputs."""
        kinds = [self.conv, self.conv, self.depthwise, self.activation, self.silu, self.residual, self.padded_conv]
        kinds += [self.padded_residual, self.dilated, self.pool, self.concat, self.split, self.shuffle, self.upsample]
        for _ in range(layers):
            self.pick(kinds)(self.images[-1] if self.rng.random() < 0.8 else self.pick(self.images))
        tapped = {self.pick(self.images[1:]).index for _ in range(taps)}
        content = self.model.build(*sorted(tapped | {self.images[-1].index}))
        return Case(content, [noise(self.rng, self.images[0].shape, self.dtype)], calls=2)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def add(self, name, inputs, shape, encoding=None, **options):
        encoding = quantization(self.rng, self.dtype, span=4) if encoding is None else encoding
        operands = [x.index if isinstance(x, Image) else x for x in inputs]
        index = self.model.op(name, operands, self.model.tensor(shape, self.dtype, **encoding), **options)
        self.images.append(Image(index, tuple(shape), encoding))
        return self.images[-1]

    def weights(self, x, shape, channels, fan_in):
        size = 2 / math.sqrt(fan_in)
        bias = noise(self.rng, channels) / 4
        if not x.encoding:
            return [self.model.constant(noise(self.rng, shape) * np.float32(size)), self.model.constant(bias)]
        scale, signed = size / 128, self.dtype == "int8"
        values = noise(self.rng, shape, self.dtype, low=-127 if signed else 0)
        bias_scale = scale * x.encoding["scale"]
        return [
            self.model.constant(values, scale=scale, zero_point=0 if signed else 125),
            self.model.constant((bias / bias_scale).astype("int32"), scale=bias_scale),
        ]

    def slide(self, name, x, size, channels, stride=None, padding="SAME"):
        batch, height, width, depth = x.shape
        stride = stride or self.pick([1, 1, 1, 2])
        lost = size - 1 if padding == "VALID" else 0
        shape = (batch, -(-(height - lost) // stride), -(-(width - lost) // stride), channels)
        options = {"stride_w": stride, "stride_h": stride, "padding": padding}
        options["fused_activation_function"] = self.pick(["NONE", "NONE", "RELU6"])
        if name == "CONV_2D":
            weights = self.weights(x, (channels, size, size, depth), channels, size * size * depth)
        else:
            weights = self.weights(x, (1, size, size, depth), channels, size * size)
            options["depth_multiplier"] = 1
        return self.add(name, [x, *weights], shape, **options)

    def conv(self, x, channels=None, stride=None):
        channels = channels or int(self.rng.integers(1, self.widest + 1))
        return self.slide("CONV_2D", x, self.pick([1, 1, 3]), channels, stride)

    def depthwise(self, x):
        return self.slide("DEPTHWISE_CONV_2D", x, self.pick([3, 3, 5]), x.shape[3])

    def activation(self, x):
        if not x.encoding and self.rng.random() < 0.3:
            return self.add("PRELU", [x, self.model.constant(noise(self.rng, (1, 1, x.shape[3])))], x.shape)
        name = self.pick(["RELU", "RELU6", "HARD_SWISH", "LEAKY_RELU"])
        return self.add(name, [x], x.shape, **({"alpha": 0.2} if name == "LEAKY_RELU" else {}))

    def silu(self, x):
        encoding = x.encoding and {"scale": 1 / 256, "zero_point": np.iinfo(self.dtype).min}
        return self.add("MUL", [x, self.add("LOGISTIC", [x], x.shape, encoding)], x.shape)

    def residual(self, x):
        operands = [x, self.conv(self.pick([x, self.conv(x, stride=1)]), x.shape[3], stride=1)]
        activation = self.pick(["NONE", "RELU"])
        return self.add("ADD", operands[:: self.pick([1, -1])], x.shape, fused_activation_function=activation)

    def pad(self, x, paddings, name="PAD", **options):
        shape = [size + sum(both) for size, both in zip(x.shape, paddings, strict=True)]
        return self.add(name, [x, self.model.constant(paddings)], shape, x.encoding, **options)

    def padded_residual(self, x):
        wider = self.pad(x, [[0, 0], [0, 0], [0, 0], [0, int(self.rng.integers(1, 9))]])
        return self.add("ADD", [self.conv(x, wider.shape[3], stride=1), wider], wider.shape)

    def padded_conv(self, x):
        paddings = [[0, 0], [1, 1], [self.pick([1, 2]), 1], [0, 0]]
        mirror = {"name": "MIRROR_PAD", "mode": "REFLECT"} if min(x.shape[1:3]) > 2 and self.pick([0, 1]) else {}
        name = self.pick(["CONV_2D", "DEPTHWISE_CONV_2D"])
        return self.slide(name, self.pad(x, paddings, **mirror), 3, x.shape[3], padding="VALID")

    def dilated(self, x):
        batch, height, width, depth = x.shape
        block, odd = self.model.constant([2, 2]), [[0, height % 2], [0, width % 2]]
        paddings = self.model.constant((np.array(odd) + 2).tolist())
        shape = (batch * 4, (height + 5) // 2, (width + 5) // 2, depth)
        batched = self.add("SPACE_TO_BATCH_ND", [x, block, paddings], shape, x.encoding)
        y = self.slide(self.pick(["CONV_2D", "DEPTHWISE_CONV_2D"]), batched, 3, depth, stride=1, padding="VALID")
        return self.add("BATCH_TO_SPACE_ND", [y, block, self.model.constant(odd)], x.shape, y.encoding)

    def pool(self, x):
        shape = (x.shape[0], (x.shape[1] + 1) // 2, (x.shape[2] + 1) // 2, x.shape[3])
        window = {"stride_w": 2, "stride_h": 2, "filter_width": 3, "filter_height": 2}
        return self.add(self.pick(["MAX_POOL_2D", "AVERAGE_POOL_2D"]), [x], shape, x.encoding, **window)

    def upsample(self, x):
        if x.shape[1] > self.images[0].shape[1]:
            return self.pool(x)
        shape = (x.shape[0], x.shape[1] * 2, x.shape[2] * 2, x.shape[3])
        name = self.pick(["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
        return self.add(name, [x, self.model.constant(shape[1:3])], shape, x.encoding, half_pixel_centers=True)

    def concat(self, x):
        axis = self.pick([1, 3])
        parts = [x, self.pick([x, self.add("RELU", [x], x.shape, x.encoding)])]
        shape = [size * (2 if each == axis else 1) for each, size in enumerate(x.shape)]
        return self.add("CONCATENATION", parts, shape, x.encoding, axis=axis)

    def split(self, x):
        axis = self.pick([1, 3])
        if x.shape[axis] % 2:
            return self.concat(x)
        shape = tuple(size // (2 if each == axis else 1) for each, size in enumerate(x.shape))
        halves = [self.model.tensor(shape, self.dtype, **x.encoding) for _ in range(2)]
        self.model.op("SPLIT", [self.model.constant(axis), x.index], halves, num_splits=2)
        self.images += [Image(half, shape, x.encoding) for half in halves]
        return self.add("ADD", [self.images[-2], self.conv(self.images[-1], shape[3], stride=1)], shape)

    def shuffle(self, x):
        for order in ([0, 3, 1, 2], self.pick([[0, 2, 3, 1], [0, 3, 2, 1]])):
            x = self.add("TRANSPOSE", [x, self.model.constant(order)], [x.shape[axis] for axis in order], x.encoding)
        shape = self.pick([x.shape, (x.shape[0], x.shape[2], x.shape[1], x.shape[3])])
        return self.add("RESHAPE", [x, self.model.constant(shape)], shape, x.encoding)
