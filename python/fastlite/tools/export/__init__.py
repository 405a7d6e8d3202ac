"""Exports a model's main graph to ONNX. Inputs and outputs keep their names, types and layout."""

from __future__ import annotations

import argparse
import importlib.util
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fastlite import OpResolverType, _core
from fastlite.tools.console import check_output, escape, size
from fastlite.tools.inputs import Input, input_details, parse_choices, parse_shape
from fastlite.tools.stored import Model, load

if TYPE_CHECKING:
    import onnx


def export_onnx(
    model: Model, output: str | os.PathLike[str] | None = None, *, shapes: Mapping[str, Sequence[int]] | None = None
) -> onnx.ModelProto:
    """The main graph in ONNX, also written to `output` if that is given. `shapes` resizes inputs first, by name.

    One ValueError lists all that cannot be exported.
    """
    if importlib.util.find_spec("onnx") is None:
        raise ValueError("Exporting needs the onnx package: pip install onnx")
    from fastlite.tools.export.convert import convert

    interpreter = load(model, experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    inputs = input_details(interpreter, None)
    for name, shape in (shapes or {}).items():
        interpreter.resize_tensor_input(inputs[Input(name).among(list(inputs))]["index"], shape)
    if unknown := _core.unsupported_operators(interpreter):
        raise ValueError(f"Cannot export to ONNX: {', '.join(sorted(unknown))} (unknown to fastlite)")
    interpreter.allocate_tensors()
    tensors = _core.plan_details(interpreter, 0)["tensors"]
    exported = convert(_core.graph(interpreter, 0), {i for i, t in enumerate(tensors) if t["storage"] == "dynamic"})
    if output is not None:
        Path(output).write_bytes(exported.SerializeToString())
    return exported


def main(arguments: argparse.Namespace) -> int:
    names = list(input_details(load(arguments.model), None))
    output = arguments.output or arguments.model.with_suffix(".onnx")
    check_output(output, [arguments.model])
    choices = parse_choices(arguments.shape, "shape", parse_shape)
    shapes = {choice.among(names): choice.shape or () for choice in choices}
    exported = export_onnx(arguments.model, output, shapes=shapes)
    facts = f"opset {exported.opset_import[0].version}, {len(exported.graph.node)} nodes, {size(output.stat().st_size)}"
    print(escape(f"Wrote {output}: {facts}"))
    return 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a .tflite file")
    parser.add_argument("-o", "--output", type=Path, help="the file to write (default: the model's, ending in .onnx)")
    parser.add_argument(
        "--shape", action="append", default=[], metavar="[NAME=]D,D,...", help="resize an input first; may be repeated"
    )
