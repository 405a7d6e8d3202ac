"""Runs the benchmark over models, thread counts and back ends."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import fastlite
from fastlite.tools.backends import LITERT, engine
from fastlite.tools.bench import mobilenet
from fastlite.tools.bench.case import Case, ExternalDelegate
from fastlite.tools.bench.device import device_warnings, read_device
from fastlite.tools.bench.phases import find_phases
from fastlite.tools.bench.profile import Call, record_calls, summarize
from fastlite.tools.bench.results import Comparison, InputSummary, Report, Result
from fastlite.tools.bench.timing import ROUNDS, Limits, instability, speedup, time_call, time_calls
from fastlite.tools.difference import relative_error
from fastlite.tools.inputs import Array, InputSpec
from fastlite.tools.placement import allocated_placements


@dataclass(frozen=True)
class Settings:
    """With "litert" among the back ends, the others are compared with it."""

    backends: Sequence[str] = ("default",)
    threads: Sequence[int] = (1,)
    inputs: InputSpec = field(default_factory=InputSpec)
    warmup: Limits = field(default_factory=lambda: Limits(runs=1, seconds=0.5))
    timing: Limits = field(default_factory=Limits)
    profile: bool = False
    delegate: ExternalDelegate | None = None
    allow_fp16: bool = False
    generates: bool = True
    """Times a language model's prefill and decode, unless `inputs` choose anything."""


class Observer:
    """Hears of a benchmark's course. The interpreters are fastlite's."""

    def progress(self, done: float, label: str) -> None:
        """`done` goes from 0 to 1."""

    def before_calls(self, interpreter: fastlite.Interpreter) -> None:
        """The interpreter is allocated, unless it runs a signature."""

    def after_first_call(self, interpreter: fastlite.Interpreter, outputs: list[Array]) -> None:
        """All that the model needs is allocated and delegated."""

    def after_calls(self, interpreter: fastlite.Interpreter) -> None:
        """The timing is over."""


def benchmark(
    models: Sequence[str | PathLike[str]] = (), settings: Settings | None = None, observer: Observer | None = None
) -> Report:
    """Times each model, or the generated MobileNet if there is none."""
    settings, observer = settings or Settings(), observer or Observer()
    for backend in settings.backends:
        engine(backend)
    before = read_device()
    results: list[Result] = []
    with TemporaryDirectory() as folder:
        paths = [Path(model) for model in models] or [mobilenet.write(Path(folder))]
        # Made first, so that a mistake in the last model does not wait for the others to be timed.
        races = [(case, threads) for path in paths for case in _cases(path, settings) for threads in settings.threads]
        for number, (case, threads) in enumerate(races):
            name = case.path.name if sum(path.name == case.path.name for path in paths) == 1 else str(case.path)
            cases = [replace(case, backend=backend, threads=threads) for backend in settings.backends]

            def progress(done: float, number: int = number, name: str = name) -> None:
                observer.progress((number + done) / len(races), name)

            results += _race(name, cases, settings, observer, progress)

    device = read_device()
    warnings = device_warnings(before, device, max(settings.threads))
    warnings += [f"{result.label}: {why}" for result in results if (why := instability(result.latency_ms))]
    return Report(fastlite.__version__, device, results, warnings)


def load_only(models: Sequence[Path], settings: Settings) -> Iterator[float]:
    """The milliseconds that each model takes to load and allocate, on the first back end."""
    for path in models:
        case = _cases(path, settings)[0]
        start = time.perf_counter()
        case.load()
        yield (time.perf_counter() - start) * 1e3


def _cases(path: Path, settings: Settings) -> list[Case]:
    """The calls to time, each on the first back end and thread count."""
    interpreter, spec = fastlite.Interpreter(model_path=path), settings.inputs
    case = Case(
        path, settings.backends[0], settings.threads[0], {}, spec.signature, settings.delegate, settings.allow_fp16
    )
    is_open = settings.generates and spec.signature is None and not spec.choices
    return [
        replace(case, inputs={"tokens": phase.tokens}, signature=phase.signature, phase=phase)
        for phase in (find_phases(interpreter, spec.seed) if is_open else ())
    ] or [replace(case, inputs=spec.arrays(interpreter))]


def _race(
    name: str, cases: Sequence[Case], settings: Settings, observer: Observer, progress: Callable[[float], None]
) -> list[Result]:
    """One model and thread count, on all the back ends in turn."""
    progress(0)
    cold_starts = [case.cold_start() for case in cases]
    interpreters, calls = zip(*(case.load() for case in cases), strict=True)
    ours = [i for i, case in enumerate(cases) if case.backend != LITERT]
    for i in ours:
        observer.before_calls(interpreters[i])
    outputs = [list(call()) for call in calls]
    for i in ours:
        observer.after_first_call(interpreters[i], outputs[i])
    warmups = [time_call(call, settings.warmup) for call in calls]
    progress(1 / (ROUNDS + 1))
    profiled: dict[int, list[Call]] = {i: [] for i in ours if settings.profile}

    def after_round(finished: int) -> None:
        # Profiled between the timed rounds, so that both see the machine in the same state.
        for i, recorded in profiled.items():
            if finished <= max(settings.timing.runs, 1):
                recorded += record_calls(interpreters[i], calls[i], settings.timing.seconds / ROUNDS / 2)
        progress((finished + 1) / (ROUNDS + 1))

    latencies = time_calls(calls, settings.timing, after_round)
    for i in ours:
        observer.after_calls(interpreters[i])

    peer = next((i for i in range(len(cases)) if i not in ours), None)
    results = []
    for i, case in enumerate(cases):
        nodes = allocated_placements(interpreters[i]) if i in ours else {}
        comparison = None
        if i in ours and peer is not None:
            comparison = Comparison(speedup(latencies[i], latencies[peer]), _worst_error(outputs[i], outputs[peer]))
        results.append(
            Result(
                model=name,
                model_bytes=case.path.stat().st_size,
                backend=case.backend,
                threads=case.threads,
                signature=case.signature,
                inputs=[InputSummary(key, list(value.shape), value.dtype.name) for key, value in case.inputs.items()],
                load_ms=cold_starts[i].load_ms,
                first_call_ms=cold_starts[i].first_call_ms,
                peak_memory_bytes=cold_starts[i].peak_memory_bytes,
                warmup_ms=warmups[i],
                latency_ms=latencies[i],
                calls_per_second=1e3 / latencies[i].mean,
                nodes=dict(Counter(node.backend for graph in nodes.values() for node in graph).most_common()),
                versus_litert=comparison,
                profile=summarize(profiled[i], nodes) if i in profiled else None,
                position=case.phase.position if case.phase else None,
                tokens_per_second=1e3 * case.phase.tokens.size / latencies[i].p50 if case.phase else None,
            )
        )
    return results


def _worst_error(ours: list[Array], theirs: list[Array]) -> float | None:
    worst = max(map(relative_error, ours, theirs), default=0.0)
    return worst if math.isfinite(worst) else None
