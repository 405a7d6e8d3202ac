import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import Const, Output, check, noise, one_op, run
from support.products import transpose_conv
from support.strategies import activations, paddings, rngs

sizes = st.tuples(st.integers(1, 5), st.integers(1, 5))
strides = st.tuples(st.integers(1, 4), st.integers(1, 4))


@pytest.mark.parametrize("number_format", ["float32", "int8", "uint8", "int16", "int16 with int32 bias", "hybrid"])
@given(rngs, sizes, strides, paddings, activations, st.booleans(), st.booleans())
def test_transpose_conv(number_format, rng, size, stride, padding, activation, has_bias, constant):
    image = (rng.integers(1, 3), *rng.integers(1, 10, 2), rng.integers(1, 20))
    choices = {"padding": padding, "activation": activation, "has_bias": has_bias, "constant": constant}
    shortfall = rng.integers(0, 4, 2)
    check(
        transpose_conv(
            rng, number_format, image, rng.integers(1, 40), size, stride=stride, shortfall=shortfall, **choices
        )
    )


@pytest.mark.parametrize("number_format", ["float32", "int8", "uint8"])
def test_many_bands_and_threads(number_format):
    check(transpose_conv(np.random.default_rng(0), number_format, (1, 45, 30, 16), 24, (4, 3), stride=(2, 3)))


@pytest.mark.parametrize("number_format", ["float32", "int8", "uint8", "hybrid"])
@given(rngs, strides, paddings, activations, st.booleans(), st.booleans())
def test_few_channels_and_a_window_of_whole_strides(number_format, rng, stride, padding, activation, bias, per_channel):
    image = (rng.integers(1, 3), *rng.integers(1, 10, 2), rng.integers(1, 20))
    size, shortfall = rng.integers(1, 4, 2) * stride, rng.integers(0, 4, 2)
    choices = {"padding": padding, "activation": activation, "has_bias": bias, "per_channel": per_channel}
    check(
        transpose_conv(
            rng, number_format, image, rng.integers(1, 5), size, stride=stride, shortfall=shortfall, **choices
        )
    )


@pytest.mark.parametrize("number_format", ["float32", "int8", "uint8", "int16", "hybrid"])
@given(rngs, st.integers(1, 9), st.integers(1, 5), paddings, st.booleans())
def test_along_one_axis(number_format, rng, size, stride, padding, along_rows):
    length, size, stride, shortfall = (
        (value, other)[:: 1 if along_rows else -1]
        for value, other in ((rng.integers(1, 500), 1), (size, 1), (stride, 1), (rng.integers(5), 0))
    )
    image, choices = (rng.integers(1, 3), *length, rng.integers(1, 70)), {"padding": padding, "shortfall": shortfall}
    check(transpose_conv(rng, number_format, image, rng.integers(1, 100), size, stride=stride, **choices))


@pytest.mark.parametrize("shortfall", [(3, 0), (0, 3), (2, 2)])
def test_an_output_shorter_than_the_stride(shortfall):
    rng = np.random.default_rng(0)
    check(transpose_conv(rng, "float32", (1, 1, 1, 5), 20, (7, 7), stride=(4, 4), shortfall=shortfall))


def with_shape(shape):
    rng = np.random.default_rng(0)
    inputs = [shape, Const(noise(rng, (3, 3, 3, 2))), noise(rng, (1, 4, 4, 2))]
    return one_op("TRANSPOSE_CONV", inputs, stride_h=2, stride_w=2)


def test_output_shape_given_at_run_time():
    check(with_shape(np.int32([1, 8, 7, 3])))


def test_output_shape_with_other_channels():
    with pytest.raises(RuntimeError, match="axis 3 must be the filter's 3 output channels"):
        run(with_shape([1, 8, 8, 5]))


@given(rngs, st.integers(2, 3), st.booleans())
def test_mediapipe_operator(rng, stride, same):
    # LiteRT runs it only in XNNPACK, which takes the output's shape from the file.
    image = (1, *(stride * rng.integers(1, 4, 2)), rng.integers(1, 9))
    size, filters = stride * (1 if same else 2), rng.integers(1, 9)
    shape = (1, *(stride * (length - 1) + size for length in image[1:3]), filters)
    inputs = [noise(rng, image), Const(noise(rng, (filters, size, size, image[3]))), Const(noise(rng, filters))]
    options = struct.pack("<3i", 1 if same else 2, stride, stride)
    check(one_op("Convolution2DTransposeBias", inputs, Output(shape=shape), custom_options=options))
