"""The file format's table of facts, and writing tables by it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import flatbuffers
import numpy as np

from fastlite import _core

_DATA_ALIGNMENT = 16


class Field(NamedTuple):
    number: int
    name: str
    kind: str
    """A NumPy type's name, "string", "table" or "union"."""
    is_list: bool
    default: int
    choices: list[str]
    """An enum's values from 0 on, a table's name, or a union's members."""


TABLES = {table: {row[1]: Field(*row) for row in rows} for table, rows in _core.schema_tables().items()}
OPERATORS = {name: (code, options) for code, (name, options) in enumerate(_core.schema_operators())}


def serialize(model: Mapping[str, Any]) -> bytes:
    """A file from nested dictionaries. Enums may be given by name; a union is a (member, fields) pair."""
    builder = flatbuffers.Builder()
    builder.Finish(_write_table(builder, "Model", model), b"TFL3")
    return bytes(builder.Output())


def _number(field: Field, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value not in field.choices:
        raise ValueError(f"{field.name} cannot be {value!r}; choose from {field.choices}")
    return field.choices.index(value)


def _write_list(builder: flatbuffers.Builder, field: Field, values: Any) -> Any:
    if field.kind == "table":
        offsets = [_write_table(builder, field.choices[0], value) for value in values]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    if isinstance(values, bytes | memoryview):
        builder.Prep(_DATA_ALIGNMENT, len(values))
        return builder.CreateByteVector(bytes(values))
    return builder.CreateNumpyVector(np.array([_number(field, value) for value in values], field.kind))


def _write_child(builder: flatbuffers.Builder, field: Field, value: Any) -> Any:
    """The offset of a value that lies outside its table; None for a scalar."""
    if field.is_list:
        return _write_list(builder, field, value)
    if field.kind == "string":
        return builder.CreateString(value)
    if field.kind == "table":
        return _write_table(builder, field.choices[0], value)
    return _write_table(builder, *value) if field.kind == "union" else None


def _write_table(builder: flatbuffers.Builder, table: str, values: Mapping[str, Any]) -> Any:
    fields = TABLES[table]
    if unknown := values.keys() - fields.keys():
        raise ValueError(f"{table} has no field {min(unknown)!r}; it has {list(fields)}")
    given = [(fields[name], value) for name, value in values.items() if value is not None]
    children = [_write_child(builder, field, value) for field, value in given]
    builder.StartObject(max((field.number + 1 for field, _ in given), default=0))
    for (field, value), child in zip(given, children, strict=True):
        if child is None:
            number = np.dtype(field.kind).type(_number(field, value)).item()
            getattr(builder, f"Prepend{field.kind.capitalize()}Slot")(field.number, number, field.default)
            continue
        builder.PrependUOffsetTRelativeSlot(field.number, child, 0)
        if field.kind == "union":
            builder.PrependUint8Slot(field.number - 1, field.choices.index(value[0]) + 1, 0)
    return builder.EndObject()
