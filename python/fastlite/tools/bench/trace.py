"""The profile in Chrome's trace format, which Perfetto opens."""

from __future__ import annotations

from typing import Any

from fastlite.tools.bench.results import Report


def chrome_trace(report: Report) -> dict[str, Any]:
    """One process for each result, showing its call of median duration."""
    events: list[dict[str, Any]] = []
    for process, result in enumerate(report.results, start=1):
        if result.profile is None:
            continue
        events.append({"ph": "M", "name": "process_name", "pid": process, "args": {"name": result.label}})
        origin = min((event.start_ns for event in result.profile.events), default=0)
        events += [
            {
                "ph": "X",
                "name": event.name,
                "cat": event.backend,
                "pid": process,
                "tid": process,
                "ts": (event.start_ns - origin) / 1e3,
                "dur": event.duration_ns / 1e3,
                "args": {"subgraph": event.subgraph, "nodes": event.nodes},
            }
            for event in result.profile.events
        ]
    return {"traceEvents": events, "displayTimeUnit": "ms"}
