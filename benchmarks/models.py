"""Times fastlite against LiteRT, and OpenVINO in float32 where it is installed, on models of your choice.

Each figure is the median over alternating rounds of a program's loop: set the inputs, invoke, read the outputs.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import statistics
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from avx2_cap import hold_to_avx2
from rich import box
from rich.console import Console
from rich.markup import escape
from rich.table import Table

from fastlite import _core
from fastlite.tools.backends import LITERT, open_interpreter
from fastlite.tools.bench.timing import Limits, speedup, time_calls
from fastlite.tools.inputs import InputSpec, prepare
from fastlite.tools.placement import allocated_placements

Call = Callable[[], object]
LIMITS = Limits(runs=10, seconds=0.3)
PEAK_ROUNDS = 1_000_000


@dataclass(frozen=True)
class Result:
    group: str
    name: str
    milliseconds: dict[str, float]
    speedup: float
    share_of_peak: float | None
    """None where loops hide how much work a call is."""


def find_models(paths: list[Path]) -> Iterator[tuple[str, Path]]:
    """Each model with its group: its folder's name, or the first word of its line in a list."""
    for path in paths:
        if path.suffix == ".txt":
            rows = (line.split() for line in path.read_text().splitlines() if line.strip() and line[0] != "#")
            yield from ((group, path.parent / name) for group, name in rows)
        else:
            yield from ((m.parent.name, m) for m in (sorted(path.rglob("*.tflite")) if path.is_dir() else [path]))


def measure_peak(on_bytes: bool) -> float:
    """Multiply-adds a second on one core."""
    seconds = min(timeit.repeat(lambda: _core.spin_multiply_adds(on_bytes, PEAK_ROUNDS), number=1, repeat=20))
    return _core.spin_multiply_adds(on_bytes, PEAK_ROUNDS) / seconds


def floor_seconds(interpreter: Any, peaks: dict[bool, float]) -> float | None:
    """What the multiply-adds of a direct algorithm take at peak."""
    main, *others = allocated_placements(interpreter).values()
    if any(node.macs for graph in others for node in graph):
        return None
    operators = interpreter._get_ops_details()
    return sum(
        node.macs / peaks[np.dtype(operators[node.node]["operand_types"][1]).kind in "iu"] for node in main if node.macs
    )


def openvino_call(path: Path, arrays: list[Any], threads: int) -> Call | None:
    if importlib.util.find_spec("openvino") is None:
        return None
    core = importlib.import_module("openvino").Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    try:
        request = core.compile_model(str(path), "CPU", settings).create_infer_request()
        request.infer(arrays)
    except RuntimeError:
        return None
    return lambda: request.infer(arrays)


def race(group: str, path: Path, threads: int, peaks: dict[bool, float], with_openvino: bool) -> Result:
    ours = open_interpreter(path, "default", threads)
    arrays = InputSpec().arrays(ours)
    calls: dict[str, Call] = {
        "LiteRT": prepare(open_interpreter(path, LITERT, threads), arrays, None),
        "fastlite": prepare(ours, arrays, None),
    }
    if with_openvino and (call := openvino_call(path, list(arrays.values()), threads)):
        calls["OpenVINO"] = call
    latencies = dict(zip(calls, time_calls(list(calls.values()), LIMITS), strict=True))
    milliseconds = {engine: latency.p50 for engine, latency in latencies.items()}
    floor = floor_seconds(ours, peaks)
    share = None if floor is None else floor * 1e3 / threads / milliseconds["fastlite"]
    return Result(group, path.stem, milliseconds, speedup(latencies["fastlite"], latencies["LiteRT"]), share)


def mean_speedup(results: list[Result]) -> float:
    return statistics.geometric_mean(result.speedup for result in results)


def table(results: list[Result]) -> Table:
    engines = ("LiteRT", "OpenVINO", "fastlite")
    rows = Table("Group", "Model", *(f"{e}, ms" for e in engines), "Over LiteRT", "Share of peak", box=box.MARKDOWN)
    for result in results:
        times = (f"{result.milliseconds[e]:.3g}" if e in result.milliseconds else "-" for e in engines)
        share = "-" if result.share_of_peak is None else f"{result.share_of_peak:.0%}"
        rows.add_row(escape(result.group), escape(result.name), *times, f"{result.speedup:.2f}x", share)
    return rows


def draw_chart(results: list[Result], title: str, path: Path) -> None:
    matplotlib = importlib.import_module("matplotlib")
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fastlite", "text.parse_math": False})
    figure = importlib.import_module("matplotlib.figure").Figure((8, 1.5 + 0.22 * len(results)), layout="constrained")
    axes = figure.subplots()
    for group in dict.fromkeys(result.group for result in results):
        rows = [row for row, result in enumerate(results) if result.group == group]
        axes.bar_label(axes.barh(rows, [results[row].speedup for row in rows], label=group), fmt="%.1fx", padding=2)
    axes.set_yticks(range(len(results)), [result.name[:36] for result in results])
    axes.set(title=title, xlabel="Speed relative to LiteRT", ylim=(len(results), -1))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help='models, folders, or .txt lists of "group path" lines')
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--chart", type=Path, help="draw the ratios into this file (needs matplotlib)")
    parser.add_argument("--avx2", action="store_true", help="hold fastlite and LiteRT to AVX2, and leave OpenVINO out")
    arguments = parser.parse_args()
    if arguments.avx2:
        hold_to_avx2()

    console = Console(width=140, highlight=False, emoji=False)
    peaks = {on_bytes: measure_peak(on_bytes) for on_bytes in (False, True)}
    results = []
    for group, path in find_models(arguments.paths):
        try:
            results.append(race(group, path, arguments.threads, peaks, with_openvino=not arguments.avx2))
        except (RuntimeError, ValueError) as error:
            console.print(f"Skipped {path.name}: {error}", markup=False)
    if not results:
        parser.error("no model ran")
    console.print(table(results))
    console.print(
        f"One core's peak ({_core.isa()}): {peaks[False] / 1e9:.0f} GMAC/s float32, {peaks[True] / 1e9:.0f} int8"
    )
    summary = f"{mean_speedup(results):.2f}x LiteRT on {arguments.threads} thread(s), geometric mean"
    console.print(summary)
    if arguments.chart:
        draw_chart(results, f"fastlite: {summary}", arguments.chart)


if __name__ == "__main__":
    main()
