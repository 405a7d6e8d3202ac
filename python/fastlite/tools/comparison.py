"""Runs two back ends on the same input, and names the first layer at which they diverge."""

from __future__ import annotations

import argparse
import math
import os
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlite import _core
from fastlite.graph import Graph
from fastlite.tools.backends import BACKENDS, open_interpreter
from fastlite.tools.console import Table, number, print_facts, print_json, print_sections
from fastlite.tools.difference import relative_error
from fastlite.tools.inputs import Array, InputSpec, add_input_arguments, input_spec, prepare
from fastlite.tools.stored import Record, load

FORMAT_VERSION = 1
TOLERANCE = 1e-4
STEPS = 1
# On published dynamic-range models, LiteRT's builtin and XNNPACK kernels differ by up to half of this.
NOISE = 0.03
_RESIDUE = 1e-6


def compare(
    model: str | os.PathLike[str],
    backends: Sequence[str] = ("default", "builtin"),
    inputs: InputSpec | None = None,
    *,
    tolerance: float = TOLERANCE,
    steps: int = STEPS,
    noise: float = NOISE,
    threads: int = 1,
) -> Record:
    """Measures the first back end against the second, at each layer and at the outputs.

    A float tensor diverges when its relative error passes `tolerance`, a quantized one when a value is off by more than
    `steps`, and any other when it differs at all. After n layers that quantize their inputs at run time, a tensor's
    error may be `noise` times the root of n. Keeping every layer stops fusion, so the outputs come from a second,
    ordinary run.
    """
    if len(backends) != 2:
        raise ValueError(f"Name two back ends, not {len(backends)}; choose from {', '.join(BACKENDS)}")
    inputs = inputs or InputSpec()
    reader = load(model)
    arrays = inputs.arrays(reader)
    signature = next((found for found in _core.signatures(reader) if found[0] == inputs.signature), None)
    graph = _core.graph(reader, signature[1] if signature else 0)

    depths = _hybrid_depths(graph)

    def measure(index: int, values: Array, expected: Array) -> Record:
        tensor = graph.tensors[index]
        error, largest = relative_error(values, expected), _largest_difference(values, expected)
        allowed = noise * math.sqrt(depths[index])
        if expected.dtype.kind in "fc":
            diverges = error > tolerance + allowed and index not in residues
        else:
            diverges = error > allowed and (largest > steps or not tensor.quantization)
        facts = {"tensor": index, "name": tensor.name, "type": tensor.type, "shape": list(expected.shape)}
        return facts | {"relative_error": error, "largest_difference": largest, "diverges": diverges}

    def run(backend: str, keep_layers: bool) -> tuple[Any, list[Array]]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*experimental_preserve_all_tensors")
            interpreter = open_interpreter(model, backend, threads, experimental_preserve_all_tensors=keep_layers)
        return interpreter, prepare(interpreter, arrays, inputs.signature)()

    # A signature's outputs come in the order of their names, whatever the file's is.
    indices = [index for _, index in sorted(signature[3].items())] if signature else [t.index for t in graph.outputs]
    kept = [run(backend, True)[0] for backend in backends]
    residues = _residues(graph, kept[1])
    outputs = list(map(measure, indices, *(run(backend, False)[1] for backend in backends)))
    layers = [
        {"node": node.index, "operator": node.name} | measure(tensor.index, *values)
        for node in graph.nodes
        for tensor in node.outputs
        if (values := _read(kept, tensor.index, graph.index))
    ]
    return {
        "format_version": FORMAT_VERSION,
        "backends": list(backends),
        "tolerance": tolerance,
        "steps": steps,
        "noise": noise,
        "layers": layers,
        "outputs": outputs,
        "first_divergence": next((layer for layer in layers if layer["diverges"]), None),
    }


def _hybrid_depths(graph: Graph) -> Counter[int]:
    """For each tensor, the most layers with float inputs and quantized weights on any path to it."""
    depths: Counter[int] = Counter()
    for node in graph.nodes:
        inputs = [tensor for tensor in node.inputs if tensor]
        floats = any(tensor.type.startswith("float") and not tensor.is_constant for tensor in inputs)
        hybrid = floats and any(tensor.is_constant and tensor.quantization for tensor in inputs)
        depth = hybrid + max((depths[tensor.index] for tensor in inputs), default=0)
        depths.update({tensor.index: depth for tensor in node.outputs})
    return depths


def _residues(graph: Graph, reference: Any) -> set[int]:
    """The tensors that hold nothing but rounding: the mean of centred values, and its square."""
    found: set[int] = set()
    for node in graph.nodes:
        inputs = [tensor.index for tensor in node.inputs if tensor and not tensor.is_constant]
        cancels = False
        if node.name == "MEAN" and inputs and node.outputs[0].type == "float32":
            read = [
                *_read([reference], inputs[0], graph.index),
                *_read([reference], node.outputs[0].index, graph.index),
            ]
            cancels = len(read) == 2 and np.abs(read[1]).max(initial=0) < _RESIDUE * np.abs(read[0]).max(initial=0)
        if cancels or (inputs and node.name == "SQUARE" and found.issuperset(inputs)):
            found.update(tensor.index for tensor in node.outputs)
    return found


def _read(interpreters: Sequence[Any], tensor: int, subgraph: int) -> list[Array]:
    """Empty for a tensor that has no value to read: a resource, or one that LiteRT keeps inside a delegate."""
    try:
        return [np.asarray(interpreter.get_tensor(tensor, subgraph)) for interpreter in interpreters]
    except ValueError:
        return []


def _largest_difference(values: Array, expected: Array) -> float:
    if values.shape != expected.shape or expected.dtype.kind in "SUO":
        return 0.0 if np.array_equal(values, expected) else math.inf
    differs = (values != expected) & ~(np.isnan(values) & np.isnan(expected))
    gaps = np.abs(values[differs].astype(complex) - expected[differs].astype(complex))
    return math.inf if np.isnan(gaps).any() else float(gaps.max(initial=0))


def _table(rows: list[Record], *, with_nodes: bool) -> Table:
    nodes = {"Node": lambda row: str(row["node"]), "Operator": lambda row: row["operator"]} if with_nodes else {}
    columns = {
        "Type": lambda row: row["type"],
        "Shape": lambda row: "x".join(map(str, row["shape"])) or "scalar",
        "Error": lambda row: f"{row['relative_error']:.2g}",
        "Max diff": lambda row: f"{row['largest_difference']:.3g}",
        "Verdict": lambda row: "diverges" if row["diverges"] else "",
        "Tensor": lambda row: row["name"],
    }
    return Table.of(rows, nodes | columns, {"Operator", "Type", "Shape", "Verdict", "Tensor"}, names={"Tensor"})


def _verdict(report: Record) -> str:
    if first := report["first_divergence"]:
        return f"The first layer that diverges is node {first['node']} ({first['operator']}): {first['name']}"
    if any(output["diverges"] for output in report["outputs"]):
        return "No layer diverges on its own, but the outputs do when layers are fused."
    return "No layer diverges."


def main(arguments: argparse.Namespace) -> int:
    settings = {key: getattr(arguments, key) for key in ("tolerance", "steps", "noise", "threads")}
    report = compare(arguments.model, arguments.backends.split(","), input_spec(arguments), **settings)
    if arguments.json:
        print_json(report)
    else:
        verdict = [("Back ends", "{} against {}".format(*report["backends"])), ("Verdict", _verdict(report))]
        title, layers = "Layers", report["layers"]
        if not arguments.all and (first := report["first_divergence"]):
            title, layers = "Layers, from just before that one", layers[max(layers.index(first) - 3, 0) :]
        elif not arguments.all:
            title, layers = "Layers, by error", sorted(layers, key=lambda layer: -layer["relative_error"])
        sections = {"Outputs of an ordinary run": _table(report["outputs"], with_nodes=False)}
        sections[title] = _table(layers, with_nodes=True)
        print_sections(sections, everything=arguments.all, lines_used=print_facts(verdict))
    return int(arguments.check and any(row["diverges"] for row in report["layers"] + report["outputs"]))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Back ends: " + "; ".join(f"{name} is {meaning}" for name, meaning in BACKENDS.items()) + "."
    option = parser.add_argument
    option("model", help="a .tflite file")
    option("--backends", default="default,builtin", metavar="A,B", help="B is the reference (default: %(default)s)")
    option("--tolerance", type=number, default=TOLERANCE, help="a float layer's relative error (default: %(default)s)")
    option("--steps", type=int, default=STEPS, help="how far a quantized value may be off (default: %(default)s)")
    option("--noise", type=number, default=NOISE, help="a dynamic-range layer's error (default: %(default)s)")
    option("--threads", type=int, default=1, help="for both back ends (default: %(default)s)")
    option("--check", action="store_true", help="exit with status 1 if anything diverges")
    option("--all", action="store_true", help="list every layer, in order")
    option("--json", action="store_true", help="print JSON")
    add_input_arguments(parser)
