"""Times each operator against LiteRT, both without delegates, on small and large tensors. The slowest come first.

A small operator is repeated in its model, so that the figure is its own cost and not that of the call from Python.
"""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
import os
import statistics
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from samples import RECIPES, sample
from sketch import Sketch

from fastlite import _core
from fastlite.tools.bench.timing import Limits, time_call

ENGINES = ("ai_edge_litert.interpreter", "fastlite")
SIZES = {"small": {"side": 4, "channels": 8, "copies": 32}, "large": {"side": 64, "channels": 32, "copies": 1}}
ROUNDS = 3


class Result(NamedTuple):
    operator: str
    dtype: str
    size: str
    litert_ns: float
    fastlite_ns: float

    @property
    def speedup(self) -> float:
        return self.litert_ns / self.fastlite_ns


def invoker(engine: str, sketch: Sketch, content: bytes) -> Callable[[], None]:
    module = importlib.import_module(engine)
    resolver = module.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = module.Interpreter(model_content=content, experimental_op_resolver_type=resolver, num_threads=1)
    interpreter.allocate_tensors()
    for index, values in zip(sketch.model.inputs, sketch.inputs, strict=True):
        interpreter.set_tensor(index, values)
    invoke: Callable[[], None] = interpreter.invoke
    invoke()
    return invoke


def race(operator: str, dtype: str, size: str, seconds: float) -> Result | None:
    """None where LiteRT does not take the operator in that type."""
    sketch = sample(operator, dtype, **SIZES[size])
    content = sketch.model.build()
    try:
        theirs = invoker(ENGINES[0], sketch, content)
    except (RuntimeError, ValueError):
        return None
    ours = invoker(ENGINES[1], sketch, content)
    limits = Limits(runs=1, seconds=seconds / ROUNDS)
    rounds = [[time_call(invoke, limits).min * 1e6 for invoke in (theirs, ours)] for _ in range(ROUNDS)]
    return Result(operator, dtype, size, *(min(times) / sketch.copies for times in zip(*rounds, strict=True)))


def silence() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def race_all(jobs: list[tuple[str, str, str]], seconds: float) -> Iterator[Result]:
    """In another process, since LiteRT aborts on some types."""
    while jobs:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), silence) as worker:
            try:
                while jobs:
                    if result := worker.submit(race, *jobs.pop(), seconds).result():
                        yield result
            except BrokenProcessPool:
                continue


def types_to_time(operator: str, wanted: list[str]) -> list[str]:
    listed = _core.registered_operators()[operator][0].split()
    found = [dtype for dtype in wanted if dtype in listed or ("any" in listed and dtype != "hybrid")]
    return found or ([] if "float32" in listed else listed[:1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", default=sorted(RECIPES), help="names such as CONV_2D (default: all)")
    parser.add_argument("--types", default="float32,int8", help="separated by commas (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.02, help="for each engine on each model")
    parser.add_argument("--rows", type=int, default=30, help="how many to show")
    arguments = parser.parse_args()
    if unknown := set(arguments.operators) - set(RECIPES):
        parser.error(f"there is no sample of {', '.join(sorted(unknown))}")

    importlib.import_module(ENGINES[0])
    wanted = arguments.types.split(",")
    jobs = [
        (name, dtype, size) for name in arguments.operators for dtype in types_to_time(name, wanted) for size in SIZES
    ]
    results = sorted(race_all(jobs, arguments.seconds), key=lambda result: result.speedup)
    if not results:
        parser.error("LiteRT runs none of those")

    table = Table("Operator", "Type", "Size", box=box.SIMPLE_HEAD)
    for heading in ("LiteRT, µs", "fastlite, µs", "Speed-up"):
        table.add_column(heading, justify="right")
    for result in results[: arguments.rows]:
        table.add_row(
            *result[:3], f"{result.litert_ns / 1e3:.3f}", f"{result.fastlite_ns / 1e3:.3f}", f"{result.speedup:.2f}x"
        )
    Console(width=100).print(table)
    mean, slower = statistics.geometric_mean(r.speedup for r in results), sum(r.speedup < 1 for r in results)
    print(f"{mean:.2f}x LiteRT over {len(results)} cases; {slower} are slower")
    return 0


if __name__ == "__main__":
    sys.exit(main())
