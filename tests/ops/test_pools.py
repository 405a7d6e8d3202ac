"""The pools, MediaPipe's pools with indices, and LOCAL_RESPONSE_NORMALIZATION."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlite.builder import ModelBuilder
from support import Case, Input, Output, assert_close, check, noise, one_op, run
from support.images import pool
from support.strategies import activations, paddings, rngs

TYPES = ["float32", "int8", "uint8", "int16"]
POOLS = [*((name, dtype) for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D") for dtype in TYPES), ("L2_POOL_2D", "float32")]


@pytest.mark.parametrize(("name", "dtype"), POOLS)
@given(rng=rngs, channels=st.sampled_from([1, 3, 16, 21, 70]), padding=paddings, activation=activations)
def test_any_window(name, dtype, rng, channels, padding, activation):
    size, stride = rng.integers(1, 6, 2).tolist(), rng.integers(1, 4, 2).tolist()
    image = rng.integers(size if padding == "VALID" else 1, 16, 2)
    shape = (rng.integers(1, 3), *image, channels)
    options = {"padding": padding, "fused_activation_function": activation}
    check(pool(name, rng, shape, dtype, size, stride, **options))


@pytest.mark.parametrize(("name", "dtype"), POOLS)
@pytest.mark.parametrize(("shape", "size"), [((1, 33, 33, 160), (33, 33)), ((2, 64, 50, 48), (2, 2))])
def test_large_images(name, dtype, shape, size):
    check(pool(name, np.random.default_rng(0), shape, dtype, size, size, padding="VALID"))


def test_integer_averages_round_away_from_zero():
    values = np.int8([-2, -1, 1, 2, -1, 0, 0, 1]).reshape(1, 4, 2, 1)
    window = {"filter_height": 1, "filter_width": 2, "stride_h": 1, "stride_w": 2}
    case = one_op("AVERAGE_POOL_2D", [Input(values, scale=1)], Output("int8", scale=1), **window)
    assert run(case, "builtin")[0].ravel().tolist() == [-2, 2, -1, 1]


@pytest.mark.parametrize(("name", "expected"), [("AVERAGE_POOL_2D", [0, 1.5, 6]), ("MAX_POOL_2D", [0, 2, 6])])
def test_a_float16_pool_with_an_activation(name, expected):
    values = np.float16([-2, -1, 1, 2, 7, 9]).reshape(1, 3, 2, 1)
    window = {"filter_height": 1, "filter_width": 2, "stride_h": 1, "stride_w": 2}
    case = one_op(name, [values], "float16", fused_activation_function="RELU6", **window)
    for backend in ("builtin", "default"):
        assert run(case, backend)[0].ravel().tolist() == expected


def pool_options(size, stride, padding=1):
    return struct.pack("<10i", padding, stride[1], stride[0], size[1], size[0], 0, 0, 0, 0, 0)


@given(rng=rngs, size=st.tuples(st.integers(1, 3), st.integers(1, 3)))
def test_unpooling_puts_maxima_back(rng, size):
    batch, rows, columns, channels = rng.integers(1, 6, 4).tolist()
    windows = noise(rng, (batch, rows, size[0], columns, size[1], channels))
    image = windows.reshape(batch, rows * size[0], columns * size[1], channels)
    model, options = ModelBuilder(), pool_options(size, size)
    pooled = [model.tensor(), model.tensor()]
    model.op("MaxPoolingWithArgmax2D", [model.input(image.shape)], pooled, custom_options=options)
    unpooled = model.op("MaxUnpooling2D", pooled, [model.tensor()], custom_options=options)
    maxima = windows.max((2, 4), keepdims=True)
    indices = np.moveaxis(windows, 2, 3).reshape(batch, rows, columns, -1, channels).argmax(3)
    expected = [maxima[:, :, 0, :, 0], np.float32(indices + 0.1), (windows * (windows == maxima)).reshape(image.shape)]
    assert_close(run(Case(model.build(*pooled, *unpooled), [image])), expected)


def test_pooling_with_indices_skips_padding():
    image = -np.arange(1, 10, dtype="float32").reshape(1, 3, 3, 1)
    options = pool_options((3, 3), (2, 2))
    maxima, indices = run(one_op("MaxPoolingWithArgmax2D", [image], ["float32", "float32"], custom_options=options))
    assert maxima.ravel().tolist() == [-1, -2, -4, -5]
    assert indices.astype(int).ravel().tolist() == [4, 3, 1, 0]


def test_unpooling_names_a_bad_index():
    values = np.full((1, 1, 1, 1), 4, "float32")
    with pytest.raises(RuntimeError, match="index 4 lies outside a window of 2 by 2"):
        run(one_op("MaxUnpooling2D", [values, values], custom_options=pool_options((2, 2), (2, 2))))


@given(rng=rngs, channels=st.integers(1, 70), radius=st.integers(0, 9), beta=st.sampled_from([0.5, 0.75, 1.0, 1.7]))
def test_local_response_normalization(rng, channels, radius, beta):
    options = {"radius": radius, "bias": rng.uniform(0.1, 2), "alpha": rng.uniform(0, 2), "beta": beta}
    check(one_op("LOCAL_RESPONSE_NORMALIZATION", [noise(rng, (2, 3, 4, channels))], **options))


@pytest.mark.parametrize(("channels", "radius"), [(1, 0), (3, 5), (17, 2), (1100, 3)])
def test_local_response_normalization_of_many_pixels(channels, radius):
    values = noise(np.random.default_rng(0), (1, 3, 20_000 // channels, channels))
    check(one_op("LOCAL_RESPONSE_NORMALIZATION", [values], radius=radius, bias=1, alpha=0.5, beta=0.75))
