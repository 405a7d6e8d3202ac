import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import Const, Input, Output, assert_close, check, noise, one_op, run
from support.products import conv
from support.strategies import activations, paddings, pairs, rngs

FORMATS = ["float32", "int8", "uint8", "int16", "int16 with int32 bias", "int4", "hybrid", "hybrid int4"]
STRIDES = {"stride_h": 1, "stride_w": 1}


@pytest.mark.parametrize("number_format", FORMATS)
@given(rngs, pairs(1, 5), pairs(1, 3), pairs(1, 3), paddings, activations, st.booleans(), st.booleans())
def test_conv(number_format, rng, size, stride, dilation, padding, activation, per_channel, constant):
    least = (np.subtract(size, 1) * dilation + 1) if padding == "VALID" else 1
    image = (rng.integers(1, 3), *(least + rng.integers(0, 9, 2)), rng.integers(1, 24))
    choices = {"padding": padding, "activation": activation, "per_channel": per_channel, "constant": constant}
    check(conv(rng, number_format, image, rng.integers(1, 70), size, stride=stride, dilation=dilation, **choices))


@pytest.mark.parametrize("number_format", ["float32", "int8", "uint8", "int16", "hybrid"])
@given(rngs, st.integers(2, 5), pairs(1, 3), pairs(1, 2))
def test_groups(number_format, rng, groups, size, stride):
    image = (rng.integers(1, 3), *rng.integers(1, 9, 2), groups * rng.integers(1, 10))
    check(conv(rng, number_format, image, groups * rng.integers(2, 20), size, stride=stride, groups=groups))


@pytest.mark.parametrize("number_format", ["float32", "int8", "uint8"])
@given(rngs, st.integers(1, 13), pairs(1, 9))
def test_few_output_channels(number_format, rng, filters, size):
    check(conv(rng, number_format, (1, *rng.integers(1, 20, 2), rng.integers(1, 40)), filters, size))


@pytest.mark.parametrize("number_format", ["float32", "int8", "uint8", "int16", "hybrid"])
@pytest.mark.parametrize(
    ("image", "filters", "size"),
    [
        ((1, 61, 47, 24), 40, (1, 1)),
        ((1, 1, 3000, 4), 9, (1, 31)),
        ((1, 70, 33, 3), 24, (3, 3)),
        ((1, 3, 3, 700), 512, (1, 1)),
    ],
)
def test_many_bands_and_threads(number_format, image, filters, size):
    check(conv(np.random.default_rng(0), number_format, image, filters, size), backends=["builtin", "fused"])


@given(rngs, pairs(1, 3), paddings, activations)
def test_tiled_winograd(rng, dilation, padding, activation):
    image = (rng.integers(1, 3), *rng.integers(7, 34, 2), rng.integers(20, 50))
    check(
        conv(
            rng,
            "float32",
            image,
            rng.integers(20, 50),
            (3, 3),
            dilation=dilation,
            padding=padding,
            activation=activation,
        )
    )


@given(rngs, st.integers(3, 13), st.integers(1, 3), paddings, activations)
def test_large_filters(rng, rows, stride, padding, activation):
    image = (rng.integers(1, 3), rng.integers(24, 40), rng.integers(64, 80), rng.integers(3, 9))
    size = (rows, rng.integers(9, 14))
    check(
        conv(
            rng, "float32", image, rng.integers(8, 20), size, stride=(1, stride), padding=padding, activation=activation
        )
    )


@pytest.mark.parametrize("number_format", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_rounding_is_exact_over_many_values(number_format, per_channel):
    for seed in range(4):
        case = conv(np.random.default_rng(seed), number_format, (1, 128, 128, 8), 32, (1, 1), per_channel=per_channel)
        check(case, backends=["reference"], resolvers=["BUILTIN_REF"])


def test_extreme_bytes_do_not_saturate():
    values = Input(np.full((1, 2, 2, 64), 127, np.int8), scale=1, zero_point=-128)
    weights = Const(np.repeat(np.int8([127, -127]), 64).reshape(2, 1, 1, 64), scale=1)
    case = one_op(
        "CONV_2D", [values, weights, Const(np.int32([0, 0]), scale=1)], Output("int8", scale=255 * 127), **STRIDES
    )
    assert (check(case)[0] == [64, -64]).all()


def test_an_infinity_stays_in_its_own_pixel():
    values = noise(np.random.default_rng(0), (1, 5, 5, 35))
    values[0, 2, 2] = np.inf
    case = one_op("CONV_2D", [values, Const(np.ones((3, 1, 1, 35), np.float32)), None], **STRIDES)
    assert np.argwhere(~np.isfinite(run(case)[0]).all(axis=3)).tolist() == [[0, 2, 2]]


def test_half_precision_weights():
    rng = np.random.default_rng(0)
    values, weights, bias = noise(rng, (1, 6, 6, 5)), noise(rng, (7, 3, 3, 5), "float16"), noise(rng, 7, "float16")
    widened = one_op("CONV_2D", [values, Const(np.float32(weights)), Const(np.float32(bias))], **STRIDES)
    assert_close(run(one_op("CONV_2D", [values, Const(weights), Const(bias)], **STRIDES)), check(widened))


@pytest.mark.parametrize("image", [(0, 4, 4, 3), (1, 0, 4, 3)])
def test_empty_image(image):
    assert run(conv(np.random.default_rng(0), "float32", image, 5, (3, 3)))[0].shape == (*image[:3], 5)


@pytest.mark.parametrize(
    ("weights", "bias", "message"),
    [
        (np.ones((4, 1, 1, 4), np.float32), None, "6 channels, which is not a multiple of the filter's 4"),
        (np.ones((4, 1, 1, 2), np.float32), None, "4 output channels cannot form 3 groups"),
        (np.ones((4, 1, 6), np.float32), None, "expected rank 4"),
        (np.ones((4, 1, 1, 6), np.int32), None, "has type int32"),
        (np.ones((4, 1, 1, 6), np.int8), None, "0 quantization scales"),
        (np.ones((4, 1, 1, 6), np.float32), np.ones(3, np.float32), "expected 4 elements"),
    ],
)
def test_bad_operands(weights, bias, message):
    with pytest.raises(RuntimeError, match=message):
        run(one_op("CONV_2D", [np.ones((1, 2, 2, 6), np.float32), weights, bias], **STRIDES))


@given(rngs, st.integers(1, 40), st.integers(1, 150), st.sampled_from([1, 3]), st.integers(0, 255), st.integers(0, 4))
def test_uint8_weights_that_cluster_around_their_zero_point(rng, depth, filters, size, zero_point, outliers):
    """As trained ones do: all but a few are within a signed byte of it."""
    weights = np.clip(rng.normal(zero_point, 20, (filters, size, size, depth)), 0, 255).astype("uint8")
    weights.flat[rng.integers(0, weights.size, outliers)] = 255 if zero_point < 128 else 0
    inputs = [
        Input(noise(rng, (1, 7, 9, depth), "uint8"), scale=0.02, zero_point=100),
        Const(weights, scale=0.01, zero_point=zero_point),
        Const(noise(rng, filters, "int32"), scale=0.0002),
    ]
    output = Output("uint8", scale=0.01 * size * depth**0.5, zero_point=128)
    check(one_op("CONV_2D", inputs, output, stride_h=1, stride_w=1))
