import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emulation.plugin import needs_denormals
from support import Const, Input, Output, assert_close, check, litert, noise, one_op, run
from support.strategies import quantization, rngs, shapes

QUANTIZED_TYPES = {
    "ABS": "int8 int16",
    "ELU": "int8",
    "EXP": "int8 int16",
    "GELU": "int8 uint8 int16",
    "HARD_SWISH": "int8 uint8",
    "LEAKY_RELU": "int8 uint8 int16",
    "LOG": "int8 int16",
    "LOGISTIC": "int8 uint8 int16",
    "RELU": "int8 uint8 int16",
    "RELU6": "int8 uint8 int16",
    "RELU_0_TO_1": "int8 uint8",
    "RELU_N1_TO_1": "int8 uint8",
    "RSQRT": "int8 int16",
    "SQRT": "int8 int16",
    "TANH": "int8 uint8 int16",
}
FLOAT_OPERATORS = [*QUANTIZED_TYPES, "CEIL", "COS", "FLOOR", "NEG", "ROUND", "SIGN", "SIN", "SQUARE"]
NOT_NEGATIVE = ("LOG", "RSQRT", "SQRT")
SPECIAL_VALUES = np.float32([np.nan, np.inf, -np.inf, 0, 1e30, -1e30, 1e-30, 0.5, 1.5, -2.5, 88.7, -87, 1e5, 2**23 + 1])

FORMULAS = {
    "CEIL": np.ceil,
    "COS": np.cos,
    "ELU": lambda x: np.where(x < 0, np.expm1(x), x),
    "EXP": np.exp,
    "FLOOR": np.floor,
    "GELU": lambda x: np.where(x == -np.inf, 0, x * np.vectorize(math.erfc)(-x / 2**0.5) / 2),
    "LOG": np.log,
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "RELU": lambda x: np.maximum(x, 0),
    "ROUND": np.round,
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "SIGN": np.sign,
    "SIN": np.sin,
    "TANH": np.tanh,
}


def options_for(name, rng):
    if name == "GELU":
        return {"approximate": bool(rng.integers(2))}
    return {"alpha": rng.uniform(-1, 2)} if name == "LEAKY_RELU" else {}


def every_value(dtype):
    limits = np.iinfo(dtype)
    return np.arange(limits.min, limits.max + 1).astype(dtype)


@pytest.mark.parametrize("name", FLOAT_OPERATORS)
@given(rngs, shapes(max_size=9))
def test_float(name, rng, shape):
    x = noise(rng, shape, low=0.01 if name in NOT_NEGATIVE else -8, high=8)
    check(one_op(name, [x], **options_for(name, rng)))


@pytest.mark.parametrize("name", FORMULAS)
def test_float_is_accurate_and_right_at_the_extremes(name):
    x = np.concatenate([SPECIAL_VALUES, np.linspace(-3, 12, 4001, dtype=np.float32)])
    with np.errstate(all="ignore"):
        expected = FORMULAS[name](x.astype(np.float64)).astype(np.float32)
    near_zeros = 2e-7 if name in ("SIN", "COS") else 0
    np.testing.assert_allclose(run(one_op(name, [x]), "builtin")[0], expected, rtol=1.5e-6, atol=near_zeros)


FLUSHED_ON_ARMV7 = {"ELU", "EXP", "GELU", "LOG", "LOGISTIC", "SIN", "TANH"}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=needs_denormals if name in FLUSHED_ON_ARMV7 else ()) for name in [*FORMULAS, "SQRT"]],
)
def test_denormals_are_kept_without_delegates(name):
    x = np.float32([1e-40, -1e-40, 1e-38, -95, -100])
    with np.errstate(all="ignore"):
        expected = FORMULAS.get(name, np.sqrt)(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(run(one_op(name, [x]), "builtin", num_threads=2)[0], expected, rtol=1e-5, atol=1e-44)


def test_delegates_see_the_sign_of_a_denormal():
    assert run(one_op("SIGN", [np.float32([1e-40, -1e-40, 0])]), "fused")[0].tolist() == [1, -1, 0]


@pytest.mark.parametrize("backend", ["builtin", "fused"])
@pytest.mark.parametrize("exponent", [0.5, -0.5, 2, 3])
def test_constant_powers_at_the_extremes(backend, exponent):
    x = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, -4, 4])
    with np.errstate(all="ignore"):
        expected = np.float_power(x, np.full(x.shape, exponent))
    np.testing.assert_array_equal(run(one_op("POW", [x, Const(np.float32(exponent))]), backend)[0], expected)


@pytest.mark.parametrize(("name", "dtype"), [(n, t) for n, types in QUANTIZED_TYPES.items() for t in types.split()])
def test_quantized_on_every_value(name, dtype):
    rng = np.random.default_rng(0)
    for span in (0.5, 8, 20) if dtype == "int16" else (0.5, 2, 4, 8, 20, 60):
        details = quantization(rng, dtype, span)
        result = quantization(rng, dtype, span if name != "EXP" else math.exp(span / 2))
        if name in ("LOGISTIC", "TANH"):
            lowest = np.iinfo(dtype).min
            bytes_ = {"LOGISTIC": (1 / 256, lowest), "TANH": (1 / 128, lowest + 128)}[name]
            result["scale"], result["zero_point"] = (2**-15, 0) if dtype == "int16" else bytes_
        if name == "EXP" and span > 20:
            continue
        x = every_value(dtype)
        x = x[x >= details["zero_point"]] if name in NOT_NEGATIVE else x
        check(one_op(name, [Input(x, **details)], Output(dtype, **result), **options_for(name, rng)))


@pytest.mark.parametrize("name", ["LOGISTIC", "TANH"])
@pytest.mark.parametrize("scale", [2**-12, 2**-11])
def test_int16_sigmoids_with_a_power_of_two(name, scale):
    check(one_op(name, [Input(every_value("int16"), scale=scale)], Output("int16", scale=2**-15)))


@pytest.mark.parametrize(
    ("name", "types"),
    [
        ("ABS", "int16 int32"),
        ("NEG", "int8 int16 int32 int64 float16"),
        ("SIGN", "int32 float64"),
        ("LOGICAL_NOT", "bool"),
        *[(name, "float16") for name in ("COS", "SIN", "FLOOR", "ROUND", "GELU", "LOGISTIC", "TANH")],
    ],
)
def test_other_types(name, types):
    for dtype in types.split():
        check(one_op(name, [noise(np.random.default_rng(0), (3, 67), dtype, -4, 4)], dtype))


@pytest.mark.parametrize("name", ["LOGISTIC", "TANH"])
@pytest.mark.parametrize(
    ("zero_point", "scale", "cause"), [(0, 2**-14, "needs the scale 1/32768"), (9, 2**-15, "needs zero points of 0")]
)
def test_int16_sigmoids_refuse_an_encoding_that_they_would_ignore(name, zero_point, scale, cause):
    x = Input(np.int16([0, 4096]), scale=2**-12, zero_point=zero_point)
    with pytest.raises(RuntimeError, match=cause):
        run(one_op(name, [x], Output("int16", scale=scale)))


@pytest.mark.parametrize("name", ["ELU", "EXP", "LOG", "LOGISTIC", "RSQRT", "SQRT", "TANH"])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_real_function_of_integers_needs_a_scale(name, dtype):
    with pytest.raises(RuntimeError, match="the input has 0 quantization scales"):
        run(one_op(name, [np.ones(3, dtype)], dtype))


def test_quantized_int16_negation_saturates():
    x = every_value("int16")
    expected = np.minimum(-x.astype("int32"), 32767).astype("int16")
    assert_close(run(one_op("NEG", [Input(x, scale=0.3)], Output("int16", scale=0.3))), [expected])


def test_quantized_negation_goes_by_real_values():
    """LiteRT negates the stored integers, whatever the zero points and scales."""
    x = Input(np.int8([-97, 3, 13]), scale=0.1, zero_point=3)
    assert_close(run(one_op("NEG", [x], Output("int8", scale=0.2, zero_point=-5))), [np.int8([45, -5, -10])])


@given(st.sampled_from(["TANH", "RELU"]), st.sampled_from([(0,), (2, 0, 3), (1, 150, 151, 3)]), rngs)
def test_empty_and_large(name, shape, rng):
    x = noise(rng, shape)
    assert_close(run(one_op(name, [x]), num_threads=2), [FORMULAS[name](x)])


@pytest.mark.parametrize("name", ["SQRT", "RSQRT"])
def test_root_of_a_negative_quantized_value(name):
    with pytest.raises(RuntimeError, match=rf"{name}.*must not be negative, but its element 1 is -1\.5"):
        run(one_op(name, [Input(np.int8([4, -3]), scale=0.5)], Output("int8", scale=0.5)))


def test_wrong_type():
    with pytest.raises(RuntimeError, match=r"SIN.*type int32; expected one of: float32"):
        run(one_op("SIN", [np.int32([1])], "int32"))


@pytest.mark.parametrize("ratio", [0.5, 0.3, 1, 2.5, 2**14, 2**15])
def test_int16_negation_goes_by_real_values(ratio):
    """LiteRT negates the stored integers, whatever the scales."""
    values = np.int16([-32767, *range(-30_000, 30_000, 601), 0, 1, 32767])
    ours = run(one_op("NEG", [Input(values, scale=ratio / 64)], Output("int16", scale=1 / 64)), "builtin")[0]
    np.testing.assert_allclose(ours, np.clip(-ratio * values.astype(float), -32768, 32767), rtol=0, atol=0.51)


def test_int16_negation_with_a_float_output():
    """The converter writes this. LiteRT makes the output int16 without a scale, which the next node reads as zeros."""
    case = one_op("NEG", [Input(np.int16([-32768, 0, 6]), scale=0.5)], "float32")
    assert_close(run(case), [np.float32([16384, 0, -3])])


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@given(rngs)
def test_hard_swish_of_bytes_is_litert_s_by_default(dtype, rng):
    values = np.arange(256, dtype="uint8").view(dtype)
    scales = rng.uniform(0.01, 0.1, 2)
    case = one_op("HARD_SWISH", [Input(values, scale=scales[0], zero_point=99)], Output(dtype, scale=scales[1]))
    assert_close(run(case, "fused"), litert(case, "AUTO"))
