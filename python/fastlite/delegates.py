"""Delegates run parts of a model in place of the builtin kernels."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from fastlite import _core

if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import SupportsIndex

_INDEX_LIMIT = 2**31


class _Keeper(dict[int, object]):
    """Owns the Python objects that one interpreter's engine uses. The engine refers to it weakly."""


class BaseDelegate:
    """What `experimental_delegates` and `modify_graph_with_delegate` take. One may serve many interpreters."""

    def __init__(self, native: _core.Delegate) -> None:
        self._native = native

    @property
    def name(self) -> str:
        """The name that reports use."""
        return self._native.name

    def only(
        self,
        nodes: Iterable[SupportsIndex] | None = None,
        operators: Iterable[str] | None = None,
        *,
        subgraph: SupportsIndex = 0,
    ) -> BaseDelegate:
        """A delegate that offers this one only the nodes that pass both filters. This one is left as it is.

        Args:
            nodes: Indices of nodes in `subgraph`; no node of another subgraph passes.
            operators: Names such as "CONV_2D", in any subgraph.
            subgraph: The subgraph that `nodes` are in.
        """
        return _LimitedDelegate(self, nodes, operators, subgraph)

    def _attach(self, keeper: _Keeper) -> _core.Delegate:
        """The form that the engine of the interpreter with that keeper uses."""
        return self._native


class _LimitedDelegate(BaseDelegate):
    def __init__(
        self,
        delegate: BaseDelegate,
        nodes: Iterable[SupportsIndex] | None,
        operators: Iterable[str] | None,
        subgraph: SupportsIndex,
    ) -> None:
        self._delegate = delegate
        self._subgraph = _index(subgraph)
        self._nodes = None if nodes is None else frozenset(map(_index, nodes))
        self._operators = None if operators is None else frozenset(operators)
        if isinstance(operators, str) or not all(isinstance(name, str) for name in self._operators or ()):
            raise TypeError(f"operators must be a collection of names, such as ['CONV_2D'], not {operators!r}")

    @property
    def name(self) -> str:
        return self._delegate.name

    def _attach(self, keeper: _Keeper) -> _core.Delegate:
        return _core.limited_delegate(self._delegate._attach(keeper), self._subgraph, self._nodes, self._operators)


def _index(value: SupportsIndex) -> int:
    index = operator.index(value)
    if not 0 <= index < _INDEX_LIMIT:
        raise ValueError(f"{index} is not the index of a node or a subgraph")
    return index


class FusedDelegate(BaseDelegate):
    """Fuses neighbouring operators on fastlite's own SIMD kernels. Passed explicitly, it takes all that it can run.

    On CPUs that have the instructions, `precision` lets float convolutions and matrix products round their operands
    to bfloat16 ("bf16"), or compute in half precision throughout ("fp16").
    """

    def __init__(self, precision: str = "float32") -> None:
        super().__init__(_core.fused_delegate(str(precision)))
        self.precision = precision

    def __reduce__(self) -> tuple[type[FusedDelegate], tuple[str]]:
        return type(self), (self.precision,)


class XNNPackDelegate(BaseDelegate):
    """Runs what XNNPACK supports, on the interpreter's threads."""

    def __init__(self) -> None:
        super().__init__(_core.xnnpack_delegate())

    def __reduce__(self) -> tuple[type[XNNPackDelegate], tuple[()]]:
        return type(self), ()
