"""A report's figures as text, for the terminal and the HTML page alike."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from fastlite.tools.bench.device import Cores, Device
from fastlite.tools.bench.profile import Layer, Profile
from fastlite.tools.bench.results import Comparison, Result
from fastlite.tools.console import Table, size


def figure(value: float) -> str:
    """At least three significant digits, and no exponent."""
    decimals = max(2 - math.floor(math.log10(value)), 0) if value > 0 else 0
    return f"{value:,.{decimals}f}"


def ranges(indices: Iterable[int]) -> str:
    """[1, 2, 3, 7] is "1-3,7"."""
    groups = itertools.groupby(enumerate(sorted(indices)), key=lambda pair: pair[1] - pair[0])
    spans = [[index for _, index in group] for _, group in groups]
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def _cores(cores: Cores) -> str:
    return f"{cores.count} x {cores.name}" + (f" at {cores.max_mhz} MHz" if cores.max_mhz else "")


def device_facts(device: Device) -> list[tuple[str, str]]:
    facts = {
        "CPU": f"{device.cpu} ({device.architecture})",
        "Cores": ", ".join([*map(_cores, device.cores), f"{device.usable_cores} usable"]),
        "Instruction sets": " ".join(device.instruction_sets),
        "Governor": ", ".join(device.governors),
        "Temperature": "" if device.celsius is None else f"{device.celsius:.0f} °C",
    }
    return [(term, text) for term, text in facts.items() if text]


def _nodes(result: Result) -> str:
    return ", ".join(f"{count} {backend}" for backend, count in result.nodes.items())


def _error(comparison: Comparison) -> str:
    return "mismatch" if comparison.error is None else f"{comparison.error:.2g}"


def result_facts(result: Result) -> list[tuple[str, str]]:
    ms = result.latency_ms
    percentiles = {"min": ms.min, "median": ms.p50, "p90": ms.p90, "p95": ms.p95, "p99": ms.p99, "max": ms.max}
    facts = {
        "Signature": result.signature,
        "Inputs": ", ".join(f"{summary.name} {summary.dtype}{summary.shape}" for summary in result.inputs),
        "Nodes": _nodes(result),
        "Load": f"{figure(result.load_ms)} ms",
        "First call": f"{figure(result.first_call_ms)} ms",
        "Latency, ms": "  ".join(f"{name} {figure(value)}" for name, value in percentiles.items()),
        "Throughput": f"{figure(result.calls_per_second)} calls/s over {ms.count:,} calls",
        "Peak memory": size(result.peak_memory_bytes),
    }
    return [(term, text) for term, text in facts.items() if text]


def summary(results: Sequence[Result]) -> list[Table]:
    """Of one model: its speed and its start, apart so that each fits 80 columns."""
    setup: dict[str, Callable[[Result], str]] = {
        "Back end": lambda result: result.backend,
        "Threads": lambda result: str(result.threads),
    }
    speed = setup | {
        "Median ms": lambda result: figure(result.latency_ms.p50),
        "p95 ms": lambda result: figure(result.latency_ms.p95),
        "Calls/s": lambda result: figure(result.calls_per_second),
    }
    if any(result.versus_litert for result in results):
        speed["Speedup"] = lambda result: f"{result.versus_litert.speedup:.2f}x" if result.versus_litert else ""
        speed["Error"] = lambda result: _error(result.versus_litert) if result.versus_litert else ""
    start = setup | {
        "Load ms": lambda result: figure(result.load_ms),
        "First call ms": lambda result: figure(result.first_call_ms),
        "Peak memory": lambda result: size(result.peak_memory_bytes),
        "Nodes": _nodes,
    }
    return [Table.of(results, columns, {"Back end", "Nodes"}) for columns in (speed, start)]


def _cost_columns() -> dict[str, Callable[[Sequence[Layer]], str]]:
    def macs(layers: Sequence[Layer]) -> int:
        return sum(layer.macs for layer in layers)

    def ms(layers: Sequence[Layer]) -> float:
        return sum(layer.ms for layer in layers)

    return {
        "Back end": lambda layers: layers[0].backend,
        "Runs": lambda layers: str(sum(layer.runs for layer in layers)),
        "ms": lambda layers: f"{ms(layers):.4f}",
        "Share": lambda layers: f"{sum(layer.share for layer in layers):.1%}",
        "MACs": lambda layers: f"{macs(layers):,}" if macs(layers) else "",
        "GMAC/s": lambda layers: figure(macs(layers) / ms(layers) / 1e6) if macs(layers) and ms(layers) else "",
    }


def by_layer(profile: Profile) -> Table:
    """In the order of running. Nodes outside the main graph are written SUBGRAPH:NODES."""
    columns: dict[str, Callable[[Sequence[Layer]], str]] = {
        "Nodes": lambda one: (f"{one[0].subgraph}:" if one[0].subgraph else "") + ranges(one[0].nodes),
        "Step": lambda one: one[0].name,
        **_cost_columns(),
    }
    return Table.of(([layer] for layer in profile.layers), columns, {"Nodes", "Step", "Back end"})


def by_operator(profile: Profile) -> Table:
    """The costliest first."""
    groups: defaultdict[tuple[str, str], list[Layer]] = defaultdict(list)
    for layer in profile.layers:
        groups[layer.name, layer.backend].append(layer)
    ordered = sorted(groups.values(), key=lambda layers: -sum(layer.ms for layer in layers))
    return Table.of(ordered, {"Step": lambda layers: layers[0].name, **_cost_columns()}, {"Step", "Back end"})
