"""Writes YOLOv8n with seeded weights, laid out as Ultralytics exports it: python benchmarks/yolo.py yolo.tflite"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlite.builder import ModelBuilder

CLASSES = 80
BINS = 16
"""Each side of a box is a distribution over this many distances."""
FEWEST_QUANTIZED_WEIGHTS = 1024
"""The converter leaves smaller filters in float32."""


class Detector:
    """Tensors are their indices, and images are NHWC."""

    def __init__(self, dynamic_range: bool) -> None:
        self.model, self.rng, self.dynamic_range = ModelBuilder(), np.random.default_rng(0), dynamic_range

    def shape(self, tensor: int) -> list[int]:
        return list(self.model.tensors[tensor]["shape"])

    def op(
        self, name: str, inputs: Sequence[int | NDArray[Any] | list[Any]], shape: Sequence[int], **options: Any
    ) -> int:
        operands = [each if isinstance(each, int) else self.model.constant(each) for each in inputs]
        return self.model.op(name, operands, self.model.tensor(shape), **options)

    def resized(self, tensor: int, axis: int, size: int) -> list[int]:
        return [size if index == axis else own for index, own in enumerate(self.shape(tensor))]

    def concat(self, parts: list[int], axis: int = 3) -> int:
        size = sum(self.shape(part)[axis] for part in parts)
        return self.op("CONCATENATION", parts, self.resized(parts[0], axis, size), axis=axis)

    def split(self, x: int, axis: int, first_size: int) -> list[int]:
        parts = []
        for start, stop in ((0, first_size), (first_size, self.shape(x)[axis])):
            begin, strides = [0] * len(self.shape(x)), [1] * len(self.shape(x))
            begin[axis] = start
            bounds = begin, self.resized(x, axis, stop), strides
            parts.append(self.op("STRIDED_SLICE", [x, *bounds], self.resized(x, axis, stop - start)))
        return parts

    def reshape(self, x: int, shape: list[int]) -> int:
        return self.op("RESHAPE", [x, shape], shape)

    def transpose(self, x: int, order: list[int]) -> int:
        return self.op("TRANSPOSE", [x, order], [self.shape(x)[axis] for axis in order])

    def binary(self, name: str, x: int, other: int | NDArray[Any]) -> int:
        return self.op(name, [x, other], self.shape(x))

    def filters(self, shape: tuple[int, ...]) -> int:
        # With this gain, values keep their size through SiLU.
        values = self.rng.normal(0, np.sqrt(2.2 / np.prod(shape[1:])), shape).astype("float32")
        if not self.dynamic_range or values.size < FEWEST_QUANTIZED_WEIGHTS:
            return self.model.constant(values)
        scale = np.abs(values).max() / 127
        return self.model.constant(np.rint(values / scale).astype("int8"), scale=scale)

    def linear(self, x: int, channels: int, size: int = 1, stride: int = 1) -> int:
        _, height, width, depth = self.shape(x)
        if stride > 1:
            x = self.op("PAD", [x, [[0, 0], [1, 1], [1, 1], [0, 0]]], (1, height + 2, width + 2, depth))
        operands = x, self.filters((channels, size, size, depth)), self.rng.normal(0, 0.2, channels).astype("float32")
        options = {"stride_h": stride, "stride_w": stride, "padding": "VALID" if stride > 1 else "SAME"}
        return self.op("CONV_2D", operands, (1, height // stride, width // stride, channels), version=2, **options)

    def conv(self, x: int, channels: int, size: int = 1, stride: int = 1) -> int:
        y = self.linear(x, channels, size, stride)
        return self.binary("MUL", y, self.op("LOGISTIC", [y], self.shape(y)))

    def c2f(self, x: int, channels: int, depth: int = 1, shortcut: bool = False) -> int:
        half = channels // 2
        parts = self.split(self.conv(x, channels), 3, half)
        for _ in range(depth):
            y = self.conv(self.conv(parts[-1], half, 3), half, 3)
            parts.append(self.binary("ADD", parts[-1], y) if shortcut else y)
        return self.conv(self.concat(parts), channels)

    def pyramid_pool(self, x: int) -> int:
        channels = self.shape(x)[3]
        parts = [self.conv(x, channels // 2)]
        window = {"filter_height": 5, "filter_width": 5, "stride_h": 1, "stride_w": 1, "padding": "SAME"}
        for _ in range(3):
            parts.append(self.op("MAX_POOL_2D", parts[-1:], self.shape(parts[0]), **window))
        return self.conv(self.concat(parts), channels)

    def upsample(self, x: int) -> int:
        _, height, width, channels = self.shape(x)
        return self.op("RESIZE_NEAREST_NEIGHBOR", [x, [2 * height, 2 * width]], (1, 2 * height, 2 * width, channels))

    def features(self, image: int) -> list[int]:
        """At strides of 8, 16 and 32."""
        x, levels = self.conv(image, 16, 3, 2), []
        for channels, depth in ((32, 1), (64, 2), (128, 2), (256, 1)):
            levels.append(x := self.c2f(self.conv(x, channels, 3, 2), channels, depth, shortcut=True))
        top = self.pyramid_pool(x)
        middle = self.c2f(self.concat([self.upsample(top), levels[2]]), 128)
        fine = self.c2f(self.concat([self.upsample(middle), levels[1]]), 64)
        medium = self.c2f(self.concat([self.conv(fine, 64, 3, 2), middle]), 128)
        return [fine, medium, self.c2f(self.concat([self.conv(medium, 128, 3, 2), top]), 256)]

    def predict(self, x: int) -> int:
        """The bins of a box's sides and then the classes, by anchors."""
        branches = [self.linear(self.conv(self.conv(x, n, 3), n, 3), n) for n in (4 * BINS, CLASSES)]
        planes = self.transpose(self.concat(branches), [0, 3, 1, 2])
        _, channels, height, width = self.shape(planes)
        return self.reshape(planes, [1, channels, height * width])

    def decode_boxes(self, bins: int, sides: list[int]) -> int:
        """Centres and sizes, as shares of the image. `sides` are those of the grids of anchors."""
        count = self.shape(bins)[2]
        logits = self.transpose(self.reshape(bins, [1, 4, BINS, count]), [0, 1, 3, 2])
        shares = self.op("SOFTMAX", [logits], self.shape(logits), beta=1.0)
        distances = np.arange(BINS, dtype="float32").reshape(1, 1, 1, BINS)
        operands = shares, distances, np.zeros(1, "float32")
        means = self.op("CONV_2D", operands, (1, 4, count, 1), stride_h=1, stride_w=1, padding="VALID")
        before, after = self.split(self.reshape(means, [1, 4, count]), 1, 2)
        anchors = np.hstack([np.indices((n, n), "float32")[::-1].reshape(2, -1) + 0.5 for n in sides])[None]
        near, far = self.op("SUB", [anchors, before], self.shape(before)), self.binary("ADD", after, anchors)
        centres = self.binary("MUL", self.binary("ADD", near, far), np.array(0.5, "float32"))
        cells = np.hstack([np.full(n * n, 1 / n, "float32") for n in sides])
        return self.binary("MUL", self.concat([centres, self.binary("SUB", far, near)], 1), cells)

    def build(self, size: int) -> bytes:
        levels = self.features(self.model.input((1, size, size, 3)))
        bins, classes = self.split(self.concat([self.predict(level) for level in levels], 2), 1, 4 * BINS)
        boxes = self.decode_boxes(bins, [self.shape(level)[1] for level in levels])
        return self.model.build(self.concat([boxes, self.op("LOGISTIC", [classes], self.shape(classes))], 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--size", type=int, default=640, help="of the image; a multiple of 32")
    parser.add_argument("--float", action="store_true", help="float32 weights, in place of dynamic range")
    arguments = parser.parse_args()
    if arguments.size < 32 or arguments.size % 32 != 0:
        parser.error(f"--size is {arguments.size}, which is not a positive multiple of 32")
    arguments.output.write_bytes(Detector(dynamic_range=not arguments.float).build(arguments.size))


if __name__ == "__main__":
    main()
