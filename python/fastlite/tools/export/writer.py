"""An ONNX graph under construction, and where each of the model's tensors is in it.

A tensor is held in whatever order of axes its producer left it in, and is transposed only for a reader that needs
another. That is how NCHW spreads from the convolutions through the operators between them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from fastlite.graph import Quantization, Tensor

Order: TypeAlias = tuple[int, ...]
"""ONNX axis i is the model's axis `order[i]`. One longer than a tensor's rank first gives it leading axes of size 1."""

NCHW: Order = (0, 3, 1, 2)

PACKED_RANGES = {"int4": (-8, 7), "int2": (-2, 1), "uint4": (0, 15)}
_WIDENED = {"int4": "int8", "int2": "int8", "uint4": "uint8"}
_TYPES = {"bool", "float16", "float32", "float64"} | {f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}


class UnsupportedError(Exception):
    """Says what about a node has no ONNX form."""


def natural(rank: int) -> Order:
    return tuple(range(rank))


def arrange(values: Sequence[int], order: Order) -> tuple[int, ...]:
    """A shape, or anything else with an entry for each axis, in that order."""
    padded = (1,) * (len(order) - len(values)) + tuple(values)
    return tuple(padded[axis] for axis in order)


def is_quantized(tensor: Tensor) -> bool:
    narrow = _WIDENED.get(tensor.type, tensor.type) in ("int8", "uint8", "int16")
    return narrow and tensor.quantization is not None and bool(tensor.quantization.scales.any())


def with_true_type(weights: Tensor) -> Tensor:
    """For float data. Old converters label signed weights as uint8, and give them no zero point."""
    quantization = weights.quantization
    if weights.type != "uint8" or quantization is None or quantization.block_size or quantization.zero_points.any():
        return weights
    if not weights.is_constant:
        raise UnsupportedError("computed uint8 weights")
    return replace(weights, type="int8", _read=lambda: weights.values().view(np.int8))


def stored_type(tensor: Tensor) -> np.dtype[Any]:
    if (name := _WIDENED.get(tensor.type, tensor.type)) not in _TYPES:
        raise UnsupportedError(f"type {tensor.type}")
    return np.dtype(name)


def real_type(tensor: Tensor) -> np.dtype[Any]:
    return np.dtype("float32") if is_quantized(tensor) else stored_type(tensor)


def onnx_type(dtype: np.dtype[Any]) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


@dataclass
class _Place:
    name: str
    order: Order
    copies: dict[Order, str] = field(default_factory=dict)


class Writer:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self._names: set[str] = set()
        self._places: dict[int, _Place] = {}
        self._constants: dict[tuple[str, tuple[int, ...], bytes], str] = {}
        self._dequantized: dict[tuple[Any, ...], str] = {}

    def name(self, wanted: str) -> str:
        """`wanted` itself, unless it is taken."""
        name, suffix = wanted, len(self._names)
        while not name or name in self._names:
            name, suffix = f"{wanted}_{suffix}", suffix + 1
        self._names.add(name)
        return name

    def multiple(self, operator: str, inputs: Sequence[str], count: int, **attributes: Any) -> list[str]:
        outputs = [self.name(operator) for _ in range(count)]
        self.nodes.append(helper.make_node(operator, inputs, outputs, outputs[0], **attributes))
        return outputs

    def op(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.multiple(operator, inputs, 1, **attributes)[0]

    def constant(self, values: ArrayLike, dtype: Any = None, name: str = "constant") -> str:
        array = np.asarray(values, dtype)
        key = (array.dtype.str, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = self.name(name)
            self.initializers.append(numpy_helper.from_array(array, self._constants[key]))
        return self._constants[key]

    def integers(self, values: ArrayLike) -> str:
        return self.constant(values, np.int64)

    def cast(self, name: str, source: np.dtype[Any], target: np.dtype[Any]) -> str:
        return name if source == target else self.op("Cast", name, to=onnx_type(target))

    def reshape(self, name: str, source: Sequence[int], target: Sequence[int]) -> str:
        if tuple(source) == tuple(target):
            return name
        return self.op("Reshape", name, self.integers(target), **({"allowzero": 1} if 0 in target else {}))

    def clamp(self, name: str, bounds: tuple[float, float], dtype: np.dtype[Any]) -> str:
        if bounds == (0, math.inf) and dtype.kind == "f":
            return self.op("Relu", name)
        limits = [self.constant(bound, dtype) if math.isfinite(bound) else "" for bound in bounds]
        return self.op("Clip", name, *limits) if any(limits) else name

    def order(self, *tensors: Tensor, rank: int | None = None) -> Order:
        """The order in which to work on these tensors: that of the largest, preferring one that has been rearranged."""
        rank = len(tensors[0].shape) if rank is None else rank
        held = [(self._places[t.index].order, math.prod(t.shape)) for t in tensors if t.index in self._places]
        ranked = [(size, order != natural(rank), order) for order, size in held if len(order) == rank]
        return max(ranked)[2] if ranked else natural(rank)

    def stored(self, tensor: Tensor, order: Order | None = None) -> str:
        """The tensor's own values, quantized or not."""
        order = natural(len(tensor.shape)) if order is None else order
        if tensor.is_constant:
            return self.constant(_arranged_values(tensor, order), stored_type(tensor), tensor.name)
        if (place := self._places.get(tensor.index)) is None:
            raise UnsupportedError("a variable tensor" if tensor.is_variable else "an input that nothing computes")
        if order not in place.copies:
            place.copies[order] = self._rearrange(place, tensor.shape, order)
        return place.copies[order]

    def _rearrange(self, place: _Place, shape: tuple[int, ...], order: Order) -> str:
        added = len(order) - len(shape)
        held = natural(added) + tuple(axis + added for axis in place.order)
        sizes = arrange(shape, natural(len(order)))
        if [axis for axis in held if sizes[axis] != 1] == [axis for axis in order if sizes[axis] != 1]:
            return self.reshape(place.name, arrange(shape, place.order), arrange(shape, order))
        name = self.reshape(place.name, arrange(shape, place.order), arrange(shape, held))
        return self.op("Transpose", name, perm=[held.index(axis) for axis in order])

    def real(self, tensor: Tensor, order: Order | None = None, shape: Sequence[int] | None = None) -> str:
        """The values that the tensor stands for, in that order and then under that shape."""
        order = natural(len(tensor.shape)) if order is None else order
        quantization = tensor.quantization if is_quantized(tensor) else None
        source = arrange(tensor.shape, order)
        target = source if shape is None else shape
        if quantization is None:
            return self.reshape(self.stored(tensor, order), source, target)
        if quantization.block_size and tensor.is_constant:
            values = tensor.values().reshape(-1, quantization.block_size) - quantization.zero_points[:, None]
            dense = (values * quantization.scales[:, None]).reshape(arrange(tensor.shape, natural(len(order))))
            return self.constant(dense.transpose(order).reshape(target), np.float32, tensor.name)
        name, dtype = self.stored(tensor, order), stored_type(tensor)
        if len(quantization.scales) == 1:
            return self.dequantize(self.reshape(name, source, target), dtype, quantization, 0)
        axis = order.index(quantization.axis + len(order) - len(tensor.shape))
        return self.reshape(self.dequantize(name, dtype, quantization, axis), source, target)

    def dequantize(self, name: str, dtype: np.dtype[Any], quantization: Quantization, axis: int) -> str:
        parameters, attributes = self._parameters(quantization, dtype, axis)
        key = (name, *parameters, axis)
        if key not in self._dequantized:
            self._dequantized[key] = self.op("DequantizeLinear", name, *parameters, **attributes)
        return self._dequantized[key]

    def _parameters(
        self, quantization: Quantization, dtype: np.dtype[Any], axis: int
    ) -> tuple[list[str], dict[str, Any]]:
        if quantization.block_size:
            raise UnsupportedError("blocks of a computed tensor")
        if (quantization.zero_points.astype(dtype) != quantization.zero_points).any():
            raise UnsupportedError(f"a zero point that {dtype} cannot hold")
        shape = (-1,) if len(quantization.scales) > 1 else ()
        scales = self.constant(quantization.scales.reshape(shape), np.float32, "scale")
        zero_points = self.constant(quantization.zero_points.reshape(shape).astype(dtype), name="zero_point")
        return [scales, zero_points], {"axis": axis} if shape else {}

    def put_stored(
        self, tensor: Tensor, name: str, order: Order | None = None, shape: Sequence[int] | None = None
    ) -> None:
        """Says where a tensor is. `shape` is the one that the value has so far, if that is another."""
        order = natural(len(tensor.shape)) if order is None else order
        if shape is not None:
            name = self.reshape(name, shape, arrange(tensor.shape, order))
        self._places[tensor.index] = _Place(name, order)

    def put_real(
        self, tensor: Tensor, name: str, order: Order | None = None, shape: Sequence[int] | None = None
    ) -> None:
        """The same from real values, which it quantizes if the tensor is."""
        order = natural(len(tensor.shape)) if order is None else order
        if is_quantized(tensor) and (quantization := tensor.quantization):
            axis = 0
            if len(quantization.scales) > 1:
                name = name if shape is None else self.reshape(name, shape, arrange(tensor.shape, order))
                axis, shape = order.index(quantization.axis), None
            parameters, attributes = self._parameters(quantization, stored_type(tensor), axis)
            name = self.op("QuantizeLinear", name, *parameters, **attributes)
            if tensor.type in PACKED_RANGES:
                name = self.clamp(name, PACKED_RANGES[tensor.type], stored_type(tensor))
        self.put_stored(tensor, name, order, shape)


def _arranged_values(tensor: Tensor, order: Order) -> NDArray[Any]:
    stored_type(tensor)
    return tensor.values().reshape(arrange(tensor.shape, natural(len(order)))).transpose(order)
