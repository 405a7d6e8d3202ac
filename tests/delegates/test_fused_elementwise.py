"""Normalizations, masked softmax and other runs of elementwise operators under the fused delegate."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import assert_close, check, interpreter, noise, run
from support.formula import Formula, step_count, step_names
from support.invocation import outputs_of
from support.strategies import rngs

FUSED = ("fused",)


def tensorflow_norm(f, x, axes, kept, gamma, beta):
    mean = f("MEAN", x, axes, keep_dims=True)
    variance = f("MEAN", f("SQUARED_DIFFERENCE", x, mean), axes, keep_dims=True)
    scale = f("MUL", f("RSQRT", f("ADD", variance, 1e-3)), gamma)
    return f("ADD", f("MUL", x, scale), f("SUB", beta, f("MUL", mean, scale)))


def keras_norm(f, x, axes, kept, gamma, beta):
    mean = f("MEAN", x, axes, keep_dims=True)
    centred = f("SUB", x, mean)
    correction = f("SQUARE", f("MEAN", centred, axes, keep_dims=True))
    variance = f("MEAN", f("SQUARED_DIFFERENCE", x, mean), axes, keep_dims=True)
    variance = f("SUB", variance, correction, fused_activation_function="RELU")
    return f("ADD", f("MUL", centred, f("MUL", f("RSQRT", f("ADD", variance, 1e-3)), gamma)), beta)


def pytorch_norm(f, x, axes, kept, gamma, beta):
    centred = f("SUB", x, f("RESHAPE", f("MEAN", x, axes), kept))
    variance = f("MEAN", f("MUL", centred, centred), axes)
    scale = f("RESHAPE", f("RSQRT", f("ADD", variance, 1e-3)), kept)
    return f("ADD", f("MUL", f("MUL", centred, scale), gamma), beta)


def rms_norm(f, x, axes, kept, gamma, beta):
    squares = f("SUM", f("POW", x, 2.0), axes, keep_dims=True)
    return f("MUL", f("DIV", x, f("SQRT", f("ADD", squares, 1e-3))), gamma)


NORMS = [tensorflow_norm, keras_norm, pytorch_norm, rms_norm]


def normalized(norm, rng, shape, axes, offset=0):
    f = Formula()
    x = f.input(noise(rng, shape) + np.float32(offset))
    kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
    y = norm(f, x, list(axes), kept, noise(rng, shape[-1:]), noise(rng, shape[-1:]))
    return f.case(f("ADD", f("RELU", y), x))


@pytest.mark.parametrize("norm", NORMS)
@given(
    rngs,
    st.tuples(st.integers(1, 2), st.integers(1, 40), st.integers(2, 40), st.sampled_from([1, 3, 8, 33, 96])),
    st.sampled_from([(3,), (1, 2), (2, 3), (1, 2, 3), (1, 3), (2,)]),
)
def test_normalization(norm, rng, shape, axes):
    check(normalized(norm, rng, shape, axes), backends=FUSED)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("axes", [(3,), (1, 2)])
def test_a_large_normalization_takes_few_steps(norm, axes):
    case = normalized(norm, np.random.default_rng(0), (1, 96, 90, 24), axes)
    check(case, backends=FUSED)
    assert step_count(case) <= 4


@pytest.mark.parametrize("axes", [(3,), (1, 2)])
def test_a_large_mean_leaves_the_variance_accurate(axes):
    f = Formula()
    values = noise(np.random.default_rng(0), (1, 64, 64, 20)) + np.float32(1000)
    x = f.input(values)
    squares = f("SQUARED_DIFFERENCE", x, f("MEAN", x, list(axes), keep_dims=True))
    assert_close(run(f.case(f("MEAN", squares, list(axes))), "fused"), [np.float32(values.var(axes, dtype=float))])


def test_a_mean_over_other_axes_is_not_a_centre():
    f = Formula()
    x = f.input(noise(np.random.default_rng(0), (6, 6)))
    check(f.case(f("MEAN", f("SQUARED_DIFFERENCE", x, f("MEAN", x, [1])), [1])), backends=FUSED)


@given(rngs, st.integers(1, 70), st.sampled_from([1, 7, 128, 1000, 1100]))
def test_masked_softmax(rng, queries, keys):
    f = Formula()
    scores = f("MUL", f.input(noise(rng, (1, 3, queries, keys), low=-9, high=9)), 0.25)
    allowed = f("GREATER", f.input(noise(rng, (queries, keys))), -0.5, dtype="bool")
    biased = f("ADD", f("SELECT_V2", allowed, scores, -1e9), f.input(noise(rng, (keys,))))
    check(f.case(f("SOFTMAX", biased, beta=1.0)), backends=FUSED)


@pytest.mark.parametrize("batch", [1, 3])
def test_lstm_gates(batch):
    f, rng = Formula(), np.random.default_rng(0)
    gates = [f.model.tensor() for _ in range(4)]
    f.model.op("SPLIT", [f.model.constant(1), f.input(noise(rng, (batch, 4 * 37)))], gates, num_splits=4)
    kept = f("MUL", f("LOGISTIC", gates[0]), f.input(noise(rng, (batch, 37))))
    cell = f("ADD", kept, f("MUL", f("LOGISTIC", gates[1]), f("TANH", gates[2])))
    case = f.case(cell, f("MUL", f("LOGISTIC", gates[3]), f("TANH", cell)))
    check(case, backends=FUSED)
    assert step_count(case) <= 2


def test_silu_is_accurate_and_right_at_the_extremes():
    values = np.float32([np.nan, np.inf, 3e38, -3e38, -200, 0, *np.linspace(-80, 80, 4001)])
    f = Formula()
    x = f.input(values)
    case = f.case(f("MUL", x, f("LOGISTIC", x)))
    with np.errstate(over="ignore"):
        expected = values / (1 + np.exp(-np.float64(values)))
    np.testing.assert_allclose(outputs_of(interpreter(case.model, "fused"), case.inputs)[0], expected, 5e-6, 1e-37)


@given(rngs, st.integers(2, 70))
def test_random_formulas(rng, length):
    """Reductions on the way make a part of the formula wait for another."""
    f = Formula()
    shapes = [(1, 9, 50, 7), (1, 9, 50, 7), (7,), (9, 1, 1)] * rng.integers(1, 6)
    values = [f.input(noise(rng, shape)) for shape in shapes]
    for _ in range(length):
        a, b = values[-rng.integers(1, 4)], values[rng.integers(len(values))]
        name = rng.choice(["ADD", "SUB", "MUL", "MAXIMUM", "TANH", "LOGISTIC", "REDUCE_MAX"])
        if name == "REDUCE_MAX":
            values.append(f(name, a, [-1], keep_dims=True))
        else:
            values.append(f(name, a) if name in ("TANH", "LOGISTIC") else f(name, a, b))
    check(f.case(*{values[-1], *rng.choice(values[-length:], 2).tolist()}), backends=FUSED)


@pytest.mark.parametrize("mode", ["REFLECT", "SYMMETRIC"])
@pytest.mark.parametrize("rows", [(1, 1), (0, 9), (40, 3)])
def test_mirror_padding_in_bands(mode, rows):
    f, rng = Formula(), np.random.default_rng(0)
    x = f("TANH", f("MUL", f.input(noise(rng, (1, 200, 160, 12))), noise(rng, (12,))))
    check(f.case(f("ABS", f("MIRROR_PAD", x, [(0, 0), rows, (2, 1), (0, 0)], mode=mode))), backends=FUSED)


@given(rngs, st.sampled_from([(2,), (3, 5), (1, 90, 70)]), st.sampled_from([1, 3, 64, 1100]), st.booleans())
def test_a_gate_reads_its_halves_where_they_lie(rng, rows, width, by_slices):
    f = Formula()
    shape = (*rows, min(width, 64) if len(rows) == 3 else width)
    x = f.input(noise(rng, (*rows, 2 * shape[-1])))
    if by_slices:
        halves = [f("SLICE", x, [0] * len(rows) + [first], list(shape)) for first in (0, shape[-1])]
    else:
        halves = [f.model.tensor(shape) for _ in range(2)]
        f.model.op("SPLIT", [f.model.constant(len(rows)), x], halves, num_splits=2)
    case = f.case(f("MUL", f("TANH", halves[0]), f("LOGISTIC", halves[1])))
    check(case, backends=FUSED)
    assert step_count(case) == 1


def test_an_operator_waits_for_the_partition_that_needs_it():
    f = Formula()
    x = f.input(noise(np.random.default_rng(0), (4, 6)))
    early, undelegated = f("TANH", x), f("CUMSUM", f("NEG", x), np.int32(1))
    case = f.case(f("MUL", early, undelegated))
    check(case, backends=FUSED)
    assert step_names(case) == ["NEG", "CUMSUM", "TANH+MUL"]
