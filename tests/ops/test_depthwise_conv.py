"""DEPTHWISE_CONV_2D in every type, through each of its kernels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emulation.plugin import needs_posix_oracle
from support import Const, Input, Output, assert_close, check, interpreter, noise, one_op, run
from support.products import depthwise
from support.strategies import activations, paddings, pairs, rngs

FORMATS = ["float32", "hybrid", "int8", "int4", "uint8", "int16"]
# Around the widths of vectors, of their halves and quarters, and of a slice.
channel_counts = st.sampled_from([1, 3, 8, 16, 17, 24, 32, 40, 64, 72, 96, 130, 200])


def extents(size, dilation):
    return [(taps - 1) * gap + 1 for taps, gap in zip(size, dilation, strict=True)]


@pytest.mark.parametrize("kind", FORMATS)
@given(rng=rngs, size=pairs(1, 9), stride=pairs(1, 3), dilation=pairs(1, 3), slack=pairs(0, 20), data=st.data())
def test_any_window(kind, rng, size, stride, dilation, slack, data):
    padding = data.draw(paddings)
    smallest = extents(size, dilation) if padding == "VALID" else (1, 1)
    shape = (
        data.draw(st.integers(1, 2)),
        smallest[0] + slack[0],
        smallest[1] + slack[1],
        data.draw(st.integers(1, 20)),
    )
    options = {"padding": padding, "activation": data.draw(activations)}
    check(
        depthwise(
            rng, kind, shape, size, stride=stride, dilation=dilation, multiplier=data.draw(st.integers(1, 3)), **options
        )
    )


@pytest.mark.parametrize("kind", ["float32", "hybrid", "int8", "uint8"])
@pytest.mark.parametrize("taps", [3, 5, 7])
@given(rng=rngs, step=st.sampled_from([(1, 1), (2, 1), (1, 2), (1, 4)]), channels=channel_counts, padding=paddings)
def test_square_windows(kind, taps, rng, step, channels, padding):
    stride, dilation = step
    smallest = (taps - 1) * dilation + 1 if padding == "VALID" else 1
    shape = (1, *map(int, smallest + rng.integers(0, 36, 2)), channels)
    check(depthwise(rng, kind, shape, (taps, taps), stride=(stride,) * 2, dilation=(dilation,) * 2, padding=padding))


@pytest.mark.parametrize("kind", ["float32", "int8", "int16"])
@given(rng=rngs, taps=st.integers(2, 31), outputs=st.integers(1, 90), upright=st.booleans(), padding=paddings)
def test_sequences(kind, rng, taps, outputs, upright, padding):
    length = outputs + taps - 1
    shape, size = ((1, length, 1, 40), (taps, 1)) if upright else ((1, 1, length, 40), (1, taps))
    check(depthwise(rng, kind, shape, size, padding=padding))


@pytest.mark.parametrize("kind", ["hybrid", "int8", "uint8"])
@given(rng=rngs, size=st.tuples(st.integers(1, 17), st.integers(1, 3)), channels=st.integers(1, 210))
def test_one_window_over_the_whole_input(kind, rng, size, channels):
    check(depthwise(rng, kind, (2, *size, channels), size, padding="VALID"))


@pytest.mark.parametrize("kind", FORMATS)
def test_many_filters_of_one_channel(kind):
    check(depthwise(np.random.default_rng(0), kind, (2, 19, 20, 1), (10, 8), stride=(2, 2), multiplier=8))


@pytest.mark.parametrize("kind", ["int8", "uint8"])
@given(rng=rngs, channels=st.sampled_from([1, 3, 8, 12, 16, 24, 32, 48]), gap=st.integers(1, 2), padding=paddings)
def test_wide_images_of_few_channels(kind, rng, channels, gap, padding):
    shape = (1, rng.integers(10, 50), 400 // channels + rng.integers(5, 20), channels)
    check(depthwise(rng, kind, shape, (3, 3), dilation=(1, gap), padding=padding))


@pytest.mark.parametrize("zero_point", [0, 1, 127, 128, 129, 255])
@pytest.mark.parametrize("taps", [3, 5])
def test_weights_far_from_their_zero_point(zero_point, taps):
    rng = np.random.default_rng(taps)
    image = Input(noise(rng, (1, 9, 11, 80), "uint8"), scale=1, zero_point=120)
    weights = Const(noise(rng, (1, taps, taps, 80), "uint8"), scale=1, zero_point=zero_point)
    operands = [image, weights, Const(np.zeros(80, "int32"), scale=1)]
    check(one_op("DEPTHWISE_CONV_2D", operands, Output("uint8", scale=999, zero_point=128), stride_h=1, stride_w=1))


@pytest.mark.parametrize("kind", ["float32", "hybrid", "int8", "uint8", "int16"])
def test_weights_given_at_run_time(kind):
    check(depthwise(np.random.default_rng(0), kind, (2, 7, 12, 10), (3, 3), multiplier=2, constant=False))


@pytest.mark.parametrize("kind", ["float32", "int8"])
@pytest.mark.parametrize("size", [(3, 3), (5, 5), (2, 4)])
def test_images_wider_than_the_cache(kind, size):
    check(depthwise(np.random.default_rng(0), kind, (1, 6, 301, 210), size))


@pytest.mark.parametrize("scale", [3.0, 1e6])
def test_sums_far_beyond_the_output_range(scale):
    rng = np.random.default_rng(0)
    image = Input(noise(rng, (1, 6, 9, 16), "int8", 1, 127), scale=1)
    weights = Const(noise(rng, (1, 3, 3, 16), "int8", 1, 127), scale=scale)
    case = one_op("DEPTHWISE_CONV_2D", [image, weights], Output("int8", scale=0.01), stride_h=1, stride_w=1)
    assert (run(case, "fused")[0] == 127).all()


@needs_posix_oracle
def test_hybrid_ties_round_away_from_zero():
    image = np.float32([-100, 155, 0.5, 1.5, 2.5, -0.5, -1.5, 40.5]).reshape(1, 1, -1, 1)
    weights = Const(np.ones((1, 1, 1, 1), "int8"), scale=[1.0], axis=3)
    check(one_op("DEPTHWISE_CONV_2D", [image, weights, Const(np.float32([0]))], stride_h=1, stride_w=1))


def test_int16_sums_beyond_32_bits():
    image = Input(np.full((1, 25, 25, 1), -32768, "int16"), scale=1 / 32768)
    weights = Const(np.full((1, 25, 25, 1), -127, "int8"), scale=1 / 127)
    options = {"padding": "VALID", "stride_h": 1, "stride_w": 1, "depth_multiplier": 1}
    case = one_op("DEPTHWISE_CONV_2D", [image, weights], Output("int16", scale=1 / 16), **options)
    assert_close(run(case), [np.full((1, 1, 1, 1), 625 * 16, "int16")])


@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        (np.zeros((1, 3, 3, 6), "float32"), {}, "6 channels are not a multiple of the input's 4"),
        (np.zeros((2, 3, 3, 4), "float32"), {}, "first dimension must be 1"),
        (np.zeros((1, 3, 3, 4), "int16"), {}, "has type int16"),
        (np.zeros((1, 3, 3, 4), "float32"), {"stride_w": 0}, "stride 0"),
    ],
)
def test_bad_operands_are_named(weights, options, message):
    operands = [np.zeros((1, 5, 5, 4), "float32"), Const(weights)]
    case = one_op("DEPTHWISE_CONV_2D", operands, **{"stride_h": 1, "stride_w": 1} | options)
    with pytest.raises(RuntimeError, match=message):
        interpreter(case.model).allocate_tensors()
