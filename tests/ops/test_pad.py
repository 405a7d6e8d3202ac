"""Padding around and between elements, and reductions over windows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlite.builder import ModelBuilder
from support import Case, Const, Input, Output, check, noise, one_op
from support.moving import assert_agrees, assert_gives, assert_refused, element_types, operand
from support.strategies import quantization, rngs, shapes

index_types = st.sampled_from(["int32", "int64"])


def paddings(rng, most):
    """Before and after each axis, often none."""
    most = np.asarray(most, int)[:, None]
    return rng.integers(0, most + 1, (len(most), 2)) * (rng.random(most.shape) < 0.6)


@given(rngs, shapes(1, 5), element_types, index_types, st.booleans())
def test_pad(rng, shape, dtype, index_type, with_value):
    x, widths, details = noise(rng, shape, dtype), paddings(rng, [3] * len(shape)), quantization(rng, dtype)
    value = noise(rng, (), dtype) if with_value else details.get("zero_point", 0)
    operands = [Input(x, **details), operand(rng, widths, index_type)]
    if with_value:
        operands.append(rng.choice([Input, Const])(value, **details))
    case = one_op("PADV2" if with_value else "PAD", operands, Output(dtype, **details))
    assert_agrees(case, np.pad(x, widths, constant_values=value))


@given(rngs, shapes(1, 5), element_types, index_types, st.sampled_from(["reflect", "symmetric"]))
def test_mirror_pad(rng, shape, dtype, index_type, mode):
    x, widths = noise(rng, shape, dtype), paddings(rng, np.subtract(shape, mode == "reflect"))
    case = one_op("MIRROR_PAD", [x, operand(rng, widths, index_type)], dtype, mode=mode.upper())
    assert_agrees(case, np.pad(x, widths, mode))


@given(rngs, shapes(1, 4, min_size=0, max_size=2))
def test_pad_of_an_empty_tensor(rng, shape):
    x, widths = noise(rng, shape), paddings(rng, [2] * len(shape))
    assert_gives(one_op("PADV2", [x, widths.tolist(), 7.0]), np.pad(x, widths, constant_values=7))


@pytest.mark.parametrize("mode", ["constant", "reflect", "symmetric"])
@pytest.mark.parametrize("padded", [(1, 2), (3,), (1,), (2, 3), (0, 2)])
def test_large_pads_on_threads(mode, padded):
    x = noise(np.random.default_rng(0), (2, 61, 67, 21))
    widths = [[min(size - 1, 19), 1] if axis in padded else [0, 0] for axis, size in enumerate(x.shape)]
    case = one_op("PAD", [x, widths]) if mode == "constant" else one_op("MIRROR_PAD", [x, widths], mode=mode.upper())
    assert_gives(case, np.pad(x, widths, mode), num_threads=3)


@given(rngs, shapes(1, 4), element_types)
def test_dilate(rng, shape, dtype):
    x, steps, value = noise(rng, shape, dtype), rng.integers(1, 4, len(shape)), noise(rng, (), dtype)
    expected = np.full(np.subtract(shape, 1) * steps + 1, value)
    expected[tuple(slice(None, None, step) for step in steps)] = x
    assert_agrees(one_op("DILATE", [x, operand(rng, steps), value], dtype), expected)


@given(rngs, shapes(1, 4, min_size=3), element_types)
def test_stablehlo_pad(rng, shape, dtype):
    low, high, interior = (rng.integers(least, 4, len(shape)).tolist() for least in (-1, -1, 0))
    options = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": interior}
    check(one_op("STABLEHLO_PAD", [noise(rng, shape, dtype), noise(rng, (), dtype)], dtype, **options))


@given(
    rngs,
    shapes(1, 4, min_size=5, max_size=9),
    st.sampled_from(["ADD", "MUL", "MINIMUM", "MAXIMUM", "ALL", "ANY"]),
    element_types,
)
def test_reduce_window(rng, shape, function, dtype):
    dtype = "bool" if function in ("ALL", "ANY") else dtype
    window = [Const(rng.integers(1, most + 1, len(shape), np.int64)) for most in (3, 3, 2)]
    operands = [noise(rng, shape, dtype), noise(rng, (), dtype), *window]
    check(one_op("REDUCE_WINDOW", operands, dtype, reduce_function=function))


@given(
    rngs,
    shapes(1, 4, min_size=5, max_size=8),
    st.sampled_from(["ADD", "MULTIPLY", "MINIMUM", "MAXIMUM"]),
    st.sampled_from(["float32", "int32"]),
)
def test_stablehlo_reduce_window(rng, shape, function, dtype):
    model = ModelBuilder()
    body = model.subgraph()
    body.outputs = [
        body.op(f"STABLEHLO_{function}", [body.input((), dtype), body.input((), dtype)], body.tensor((), dtype))
    ]
    names = ("window_dimensions", "window_strides", "base_dilations", "window_dilations")
    options = {name: rng.integers(1, 3, len(shape)).tolist() for name in names}
    options["padding"] = rng.integers(-1, 3, 2 * len(shape)).tolist()
    operands = [model.input(shape, dtype), model.input((), dtype)]
    output = model.op("STABLEHLO_REDUCE_WINDOW", operands, model.tensor((), dtype), body_subgraph_index=1, **options)
    check(Case(model.build(output), [noise(rng, shape, dtype), noise(rng, (), dtype)]))


def test_bad_operands_are_quoted():
    x = np.zeros((2, 3), "float32")
    assert_refused(one_op("PAD", [x, np.int32([[0, 0], [-1, 2]])]), "axis 1 .* by -1 and 2")
    assert_refused(one_op("PAD", [x, [[0, 0]]]), "expected 4 values")
    assert_refused(one_op("MIRROR_PAD", [x, [[2, 0], [0, 0]]], mode="REFLECT"), "from 0 to 1")
    assert_refused(one_op("DILATE", [x, [1, 0], 0.0]), "a step of 0")
    assert_refused(one_op("REDUCE_WINDOW", [x, 0.0, [1, 1], [0, 1], [1, 1]], reduce_function="ADD"), "stride 0")
