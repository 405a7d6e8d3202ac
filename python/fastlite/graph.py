"""A read-only view of a subgraph at one set of input shapes, under the file's numbering."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["Graph", "Lowered", "Node", "Partition", "Quantization", "Tensor"]


@dataclass(frozen=True, eq=False)
class Quantization:
    """real = scale * (stored - zero_point), with a pair for the tensor, each index along `axis`, or each block."""

    scales: NDArray[np.float32]
    zero_points: NDArray[np.int32] | NDArray[np.float32]
    """Floats only where some lie between integers."""
    axis: int
    block_size: int
    """When not 0, this many consecutive elements of the last axis share a scale."""


@dataclass(frozen=True, eq=False)
class Tensor:
    index: int
    name: str
    type: str
    """NumPy's spelling where it has one: "float32", "int4", "string"."""
    shape: tuple[int, ...]
    quantization: Quantization | None
    is_variable: bool
    _read: Callable[[], NDArray[Any]] | None = field(repr=False)

    @property
    def is_constant(self) -> bool:
        """Whether it is stored in the file, or was folded."""
        return self._read is not None

    def values(self) -> NDArray[Any]:
        """A dense copy of a constant. Packed integers take a byte each."""
        if self._read is None:
            raise ValueError(f"Tensor {self.index} ({self.name!r}) is not a constant")
        return self._read()


@dataclass(frozen=True, eq=False)
class Lowered:
    """A node as one of the few operators in csrc/ir/op.h: padding is explicit, and an activation is a range."""

    name: str
    """Such as "Conv" or "Binary"."""
    attributes: Mapping[str, Any]
    """A window's `size`, `stride`, `dilation`, `before` and `after` are (y, x) pairs; `clamp` is (min, max)."""
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]


@dataclass(frozen=True, eq=False)
class Node:
    index: int
    name: str
    """Such as "CONV_2D", or a custom operator's own name."""
    version: int
    is_custom: bool
    inputs: tuple[Tensor | None, ...]
    """None where an optional input is left out."""
    outputs: tuple[Tensor, ...]
    options: Mapping[str, Any]
    """By the schema's names, such as "stride_w". Enums are given by name."""
    custom_options: bytes
    folded: bool
    """Its outputs are constants."""
    lowered: Lowered | None

    def decode_custom_options(self) -> dict[str, Any]:
        """`custom_options` by name, as a `fastlite.CustomOp` gets them."""
        from fastlite._custom_options import decode

        return decode(self.name, self.custom_options)


@dataclass(frozen=True, eq=False)
class Partition:
    """Nodes that a delegate runs as one step."""

    subgraph: int
    nodes: tuple[Node, ...]
    """In an order in which they can run."""
    inputs: tuple[Tensor, ...]
    """What they read and do not write, constants apart."""
    outputs: tuple[Tensor, ...]
    """What they write that is needed outside."""


@dataclass(frozen=True, eq=False)
class Graph:
    index: int
    name: str
    tensors: tuple[Tensor, ...]
    nodes: tuple[Node, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
