"""Builds a model of one operator, in a given type and size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastlite.builder import ModelBuilder

QUANTIZED = {"int8": (1 / 64, -3), "uint8": (1 / 64, 125), "int16": (1 / 16384, 0)}
"""Scales and zero points."""
CAST_FROM = {"bfloat16": "float32"}
"""The types that NumPy lacks are cast on their way in and out."""


class Sketch:
    """`dtype` is a type's name, or "hybrid" for float32 with int8 weights.

    The operator is repeated `copies` times on the same inputs, so that a small one outweighs the call from Python.
    """

    def __init__(self, name: str, dtype: str, side: int, channels: int, copies: int = 1) -> None:
        self.name, self.copies = name, copies
        self.hybrid = dtype == "hybrid"
        self.quantized = dtype in QUANTIZED and not name.startswith("STABLEHLO")  # LiteRT ignores it there
        self.dtype = "float32" if self.hybrid else dtype
        self.real_type = self.dtype if self.dtype in ("float16", "float64") else "float32"
        self.side, self.channels = side, channels
        self.image = (1, side, side, channels)
        self.matrix = (side * side, channels)
        self.model = ModelBuilder()
        self.inputs: list[NDArray[Any]] = []
        self.rng = np.random.default_rng(0)

    def encoding(self, dtype: str) -> dict[str, Any]:
        if (self.name, dtype) == ("QUANTIZE", "int32"):
            return {"scale": 1 / 1024, "zero_point": 0}
        quantized = self.quantized and dtype == self.dtype
        return dict(zip(("scale", "zero_point"), QUANTIZED[dtype], strict=True)) if quantized else {}

    def values(self, shape: Sequence[int], dtype: str, positive: bool = False) -> NDArray[Any]:
        reals = self.rng.uniform(0.25 if positive or dtype.startswith("u") else -1.5, 1.5, shape)
        if encoding := self.encoding(dtype):
            reals = reals / encoding["scale"] + encoding["zero_point"]
        elif "int" in dtype:
            reals = reals * 4
        if dtype in ("bool", "string"):
            return np.asarray(reals > 0 if dtype == "bool" else np.where(reals > 0, b"fine", b"film"))
        return np.asarray(reals, dtype)

    def feed(self, values: NDArray[Any], **details: Any) -> int:
        self.inputs.append(values)
        return self.model.input(values.shape, values.dtype, **details)

    def data(self, shape: Sequence[int] | None = None, dtype: str | None = None, positive: bool = False) -> int:
        """An input, by default an image of the sketch's type."""
        shape, dtype = self.image if shape is None else shape, dtype or self.dtype
        tensor = self.feed(self.values(shape, CAST_FROM.get(dtype, dtype), positive), **self.encoding(dtype))
        return self.model.op("CAST", [tensor], self.model.tensor(shape, dtype)) if dtype in CAST_FROM else tensor

    def scalar(self, value: int) -> int:
        tensor = self.data([])
        self.inputs[-1] = np.asarray(value, self.inputs[-1].dtype)
        return tensor

    def indices(self, shape: Sequence[int], limit: int) -> int:
        return self.feed(self.rng.integers(limit, size=shape, dtype="int32"))

    def constant(self, values: ArrayLike, dtype: str = "int32") -> int:
        return self.model.constant(np.asarray(values, dtype))

    def weights(self, shape: Sequence[int]) -> int:
        if not self.quantized and not self.hybrid:
            return self.constant(self.rng.uniform(-0.2, 0.2, shape), self.real_type)
        dtype, zero_point = ("uint8", 128) if self.dtype == "uint8" else ("int8", 0)
        values = (self.rng.integers(-127, 128, shape) + zero_point).astype(dtype)
        # LiteRT reads a scale for each channel of a hybrid depthwise filter, whether or not the file has them.
        scales = shape[-1] if self.hybrid and self.name == "DEPTHWISE_CONV_2D" else 1
        axis = len(shape) - 1 if scales > 1 else 0
        return self.model.constant(values, scale=[1 / 1024] * scales, zero_point=zero_point, axis=axis)

    def bias(self, size: int) -> int:
        if not self.quantized:
            return self.constant(self.rng.uniform(-1, 1, size), self.real_type)
        values = self.rng.integers(-99, 99, size).astype("int64" if self.dtype == "int16" else "int32")
        return self.model.constant(values, scale=QUANTIZED[self.dtype][0] / 1024)

    def state(self, *shape: int) -> int:
        return self.model.tensor(shape, is_variable=True)

    def region(self, name: str) -> int:
        """A subgraph that applies the operator to two scalars."""
        body = self.model.subgraph()
        operands = [body.input((), self.dtype) for _ in range(2)]
        body.outputs = [body.op(name, operands, body.tensor((), self.dtype))]
        return body.index

    def op(
        self,
        *inputs: int | None,
        outputs: Sequence[str | None] = (None,),
        output_rank: int = 4,
        encoding: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        """`outputs` are types, with None for the sketch's own."""
        dtypes = [dtype or self.dtype for dtype in outputs]
        for _ in range(self.copies):
            results = [
                self.model.tensor([1] * output_rank, dtype, **encoding or self.encoding(dtype)) for dtype in dtypes
            ]
            self.model.op(self.name, inputs, results, **options)
            for result, dtype in zip(results, dtypes, strict=True):
                cast = dtype in CAST_FROM and self.model.op("CAST", [result], self.model.tensor((), CAST_FROM[dtype]))
                self.model.outputs.append(cast or result)
