"""Times each way of calling a model against LiteRT, how time grows with the batch and the image, and paced calls."""

from __future__ import annotations

import argparse
import importlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from fastlite.builder import ModelBuilder
from fastlite.tools.backends import LITERT, engine
from fastlite.tools.bench import mobilenet
from fastlite.tools.bench.timing import Limits, time_call, time_calls
from models import LIMITS, Call

Shape = tuple[int, ...]
Samples = list[Any]

CAMERA = Limits(runs=10, seconds=0, calls_per_second=30)
PACED_ROUNDS = 5


def small_model() -> ModelBuilder:
    model = ModelBuilder()
    x = model.input((1, 32))
    for width, depth in ((64, 32), (10, 64)):
        weights = model.constant(np.random.default_rng(0).standard_normal((width, depth), np.float32))
        x = model.op("FULLY_CONNECTED", [x, weights, None], model.tensor((1, width)))
    model.outputs = [x]
    return model


def with_signature(model: ModelBuilder) -> bytes:
    model.signature("serve", {"x": model.inputs[0]}, {"y": model.outputs[0]})
    return model.build()


def indices(interpreter: Any) -> tuple[int, int]:
    return interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]


def three_calls(interpreter: Any, samples: Samples) -> Call:
    source, result = indices(interpreter)

    def call() -> None:
        interpreter.set_tensor(source, samples[0])
        interpreter.invoke()
        interpreter.get_tensor(result)

    return call


def run(interpreter: Any, samples: Samples) -> Call:
    return partial(interpreter.run, samples[0]) if hasattr(interpreter, "run") else three_calls(interpreter, samples)


def views(interpreter: Any, samples: Samples) -> Call:
    source, result = map(interpreter.tensor, indices(interpreter))

    def call() -> None:
        source()[...] = samples[0]
        interpreter.invoke()
        result()

    return call


def signature(interpreter: Any, samples: Samples) -> Call:
    return partial(interpreter.get_signature_runner(), x=samples[0])


def compiled(backend: str, content: bytes, sample: Any) -> Call:
    api = importlib.import_module(f"{'ai_edge_litert' if backend == LITERT else 'fastlite'}.compiled_model")
    model = api.CompiledModel.from_buffer(content)
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    count = np.prod(outputs[0].get_tensor_details()["shape"]).item()

    def call() -> None:
        inputs[0].write(sample)
        model.run_by_index(0, inputs, outputs)
        outputs[0].read(count, np.float32)

    return call


def resizing(interpreter: Any, samples: Samples) -> Call:
    source, _ = indices(interpreter)
    turns = [(sample.shape, three_calls(interpreter, [sample])) for sample in samples]

    def call() -> None:
        for shape, infer in turns:
            interpreter.resize_tensor_input(source, shape)
            interpreter.allocate_tensors()
            infer()

    return call


WAYS = {
    "set_tensor, invoke, get_tensor": three_calls,
    "run (LiteRT: the three calls)": run,
    "tensor() views": views,
    "Signature runner": signature,
    "Three shapes in turn": resizing,
}


def race(content: bytes, shapes: list[Shape], way: Callable[[Any, Samples], Call]) -> tuple[float, float]:
    calls = []
    for backend in (LITERT, "default"):
        interpreter = engine(backend).Interpreter(model_content=content)
        interpreter.resize_tensor_input(indices(interpreter)[0], shapes[0])
        interpreter.allocate_tensors()
        calls.append(way(interpreter, [np.ones(shape, np.float32) for shape in shapes]))
    theirs, ours = time_calls(calls, LIMITS)
    return theirs.p50, ours.p50


def rows() -> Iterator[tuple[str, str, float, float]]:
    small, large = with_signature(small_model()), with_signature(mobilenet.network())
    for label, way in WAYS.items():
        yield "Two dense layers", label, *race(small, [(1, 32), (2, 32), (5, 32)], way)
    for label, way in WAYS.items():
        yield "MobileNetV2", label, *race(large, [(1, 224, 224, 3), (1, 160, 160, 3), (1, 97, 131, 3)], way)
    for name, content, shape in (("Two dense layers", small, (1, 32)), ("MobileNetV2", large, (1, 224, 224, 3))):
        calls = [compiled(backend, content, np.ones(shape, np.float32)) for backend in (LITERT, "default")]
        theirs, ours = time_calls(calls, LIMITS)
        yield name, "CompiledModel: write, run, read", theirs.p50, ours.p50
    for label, shape in (("Batch 8", (8, 224, 224, 3)), ("10 times the pixels", (1, 701, 717, 3))):
        yield "MobileNetV2", label, *race(large, [shape], three_calls)


def paced(backend: str, content: bytes, sides: list[int], threads: int) -> tuple[float, float]:
    """A frame's median time in ms, and the share of a core in use. No other interpreter lives meanwhile."""
    calls = []
    for side in sides:
        interpreter = engine(backend).Interpreter(model_content=content, num_threads=threads)
        interpreter.resize_tensor_input(indices(interpreter)[0], (1, side, side, 3))
        interpreter.allocate_tensors()
        calls.append(three_calls(interpreter, [np.ones((1, side, side, 3), np.float32)]))

    def frame() -> None:
        for call in calls:
            call()

    frame()
    began, used = time.perf_counter(), time.process_time()
    latency = time_call(frame, CAMERA)
    return latency.p50, (time.process_time() - used) / (time.perf_counter() - began)


def paced_table() -> Table:
    columns = ("Threads", "LiteRT, ms", "fastlite, ms", "Over LiteRT", "LiteRT, CPU", "fastlite, CPU")
    table = Table("30 frames a second", *columns, box=box.MARKDOWN)
    content = with_signature(mobilenet.network())
    for label, sides in (("MobileNetV2", [224]), ("Three models in turn", [224, 160, 96])):
        for threads in (1, 2):
            backends = (LITERT, "default")
            rounds = [[paced(each, content, sides, threads) for each in backends] for _ in range(PACED_ROUNDS)]
            (theirs, their_load), (ours, load) = np.median(rounds, axis=0)
            times = (f"{theirs:.3g}", f"{ours:.3g}", f"{theirs / ours:.2f}x")
            table.add_row(label, str(threads), *times, f"{their_load:.0%}", f"{load:.0%}")
    return table


def calls_table() -> Table:
    table = Table("Model", "Call", "LiteRT, ms", "fastlite, ms", "Over LiteRT", box=box.MARKDOWN)
    for model, way, theirs, ours in rows():
        table.add_row(model, way, f"{theirs:.3g}", f"{ours:.3g}", f"{theirs / ours:.2f}x")
    return table


def main() -> None:
    tables = {"calls": calls_table, "paced": paced_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(tables), help="print just this table")
    only = parser.parse_args().only
    for name in [only] if only else tables:
        Console(width=140).print(tables[name]())


if __name__ == "__main__":
    main()
