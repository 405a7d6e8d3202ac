"""Fusion, bands, views, partitions and the arena, against runs in which every tensor has memory of its own."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastlite.debug import fallback_reasons
from support import assert_close, interpreter, run
from support.graphs import RandomGraph
from support.strategies import rngs

DTYPES = ["float32", "int8", "uint8"]


def small_case(rng, dtype):
    shape = (int(rng.integers(1, 3)), *map(int, rng.integers(1, 14, 3)))
    return RandomGraph(rng, dtype, shape).case(layers=int(rng.integers(1, 9)), taps=int(rng.integers(0, 4)))


def unshared(case, backend):
    return run(case, backend, experimental_preserve_all_tensors=True)


def assert_identical(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
@given(rngs)
def test_the_arena_changes_no_answer(dtype, rng):
    case = small_case(rng, dtype)
    assert_identical(run(case, "builtin"), unshared(case, "builtin"))


@pytest.mark.parametrize("backend", ["xnnpack", "fused", "default"])
@given(rngs)
def test_delegates_agree_with_the_builtin_kernels(backend, rng):
    case = small_case(rng, "float32")
    assert_close(run(case, backend), unshared(case, "builtin"))


@pytest.mark.parametrize("dtype", DTYPES)
@settings(max_examples=settings().max_examples * 4)
@given(rngs)
def test_fusion_changes_no_answer(dtype, rng):
    case = small_case(rng, dtype)
    fused = interpreter(case.model, "fused")
    fused.allocate_tensors()
    assert fallback_reasons(fused) == {}
    assert_close(run(case, "fused"), unshared(case, "fused"))


@pytest.mark.parametrize("dtype", DTYPES)
@settings(max_examples=max(settings().max_examples // 4, 1))
@given(rngs, st.integers(2, 3))
def test_images_beyond_the_cache_give_one_answer_on_any_thread_count(dtype, rng, threads):
    side = 120 if dtype == "float32" else 240
    shape = (1, *map(int, rng.integers(side, side + 60, 2)), 16)
    case = RandomGraph(rng, dtype, shape, widest=40).case(layers=5, taps=int(rng.integers(0, 2)))._replace(calls=1)
    serial = run(case, "fused")
    assert_close(serial, unshared(case, "fused"))
    assert_identical(run(case, "fused", num_threads=threads), serial)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@settings(max_examples=max(settings().max_examples // 4, 1))
@given(rngs, st.integers(2, 5))
def test_a_large_batch_gives_its_samples_answers(dtype, rng, batch):
    side = 100 if dtype == "float32" else 200
    case = RandomGraph(rng, dtype, (batch, side, side + 1, 16)).case(layers=3, taps=1)._replace(calls=1)
    serial = run(case, "fused")
    assert_close(serial, run(case, "builtin") if dtype == "float32" else unshared(case, "fused"))
    assert_identical(run(case, "fused", num_threads=2), serial)
