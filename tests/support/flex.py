"""Models with Select TensorFlow (Flex) operators."""

import struct

import numpy as np
from flatbuffers import flexbuffers

from fastlite.builder import ModelBuilder
from support.backends import interpreter

TYPE_CODES = {"float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int16": 5, "int8": 6, "string": 7, "complex64": 8}
TYPE_CODES |= {"int64": 9, "bool": 10, "uint16": 17, "float16": 19, "variant": 21, "uint32": 22, "uint64": 23}


class Type(str):
    """An attribute that names a type."""


class Sizes(tuple):
    """An attribute that is a shape."""


def varint(value):
    value &= 2**64 - 1
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, value):
    """Of a protocol buffer."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def shape_message(sizes):
    return b"".join(field(2, field(1, size) if size else b"") for size in sizes)


def attribute(value):
    """Bytes are taken as a value that is already encoded."""
    if isinstance(value, Type):
        return field(6, TYPE_CODES[value])
    if isinstance(value, Sizes):
        return field(7, shape_message(value))
    if isinstance(value, (list, tuple)):
        return field(1, b"".join(map(attribute, value)))
    if isinstance(value, float):
        return b"\x25" + struct.pack("<f", value)
    if isinstance(value, int):
        return field(5 if isinstance(value, bool) else 3, value)
    return field(2, value.encode()) if isinstance(value, str) else value


def flex_options(**attributes):
    entries = (field(5, field(1, name.encode()) + field(2, attribute(value))) for name, value in attributes.items())
    node_def = field(2, b"Op") + b"".join(entries)
    # The file has the message as a FlexBuffers string, though it is not text.
    placeholder = "?" * len(node_def)
    before, _, after = bytes(flexbuffers.Dumps(["Op", placeholder])).rpartition(placeholder.encode())
    return before + node_def + after


def flex(graph, name, inputs, outputs, /, **attributes):
    return graph.op(f"Flex{name}", inputs, outputs, custom_options=flex_options(**attributes))


def open_tensor(graph, sizes, dtype="float32"):
    """A tensor whose sizes of -1 may change."""
    return graph.tensor([abs(size) for size in sizes], dtype, shape_signature=list(sizes), has_rank=True)


def one_flex_op(name, inputs, types, attributes):
    """Arrays are fed and all else is stored. Returns the model and what to feed."""
    model = ModelBuilder()
    fed = [value for value in inputs if isinstance(value, np.ndarray)]
    operands = [
        model.input(value.shape, value.dtype, has_rank=True) if isinstance(value, np.ndarray) else model.constant(value)
        for value in inputs
    ]
    return model.build(*flex(model, name, operands, [model.tensor((), dtype) for dtype in types], **attributes)), fed


def assert_same(found, expected, tolerance=2e-5):
    """Floats may differ by `tolerance` times the largest finite value."""
    expected = np.asarray(expected)
    assert found.shape == expected.shape
    if found.dtype.kind not in "fc":
        np.testing.assert_array_equal(found, expected)
        return
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * largest + 1e-7)


def check_flex(name, inputs, expected, /, **attributes):
    """`expected` is an array or a tuple of them. Those of float64 stand for float32, unless an input is float64."""
    expected = [np.asarray(each) for each in (expected if isinstance(expected, tuple) else (expected,))]
    wide = any(getattr(value, "dtype", "") == "float64" for value in inputs)
    types = ["float32" if each.dtype == "float64" and not wide else each.dtype for each in expected]
    content, fed = one_flex_op(name, inputs, types, attributes)
    for backend in ("builtin", "xnnpack", "default"):
        for found, right in zip(interpreter(content, backend).run(*fed), expected, strict=True):
            assert_same(found, right)
