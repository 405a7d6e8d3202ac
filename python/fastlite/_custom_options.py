"""Decodes the options of a custom or Flex operator."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

from flatbuffers import flexbuffers

from fastlite._node_def import attributes

# What the readers, which verify nothing, raise for bytes of another format.
_UNREADABLE = (ValueError, TypeError, LookupError, OverflowError, RecursionError, AssertionError, struct.error)


def decode(operator: str, data: bytes) -> dict[str, Any]:
    """A FlexBuffers map's entries, or a Flex operator's attributes. Other bytes are the one option `custom_options`."""
    if not data:
        return {}
    try:
        root = flexbuffers.GetRoot(data)
        if root.IsMap:
            return dict(_value(root, iter(range(len(data)))))
        if operator.startswith("Flex"):
            return attributes(bytes(root.AsVector[1].AsStringBytes))
    except _UNREADABLE:
        pass
    return {"custom_options": data}


def _value(reference: Any, allowance: Iterator[int]) -> Any:
    # A value takes at least a byte, unless containers share their contents, which could expand without bound.
    if next(allowance, None) is None:
        raise ValueError("more values than bytes")
    if reference.IsMap:
        entries = reference.AsMap
        return {
            key.AsKeyBytes.decode(): _value(value, allowance)
            for key, value in zip(entries.Keys, entries.Values, strict=True)
        }
    for kind in ("Vector", "TypedVector", "FixedTypedVector"):
        if getattr(reference, f"Is{kind}"):
            return [_value(item, allowance) for item in getattr(reference, f"As{kind}")]
    if reference.IsBlob:
        return bytes(reference.AsBlob)
    try:
        return reference.Value
    except UnicodeDecodeError:
        return bytes(reference.AsStringBytes)
