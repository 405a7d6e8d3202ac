"""The table of conversions, which the modules beside this one fill."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from fastlite.graph import Quantization, Tensor
from fastlite.tools.export.writer import UnsupportedError, Writer, is_quantized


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

    def unscaled(self) -> Operation:
        """For kernels that work on stored values: the operands of the output's type share one quantization."""
        alike = [tensor for tensor in (*self.outputs, *self.inputs) if tensor.type == self.output.type]
        if not any(map(is_quantized, alike)):
            return self
        shared = self.output.quantization
        if shared is None or len(shared.scales) > 1 or not is_quantized(self.output):
            shared = Quantization(np.ones(1, np.float32), np.zeros(1, np.int32), 0, 0)

        def share(tensor: Tensor) -> Tensor:
            return replace(tensor, quantization=shared) if tensor in alike else tensor

        operands = tuple(tensor and share(tensor) for tensor in self.operands)
        return Operation(self.attributes, operands, tuple(map(share, self.outputs)))

    def as_integers(self) -> Operation:
        """For kernels that ignore quantization."""
        operands = tuple(tensor and replace(tensor, quantization=None) for tensor in self.operands)
        return Operation(
            self.attributes, operands, tuple(replace(tensor, quantization=None) for tensor in self.outputs)
        )

    def known(self, position: int) -> Any:
        """An operand that must be a constant, as Python numbers."""
        if not self.inputs[position].is_constant:
            raise UnsupportedError(f"input {position} is not a constant")
        return self.inputs[position].values().tolist()


Rule: TypeAlias = Callable[[Writer, Operation], None]
RULES: dict[str, Rule] = {}
"""By the name of a lowered operator ("Conv") or of a builtin one that has no lowered form ("GATHER_ND")."""


def rule(*names: str, unscaled: bool = False) -> Callable[[Rule], Rule]:
    """With `unscaled`, the rule gets `Operation.unscaled`."""

    def register(function: Rule) -> Rule:
        RULES.update(
            dict.fromkeys(names, (lambda writer, op: function(writer, op.unscaled())) if unscaled else function)
        )
        return function

    return register
