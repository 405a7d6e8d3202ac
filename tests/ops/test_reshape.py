"""Operators that change or report shapes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import noise, one_op
from support.moving import assert_agrees, assert_gives, assert_refused, element_types, every_type, operand
from support.strategies import rngs, shapes


@given(rngs, shapes(min_rank=1, max_rank=6), element_types, st.booleans(), st.booleans())
def test_reshape(rng, shape, dtype, leave_one_out, as_option):
    x = noise(rng, shape, dtype)
    sizes = rng.permutation([*shape[2:], np.prod(shape[:2])]).tolist()
    if leave_one_out:
        sizes[rng.integers(len(sizes))] = -1
    options = {"new_shape": sizes} if as_option else {}
    case = one_op("RESHAPE", [x] if as_option else [x, operand(rng, sizes)], dtype, **options)
    assert_agrees(case, x.reshape(sizes))


@pytest.mark.parametrize(("shape", "sizes", "result"), [((0, 4), [-1, 2], (0, 2)), ((0, 6), [0, -1, 2], (0, 3, 2))])
def test_reshape_of_an_empty_tensor(shape, sizes, result):
    assert_agrees(one_op("RESHAPE", [np.zeros(shape, "float32"), sizes]), np.zeros(result))


def test_reshape_to_a_scalar_by_the_old_spelling():
    assert_agrees(one_op("RESHAPE", [np.float32([7])], new_shape=[0]), 7)


@given(rngs, shapes(max_rank=5, max_size=2), element_types)
def test_squeeze(rng, shape, dtype):
    x = noise(rng, shape, dtype)
    axes = [
        axis - len(shape) * int(rng.integers(2)) for axis, size in enumerate(shape) if size == 1 and rng.random() < 0.5
    ]
    assert_agrees(one_op("SQUEEZE", [x], dtype, squeeze_dims=axes), x.squeeze(tuple(axes) or None))


@given(rngs, shapes(min_rank=1), every_type, st.sampled_from(["int32", "int64"]))
def test_expand_dims(rng, shape, dtype, axis_type):
    x, axis = noise(rng, shape, dtype), rng.integers(-len(shape) - 1, len(shape) + 1)
    assert_agrees(one_op("EXPAND_DIMS", [x, operand(rng, axis, axis_type)], dtype), np.expand_dims(x, axis))


@given(rngs, shapes(max_rank=3), element_types, element_types)
def test_bitcast(rng, shape, source, target):
    ratio = np.dtype(target).itemsize / np.dtype(source).itemsize
    x = noise(rng, (*shape, int(ratio)) if ratio > 1 else shape, source)
    expected = x.ravel().view(target).reshape((*shape, -1) if ratio < 1 else shape)
    assert_agrees(one_op("BITCAST", [x], target), expected)


@given(rngs, shapes(min_size=0), element_types, st.sampled_from(["int32", "int64"]))
def test_shape_and_rank(rng, shape, dtype, size_type):
    x = noise(rng, shape, dtype)
    assert_agrees(one_op("SHAPE", [x], size_type, out_type=size_type.upper()), shape)
    assert_agrees(one_op("RANK", [x], "int32"), len(shape))


@given(rngs, shapes(min_rank=1), st.sampled_from(["int32", "int64"]))
def test_broadcast_args(rng, shape, dtype):
    a, b = (np.where(rng.random(len(shape)) < 0.4, 1, shape)[rng.integers(len(shape)) :] for _ in range(2))
    case = one_op("BROADCAST_ARGS", [operand(rng, a, dtype), operand(rng, b, dtype)], dtype)
    assert_agrees(case, np.broadcast_shapes(tuple(a), tuple(b)))


def test_strings_keep_their_bytes():
    words = np.array([b"a", b"", b"fine", b"film"])
    assert_gives(one_op("RESHAPE", [words, [2, 2]], "string"), words.reshape(2, 2))


def test_bad_shapes_are_quoted():
    x = np.zeros((2, 3), "float32")
    assert_refused(one_op("RESHAPE", [x, np.int32([4, -1])]), r"RESHAPE.*cannot reshape \[2, 3\] .* to \[4, -1\]")
    assert_refused(one_op("RESHAPE", [x, [-1, -1]]), "more than one size open")
    assert_refused(one_op("SQUEEZE", [x], squeeze_dims=[1]), r"axis 1 of shape \[2, 3\]")
    assert_refused(one_op("EXPAND_DIMS", [x, 3]), r"axis 3 to shape \[2, 3\]")
    assert_refused(one_op("BITCAST", [x], "int64"), "must have size 2")
    assert_refused(one_op("BROADCAST_ARGS", [np.int32([2]), np.int32([3])], "int32"), r"\[2\] and \[3\]")
