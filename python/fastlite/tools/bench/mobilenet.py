"""MobileNetV2 in float32 with seeded weights, for when no model is given."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastlite.builder import ModelBuilder

FILE_NAME = "generated_mobilenet_v2.tflite"
_SIDE = 224
_CLASSES = 1000
# Expansion, channels, repeats, and the first repeat's stride.
_STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))


class _Image(NamedTuple):
    tensor: int
    side: int
    channels: int


class _Network(ModelBuilder):
    def __init__(self) -> None:
        super().__init__()
        self._rng = np.random.default_rng(0)

    def parameters(self, shape: tuple[int, ...], outputs: int) -> list[int]:
        """Weights that keep the signal's size from layer to layer, and a bias."""
        weights = self._rng.standard_normal(shape, np.float32) * math.sqrt(2 * outputs / math.prod(shape))
        return [self.constant(weights), self.constant(self._rng.standard_normal(outputs, np.float32) / 10)]

    def image(self, side: int, channels: int) -> _Image:
        return _Image(self.tensor((1, side, side, channels)), side, channels)

    def slide(self, name: str, x: _Image, shape: tuple[int, ...], channels: int, stride: int, **options: Any) -> _Image:
        y = self.image(x.side // stride, channels)
        operands = [x.tensor, *self.parameters(shape, channels)]
        self.op(name, operands, y.tensor, padding="SAME", stride_h=stride, stride_w=stride, **options)
        return y

    def conv(self, x: _Image, channels: int, size: int = 1, stride: int = 1, activation: str = "RELU6") -> _Image:
        shape = (channels, size, size, x.channels)
        return self.slide("CONV_2D", x, shape, channels, stride, fused_activation_function=activation)

    def block(self, x: _Image, expansion: int, channels: int, stride: int) -> _Image:
        y = self.conv(x, x.channels * expansion) if expansion > 1 else x
        options = {"depth_multiplier": 1, "fused_activation_function": "RELU6"}
        y = self.slide("DEPTHWISE_CONV_2D", y, (1, 3, 3, y.channels), y.channels, stride, **options)
        y = self.conv(y, channels, activation="NONE")
        if (y.side, y.channels) != (x.side, x.channels):
            return y
        total = self.image(y.side, y.channels)
        self.op("ADD", [x.tensor, y.tensor], total.tensor)
        return total


def network() -> ModelBuilder:
    net = _Network()
    x = net.conv(_Image(net.input((1, _SIDE, _SIDE, 3), name="image"), _SIDE, 3), 32, size=3, stride=2)
    for expansion, channels, repeats, stride in _STAGES:
        for repeat in range(repeats):
            x = net.block(x, expansion, channels, stride if repeat == 0 else 1)
    x = net.conv(x, 1280)
    features = net.op("MEAN", [x.tensor, net.constant([1, 2])], net.tensor((1, x.channels)))
    classifier = net.parameters((_CLASSES, x.channels), _CLASSES)
    logits = net.op("FULLY_CONNECTED", [features, *classifier], net.tensor((1, _CLASSES)))
    net.outputs = [net.op("SOFTMAX", [logits], net.tensor((1, _CLASSES), name="scores"), beta=1.0)]
    return net


def write(folder: Path) -> Path:
    path = folder / FILE_NAME
    path.write_bytes(network().build())
    return path
