"""Lets a program that would prefer Qualcomm's NPU run on the CPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

__all__ = [
    "QualcommBackend",
    "QualcommDspPerformanceMode",
    "QualcommGraphIOTensorMemType",
    "QualcommGraphPriority",
    "QualcommHtpPerformanceMode",
    "QualcommLogLevel",
    "QualcommOptimizationLevel",
    "QualcommOptions",
    "QualcommProfiling",
]

QualcommBackend = IntEnum("QualcommBackend", "UNDEFINED GPU HTP DSP IR", start=0)
QualcommDspPerformanceMode = IntEnum(
    "QualcommDspPerformanceMode",
    "DEFAULT SUSTAINED_HIGH_PERFORMANCE BURST HIGH_PERFORMANCE POWER_SAVER LOW_POWER_SAVER HIGH_POWER_SAVER "
    "LOW_BALANCED BALANCED",
    start=0,
)
QualcommGraphIOTensorMemType = IntEnum("QualcommGraphIOTensorMemType", "RAW MEM_HANDLE", start=0)
QualcommGraphPriority = IntEnum("QualcommGraphPriority", "DEFAULT LOW NORMAL NORMAL_HIGH HIGH", start=0)
QualcommHtpPerformanceMode = IntEnum(
    "QualcommHtpPerformanceMode",
    "DEFAULT SUSTAINED_HIGH_PERFORMANCE BURST HIGH_PERFORMANCE POWER_SAVER LOW_POWER_SAVER HIGH_POWER_SAVER "
    "LOW_BALANCED BALANCED EXTREME_POWER_SAVER",
    start=0,
)
QualcommLogLevel = IntEnum("QualcommLogLevel", "OFF ERROR WARN INFO VERBOSE DEBUG", start=0)
QualcommOptimizationLevel = IntEnum(
    "QualcommOptimizationLevel", "OPTIMIZE_FOR_INFERENCE OPTIMIZE_FOR_PREPARE OPTIMIZE_FOR_INFERENCE_O3", start=0
)
QualcommProfiling = IntEnum("QualcommProfiling", "OFF BASIC DETAILED LINTING OPTRACE", start=0)


@dataclass
class QualcommOptions:
    """None has any effect."""

    BACKEND = QualcommBackend
    DSP_PERFORMANCE_MODE = QualcommDspPerformanceMode
    GRAPH_IO_TENSOR_MEM_TYPE = QualcommGraphIOTensorMemType
    GRAPH_PRIORITY = QualcommGraphPriority
    HTP_PERFORMANCE_MODE = QualcommHtpPerformanceMode
    LOG_LEVEL = QualcommLogLevel
    OPTIMIZATION_LEVEL = QualcommOptimizationLevel
    PROFILING = QualcommProfiling

    log_level: QualcommLogLevel | None = None
    htp_performance_mode: QualcommHtpPerformanceMode | None = None
    dsp_performance_mode: QualcommDspPerformanceMode | None = None
    use_int64_bias_as_int32: bool | None = None
    enable_weight_sharing: bool | None = None
    use_conv_hmx: bool | None = None
    use_fold_relu: bool | None = None
    profiling: QualcommProfiling | None = None
    dump_tensor_ids: Sequence[int] | None = None
    ir_json_dir: str = ""
    dlc_dir: str = ""
    vtcm_size: int | None = None
    num_hvx_threads: int | None = None
    optimization_level: QualcommOptimizationLevel | None = None
    graph_priority: QualcommGraphPriority | None = None
    backend: QualcommBackend | None = None
    saver_output_dir: str = ""
    graph_io_tensor_mem_type: QualcommGraphIOTensorMemType | None = None
    enable_just_in_time: bool | None = None
    qnn_lib_dir: str = ""
    dsp_skel_dir: str = ""
