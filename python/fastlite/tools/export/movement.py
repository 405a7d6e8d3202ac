"""Operators that move values. Where the type stays the same they move the stored ones, as the kernels do."""

from __future__ import annotations

import numpy as np

from fastlite.graph import Tensor
from fastlite.tools.export.rules import Operation, rule
from fastlite.tools.export.writer import (
    UnsupportedError,
    Writer,
    arrange,
    is_quantized,
    natural,
    real_type,
    stored_type,
    with_true_type,
)

_BEFORE_THE_FIRST = np.iinfo(np.int64).min


def _indices(writer: Writer, tensor: Tensor) -> str:
    return writer.cast(writer.stored(tensor), stored_type(tensor), np.dtype("int64"))


@rule("Reshape")
def _reshape(writer: Writer, op: Operation) -> None:
    if op.input.type != op.output.type:
        raise UnsupportedError("a change of type")
    source, target = op.input.shape, op.output.shape
    long_axes, new_axes = ([axis for axis, size in enumerate(shape) if size != 1] for shape in (source, target))
    if [source[axis] for axis in long_axes] != [target[axis] for axis in new_axes]:
        writer.put_stored(op.output, writer.stored(op.input), shape=source)
        return
    # Only axes of size 1 come and go, so the others can stay as they are arranged.
    held = writer.order(op.input)
    moved = iter(new_axes[long_axes.index(axis)] for axis in held if axis in long_axes)
    order = tuple(next(moved) if axis in new_axes else axis for axis in range(len(target)))
    writer.put_stored(op.output, writer.stored(op.input, held), order, arrange(source, held))


@rule("Transpose")
def _transpose(writer: Writer, op: Operation) -> None:
    """The values stay where they are, under new names for their axes."""
    held = writer.order(op.input)
    writer.put_stored(op.output, writer.stored(op.input, held), tuple(map(op["permutation"].index, held)))


@rule("Concat")
def _concat(writer: Writer, op: Operation) -> None:
    axis, shape = op["axis"], op.output.shape
    # The kernel rescales only bytes, and only from one scale to another.
    alike = op.unscaled()
    rescales = op.output.type in ("int8", "uint8") and is_quantized(op.output)
    parts_as_read = tuple(
        part if rescales and is_quantized(part) else same for part, same in zip(op.inputs, alike.inputs, strict=True)
    )
    op = Operation(op.attributes, parts_as_read, alike.outputs)
    if op["stacks"]:
        order = natural(len(shape))
        parts = [writer.real(part, shape=(*shape[:axis], 1, *shape[axis + 1 :])) for part in op.inputs]
    else:
        order = writer.order(*op.inputs)
        parts = [writer.real(part, order) for part in op.inputs]
    writer.put_real(op.output, writer.op("Concat", *parts, axis=order.index(axis)), order)


@rule("Split")
def _split(writer: Writer, op: Operation) -> None:
    axis, shape, unstacks = op["axis"], op.input.shape, op["unstacks"]
    order = natural(len(shape)) if unstacks else writer.order(op.input)
    sizes = [1 if unstacks else part.shape[axis] for part in op.outputs]
    operands = [writer.stored(op.input, order), writer.integers(sizes)]
    names = writer.multiple("Split", operands, len(sizes), axis=order.index(axis))
    for part, name in zip(op.outputs, names, strict=True):
        if unstacks:
            writer.put_stored(part, name, shape=(*shape[:axis], 1, *shape[axis + 1 :]))
        else:
            writer.put_stored(part, name, order)


@rule("Slice")
def _slice(writer: Writer, op: Operation) -> None:
    same_axes = op["size"] == op.output.shape
    order = writer.order(op.input) if same_axes else natural(len(op.input.shape))
    begins, strides, sizes = (np.array(arrange(op[name], order), np.int64) for name in ("begin", "stride", "size"))
    ends = begins + strides * sizes
    ends = np.where(sizes == 0, begins, np.where(ends < 0, _BEFORE_THE_FIRST, ends))
    result = writer.stored(op.input, order)
    if order:
        result = writer.op("Slice", result, *map(writer.integers, [begins, ends, np.arange(len(order)), strides]))
    writer.put_stored(op.output, result, order if same_axes else None, sizes.tolist())


@rule("Pad", unscaled=True)
def _pad(writer: Writer, op: Operation) -> None:
    order = writer.order(op.input)
    before, after, sizes = (arrange(values, order) for values in (op["before"], op["after"], op.input.shape))
    result = writer.real(op.input, order)
    if op["kind"] == "symmetric":  # ONNX has no such mode
        for axis, (size, *margins) in enumerate(zip(sizes, before, after, strict=True)):
            if any(margins):
                sources = np.pad(np.arange(size), margins, "symmetric")
                result = writer.op("Gather", result, writer.integers(sources), axis=axis)
    elif any(before + after):
        fill = [writer.real(value, shape=()) for value in op.inputs[1:]]
        result = writer.op("Pad", result, writer.integers(before + after), *fill, mode=op["kind"])
    writer.put_real(op.output, result, order)


@rule("Gather")
def _gather(writer: Writer, op: Operation) -> None:
    if op["batch_dims"]:
        raise UnsupportedError("batch dimensions")
    values, indices = op.input, _indices(writer, op.inputs[1])
    if values.type == op.output.type:
        writer.put_stored(op.output, writer.op("Gather", writer.stored(values), indices, axis=op["axis"]))
    else:
        gathered = writer.op("Gather", writer.real(with_true_type(values)), indices, axis=op["axis"])
        writer.put_real(op.output, writer.cast(gathered, real_type(values), real_type(op.output)))


@rule("GATHER_ND")
def _gather_nd(writer: Writer, op: Operation) -> None:
    writer.put_stored(op.output, writer.op("GatherND", writer.stored(op.input), _indices(writer, op.inputs[1])))


@rule("Tile")
def _tile(writer: Writer, op: Operation) -> None:
    rank = len(op.output.shape)
    order = writer.order(op.input, rank=rank)
    shape = (1,) * (rank - len(op.input.shape)) + tuple(op.input.shape)
    repeats = [whole // max(part, 1) for whole, part in zip(op.output.shape, shape, strict=True)]
    padded = writer.op("Expand", writer.stored(op.input, order), writer.integers(arrange(shape, order)))
    writer.put_stored(op.output, writer.op("Tile", padded, writer.integers(arrange(repeats, order))), order)


@rule("EMBEDDING_LOOKUP")
def _embedding_lookup(writer: Writer, op: Operation) -> None:
    _gather(writer, Operation({"axis": 0, "batch_dims": 0}, op.operands[::-1], op.outputs))
