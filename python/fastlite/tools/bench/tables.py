"""A report's figures as text, for the terminal and the HTML page alike."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence

from fastlite.tools.bench.device import Cores, Device
from fastlite.tools.bench.profile import Layer, Profile
from fastlite.tools.bench.results import Comparison, Result
from fastlite.tools.console import Table, grouped, ranges, size


def figure(value: float) -> str:
    """At least three significant digits, and no exponent."""
    decimals = max(2 - math.floor(math.log10(value)), 0) if value > 0 else 0
    return f"{value:,.{decimals}f}"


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
    inputs = [f"{summary.name} {summary.dtype}{summary.shape}" for summary in result.inputs]
    facts = {
        "Signature": result.signature,
        "Inputs": ", ".join(inputs if len(inputs) <= 4 else [*inputs[:3], f"and {len(inputs) - 3} more"]),
        "Nodes": _nodes(result),
        "Load": f"{figure(result.load_ms)} ms",
        "First call": f"{figure(result.first_call_ms)} ms",
        "Latency, ms": "  ".join(f"{name} {figure(value)}" for name, value in percentiles.items()),
        "Throughput": f"{figure(result.calls_per_second)} calls/s over {ms.count:,} calls",
        "Peak memory": size(result.peak_memory_bytes),
    }
    return [(term, text) for term, text in facts.items() if text]


def summary(results: Sequence[Result]) -> list[Table]:
    """Of one model: its speed and its start, apart so that each fits a terminal."""
    generates = results[0].tokens_per_second is not None
    setup: dict[str, Callable[[Result], str]] = {"Call": lambda result: result.phase} if generates else {}
    setup |= {
        "Back end": lambda result: result.backend,
        "Threads": lambda result: str(result.threads),
    }
    speed = setup | {
        "Median ms": lambda result: figure(result.latency_ms.p50),
        "p95 ms": lambda result: figure(result.latency_ms.p95),
        "Tokens/s" if generates else "Calls/s": lambda r: figure(r.tokens_per_second or r.calls_per_second),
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
    return [Table.of(results, columns, {"Call", "Back end", "Nodes"}) for columns in (speed, start)]


def _main_operator(step: str) -> str:
    """A convolution names its step, even after the padding or resizing that it absorbed."""
    operators = step.split("+")
    return next((name for name in operators if "CONV" in name), operators[0])


def step_kind(layer: Layer) -> str:
    """A band is named by its commonest steps, since it may have dozens."""
    members = layer.name.split(" | ")
    if len(members) == 1:
        return layer.name
    counts = Counter(map(_main_operator, members)).most_common()
    return "band: " + ", ".join(f"{count} {name}" for name, count in counts[:3]) + ", ..." * (len(counts) > 3)


def _cost_columns(profile: Profile) -> dict[str, Callable[[Sequence[Layer]], str]]:
    def macs(layers: Sequence[Layer]) -> int:
        return sum(layer.macs for layer in layers)

    return {
        "Back end": lambda layers: layers[0].backend,
        "Runs": lambda layers: str(sum(layer.runs for layer in layers)),
        "ms": lambda layers: f"{_ms(layers):.4f}",
        "Share": lambda layers: f"{_ms(layers) / (profile.total_ms + profile.copying_ms):.1%}",
        "MACs": lambda layers: f"{macs(layers):,}" if macs(layers) else "",
        "GMAC/s": lambda layers: figure(macs(layers) / _ms(layers) / 1e6) if macs(layers) and _ms(layers) else "",
    }


def _ms(layers: Sequence[Layer]) -> float:
    return sum(layer.ms for layer in layers)


def by_layer(profile: Profile, *, in_order: bool = True) -> Table:
    """In the order of running, or the costliest first. Nodes outside the main graph are written SUBGRAPH:NODES."""
    columns: dict[str, Callable[[Sequence[Layer]], str]] = {
        "Nodes": lambda one: (f"{one[0].subgraph}:" if one[0].subgraph else "") + ranges(one[0].nodes),
        "Step": lambda one: step_kind(one[0]),
        **_cost_columns(profile),
    }
    layers = profile.layers if in_order else sorted(profile.layers, key=lambda layer: -layer.ms)
    return Table.of(([layer] for layer in layers), columns, {"Nodes", "Step", "Back end"})


def by_operator(profile: Profile) -> Table:
    """The costliest first. With the row for copying, it adds up to a whole call."""
    copying = Layer("copying in and out", "", 0, [], [], "", 0, 1, profile.copying_ms, 0.0, 0, 0.0)
    groups = grouped([*profile.layers, copying], lambda layer: (step_kind(layer), layer.backend))
    columns = {"Step": lambda layers: step_kind(layers[0]), **_cost_columns(profile)}
    return Table.of(sorted(groups, key=_ms, reverse=True), columns, {"Step", "Back end"})
