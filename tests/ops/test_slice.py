"""Operators that take or replace parts of a tensor."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from support import Input, Output, check, interpreter, noise, one_op
from support.moving import assert_agrees, assert_gives, assert_refused, element_types, every_type, operand
from support.strategies import quantization, rngs, shapes


def signed_axis(rng, rank):
    return int(rng.integers(-rank, rank))


@given(rngs, shapes(1, 5), element_types | st.just("S"), st.sampled_from(["int32", "int64"]))
def test_slice(rng, shape, dtype, index_type):
    x, begin = noise(rng, shape, dtype), rng.integers(0, shape)
    size = np.where(rng.random(len(shape)) < 0.2, -1, rng.integers(1, shape - begin + 1))
    case = one_op("SLICE", [x, operand(rng, begin, index_type), operand(rng, size, index_type)], dtype)
    assert_agrees(case, x[tuple(slice(b, None if n < 0 else b + n) for b, n in zip(begin, size, strict=True))])


def random_index(rng, shape):
    """A NumPy index with ranges, integers, new axes and perhaps an ellipsis."""

    def entry(size):
        if rng.random() < 0.25:
            return int(rng.integers(-size, size))
        start, stop = (None if rng.random() < 0.4 else int(rng.integers(-size - 2, size + 3)) for _ in range(2))
        return slice(start, stop, int(rng.choice([1, 1, 2, 3, -1, -2])))

    index = [entry(size) for size in shape]
    first, last = sorted(rng.integers(0, len(shape) + 1, 2))
    index = [*index[:first], ..., *index[last:]] if rng.random() < 0.4 else index[: max(last, 1)]
    if rng.random() < 0.4:
        index.insert(rng.integers(len(index) + 1), None)
    return tuple(index)


def strided_slice(rng, x, index):
    def mask(applies):
        return sum(1 << i for i, entry in enumerate(index) if applies(entry))

    def bounds(entry):
        if isinstance(entry, slice):
            return entry.start or 0, entry.stop or 0, entry.step
        return (entry, entry + 1, 1) if isinstance(entry, int) else (0, 0, 1)

    return one_op(
        "STRIDED_SLICE",
        [x, *(operand(rng, values) for values in zip(*map(bounds, index), strict=True))],
        x.dtype,
        begin_mask=mask(lambda entry: isinstance(entry, slice) and entry.start is None),
        end_mask=mask(lambda entry: isinstance(entry, slice) and entry.stop is None),
        ellipsis_mask=mask(lambda entry: entry is ...),
        new_axis_mask=mask(lambda entry: entry is None),
        shrink_axis_mask=mask(lambda entry: isinstance(entry, int)),
    )


@settings(max_examples=4 * settings().max_examples)
@given(rngs, shapes(1, 4, max_size=7) | shapes(1, 2, 30, 70), every_type)
def test_strided_slice_is_numpy_indexing(rng, shape, dtype):
    x, index = noise(rng, shape, dtype), random_index(rng, shape)
    assert_gives(strided_slice(rng, x, index), x[index])


@given(rngs, shapes(1, 4, min_size=2), element_types)
def test_strided_slice_agrees_with_litert(rng, shape, dtype):
    x = noise(rng, shape, dtype)
    index = random_index(rng, shape)
    # LiteRT reads past its operands where an ellipsis stands for no axis at all.
    assume(... not in index or len(index) - index.count(None) <= len(shape))
    assert_agrees(strided_slice(rng, x, index), x[index])


@given(rngs, shapes(1, 4), element_types)
def test_strided_slice_with_lengths(rng, shape, dtype):
    x, begin, strides = noise(rng, shape, dtype), rng.integers(0, shape), rng.integers(1, 3, len(shape))
    length = rng.integers(1, shape - begin + 1)
    case = one_op("STRIDED_SLICE", [x, operand(rng, begin), length.tolist(), strides.tolist()], dtype, offset=True)
    assert_agrees(case, x[tuple(map(slice, begin, begin + length, strides))])


@pytest.mark.parametrize(
    ("name", "others", "options"),
    [
        ("SLICE", [[1, 3]], {}),
        ("STRIDED_SLICE", [[1, 3], [1, 1]], {"offset": True}),
        ("STRIDED_SLICE", [np.int32([0, 0]), [1, 1]], {"shrink_axis_mask": 1, "begin_mask": 2, "end_mask": 2}),
    ],
)
def test_a_moving_slice_keeps_a_static_shape(name, others, options):
    x = np.arange(12, dtype="float32").reshape(4, 3)
    loaded = interpreter(one_op(name, [x, np.int32([0, 0]), *others], **options).model)
    loaded.allocate_tensors()
    output = loaded.get_output_details()[0]
    assert output["shape"].prod() == 3
    loaded.set_tensor(0, x)
    for row in (2, 0, 3):
        loaded.set_tensor(1, np.int32([row, 0]))
        loaded.invoke()
        assert loaded.get_tensor(output["index"]).ravel().tolist() == x[row].tolist()


@given(rngs, shapes(1, 5), element_types, st.integers(1, 5))
def test_concatenation_and_split(rng, shape, dtype, count):
    axis, sizes = signed_axis(rng, len(shape)), rng.integers(0, 5, count) + np.eye(count, dtype=int)[0]
    x = noise(rng, shape, dtype).take(rng.integers(shape[axis], size=sizes.sum(), dtype=np.intp), axis)
    parts = np.split(x, sizes.cumsum()[:-1], axis)
    assert_agrees(one_op("CONCATENATION", parts, dtype, axis=axis), x)
    if rng.random() < 0.5:
        sizes[rng.integers(count)] = -1
    operands = [x, operand(rng, sizes, rng.choice(["int32", "int64"])), operand(rng, axis)]
    assert_agrees(one_op("SPLIT_V", operands, [dtype] * count, num_splits=count), *parts)


@given(rngs, shapes(0, 4), st.sampled_from(["float32", "int8", "uint8", "int16", "int32"]), st.integers(1, 5))
def test_pack_unpack_and_even_split(rng, shape, dtype, count):
    parts, axis = [noise(rng, shape, dtype) for _ in range(count)], signed_axis(rng, len(shape) + 1)
    x = np.stack(parts, axis)
    assert_agrees(one_op("PACK", parts, dtype, axis=axis, values_count=count), x)
    assert_agrees(one_op("UNPACK", [x], [dtype] * count, axis=axis, num=count), *parts)
    assert_agrees(
        one_op("SPLIT", [operand(rng, axis), x], [dtype] * count, num_splits=count), *np.split(x, count, axis)
    )


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64", "complex128"])
@pytest.mark.parametrize("widths", [(1, 1), (1, 1, 1), (2,) * 4, (1,) * 9, (3, 5, 9, 17, 40), (70, 300, 1100)])
def test_many_lines_of_each_length(dtype, widths):
    rng = np.random.default_rng(0)
    parts = [noise(rng, (150_001 // sum(widths), width), dtype) for width in widths]
    x, arguments = np.hstack(parts), {"backends": ["builtin"], "num_threads": 2}
    assert_gives(one_op("CONCATENATION", parts, dtype, axis=1), x, **arguments)
    assert_gives(
        one_op("SPLIT_V", [x, list(widths), 1], [dtype] * len(parts), num_splits=len(parts)), *parts, **arguments
    )


@given(rngs, shapes(1, 3, max_size=40))
def test_concatenation_requantizes(rng, shape):
    shared = quantization(rng, "uint8")
    parts = [Input(noise(rng, shape, "uint8"), **details) for details in (shared, quantization(rng, "uint8"))]
    check(one_op("CONCATENATION", parts, Output("uint8", **shared), axis=signed_axis(rng, len(shape))))


def test_concatenation_of_strings_and_of_scalars():
    words = np.array([[b"a", b""], [b"fine", b"film"]])
    assert_gives(one_op("CONCATENATION", [words, words[:, :1]], "string", axis=1), np.hstack([words, words[:, :1]]))
    assert_agrees(one_op("CONCATENATION", [3, 4], "int32"), [3, 4])


@given(rngs, shapes(1, 5), st.sampled_from(["float32", "bool", "int8", "int64"]), st.sampled_from(["int32", "int64"]))
def test_dynamic_update_slice(rng, shape, dtype, index_type):
    update = noise(rng, rng.integers(1, np.add(shape, 1)), dtype)
    start = operand(rng, rng.integers(-2, np.add(shape, 2)), index_type)
    check(one_op("DYNAMIC_UPDATE_SLICE", [noise(rng, shape, dtype), update, start], dtype))


def test_bad_operands_are_quoted():
    x = np.zeros((2, 3), "float32")
    assert_refused(one_op("SLICE", [x, np.int32([1, 2]), [1, 2]]), r"size \[1, 2\] at \[1, 2\] does not fit")
    assert_refused(one_op("SLICE", [x, [0, -1], [1, -1]]), r"at \[0, -1\] does not fit")
    assert_refused(one_op("STRIDED_SLICE", [x, [0], [1], [0]]), "include a zero")
    assert_refused(one_op("STRIDED_SLICE", [x, np.int32([2]), [3], [1]], shrink_axis_mask=1), "index 2 is out of range")
    assert_refused(one_op("CONCATENATION", [x, x.T]), r"\[3, 2\].*\[2, 3\]")
    assert_refused(one_op("SPLIT", [1, x], ["float32"] * 2, num_splits=2), "into 2 equal parts")
    assert_refused(one_op("SPLIT_V", [x, [2, 2], 1], ["float32"] * 2, num_splits=2), r"sizes \[2, 2\]")
    assert_refused(one_op("UNPACK", [x], ["float32"] * 3, num=3), "into 3 outputs")
    assert_refused(one_op("DYNAMIC_UPDATE_SLICE", [x, x.T, [0, 0]]), r"shape \[3, 2\] does not fit")
