"""Reads the attributes of a TensorFlow NodeDef, the protocol buffer that a Flex operator carries."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5

# The fields of an attribute's value. A list numbers its items' fields in the same way.
_LIST, _STRING, _INTEGER, _FLOAT, _BOOL, _TYPE, _SHAPE = range(1, 8)

_TYPE_NAMES = {
    1: "float32",
    2: "float64",
    3: "int32",
    4: "uint8",
    5: "int16",
    6: "int8",
    7: "string",
    8: "complex64",
    9: "int64",
    10: "bool",
    14: "bfloat16",
    17: "uint16",
    18: "complex128",
    19: "float16",
    20: "resource",
    21: "variant",
    22: "uint32",
    23: "uint64",
}


def attributes(node_def: bytes) -> dict[str, Any]:
    """Types are given by name; tensors and functions stay serialized. TensorFlow's private attributes are left out."""
    entries = (dict(_fields(entry)) for number, entry in _fields(node_def) if number == 5)
    return {entry[1].decode(): _attribute(entry.get(2, b"")) for entry in entries if not entry[1].startswith(b"_")}


def _attribute(message: bytes) -> Any:
    for number, data in _fields(message):
        if number == _LIST:
            return [item for field in _fields(data) for item in _items(*field)]
        return _items(number, data)[0]
    return None


def _items(number: int, data: bytes) -> list[Any]:
    """A field has several if it is a packed list of numbers."""
    if number == _FLOAT:
        return [value for (value,) in struct.iter_unpack("<f", data)]
    if number == _INTEGER:
        return _integers(data)
    if number == _BOOL:
        return [bool(value) for value in _integers(data)]
    if number == _TYPE:
        return [_TYPE_NAMES.get(code, code) for code in _integers(data)]
    if number == _SHAPE:
        return [_shape(data)]
    if number == _STRING:
        try:
            return [data.decode()]
        except UnicodeDecodeError:
            pass
    return [data]


def _shape(message: bytes) -> tuple[int, ...] | None:
    """None if the rank is unknown."""
    if dict(_fields(message)).get(3) == b"\1":
        return None
    return tuple(_varint(dict(_fields(axis)).get(1, b"\0"), 0)[0] for number, axis in _fields(message) if number == 2)


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """Each field's number and bytes."""
    end = 0
    while end < len(message):
        tag, start = _varint(message, end)
        if tag & 7 == _VARINT:
            size = _varint(message, start)[1] - start
        elif tag & 7 == _SIZED:
            size, start = _varint(message, start)
        else:
            size = {_FIXED64: 8, _FIXED32: 4}[tag & 7]
        end = start + size
        if not start <= end <= len(message):
            raise ValueError("a field runs past the end of its message")
        yield tag >> 3, message[start:end]


def _integers(data: bytes) -> list[int]:
    values, position = [], 0
    while position < len(data):
        value, position = _varint(data, position)
        values.append(value)
    return values


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """Its value as an int64, and where it ends."""
    value = 0
    for count, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value - (value >> 63 << 64), start + count + 1
    raise ValueError("a number does not end")
