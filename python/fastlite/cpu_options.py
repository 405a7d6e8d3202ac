"""How a `CompiledModel` uses the CPU."""

from dataclasses import dataclass

from fastlite.cpu_kernel_mode import CpuKernelMode

__all__ = ["CpuKernelMode", "CpuOptions"]


@dataclass
class CpuOptions:
    """No threads means one. The fields after `kernel_mode` tune LiteRT's own kernels, and have no effect."""

    num_threads: int = 0
    kernel_mode: CpuKernelMode | None = None
    enable_ynnpack: bool = False
    xnnpack_flags: int | None = None
    xnnpack_weight_cache_path: str = ""
