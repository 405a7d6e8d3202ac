import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlite.tools import inspect
from support import Const, Input, Output, check, litert, noise, one_op, run
from support.strategies import rngs, shapes
from support.weighted import operands


def batch_matmul(rng, number_format, left, right, adjoints=(False, False), *, constant=False, **options):
    depth = left[-1]
    left, right = ((*s[:-2], s[-1], s[-2]) if flag else s for s, flag in zip((left, right), adjoints, strict=True))
    a, b, _, output = operands(rng, number_format, left, right, per_channel=False, constant=constant, depth=depth)
    if number_format == "int8" and not constant:
        b.details["zero_point"] = int(rng.integers(-20, 20))
    return one_op("BATCH_MATMUL", [a, b], output, adj_x=adjoints[0], adj_y=adjoints[1], **options)


@pytest.mark.parametrize("number_format", ["float32", "int8", "int16", "int16 weights", "hybrid"])
@given(rngs, shapes(0, 3, max_size=3), st.tuples(st.booleans(), st.booleans()), st.booleans(), st.booleans())
def test_batch_matmul(number_format, rng, batch, adjoints, constant, asymmetric):
    def broadcast_batch():
        return [size if rng.random() < 0.7 else 1 for size in batch][rng.integers(0, 2) :]

    rows, depth, columns = rng.integers(1, rng.choice([7, 40, 40]), 3)
    left, right = (*broadcast_batch(), rows, depth), (*broadcast_batch(), depth, columns)
    check(
        batch_matmul(
            rng, number_format, left, right, adjoints, constant=constant, asymmetric_quantize_inputs=asymmetric
        )
    )


@pytest.mark.parametrize("number_format", ["float32", "int8", "int16", "int16 weights", "hybrid"])
@pytest.mark.parametrize("depth", [1, 8, 19])
def test_tiny_matrices(number_format, depth):
    rng = np.random.default_rng(0)
    for adjoint, asymmetric in ((False, False), (True, False), (True, True)):
        sides = (2, 1, 3, depth), (3, depth, 2)
        check(batch_matmul(rng, number_format, *sides, (False, adjoint), asymmetric_quantize_inputs=asymmetric))


@pytest.mark.parametrize("number_format", ["float32", "int8"])
@pytest.mark.parametrize("heads", [1, 5])
def test_attention_sizes(number_format, heads):
    rng = np.random.default_rng(0)
    check(batch_matmul(rng, number_format, (heads, 128, 64), (heads, 64, 128), (False, True)))
    check(batch_matmul(rng, number_format, (heads, 128, 128), (heads, 128, 64)))


def test_int8_rounds_as_litert_does_by_default():
    case = batch_matmul(np.random.default_rng(0), "int8", (4, 64, 32), (4, 32, 64))
    assert np.array_equal(run(case, "fused")[0], litert(case, "AUTO")[0])


def test_int32_output_holds_the_sums():
    rng = np.random.default_rng(0)
    a, b = noise(rng, (2, 5, 30), "int8"), noise(rng, (30, 7), "int8")
    case = one_op("BATCH_MATMUL", [Input(a, scale=0.1), Input(b, scale=0.2)], Output("int32"))
    assert np.array_equal(check(case)[0], a.astype(np.int32) @ b)


def test_depths_that_differ():
    with pytest.raises(RuntimeError, match="cannot multiply"):
        run(one_op("BATCH_MATMUL", [np.ones((2, 3), np.float32), np.ones((4, 2), np.float32)]))


def test_an_int16_batch_reads_one_entry_at_a_time():
    """The arena holds a copy of what is read. The whole input, read from each entry on, would run past its end."""
    rng = np.random.default_rng(0)
    left = Const(noise(rng, (16, 256, 256), "int16"), scale=1e-3)
    right = Input(noise(rng, (16, 256, 1), "int16"), scale=1e-3)
    case = one_op("BATCH_MATMUL", [left, right], Output("int16", scale=2))
    check(case)
    assert inspect(case.model)["arena_bytes"] < left.values.nbytes / 2
