"""Resident memory, measured in a new process."""

import os
import sys

import pytest

from api import models

pytestmark = [
    pytest.mark.skipif(
        sys.platform != "linux" or "san.so" in os.environ.get("LD_PRELOAD", ""),
        reason="needs /proc, and an allocator that frees",
    ),
    pytest.mark.not_emulated("the memory that is measured and limited would be qemu's"),
]

PRELUDE = """
        import pickle, resource
        import numpy as np
        import fastlite
        def megabytes(field=1):
            return int(open("/proc/self/statm").read().split()[field]) * resource.getpagesize() / 2**20
"""


@pytest.fixture
def measure(python, tmp_path):
    def run(content, source):
        (tmp_path / "model.tflite").write_bytes(content)
        return [float(word) for word in python(PRELUDE + source).stdout.split()]

    return run


def test_ten_thousand_loads_and_resizes_do_not_grow(measure):
    (growth,) = measure(
        models.mlp(),
        """
        lasting = fastlite.Interpreter("model.tflite")
        def soak(count):
            for i in range(count):
                x = np.ones((1 + i % 50, 4), np.float32)
                fresh = fastlite.Interpreter("model.tflite")
                fresh.get_signature_runner()(features=x)
                fresh.get_tensor_details(), fresh.tensor(0)(), lasting.run(x), lasting.tensor(0)()
        soak(500)
        before = megabytes()
        soak(10_000)
        print(megabytes() - before)
        """,
    )
    assert growth < 0.25


@pytest.mark.parametrize(("dtype", "packed_bytes"), [("float32", 4), ("float16", 4), ("int16", 2)])
def test_clones_share_weights_and_close_frees_them(measure, dtype, packed_bytes):
    loaded, cloned, closed = measure(
        models.wide(dtype),
        f"""
        x = np.ones((1, {models.WIDTH}), "{dtype}")
        with fastlite.Interpreter("model.tflite") as warm_up:
            warm_up.run(x)
        before = megabytes()
        first = fastlite.Interpreter("model.tflite")
        first.run(x)
        print(megabytes() - before)
        interpreters = [first, *(first.clone() for _ in range(8))]
        for interpreter in interpreters:
            interpreter.run(x)
        print(megabytes() - before)
        for interpreter in interpreters:
            interpreter.close()
        print(megabytes() - before)
        """,
    )
    weights = models.WIDTH**2 * packed_bytes / 2**20
    assert 0.9 * weights < loaded <= cloned < 1.5 * weights
    assert closed < 0.25 * weights


def test_a_failed_allocation_is_a_memory_error(measure):
    assert measure(
        models.mlp(),
        """
        interpreter = fastlite.Interpreter("model.tflite")
        x = np.ones((1, 4), np.float32)
        (expected,) = interpreter.run(x)
        resource.setrlimit(resource.RLIMIT_AS, (int(megabytes(0) + 200) << 20, -1))
        interpreter.resize_tensor_input(0, [30_000_000, 4])
        try:
            interpreter.allocate_tensors()
        except MemoryError:
            print(int(np.array_equal(interpreter.run(x)[0], expected)))
        """,
    ) == [1]
