"""The choice of kernels for a `CompiledModel`."""

import enum

__all__ = ["CpuKernelMode"]


class CpuKernelMode(enum.IntEnum):
    """REFERENCE and BUILTIN turn the default delegates off."""

    DELEGATE = 0
    XNNPACK = DELEGATE
    REFERENCE = 1
    BUILTIN = 2
