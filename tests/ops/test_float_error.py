"""Each output of a float product errs by at most 1e-5 of the summed magnitudes of its own terms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from fastlite import _core
from support import Const, interpreter, one_op, run
from support.invocation import outputs_of
from support.kernels import forced
from support.strategies import rngs

TILINGS = ["winograd/2x2", "winograd/4x4"]


def signs(rng, shape):
    return rng.choice([-1.0, 1.0], shape)


def alike_in_all_channels(make):
    return lambda rng, shape: np.broadcast_to(make(rng, (*shape[:3], 1)), shape).copy()


def normal(rng, shape):
    return rng.normal(size=shape)


def never_small(rng, shape):
    return signs(rng, shape) * rng.uniform(rng.uniform(0.05, 1), 1, shape)


def with_zeros(pattern):
    """Zeros in a random pattern, which is the same along the axes that `pattern` marks with 0."""

    def make(rng, shape):
        return normal(rng, shape) * (rng.random(np.where(pattern, shape, 1)) < rng.uniform(0.3, 0.95))

    return make


VALUES = [
    normal,
    never_small,
    lambda rng, shape: np.full(shape, rng.uniform(0.1, 3)),
    lambda rng, shape: rng.uniform(0, 1, shape),
    alike_in_all_channels(normal),
    alike_in_all_channels(never_small),
    *map(with_zeros, [(1, 1, 1, 1), (0, 1, 1, 0), (1, 1, 1, 0), (1, 0, 0, 1), (1, 0, 0, 0)]),
]


def some_channels(rng, x):
    return rng.random(x.shape[3]) < rng.choice([0.05, 0.5, 1])


def outliers(rng, x):
    for _ in range(4):
        value = rng.choice([10 ** rng.uniform(0.5, 4), -9999, 1e9, -3.4e38, np.inf, np.nan])
        x[0, rng.integers(x.shape[1]), rng.integers(x.shape[2]), some_channels(rng, x)] = value


def holes(rng, x):
    for _ in range(8):
        (top, left), (height, width) = rng.integers(0, x.shape[1:3]), rng.integers(2, 12, 2)
        depth = rng.choice([0, 10 ** rng.uniform(-4, -0.5)])
        x[:, top : top + height, left : left + width, some_channels(rng, x)] *= depth


def dots(rng, x):
    kept = np.full(x.shape[1:3], 10 ** rng.uniform(-5, -1))
    kept[:: rng.integers(1, 5), :: rng.integers(1, 5)] = 1
    x *= kept[..., None]


def uneven_pixels(rng, x):
    x *= np.exp(rng.normal(0, rng.uniform(0.5, 3), (*x.shape[:3], 1)))


def one_loud_channel(rng, x):
    x[..., 0] *= 10 ** rng.uniform(0.5, 7)


def hard_operands(rng, image, filters):
    x, weights = (VALUES[rng.integers(len(VALUES))](rng, shape) for shape in (image, filters))
    for spoil in (holes, dots, uneven_pixels, one_loud_channel, outliers):
        if rng.random() < 0.3:
            spoil(rng, x)
    if rng.random() < 0.3 and image[3] == filters[3]:
        units = 10 ** (rng.uniform(-1, 1, image[3]) * rng.choice([3.5, 7, 21]))
        x, weights = x * units, weights / units ** rng.integers(2)
    with np.errstate(over="ignore"):
        return x.astype("float32"), weights.astype("float32")


def windows(x, size, dilation=1):
    margins = [(length // 2 * dilation,) * 2 for length in size]
    extents = [(length - 1) * dilation + 1 for length in size]
    return sliding_window_view(np.pad(x, [(0, 0), *margins, (0, 0)]), extents, (1, 2))[..., ::dilation, ::dilation]


def convolve(x, weights, dilation=1):
    return np.einsum("nhwcij,oijc->nhwo", windows(x, weights.shape[1:3], dilation), weights, optimize=True)


def convolution(x, weights, bias=None, dilation=1):
    options = {"stride_h": 1, "stride_w": 1, "dilation_h_factor": dilation, "dilation_w_factor": dilation}
    return one_op("CONV_2D", [x, Const(weights), None if bias is None else Const(bias)], padding="SAME", **options)


def assert_within_rule(ours, product, x, weights, bias=0.0):
    x, weights = x.astype("float64"), weights.astype("float64")
    with np.errstate(invalid="ignore"):
        right, size = product(x, weights) + bias, product(np.abs(x), np.abs(weights)) + np.abs(bias)
        # Delegates flush the terms that are denormal.
        wrong = (size < 1e37) & ~(np.abs(ours - right) <= 1e-5 * size + 1e-34 * (size > 0))
    assert not wrong.any(), f"{wrong.sum()} outputs are wrong"
    assert not np.isfinite(ours[~np.isfinite(size)]).any()


@pytest.mark.parametrize("tiling", TILINGS)
@given(rngs, st.integers(1, 64), st.sampled_from([1, 2, 7, 20]), st.sampled_from([1, 1, 2, 3]), st.booleans())
def test_winograd(tiling, rng, depth, filters, dilation, has_bias):
    for _ in range(4):
        x, weights = hard_operands(rng, (rng.integers(2, 4), *rng.integers(3, 34, 2), depth), (filters, 3, 3, depth))
        bias = np.float32(normal(rng, filters) * 10 ** rng.uniform(-3, 1) * has_bias)
        _core.force_kernels([tiling])
        try:
            (ours,) = run(convolution(x, weights, bias, dilation), "fused")
        finally:
            _core.force_kernels([])
        assert_within_rule(ours, lambda a, b: convolve(a, b, dilation), x, weights, bias)


def kernels_that_run(case, backend):
    loaded = interpreter(case.model, backend)
    _core.take_kernels_run()
    outputs_of(loaded, case.inputs)
    return {name for name in _core.take_kernels_run() if name.startswith("winograd/")}


@pytest.mark.parametrize("tiling", TILINGS)
@pytest.mark.parametrize("spread", [1, 1e7])
def test_only_risky_tiles_take_the_plain_product(tiling, spread):
    rng, units = np.random.default_rng(0), np.geomspace(1, spread, 32)
    x, weights = np.float32(never_small(rng, (1, 21, 23, 32)) * units), np.float32(normal(rng, (32, 3, 3, 32)) / units)
    weights[5] = 0
    with forced(tiling):
        (before,) = run(convolution(x, weights), "fused")
        assert "winograd/plain" not in kernels_that_run(convolution(x, weights), "fused")
        x[0, 1, 1] = -9999
        assert kernels_that_run(convolution(x, weights), "fused") == {tiling, "winograd/plain"}
        (after,) = run(convolution(x, weights), "fused")
    assert_within_rule(after, convolve, x, weights)
    assert np.array_equal(before[:, 4:], after[:, 4:])


def test_sums_are_plain_without_delegates():
    rng = np.random.default_rng(0)
    case = convolution(np.float32(normal(rng, (1, 48, 48, 32))), np.float32(normal(rng, (32, 3, 3, 32))))
    assert kernels_that_run(case, "fused") & set(TILINGS)
    assert not kernels_that_run(case, "builtin")


@pytest.mark.parametrize("backend", ["builtin", "fused"])
@given(rngs, st.sampled_from([1, 3, 5, 9]), st.sampled_from([1, 3, 9]), st.integers(1, 12), st.integers(1, 20))
def test_convolution(backend, rng, rows, columns, depth, filters):
    x, weights = hard_operands(rng, (1, 30, 40, depth), (filters, rows, columns, depth))
    assert_within_rule(run(convolution(x, weights), backend)[0], convolve, x, weights)


@given(rngs, st.sampled_from([3, 5]), st.integers(1, 40))
def test_depthwise_convolution(rng, size, depth):
    def product(a, b):
        return np.einsum("nhwcij,ijc->nhwc", windows(a, (size, size)), b[0])

    x, weights = hard_operands(rng, (1, 17, 30, depth), (1, size, size, depth))
    options = {"stride_h": 1, "stride_w": 1, "padding": "SAME", "depth_multiplier": 1}
    case = one_op("DEPTHWISE_CONV_2D", [x, Const(weights), None], **options)
    assert_within_rule(run(case, "fused")[0], product, x, weights)


@given(rngs, st.sampled_from([2, 3, 4, 6]), st.integers(1, 40), st.integers(1, 20))
def test_transposed_convolution(rng, size, depth, filters):
    def product(a, b):
        sums = np.zeros((1, 26 + size, 26 + size, filters))
        for i, j in np.ndindex(size, size):
            sums[:, i : i + 28 : 2, j : j + 28 : 2] += a @ b[:, i, j].T
        return sums

    x, weights = hard_operands(rng, (1, 14, 14, depth), (filters, size, size, depth))
    operands = [[1, 26 + size, 26 + size, filters], Const(weights), x]
    case = one_op("TRANSPOSE_CONV", operands, stride_h=2, stride_w=2, padding="VALID")
    assert_within_rule(run(case, "fused")[0], product, x, weights)


@given(rngs, st.sampled_from([1, 3, 100]), st.integers(1, 256), st.integers(1, 130))
def test_fully_connected(rng, rows, depth, units):
    x, weights = hard_operands(rng, (1, 1, rows, depth), (units, 1, 1, depth))
    case = one_op("FULLY_CONNECTED", [x, Const(weights[:, 0, 0]), None], keep_num_dims=True)
    assert_within_rule(run(case, "fused")[0], convolve, x, weights)
