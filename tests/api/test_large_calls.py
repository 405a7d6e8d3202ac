"""Signature calls whose inputs and outputs are too large to copy."""

import pickle

import numpy as np
import pytest

from api import models
from api.models import CACHE_WIDTH, allocated, noise

ROWS = 5 * 2**20 // (4 * CACHE_WIDTH)


@pytest.fixture
def interpreter():
    return allocated(models.cached(ROWS))


def step(interpreter, cache, start, key="one"):
    rows = np.full((4 if key == "four" else 1, CACHE_WIDTH), start + 1, np.float32)
    return interpreter.get_signature_runner(key)(cache=cache, rows=rows, start=np.int32([start, 0]))


def test_arrays_that_the_caller_holds_never_change(interpreter):
    held = [noise(ROWS, CACHE_WIDTH)]
    expected = [held[0].copy()]
    for start in range(6):
        result = step(interpreter, held[-1], start)
        held.append(result["cache"])
        expected.append(expected[-1].copy())
        expected[-1][start] = start + 1
        np.testing.assert_allclose(result["total"], expected[-1].sum(1), atol=1e-3)
        if start == 1:  # only a slice of it stays
            held[1], expected[1] = held[1][:9], expected[1][:9]
    for array, right in zip(held, expected, strict=True):
        np.testing.assert_array_equal(array, right)


def test_dropped_outputs_are_used_again(interpreter):
    cache, addresses = np.zeros((ROWS, CACHE_WIDTH), np.float32), []
    for start in range(8):
        cache = step(interpreter, cache, start, "four" if start % 3 == 0 else "one")["cache"]
        addresses.append(cache.ctypes.data)
    assert addresses == addresses[:2] * 4
    assert cache[:10, 0].tolist() == [1, 2, 3, 4, 5, 6, 7, 8, 7, 7]


def test_the_tensors_of_the_last_call_can_be_read_and_run_again(interpreter):
    cache = noise(ROWS, CACHE_WIDTH)
    result = step(interpreter, cache, 3)
    runner = interpreter.get_signature_runner("one")
    source, target = (side["cache"]["index"] for side in (runner.get_input_details(), runner.get_output_details()))
    np.testing.assert_array_equal(interpreter.get_tensor(source), cache)
    np.testing.assert_array_equal(interpreter.get_tensor(target), result["cache"])
    expected = result["cache"].copy()
    result["cache"].fill(0)
    for each in (pickle.loads(pickle.dumps(interpreter)), interpreter):
        each.invoke()
        np.testing.assert_array_equal(each.get_tensor(target), expected)
    assert not result["cache"].any()


def test_those_of_an_earlier_call_are_refused_until_set(interpreter):
    cache = noise(ROWS, CACHE_WIDTH)
    step(interpreter, cache, 3)
    step(interpreter, cache, 3, "four")
    for call in (interpreter.invoke, lambda: interpreter.get_tensor(0)):
        with pytest.raises(ValueError, match="earlier signature call"):
            call()
    interpreter.clone()
    interpreter.set_tensor(0, cache)
    interpreter.invoke()
    np.testing.assert_array_equal(interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[4:], cache[4:])


def test_a_view_follows_a_large_call(interpreter):
    view = interpreter.tensor(interpreter.get_output_details()[0]["index"])()
    result = step(interpreter, noise(ROWS, CACHE_WIDTH), 3)
    np.testing.assert_array_equal(view, result["cache"])
    assert not np.shares_memory(view, result["cache"])
