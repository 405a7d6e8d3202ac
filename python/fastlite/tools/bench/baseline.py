"""Holds a report against an earlier one."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastlite.tools.bench.results import FORMAT_VERSION, Report

Baseline = Mapping[str, Mapping[str, float]]
"""Medians by `_identity`, and then by the model's name, which has its folder where two files are named alike."""


def _identity(result: Mapping[str, Any]) -> str:
    shapes = [summary["shape"] for summary in result["inputs"]]
    call = [result["signature"], result.get("position"), shapes]
    return json.dumps([Path(result["model"]).name, result["backend"], result["threads"], call])


def read_baseline(path: Path) -> Baseline:
    """The median latency of each result in a file that --json wrote."""
    try:
        stored = json.loads(path.read_bytes())
        version = stored["format_version"]
        if version == FORMAT_VERSION:
            medians: dict[str, dict[str, float]] = {}
            for result in stored["results"]:
                medians.setdefault(_identity(result), {})[result["model"]] = float(result["latency_ms"]["p50"])
            return medians
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a report from fastlite-bench --json") from error
    raise ValueError(f"{path} has format version {version}; this fastlite-bench reads {FORMAT_VERSION}")


def regressions(report: Report, baseline: Baseline, tolerance: float) -> list[str]:
    """A line for each result whose median is over the baseline's by more than that fraction, or that it lacks."""
    found = []
    for result, fields in zip(report.results, report.as_dict()["results"], strict=True):
        namesakes, now = baseline.get(_identity(fields), {}), result.latency_ms.p50
        before = next(iter(namesakes.values())) if len(namesakes) == 1 else namesakes.get(result.model)
        if before is None:
            found.append(f"{result.label}: the baseline has no such result with these input shapes")
        elif now > before * (1 + tolerance):
            found.append(f"{result.label}: slower than the baseline, {now:.4g} ms against {before:.4g} ms")
    return found
