"""The kinds of processor that a `CompiledModel` may be asked to run on."""

import enum

__all__ = ["HardwareAccelerator"]


class HardwareAccelerator(enum.IntFlag):
    """fastlite runs on the CPU, so a choice must include it."""

    CPU = 1
    GPU = 2
    NPU = 4
