"""Operators that read a tensor at listed places."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlite.builder import ModelBuilder
from support import Case, Const, Output, check, noise, one_op
from support.moving import assert_agrees, assert_gives, assert_refused, element_types, every_type, operand
from support.strategies import rngs, shapes

index_types = st.sampled_from(["int16", "int32", "int64"])


@given(rngs, shapes(1, 4), shapes(0, 2), element_types, index_types)
def test_gather(rng, shape, picks, dtype, index_type):
    axis = int(rng.integers(len(shape)))
    batch_dims = int(rng.integers(axis + 1))
    indices = operand(rng, rng.integers(shape[axis], size=shape[:batch_dims] + picks), index_type)
    signed_axis = axis - len(shape) * int(rng.integers(2))
    check(one_op("GATHER", [noise(rng, shape, dtype), indices], dtype, axis=signed_axis, batch_dims=batch_dims))


@given(rngs, shapes(1, 3, max_size=40), shapes(0, 2, min_size=0), every_type)
def test_gather_in_every_type(rng, shape, picks, dtype):
    x, axis = noise(rng, shape, dtype), int(rng.integers(len(shape)))
    indices = rng.integers(shape[axis], size=picks)
    assert_gives(one_op("GATHER", [x, operand(rng, indices)], dtype, axis=axis), x.take(indices.astype(np.intp), axis))


@pytest.mark.parametrize("axis", [0, 1])
def test_large_gathers_on_threads(axis):
    rng = np.random.default_rng(0)
    x, indices = noise(rng, (301, 301)), rng.integers(301, size=500, dtype="int32")
    assert_gives(one_op("GATHER", [x, indices], axis=axis), x.take(indices, axis), num_threads=3)


@pytest.mark.parametrize("width", [5, 6])
def test_gather_from_a_packed_table(width):
    table, model = noise(np.random.default_rng(0), (7, width), "int8", -8, 7), ModelBuilder()
    packed = {"dtype": "int4", "scale": 1.0}
    rows = model.op("GATHER", [model.constant(table, **packed), model.input((3,), "int32")], model.tensor(**packed))
    content = model.build(model.op("DEQUANTIZE", [rows], model.tensor()))
    assert_gives(Case(content, [np.int32([5, 0, 3])]), table[[5, 0, 3]])


@given(rngs, shapes(1, 4), shapes(0, 2), element_types | st.just("S"), index_types)
def test_gather_nd(rng, shape, picks, dtype, index_type):
    x, depth = noise(rng, shape, dtype), rng.integers(1, len(shape) + 1)
    points = rng.integers(shape[:depth], size=(*picks, depth))
    case = one_op("GATHER_ND", [x, operand(rng, points, index_type)], dtype)
    assert_gives(case, x[tuple(np.moveaxis(points, -1, 0))])
    if dtype != "S":
        check(case, backends=["reference"])


@given(rngs, shapes(1, 4), shapes(0, 2), element_types, st.sampled_from(["int32", "int64"]))
def test_stablehlo_gather(rng, shape, batch, dtype, index_type):
    sizes = rng.integers(1, np.add(shape, 1))
    collapsed = [axis for axis, size in enumerate(sizes) if size == 1 and rng.random() < 0.7]
    index_map = rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)].tolist()
    vector_axis, kept = int(rng.integers(len(batch) + 1)), len(shape) - len(collapsed)
    indices = rng.integers(0, 8, (*batch[:vector_axis], len(index_map), *batch[vector_axis:]))
    case = one_op(
        "STABLEHLO_GATHER",
        [noise(rng, shape, dtype), operand(rng, indices, index_type)],
        Output(dtype, [1] * (len(batch) + kept)),
        offset_dims=sorted(rng.permutation(len(batch) + kept)[:kept].tolist()),
        collapsed_slice_dims=collapsed,
        start_index_map=index_map,
        index_vector_dim=vector_axis,
        slice_sizes=sizes.tolist(),
    )
    check(case)


@given(rngs, shapes(2, 3), element_types)
def test_embedding_lookup(rng, shape, dtype):
    table, ids = noise(rng, shape, dtype), rng.integers(shape[0], size=5, dtype="int32")
    assert_agrees(one_op("EMBEDDING_LOOKUP", [ids, Const(table)], dtype), table[ids])


@given(
    rngs, shapes(2, 3, max_size=21), st.sampled_from([8, 4, 2]), st.booleans(), st.sampled_from(["float32", "float16"])
)
def test_embedding_lookup_dequantizes(rng, shape, bits, per_row, dtype):
    table = noise(rng, shape, "int8", -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    scales, ids = noise(rng, shape[0] if per_row else 1, low=0.1), rng.integers(shape[0], size=5, dtype="int32")
    case = one_op("EMBEDDING_LOOKUP", [ids, Const(table, dtype=f"int{bits}", scale=scales)], dtype)
    assert_gives(case, (table.T * scales).T[ids].astype(dtype))
    # LiteRT misreads the rows that start inside a byte.
    if table[0].size * bits % 8 == 0:
        check(case, backends=["reference"])


@pytest.mark.parametrize("bits", [4, 2])
def test_embedding_lookup_with_a_scale_for_each_block(bits):
    rng, model = np.random.default_rng(0), ModelBuilder()
    table, scales = noise(rng, (6, 96), "int8", -2, 1), noise(rng, (6, 3), "float16", 0.1)
    blocks = {"scales": model.constant(scales), "zero_points": -1, "block_size": 32}
    stored = model.constant(table, f"int{bits}", quantization={"details": ("BlockwiseQuantization", blocks)})
    content = model.build(model.op("EMBEDDING_LOOKUP", [model.input((3,), "int32"), stored], model.tensor()))
    assert_agrees(Case(content, [np.int32([5, 0, 2])]), (table * np.float32(scales).repeat(32, 1))[[5, 0, 2]])


@given(rngs, shapes(2, 3, max_size=12), shapes(2, 3), st.sampled_from(["SUM", "MEAN", "SQRTN"]))
def test_embedding_lookup_sparse(rng, table_shape, dense_shape, combiner):
    points = np.argwhere(rng.random(dense_shape) <= max(0.5, 2 / np.prod(dense_shape))).astype("int32")
    ids, weights = rng.integers(table_shape[0], size=len(points), dtype="int32"), noise(rng, len(points), low=0.1)
    operands = [ids, points, operand(rng, dense_shape), weights, noise(rng, table_shape)]
    check(one_op("EMBEDDING_LOOKUP_SPARSE", operands, combiner=combiner))


@given(rngs, shapes(1, 3), element_types | st.just("S"))
def test_hashtable_lookup(rng, shape, dtype):
    keys, queries = np.sort(rng.permutation(10)[: shape[0]] - 3), rng.integers(-4, 8, 6)
    table = noise(rng, shape[:1] if dtype == "S" else shape, dtype)
    check(one_op("HASHTABLE_LOOKUP", [np.int32(queries), operand(rng, keys), table], [dtype, "uint8"]))


@pytest.mark.parametrize("index", [-1, 3, 2**40])
def test_an_index_out_of_range_is_quoted(index):
    x, indices = np.zeros((3, 3), "float32"), np.int64([0, index])
    assert_refused(one_op("GATHER", [x, indices]), rf"node 0 \(GATHER\).*index {index} \(at position 1\).* size 3")
    assert_refused(one_op("GATHER_ND", [x, indices]), rf"index \[0, {index}\].* shape \[3, 3\]")
    assert_refused(one_op("EMBEDDING_LOOKUP", [indices, Const(np.int8(x), scale=1.0)]), f"index {index} ")
    points = np.stack([indices, [0, 0]], 1)
    assert_refused(one_op("EMBEDDING_LOOKUP_SPARSE", [[0, 0], points, [3, 3], [1.0, 1.0], x]), rf"index \[{index}\]")
