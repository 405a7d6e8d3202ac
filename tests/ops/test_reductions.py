import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import Input, Output, assert_close, check, noise, one_op, run
from support.strategies import quantization, rngs, shapes

FORMULAS = {"MEAN": np.mean, "SUM": np.sum, "REDUCE_MAX": np.max, "REDUCE_MIN": np.min, "REDUCE_PROD": np.prod}
NARROW = ["int8", "uint8", "int16"]
depths = st.sampled_from([1, 2, 3, 4, 5, 16, 21, 33, 100, 300, 520])


def some_axes(rng, shape):
    """With repeats and negative ones, and sometimes none."""
    return np.int32(rng.integers(-len(shape), len(shape), rng.integers(len(shape) + 1)))


@pytest.mark.parametrize("name", FORMULAS)
@given(rngs, shapes(1, 5), st.sampled_from(["float32", "int32", "int64"]), st.booleans(), st.booleans())
def test_plain(name, rng, shape, dtype, keep_dims, constant_axes):
    axes = some_axes(rng, shape)
    axes = axes.tolist() if constant_axes and axes.size else axes
    check(one_op(name, [noise(rng, shape, dtype, -2, 2), axes], dtype, keep_dims=keep_dims))


@pytest.mark.parametrize("name", ["REDUCE_ANY", "REDUCE_ALL"])
@given(rngs, shapes(1, 4), st.booleans())
def test_logical(name, rng, shape, keep_dims):
    x = rng.random(shape) < (0.1 if name == "REDUCE_ANY" else 0.9)
    check(one_op(name, [x, some_axes(rng, shape)], "bool", keep_dims=keep_dims))


@pytest.mark.parametrize("name", ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"])
@given(rngs, shapes(1, 4, max_size=9), st.sampled_from(NARROW), st.booleans())
def test_quantized(name, rng, shape, dtype, keep_dims):
    details = quantization(rng, dtype)
    result = details if name.startswith("REDUCE") else quantization(rng, dtype, 8 if name == "SUM" else 1)
    inputs = [Input(noise(rng, shape, dtype), **details), some_axes(rng, shape).tolist() or [0]]
    check(one_op(name, inputs, Output(dtype, **result), keep_dims=keep_dims))


@given(rngs, shapes(1, 4, max_size=3), st.sampled_from(["int8", "int16"]))
def test_quantized_product(rng, shape, dtype):
    axes = some_axes(rng, shape).tolist()[:2] or [0]
    x = Input(noise(rng, shape, dtype), **quantization(rng, dtype))
    check(one_op("REDUCE_PROD", [x, axes], Output(dtype, **quantization(rng, dtype))))


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((1, 300, 301, 3), (1, 2)),
        ((2, 50, 50, 70), (1, 2)),
        ((512, 600), (0, 1)),
        ((401, 700), (0,)),
        ((1000, 131), (1,)),
        ((9, 70, 11, 33), (1, 3)),
    ],
)
@pytest.mark.parametrize("name", ["SUM", "REDUCE_MIN"])
def test_large_on_any_number_of_threads(name, shape, axes):
    x = noise(np.random.default_rng(0), shape)
    serial, threaded = (run(one_op(name, [x, list(axes)]), "builtin", num_threads=n) for n in (1, 2))
    assert_close(serial, [np.float32(FORMULAS[name](x.astype(np.float64), axes))])
    np.testing.assert_array_equal(serial, threaded)


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_empty_and_scalar(name, dtype):
    for x, axes in [(np.zeros((2, 0, 3), dtype), [1]), (np.zeros((2, 0, 3), dtype), [0]), (np.full((), 3, dtype), [0])]:
        check(one_op(name, [x, axes], dtype))


@pytest.mark.parametrize(("name", "formula"), [("ARG_MAX", np.argmax), ("ARG_MIN", np.argmin)])
@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int32", "bool"])
@given(rngs, shapes(0, 2, max_size=9), depths, st.sampled_from(["int32", "int64"]))
def test_index_of_the_first_extreme(name, formula, dtype, rng, leading, depth, index_type):
    x = noise(rng, (*leading, depth), "int8", -20, 20).astype(dtype)
    axis = int(rng.choice([-1, rng.integers(x.ndim)]))
    ours = check(one_op(name, [x, [axis]], index_type, output_type=index_type.upper()))
    np.testing.assert_array_equal(ours[0], formula(x, axis))


@pytest.mark.parametrize("name", ["SOFTMAX", "LOG_SOFTMAX"])
@given(rngs, shapes(0, 3), depths)
def test_softmax(name, rng, leading, depth):
    options = {"beta": rng.choice([1, 0.3, 2.5])} if name == "SOFTMAX" else {}
    check(one_op(name, [noise(rng, (*leading, depth), low=-20, high=20)], **options))


def test_softmax_of_long_rows():
    check(one_op("SOFTMAX", [noise(np.random.default_rng(0), (3, 5001), low=-9, high=9)], beta=1.0))


def test_softmax_with_masks():
    x = np.float32([[0, -np.inf, 0, -1e30], [-3e38] * 4, [1e30, 0, 0, 0]])
    assert_close(run(one_op("SOFTMAX", [x], beta=1.0)), [np.float32([[0.5, 0, 0.5, 0], [0.25] * 4, [1, 0, 0, 0]])])


@pytest.mark.parametrize(
    ("name", "dtype", "output"),
    [
        ("SOFTMAX", "int8", Output("int8", scale=2**-8, zero_point=-128)),
        ("SOFTMAX", "uint8", Output("uint8", scale=2**-8)),
        ("SOFTMAX", "int8", Output("int16", scale=2**-16, zero_point=-32768)),
        ("SOFTMAX", "int16", Output("int16", scale=2**-15)),
        ("LOG_SOFTMAX", "int8", Output("int8", scale=2**-4, zero_point=127)),
        ("LOG_SOFTMAX", "uint8", Output("uint8", scale=2**-4, zero_point=255)),
    ],
)
@given(rngs, depths, st.sampled_from([1, 8, 30, 200]))
def test_quantized_softmax(name, dtype, output, rng, depth, span):
    x = Input(noise(rng, (300 if depth < 9 else 9, depth), dtype), **quantization(rng, dtype, span))
    check(one_op(name, [x], output, **({"beta": rng.choice([1, 0.6])} if name == "SOFTMAX" else {})))


@pytest.mark.parametrize("depth", [600, 5000])
def test_quantized_softmax_of_many_equal_values(depth):
    """LiteRT's reference aborts once the sum of the powers reaches 512."""
    x = Input(np.zeros((1, depth), np.int8), scale=0.1)
    ours = run(one_op("SOFTMAX", [x], Output("int16", scale=2**-16, zero_point=-32768), beta=1.0), "reference")
    assert_close(ours, [np.full((1, depth), round(2**16 / depth) - 32768, np.int16)])


@given(rngs, shapes(0, 3), depths, st.sampled_from(["float32", "int8", "uint8"]))
def test_l2_normalization(rng, leading, depth, dtype):
    output = dtype if dtype == "float32" else Output(dtype, scale=1 / 128, zero_point=128 * (dtype == "uint8"))
    check(one_op("L2_NORMALIZATION", [Input(noise(rng, (*leading, depth), dtype), **quantization(rng, dtype))], output))


@given(rngs, shapes(1, 4, max_size=9), st.sampled_from(["float32", "int32", "int64"]), st.booleans(), st.booleans())
def test_cumsum(rng, shape, dtype, exclusive, reverse):
    axis = int(rng.integers(-len(shape), len(shape)))
    check(one_op("CUMSUM", [noise(rng, shape, dtype), axis], dtype, exclusive=exclusive, reverse=reverse))


@pytest.mark.parametrize(("name", "output"), [("MEAN", "float32"), ("ARG_MAX", "int32"), ("CUMSUM", "float32")])
def test_axis_out_of_range(name, output):
    with pytest.raises(RuntimeError, match=rf"{name}.*axis 2"):
        run(one_op(name, [np.ones((2, 3), np.float32), [2]], output))
