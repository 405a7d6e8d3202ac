"""What the reader accepts, and what it refuses."""

import gc
import os
import pickle
from pathlib import Path

import flatbuffers
import numpy as np
import pytest

import fastlite
from emulation.plugin import needs_linux
from fastlite import _core
from fastlite._schema import serialize
from fastlite.builder import ModelBuilder
from fastlite.tools.listing import constant_values
from support import Case, check

WEIGHTS = np.arange(8, dtype=np.float32).reshape(2, 4)
ROWS = {"format": "DENSE", "dense_size": 2}


def product(weights=WEIGHTS):
    model = ModelBuilder()
    x = model.input((1, weights.shape[1]))
    y = model.op("FULLY_CONNECTED", [x, model.constant(weights), None], model.tensor((1, len(weights))))
    model.signature("main", {"x": x}, {"y": y})
    return model.build(y)


def edited(changes, content=None):
    """The product, with the values at these dotted paths replaced. `w` and `op` stand for its weights and operator."""
    root = _core.read_tables(content or product())
    for path, value in changes.items():
        head, *rest = path.split(".")
        *parents, last = {"w": "subgraphs.0.tensors.1", "op": "subgraphs.0.operators.0"}.get(head, head).split(
            "."
        ) + rest
        table = root
        for key in parents:
            table = table[int(key) if key.isdecimal() else key]
        table[last] = value
    return serialize(root)


def compressed(segments, indices):
    lists = {"array_segments": segments, "array_indices": indices}
    return {"format": "SPARSE_CSR"} | {name: ("Int32Vector", {"values": values}) for name, values in lists.items()}


def sparse(*dimensions, order=(0, 1), blocks=()):
    return {"w.sparsity": {"traversal_order": order, "block_map": blocks, "dim_metadata": dimensions}}


def blockwise(**details):
    return {"w.quantization": {"details": ("BlockwiseQuantization", {"zero_points": -1} | details)}}


def answer(**source):
    return fastlite.Interpreter(**source).run(np.ones((1, 4), np.float32))[0].tolist()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 4}, "schema version 4"),
        ({"subgraphs": []}, "no subgraph"),
        ({"subgraphs.0.inputs": [3]}, "tensor 3 does not exist"),
        ({"subgraphs.0.outputs": [-1]}, "tensor -1 does not exist"),
        ({"op.inputs": [0, -2]}, "operator 0: tensor -2 does not exist"),
        ({"op.intermediates": [9]}, "tensor 9 does not exist"),
        ({"op.outputs": [1]}, "writes to tensor 1, which is a constant"),
        ({"op.opcode_index": 1}, "operator code 1 does not exist"),
        ({"op.large_custom_options_offset": 2**40}, "cut short"),
        ({"op.custom_options_format": 1}, "custom_options_format is 1"),
        ({"w.type": 99}, "tensor 1: its type 99 is unknown"),
        ({"w.type": "RESOURCE"}, "cannot be a constant"),
        ({"w.type": "STRING"}, "0 strings for shape"),
        ({"w.shape": [2, -4]}, "cannot be -4"),
        ({"w.shape": [1] * 13}, "rank is past the limit"),
        ({"w.shape": [2**30, 2**30]}, "past the limit"),
        ({"w.shape": [3, 4]}, "needs 48 bytes, but buffer 1 has 32"),
        ({"w.buffer": 2}, "buffer 2 does not exist"),
        ({"w.is_variable": True}, "both a variable and a constant"),
        ({"w.external_buffer": 1}, "separate file"),
        ({"buffers.1.offset": 8, "buffers.1.size": 2**64 - 4}, "cut short"),
        ({"w.quantization": {"scale": [1, 1, 1]}}, "3 scales for axis 0"),
        ({"w.quantization": {"scale": [1, 1], "quantized_dimension": 2}}, "quantized dimension 2"),
        ({"w.quantization": {"scale": [1, 1], "zero_point": [0, 0, 0]}}, "2 scales but 3 zero points"),
        ({"w.type": "INT8", "w.quantization": {"scale": [1], "zero_point": [999]}}, "zero point 999"),
        (blockwise(scales=1, block_size=0), "blocks have the size 0"),
        (blockwise(scales=0, block_size=2), "tensor 0, which is not a dense constant"),
        (blockwise(scales=1, block_size=2), r"\[2, 2\] blocks but \[2, 4\] scales"),
        (blockwise(scales=1, block_shape=[2]), "block_shape has 1 sizes"),
        (sparse(ROWS), "1 dimensions"),
        (sparse(ROWS, ROWS), "size 2 instead of 4"),
        (sparse(ROWS, ROWS, order=(0, 0)), "not a permutation"),
        (sparse(ROWS, ROWS, ROWS, order=(0, 1, 2), blocks=[2]), "blocks along axis 2"),
        (sparse(ROWS, compressed([0, 2, 1], [0, 1])), "segments"),
        (sparse(ROWS, compressed([0, 1, 3], [0, 1])), "segments"),
        (sparse(ROWS, compressed([0, 1, 2], [0, 4])), "index 4 but size 4"),
        (sparse(ROWS, compressed([0, 1, 2], [0, 3])) | {"buffers.1.data": bytes(4)}, "lists 2 float32 values"),
        ({"signature_defs.0.subgraph_index": 1}, "signature 0: subgraph 1 does not exist"),
        ({"signature_defs.0.inputs.0.tensor_index": 3}, "signature 0: tensor 3 does not exist"),
        ({"metadata": [{"name": "labels", "buffer": 5}]}, "metadata 0: buffer 5 does not exist"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named(changes, cause):
    with pytest.raises(ValueError, match=cause):
        fastlite.Interpreter(model_content=edited(changes))


def test_a_file_cut_short_anywhere_is_refused():
    content = product()
    # The last bytes may be padding.
    for length in range(1, len(content) - 4):
        with pytest.raises(ValueError, match="cut short"):
            fastlite.Interpreter(model_content=content[:length])


def test_tables_that_multiply_a_small_file_are_refused():
    builder = flatbuffers.Builder()

    def holding(number, child):
        builder.StartVector(4, 1000, 4)
        for _ in range(1000):
            builder.PrependUOffsetTRelative(child)
        children = builder.EndVector()
        builder.StartObject(number + 1)
        builder.PrependUOffsetTRelativeSlot(number, children, 0)
        return builder.EndObject()

    builder.StartObject(0)
    builder.Finish(holding(2, holding(0, builder.EndObject())), b"TFL3")
    with pytest.raises(ValueError, match="overlap again and again"):
        fastlite.Interpreter(model_content=builder.Output())


@pytest.mark.parametrize("offset", [4096, 4097])
def test_a_buffer_may_lie_past_the_flatbuffer_at_any_alignment(offset):
    head = edited({"buffers.1.data": None, "buffers.1.offset": offset, "buffers.1.size": WEIGHTS.nbytes})
    assert answer(model_content=head.ljust(offset, b"\0") + WEIGHTS.tobytes() + b"PK trailer") == [[6, 22]]


def test_a_bias_may_carry_its_filters_quantized_dimension():
    content = edited({"w.shape": [8], "w.quantization": {"scale": [1] * 8, "quantized_dimension": 3}})
    parameters = fastlite.Interpreter(model_content=content).get_tensor_details()[1]["quantization_parameters"]
    assert (parameters["quantized_dimension"], parameters["zero_points"].tolist()) == (0, [0] * 8)


def test_an_operator_newer_than_the_schema_loads_and_is_named():
    interpreter = fastlite.Interpreter(model_content=edited({"operator_codes.0.builtin_code": 999}))
    with pytest.raises(RuntimeError, match="BUILTIN_999"):
        interpreter.allocate_tensors()


@pytest.mark.parametrize(
    ("changes", "dense"),
    [
        (sparse(ROWS, compressed([0, 1, 3], [2, 0, 3])), [[0, 0, 1, 0], [2, 0, 0, 3]]),
        (sparse(compressed([0, 2], [1, 3]), ROWS, order=(1, 0)), [[0, 1, 0, 3], [0, 2, 0, 4]]),
        (sparse(ROWS, compressed([0, 1, 2], [1, 0]), ROWS, order=(0, 1, 2), blocks=[1]), [[0, 0, 1, 2], [3, 4, 0, 0]]),
    ],
    ids=["rows", "columns", "blocks"],
)
@pytest.mark.parametrize(
    "stored", [{"buffers.1.data": (WEIGHTS + 1).tobytes()}, {"w.type": "INT4", "buffers.1.data": b"\x21\x43"}], ids=len
)
def test_a_sparse_constant_reads_as_dense(changes, dense, stored):
    assert constant_values(edited(changes | stored), 1).tolist() == dense


def test_blockwise_scales_come_from_another_tensor():
    model = ModelBuilder()
    scales = np.float16([[0.5, -2], [6e-8, 65504]])
    details = ("BlockwiseQuantization", {"scales": model.constant(scales), "zero_points": -1, "block_size": 2})
    weights = model.constant(np.zeros((2, 4), np.int8), "int4", quantization={"details": details})
    found = _core.graph(fastlite.Interpreter(model_content=model.build(weights)), 0).tensors[weights].quantization
    assert (found.block_size, found.scales.tolist()) == (2, scales.ravel().tolist())


def with_several_axes(name, dtype="float32"):
    """An operator on int8 weights with MultiAxisQuantization."""
    model = ModelBuilder()
    details = {"scales": model.constant(np.float32([1, 2])), "zero_points": -1, "quantized_dimensions": [0]}
    weights = model.constant(WEIGHTS.astype("int8"), quantization={"details": ("MultiAxisQuantization", details)})
    inputs = {
        "FULLY_CONNECTED": [model.constant(WEIGHTS), weights],
        "EMBEDDING_LOOKUP": [model.constant([1]), weights],
        "ADD": [weights, weights],
    }
    return model.build(model.op(name, inputs.get(name, [weights]), model.tensor((2, 4), dtype)))


def test_multi_axis_quantization_loads_where_no_operator_needs_its_scales():
    content = with_several_axes("CAST")
    assert check(Case(content, []))[0].tolist() == WEIGHTS.tolist()
    parameters = fastlite.Interpreter(model_content=content).get_tensor_details()[1]["quantization_parameters"]
    assert (parameters["quantized_dimension"], parameters["scales"].size) == (0, 0)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("FULLY_CONNECTED", "float32"), ("EMBEDDING_LOOKUP", "float32"), ("DEQUANTIZE", "float32"), ("ADD", "int8")],
)
def test_an_operator_that_needs_multi_axis_scales_refuses_them(name, dtype):
    with pytest.raises(RuntimeError, match=f"{name}.*MultiAxisQuantization"):
        fastlite.Interpreter(model_content=with_several_axes(name, dtype)).allocate_tensors()


def test_an_input_may_be_listed_twice():
    interpreter = fastlite.Interpreter(model_content=edited({"subgraphs.0.inputs": [0, 0]}))
    interpreter.resize_tensor_input(0, [2, 4])
    assert [detail["shape"].tolist() for detail in interpreter.get_input_details()] == [[2, 4]] * 2
    values = np.ones((2, 4), np.float32)
    assert interpreter.run(values, values)[0].tolist() == [[6, 22]] * 2


@pytest.fixture
def large(tmp_path):
    """Its weights are worth releasing."""
    weights = np.random.default_rng(0).random((256, 256), np.float32)
    (tmp_path / "model.tflite").write_bytes(product(weights))
    return tmp_path / "model.tflite", weights


def allocated(path):
    interpreter = fastlite.Interpreter(model_path=str(path))
    interpreter.allocate_tensors()
    return interpreter


def test_released_weights_are_read_again_even_from_a_deleted_file(large):
    path, weights = large
    interpreter = allocated(path)
    path.unlink()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(interpreter)).get_tensor(1), weights)
    np.testing.assert_array_equal(interpreter.get_tensor(1), weights)


def test_released_weights_are_never_read_from_a_changed_file(large):
    path, weights = large
    interpreter, before = allocated(path), path.stat()
    weights[100, 100] *= -1
    path.write_bytes(product(weights))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(RuntimeError, match="has changed since it was loaded"):
        interpreter.get_tensor(1)


def test_weights_are_kept_if_the_file_changes_before_they_are_packed(large):
    path, weights = large
    interpreter = fastlite.Interpreter(model_path=str(path))
    path.write_bytes(b"")
    interpreter.allocate_tensors()
    np.testing.assert_array_equal(interpreter.get_tensor(1), weights)


@needs_linux
def test_only_a_model_with_weights_to_release_holds_a_descriptor(large):
    def holders(path):
        return sum(link.resolve() == path.resolve() for link in list(Path("/proc/self/fd").iterdir()))

    small = large[0].with_name("small.tflite")
    small.write_bytes(product())
    interpreters = [allocated(small), allocated(large[0])]
    assert (holders(small), holders(large[0])) == (0, 1)
    interpreters.clear()
    gc.collect()
    assert holders(large[0]) == 0


@pytest.mark.parametrize(("name", "cause"), [("missing.tflite", "No such file"), ("", "a directory")])
def test_a_path_that_is_no_file(tmp_path, name, cause):
    with pytest.raises(ValueError, match=f"Could not open.*{cause}"):
        fastlite.Interpreter(model_path=str(tmp_path / name))
