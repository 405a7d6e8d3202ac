"""Attention as exporters spell it in plain operators: that it becomes one step, and gives the float64 answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import check, noise, run
from support.formula import Formula, step_count
from support.strategies import rngs

LOWEST = 0.7 * np.finfo("float32").min
HEADS_FIRST = (0, 2, 1, 3)
# Few rows and many take different routines; the other sizes leave part of a vector, a block or a piece.
queries = st.sampled_from([1, 2, 5, 23, 70])
positions = st.sampled_from([8, 37, 130, 300])
depths = st.sampled_from([1, 6, 16, 40, 80])
groups = st.integers(1, 3)


def operands(rng, query_count, position_count, group, depth, value_depth, batch=1, key_heads=2):
    """As [batch, heads, positions, depth]."""
    return (
        noise(rng, (batch, key_heads * group, query_count, depth)),
        noise(rng, (batch, key_heads, position_count, depth)),
        noise(rng, (batch, key_heads, position_count, value_depth)),
    )


def window(rng, query_count, position_count):
    """A causal mask with a sliding window, somewhere in the cache."""
    ends = (rng.integers(position_count) + np.arange(query_count)[:, None]) % position_count
    distances = ends - np.arange(position_count)
    return ((distances >= 0) & (distances <= rng.integers(position_count)))[None, None]


def expected(query, key, value, adjust):
    key, value = (np.repeat(each, query.shape[1] // key.shape[1], axis=1).astype(float) for each in (key, value))
    with np.errstate(invalid="ignore"):
        logits = adjust(query @ key.swapaxes(2, 3))
        odds = np.exp(logits - logits.max(-1, keepdims=True))
        return odds / odds.sum(-1, keepdims=True) @ value


def assert_one_faithful_step(case, answer, steps=1):
    assert step_count(case) == steps
    (ours,) = run(case, "fused")
    np.testing.assert_allclose(ours, answer, rtol=0, atol=3e-6)
    np.testing.assert_array_equal(run(case, "fused", num_threads=2)[0], ours)


def grouped_case(query, key, value, adjust, transposed_keys=False, transposed_values=False):
    """The heads that share keys make one matrix, as in exports of Hugging Face models."""
    f = Formula()
    rows = f("RESHAPE", f.input(query), (*key.shape[:2], -1, key.shape[3]))
    key = f.input(key.swapaxes(2, 3).copy() if transposed_keys else key)
    weights = f("SOFTMAX", adjust(f, f("BATCH_MATMUL", rows, key, adj_y=not transposed_keys)), beta=1.0)
    value = f.input(value.swapaxes(2, 3).copy() if transposed_values else value)
    mixed = f("BATCH_MATMUL", weights, value, adj_y=transposed_values)
    return f.case(f("TRANSPOSE", f("RESHAPE", mixed, (*query.shape[:3], -1)), HEADS_FIRST))


@given(rngs, queries, positions, groups, depths, depths, st.booleans(), st.booleans())
def test_grouped_rows_on_a_cache_in_any_layout(rng, count, length, group, depth, value_depth, flips_k, flips_v):
    query, key, value = operands(rng, count, length, group, depth, value_depth)
    mask = np.where(window(rng, count, length), 0, LOWEST).astype("float32")

    def adjust(f, logits):
        return f("ADD", f("MUL", logits, 0.25), f("CONCATENATION", *[f.input(mask)] * group, axis=2))

    answer = expected(query, key, value, lambda logits: logits / 4 + mask)
    assert_one_faithful_step(grouped_case(query, key, value, adjust, flips_k, flips_v), answer.transpose(HEADS_FIRST))


@given(rngs, queries, positions, groups, depths, st.booleans())
def test_a_boolean_mask_and_a_soft_cap(rng, count, length, group, depth, true_hides):
    query, key, value = operands(rng, count, length, group, depth, depth)
    shown = window(rng, count, length)

    def adjust(f, logits):
        capped = f("MUL", f("TANH", f("DIV", logits, 2.0)), 2.0)
        repeated = f("CONCATENATION", *[f("CAST", f.input(shown ^ true_hides))] * group, axis=1)
        flags = f("RESHAPE", f("NOT_EQUAL", repeated, 0.0, dtype="bool"), (1, 1, -1, length), dtype="bool")
        return f("SELECT_V2", flags, *[capped, -1e4][:: -1 if true_hides else 1])

    answer = expected(query, key, value, lambda logits: np.where(shown, 2 * np.tanh(logits / 2), -1e4))
    assert_one_faithful_step(grouped_case(query, key, value, adjust), answer.transpose(HEADS_FIRST))


@given(rngs, queries, positions, groups, depths, st.booleans())
def test_keys_that_are_transposed_and_repeated_for_each_head(rng, count, length, group, depth, by_ones):
    query, key, value = operands(rng, count, length, group, depth, depth, batch=2)
    mask = np.where(window(rng, count, length), 0, -np.inf).astype("float32")
    f, heads = Formula(), query.shape[1]

    def by_head(values):
        return f("TRANSPOSE", f.input(values.transpose(HEADS_FIRST).copy()), HEADS_FIRST)

    def repeated(values):
        single, shape = f("RESHAPE", by_head(values), (2, 2, 1, length, depth)), (2, 2, group, length, depth)
        all_heads = f("MUL", single, np.ones(shape, "float32")) if by_ones else f("BROADCAST_TO", single, shape)
        return f("RESHAPE", all_heads, (2 * heads, length, depth))

    rows = f("RESHAPE", f("MUL", by_head(query), 0.5), (2 * heads, count, depth))
    logits = f("BATCH_MATMUL", rows, f("TRANSPOSE", f("MUL", repeated(key), 0.5), (0, 2, 1)))
    weights = f("SOFTMAX", f("ADD", f("RESHAPE", logits, (2, heads, count, length)), f.input(mask)), beta=1.0)
    mixed = f("BATCH_MATMUL", f("RESHAPE", weights, (2 * heads, count, length)), repeated(value))
    case = f.case(f("RESHAPE", mixed, query.shape))
    assert_one_faithful_step(case, expected(query, key, value, lambda logits: logits / 4 + mask))


@given(rngs, queries, positions, depths, st.booleans())
def test_a_bias_for_each_head_and_padding_for_each_sample(rng, count, length, depth, keys_first):
    query, key, value = operands(rng, count, length, 1, depth, 5, batch=3)
    bias = noise(rng, (2, count, length))
    padding = np.where(np.arange(length) <= rng.integers(length, size=(3, 1, 1, 1)), 0, -1e9).astype("float32")
    f = Formula()
    if keys_first and count > 1:
        logits = f("TRANSPOSE", f("BATCH_MATMUL", f.input(key), f.input(query), adj_y=True), (0, 1, 3, 2))
    else:
        logits = f("BATCH_MATMUL", f.input(query), f.input(key), adj_y=True)
    weights = f("SOFTMAX", f("ADD", f.input(padding), f("ADD", logits, bias)), beta=1.0)
    case = f.case(f("BATCH_MATMUL", weights, f.input(value)))
    assert_one_faithful_step(case, expected(query, key, value, lambda logits: logits + bias + padding))


@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize("hidden", [LOWEST, -np.inf, np.nan, -3.0, "fill", "mild fill"])
@pytest.mark.parametrize("rows", [slice(1, 2), slice(None)])
def test_rows_that_the_mask_hides_entirely(count, hidden, rows):
    query, key, value = operands(np.random.default_rng(0), count, 300, 1, 8, 8)
    shown = np.tile(np.arange(300) < 20, (1, 1, count, 1))
    shown[:, :, rows] = False
    if isinstance(hidden, str):
        fill = -1e4 if hidden == "fill" else -3.0
        case = grouped_case(query, key, value, lambda f, logits: f("SELECT_V2", f.input(shown), logits, fill))
        answer = expected(query, key, value, lambda logits: np.where(shown, logits, fill))
    else:
        mask = np.where(shown, 0, hidden).astype("float32")
        case = grouped_case(query, key, value, lambda f, logits: f("ADD", logits, f.input(mask)))
        answer = expected(query, key, value, lambda logits: logits + mask)
    assert_one_faithful_step(case, answer.transpose(HEADS_FIRST))


@pytest.mark.parametrize("count", [1, 40])
def test_hidden_blocks_are_never_read(count):
    query, key, value = operands(np.random.default_rng(0), count, 600, 2, 8, 8)
    shown = (np.arange(600) >= 208) & (np.arange(600) < 320)
    mask = np.where(shown, 0, LOWEST).astype("float32")
    answer = expected(query, key, value, lambda logits: logits + mask)
    key[:, :, ~shown] = value[:, :, ~shown] = np.nan
    case = grouped_case(query, key, value, lambda f, logits: f("ADD", logits, f.input(mask)))
    assert_one_faithful_step(case, answer.transpose(HEADS_FIRST))


@pytest.mark.parametrize(
    ("shared", "scores", "mask", "factor"),
    [
        (12, (2, 6, 20, 30), (2, 1, 1, 30), ()),
        (12, (1, 12, 20, 30), (12, 20, 1), ()),
        (12, (12, 20, 30), (1, 1, 20, 30), (30,)),
        (1, (2, 6, 20, 30), (6, 1, 30), ()),
        (1, (3, 4, 4, 5, 30), (4, 1, 5, 30), ()),
        (12, (16, 15, 30), (15, 30), ()),
        (12, (12, 30, 20), (1, 20), ()),
    ],
)
def test_unusual_shapes_around_the_softmax(shared, scores, mask, factor):
    f, rng = Formula(), np.random.default_rng(0)
    query, key, value = (f.input(noise(rng, shape)) for shape in ((12, 20, 4), (shared, 4, 30), (shared, 30, 5)))
    logits = f("RESHAPE", f("MUL", f("BATCH_MATMUL", query, key), noise(rng, factor)), scores)
    weights = f("SOFTMAX", f("ADD", f.input(noise(rng, mask, low=-5)), logits), beta=1.0)
    check(f.case(f("BATCH_MATMUL", f("RESHAPE", weights, (12, 20, 30)), value)), backends=("fused",))
