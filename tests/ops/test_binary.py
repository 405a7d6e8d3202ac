import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import BACKENDS, Const, Input, Output, assert_close, check, noise, one_op, run
from support.strategies import activations, quantization, rngs, shapes

COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
ARITHMETIC = ["ADD", "SUB", "MUL", "DIV"]
ALL_REALS = "float32 float16 float64 int8 uint8 int16 uint16 int32 uint32 int64 uint64"
PLAIN_TYPES = {
    "ADD": "float32 float16 int16 int32 int64",
    "SUB": "float32 int32 int64",
    "MUL": "float32 float16 int16 int32 uint32 int64 complex64",
    "DIV": "float32 int32",
    "MAXIMUM": "float32 float16 int8 uint8 int16 int32 int64",
    "MINIMUM": "float32 float16 int8 uint8 int16 int32 int64",
    "SQUARED_DIFFERENCE": "float32 int32",
    "POW": "float32 int32",
    "FLOOR_DIV": "float32 int8 int16 int32",
    "FLOOR_MOD": "float32 int8 int16 int32 int64",
    "LOGICAL_AND": "bool",
    "LOGICAL_OR": "bool",
    "BITWISE_XOR": "int8 uint8 int16 uint16 int32 uint32",
    "RIGHT_SHIFT": "int8 uint8 int16 uint16 int32 uint32",
    **dict.fromkeys(COMPARISONS, "float32 float16 int16 int32 int64"),
    "NOT_EQUAL": "float32 int32 int64",
}
SAME_SHAPE_TYPES = {
    "ATAN2": "float32 float16 float64",
    "PRELU": "float32",
    "STABLEHLO_ADD": ALL_REALS + " bool",
    "STABLEHLO_MULTIPLY": ALL_REALS + " bool",
    "STABLEHLO_MAXIMUM": ALL_REALS + " bool",
    "STABLEHLO_MINIMUM": ALL_REALS + " bool",
    "STABLEHLO_AND": "int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool",
    "STABLEHLO_SHIFT_LEFT": "int8 int16 int32",
}
QUANTIZED_TYPES = {
    **dict.fromkeys([*ARITHMETIC, "PRELU"], "int8 uint8 int16"),
    "SQUARED_DIFFERENCE": "int8",
    **dict.fromkeys(COMPARISONS, "int8 uint8"),
}


def pairs(table):
    return [(name, dtype) for name, types in table.items() for dtype in types.split()]


def narrowed(rng, shape):
    """A shape that broadcasts to the given one."""
    return tuple(size if rng.random() < 0.6 else 1 for size in shape[rng.integers(len(shape) + 1) * rng.integers(2) :])


def operands(name, rng, dtype, first, second):
    a, b = noise(rng, first, dtype), noise(rng, second, dtype)
    if name in COMPARISONS:
        a, b = (noise(rng, shape, "int8", -2, 2).astype(dtype) for shape in (first, second))
    if name in ("DIV", "FLOOR_DIV", "FLOOR_MOD"):
        b = np.where(np.abs(b) < 0.1, 3, b).astype(dtype)
    if name == "POW":
        a, b = noise(rng, first, dtype, 1, 6), noise(rng, second, dtype, 0, 5)
    if "SHIFT" in name:
        b = noise(rng, second, dtype, 0, 8 * b.itemsize + (3 if name == "RIGHT_SHIFT" else -1))
    return a, b


@pytest.mark.parametrize(("name", "dtype"), pairs(PLAIN_TYPES))
def test_plain(name, dtype):
    rng = np.random.default_rng(0)
    for shape in [(), (131,), (2, 3, 19), (2, 5, 4, 3)]:
        activation = rng.choice(["NONE", "RELU", "RELU6"]) if dtype in ("float32", "int32", "int64") else "NONE"
        options = {"fused_activation_function": str(activation)} if name in ARITHMETIC else {}
        a, b = operands(name, rng, dtype, narrowed(rng, shape), shape)
        check(one_op(name, [a, b], "bool" if name in COMPARISONS else dtype, **options))


@pytest.mark.parametrize(("name", "dtype"), pairs(SAME_SHAPE_TYPES))
def test_same_shapes(name, dtype):
    check(one_op(name, operands(name, np.random.default_rng(0), dtype, (3, 45), (3, 45)), dtype))


@pytest.mark.parametrize(("name", "dtype"), pairs(QUANTIZED_TYPES))
@given(rngs, activations, st.sampled_from([Input, Const]))
def test_quantized(name, dtype, rng, activation, kind):
    shape = (2, 5, 7, 9)
    first, second, result = (quantization(rng, dtype, 2 ** rng.uniform(0, 3)) for _ in range(3))
    a, b = noise(rng, shape, dtype), noise(rng, narrowed(rng, shape), dtype)
    if name == "PRELU" and dtype == "int16":
        b, second = b.astype("int8"), quantization(rng, "int8")
    if name == "DIV":
        # LiteRT shifts by more than 31 bits for a quotient near zero, so the dividends stay away from it.
        b = np.where(b == second["zero_point"], b + 1, b).astype(dtype)
        a = np.where(np.abs(a.astype(int) - first["zero_point"]) < np.iinfo(dtype).max / 4, np.iinfo(dtype).max, a)
        a = a.astype(dtype)
    options = {"fused_activation_function": activation} if name in ARITHMETIC else {}
    inputs = [Input(a, **first), kind(b, **second)][:: 1 if name in ("DIV", "PRELU") else rng.choice([1, -1])]
    check(one_op(name, inputs, "bool" if name in COMPARISONS else Output(dtype, **result), **options))


@pytest.mark.parametrize("name", ["ADD", "SUB"])
@pytest.mark.parametrize("shifts", [False, True])
@pytest.mark.parametrize(("bits", "activation"), [(0, "NONE"), (2, "NONE"), (1, "RELU6"), (15, "RELU")])
def test_int16_with_powers_of_two(name, shifts, bits, activation):
    a, b = noise(np.random.default_rng(0), (2, 500), "int16")
    a[:4], b[:4] = [-32768, -32768, 32767, 32767], [-32768, 32767, -32768, 32767]
    inputs = [Input(a, scale=2**-12), Input(b, scale=2 ** (-12 - bits))]
    options = {"pot_scale_int16": shifts, "fused_activation_function": activation}
    for order in (1, -1):
        check(one_op(name, inputs[::order], Output("int16", scale=2**-12), **options))


def test_int16_operand_shifted_away():
    """LiteRT is off by one step where an operand is shifted by 16 bits."""
    inputs = [Input(np.int16([5, 5, 5]), scale=1), Input(np.int16([7, -7, -32768]), scale=2**-16)]
    assert_close(run(one_op("ADD", inputs, Output("int16", scale=1), pot_scale_int16=True)), [np.int16([5, 5, 4])])


def test_quantized_quotients_near_zero():
    inputs = [Input(np.int8([0, -1, 1]), scale=0.01), Input(np.int8([77, 69, 2]), scale=0.02)]
    assert_close(run(one_op("DIV", inputs, Output("int8", scale=0.025))), [np.int8([0, 0, 10])])


def test_int16_product_into_bytes():
    inputs = [Input(x, scale=2**-15) for x in noise(np.random.default_rng(0), (2, 500), "int16")]
    check(one_op("MUL", inputs, Output("int8", scale=2**-7)))


@pytest.mark.parametrize("name", COMPARISONS)
def test_int16_comparison_on_one_scale(name):
    values = noise(np.random.default_rng(0), (2, 500), "int16") // 4096
    check(one_op(name, [Input(x, scale=0.3) for x in values], "bool"))


def test_int16_comparison_goes_by_real_values():
    """LiteRT compares the stored integers, whatever the scales."""
    inputs = [Input(np.int16([1, 2]), scale=0.5), Input(np.int16([3, 5]), scale=0.125)]
    assert_close(run(one_op("GREATER", inputs, "bool")), [np.array([True, True])])


@pytest.mark.parametrize(
    ("name", "compare"),
    [("LESS", np.less), ("LESS_EQUAL", np.less_equal), ("GREATER", np.greater), ("GREATER_EQUAL", np.greater_equal)],
)
@given(rngs, st.integers(1, 99))
def test_int16_order_around_ties(name, compare, rng, count):
    a = noise(rng, count, "int16", -10_000, 10_000)
    b = 3 * a + noise(rng, count, "int16", -1, 1)
    ours = run(one_op(name, [Input(a, scale=0.75), Input(b, scale=0.25)], "bool"), "builtin")
    assert_close(ours, [compare(3 * a, b)])


@given(rngs, st.lists(st.sampled_from([1, 2, 3, 5, 16, 37, 700, 1500]), max_size=6), st.sampled_from([1, 2]))
def test_broadcasting(rng, sizes, threads):
    while math.prod(sizes) > 200_000:
        sizes.remove(max(sizes))
    for dtype in ("float32", "int64", "int8"):
        a, b = (noise(rng, narrowed(rng, sizes), dtype) for _ in range(2))
        condition = noise(rng, narrowed(rng, sizes), "bool")
        ours = run(one_op("SELECT_V2", [condition, a, b], dtype), "builtin", num_threads=threads)
        np.testing.assert_array_equal(ours[0], np.where(condition, a, b), strict=True)


@pytest.mark.parametrize("backend", BACKENDS)
def test_empty(backend):
    inputs = [np.zeros((2, 0, 3), np.float32), np.ones(3, np.float32)]
    assert run(one_op("ADD", inputs), backend)[0].shape == (2, 0, 3)


@pytest.mark.parametrize("exponent", [2.0, 3.0, 0.5, -0.5, 0.3])
def test_constant_exponent(exponent):
    check(one_op("POW", [noise(np.random.default_rng(0), (3, 21), low=0.1, high=4), exponent]))


def test_powers_are_right_to_the_last_bit_but_one():
    rng = np.random.default_rng(0)
    special = [0.0, -0.0, 1, -1, 2, -3, 0.5, np.inf, -np.inf, np.nan, 1e-40, 1e-30, 1e30, 1.0000001]
    bases = np.float32([*special, *np.exp(rng.normal(0, 8, 200))])[:, None]
    exponents = np.float32([*special, *rng.normal(0, 5, 53)])[None]
    with np.errstate(all="ignore"):
        exact = np.float32(np.float64(bases) ** np.float64(exponents))
    np.testing.assert_allclose(run(one_op("POW", [bases, exponents]), "builtin")[0], exact, rtol=2**-23, atol=2e-45)


def test_atan2_on_the_axes():
    values = np.float32([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-30, 1e30])
    y, x = values[:, None], values[None]
    np.testing.assert_allclose(run(one_op("ATAN2", [y, x]))[0], np.arctan2(y, x), rtol=1e-6)


@pytest.mark.parametrize("name", ["EQUAL", "NOT_EQUAL"])
@given(rngs, shapes(min_rank=1, max_rank=3))
def test_strings(name, rng, shape):
    check(one_op(name, [noise(rng, shape, "S"), noise(rng, shape[-1:], "S")], "bool"))


@given(rngs, shapes(min_rank=1), st.sampled_from([*ALL_REALS.split(), "bool", "complex64"]), st.booleans())
def test_select(rng, shape, dtype, by_rows):
    condition = noise(rng, shape[:1] if by_rows else shape, "bool")
    check(one_op("SELECT", [condition, noise(rng, shape, dtype), noise(rng, shape, dtype)], Output(dtype, shape)))


@given(rngs, shapes(max_size=9), st.sampled_from(["float32", "int32"]), st.integers(2, 5))
def test_add_n(rng, shape, dtype, count):
    check(one_op("ADD_N", [noise(rng, shape, dtype) for _ in range(count)], dtype))


@pytest.mark.parametrize(
    ("name", "dtype"), [("DIV", "int32"), ("FLOOR_DIV", "float32"), ("FLOOR_DIV", "int8"), ("FLOOR_MOD", "int64")]
)
def test_zero_divisor(name, dtype):
    divisor = (np.arange(200) != 70).astype(dtype)
    with pytest.raises(RuntimeError, match=rf"{name}.*element 70 of the divisor is 0"):
        run(one_op(name, [np.ones(200, dtype), divisor], dtype))


@pytest.mark.parametrize(("name", "expected"), [("DIV", -(2**31)), ("FLOOR_DIV", -(2**31)), ("FLOOR_MOD", 0)])
def test_the_quotient_that_overflows(name, expected):
    assert run(one_op(name, [np.int32([-(2**31)]), np.int32([-1])], "int32"))[0] == expected


def test_negative_integer_exponent():
    with pytest.raises(RuntimeError, match=r"POW.*exponent must not be negative, but its element 0 is -2"):
        run(one_op("POW", [np.int32([3]), np.int32([-2])], "int32"))


def test_shapes_that_do_not_broadcast():
    with pytest.raises(RuntimeError, match=r"ADD.*\[2, 3\].*\[4\]"):
        run(one_op("ADD", [np.ones((2, 3), np.float32), np.ones(4, np.float32)]))


def test_a_small_quantized_quotient_is_zero():
    """LiteRT shifts by more than 31 bits, and gives 1 and -125."""
    inputs = [Input(np.int8([0, -1]), scale=0.0719), Input(np.int8([-56, 68]), scale=0.0719)]
    assert_close(run(one_op("DIV", inputs, Output("int8", scale=0.0719))), [np.int8([0, 0])])


def test_a_difference_of_equals_is_zero_at_a_tiny_output_scale():
    """The converter gives this scale to a result that is always zero, and LiteRT then answers 1."""
    operand = Input(np.int8([-7, 0, 100]), scale=0.0127)
    case = one_op("SUB", [operand, operand], Output("int8", scale=7.84e-9))
    assert_close(run(case, "reference"), [np.int8([0, 0, 0])])
