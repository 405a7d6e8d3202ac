"""Exported models, in ONNX Runtime, against fastlite."""

from collections import Counter

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlite.builder import ModelBuilder
from fastlite.tools import export_onnx
from fastlite.tools.cli import main
from support import Case, Const, Input, Output, assert_close, noise, one_op, run
from support.images import pool
from support.oracle import run_onnx
from support.products import conv, depthwise, fully_connected, transpose_conv
from support.strategies import activations, paddings, pairs, rngs

types = st.sampled_from(["float32", "int8", "uint8"])
steps = pairs(1, 3)


def exports(case):
    """Checks the export, and counts its operators."""
    exported = export_onnx(case.model)
    onnx.checker.check_model(exported, full_check=True)
    expected = run(case)
    assert_close(run_onnx(exported, case.inputs), expected, steps=int(expected[0].itemsize <= 2))
    return Counter(node.op_type for node in exported.graph.node)


@given(rngs, types, paddings, steps, steps, steps, activations, st.sampled_from(["full", "grouped", "depthwise"]))
def test_convolutions(rng, dtype, padding, size, stride, dilation, activation, kind):
    image, choices = (
        (2, 8, 9, 4),
        {"stride": stride, "dilation": dilation, "padding": padding, "activation": activation},
    )
    if kind == "depthwise":
        case = depthwise(rng, dtype, image, size, multiplier=3, **choices)
    else:
        case = conv(rng, dtype, image, 6, size, groups=1 if kind == "full" else 2, **choices)
    counts = exports(case)
    assert (counts["Conv"], counts["QuantizeLinear"]) == (1, dtype != "float32")


@given(rngs, types, paddings, steps, steps, steps, activations)
def test_transposed_convolution(rng, dtype, padding, size, stride, shortfall, activation):
    choices = {"stride": stride, "padding": padding, "shortfall": shortfall, "activation": activation}
    exports(transpose_conv(rng, dtype, (1, 4, 4, 2), 3, size, **choices))


@given(rngs, types, activations, st.booleans())
def test_fully_connected(rng, dtype, activation, keep):
    options = {"keep_num_dims": keep, "fused_activation_function": activation}
    exports(fully_connected(rng, dtype, (2, 3, 5), 4, **options))


@given(rngs, st.sampled_from(["MAX", "AVERAGE", "L2"]), paddings, steps, steps, activations)
def test_pools(rng, kind, padding, size, stride, activation):
    options = {"padding": padding, "fused_activation_function": activation}
    exports(pool(f"{kind}_POOL_2D", rng, (1, 7, 6, 2), "float32", size, stride, **options))


@pytest.mark.parametrize("name", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
@pytest.mark.parametrize("flags", [{}, {"align_corners": True}, {"half_pixel_centers": True}], ids=str)
@pytest.mark.parametrize("size", [[6, 10], [7, 2], [1, 9]], ids=str)
def test_resizes(name, flags, size):
    exports(one_op(name, [noise(np.random.default_rng(0), (1, 3, 5, 2)), size], **flags))


X = "the convolution's output, of shape (2, 4, 6, 4)"
UNARY = "ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LOGISTIC NEG RELU RELU6 ROUND SIGN SIN SQUARE TANH"
BINARY = "ADD SUB MUL DIV MAXIMUM MINIMUM SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD PRELU"
KEEP_THE_LAYOUT = [
    *((name, [X], {}) for name in f"{UNARY} LOG_SOFTMAX L2_NORMALIZATION".split()),
    *((name, [X, [0.5, -0.25, 2.0, 1.5]], {}) for name in BINARY.split()),
    *((name, [X, [1, 2]], {"keep_dims": True}) for name in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")),
    ("GELU", [X], {"approximate": True}),
    ("LEAKY_RELU", [X], {"alpha": 0.3}),
    ("SOFTMAX", [X], {"beta": 0.5}),
    ("ADD_N", [X, X, X], {}),
    ("SELECT_V2", [np.bool_([1, 0, 0, 1]), X, 0.5], {}),
    ("CUMSUM", [X, -1], {"exclusive": True}),
    ("CONCATENATION", [X, X], {"axis": 3}),
    ("PADV2", [X, [[0, 0], [1, 2], [0, 1], [2, 0]], 1.5], {}),
    *(("MIRROR_PAD", [X, [[0, 0], [1, 2], [0, 1], [2, 0]]], {"mode": mode}) for mode in ("REFLECT", "SYMMETRIC")),
    ("STRIDED_SLICE", [X, [0, 1, 5, 3], [2, 4, 0, 0], [1, 2, -2, -1]], {"end_mask": 8}),
    ("TILE", [X, [1, 2, 1, 3]], {}),
    ("DEPTH_TO_SPACE", [X], {"block_size": 2}),
    ("SPACE_TO_DEPTH", [X], {"block_size": 2}),
]
OTHERS = [
    ("MEAN", [X, [1]], {}),
    ("TRANSPOSE", [X, [2, 0, 3, 1]], {}),
    ("RESHAPE", [X, [2, 24, 4]], {}),
    ("EXPAND_DIMS", [X, 1], {}),
    ("PACK", [X, X], {"axis": 2, "values_count": 2}),
    ("STRIDED_SLICE", [X, [0, 1], [2, 2], [1, 1]], {"shrink_axis_mask": 2}),
    ("GATHER", [X, [[3, 0]]], {"axis": 2}),
    ("GATHER_ND", [X, [[1, 3], [0, 2]]], {}),
    ("EMBEDDING_LOOKUP", [[1, 1, 0], X], {}),
    ("BROADCAST_TO", [X, [3, 2, 4, 6, 4]], {}),
    ("BATCH_MATMUL", [X, X], {"adj_x": True}),
    ("SPACE_TO_BATCH_ND", [X, [3, 2], [[1, 1], [2, 0]]], {}),
    ("BATCH_TO_SPACE_ND", [X, [2, 1], [[1, 0], [0, 2]]], {}),
]


def after_convolution(name, operands, options, types=("float32",)):
    """The convolution is exact in float arithmetic, so operators with steps see the same values in both engines."""
    rng, model = np.random.default_rng(0), ModelBuilder()
    weights = [model.constant(np.float32(noise(rng, shape, "int8", -8, 8) / 8)) for shape in ((4, 1, 1, 3), 4)]
    x = model.op("CONV_2D", [model.input((2, 4, 6, 3)), *weights], model.tensor(), stride_h=1, stride_w=1)
    inputs = [x if operand is X else model.constant(operand) for operand in operands]
    outputs = model.op(name, inputs, [model.tensor((), dtype) for dtype in types], **options)
    return Case(model.build(*outputs), [np.float32(noise(rng, (2, 4, 6, 3), "int8") / 128)])


@pytest.mark.parametrize("operator", KEEP_THE_LAYOUT, ids=lambda operator: operator[0])
def test_transposes_remain_only_at_the_edges(operator):
    exported = export_onnx((case := after_convolution(*operator)).model)
    transposes = [node for node in exported.graph.node if node.op_type == "Transpose"]
    assert transposes[0].input[0] == exported.graph.input[0].name
    assert transposes[1:] in ([], [exported.graph.node[-2]])
    exports(case)


@pytest.mark.parametrize(
    "operator",
    [
        *OTHERS,
        ("SPLIT", [3, X], {"num_splits": 2}, ["float32"] * 2),
        ("UNPACK", [X], {"num": 4, "axis": 1}, ["float32"] * 4),
        ("TOPK_V2", [X, 2], {}, ["float32", "int32"]),
        ("ARG_MAX", [X, 3], {"output_type": "INT32"}, ["int32"]),
        ("CAST", [X], {}, ["int32"]),
        *((name, [X, 0.25], {}, ["bool"]) for name in ("LESS", "GREATER_EQUAL", "NOT_EQUAL")),
    ],
    ids=lambda operator: operator[0],
)
def test_operators_that_change_the_axes_or_the_type(operator):
    exports(after_convolution(*operator))


@pytest.mark.parametrize("name", ["DIV", "FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR"])
def test_integer_arithmetic(name):
    exports(one_op(name, [np.int32([7, -7, 7, -7, 6]), np.int32([2, 2, -2, -2, 3])], "int32"))


def test_int16_needs_a_later_opset():
    case = one_op("RELU", [Input(np.int16([-900, 0, 12345]), scale=0.5)], Output("int16", scale=0.75))
    exports(case)
    assert export_onnx(case.model).opset_import[0].version == 21


def test_the_command_keeps_names_folds_constants_and_resizes(tmp_path):
    model = ModelBuilder()
    x = model.input((1, 2), name="constant")
    half = model.op("DEQUANTIZE", [model.constant(np.float16([1.5, 2]))], model.tensor((2,)))
    (tmp_path / "m.tflite").write_bytes(model.build(model.op("MUL", [x, half], model.tensor(name="Mul")), x))
    assert main(["onnx", str(tmp_path / "m.tflite"), "--shape", "3,2"]) == 0
    exported = onnx.load(tmp_path / "m.onnx")
    onnx.checker.check_model(exported, full_check=True)
    assert (exported.graph.input[0].name, exported.graph.output[0].name) == ("constant", "Mul")
    assert {tensor.data_type for tensor in exported.graph.initializer} == {onnx.TensorProto.FLOAT}
    assert run_onnx(exported, [np.ones((3, 2), np.float32)])[0].tolist() == [[1.5, 2]] * 3


def test_one_error_lists_all_that_cannot_be_exported():
    model = ModelBuilder()
    x = model.input((4,))
    y = model.op("ATAN2", [model.op("ATAN2", [x, x], model.tensor()), x], model.tensor())
    with pytest.raises(ValueError, match=r"ATAN2 at node 0, node 1 .*; MATRIX_DIAG at node 2"):
        export_onnx(model.build(model.op("MATRIX_DIAG", [y], model.tensor())))


def test_the_error_names_run_time_shapes_and_types_as_the_cause():
    with pytest.raises(ValueError, match=r"RESHAPE at node 0 \(its shapes are known only at run time"):
        export_onnx(one_op("RESHAPE", [np.ones(4, "float32"), np.int32([2, 2])]).model)
    with pytest.raises(ValueError, match=r"RESHAPE at node 0 \(type string"):
        export_onnx(one_op("RESHAPE", [np.array([b"a"]), [1, 1]], "string").model)


@pytest.mark.parametrize("name", ["SPACE_TO_DEPTH", "DEPTH_TO_SPACE"])
@pytest.mark.parametrize(("dtype", "details"), [("uint8", {}), ("int8", {"scale": 2.0}), ("int32", {})])
def test_blocks_move_as_stored_whatever_the_quantization(name, dtype, details):
    x = Input(noise(np.random.default_rng(0), (1, 2, 4, 4), dtype), **details)
    exports(one_op(name, [x], Output(dtype, scale=0.25, zero_point=100), block_size=2))


IMAGE = (1, 4, 4, 4)
WINDOW = {"filter_width": 2, "filter_height": 2, "stride_w": 2, "stride_h": 2, "fused_activation_function": "RELU"}
ACROSS_SCALES = [
    # "x" and "y" are inputs with quantizations of their own.
    *((name, ["x", "y"], {}) for name in ("MAXIMUM", "MINIMUM", "ADD", "MUL", "PRELU")),
    *((name, ["x"], {}) for name in ("ABS", "NEG", "RELU6", "QUANTIZE")),
    *((name, ["x"], WINDOW) for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D")),
    *((name, ["x", [7, 8]], {}) for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")),
    *((name, ["x", [1]], {}) for name in ("REDUCE_MAX", "REDUCE_MIN", "MEAN", "SUM")),
    ("SELECT_V2", [np.arange(4) % 2 == 0, "x", "y"], {}),
    ("CONCATENATION", ["x", "y"], {"axis": 1}),
    ("PACK", ["x", "y"], {"values_count": 2}),
    ("PAD", ["x", [[0, 1]] * 4], {}),
    ("MIRROR_PAD", ["x", [[0, 0], [1, 1], [1, 1], [0, 0]]], {}),
    ("SPACE_TO_BATCH_ND", ["x", [2, 2], [[1, 1], [0, 2]]], {}),
    ("BATCH_TO_SPACE_ND", ["x", [1, 1], [[1, 1], [0, 2]]], {}),
    ("GATHER", ["x", [1, 3]], {"axis": 1}),
    ("TRANSPOSE", ["x", [0, 2, 1, 3]], {}),
]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize(("name", "operands", "options"), ACROSS_SCALES, ids=[row[0] for row in ACROSS_SCALES])
def test_values_are_kept_across_scales(name, operands, options, dtype):
    rng, middle = np.random.default_rng(0), 128 * (dtype == "uint8")

    def details(scale, shift):
        return {"scale": scale, "zero_point": 0 if dtype == "int16" else middle + shift}

    inputs = {
        key: Input(noise(rng, IMAGE, dtype, middle - 40, middle + 40), **details(*quantization))
        for key, quantization in (("x", (0.05, 3)), ("y", (0.02, -9)))
    }
    operands = [inputs[operand] if isinstance(operand, str) else operand for operand in operands]
    exports(one_op(name, operands, Output(dtype, **details(0.11, 20)), **options))


def test_the_top_values_are_kept_across_scales():
    x = Input(np.int8([5, -7, 90, 1]), scale=0.5)
    exports(one_op("TOPK_V2", [x, 2], [Output("int8", scale=0.1, zero_point=4), "int32"]))


@pytest.mark.parametrize("dtype", ["int4", "uint4"])
def test_narrow_integers_saturate(dtype):
    model = ModelBuilder()
    narrow = model.op("QUANTIZE", [model.input((4,))], model.tensor((4,), dtype, scale=1.0, zero_point=2))
    exports(Case(model.build(model.op("DEQUANTIZE", [narrow], model.tensor())), [np.float32([-20, 3, 20, 1])]))


def test_signed_weights_that_are_labelled_uint8():
    weights = Const(np.int8([[-127, 5, 90, -1], [3, -4, 0, 127]]).view(np.uint8), scale=0.01)
    x = np.float32([[-127, 3, 127, 1]])
    for case in (
        one_op("FULLY_CONNECTED", [x, weights]),
        one_op("EMBEDDING_LOOKUP", [np.int32([1, 0]), weights]),
    ):
        assert_close(run_onnx(export_onnx(case.model), case.inputs), run(case, "reference"))


@pytest.mark.parametrize(
    ("name", "operand", "output", "cause"),
    [
        ("CAST", np.float32([20]), Output("int4"), "a cast to int4"),
        ("QUANTIZE", Input(np.int32([20]), scale=0.5), Output("int8", scale=1.0), "quantized int32"),
    ],
)
def test_conversions_without_an_onnx_form_are_refused(name, operand, output, cause):
    with pytest.raises(ValueError, match=cause):
        export_onnx(one_op(name, [operand], output).model)
