"""The flags of TensorFlow Lite's benchmark_model, and the lines of its output that scripts parse."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fastlite.tools.bench.case import ExternalDelegate
from fastlite.tools.bench.results import Result
from fastlite.tools.bench.timing import Latency
from fastlite.tools.inputs import Input, parse_bounds, parse_shape

_SWITCHES = {
    "use_xnnpack": "false turns off all default delegates",
    "enable_op_profiling": "as --profile",
    "list_signatures": "print the model's signatures and stop",
    "report_peak_memory_footprint": "also print the peak memory as a line for scripts",
    "print_preinvoke_state": "print the interpreter's tensors and nodes before the first call",
    "print_postinvoke_state": "print them after the last call",
    "require_full_delegation": "fail if any node runs on a builtin kernel",
    "dry_run": "load and allocate the model, and stop",
    "verbose": "print the value of every option",
    "allow_fp16": "let float operators compute in half precision, on cores that can",
}
_ACCELERATORS = ("use_gpu", "use_nnapi", "use_hexagon", "use_coreml")
_TEXTS = {
    "input_layer": ("A,B", "input names"),
    "input_layer_shape": ("1,30:1,10", "their shapes"),
    "input_layer_value_range": ("A,0,9:B,0,1", "their ranges"),
    "input_layer_value_files": ("A:FILE,B:FILE", "their values, as for --input"),
    "external_delegate_path": ("LIBRARY", "a delegate library to apply first"),
    "external_delegate_options": ("KEY:VALUE;...", "its options"),
}


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "1", "false", "0"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither true nor false")
    return text.lower() in ("true", "1")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that are not simply another name for one of fastlite-bench's own."""
    group = parser.add_argument_group("benchmark_model's flags", "Write them as --name=value.")
    group.add_argument("--graph", type=Path, metavar="MODEL", help="a model; also prints the lines that scripts parse")
    group.add_argument("--signature_to_run_for", dest="signature", metavar="KEY", help="as --signature")
    group.add_argument("--output_filepath", type=Path, metavar="FILE", help="write the outputs' raw bytes")
    for name, meaning in _SWITCHES.items():
        group.add_argument(f"--{name}", type=_boolean, nargs="?", const=True, metavar="BOOL", help=meaning)
    for name in _ACCELERATORS:
        group.add_argument(f"--{name}", type=_boolean, nargs="?", const=True, help=argparse.SUPPRESS)
    group.add_argument("--op_profiling_output_mode", choices=["stdout", "csv", "proto"], help="the profile's format")
    group.add_argument("--op_profiling_output_file", type=Path, metavar="FILE", help="write the profile there")
    group.add_argument("--profiling_output_csv_file", type=Path, metavar="FILE", help="write it there as CSV")
    for name, (metavar, meaning) in _TEXTS.items():
        group.add_argument(f"--{name}", default="", metavar=metavar, help=meaning)


def unmet_flags(arguments: argparse.Namespace, unknown: Sequence[str]) -> list[str]:
    """Warnings. Like benchmark_model, the command runs all the same."""
    warnings = [f"--{name} has no effect: the model runs on the CPU" for name in _ACCELERATORS if vars(arguments)[name]]
    if arguments.op_profiling_output_mode == "proto":
        warnings.append("--op_profiling_output_mode=proto has no effect: the profile is written as CSV")
    return [*warnings, *(f"ignoring {flag}" for flag in unknown)]


def _items(text: str, separator: str) -> list[str]:
    return text.split(separator) if text else []


def _named(escaped: str, names: list[str]) -> Input:
    """Tensor names hold colons too, which benchmark_model's users write doubled."""
    name = escaped.replace("::", ":")
    return Input(name, names.index(name) if name in names else None)


def _value_file(item: str, names: list[str]) -> Input:
    # Names and paths may both have colons. A path's follows the letter of a drive.
    drive = re.fullmatch(r"(.+):([A-Za-z]:[\\/].*)", item) if os.name == "nt" else None
    name, path = drive.groups() if drive else item.rpartition(":")[::2]
    if not name:
        raise ValueError(f"{item!r} in --input_layer_value_files is not NAME:FILE")
    return replace(_named(name, names), source=Path(path))


def _value_range(item: str, position: int, names: list[str]) -> Input:
    """NAME,LOW,HIGH, or LOW,HIGH for the input at that position."""
    if item.count(",") < 2:
        return Input(dict(enumerate(names)).get(position), position, bounds=parse_bounds(item))
    name, low, high = item.rsplit(",", 2)
    return replace(_named(name, names), bounds=parse_bounds(f"{low},{high}"))


def input_choices(arguments: argparse.Namespace) -> list[Input]:
    """As in benchmark_model, a name that the model lacks stands for the input at its position."""
    names = _items(arguments.input_layer, ",")
    shapes = _items(arguments.input_layer_shape, ":")
    ranges = re.findall(r"(?:[^:]|::)+", arguments.input_layer_value_range)
    if names and shapes and len(shapes) != len(names):
        raise ValueError(f"--input_layer has {len(names)} names, but --input_layer_shape has {len(shapes)} entries")
    name_at = dict(enumerate(names)).get
    return [
        *(Input(name_at(i), i, shape=parse_shape(text)) for i, text in enumerate(shapes)),
        *(_value_range(item, i, names) for i, item in enumerate(ranges)),
        *(_value_file(item, names) for item in _items(arguments.input_layer_value_files, ",")),
    ]


def external_delegate(arguments: argparse.Namespace) -> ExternalDelegate | None:
    if not arguments.external_delegate_path:
        return None
    pairs = [item.partition(":") for item in _items(arguments.external_delegate_options, ";") if item]
    if not all(colon for _, colon, _ in pairs):
        raise ValueError("--external_delegate_options takes KEY:VALUE pairs, separated by semicolons")
    return ExternalDelegate(arguments.external_delegate_path, {key: value for key, _, value in pairs})


def _statistics(ms: Latency) -> str:
    return (
        f"count={ms.count} first={ms.first * 1e3:.0f} curr={ms.last * 1e3:.0f} min={ms.min * 1e3:.0f} "
        f"max={ms.max * 1e3:.0f} avg={ms.mean * 1e3:.2f} std={ms.std * 1e3:.0f} p5={ms.p5 * 1e3:.0f} "
        f"median={ms.p50 * 1e3:.0f} p95={ms.p95 * 1e3:.0f}"
    )


def script_lines(result: Result, memory: bool) -> Iterator[str]:
    """In microseconds, and never with an exponent."""
    yield f"Initialized session in {result.load_ms:.3f}ms."
    yield _statistics(result.warmup_ms)
    yield _statistics(result.latency_ms)
    yield (
        f"Inference timings in us: Init: {result.load_ms * 1e3:.0f}, "
        f"First inference: {result.first_call_ms * 1e3:.0f}, "
        f"Warmup (avg): {result.warmup_ms.mean * 1e3:.2f}, Inference (avg): {result.latency_ms.mean * 1e3:.2f}"
    )
    if memory:
        yield f"Overall peak memory footprint (MB) via periodic monitoring: {result.peak_memory_bytes / 2**20:.3f}"
