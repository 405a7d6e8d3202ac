"""A model file as it is stored. Its tables are verified, but the indices and shapes in them may be anything."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, TypeAlias

from fastlite import Interpreter, _core
from fastlite._schema import OPERATORS

Model: TypeAlias = str | os.PathLike[str] | bytes
"""A file's path, or its content."""
Record: TypeAlias = dict[str, Any]

_BUILTINS = list(OPERATORS)


def load(model: Model, **arguments: Any) -> Interpreter:
    if isinstance(model, bytes):
        return Interpreter(model_content=model, **arguments)
    return Interpreter(model_path=os.fspath(model), **arguments)


def entry(items: list[Any], index: int) -> Any:
    """None for an index out of range."""
    return items[index] if 0 <= index < len(items) else None


class StoredModel:
    def __init__(self, model: Model) -> None:
        self.content = model if isinstance(model, bytes) else Path(model).read_bytes()
        self.root = _core.read_tables(self.content)
        """Nested dictionaries, by the schema's names."""
        self.codes = [_operator_code(code) for code in self.root["operator_codes"]]

    def operator_name(self, operator: Record) -> str:
        code = entry(self.codes, operator["opcode_index"])
        return code["name"] if code else f"(missing operator code {operator['opcode_index']})"

    def buffer(self, index: int) -> memoryview:
        buffer = entry(self.root["buffers"], index)
        return self._bytes(buffer["data"], buffer["offset"], buffer["size"]) if buffer else memoryview(b"")

    def custom_options(self, operator: Record) -> memoryview:
        fields = ("custom_options", "large_custom_options_offset", "large_custom_options_size")
        return self._bytes(*(operator[field] for field in fields))

    def _bytes(self, inside: memoryview | None, offset: int, size: int) -> memoryview:
        return memoryview(self.content)[offset : offset + size] if offset > 1 else inside or memoryview(b"")

    def signatures(self) -> list[Record]:
        return [
            {
                "key": signature["signature_key"],
                "subgraph": signature["subgraph_index"],
                **{side: {t["name"]: t["tensor_index"] for t in signature[side]} for side in ("inputs", "outputs")},
            }
            for signature in self.root["signature_defs"]
        ]

    def metadata(self) -> list[Record]:
        """With the value itself, where that is a short text."""
        found = []
        for item in self.root["metadata"]:
            data = self.buffer(item["buffer"])
            text = bytes(data).rstrip(b"\0").decode("latin-1") if len(data) <= 64 else ""
            found.append(item | {"bytes": len(data), "text": text if text.isascii() and text.isprintable() else ""})
        return found


def _operator_code(stored: Record) -> Record:
    code = max(stored["builtin_code"], stored["deprecated_builtin_code"])
    name = entry(_BUILTINS, code) or f"BUILTIN_{code}"
    custom = name == "CUSTOM"
    return {
        "name": stored["custom_code"] if custom else name,
        "code": code,
        "version": stored["version"],
        "custom": custom,
    }
