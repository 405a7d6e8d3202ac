"""Pooling, resizing, and moving pixels between axes."""

from __future__ import annotations

from functools import partial

import numpy as np

from fastlite.tools.export.products import window
from fastlite.tools.export.rules import Operation, rule
from fastlite.tools.export.writer import NCHW, Writer, arrange, real_type, stored_type


@rule("Pool", unscaled=True)
def _pool(writer: Writer, op: Operation) -> None:
    image = writer.real(op.input, NCHW)
    if op["kind"] == "l2":
        result = writer.op("Sqrt", writer.op("AveragePool", writer.op("Mul", image, image), **window(op)))
    else:
        result = writer.op("MaxPool" if op["kind"] == "max" else "AveragePool", image, **window(op))
    writer.put_real(op.output, writer.clamp(result, op["clamp"], real_type(op.output)), NCHW)


def _nearest_sources(op: Operation, size: int, count: int) -> list[int]:
    """In the kernel's own float arithmetic, since its rounding decides which pixel is taken."""
    corners = op["align_corners"] and count > 1
    scale = np.float32(size - corners) / np.float32(count - corners)
    positions = (np.arange(count, dtype=np.float32) + np.float32(0.5 * op["half_pixel_centers"])) * scale
    chosen = np.floor(positions.astype(np.float64) + 0.5 * op["align_corners"])
    return [min(int(position), size - 1) for position in chosen]


@rule("Resize", unscaled=True)
def _resize(writer: Writer, op: Operation) -> None:
    image, sizes = writer.real(op.input, NCHW), list(zip(op.input.shape[1:3], op.output.shape[1:3], strict=True))
    if op["kind"] == "bilinear":
        placing = "align_corners" if op["align_corners"] else "half_pixel" if op["half_pixel_centers"] else "asymmetric"
        attributes = {"mode": "linear", "coordinate_transformation_mode": placing}
    else:
        sources = [_nearest_sources(op, size, count) for size, count in sizes]
        repeats = [np.repeat(range(size), count // size).tolist() for size, count in sizes]
        if sources != repeats:
            for axis, indices in enumerate(sources, start=2):
                image = writer.op("Gather", image, writer.integers(indices), axis=axis)
            writer.put_real(op.output, image, NCHW)
            return
        attributes = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    result = writer.op("Resize", image, "", "", writer.integers(arrange(op.output.shape, NCHW)), **attributes)
    writer.put_real(op.output, result, NCHW)


def _move_blocks(operator: str, writer: Writer, op: Operation) -> None:
    """Like the kernels, it moves the stored values, whatever the quantization. ONNX Runtime moves only floats."""
    dtype = stored_type(op.input)
    carrier = np.promote_types(dtype, np.float32) if dtype.itemsize < 8 else dtype
    image = writer.cast(writer.stored(op.input, NCHW), dtype, carrier)
    writer.put_stored(op.output, writer.cast(writer.op(operator, image, blocksize=op["block"]), carrier, dtype), NCHW)


for _operator in ("DepthToSpace", "SpaceToDepth"):
    rule(_operator)(partial(_move_blocks, _operator))


def _image_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """With one spatial axis, the width is 1."""
    return shape if len(shape) == 4 else (*shape[:2], 1, shape[2])


def _margins(op: Operation, sign: int) -> list[int]:
    return [sign * size for side in ("before", "after") for size in (0, *op[side], 0)]


@rule("SpaceToBatch", unscaled=True)
def _space_to_batch(writer: Writer, op: Operation) -> None:
    source, (_, height, width, channels) = _image_shape(op.input.shape), _image_shape(op.output.shape)
    batch, (rows, columns) = source[0], op["block"]
    padded = writer.op("Pad", writer.real(op.input, shape=source), writer.integers(_margins(op, 1)))
    blocks = writer.op("Reshape", padded, writer.integers([batch, height, rows, width, columns, channels]))
    result = writer.op("Transpose", blocks, perm=[2, 4, 0, 1, 3, 5])
    writer.put_real(op.output, result, shape=(rows, columns, batch, height, width, channels))


@rule("BatchToSpace", unscaled=True)
def _batch_to_space(writer: Writer, op: Operation) -> None:
    (_, height, width, channels), target = _image_shape(op.input.shape), _image_shape(op.output.shape)
    batch, (rows, columns) = target[0], op["block"]
    blocks = writer.real(op.input, shape=(rows, columns, batch, height, width, channels))
    moved = writer.op("Transpose", blocks, perm=[2, 3, 0, 4, 1, 5])
    whole = writer.op("Reshape", moved, writer.integers([batch, height * rows, width * columns, channels]))
    writer.put_real(op.output, writer.op("Pad", whole, writer.integers(_margins(op, -1))), shape=target)
