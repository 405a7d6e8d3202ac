"""Lets a program that would prefer Intel's NPU run on the CPU."""

from dataclasses import dataclass, field
from enum import IntEnum

__all__ = ["IntelOpenVinoGraphBackend", "IntelOpenVinoOptions", "IntelOpenVinoPerformanceMode"]

IntelOpenVinoGraphBackend = IntEnum("IntelOpenVinoGraphBackend", "CPU GPU NPU", start=0)
IntelOpenVinoPerformanceMode = IntEnum(
    "IntelOpenVinoPerformanceMode", "LATENCY THROUGHPUT CUMULATIVE_THROUGHPUT", start=0
)


@dataclass
class IntelOpenVinoOptions:
    """None has any effect."""

    GRAPH_BACKEND = IntelOpenVinoGraphBackend
    PERFORMANCE_MODE = IntelOpenVinoPerformanceMode

    graph_backend: IntelOpenVinoGraphBackend | None = None
    performance_mode: IntelOpenVinoPerformanceMode | None = None
    configs_map: dict[str, str] = field(default_factory=dict)
    enable_weight_sharing: bool | None = None
