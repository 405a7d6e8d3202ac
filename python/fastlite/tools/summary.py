"""Summarizes a model, and shows where each node will run."""

from __future__ import annotations

import argparse
import io
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from fastlite import Interpreter, _core
from fastlite.tools.console import Table, grouped, print_facts, print_json, print_sections, size
from fastlite.tools.placement import BUILTIN, allocated_placements
from fastlite.tools.stored import Model, Record, StoredModel, entry, load

FORMAT_VERSION = 1
_FEW_TENSORS = 3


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


def _form(tensor: Record) -> tuple[str, str, str]:
    return tensor["type"], _shape(tensor), _quantization(tensor)


def _pattern(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _tensor_table(report: Record, everything: bool) -> Table:
    """Many numbered tensors of one kind, such as the layers' caches, share a row."""
    holders = {signature["key"]: signature for signature in report["signatures"]}
    # A signature of the main graph lists the same tensors, under better names.
    repeated = any(signature["subgraph"] == 0 for signature in holders.values())
    if everything or not repeated or len(report["inputs"] + report["outputs"]) <= _FEW_TENSORS:
        holders = {"(main graph)": report} | holders
    rows = []
    for (key, holder), role in itertools.product(holders.items(), ("input", "output")):
        for alike in grouped(holder[f"{role}s"], lambda tensor: (_pattern(tensor["name"]), *_form(tensor))):
            if len(alike) > _FEW_TENSORS and not everything:
                rows.append([key, f"{len(alike)} {role}s", "", _pattern(alike[0]["name"]), *_form(alike[0])])
            else:
                rows += [[key, role, str(tensor["index"]), tensor["name"], *_form(tensor)] for tensor in alike]
    return Table(["Signature", "Role", "Index", "Name", "Type", "Shape", "Quantization"], {"Index"}, rows, {"Name"})


def _kind(node: Record) -> str:
    return str(node["composite"] or node["operator"])


def _operator_table(report: Record) -> Table:
    """The costliest first. It counts the nodes that run, and the stored ones of operators that do not."""
    rows = []
    for nodes in sorted(grouped(report["nodes"], _kind), key=lambda nodes: (-_macs(nodes), -len(nodes))):
        backends = Counter(node["backend"] for node in nodes).most_common()
        where = ", ".join(f"{count} {backend}" for backend, count in backends)
        rows.append([_kind(nodes[0]), str(len(nodes)), _count(_macs(nodes)), where])
    placed = {node["operator"] for node in report["nodes"]}
    for name, count in report["operator_counts"].items():
        if name in report["unsupported_operators"]:
            rows.insert(0, [name, str(count), "", "unsupported"])
        elif name not in placed:
            rows.append([name, str(count), "", ""])
    return Table(["Operator", "Count", "MACs", "Back ends"], {"Count", "MACs"}, rows)


def _macs(nodes: list[Record]) -> int:
    return sum(node["macs"] for node in nodes)


def _count(value: int | None) -> str:
    return f"{value:,}" if value else ""


def _place(node: Record) -> str:
    return f"{node['subgraph']}:{node['node']}"


def _node_table(nodes: list[Record]) -> Table:
    rows = [[_place(n), _kind(n), n["backend"], _count(n["macs"]), n["output_name"]] for n in nodes]
    return Table(["Node", "Operator", "Back end", "MACs", "Output"], {"Node", "MACs"}, rows, {"Output"})


def _fallback_table(nodes: list[Record]) -> Table:
    fallen = grouped((node for node in nodes if node["backend"] == BUILTIN), lambda n: (_kind(n), n["reason"]))
    fallen.sort(key=len, reverse=True)
    rows = [[_kind(alike[0]), str(len(alike)), _place(alike[0]), alike[0]["reason"]] for alike in fallen]
    return Table(["Operator", "Count", "First", "Why"], {"Count", "First"}, rows)


def print_summary(report: Record, *, each_node: bool = True, everything: bool = False) -> None:
    nodes = report["nodes"]
    backends = Counter(node["backend"] for node in nodes).most_common()
    facts = {
        "Unsupported operators": ", ".join(report["unsupported_operators"]),
        "Cannot run": report["error"],
        "Can run": report["error"] and ", ".join(f"signature {key}" for key in report["runnable_signatures"]),
        "Runs on": ", ".join(f"{backend} ({count:,})" for backend, count in backends),
        "Description": report["description"],
        "File": size(report["file_bytes"]),
        "Weights": size(report["weight_bytes"]),
        "Arena": "" if report["arena_bytes"] is None else size(report["arena_bytes"]),
        "MACs": _count(report["macs"]),
        "Subgraphs": str(report["subgraphs"]),
        "Nodes": str(sum(report["operator_counts"].values())),
    }
    files = [[item["name"], _count(item["bytes"])] for item in report["attached_files"]]
    metadata = [[item["name"], _count(item["bytes"]), item["text"]] for item in report["metadata"]]
    sections = {
        "Inputs and outputs": _tensor_table(report, everything),
        "Operators": _operator_table(report),
        "Fallbacks to builtin kernels": _fallback_table(nodes),
        "Attached files": Table(["Name", "Bytes"], {"Bytes"}, files),
        "Metadata": Table(["Name", "Bytes", "Value"], {"Bytes"}, metadata),
    }
    if each_node and everything:
        sections["Nodes"] = _node_table(nodes)
    elif each_node:
        sections["Nodes, the costliest first"] = _node_table(sorted(nodes, key=lambda node: -node["macs"]))
    used = print_facts((term, text) for term, text in facts.items() if text)
    print_sections(sections, everything=everything, lines_used=used)


def main(arguments: argparse.Namespace) -> int:
    report = inspect(arguments.model)
    if arguments.json:
        print_json(report)
    else:
        print_summary(report, each_node=not arguments.brief, everything=arguments.all)
    return 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a .tflite file")
    parser.add_argument("--brief", action="store_true", help="leave out the table of nodes")
    parser.add_argument("--all", action="store_true", help="list every tensor and node, in order")
    parser.add_argument("--json", action="store_true", help="print JSON")
