"""Times calls, and sums up the samples."""

from __future__ import annotations

import math
import statistics
import time
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

ROUNDS = 10
_HISTOGRAM_BINS = 40
_SETTLE_SECONDS = 0.02


@dataclass(frozen=True)
class Limits:
    """Calls go on until there have been `runs` of them and `seconds` have passed, but not beyond `max_seconds`."""

    runs: int = 50
    seconds: float = 1.0
    max_seconds: float = 150.0
    delay_seconds: float = 0.0
    calls_per_second: float = 0.0
    """If positive, it paces the calls in place of the delay."""


@dataclass(frozen=True)
class Latency:
    """In milliseconds."""

    count: int
    first: float
    last: float
    min: float
    max: float
    mean: float
    std: float
    p5: float
    p50: float
    p90: float
    p95: float
    p99: float
    round_medians: list[float]
    histogram_edges: list[float]
    histogram_counts: list[int]


@dataclass
class Samples:
    """One call's durations in seconds, by round."""

    call: Callable[[], object]
    rounds: list[array[float]] = field(default_factory=list)
    elapsed: float = 0.0

    def add_round(self, limits: Limits, share: float) -> None:
        """Calls until that share of the limits is met. The first round makes at least one call."""
        call, clock = self.call, time.perf_counter
        owed = math.ceil(limits.runs * share) - sum(map(len, self.rounds))
        durations = array("d")
        began = now = clock()
        origin = now - self.elapsed
        enough, latest = origin + limits.seconds * share, origin + limits.max_seconds * share
        while ((len(durations) < owed or now < enough) and now < latest) or not (durations or self.rounds):
            if limits.calls_per_second > 0:
                time.sleep(max(began + len(durations) / limits.calls_per_second - now, 0))
            elif limits.delay_seconds > 0:
                time.sleep(limits.delay_seconds)
            start = clock()
            call()
            now = clock()
            durations.append(now - start)
        self.elapsed = now - origin
        if durations:
            self.rounds.append(durations)

    def latency(self) -> Latency:
        times = np.concatenate(self.rounds) * 1e3
        p5, p50, p90, p95, p99 = np.percentile(times, [5, 50, 90, 95, 99]).tolist()
        # The slowest hundredth joins the last bar, so that one outlier does not flatten the picture.
        counts, edges = np.histogram(np.minimum(times, p99), min(_HISTOGRAM_BINS, times.size))
        return Latency(
            count=times.size,
            first=float(times[0]),
            last=float(times[-1]),
            min=float(times.min()),
            max=float(times.max()),
            mean=float(times.mean()),
            std=float(times.std()),
            p5=p5,
            p50=p50,
            p90=p90,
            p95=p95,
            p99=p99,
            round_medians=[statistics.median(durations) * 1e3 for durations in self.rounds],
            histogram_edges=edges.tolist(),
            histogram_counts=counts.tolist(),
        )


def time_call(call: Callable[[], object], limits: Limits) -> Latency:
    """Times it in a single round."""
    samples = Samples(call)
    samples.add_round(limits, 1)
    return samples.latency()


def time_calls(
    calls: Sequence[Callable[[], object]], limits: Limits, after_round: Callable[[int], object] = lambda _: None
) -> list[Latency]:
    """Times the calls in alternating rounds, so that a change in the machine's speed touches them all alike."""
    everyone = [Samples(call) for call in calls]
    for index in range(ROUNDS):
        for samples in everyone:
            if len(everyone) > 1:
                # Lets the previous call's threads stop spinning, and brings this one's weights back into the cache.
                time.sleep(_SETTLE_SECONDS)
                samples.call()
            samples.add_round(limits, (index + 1) / ROUNDS)
        after_round(index + 1)
    return [samples.latency() for samples in everyone]


def speedup(ours: Latency, theirs: Latency) -> float:
    """The median of the rounds' ratios."""
    return statistics.median(b / a for a, b in zip(ours.round_medians, theirs.round_medians, strict=False))


def instability(latency: Latency) -> str | None:
    """Why these timings should not be trusted, if they should not."""
    rounds = latency.round_medians
    if len(rounds) < ROUNDS:
        return None
    early, late = statistics.median(rounds[:3]), statistics.median(rounds[-3:])
    if late > 1.1 * early:
        return f"calls became {late / early - 1:.0%} slower during the run; the CPU may be throttling"
    low, high = sorted(rounds)[1], sorted(rounds)[-2]
    if high > 1.15 * low:
        return f"timings are unstable: rounds differ by {high / low - 1:.0%}; is something else running?"
    return None
