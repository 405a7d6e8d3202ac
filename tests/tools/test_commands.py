"""dump, inspect and compare, and what all commands share."""

import json
import os
import platform
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from flatbuffers import flexbuffers

import fastlite
from emulation.plugin import needs_oracles, needs_posix
from fastlite.builder import ModelBuilder
from fastlite.tools import compare, comparison, dump, inspect
from fastlite.tools.cli import main
from fastlite.tools.inputs import Input, InputSpec

FILTER = np.arange(24, dtype=np.float32).reshape(2, 2, 2, 3) / 8


def network():
    model = ModelBuilder()
    x = model.input((1, 4, 4, 3), name="image", shape_signature=(-1, 4, 4, 3))
    operands = [x, model.constant(FILTER, name="filter"), model.constant([0.5, -0.5], name="bias")]
    options = {"padding": "VALID", "stride_w": 2, "stride_h": 2, "fused_activation_function": "RELU6"}
    y = model.op("CONV_2D", operands, model.tensor((1, 2, 2, 2), name="features"), **options)
    y = model.op("CUMSUM", [y, model.constant(1)], model.tensor((1, 2, 2, 2), name="sums"))
    model.outputs = [model.op("QUANTIZE", [y], model.tensor((), "int8", scale=0.25, zero_point=-3, name="scores"))]
    model.signature("classify", {"pixels": x}, {"result": model.outputs[0]})
    model.metadata["min_runtime_version"] = model.buffer(b"2.3.0\0\0\0")
    return model


@pytest.fixture
def saved(tmp_path):
    def save(model=None):
        (tmp_path / "model.tflite").write_bytes((model or network()).build())
        return tmp_path / "model.tflite"

    return save


@pytest.fixture
def command(capsys):
    def run(*arguments, status=0):
        assert main([*map(str, arguments)]) == status
        printed = capsys.readouterr()
        return printed.err if status and printed.err else printed.out

    return run


def test_dump_prints_each_part_in_order(saved, command):
    printed, position = command("dump", saved()), 0
    for part in [
        "Operator Codes",
        "[0] CONV_2D (code: 3, version: 1)",
        "Buffers",
        f"B(1) (96) {FILTER.tobytes()[:16].hex(' ')} ...",
        "Operands",
        "T(0:0) FLOAT32 (1, 4, 4, 3) (-1, 4, 4, 3) B(0) image",
        "Quantization: scale(0.25) zero_point(-3)",
        "Operators",
        "O(0:0) CONV_2D\n    padding(VALID) stride_w(2) stride_h(2) fused_activation_function(RELU6)",
        "    I T(0:1) filter",
        "Inputs:\nI T(0:0) image",
        "Outputs:\nO T(0:6) scores",
        "classify (subgraph 0)\n    I T(0:0) pixels",
        "min_runtime_version B(4) (8) 2.3.0",
    ]:
        position = printed.index(part, position)


def test_dump_shows_a_model_that_cannot_load(saved, command):
    model = network()
    model.subgraph("body").op("Mystery", [7, None], [], custom_options={"sizes": [1, 2], "mode": "fast"})
    model.op("Opaque", [], [], custom_options=b"\x01\x02\xff")
    printed = command("dump", saved(model))
    assert "O(1:0) Mystery\n    mode(fast) sizes(1, 2)\n    I T(1:7) (missing)\n    I T(1:-1) (absent)" in printed
    assert "first_bytes(01 02 ff)" in printed


def test_dump_decodes_the_attributes_of_a_flex_operator(saved, command):
    # A NodeDef with the attribute T = DT_INT32.
    node_def = "\x2a\x07\x0a\x01T\x12\x02\x30\x03"
    model = network()
    model.op("FlexErf", [0], [], custom_options=bytes(flexbuffers.Dumps(["Erf", node_def])))
    assert "FlexErf\n    T(int32)\n" in command("dump", saved(model))


def test_dump_filters(saved, command):
    def listed(*options):
        graph = json.loads(command("dump", saved(), "--json", *options))["subgraphs"][0]
        return [op["index"] for op in graph["operators"]], [tensor["index"] for tensor in graph["tensors"]]

    assert listed("--nodes", "1-") == listed("--nodes", "1-2") == ([1, 2], [3, 4, 5, 6])
    assert listed("--nodes", "2") == ([2], [5, 6])
    assert listed("--tensor", "feat") == ([0, 1], [3])
    assert [buffer["index"] for buffer in dump(saved(), name="bias")["buffers"]] == [2]


def test_dump_prints_a_constant(saved, command):
    assert command("dump", saved(), "--values", "bias") == "[ 0.5, -0.5]\n"
    assert json.loads(command("dump", saved(), "--values", 1, "--json"))["values"] == FILTER.tolist()


def test_inspect(saved, command):
    path = saved()
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    report = inspect(path)
    assert report["attached_files"] == [{"name": "labels.txt", "bytes": 8}]
    assert report["operator_counts"] == {"CONV_2D": 1, "CUMSUM": 1, "QUANTIZE": 1}
    assert (report["macs"], report["weight_bytes"], report["error"]) == (4 * FILTER.size, 96 + 8 + 4, None)
    assert report["arena_bytes"] > 0
    assert report["outputs"][0]["shape"] == [1, 2, 2, 2]
    delegate = "xnnpack" if platform.machine() == "armv7l" else "fused"
    assert [node["backend"] for node in report["nodes"]] == [delegate, "builtin", delegate]
    printed = command("inspect", path)
    for part in (
        "labels.txt",
        "classify  ",
        "pixels",
        "scale 0.25, zero point -3",
        report["nodes"][1]["reason"],
    ):
        assert part in printed


def test_inspect_lists_what_cannot_run(saved, command):
    model = network()
    for name in ("FlexLgamma", "Mystery"):
        model.op(name, [0], model.tensor())
    report = inspect(saved(model))
    assert (report["unsupported_operators"], report["macs"]) == (["FlexLgamma", "Mystery"], None)
    assert "Unsupported operators  FlexLgamma, Mystery" in command("inspect", saved(model))


def test_inspect_shows_the_signatures_that_can_run(saved, command):
    model = network()
    model.op("Mystery", [0], model.tensor())
    other = model.subgraph()
    other.outputs = [other.op("NEG", [other.input((2,))], other.tensor((2,)))]
    other.signature("negate", {"x": other.inputs[0]}, {"y": other.outputs[0]})
    report = inspect(saved(model))
    assert (report["runnable_signatures"], [node["operator"] for node in report["nodes"]]) == (["negate"], ["NEG"])
    assert re.search(
        r"^Cannot run .*Mystery.*\nCan run +signature negate$", command("inspect", saved(model)), re.M | re.S
    )


@needs_posix
def test_a_model_from_a_pipe_and_a_name_that_the_terminal_cannot_show():
    model = network()
    model.tensors[0]["name"] = "caf\xe9"
    inspection = [sys.executable, "-m", "fastlite", "inspect", "/dev/stdin"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    printed = subprocess.run(inspection, input=model.build(), env=environment, capture_output=True, check=True).stdout
    assert rb"caf\xe9" in printed
    assert b"Cannot run" not in printed


def test_the_analyzer_prints_the_summary(saved, command, capsys):
    expected = command("inspect", saved(), "--all")
    for source in ({"model_path": str(saved())}, {"model_content": network().build()}):
        fastlite.lite.experimental.Analyzer.analyze(**source)
        assert capsys.readouterr().out == expected


@pytest.mark.parametrize(
    "options",
    [
        pytest.param(["--backends", "fused,litert"], marks=needs_oracles),
        ["--signature", "classify", "--shape", "3,4,4,3"],
    ],
)
def test_compare_finds_agreement(saved, command, options):
    report = json.loads(command("compare", saved(), "--json", "--check", *options))
    assert [layer["operator"] for layer in report["layers"]] == ["CONV_2D", "CUMSUM", "QUANTIZE"]
    assert report["first_divergence"] is None


def test_compare_labels_outputs_that_a_signature_lists_out_of_order(saved):
    model = network()
    model.outputs.append(model.op("NEG", model.inputs, model.tensor((1, 4, 4, 3), name="negated")))
    model.signature("both", {"pixels": model.inputs[0]}, dict(zip("ba", model.outputs, strict=True)))
    outputs = compare(saved(model), inputs=InputSpec(signature="both"))["outputs"]
    assert {output["name"]: output["shape"] for output in outputs} == {"scores": [1, 2, 2, 2], "negated": [1, 4, 4, 3]}


def test_compare_names_the_first_layer_that_diverges(saved, command, monkeypatch, tmp_path):
    faulty, real = network(), comparison.open_interpreter
    faulty.operators[1]["builtin_options"] = ("CumsumOptions", {"reverse": True})
    (other := tmp_path / "faulty.tflite").write_bytes(faulty.build())

    def open_interpreter(model, backend, *arguments, **named):
        return real(other if backend == "default" else model, backend, *arguments, **named)

    monkeypatch.setattr(comparison, "open_interpreter", open_interpreter)
    report = compare(saved(), inputs=InputSpec([Input("image", source=np.ones((1, 4, 4, 3), np.float32))]))
    assert [layer["diverges"] for layer in report["layers"]] == [False, True, True]
    assert report["first_divergence"]["largest_difference"] == 6
    assert "The first layer that diverges is node 1 (CUMSUM): sums" in command("compare", saved(), "--check", status=1)


def test_compare_allows_for_the_noise_of_dynamic_range_layers(saved, command):
    model, rng = ModelBuilder(), np.random.default_rng(0)
    x = model.input((8, 64))
    for _ in range(3):
        weights = model.constant(rng.integers(-127, 128, (64, 64), "i1"), scale=0.002)
        x = model.op("FULLY_CONNECTED", [x, weights, None], model.tensor((8, 64)), fused_activation_function="RELU")
    model.outputs = [x]
    assert "No layer diverges" in command("compare", saved(model), "--check")
    assert "node 0 (FULLY_CONNECTED)" in command("compare", saved(model), "--check", "--noise=0", status=1)


def test_compare_passes_over_the_mean_of_centred_values(saved):
    model = ModelBuilder()

    def mean(x):
        return model.op("MEAN", [x, model.constant([1])], model.tensor((8, 1)), keep_dims=True)

    x = model.input((8, 999))
    residue = mean(model.op("SUB", [x, mean(x)], model.tensor((8, 999))))
    model.outputs = [model.op("SQUARE", [residue], model.tensor((8, 1)))]
    report = compare(saved(model), ("xnnpack", "builtin"))
    assert report["layers"][-1]["relative_error"] > 0.01
    assert report["first_divergence"] is None


@pytest.fixture
def large_model(saved):
    """Many caches, composites and fallbacks, with long names, as a language model has."""
    model = ModelBuilder()
    body = model.subgraph("norm")
    body.outputs = [body.op("CUMSUM", [body.input((4,)), body.constant(0)], body.tensor((4,)))]
    caches = {f"kv_cache_{i}": model.input((4,), name=f"{'decode/' * 30}kv_cache_{i}") for i in range(120)}
    options = {"name": "odml.rms_norm", "decomposition_subgraph_index": body.index}
    normed = [model.op("STABLEHLO_COMPOSITE", [x], model.tensor((4,)), **options) for x in caches.values()]
    sums = [model.op("CUMSUM", [x, model.constant(0)], model.tensor((4,), name="layer/" * 40)) for x in normed]
    model.outputs = sums
    model.signature("serve", caches, dict(zip(caches, sums, strict=True)))
    return saved(model)


@pytest.mark.parametrize(
    "arguments", [["inspect"], ["compare"], ["bench", "--profile", "--runs=1", "--seconds=0", "--warmup-seconds=0"]]
)
def test_a_large_model_fits_one_page(large_model, command, arguments):
    lines = command(*arguments, large_model).splitlines()
    assert len(lines) <= 100
    assert max(map(len, lines)) <= 160
    assert len(command(*arguments, large_model, "--all").splitlines()) > 120


def test_inspect_groups_what_repeats_and_names_composites(large_model, command):
    printed = command("inspect", large_model, "--brief")
    assert re.search(r"^serve +120 inputs +kv_cache_# +float32 +\[4\]$", printed, re.M)
    assert re.search(r"^odml.rms_norm +120 ", printed, re.M)
    assert len(re.findall(r"^CUMSUM .*fused: ", printed, re.M)) == 1


@pytest.mark.parametrize("name", ["dump", "inspect", "compare"])
def test_names_stay_text_and_reports_carry_a_version(saved, command, monkeypatch, name):
    model = network()
    model.tensors[-1]["name"] = "[red]\x1b[2J\n"
    assert json.loads(command(name, saved(model), "--json"))["format_version"] == 1
    for terminal in (False, True):
        monkeypatch.setattr(sys.stdout, "isatty", lambda terminal=terminal: terminal)
        monkeypatch.setenv("COLUMNS", "200")
        assert r"[red]\x1b[2J\n" in command(name, saved(model))


@pytest.mark.parametrize("name", ["inspect", "compare"])
def test_a_long_name_takes_one_line_of_a_terminal_and_is_whole_in_a_pipe_on_request(saved, command, monkeypatch, name):
    model = network()
    model.tensors[3]["name"] = long = "block/" * 50 + "Relu"
    assert long in command(name, saved(model), "--all")
    assert max(map(len, command(name, saved(model)).splitlines())) == 160
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    (line,) = (line for line in command(name, saved(model)).splitlines() if "block/" in line)
    assert re.search(r"0 +CONV_2D .* \.\.\.\S*/Relu$", line)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["dump", "--values", "image"], "not a constant"),
        (["dump", "--values", "nothing"], "no tensor 'nothing'"),
        (["dump", "--subgraph", "1"], "no subgraph 1"),
        (["dump", "--values", "bias", "--subgraph", str(2**70)], "no subgraph"),
        (["dump", "--nodes", "9"], "matches"),
        (["compare", "--backends", "default"], "two back ends"),
        (["compare", "--backends", "default,gpu"], "no back end 'gpu'"),
        pytest.param(["onnx", "--shape", "sound=1,2"], "no input 'sound'", marks=needs_oracles),
    ],
)
def test_a_mistake_is_one_line(saved, command, arguments, cause):
    (line,) = command(*arguments, saved(), status=1).splitlines()
    assert cause in line


@pytest.mark.parametrize("name", ["dump", "inspect", "compare", "onnx"])
def test_a_wrong_file_is_one_line(tmp_path, command, name):
    (tmp_path / "page.tflite").write_text("<!DOCTYPE html>\n<html></html>")
    for file, cause in (("page.tflite", "web page"), ("missing.tflite", "No such file")):
        (line,) = command(name, tmp_path / file, status=1).splitlines()
        assert cause in line


def test_importing_the_package_loads_no_tool():
    script = "import sys, fastlite; fastlite.lite, fastlite.tools; "
    script += "print([m for m in sys.modules if 'tools.' in m or m == 'rich'])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
