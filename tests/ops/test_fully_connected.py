import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlite
from fastlite.builder import ModelBuilder
from support import Case, Const, Input, Output, assert_close, check, noise, one_op, run
from support.invocation import outputs_of
from support.products import fully_connected
from support.strategies import activations, rngs, shapes
from support.weighted import FORMATS


@pytest.mark.parametrize("number_format", FORMATS)
@given(rngs, shapes(0, 3), activations, st.lists(st.booleans(), min_size=5, max_size=5))
def test_fully_connected(number_format, rng, rows, activation, flags):
    names = ("has_bias", "per_channel", "constant", "keep_num_dims", "asymmetric_quantize_inputs")
    choices = dict(zip(names, flags, strict=True)) | {"fused_activation_function": activation}
    check(fully_connected(rng, number_format, (*rows, rng.integers(1, 80)), rng.integers(1, 80), **choices))


@pytest.mark.parametrize("number_format", ["float32", "int8", "uint8", "int16", "hybrid"])
@pytest.mark.parametrize(("rows", "depth", "units"), [(1, 1500, 1001), (130, 200, 130), (900, 64, 3)])
def test_large(number_format, rows, depth, units):
    check(fully_connected(np.random.default_rng(0), number_format, (rows, depth), units))


@pytest.mark.parametrize("number_format", ["int8", "uint8", "int16", "int16 weights"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_rounding_is_exact_over_many_values(number_format, per_channel):
    for seed in range(4):
        case = fully_connected(np.random.default_rng(seed), number_format, (8192, 8), 32, per_channel=per_channel)
        check(case, backends=["reference"], resolvers=["BUILTIN_REF"])


@pytest.mark.parametrize(("dtype", "output"), [("int8", "int8"), ("uint8", "int16")])
def test_weights_with_a_zero_point(dtype, output):
    rng = np.random.default_rng(0)
    values = Input(noise(rng, (9, 37), dtype), scale=0.01, zero_point=9)
    weights = Const(noise(rng, (21, 37), dtype), scale=0.002, zero_point=101)
    result = Output(output, scale=30 / np.iinfo(output).max)
    bias = Const(noise(rng, 21, "int32"), scale=2e-5)
    check(one_op("FULLY_CONNECTED", [values, weights, bias], result), resolvers=["BUILTIN_REF"])


@given(rngs, st.sampled_from([32, 64]), st.integers(1, 60), st.booleans())
def test_blockwise_weights(rng, block, rows, asymmetric):
    blocks, units = rng.integers(1, 5), 4 * rng.integers(1, 20)
    model = ModelBuilder()
    values = noise(rng, (rows, blocks * block))
    scales = model.constant(noise(rng, (units, blocks), "float16", 0.01, 0.05))
    details = ("BlockwiseQuantization", {"scales": scales, "zero_points": -1, "block_size": block})
    weights = model.constant(
        noise(rng, (units, blocks * block), "int8", -8, 7), "int4", quantization={"details": details}
    )
    inputs = [model.input(values.shape), weights, model.constant(noise(rng, units))]
    result = model.op("FULLY_CONNECTED", inputs, model.tensor(), asymmetric_quantize_inputs=asymmetric)
    # The reference kernel cannot run it.
    check(Case(model.build(result), [values]), resolvers=["BUILTIN_WITHOUT_DEFAULT_DELEGATES", "AUTO"])


@pytest.mark.parametrize("number_format", ["hybrid int4", "hybrid int2", "int4", "int2"])
@pytest.mark.parametrize(("rows", "depth", "units"), [(1, 1024, 301), (55, 1040, 260), (9, 8200, 33), (2, 1001, 299)])
@pytest.mark.parametrize("per_channel", [False, True])
def test_many_narrow_weights(number_format, rows, depth, units, per_channel):
    choices = {"per_channel": per_channel, "asymmetric_quantize_inputs": per_channel}
    check(fully_connected(np.random.default_rng(0), number_format, (rows, depth), units, **choices))


@given(rngs, st.sampled_from([2, 4, 8]), st.sampled_from([1, 6, 8, 16, 35]), st.sampled_from(["float16", "float32"]))
def test_any_blocks_against_numpy(rng, bits, block, scale_type):
    rows, blocks, units = rng.integers((1, 2, 1), (9, 5, 80))
    # Rows of these are quantized exactly.
    values = np.float32(rng.integers(-127, 128, (rows, blocks * block)))
    values[:, :2] = -128, 127
    stored = noise(rng, (units, blocks * block), "int8", -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    scales = np.asarray(rng.integers(1, rng.choice([256, 2048]), (units, blocks)) / 4096, scale_type)
    model = ModelBuilder()
    details = ("BlockwiseQuantization", {"scales": model.constant(scales), "zero_points": -1, "block_size": block})
    inputs = [model.input(values.shape), model.constant(stored, f"int{bits}", quantization={"details": details})]
    case = Case(
        model.build(model.op("FULLY_CONNECTED", inputs, model.tensor(), asymmetric_quantize_inputs=True)), [values]
    )
    exact = np.float64(values) @ (stored * np.float64(scales).repeat(block, 1)).T
    assert_close(run(case, "builtin"), [np.float32(exact)])


@pytest.mark.parametrize("rows", [1, 4])
def test_shuffled_weights(rows):
    rng = np.random.default_rng(rows)
    model = ModelBuilder()
    values = noise(rng, (rows, 48), "uint8")
    inputs = [
        model.input(values.shape, "uint8", scale=1 / 128, zero_point=128),
        model.constant(noise(rng, (12, 48), "uint8", 0, 127), scale=1 / 300, zero_point=128),
        model.constant(noise(rng, 12, "int32"), scale=1 / 128 / 300),
    ]
    outputs = [model.tensor((rows, 12), "int16", scale=1 / 4096), model.tensor(values.shape, "uint8", scale=1)]
    model.op("FULLY_CONNECTED", inputs, outputs, weights_format="SHUFFLED4x16INT8")
    check(Case(model.build(outputs[0]), [values]), resolvers=["BUILTIN_REF"])


@pytest.mark.parametrize("name", ["FULLY_CONNECTED", "BATCH_MATMUL"])
@pytest.mark.parametrize("operand", [Const, Input])
def test_float16(name, operand):
    rng = np.random.default_rng(0)
    values, weights = noise(rng, (5, 20), "float16"), noise(rng, (20, 20), "float16")
    exact = np.float64(values) @ (weights.T if name == "FULLY_CONNECTED" else weights)
    assert_close(run(one_op(name, [values, operand(weights)], "float16")), [np.float16(exact)])


def test_fused_gelu():
    values = np.linspace(-9, 9, 4096, dtype=np.float32).reshape(-1, 16)
    model = ModelBuilder()
    copied = model.op(
        "FULLY_CONNECTED", [model.input(values.shape), model.constant(np.eye(16, dtype=np.float32))], model.tensor()
    )
    ours = run(Case(model.build(model.op("GELU", [copied], model.tensor())), [values]), "fused")[0]
    exact = np.vectorize(lambda x: x * math.erfc(-x / math.sqrt(2)) / 2)(np.float64(values))
    np.testing.assert_allclose(ours, exact, rtol=1e-6, atol=1e-7)


def test_no_depth_leaves_the_bias():
    case = one_op("FULLY_CONNECTED", [np.ones((2, 0), np.float32), np.ones((3, 0), np.float32), [1.0, 2.0, 3.0]])
    assert run(case)[0].tolist() == [[1, 2, 3]] * 2


def test_rows_that_do_not_divide():
    with pytest.raises(RuntimeError, match="does not divide into rows of 4"):
        run(one_op("FULLY_CONNECTED", [np.ones((2, 3), np.float32), np.ones((5, 4), np.float32)]))


@pytest.mark.parametrize("depth", [16, 33, 200])
def test_bfloat16_keeps_two_digits(depth):
    case = fully_connected(np.random.default_rng(0), "float32", (19, depth), 45)
    rounding = fastlite.Interpreter(
        model_content=case.model, experimental_delegates=[fastlite.FusedDelegate(precision="bf16")]
    )
    ours, exact = outputs_of(rounding, case.inputs)[0], run(case)[0]
    # Each of a product's factors keeps 8 bits.
    assert np.linalg.norm(ours - exact) <= 2**-8 * np.linalg.norm(exact)


@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_a_bad_value_stays_in_its_own_row(bad):
    rng = np.random.default_rng(0)
    values = noise(rng, (24, 193))
    values[5, 0] = bad
    finite = np.isfinite(run(one_op("FULLY_CONNECTED", [values, Const(noise(rng, (256, 193)))]))[0])
    assert (finite == (np.arange(24) != 5)[:, None]).all()


@given(rngs, st.integers(1, 3), st.integers(1, 17), activations, st.lists(st.booleans(), min_size=3, max_size=3))
def test_a_tiny_hybrid_layer(rng, rows, depth, activation, flags):
    choices = dict(zip(("has_bias", "per_channel", "asymmetric_quantize_inputs"), flags, strict=True))
    units = rng.integers(1, 16 // rows + 1)
    check(fully_connected(rng, "hybrid", (rows, depth), units, fused_activation_function=activation, **choices))
