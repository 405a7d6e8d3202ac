"""Walks a graph, and assembles the ONNX model."""

from __future__ import annotations

import importlib
from collections import defaultdict
from collections.abc import Container

import onnx
from onnx import helper

import fastlite
from fastlite.graph import Graph, Node, Tensor
from fastlite.tools.export.rules import RULES, Operation
from fastlite.tools.export.writer import UnsupportedError, Writer, is_quantized, onnx_type, stored_type

_OPSET = 18
_OPSET_WITH_INT16 = 21
_NAMED_NODES = 3

for _family in ("arithmetic", "images", "movement", "products"):
    importlib.import_module(f"fastlite.tools.export.{_family}")


def _convert_node(writer: Writer, node: Node, dynamic: Container[int]) -> None:
    for tensor in node.outputs:
        stored_type(tensor)
        if tensor.index in dynamic:
            raise UnsupportedError("its shapes are known only at run time")
    lowered = node.lowered
    if (rule := RULES.get(lowered.name if lowered else node.name)) is None or (node.is_custom and not lowered):
        raise UnsupportedError("no conversion")
    if lowered:
        rule(writer, Operation(lowered.attributes, lowered.inputs, lowered.outputs))
    else:
        rule(writer, Operation(node.options, node.inputs, node.outputs))


def _describe(tensor: Tensor, name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx_type(stored_type(tensor)), tensor.shape)


def _refusal(problems: dict[tuple[str, str], list[str]]) -> ValueError:
    def places(found: list[str]) -> str:
        more = f" and {len(found) - _NAMED_NODES} more" if len(found) > _NAMED_NODES else ""
        return ", ".join(found[:_NAMED_NODES]) + more

    listed = "; ".join(f"{what} at {places(found)} ({why})" for (what, why), found in problems.items())
    return ValueError(f"Cannot export to ONNX: {listed}")


def convert(graph: Graph, dynamic: Container[int]) -> onnx.ModelProto:
    """`dynamic` has the indices of the tensors whose shapes depend on the data."""
    writer = Writer()
    # The boundary's names are taken first, so that nothing else gets them.
    input_names = [writer.name(tensor.name or "input") for tensor in graph.inputs]
    output_names = [writer.name(tensor.name or "output") for tensor in graph.outputs]
    for tensor, name in zip(graph.inputs, input_names, strict=True):
        writer.put_stored(tensor, name)

    problems: dict[tuple[str, str], list[str]] = defaultdict(list)
    for node in graph.nodes:
        try:
            if not node.folded:
                _convert_node(writer, node, dynamic)
        except UnsupportedError as error:
            problems[node.name, str(error)].append(f"node {node.index}")
            for tensor in node.outputs:
                writer.put_stored(tensor, "unknown")

    boundary = []
    for position, (tensor, name) in enumerate(
        zip(graph.inputs + graph.outputs, input_names + output_names, strict=True)
    ):
        try:
            boundary.append(_describe(tensor, name))
            if position >= len(graph.inputs):
                writer.nodes.append(helper.make_node("Identity", [writer.stored(tensor)], [name]))
        except UnsupportedError as error:
            problems["the boundary", str(error)].append(f"tensor {tensor.index}")
    if problems:
        raise _refusal(problems)
    if sum(len(tensor.raw_data) for tensor in writer.initializers) > onnx.checker.MAXIMUM_PROTOBUF:
        raise ValueError("Cannot export to ONNX: the weights are past the 2 GB that one file holds")

    inputs, outputs = boundary[: len(graph.inputs)], boundary[len(graph.inputs) :]
    wide = any(tensor.type == "int16" and is_quantized(tensor) for tensor in graph.tensors)
    opsets = [helper.make_opsetid("", _OPSET_WITH_INT16 if wide else _OPSET)]
    return helper.make_model(
        helper.make_graph(writer.nodes, graph.name or "main", inputs, outputs, writer.initializers),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="fastlite",
        producer_version=fastlite.__version__,
    )
