"""Integer sums that do not fit 32 bits."""

import numpy as np
import pytest

from fastlite.builder import ModelBuilder
from support import BACKENDS, Case, Const, Input, Output, assert_close, check, noise, one_op, run

STRIDES = {"stride_w": 1, "stride_h": 1, "padding": "VALID"}
EXTREMES = [("uint8", 255, 3000), ("int8", -128, 4200), ("int16", 32767, 300), ("int16", -32768, 256)]


def assert_everywhere(case, expected):
    for backend in BACKENDS:
        ours = run(case, backend)[0]
        assert_close([ours], [np.full(ours.shape, expected, ours.dtype)])


@pytest.mark.parametrize(("dtype", "value", "side"), EXTREMES)
def test_averages(dtype, value, side):
    x, y = Input(np.full((1, side, side, 1), value, dtype), scale=1.0), Output(dtype, scale=1.0)
    assert_everywhere(one_op("AVERAGE_POOL_2D", [x], y, filter_width=side, filter_height=side, **STRIDES), value)
    assert_everywhere(one_op("MEAN", [x, [1, 2]], y), value)
    assert_everywhere(one_op("MEAN", [x.values, [1, 2]], dtype), value)
    assert_everywhere(one_op("SUM", [x, [1, 2]], Output(dtype, scale=side * side)), value)


def test_long_averages_that_fit_keep_the_reference_s_integers():
    x = Input(noise(np.random.default_rng(0), (2, 260, 260, 3), "int16", -9000, 11000), scale=0.1)
    check(one_op("MEAN", [x, [1, 2]], Output("int16", scale=0.03)))
    window = {"filter_width": 258, "filter_height": 259, "stride_w": 100, "stride_h": 130, "padding": "SAME"}
    check(one_op("AVERAGE_POOL_2D", [x], Output("int16", scale=0.1), **window))


DEPTH = 150_000
PRODUCTS = {
    # The shapes of the input and the weights, and the options.
    "FULLY_CONNECTED": ((2, DEPTH), (3, DEPTH), {}),
    "BATCH_MATMUL": ((2, DEPTH), (DEPTH, 3), {}),
    "CONV_2D": ((1, 3, 2, DEPTH // 4), (3, 2, 2, DEPTH // 4), STRIDES),
    "DEPTHWISE_CONV_2D": ((1, 300, 500, 2), (1, 300, 500, 2), STRIDES),
    "TRANSPOSE_CONV": ((1, 1, 1, DEPTH), (3, 1, 1, DEPTH), STRIDES),
}
NUMBERS = {
    # The input's type, value and zero point, and those of the weights.
    "int8": (("int8", 127, -128), ("int8", 127, 0)),
    "uint8": (("uint8", 255, 0), ("uint8", 255, 0)),
    "int16": (("int16", 32767, 0), ("int8", 127, 0)),
    "hybrid": (("float32", 3, 0), ("int8", 127, 0)),
}


@pytest.mark.parametrize("operand", [Const, Input])
@pytest.mark.parametrize("numbers", NUMBERS)
@pytest.mark.parametrize("name", PRODUCTS)
def test_deep_products(name, numbers, operand):
    input_shape, weight_shape, options = PRODUCTS[name]
    (dtype, value, zero_point), (weight_type, weight, _) = NUMBERS[numbers]
    total = DEPTH * (value - zero_point) * weight
    scales = ({}, {}) if dtype == "float32" else ({"scale": 1.0, "zero_point": zero_point}, {"scale": total / 100})
    operands = [
        Input(np.full(input_shape, value, dtype), **scales[0]),
        operand(np.full(weight_shape, weight, weight_type), scale=1.0),
    ]
    if name == "TRANSPOSE_CONV":
        operands = [[1, 1, 1, 3], *operands[::-1]]
    case = one_op(name, operands, Output(dtype, **scales[1]), **options)
    assert_everywhere(case, total if dtype == "float32" else 100)


@pytest.mark.parametrize("side", [23, 100, 181])
def test_int16_depthwise_windows(side):
    x = Input(np.full((1, side, side, 2), 32767, np.int16), scale=1.0)
    weights = Const(np.full((1, side, side, 2), 127, np.int8), scale=1.0)
    y = Output("int16", scale=side * side * 32767 * 127 / 100)
    assert_everywhere(one_op("DEPTHWISE_CONV_2D", [x, weights], y, **STRIDES), 100)


@pytest.mark.parametrize("depth", [32768, 32769])
@pytest.mark.parametrize("name", ["FULLY_CONNECTED", "BATCH_MATMUL"])
def test_int16_weights_around_the_longest_fast_sum(name, depth):
    x, weights = (Input(np.full((1, depth), 32767, np.int16), scale=1.0) for _ in range(2))
    options = {"adj_y": True} if name == "BATCH_MATMUL" else {}
    assert_everywhere(one_op(name, [x, weights], Output("int16", scale=depth * 32767**2 / 30000), **options), 30000)


@pytest.mark.parametrize(("dtype", "weight"), [("int4", 7), ("int4", -8), ("int8", -128), ("int2", -2)])
@pytest.mark.parametrize("block", [1 << 15, 1 << 17])
def test_large_blocks(dtype, weight, block):
    model = ModelBuilder()
    details = {"scales": model.constant(np.ones((4, 2), np.float16)), "zero_points": -1, "block_size": block}
    values = np.full((4, 2 * block), weight, np.int8)
    weights = model.constant(values, dtype, quantization={"details": ("BlockwiseQuantization", details)})
    y = model.op("FULLY_CONNECTED", [model.input((1, 2 * block)), weights], model.tensor())
    assert_everywhere(Case(model.build(y), [np.ones((1, 2 * block), np.float32)]), 2 * block * weight)


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"])
def test_general_convolutions_agree_with_the_fast_ones(name):
    """Zero points send hybrid weights down the path that deep products take."""
    rng = np.random.default_rng(0)
    x, bias = noise(rng, (2, 6, 7, 4)), Const(noise(rng, 8))
    shape, options = {
        "CONV_2D": ((8, 3, 2, 2), {"stride_w": 1, "stride_h": 2, "dilation_w_factor": 2}),
        "DEPTHWISE_CONV_2D": ((1, 3, 2, 8), {"stride_w": 2, "stride_h": 1, "dilation_h_factor": 2}),
        "TRANSPOSE_CONV": ((8, 3, 4, 4), {"stride_w": 2, "stride_h": 3}),
    }[name]
    values = noise(rng, shape, "int8")

    def result(weights):
        operands = [[2, 18, 14, 8], weights, x, bias] if name == "TRANSPOSE_CONV" else [x, weights, bias]
        return run(one_op(name, operands, padding="SAME", fused_activation_function="RELU6", **options))

    assert_close(result(Const(values, scale=0.01, zero_point=5)), result(Const(np.float32(values - 5.0) / 100)))
