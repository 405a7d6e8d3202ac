"""Summarizes a model, and shows where each node will run."""

from __future__ import annotations

import argparse
import io
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from fastlite import Interpreter, _core
from fastlite.tools.console import Table, print_facts, print_heading, print_json, print_table, size
from fastlite.tools.placement import BUILTIN, allocated_placements
from fastlite.tools.stored import Model, Record, StoredModel, entry, load

FORMAT_VERSION = 1


def inspect(model: Model) -> Record:
    """A summary. If a graph cannot be allocated, `error` says why, its nodes are left out and the totals are None."""
    stored = StoredModel(model)
    graphs = stored.root["subgraphs"]
    counts = Counter(stored.operator_name(op) for graph in graphs for op in graph["operators"])
    weights = {tensor["buffer"] for graph in graphs for tensor in graph["tensors"]}
    sides = ("inputs", "outputs")
    main = entry(graphs, 0) or dict.fromkeys(sides, ())
    signatures = stored.signatures()
    for signature in signatures:
        graph = entry(graphs, signature["subgraph"])
        for side in sides:
            signature[side] = [_tensor(graph, index) | {"name": name} for name, index in signature[side].items()]
    report = {
        "format_version": FORMAT_VERSION,
        "description": stored.root["description"],
        "file_bytes": len(stored.content),
        "weight_bytes": sum(len(stored.buffer(index)) for index in weights),
        "subgraphs": len(graphs),
        **{side: [_tensor(main, index) for index in main[side]] for side in sides},
        "signatures": signatures,
        "metadata": stored.metadata(),
        "attached_files": _attached_files(stored.content),
        "operator_counts": dict(counts.most_common()),
        "unsupported_operators": [],
        "error": None,
        "runnable_signatures": [],
        "macs": None,
        "arena_bytes": None,
        "nodes": [],
    }
    with _noting_failure(report):
        _add_plan(report, load(stored.content))
    return report


@contextmanager
def _noting_failure(report: Record) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError, ValueError) as error:
        report["error"] = report["error"] or str(error) or "out of memory"


def _tensor(graph: Record | None, index: int) -> Record:
    if (tensor := graph and entry(graph["tensors"], index)) is None:
        raise ValueError(f"The model is damaged: tensor {index} is an input or an output, but does not exist")
    quantization = tensor["quantization"] or {}
    return {
        "index": index,
        "name": tensor["name"],
        "type": str(tensor["type"]).lower(),
        "shape": tensor["shape"],
        "shape_signature": tensor["shape_signature"] or tensor["shape"],
        "scales": quantization.get("scale", []),
        "zero_points": quantization.get("zero_point", []),
    }


def _attached_files(content: bytes) -> list[Record]:
    """Labels and vocabularies travel in a zip archive at the end of the file."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return [{"name": item.filename, "bytes": item.file_size} for item in archive.infolist()]
    except zipfile.BadZipFile:
        return []


def _add_plan(report: Record, interpreter: Interpreter) -> None:
    report["unsupported_operators"] = sorted(_core.unsupported_operators(interpreter))
    for subgraph in [0, *(signature["subgraph"] for signature in report["signatures"])]:
        with _noting_failure(report):
            _core.allocate(interpreter, subgraph)
    placements = allocated_placements(interpreter)
    report["nodes"] = [{"subgraph": index, **asdict(node)} for index, found in placements.items() for node in found]
    report["runnable_signatures"] = [each["key"] for each in report["signatures"] if each["subgraph"] in placements]
    if report["error"]:
        return
    # The stored shapes of outputs are often placeholders.
    for output, details in zip(report["outputs"], interpreter.get_output_details(), strict=True):
        output.update({key: details[key].tolist() for key in ("shape", "shape_signature")})
    report["macs"] = sum(node["macs"] for node in report["nodes"])
    report["arena_bytes"] = sum(_core.plan_details(interpreter, index)["arena_bytes"] for index in placements)


def _shape(tensor: Record) -> str:
    return f"{tensor['shape']}" + (f" of {free}" if (free := tensor["shape_signature"]) != tensor["shape"] else "")


def _quantization(tensor: Record) -> str:
    scales, zero_points = tensor["scales"], tensor["zero_points"] or [0]
    if len(scales) == 1:
        return f"scale {scales[0]:.6g}, zero point {zero_points[0]}"
    return f"{len(scales)} scales" if scales else ""


def _print_tensors(title: str, holder: Record) -> None:
    columns = ["Role", "Index", "Name", "Type", "Shape", "Quantization"]
    rows = [
        [role, str(tensor["index"]), tensor["name"], tensor["type"], _shape(tensor), _quantization(tensor)]
        for role in ("input", "output")
        for tensor in holder[f"{role}s"]
    ]
    _print_section(title, Table(columns, {"Index"}, rows))


def _print_section(title: str, table: Table) -> None:
    if table.rows:
        print_heading(title)
        print_table(table)


def _operator_table(report: Record) -> Table:
    macs: Counter[str] = Counter()
    backends: dict[str, Counter[str]] = {name: Counter() for name in report["operator_counts"]}
    for node in report["nodes"]:
        macs[node["operator"]] += node["macs"]
        backends[node["operator"]][node["backend"]] += 1

    def where(name: str) -> str:
        counted = ", ".join(f"{count} {backend}" for backend, count in backends[name].most_common())
        return "unsupported" if name in report["unsupported_operators"] else counted

    rows = [[name, str(count), _count(macs[name]), where(name)] for name, count in report["operator_counts"].items()]
    return Table(["Operator", "Count", "MACs", "Back ends"], {"Count", "MACs"}, rows)


def _count(value: int | None) -> str:
    return f"{value:,}" if value else ""


def _node_table(nodes: list[Record]) -> Table:
    rows = [
        [f"{n['subgraph']}:{n['node']}", n["operator"], n["backend"], _count(n["macs"]), n["output_name"]]
        for n in nodes
    ]
    return Table(["Node", "Operator", "Back end", "MACs", "Output"], {"Node", "MACs"}, rows, ends_in_name=True)


def print_summary(report: Record, *, each_node: bool = True) -> None:
    facts = {
        "Description": report["description"],
        "File": size(report["file_bytes"]),
        "Weights": size(report["weight_bytes"]),
        "Arena": "" if report["arena_bytes"] is None else size(report["arena_bytes"]),
        "MACs": _count(report["macs"]),
        "Subgraphs": str(report["subgraphs"]),
        "Nodes": str(sum(report["operator_counts"].values())),
        "Unsupported operators": ", ".join(report["unsupported_operators"]),
        "Cannot run": report["error"],
        "Can run": report["error"] and ", ".join(f"signature {key}" for key in report["runnable_signatures"]),
    }
    print_facts((term, text) for term, text in facts.items() if text)
    _print_tensors("Inputs and outputs", report)
    for signature in report["signatures"]:
        _print_tensors(f"Signature {signature['key']} (subgraph {signature['subgraph']})", signature)
    files = [[item["name"], _count(item["bytes"])] for item in report["attached_files"]]
    _print_section("Attached files", Table(["Name", "Bytes"], {"Bytes"}, files))
    metadata = [[item["name"], _count(item["bytes"]), item["text"]] for item in report["metadata"]]
    _print_section("Metadata", Table(["Name", "Bytes", "Value"], {"Bytes"}, metadata))
    _print_section("Operators", _operator_table(report))
    if each_node:
        _print_section("Nodes", _node_table(report["nodes"]))
    fallen = [node for node in report["nodes"] if node["backend"] == BUILTIN]
    reasons = [[f"{node['subgraph']}:{node['node']}", node["operator"], node["reason"]] for node in fallen]
    _print_section("Fallbacks to builtin kernels", Table(["Node", "Operator", "Why"], {"Node"}, reasons))


def main(arguments: argparse.Namespace) -> int:
    report = inspect(arguments.model)
    if arguments.json:
        print_json(report)
    else:
        print_summary(report, each_node=not arguments.brief)
    return 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a .tflite file")
    parser.add_argument("--brief", action="store_true", help="leave out the table of all nodes")
    parser.add_argument("--json", action="store_true", help="print JSON")
