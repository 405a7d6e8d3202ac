"""Operators that reorder or repeat elements."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlite.builder import ModelBuilder
from support import Case, Input, Output, check, noise, one_op
from support.moving import assert_agrees, assert_gives, assert_refused, element_types, every_type, operand
from support.strategies import quantization, rngs, shapes

SIZES = ["uint8", "int16", "float32", "int64"]
blocks = st.integers(1, 3)


@given(rngs, shapes(min_rank=1, max_rank=6), element_types)
def test_transpose(rng, shape, dtype):
    x, axes = noise(rng, shape, dtype), rng.permutation(len(shape))
    signed = axes - len(shape) * rng.integers(2, size=len(shape))
    assert_agrees(one_op("TRANSPOSE", [x, operand(rng, signed)], dtype), x.transpose(axes))


@pytest.mark.parametrize("dtype", SIZES)
def test_transpose_at_every_tile_size(dtype):
    rng, model, inputs = np.random.default_rng(0), ModelBuilder(), []
    for shape in itertools.product([2], *[[2, 3, 4, 5, 15, 16, 17, 33, 64, 67, 130]] * 2):
        inputs.append(noise(rng, shape, dtype))
        operands = [model.input(shape, dtype), model.constant([0, 2, 1])]
        model.outputs.append(model.op("TRANSPOSE", operands, model.tensor((), dtype)))
    assert_gives(Case(model.build(), inputs), *(x.swapaxes(1, 2) for x in inputs), backends=["builtin"])


@pytest.mark.parametrize("dtype", SIZES)
@pytest.mark.parametrize("axes", [(0, 3, 1, 2), (0, 2, 3, 1), (2, 1, 0, 3), (3, 2, 1, 0), (0, 1, 2, 3)])
def test_large_transposes_on_threads(dtype, axes):
    x = noise(np.random.default_rng(0), (3, 181, 167, 3), dtype)
    assert_gives(one_op("TRANSPOSE", [x, list(axes)], dtype), x.transpose(axes), backends=["builtin"], num_threads=3)


@given(rngs, shapes(max_rank=5, min_size=0, max_size=4), every_type)
def test_every_type_and_empty_tensors(rng, shape, dtype):
    x, axes = noise(rng, shape, dtype), rng.permutation(len(shape))
    multiples = rng.integers(0, 3, len(shape))
    assert_gives(one_op("TRANSPOSE", [x, operand(rng, axes)], dtype), x.transpose(axes))
    assert_gives(one_op("TILE", [x, operand(rng, multiples)], dtype), np.tile(x, multiples))
    assert_gives(one_op("REVERSE_V2", [x, operand(rng, axes[:2])], dtype), np.flip(x, tuple(axes[:2])))


@given(rngs, shapes(min_rank=1, max_size=5))
def test_packed_integers(rng, shape):
    x, axes, model = noise(rng, shape, "int8", -8, 7), rng.permutation(len(shape)), ModelBuilder()
    packed = {"dtype": "int4", "scale": 1.0}
    moved = model.op(
        "TRANSPOSE", [model.constant(x, **packed), model.input(axes.shape, "int32")], model.tensor(**packed)
    )
    joined = model.op("CONCATENATION", [moved, moved], model.tensor(**packed), axis=-1)
    flipped = model.op("REVERSE_V2", [joined, model.constant([0])], model.tensor(**packed))
    content = model.build(model.op("DEQUANTIZE", [flipped], model.tensor()))
    assert_gives(Case(content, [np.int32(axes)]), np.concatenate([x.transpose(axes)] * 2, -1)[::-1])


@given(rngs, shapes(4, 4), blocks, st.sampled_from(["float32", "int8", "uint8", "int32", "int64"]))
def test_depth_to_space_and_back(rng, shape, block, dtype):
    n, h, w, c = shape
    deep = noise(rng, (n, h, w, block * block * c), dtype)
    wide = deep.reshape(n, h, w, block, block, c).swapaxes(2, 3).reshape(n, h * block, w * block, c)
    assert_agrees(one_op("DEPTH_TO_SPACE", [deep], dtype, block_size=block), wide)
    assert_agrees(one_op("SPACE_TO_DEPTH", [wide], dtype, block_size=block), deep)


@given(rngs, shapes(3, 4), element_types)
def test_space_to_batch(rng, shape, dtype):
    block = rng.integers(1, 4, len(shape) - 2)
    before = rng.integers(0, 5, block.size)
    after = -(before + shape[1:-1]) % block + block * rng.integers(2, size=block.size)
    details = quantization(rng, dtype)
    operands = [Input(noise(rng, shape, dtype), **details), operand(rng, block), operand(rng, np.c_[before, after])]
    check(one_op("SPACE_TO_BATCH_ND", operands, Output(dtype, **details)))


@given(rngs, shapes(3, 4), element_types)
def test_batch_to_space(rng, shape, dtype):
    block = rng.integers(1, 4, len(shape) - 2)
    crops = rng.integers(0, (block * shape[1:-1] + 1) // 2, (2, block.size)).T
    x = noise(rng, (shape[0] * block.prod(), *shape[1:]), dtype)
    check(one_op("BATCH_TO_SPACE_ND", [x, operand(rng, block), operand(rng, crops)], dtype))


@given(rngs, shapes(min_rank=1, max_size=20, max_rank=3), element_types)
def test_reverse(rng, shape, dtype):
    x, first = noise(rng, shape, dtype), rng.integers(len(shape))
    axes = range(first, rng.integers(first, len(shape)) + 1)
    assert_agrees(one_op("REVERSE_V2", [x, operand(rng, axes)], dtype), np.flip(x, tuple(axes)))


@given(rngs, shapes(2, 5), st.sampled_from(["float32", "uint8", "int16", "int64"]), st.sampled_from(["int32", "int64"]))
def test_reverse_sequence(rng, shape, dtype, length_type):
    sequence, batch = rng.permutation(len(shape))[:2].tolist()
    lengths = operand(rng, rng.integers(0, shape[sequence] + 1, shape[batch]), length_type)
    check(one_op("REVERSE_SEQUENCE", [noise(rng, shape, dtype), lengths], dtype, seq_dim=sequence, batch_dim=batch))


@given(rngs, shapes(min_rank=1), element_types, st.sampled_from(["int32", "int64"]))
def test_tile(rng, shape, dtype, size_type):
    x, multiples = noise(rng, shape, dtype), rng.choice([1, 1, 2, 3, 17], len(shape))
    assert_agrees(one_op("TILE", [x, operand(rng, multiples, size_type)], dtype), np.tile(x, multiples))


@given(rngs, shapes(min_rank=1, max_rank=3, max_size=40), element_types, st.sampled_from(["int32", "int64"]))
def test_broadcast_to(rng, shape, dtype, size_type):
    x = noise(rng, np.where(rng.random(len(shape)) < 0.5, 1, shape)[rng.integers(len(shape)) :], dtype)
    case = one_op("BROADCAST_TO", [x, operand(rng, shape, size_type)], dtype, version=2)
    assert_agrees(case, np.broadcast_to(x, shape))


@given(rngs, shapes(min_rank=1, min_size=0), st.sampled_from(["float32", "float16", "int8", "int64", "bool", "S"]))
def test_fill(rng, shape, dtype):
    value = noise(rng, (), dtype)
    assert_gives(one_op("FILL", [operand(rng, shape), value], dtype), np.full(shape, value))


@given(rngs, shapes(), st.sampled_from(["float32", "int32", "int64"]))
def test_zeros_like(rng, shape, dtype):
    assert_agrees(one_op("ZEROS_LIKE", [noise(rng, shape, dtype)], dtype), np.zeros(shape))


@given(rngs, shapes(min_rank=2), st.sampled_from(["float32", "int8", "int32", "int64"]))
def test_diagonals(rng, shape, dtype):
    x, diagonals = noise(rng, shape, dtype), noise(rng, (*shape[:-2], min(shape[-2:])), dtype)
    assert_agrees(one_op("MATRIX_DIAG", [x], dtype), x[..., None] * np.eye(shape[-1], dtype=dtype))
    check(one_op("MATRIX_SET_DIAG", [x, diagonals], dtype))


def test_bad_operands_are_quoted():
    x = np.zeros((2, 3, 4, 2), "float32")
    assert_refused(one_op("TRANSPOSE", [x, [0, 1, 1, 2]]), r"\[0, 1, 1, 2\] repeats axis 1")
    assert_refused(one_op("TRANSPOSE", [x, [0, 1, 2, 4]]), "axis 4 is out of range")
    assert_refused(one_op("DEPTH_TO_SPACE", [x], block_size=2), "not a multiple of 2 x 2")
    assert_refused(one_op("SPACE_TO_DEPTH", [x], block_size=0), "block_size is 0")
    assert_refused(one_op("SPACE_TO_BATCH_ND", [x, [2, 2], [[0, 0], [0, 0]]]), "padded to 3")
    assert_refused(one_op("BATCH_TO_SPACE_ND", [x, [2, 1], [[4, 3], [0, 0]]]), "cannot crop 4 and 3")
    assert_refused(one_op("TILE", [x, np.int32([1, 1, -1, 1])]), r"\[1, 1, -1, 1\]")
    assert_refused(one_op("BROADCAST_TO", [x, [2, 3, 1, 2]]), r"to \[2, 3, 1, 2\]")
    assert_refused(one_op("FILL", [np.int32([2, -3]), 1.0]), "cannot be -3")
    assert_refused(one_op("REVERSE_SEQUENCE", [x, np.int32([1, 4])], seq_dim=1), "length 4 .* 3 steps")
