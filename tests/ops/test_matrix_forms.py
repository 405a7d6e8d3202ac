"""Each form in which a fully connected layer can hold its weights, forced, against float64 or exact integers."""

import numpy as np
import pytest

from fastlite import _core
from fastlite.builder import ModelBuilder
from support import Case, Const, Input, Output, noise, one_op, run
from support.kernels import forced, python_under

# Rows, depth and channels. They leave every remainder of a tile, a panel and a piece, and the last makes two bands.
SHAPES = [(1, 32, 19), (1, 160, 150), (2, 96, 64), (3, 64, 17), (5, 32, 70), (8, 224, 33), (13, 96, 129), (200, 32, 20)]


@pytest.fixture(params=SHAPES)
def shape(request):
    return request.param


def stored_weights(model, rng, shape, dtype, block=0, centred=True):
    """A constant of the model, and its real values."""
    if dtype == "float16":
        values = noise(rng, shape, dtype)
        return model.constant(values), np.float64(values)
    limit = 2 ** (int(dtype[3:]) - 1)
    values = noise(rng, shape, "int8", -limit, limit - 1)
    scales = np.float16(rng.integers(1, rng.choice([256, 2048]), (shape[0], shape[1] // (block or shape[1]))) / 4096)
    zero_points = noise(rng, (shape[0], 1), "int8", -3, 3) * (not centred)
    if block:
        details = {"scales": model.constant(scales), "zero_points": -1, "block_size": block}
        tensor = model.constant(values, dtype, quantization={"details": ("BlockwiseQuantization", details)})
    else:
        tensor = model.constant(values, dtype, scale=scales.ravel(), zero_point=zero_points.ravel())
    return tensor, (np.float64(values) - zero_points) * np.float64(scales).repeat(block or shape[1], 1)


def assert_exact_sums(form, case, values, weights, bias):
    with forced(form):
        (ours,) = run(case, "fused")
        np.testing.assert_array_equal(run(case, "fused", num_threads=2)[0], ours)
    values = np.float64(values)
    assert (np.abs(ours - (values @ weights.T + bias)) <= 1e-6 * (np.abs(values) @ np.abs(weights).T + 1)).all()


@pytest.mark.parametrize(("dtype", "block"), [("int2", 0), ("int4", 0), ("int4", 32), ("int2", 16), ("int8", 32)])
def test_hybrid_blocks(shape, dtype, block):
    rng, model, (rows, depth, channels) = np.random.default_rng(0), ModelBuilder(), shape
    # Rows that span the bytes are quantized without loss.
    values, bias = np.float32(noise(rng, (rows, depth), "int8")), noise(rng, channels)
    values[:, :2] = -128, 127
    tensor, weights = stored_weights(model, rng, (channels, depth), dtype, block)
    output = model.op("FULLY_CONNECTED", [model.input(values.shape), tensor, model.constant(bias)], model.tensor())
    assert_exact_sums("matrix/blocks", Case(model.build(output), [values]), values, weights, bias)


def assert_exact_extremes():
    """Some kernels sum narrow weights in 16 bits, which these fill."""
    for dtype, lowest in (("int4", -8), ("int2", -2)):
        values, weights = np.full((7, 176), 127, "float32"), np.full((40, 176), lowest, "int8")
        values[:, -1], weights[::2] = -128, -lowest - 1
        case = one_op(
            "FULLY_CONNECTED", [values, Const(weights, dtype=dtype, scale=1), None], asymmetric_quantize_inputs=True
        )
        assert_exact_sums("matrix/blocks", case, values, np.float64(weights), 0)


@pytest.mark.parametrize("isa", _core.available_isas())
def test_blocks_on_each_instruction_set(isa):
    script = """
from ops.test_matrix_forms import *
assert_exact_extremes()
test_integer_blocks((7, 176, 70))
for form in ("int2", 16), ("int4", 32), ("int4", 0), ("int8", 32):
    test_hybrid_blocks((7, 224, 70), *form)
"""
    reply = python_under(isa, script)
    assert reply.returncode == 0, reply.stderr.decode()


def test_integer_blocks(shape):
    rng, (rows, depth, channels) = np.random.default_rng(0), shape
    values, weights = noise(rng, (rows, depth), "int8"), noise(rng, (channels, depth), "int8", -8, 7)
    bias = noise(rng, channels, "int32")
    inputs = [Input(values, scale=1, zero_point=5), Const(weights, dtype="int4", scale=1), Const(bias, scale=1)]
    with forced("matrix/blocks"):
        (ours,) = run(one_op("FULLY_CONNECTED", inputs, Output("int8", scale=128)), "fused")
    sums = (np.int64(values) - 5) @ np.int64(weights).T + bias
    np.testing.assert_array_equal(ours, np.rint(sums / 128).clip(-128, 127))


@pytest.mark.parametrize(
    ("dtype", "block", "centred"),
    [("float16", 0, True), ("int8", 0, True), ("int8", 0, False), ("int4", 0, False), ("int4", 32, True)],
)
def test_weights_that_the_model_dequantizes(shape, dtype, block, centred):
    rng, model, (rows, depth, channels) = np.random.default_rng(0), ModelBuilder(), shape
    values, bias = noise(rng, (rows, depth)), noise(rng, channels)
    tensor, weights = stored_weights(model, rng, (channels, depth), dtype, block, centred)
    widened = model.op("DEQUANTIZE", [tensor], model.tensor((channels, depth)))
    output = model.op("FULLY_CONNECTED", [model.input(values.shape), widened, model.constant(bias)], model.tensor())
    assert_exact_sums("matrix/widened", Case(model.build(output), [values]), values, weights, bias)


def test_weights_that_are_inputs(shape):
    rng, (rows, depth, channels) = np.random.default_rng(0), shape
    inputs = [noise(rng, (rows, depth + 41)), noise(rng, (channels * 7, depth + 41)), noise(rng, channels * 7)]
    assert_exact_sums("matrix/unpacked", one_op("FULLY_CONNECTED", inputs), inputs[0], np.float64(inputs[1]), inputs[2])
