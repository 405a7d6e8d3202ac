"""Convolutions over volumes, and their transposes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import Const, Input, check, noise, one_op, run
from support.strategies import activations, paddings, rngs

BACKENDS = ("reference", "default")
channels = st.sampled_from([1, 3, 8, 19])


def triples(highest):
    return st.tuples(*[st.integers(1, highest)] * 3).map(np.array)


def window_options(strides, dilations, padding, activation):
    options = {"padding": padding, "fused_activation_function": activation}
    for axis, stride, dilation in zip("dhw", strides.tolist(), dilations.tolist(), strict=True):
        options |= {f"stride_{axis}": stride, f"dilation_{axis}_factor": dilation}
    return options


@pytest.mark.parametrize("transposed", [False, True])
@given(
    rng=rngs,
    volume=triples(7),
    window=st.tuples(triples(3), triples(3), triples(2), paddings),
    counts=st.tuples(st.integers(1, 2), channels, channels),
    activation=activations,
    operand=st.sampled_from([Const, Input]),
    biased=st.booleans(),
)
def test_convolutions(transposed, rng, volume, window, counts, activation, operand, biased):
    (size, strides, dilations, padding), (batch, dense, strided) = window, counts
    if padding == "VALID":
        volume = volume + (size - 1) * dilations
    positions = -(-(volume - (0 if padding == "SAME" else (size - 1) * dilations)) // strides)
    weights = operand(noise(rng, (*size, dense, strided)))
    bias = [operand(noise(rng, (dense if transposed else strided,)))] * biased
    options = window_options(strides, dilations, padding, activation)
    if transposed:
        shape = operand(np.int32([batch, *volume, dense]))
        case = one_op("CONV_3D_TRANSPOSE", [shape, weights, noise(rng, (batch, *positions, strided)), *bias], **options)
    else:
        case = one_op("CONV_3D", [noise(rng, (batch, *volume, dense)), weights, *bias], **options)
    check(case, backends=BACKENDS)


def test_a_volume_too_large_for_one_run():
    rng, ones = np.random.default_rng(0), np.ones(3, int)
    inputs = [noise(rng, (1, 6, 30, 30, 16)), Const(noise(rng, (3, 3, 3, 16, 4)))]
    check(one_op("CONV_3D", inputs, **window_options(ones, ones, "SAME", "NONE")), backends=BACKENDS)


def test_an_output_shape_that_does_not_fit():
    ones = np.ones(3, int)
    inputs = [[1, 9, 2, 2, 1], np.ones((1, 1, 1, 1, 1), "float32"), np.ones((1, 2, 2, 2, 1), "float32")]
    with pytest.raises(RuntimeError, match=r"output shape \[1, 9, 2, 2, 1\] does not fit"):
        run(one_op("CONV_3D_TRANSPOSE", inputs, **window_options(ones, ones, "SAME", "NONE")))
