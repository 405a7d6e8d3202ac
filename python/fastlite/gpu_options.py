"""Lets a program that would prefer a GPU run on the CPU."""

from dataclasses import dataclass

__all__ = ["GpuOptions"]


@dataclass
class GpuOptions:
    """None has any effect."""

    enforce_f32: bool = False
    constant_tensor_sharing: bool = False
    infinite_float_capping: bool = False
    benchmark_mode: bool = False
    allow_src_quantized_fc_conv_ops: bool = False
    hint_waiting_for_completion: bool = False
