"""Delegates run parts of a model in place of the builtin kernels."""

from __future__ import annotations

from fastlite import _core


class BaseDelegate:
    """What `experimental_delegates` and `modify_graph_with_delegate` take. One may serve many interpreters."""

    def __init__(self, native: _core.Delegate) -> None:
        self._native = native

    @property
    def name(self) -> str:
        """The name that reports use."""
        return self._native.name


class XNNPackDelegate(BaseDelegate):
    """Runs what XNNPACK supports, on the interpreter's threads."""

    def __init__(self) -> None:
        super().__init__(_core.xnnpack_delegate())

    def __reduce__(self) -> tuple[type[XNNPackDelegate], tuple[()]]:
        return type(self), ()
