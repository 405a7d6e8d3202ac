"""Prints a model as it is stored, even one that cannot run."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Container, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlite import _core
from fastlite._custom_options import decode
from fastlite.tools.console import escape, print_json
from fastlite.tools.stored import Model, Record, StoredModel, entry, load

FORMAT_VERSION = 1
_SHOWN_BYTES = 16
_SHOWN_NUMBERS = 8
_SHOWN_CHARACTERS = 256


def dump(
    model: Model, *, subgraph: int | None = None, nodes: Container[int] | None = None, name: str | None = None
) -> Record:
    """The file's contents, whether or not it can run.

    `subgraph` keeps one subgraph. `nodes` keeps those operators and their tensors, and `name` the tensors whose names
    contain it and the operators that use them. With any of these, only the kept tensors' buffers are listed.
    """
    stored = StoredModel(model)
    count = len(stored.root["subgraphs"])
    indices = range(count) if subgraph is None else [_checked_subgraph(subgraph, count)]
    graphs = [_subgraph(stored, index, nodes, name) for index in indices]
    buffers: Iterable[int] = range(len(stored.root["buffers"]))
    if (subgraph, nodes, name) != (None, None, None):
        if not any(graph["tensors"] or graph["operators"] for graph in graphs):
            raise ValueError("No operator or tensor matches the filter")
        buffers = sorted({tensor["buffer"] for graph in graphs for tensor in graph["tensors"]})
    return {
        "format_version": FORMAT_VERSION,
        "schema_version": stored.root["version"],
        "description": stored.root["description"],
        "operator_codes": stored.codes,
        "buffers": [{"index": index, **_sample(stored.buffer(index))} for index in buffers],
        "subgraphs": graphs,
        "signatures": stored.signatures(),
        "metadata": stored.metadata(),
    }


def constant_values(model: Model, tensor: int | str, subgraph: int = 0) -> NDArray[Any]:
    """One constant, by its index or its whole name. It is made dense, and is not dequantized."""
    interpreter = load(model)
    tensors = _core.graph(interpreter, _checked_subgraph(subgraph, interpreter.num_subgraphs())).tensors
    found = [t for t in tensors if t.name == tensor] or [t for t in tensors if str(t.index) == str(tensor)]
    if not found:
        raise ValueError(f"Subgraph {subgraph} has no tensor {tensor!r}")
    return found[0].values()


def _checked_subgraph(index: int, count: int) -> int:
    if not 0 <= index < count:
        raise ValueError(f"There is no subgraph {index}; the model has {count}")
    return index


def _sample(data: memoryview) -> Record:
    return {"bytes": len(data), "first_bytes": data[:_SHOWN_BYTES].hex(" ")}


def _subgraph(stored: StoredModel, index: int, nodes: Container[int] | None, name: str | None) -> Record:
    graph = stored.root["subgraphs"][index]
    tensors = [{"index": i, **tensor} for i, tensor in enumerate(graph["tensors"])]
    operators = [_operator(stored, i, op) for i, op in enumerate(graph["operators"]) if nodes is None or i in nodes]
    if nodes is not None:
        used = {i for op in operators for side in ("inputs", "outputs", "intermediates") for i in op[side]}
        tensors = [tensor for tensor in tensors if tensor["index"] in used]
    if name is not None:
        tensors = [tensor for tensor in tensors if name in tensor["name"]]
        kept = {tensor["index"] for tensor in tensors}
        operators = [op for op in operators if kept.intersection(op["inputs"] + op["outputs"])]
    return {
        "index": index,
        "name": graph["name"],
        "tensors": tensors,
        "operators": operators,
        "inputs": graph["inputs"],
        "outputs": graph["outputs"],
        "tensor_names": [tensor["name"] for tensor in graph["tensors"]],
    }


def _operator(stored: StoredModel, index: int, op: Record) -> Record:
    _, options = op["builtin_options"] or op["builtin_options_2"] or (None, {})
    name = stored.operator_name(op)
    return {
        "index": index,
        "name": name,
        **{side: op[side] for side in ("inputs", "outputs", "intermediates")},
        "options": {
            key: _decoded(name, value) if isinstance(value, memoryview) else value for key, value in options.items()
        },
        "custom_options": _decoded(name, stored.custom_options(op)),
    }


def _decoded(operator: str, data: memoryview) -> Any:
    """Opaque options by name, or as bytes if they are in no known format."""
    options = decode(operator, bytes(data))
    return _sample(data) if options == {"custom_options": data} else _abridged(options)


def _abridged(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _abridged(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_abridged(item) for item in value]
    if isinstance(value, str) and len(value) > _SHOWN_CHARACTERS:
        value = value.encode()
    return _sample(memoryview(value)) if isinstance(value, bytes) else value


def _show(value: Any, limit: int | None = None) -> str:
    if isinstance(value, float):
        return f"{value:.7g}"
    if isinstance(value, memoryview):
        return _show(_sample(value))
    if isinstance(value, tuple):
        return f"{value[0]} {_fields(value[1], limit)}"
    if isinstance(value, dict):
        return _fields(value, limit)
    if isinstance(value, list):
        more = [f"... {len(value)} in all"] if limit and len(value) > limit else []
        return ", ".join([*(_show(item, limit) for item in value[:limit]), *more])
    return str(value)


def _fields(table: Record, limit: int | None = None) -> str:
    return " ".join(f"{key}({_show(value, limit)})" for key, value in table.items() if value not in (None, []))


def _tensor_lines(graph: int, tensor: Record) -> Iterator[str]:
    shapes = " ".join(f"({_show(shape)})" for shape in [tensor["shape"], *filter(None, [tensor["shape_signature"]])])
    variable = " (variable)" if tensor["is_variable"] else ""
    yield f"T({graph}:{tensor['index']}) {tensor['type']} {shapes} B({tensor['buffer']}){variable} {tensor['name']}"
    quantization = tensor["quantization"] or {}
    if any(quantization.values()):
        per_axis = len(quantization["scale"]) > 1
        shown = {key: value for key, value in quantization.items() if per_axis or key != "quantized_dimension"}
        yield f"    Quantization: {_fields(shown, _SHOWN_NUMBERS)}"
    if sparsity := tensor["sparsity"]:
        yield f"    Sparsity: {_fields(sparsity, _SHOWN_NUMBERS)}"


def _references(graph: Record, mark: str, indices: list[int]) -> Iterator[str]:
    for index in indices:
        name = "(absent)" if index == -1 else entry(graph["tensor_names"], index)
        yield f"{mark} T({graph['index']}:{index}) {'(missing)' if name is None else name}"


def _subgraph_lines(graph: Record) -> Iterator[str]:
    yield from ("", f"Subgraph {graph['index']} {graph['name']}".rstrip(), "")
    yield "Operands: T(subgraph:index) type (shape) (shape signature) B(buffer) name"
    for tensor in graph["tensors"]:
        yield from _tensor_lines(graph["index"], tensor)
    yield from ("", "Operators: O(subgraph:index) name, then options, I(nputs), O(utputs) and (inter)M(ediates)")
    for op in graph["operators"]:
        yield f"O({graph['index']}:{op['index']}) {op['name']}"
        yield from (f"    {text}" for text in map(_fields, (op["options"], op["custom_options"])) if text)
        for mark, side in (("I", "inputs"), ("O", "outputs"), ("M", "intermediates")):
            yield from _references(graph, f"    {mark}", op[side])
    yield from ("", "Inputs:", *_references(graph, "I", graph["inputs"]))
    yield from ("", "Outputs:", *_references(graph, "O", graph["outputs"]))


def _lines(report: Record) -> Iterator[str]:
    yield f"Schema version {report['schema_version']}: {report['description'] or 'no description'}"
    yield from ("", "Operator Codes: [index] name (code, version)")
    for index, code in enumerate(report["operator_codes"]):
        custom = "custom, " if code["custom"] else ""
        yield f"[{index}] {code['name']} ({custom}code: {code['code']}, version: {code['version']})"
    yield from ("", f"Buffers: B(index) (length) the first {_SHOWN_BYTES} bytes")
    for buffer in report["buffers"]:
        more = " ..." if buffer["bytes"] > _SHOWN_BYTES else ""
        yield f"B({buffer['index']}) ({buffer['bytes']}) {buffer['first_bytes']}{more}".rstrip()
    for graph in report["subgraphs"]:
        yield from _subgraph_lines(graph)
    yield from ("", "Signatures:")
    for signature in report["signatures"]:
        yield f"{signature['key']} (subgraph {signature['subgraph']})"
        for mark, side in (("I", "inputs"), ("O", "outputs")):
            yield from (f"    {mark} T({signature['subgraph']}:{i}) {name}" for name, i in signature[side].items())
    yield from ("", "Metadata:")
    for item in report["metadata"]:
        yield f"{item['name']} B({item['buffer']}) ({item['bytes']}) {item['text']}".rstrip()


def _node_range(text: str) -> range:
    if not (match := re.fullmatch(r"(\d+)(?:([-:])(\d*))?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a range such as 3, 3-7 or 3-")
    first, separator, last = match.groups()
    return range(int(first), int(last or (sys.maxsize - 1 if separator else first)) + 1)


def main(arguments: argparse.Namespace) -> int:
    if arguments.values is not None:
        values = constant_values(arguments.model, arguments.values, arguments.subgraph or 0)
        if arguments.json:
            print_json({"format_version": FORMAT_VERSION, "shape": values.shape, "values": values.tolist()})
        else:
            print(np.array2string(values, threshold=sys.maxsize, separator=", ", floatmode="unique"))
        return 0
    report = dump(arguments.model, subgraph=arguments.subgraph, nodes=arguments.nodes, name=arguments.tensor)
    if arguments.json:
        print_json(report)
    else:
        print("\n".join(map(escape, _lines(report))))
    return 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a .tflite file")
    parser.add_argument("--subgraph", type=int, metavar="INDEX", help="only this subgraph")
    parser.add_argument(
        "--nodes", type=_node_range, metavar="FIRST-LAST", help="only these operators, and their tensors"
    )
    parser.add_argument("--tensor", metavar="TEXT", help="only tensors with TEXT in their names, and their operators")
    parser.add_argument("--values", metavar="TENSOR", help="print one constant's values instead, by its index or name")
    parser.add_argument("--json", action="store_true", help="print JSON, with quantization and sparsity in full")
