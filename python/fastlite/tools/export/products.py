"""Convolutions and matrix products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastlite.graph import Quantization
from fastlite.tools.export.rules import Operation, rule
from fastlite.tools.export.writer import (
    NCHW,
    UnsupportedError,
    Writer,
    is_quantized,
    natural,
    real_type,
    with_true_type,
)


def window(op: Operation) -> dict[str, Any]:
    return {"kernel_shape": op["size"], "strides": op["stride"], "pads": op["before"] + op["after"]}


def _bias(writer: Writer, op: Operation) -> list[str]:
    """An integer bias is in units of the input's scale times the weights', whatever it says of itself."""
    if (bias := op.optional(2)) is None:
        return []
    source, weights = (tensor.quantization for tensor in op.inputs[:2])
    if bias.type.startswith("float") or source is None or weights is None:
        return [writer.cast(writer.real(bias, shape=[math.prod(bias.shape)]), real_type(bias), real_type(op.output))]
    scales = source.scales * weights.scales
    stored = writer.reshape(writer.stored(bias), bias.shape, [math.prod(bias.shape)])
    if bias.type != "int32":
        return [writer.op("Mul", writer.cast(stored, real_type(bias), scales.dtype), writer.constant(scales))]
    return [writer.dequantize(stored, np.dtype("int32"), Quantization(scales, np.zeros_like(scales, "int32"), 0, 0), 0)]


def _weights(writer: Writer, op: Operation, order: tuple[int, ...] | None) -> str:
    weights = with_true_type(op.inputs[1]) if op.input.type.startswith("float") else op.inputs[1]
    if real_type(op.input).kind != "f" or real_type(weights).kind != "f" or real_type(op.output).kind != "f":
        raise UnsupportedError("integers without quantization")
    return writer.cast(writer.real(weights, order), real_type(weights), real_type(op.input))


def _convolve(writer: Writer, op: Operation, operator: str, order: tuple[int, ...], **attributes: Any) -> None:
    operands = [writer.real(op.input, NCHW), _weights(writer, op, order), *_bias(writer, op)]
    result = writer.op(operator, *operands, **window(op) | attributes, dilations=op["dilation"])
    writer.put_real(op.output, writer.clamp(result, op["clamp"], real_type(op.output)), NCHW)


@rule("Conv")
def _conv(writer: Writer, op: Operation) -> None:
    _convolve(writer, op, "Conv", NCHW, group=op["groups"])


@rule("DepthwiseConv")
def _depthwise_conv(writer: Writer, op: Operation) -> None:
    _convolve(writer, op, "Conv", (3, 0, 1, 2), group=op.input.shape[3])


@rule("TransposeConv")
def _transpose_conv(writer: Writer, op: Operation) -> None:
    # The output may stop short of the last window, or run past it.
    surplus = [
        (op.input.shape[axis + 1] - 1) * op["stride"][axis]
        + (op["size"][axis] - 1) * op["dilation"][axis]
        + 1
        - op["before"][axis]
        - op.output.shape[axis + 1]
        for axis in (0, 1)
    ]
    if any(-count >= stride for count, stride in zip(surplus, op["stride"], strict=True)):
        raise UnsupportedError("an output a whole stride larger than the windows cover")
    pads = [*op["before"], *(max(count, 0) for count in surplus)]
    _convolve(writer, op, "ConvTranspose", (3, 0, 1, 2), pads=pads, output_padding=[max(-n, 0) for n in surplus])


@rule("FullyConnected")
def _fully_connected(writer: Writer, op: Operation) -> None:
    units, depth = op.inputs[1].shape
    rows = math.prod(op.input.shape) // max(depth, 1)
    operands = [writer.real(op.input, shape=(rows, depth)), _weights(writer, op, (0, 1)), *_bias(writer, op)]
    result = writer.clamp(writer.op("Gemm", *operands, transB=1), op["clamp"], real_type(op.output))
    writer.put_real(op.output, result, shape=(rows, units))


@rule("BatchMatMul")
def _batch_matmul(writer: Writer, op: Operation) -> None:
    if is_quantized(op.input) and real_type(op.output).kind != "f":
        raise UnsupportedError(f"an output of raw {op.output.type} sums")

    def order(position: int, transposed: bool) -> tuple[int, ...] | None:
        *batch, rows, columns = natural(len(op.inputs[position].shape))
        return (*batch, columns, rows) if transposed else None

    left = writer.real(op.input, order(0, op["transpose_a"]))
    writer.put_real(op.output, writer.op("MatMul", left, _weights(writer, op, order(1, op["transpose_b"]))))
