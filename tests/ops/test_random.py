"""Generators give LiteRT's streams."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import Const, Input, Output, assert_close, check, interpreter, noise, one_op, run
from support.invocation import outputs_of
from support.strategies import rngs, shapes

BACKENDS = ("reference", "default")
seeds = st.fixed_dictionaries({"seed": st.integers(-(2**63), 2**63 - 1), "seed2": st.integers(1, 2**32 - 1)})


@given(shapes(1, 3), seeds, st.sampled_from(["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"]))
def test_random_tensors(shape, seeds, name):
    # LiteRT writes past the end of an odd number of normal values.
    shape = (2, *shape) if name == "RANDOM_STANDARD_NORMAL" else shape
    for operand in (Const, Input):
        check(one_op(name, [operand(np.int32(shape))], **seeds)._replace(calls=3), backends=BACKENDS)


def test_an_odd_number_of_normal_values_starts_the_same_stream():
    (odd,), (even,) = (run(one_op("RANDOM_STANDARD_NORMAL", [[count]], seed=5)) for count in (7, 8))
    np.testing.assert_array_equal(odd, even[:7])


@given(rngs, shapes(2, 2), st.integers(1, 40), seeds, st.sampled_from(["int32", "int64"]))
def test_multinomial(rng, shape, samples, seeds, dtype):
    logits = noise(rng, shape, low=-3, high=3)
    logits[:, 1::3] = -np.inf
    check(one_op("MULTINOMIAL", [logits, samples], dtype, **seeds)._replace(calls=3), backends=BACKENDS)


@given(
    rngs,
    shapes(max_rank=3),
    st.sampled_from([("THREEFRY", 2), ("PHILOX", 2), ("PHILOX", 3), ("DEFAULT", 3)]),
    st.sampled_from(["int32", "uint32", "int64", "uint64"]),
    st.booleans(),
)
def test_bit_generator(rng, shape, algorithm, dtype, carries):
    name, words = algorithm
    state = rng.integers(2**64, size=words, dtype="uint64")
    state[1] = 2**32 - 3 if carries else state[1]
    outputs = [Output("uint64", (words,)), Output(dtype, shape)]
    check(one_op("STABLEHLO_RNG_BIT_GENERATOR", [state], outputs, algorithm=name), backends=BACKENDS)


def test_without_seeds_each_interpreter_has_its_own_stream():
    case = one_op("RANDOM_UNIFORM", [[16]])
    assert not np.array_equal(run(case), run(case))


@pytest.mark.parametrize("copy", [lambda each: each.clone(), lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_continues_the_stream(copy):
    original = interpreter(one_op("RANDOM_UNIFORM", [[5]], seed=1).model)
    first = outputs_of(original, [])
    assert_close(outputs_of(copy(original), []), outputs_of(original, []))
    original.reset_state()
    assert_close(outputs_of(original, []), first)
