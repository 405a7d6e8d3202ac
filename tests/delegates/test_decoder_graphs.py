"""The parts of a transformer's layer beside attention: that each becomes one step, and gives the right answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import check, noise, run
from support.formula import Formula, step_count, step_names
from support.strategies import rngs

HEADS_FIRST = (0, 2, 1, 3)
tokens = st.sampled_from([1, 3, 20])


def assert_fused(case, answers, steps=1, tolerance=1e-6):
    assert step_count(case) == steps
    for ours, threaded, answer in zip(run(case, "fused"), run(case, "fused", num_threads=2), answers, strict=True):
        np.testing.assert_allclose(ours, answer, rtol=0, atol=tolerance * np.abs(answer).max())
        np.testing.assert_array_equal(threaded, ours)


@given(rngs, tokens, st.sampled_from([16, 37, 576]), st.booleans(), st.booleans(), st.booleans())
def test_rms_normalization(rng, count, depth, sums, divides, gained):
    f, values, gains = Formula(), noise(rng, (2, count, depth)), noise(rng, depth)
    x = f.input(values)
    squares = f("MUL", x, x)
    mean = f("MUL", f("SUM", squares, [2]), 1 / depth) if sums else f("MEAN", squares, [2])
    shifted = f("RESHAPE", f("ADD", mean, 0.01), (2, count, 1))
    normal = f("DIV", x, f("SQRT", shifted)) if divides else f("MUL", f("RSQRT", shifted), x)
    answer = values / np.sqrt(np.mean(np.float64(values) ** 2, -1, keepdims=True) + 0.01)
    assert_fused(f.case(f("MUL", normal, gains) if gained else normal), [answer * gains if gained else answer])


@given(rngs, tokens, st.integers(1, 3), st.sampled_from([2, 16, 40]), st.booleans())
def test_rotary_embedding(rng, count, heads, half, by_rows):
    f, values = Formula(), noise(rng, (2, count, heads, 2 * half))
    cosines, sines = noise(rng, (2, 1, count, half * (1 + by_rows)))
    x, cos, sin = f("TRANSPOSE", f.input(values), HEADS_FIRST), f.input(cosines), f.input(sines)
    first, second = (f("SLICE", x, (0, 0, 0, start), (2, heads, count, half)) for start in (0, half))
    if by_rows:
        turned = f("ADD", f("MUL", x, cos), f("MUL", f("CONCATENATION", f("MUL", second, -1.0), first, axis=3), sin))
    else:
        low = f("SUB", f("MUL", first, cos), f("MUL", second, sin))
        turned = f("CONCATENATION", low, f("ADD", f("MUL", first, sin), f("MUL", cos, second)), axis=3)
        cosines, sines = np.tile(cosines, 2), np.tile(sines, 2)
    exact = np.float64(values)
    answer = (
        exact * cosines[:, :, None] + np.concatenate([-exact[..., half:], exact[..., :half]], 3) * sines[:, :, None]
    )
    assert_fused(f.case(f("TRANSPOSE", turned, HEADS_FIRST)), [answer])


def dense(f, rng, x, depth, channels, dtype, **options):
    if dtype == "float32":
        weights = f.model.constant(noise(rng, (channels, depth)) / 4)
    else:
        scales = noise(rng, channels, low=0.01, high=0.04)
        weights = f.model.constant(noise(rng, (channels, depth), "int8", -7, 7), dtype, scale=scales)
    return f("FULLY_CONNECTED", x, weights, noise(rng, channels), keep_num_dims=True, **options)


ROWS = [1, 7, 250]
GATES = {
    "silu": (lambda f, x: f("MUL", x, f("LOGISTIC", x)), lambda x: x / (1 + np.exp(-x))),
    "gelu": (
        lambda f, x: f("GELU", x, approximate=True),
        lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    ),
    "linear": (lambda f, x: x, lambda x: x),
}


def layers_apart(values, widths, dtype):
    """What each layer gives in a model of its own."""
    rng, answers = np.random.default_rng(1), []
    for channels in widths:
        f = Formula()
        answers += run(f.case(dense(f, rng, f.input(values), values.shape[-1], channels, dtype)), "fused")
    return [np.float64(answer) for answer in answers]


@pytest.mark.parametrize("dtype", ["float32", "int8", "int4"])
@pytest.mark.parametrize("rows", ROWS)
def test_projections_of_one_input(dtype, rows):
    f, rng, widths = Formula(), np.random.default_rng(1), (700, 50, 129)
    values = noise(np.random.default_rng(0), (1, rows, 104))
    x = f.input(values)
    case = f.case(*(dense(f, rng, x, 104, channels, dtype) for channels in widths))
    assert_fused(case, layers_apart(values, widths, dtype))


@pytest.mark.parametrize(
    ("dtype", "gate"), [("float32", "linear"), ("int8", "gelu"), ("int8", "silu"), ("int4", "silu")]
)
@pytest.mark.parametrize("rows", ROWS)
def test_gated_mlp(dtype, gate, rows):
    f, rng = Formula(), np.random.default_rng(1)
    values = noise(np.random.default_rng(0), (1, rows, 104))
    x, (activate, exact) = f.input(values), GATES[gate]
    case = f.case(f("MUL", activate(f, dense(f, rng, x, 104, 709, dtype)), dense(f, rng, x, 104, 709, dtype)))
    gates, others = layers_apart(values, (709, 709), dtype)
    assert_fused(case, [exact(gates) * others])


def test_large_projections_for_many_layers_wait_for_their_readers():
    f, rng = Formula(), np.random.default_rng(1)
    x, state = f.input(noise(rng, (1, 4100, 16))), f.input(noise(rng, (1, 1, 512)))
    for memory in [dense(f, rng, x, 16, 512, "float32") for _ in range(4)]:
        state = dense(f, rng, f("MAXIMUM", state, f("REDUCE_MAX", memory, [1], keep_dims=True)), 512, 512, "float32")
    case = f.case(state)
    assert step_names(case) == ["FULLY_CONNECTED", "REDUCE_MAX", "MAXIMUM", "FULLY_CONNECTED"] * 4
    check(case, backends=("fused",))
