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


class FusedDelegate(BaseDelegate):
    """Fuses neighbouring operators on fastlite's own SIMD kernels. Passed explicitly, it takes all that it can run.

    With `precision="bf16"`, float convolutions and matrix products may round their operands to bfloat16 on CPUs
    that have instructions for it.
    """

    def __init__(self, precision: str = "float32") -> None:
        if precision not in ("float32", "bf16"):
            raise ValueError(f"precision must be 'float32' or 'bf16', not {precision!r}")
        super().__init__(_core.fused_delegate(precision == "bf16"))
        self.precision = precision

    def __reduce__(self) -> tuple[type[FusedDelegate], tuple[str]]:
        return type(self), (self.precision,)


class XNNPackDelegate(BaseDelegate):
    """Runs what XNNPACK supports, on the interpreter's threads."""

    def __init__(self) -> None:
        super().__init__(_core.xnnpack_delegate())

    def __reduce__(self) -> tuple[type[XNNPackDelegate], tuple[()]]:
        return type(self), ()
