"""Operators on elements, and reductions. They work in the order of axes that their operands come in."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastlite.tools.export.rules import Operation, rule
from fastlite.tools.export.writer import PACKED_RANGES, Order, UnsupportedError, Writer, arrange, real_type, stored_type

_UNARY = {"hard_swish": "HardSwish", "logical_not": "Not", "logistic": "Sigmoid"} | {
    kind: kind.capitalize()
    for kind in ("abs", "ceil", "cos", "elu", "exp", "floor", "log", "neg", "round", "sign", "sin", "sqrt", "tanh")
}
_BINARY = {"maximum": "Max", "minimum": "Min", "less_equal": "LessOrEqual", "greater_equal": "GreaterOrEqual"} | {
    kind: kind.capitalize() for kind in ("add", "sub", "mul", "div", "pow", "equal", "less", "greater")
}
_UNSCALED = ("maximum", "minimum")
_INTEGRAL = ("floor_div", "floor_mod", "pow", "and", "or", "xor")
_REDUCTIONS = {"mean": "Mean", "sum": "Sum", "product": "Prod", "max": "Max", "min": "Min", "any": "Max", "all": "Min"}


def _gelu(writer: Writer, x: str, number: Callable[[float], str], approximate: bool) -> str:
    if approximate:
        factor = writer.op("Add", writer.op("Mul", writer.op("Mul", x, x), number(0.044715)), number(1))
        curve = writer.op("Tanh", writer.op("Mul", writer.op("Mul", x, factor), number(math.sqrt(2 / math.pi))))
    else:
        curve = writer.op("Erf", writer.op("Div", x, number(math.sqrt(2))))
    return writer.op("Mul", writer.op("Mul", x, writer.op("Add", curve, number(1))), number(0.5))


@rule("Unary")
def _unary(writer: Writer, op: Operation) -> None:
    kind, order, dtype = op["kind"], writer.order(op.input), real_type(op.input)
    if kind == "cast":
        if op.output.type in PACKED_RANGES:
            raise UnsupportedError(f"a cast to {op.output.type}")
        cast = writer.cast(writer.stored(op.input, order), stored_type(op.input), stored_type(op.output))
        writer.put_stored(op.output, cast, order)
        return
    if kind == "convert" and "int32" in (op.input.type, op.output.type):
        raise UnsupportedError("quantized int32")
    x = writer.real(op.input, order)
    match kind:
        case "convert":
            result = writer.cast(x, dtype, real_type(op.output))
        case "clamp":
            result = writer.clamp(x, op["clamp"], dtype)
        case "leaky_relu":
            result = writer.op("LeakyRelu", x, alpha=op["slope"])
        case "rsqrt":
            result = writer.op("Reciprocal", writer.op("Sqrt", x))
        case "square":
            result = writer.op("Mul", x, x)
        case "gelu" | "gelu_tanh":
            result = _gelu(writer, x, lambda value: writer.constant(value, dtype), kind == "gelu_tanh")
        case _:
            result = writer.op(_UNARY[kind], x)
    writer.put_real(op.output, result, order)


def _broadcast_operands(writer: Writer, op: Operation) -> tuple[Order, list[str]]:
    order = writer.order(*op.inputs, rank=len(op.output.shape))
    return order, [writer.real(tensor, order) for tensor in op.inputs]


def _floor_mod(writer: Writer, a: str, b: str, dtype: np.dtype[Any]) -> str:
    if dtype.kind != "f":
        return writer.op("Mod", a, b)
    rest = writer.op("Mod", a, b, fmod=1)
    opposed = writer.op("Less", writer.op("Mul", rest, writer.op("Sign", b)), writer.constant(0, dtype))
    return writer.op("Where", opposed, writer.op("Add", rest, b), rest)


def _combine(writer: Writer, op: Operation, order: Order, a: str, b: str) -> str:
    kind, dtype = op["kind"], real_type(op.input)
    match kind:
        case "squared_difference":
            difference = writer.op("Sub", a, b)
            return writer.op("Mul", difference, difference)
        case "prelu":
            if op.input.shape != op.output.shape:
                a = writer.op("Expand", a, writer.integers(arrange(op.output.shape, order)))
            return writer.op("PRelu", a, b)
        case "floor_div" if dtype.kind == "f":
            return writer.op("Floor", writer.op("Div", a, b))
        case "floor_div":
            return writer.op("Div", writer.op("Sub", a, _floor_mod(writer, a, b, dtype)), b)
        case "floor_mod":
            return _floor_mod(writer, a, b, dtype)
        case "not_equal":
            return writer.op("Not", writer.op("Equal", a, b))
        case "and" | "or" | "xor":
            return writer.op(("" if dtype.kind == "b" else "Bitwise") + kind.capitalize(), a, b)
    if kind not in _BINARY:
        raise UnsupportedError("no conversion")
    return writer.op(_BINARY[kind], a, b)


@rule("Binary")
def _binary(writer: Writer, op: Operation) -> None:
    if op["kind"] in _UNSCALED:
        op = op.unscaled()
    elif op["kind"] in _INTEGRAL:
        op = op.as_integers()
    order, (a, b) = _broadcast_operands(writer, op)
    result = writer.clamp(_combine(writer, op, order, a, b), op["clamp"], real_type(op.output))
    writer.put_real(op.output, result, order)


@rule("Select", unscaled=True)
def _select(writer: Writer, op: Operation) -> None:
    order, (condition, a, b) = _broadcast_operands(writer, op)
    if op.output.type == "bool":  # ONNX Runtime has no Where for it
        result = writer.op("Or", writer.op("And", condition, a), writer.op("And", writer.op("Not", condition), b))
    else:
        result = writer.op("Where", condition, a, b)
    writer.put_real(op.output, result, order)


@rule("ADD_N")
def _add_n(writer: Writer, op: Operation) -> None:
    order, (total, *others) = _broadcast_operands(writer, op)
    for other in others:
        total = writer.op("Add", total, other)
    writer.put_real(op.output, total, order)


@rule("Reduce")
def _reduce(writer: Writer, op: Operation) -> None:
    kind, order, dtype = op["kind"], writer.order(op.input), real_type(op.input)
    keeps = len(op.output.shape) == len(order)
    axes = [order.index(axis) for axis in op["axes"]]
    # ONNX reduces no booleans before opset 20.
    working = np.dtype("int32") if dtype.kind == "b" else dtype
    result = writer.cast(writer.real(op.input, order), dtype, working)
    if kind in ("arg_max", "arg_min"):
        result = writer.op("ArgMax" if kind == "arg_max" else "ArgMin", result, axis=axes[0], keepdims=int(keeps))
        working = np.dtype("int64")
    elif axes:
        result = writer.op(f"Reduce{_REDUCTIONS[kind]}", result, writer.integers(axes), keepdims=int(keeps))
    left = [axis for axis in order if keeps or axis not in op["axes"]]
    remaining = tuple(sorted(left).index(axis) for axis in left)
    writer.put_real(op.output, writer.cast(result, working, real_type(op.output)), remaining)


def _along_last_axis(writer: Writer, op: Operation) -> tuple[Order, str, int]:
    order = writer.order(op.input)
    return order, writer.real(op.input, order), order.index(len(order) - 1)


@rule("Softmax")
def _softmax(writer: Writer, op: Operation) -> None:
    order, x, axis = _along_last_axis(writer, op)
    if op["beta"] != 1:
        x = writer.op("Mul", x, writer.constant(op["beta"], real_type(op.input)))
    writer.put_real(op.output, writer.op("LogSoftmax" if op["log"] else "Softmax", x, axis=axis), order)


@rule("L2_NORMALIZATION")
def _l2_normalization(writer: Writer, op: Operation) -> None:
    order, x, axis = _along_last_axis(writer, op)
    norm = writer.op("Max", writer.op("ReduceL2", x, writer.integers([axis])), writer.constant(1e-6, np.float32))
    writer.put_real(op.output, writer.op("Div", x, norm), order)


@rule("CUMSUM")
def _cumsum(writer: Writer, op: Operation) -> None:
    order = writer.order(op.input)
    axis = writer.integers(order.index(np.ravel(op.known(1))[0] % len(order)))
    flags = {flag: int(op[flag]) for flag in ("exclusive", "reverse")}
    writer.put_real(op.output, writer.op("CumSum", writer.real(op.input, order), axis, **flags), order)


@rule("TOPK_V2", unscaled=True)
def _top_k(writer: Writer, op: Operation) -> None:
    order, x, axis = _along_last_axis(writer, op)
    values, indices = writer.multiple("TopK", [x, writer.integers(np.ravel(op.known(1)))], 2, axis=axis)
    writer.put_real(op.output, values, order)
    writer.put_stored(op.outputs[1], writer.cast(indices, np.dtype("int64"), stored_type(op.outputs[1])), order)
