"""Operators that write at listed places, and those that find places."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlite.builder import ModelBuilder
from support import Case, check, noise, one_op, run
from support.moving import assert_agrees, assert_gives, assert_refused, element_types, operand
from support.strategies import rngs, shapes

index_types = st.sampled_from(["int32", "int64"])
scattered_types = st.sampled_from(["float32", "int8", "uint8", "int32", "int64"])
float_or_int = st.sampled_from(["float32", "int32"])


@given(rngs, shapes(1, 4), shapes(1, 2), scattered_types | st.just("bool"))
def test_scatter_nd(rng, shape, picks, dtype):
    depth = rng.integers(1, len(shape) + 1)
    points, updates = rng.integers(shape[:depth], size=(*picks, depth)), noise(rng, picks + shape[depth:], dtype)
    expected = np.zeros(shape, dtype)
    np.add.at(expected, tuple(np.moveaxis(points, -1, 0)), updates)
    assert_agrees(one_op("SCATTER_ND", [operand(rng, points), updates, operand(rng, shape)], dtype), expected)


@given(rngs, shapes(1, 4), scattered_types, index_types, st.booleans())
def test_sparse_to_dense(rng, shape, dtype, index_type, one_value):
    points = rng.integers(shape, size=(5, len(shape)))
    points = points.ravel() if len(shape) == 1 and rng.random() < 0.5 else points
    values = [noise(rng, () if one_value else 5, dtype), noise(rng, (), dtype)]
    check(
        one_op("SPARSE_TO_DENSE", [operand(rng, points, index_type), operand(rng, shape, index_type), *values], dtype)
    )


@given(rngs, shapes(0, 3), scattered_types | st.just("bool"), index_types, st.integers(1, 5))
def test_one_hot(rng, shape, dtype, index_type, depth):
    operands = [noise(rng, shape, index_type, -1, depth), operand(rng, depth), *noise(rng, 2, dtype)]
    check(one_op("ONE_HOT", operands, dtype, axis=int(rng.integers(-1, len(shape) + 1))))


@given(rngs, shapes(1, 3), shapes(0, 2), st.sampled_from([None, "ADD", "MULTIPLY", "MINIMUM", "MAXIMUM"]), float_or_int)
def test_stablehlo_scatter(rng, shape, batch, function, dtype):
    sizes = rng.integers(1, np.add(shape, 1))
    inserted = [axis for axis, size in enumerate(sizes) if size == 1 and rng.random() < 0.7]
    window = np.delete(sizes, inserted).tolist()
    index_map = rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)].tolist()
    vector_axis = int(rng.integers(len(batch) + 1))
    indices = rng.integers(0, 5, (*batch[:vector_axis], len(index_map), *batch[vector_axis:]), "int32")
    # Which of two overlapping updates wins is defined only where the window's axes come last.
    places = rng.permutation(len(batch) + len(window)) if function else np.arange(len(batch) + len(window))
    window_axes, updates_shape = sorted(places[len(batch) :].tolist()), list(batch)
    for axis, size in zip(window_axes, window, strict=True):
        updates_shape.insert(axis, size)

    model, inputs = ModelBuilder(), [noise(rng, shape, dtype), indices, noise(rng, updates_shape, dtype)]
    body = model.subgraph()
    old, new = body.input((), dtype), body.input((), dtype)
    body.outputs = [body.op(f"STABLEHLO_{function}", [old, new], body.tensor((), dtype)) if function else new]
    output = model.op(
        "STABLEHLO_SCATTER",
        [model.input(x.shape, x.dtype) for x in inputs],
        model.tensor(shape, dtype),
        update_window_dims=window_axes,
        inserted_window_dims=inserted,
        scatter_dims_to_operand_dims=index_map,
        index_vector_dim=vector_axis,
        update_computation_subgraph_index=body.index,
    )
    check(Case(model.build(output), inputs))


@given(rngs, shapes(1, 3), float_or_int)
def test_segment_sum(rng, shape, dtype):
    ids = np.cumsum([0, *rng.integers(2, size=shape[0] - 1)])
    check(one_op("SEGMENT_SUM", [noise(rng, shape, dtype), operand(rng, ids)], dtype))


@given(rngs, shapes(1, 4), float_or_int, st.sampled_from(["SUM", "PROD", "MAX", "MIN"]), st.integers(1, 6))
def test_unsorted_segments(rng, shape, dtype, function, count):
    ids = rng.integers(-1, count, shape[: rng.integers(1, len(shape) + 1)])
    operands = [noise(rng, shape, dtype), operand(rng, ids), operand(rng, count)]
    check(one_op(f"UNSORTED_SEGMENT_{function}", operands, dtype))


@given(rngs, shapes(1, 5), scattered_types | st.just("bool"), st.floats(0, 1))
def test_where(rng, shape, dtype, density):
    x = noise(rng, shape, dtype) * (rng.random(shape) < density)
    assert_agrees(one_op("WHERE", [x], "int64"), np.argwhere(x))


@given(rngs, st.integers(1, 200), element_types, index_types)
def test_unique(rng, size, dtype, index_type):
    x = rng.choice(noise(rng, 60, dtype), size)
    check(one_op("UNIQUE", [x], [dtype, index_type], idx_out_type=index_type.upper()))


def test_unique_takes_both_zeros_as_one():
    case = one_op("UNIQUE", [np.float32([0, 1, -0.0])], ["float32", "int32"])
    assert_agrees(case, [0, 1], [0, 1, 0])


def test_unique_takes_all_nans_as_one():
    nans = np.uint32([0x7FC00000, 0xFFC00000, 0x7FC00001, 0x7FC12345]).view("float32")
    values, numbers = run(one_op("UNIQUE", [nans], ["float32", "int32"]))
    assert (np.isnan(values).tolist(), numbers.tolist()) == ([True], [0, 0, 0, 0])


@given(rngs, shapes(0, 2), st.integers(1, 300), element_types, st.sampled_from(["int16", "int32"]))
def test_top_k(rng, batch, length, dtype, index_type):
    x, k = rng.choice(noise(rng, 100, dtype), (*batch, length)), int(length ** rng.random())
    order = np.argsort(-x.astype(float), kind="stable")[..., :k]
    case = one_op("TOPK_V2", [x, operand(rng, k, index_type)], [dtype, index_type])
    assert_agrees(case, np.take_along_axis(x, order, -1), order)


def test_top_k_puts_nan_last_on_threads():
    x = noise(np.random.default_rng(0), (40, 900))
    x[:, :850] = np.nan
    order = np.argsort(-x, kind="stable")[:, :60]
    case = one_op("TOPK_V2", [x, 60], ["float32", "int32"])
    assert_gives(case, np.take_along_axis(x, order, -1), order, num_threads=3)


@given(rngs, st.sampled_from(["float32", "int32", "int64"]), st.sampled_from([-3.3, -1, 1, 2.1, 7]))
def test_range(rng, dtype, step):
    start, limit = np.sort(rng.uniform(-40, 40, 2))[:: 1 if step > 0 else -1]
    check(one_op("RANGE", [operand(rng, value, dtype) for value in (start, limit, step)], dtype))


@pytest.mark.parametrize("step", [0, -1])
def test_a_range_that_never_ends_is_refused(step):
    assert_refused(one_op("RANGE", [1, 5, np.int32(step)], "int32"), f"from 1 to 5 in steps of {step}")


def test_bad_indices_are_quoted():
    x = np.zeros(2, "float32")
    assert_refused(one_op("SCATTER_ND", [np.int32([[0], [4]]), x, [4]]), r"index \[4\] \(at position 1\).* shape \[4\]")
    assert_refused(one_op("SCATTER_ND", [[[0]], x, [4]]), r"updates has shape \[2\]; expected \[1\]")
    assert_refused(one_op("SPARSE_TO_DENSE", [np.int32([0, -1]), [4], x, 0.0]), r"index \[-1\]")
    assert_refused(one_op("SEGMENT_SUM", [x, np.int32([1, 0])]), "segment id 0 .* out of order")
    assert_refused(one_op("UNSORTED_SEGMENT_MAX", [x, np.int32([0, 3]), 3]), "segment id 3 .* 3 segments")
    assert_refused(one_op("TOPK_V2", [x, np.int32(3)], ["float32", "int32"]), r"k is 3, .*\[2\]")
