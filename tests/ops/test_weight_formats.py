"""Weights in blocks of any shape, in unusual types, and under a `quant_spec`."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from hypothesis import given
from hypothesis import strategies as st

from fastlite.builder import ModelBuilder
from support import BACKENDS, Case, Const, Input, Output, assert_close, check, interpreter, noise, one_op, run
from support.strategies import rngs

RANGES = {
    "int2": (-2, 1),
    "int4": (-8, 7),
    "uint4": (0, 15),
    "int8": (-128, 127),
    "uint8": (0, 255),
    "int16": (-999, 999),
}
weight_types = st.sampled_from(list(RANGES))


def stored(rng, shape, dtype):
    return noise(rng, shape, dtype if dtype in ("uint8", "int16") else "int8", *RANGES[dtype])


def in_blocks(rng, model, shape, dtype):
    """A constant in random blocks, and its real values. Blocks may be ragged, and scales shared along an axis."""
    values = stored(rng, shape, dtype)
    block = [int(rng.choice([1, 1, 2, 3, 8, size, size + 5])) for size in shape]
    middle = (sum(RANGES[dtype]) + 1) // 2

    def grid():
        return [1 if rng.random() < 0.25 else -(-size // length) for size, length in zip(shape, block, strict=True)]

    def spread(table):
        indices = [
            np.arange(size) // length % count for size, length, count in zip(shape, block, table.shape, strict=True)
        ]
        return table.astype(np.float64)[np.ix_(*indices)]

    scales = np.asarray(
        2.0 ** rng.integers(-2, 1, grid()) / (RANGES[dtype][1] + 1 & -2), rng.choice(["float32", "float16"])
    )
    points = [
        None,
        np.full(grid(), middle, np.int32),
        np.full(grid(), middle - 0.5, np.float32),
        np.int16(middle + rng.integers(-1, 2, grid())),
        np.float32(middle + rng.integers(-8, 9, grid()) / 8),
    ][rng.integers(5)]
    details = {
        "scales": model.constant(scales),
        "zero_points": -1 if points is None else model.constant(points),
        "block_shape": block,
    }
    real = (values - (0 if points is None else spread(points))) * spread(scales)
    return model.constant(values, dtype, quantization={"details": ("BlockwiseQuantization", details)}), real


def whole_rows(rng, shape, dtype="float32"):
    """Rows that dynamic quantization keeps exactly, whichever its rule."""
    values = rng.integers(-1, 2, shape)
    values[..., 0] = 1
    return np.asarray(np.abs(values), dtype)


@given(rngs, weight_types, st.booleans())
def test_fully_connected_gives_litert_s_answers(rng, dtype, asymmetric):
    model, x = ModelBuilder(), noise(rng, (3, 40))
    operands = [model.input(x.shape), in_blocks(rng, model, (9, 40), dtype)[0], model.constant(noise(rng, 9))]
    options = {"asymmetric_quantize_inputs": asymmetric, "fused_activation_function": "RELU6"}
    check(
        Case(model.build(model.op("FULLY_CONNECTED", operands, model.tensor(), **options)), [x]), backends=["builtin"]
    )


@given(rngs, weight_types, st.sampled_from(["float32", "float16"]))
def test_fully_connected_on_every_back_end(rng, dtype, input_type):
    model, x = ModelBuilder(), whole_rows(rng, (3, 40), input_type)
    weights, real = in_blocks(rng, model, (9, 40), dtype)
    y = model.op("FULLY_CONNECTED", [model.input(x.shape, input_type), weights], model.tensor((), input_type))
    for backend in BACKENDS:
        assert_close(run(Case(model.build(y), [x]), backend), [(x @ real.T).astype(input_type)])


@given(rngs, weight_types)
def test_int8_inputs_give_litert_s_integers(rng, dtype):
    model, x = ModelBuilder(), noise(rng, (3, 40), "int8")
    operands = [
        model.input(x.shape, "int8", scale=0.01, zero_point=-7),
        in_blocks(rng, model, (9, 40), dtype)[0],
        model.constant(noise(rng, 9, "int32"), scale=0.013),
    ]
    y = model.op("FULLY_CONNECTED", operands, model.tensor((), "int8", scale=0.051, zero_point=3))
    case = Case(model.build(y), [x])
    assert_close(run(case), check(case, backends=["builtin"]))


@given(rngs, weight_types, st.booleans(), st.booleans(), st.sampled_from(["float32", "float16", "int8"]))
def test_batch_matmul(rng, dtype, adj_x, adj_y, input_type):
    model, x = ModelBuilder(), whole_rows(rng, (2, 1, 4, 12), input_type)
    weights, real = in_blocks(rng, model, (3, 5, 12) if adj_y else (3, 12, 5), dtype)
    exact = x @ (real.swapaxes(1, 2) if adj_y else real)
    x = x.swapaxes(2, 3) if adj_x else x
    scales = ({"scale": 1.0}, {"scale": 0.25}) if input_type == "int8" else ({}, {})
    operands = [model.input(x.shape, input_type, **scales[0]), weights]
    y = model.op("BATCH_MATMUL", operands, model.tensor((), input_type, **scales[1]), adj_x=adj_x, adj_y=adj_y)
    expected = np.clip(np.round(exact * 4), -128, 127) if input_type == "int8" else exact
    assert_close(run(Case(model.build(y), [x])), [expected.astype(input_type)], steps=1)


@given(rngs, weight_types, st.sampled_from(["float32", "float16"]))
def test_lookup_and_dequantize(rng, dtype, output_type):
    model, ids = ModelBuilder(), np.int32([6, 0, 3])
    table, real = in_blocks(rng, model, (7, 3, 11), dtype)
    rows = model.op("EMBEDDING_LOOKUP", [model.input((3,), "int32"), table], model.tensor((), output_type))
    whole = model.op("DEQUANTIZE", [table], model.tensor((), output_type))
    assert_close(run(Case(model.build(rows, whole), [ids])), [real[ids].astype(output_type), real.astype(output_type)])


@pytest.mark.parametrize("dtype", RANGES)
@pytest.mark.parametrize("input_type", ["float32", "float16"])
@pytest.mark.parametrize("name", ["FULLY_CONNECTED", "BATCH_MATMUL", "EMBEDDING_LOOKUP"])
def test_a_scale_and_a_zero_point_for_each_channel(name, input_type, dtype):
    rng = np.random.default_rng(0)
    values, scales = stored(rng, (6, 20), dtype), rng.uniform(0.5, 1, 6) / RANGES[dtype][1]
    for points in ([0, 1, 1, 0, 1, 1], [0] * 6)[: 1 if dtype == "uint8" else 2]:
        real = (values - np.int32(points)[:, None]) * scales[:, None]
        x = np.int32([5, 1]) if name == "EMBEDDING_LOOKUP" else whole_rows(rng, (3, 20), input_type)
        options = {"adj_y": True} if name == "BATCH_MATMUL" else {}
        case = one_op(name, [x, Const(values, dtype=dtype, scale=scales, zero_point=points)], input_type, **options)
        assert_close(run(case), [(real[x] if name == "EMBEDDING_LOOKUP" else x @ real.T).astype(input_type)])


def test_zero_points_between_integers_are_shown():
    model = ModelBuilder()
    details = {"scales": model.constant([[1.0]]), "zero_points": model.constant([[-0.5]]), "block_shape": [1, 2]}
    weights = model.constant([[-2, 1]], "int2", quantization={"details": ("BlockwiseQuantization", details)})
    content = model.build(model.op("DEQUANTIZE", [weights], model.tensor()))
    assert run(Case(content, []))[0].tolist() == [[-1.5, 1.5]]
    assert interpreter(content).get_tensor_details()[weights]["quantization_parameters"]["zero_points"] == [-0.5]


def with_spec(rng, x, dtype="int2", **spec):
    weights = Const(stored(rng, (7, x.shape[-1]), "int2"), dtype=dtype, scale=rng.uniform(0.1, 1, 7))
    options = {"quant_spec": bytes(flexbuffers.Dumps(spec)), "fused_activation_function": "RELU"}
    return one_op("FULLY_CONNECTED", [x, weights, Const(noise(rng, 7) * np.abs(x).min())], **options)


@given(rngs, st.sampled_from(["cint2", "int2"]), st.sampled_from([0, 0.5, 1.5, 4.0]), st.integers(-30, 30))
def test_quantization_specs(rng, weights, dilation, exponent):
    x = np.float32(rng.integers(-40, 41, (5, 96)) * 2.0**exponent * rng.choice([1, 0.37]))
    x[0, :32] = 0
    check(with_spec(rng, x, spec=f"{weights}_fp32_int4_e8m0_drq", act_dilation=dilation))


@pytest.mark.parametrize(
    ("depth", "details", "cause"),
    [
        (32, {"spec": "a_future_spec"}, 'quant_spec "a_future_spec" is not supported'),
        (32, {}, 'no "spec" in its quant_spec'),
        (32, {"spec": "int2_fp32_int4_e8m0_drq"}, 'no "act_dilation"'),
        (32, {"spec": "int2_fp32_int4_e8m0_drq", "act_dilation": -1.0}, "act_dilation -1"),
        (32, {"spec": "int2_fp32_int4_e8m0_drq", "act_dilation": 1.0, "dtype": "int4"}, "expected int2"),
        (40, {"spec": "int2_fp32_int4_e8m0_drq", "act_dilation": 1.0}, "multiple of 32"),
    ],
)
def test_other_specs_are_refused_by_name(depth, details, cause):
    with pytest.raises(RuntimeError, match=cause):
        run(with_spec(np.random.default_rng(0), np.ones((1, depth), np.float32), **details))


def test_a_custom_scheme_is_refused_by_builtin_operators():
    quantization = {"scale": [1.0], "zero_point": [0], "details": ("CustomQuantization", {"custom": b"log"})}
    with pytest.raises(RuntimeError, match="has CustomQuantization"):
        run(one_op("DEQUANTIZE", [Input(np.int8([1]), quantization=quantization)], Output()))
