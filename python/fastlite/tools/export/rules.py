"""The table of conversions, which the modules beside this one fill."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from fastlite.graph import Tensor
from fastlite.tools.export.writer import UnsupportedError, Writer


@dataclass(frozen=True)
class Operation:
    """A node's lowered form where it has one, and otherwise the node itself."""

    attributes: Mapping[str, Any]
    operands: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    @property
    def inputs(self) -> list[Tensor]:
        return [tensor for tensor in self.operands if tensor is not None]

    @property
    def input(self) -> Tensor:
        return self.inputs[0]

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    def optional(self, position: int) -> Tensor | None:
        return self.operands[position] if position < len(self.operands) else None

    def known(self, position: int) -> Any:
        """An operand that must be a constant, as Python numbers."""
        if not self.inputs[position].is_constant:
            raise UnsupportedError(f"input {position} is not a constant")
        return self.inputs[position].values().tolist()


Rule: TypeAlias = Callable[[Writer, Operation], None]
RULES: dict[str, Rule] = {}
"""By the name of a lowered operator ("Conv") or of a builtin one that has no lowered form ("GATHER_ND")."""


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register
