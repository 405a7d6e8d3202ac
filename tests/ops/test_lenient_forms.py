"""What LiteRT runs by default, though its builtin kernels refuse it or give nothing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlite
from fastlite.builder import ModelBuilder
from support import BACKENDS, Case, Const, Input, Output, assert_close, check, noise, one_op, run
from support.strategies import paddings, pairs, rngs

X = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4) - 9


def resized(name, stored_shape, x, operands, output_shape, **options):
    """The operator reads an intermediate tensor, which the file gives another shape than it gets."""
    model = ModelBuilder()
    inner = model.op("NEG", [model.input(stored_shape)], model.tensor(stored_shape))
    indices = [inner if operand is ... else model.constant(operand) for operand in operands]
    return Case(model.build(model.op(name, indices, model.tensor(output_shape), **options)), [x])


@given(rngs, st.integers(1, 3), pairs(1, 7), pairs(1, 3), paddings)
def test_a_transposed_convolution_follows_its_input(rng, batch, size, stride, padding):
    output = [1, *(4 * step + (0 if padding == "SAME" else 3 - step) for step in stride), 3]
    operands = [output, noise(rng, (3, 3, 3, 2)), ...]
    options = {"stride_h": stride[0], "stride_w": stride[1], "padding": padding}
    case = resized("TRANSPOSE_CONV", (1, 4, 4, 2), noise(rng, (batch, *size, 2)), operands, output, **options)
    check(case, resolvers=["AUTO"])


@given(rngs, st.sampled_from(["AVERAGE_POOL_2D", "MAX_POOL_2D"]), pairs(1, 6), st.integers(1, 4))
def test_a_valid_pool_larger_than_its_input(rng, name, size, stride):
    window = {"filter_height": 4, "filter_width": 4, "stride_h": stride, "stride_w": stride, "padding": "VALID"}
    check(resized(name, (1, 4, 4, 3), noise(rng, (2, *size, 3)), [...], (1, 1, 1, 3), **window), resolvers=["AUTO"])


@pytest.mark.parametrize(("name", "expected"), [("AVERAGE_POOL_2D", 26), ("MAX_POOL_2D", 46)])
def test_a_quantized_pool_larger_than_its_input(name, expected):
    x = Input(np.full((1, 2, 2, 1), 46, np.int8), scale=1.0, zero_point=10)
    window = {"filter_height": 3, "filter_width": 3, "stride_h": 3, "stride_w": 3, "padding": "VALID"}
    for backend in BACKENDS:
        assert run(one_op(name, [x], Output("int8", scale=1.0, zero_point=10), **window), backend)[0].item() == expected


@pytest.mark.parametrize("shape", [[0, 4], [[6, 4]], [[-1, 4]], [[[2, 0]]], 24])
def test_reshape_operands(shape):
    check(one_op("RESHAPE", [X, shape]), resolvers=["AUTO"])


def test_reshape_with_a_zero_in_its_option():
    check(one_op("RESHAPE", [X], new_shape=[0, 4]), resolvers=["AUTO"])


@pytest.mark.parametrize("placeholder", [(), (2,), (1, 2)])
def test_reshape_with_an_operand_that_nothing_writes(placeholder):
    case = one_op("RESHAPE", [X, Output("int32", placeholder)], new_shape=[6, 4])
    for backend in BACKENDS:
        assert_close(run(case, backend), [X.reshape(6, 4)])


def test_a_custom_operator_gets_memory_for_an_operand_that_nothing_writes():
    operator = fastlite.CustomOp(lambda scratch, x, **_: x + scratch.size)
    case = one_op("ethos-u", [Output("uint8", (64,)), X], Output(shape=X.shape))
    assert_close(run(case, custom_ops={"ethos-u": operator}), [X + 64])


def test_other_operators_still_need_their_operands():
    with pytest.raises(RuntimeError, match="has no data and is not written"):
        run(one_op("ADD", [X, Output(shape=X.shape)]))


def test_a_stored_slice_stops_at_the_end_of_a_smaller_input():
    check(resized("SLICE", (1, 4, 4, 4), X, [..., [0, 1, 1, 0], [1, 3, 2, 4]], (1, 3, 2, 4)), resolvers=["AUTO"])


@pytest.mark.parametrize(("name", "expected"), [("REDUCE_MAX", [23, 127]), ("REDUCE_MIN", [-1, -128])])
def test_extremes_across_scales(name, expected):
    x = Input(np.int8([[-1, 11], [120, -120]]), scale=1.0, zero_point=1)
    for backend in BACKENDS:
        assert run(one_op(name, [x, [1]], Output("int8", scale=0.5, zero_point=3)), backend)[0].tolist() == expected


def test_a_concatenation_applies_its_activation():
    case = one_op("CONCATENATION", [X, Const(X)], axis=1, fused_activation_function="RELU6")
    assert_close(run(case), [np.clip(np.concatenate([X, X], 1), 0, 6)])
    x = Input(np.int8([-9, 3, 50]), scale=0.5, zero_point=2)
    case = one_op("CONCATENATION", [x], Output("int8", **x.details), fused_activation_function="RELU6")
    assert run(case)[0].tolist() == [2, 3, 14]


def test_quantize_between_floats():
    check(one_op("QUANTIZE", [X], "float16"), resolvers=["AUTO"])
