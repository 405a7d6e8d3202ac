"""What a benchmark reports. The JSON form has the same fields."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from fastlite.tools.bench.device import Device
from fastlite.tools.bench.profile import Profile
from fastlite.tools.bench.timing import Latency

FORMAT_VERSION = 1


@dataclass(frozen=True)
class InputSummary:
    name: str
    shape: list[int]
    dtype: str


@dataclass(frozen=True)
class Comparison:
    """With LiteRT, on the same inputs and threads."""

    speedup: float
    # Of the worst output, relative to its size; None where shapes, types or non-finite values differ.
    error: float | None


@dataclass(frozen=True)
class Result:
    model: str
    model_bytes: int
    backend: str
    threads: int
    signature: str | None
    inputs: list[InputSummary]
    load_ms: float
    first_call_ms: float
    peak_memory_bytes: int
    warmup_ms: Latency
    latency_ms: Latency
    calls_per_second: float
    # How many nodes each delegate took, and how many are "builtin" or "folded". Empty for LiteRT.
    nodes: dict[str, int]
    versus_litert: Comparison | None
    profile: Profile | None
    # Only for a language model: the tokens in the cache before each call, and a call's tokens over the median latency.
    position: int | None = None
    tokens_per_second: float | None = None

    @property
    def phase(self) -> str:
        return "" if self.position is None else f"{self.signature} at {self.position}"

    @property
    def setup(self) -> str:
        return ", ".join(filter(None, (self.phase, self.backend, f"{self.threads} thread{'s' * (self.threads != 1)}")))

    @property
    def label(self) -> str:
        return f"{self.model}, {self.setup}"


@dataclass(frozen=True)
class Report:
    fastlite_version: str
    device: Device
    results: list[Result]
    warnings: list[str]

    def by_model(self) -> dict[str, list[Result]]:
        models = dict.fromkeys(result.model for result in self.results)
        return {model: [result for result in self.results if result.model == model] for model in models}

    def as_dict(self) -> dict[str, Any]:
        def without_events(fields: list[tuple[str, Any]]) -> dict[str, Any]:
            return {name: value for name, value in fields if name != "events"}

        return {"format_version": FORMAT_VERSION, **asdict(self, dict_factory=without_events)}
