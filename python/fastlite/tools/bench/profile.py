"""The time of each operator, inside delegates too."""

from __future__ import annotations

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fastlite import Interpreter, _core
from fastlite.tools.placement import Placement

_MOST_CALLS = 20


class Event(NamedTuple):
    name: str
    backend: str
    subgraph: int
    nodes: tuple[int, ...]
    depth: int
    start_ns: int
    duration_ns: int


class Call(NamedTuple):
    events: list[Event]
    duration_ns: int


@dataclass(frozen=True)
class Layer:
    """A step of the plan: one node, or several that a delegate fused. The figures are for one call of the model."""

    name: str
    backend: str
    subgraph: int
    nodes: list[int]
    operators: list[str]
    output_name: str
    output_bytes: int
    runs: int
    ms: float
    share: float
    macs: int
    gmacs_per_second: float


@dataclass(frozen=True)
class Profile:
    total_ms: float
    """Of the layers."""
    copying_ms: float
    """The rest of a call: setting the inputs, getting the outputs, and Python."""
    layers: list[Layer]
    events: list[Event]
    """Of the call of median duration, for a trace."""


def _own_times(events: Sequence[Event]) -> Iterator[tuple[Event, int]]:
    """Each event with its time less that of the events inside it. A partition that reports its steps is left out."""
    own = [event.duration_ns for event in events]
    containers = set()
    open_events: list[int] = []
    for index, event in enumerate(events):
        del open_events[event.depth :]
        if open_events:
            parent = open_events[-1]
            own[parent] -= event.duration_ns
            if events[parent].subgraph == event.subgraph:
                containers.add(parent)
        open_events.append(index)
    return ((event, max(own[index], 0)) for index, event in enumerate(events) if index not in containers)


def record_calls(interpreter: Interpreter, call: Callable[[], object], seconds: float) -> list[Call]:
    """A few calls, which take at most about that long."""
    calls: list[Call] = []
    durations: list[int] = []

    def timed() -> None:
        start = time.perf_counter_ns()
        call()
        durations.append(time.perf_counter_ns() - start)

    end = time.perf_counter() + seconds
    while not calls or (len(calls) < _MOST_CALLS and time.perf_counter() < end):
        calls.append(Call([Event(*fields) for fields in _core.profile(interpreter, timed)], durations[-1]))
    return calls


def summarize(calls: Sequence[Call], nodes: Mapping[int, Sequence[Placement]]) -> Profile:
    """Gives each step its median time over the calls, in the order of running."""
    times: defaultdict[tuple[str, str, int, tuple[int, ...]], list[int]] = defaultdict(lambda: [0] * len(calls))
    runs: Counter[tuple[str, str, int, tuple[int, ...]]] = Counter()
    for index, call in enumerate(calls):
        for event, nanoseconds in _own_times(call.events):
            times[event[:4]][index] += nanoseconds
            runs[event[:4]] += 1
    medians = {step: statistics.median(samples) / 1e6 for step, samples in times.items()}
    total = sum(medians.values())

    layers = []
    for step, ms in medians.items():
        name, backend, subgraph, indices = step
        covered = [nodes[subgraph][index] for index in indices] if subgraph in nodes else []
        count = max(round(runs[step] / len(calls)), 1)
        macs = count * sum(node.macs for node in covered)
        layers.append(
            Layer(
                name=covered[0].composite or name if len(covered) == 1 else name,
                backend=backend,
                subgraph=subgraph,
                nodes=list(indices),
                operators=[node.operator for node in covered],
                output_name=covered[-1].output_name if covered else "",
                output_bytes=covered[-1].output_bytes if covered else 0,
                runs=count,
                ms=ms,
                share=ms / total if total else 0.0,
                macs=macs,
                gmacs_per_second=macs / ms / 1e6 if ms else 0.0,
            )
        )
    outside = [call.duration_ns - sum(event.duration_ns for event in call.events if event.depth == 0) for call in calls]
    median_call = sorted(calls, key=lambda call: call.duration_ns)[len(calls) // 2]
    return Profile(total, statistics.median(outside) / 1e6, layers, median_call.events)
