"""Delegates and operators written in Python."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from fastlite import _core
from fastlite._custom_options import decode
from fastlite.delegates import BaseDelegate, _Keeper

if TYPE_CHECKING:
    from fastlite.graph import Node, Partition

__all__ = ["CustomOp", "PythonDelegate"]

Shapes: TypeAlias = Sequence[Sequence[int]] | Sequence[int]
"""A shape for each output or, if there is one output, its shape alone."""


class PythonDelegate(BaseDelegate, abc.ABC):
    """Runs the nodes that it claims in Python. A subclass defines `claims` and `compile`.

    Both are called for each interpreter, subgraph and set of input shapes, and may be called from several threads.
    """

    def __init__(self) -> None:
        """A subclass need not call it."""

    @functools.cached_property
    def name(self) -> str:
        """The name that reports use: the class's, unless a subclass sets another."""
        return type(self).__name__

    @abc.abstractmethod
    def claims(self, node: Node) -> bool | str:
        """True takes the node. False declines it, and so does a string, which `fallback_reasons` then reports."""

    @abc.abstractmethod
    def compile(self, partition: Partition) -> Callable[..., Any]:
        """A function that takes an array for each of `partition.inputs`, and returns those of `partition.outputs`.

        It returns a tuple or list of them, or a single one alone.
        """

    def shapes(self, node: Node) -> Shapes | None:
        """The output shapes of an operator that fastlite does not know. With None, those in the file stand."""
        return None

    def _refusal(self, node: Node) -> str:
        answer = self.claims(node)
        if not answer:
            return "claims() declined it"
        return answer if isinstance(answer, str) else ""

    def _attach(self, keeper: _Keeper) -> _core.Delegate:
        return _core.python_delegate(keeper, self.name, self._refusal, self.compile, self.shapes)


class CustomOp:
    """A custom or Flex operator in Python, for `Interpreter(custom_ops=...)`.

    Args:
        function: Called as `function(*inputs, **options)` each time that the node runs. It returns a tuple or list of
            arrays, or a single one alone.
        shapes: Called as `shapes(*input_shapes, **options)`; it returns a shape for each output, or a single one alone.
            Without it the outputs may have any shape, so no delegate takes the nodes that depend on them.
    """

    def __init__(self, function: Callable[..., Any], shapes: Callable[..., Shapes] | None = None) -> None:
        if not callable(function):
            raise TypeError(f"function must be callable, but is {function!r}")
        if shapes is not None and not callable(shapes):
            raise TypeError(f"shapes must be a function from input shapes to output shapes, but is {shapes!r}")
        self.function = function
        self.shapes = shapes

    def _bind(self, name: str, custom_options: bytes) -> tuple[Callable[..., Any], Callable[..., Shapes] | None]:
        options = decode(name, custom_options)
        rule = None if self.shapes is None else functools.partial(self.shapes, **options)
        return functools.partial(self.function, **options), rule
