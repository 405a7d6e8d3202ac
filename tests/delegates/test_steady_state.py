"""What a warm interpreter costs beyond its arithmetic."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from emulation.plugin import needs_linux
from support import interpreter
from support.graphs import RandomGraph

COUNT_ALLOCATIONS = """
import ctypes, sys
import fastlite

counter = ctypes.c_long.in_dll(ctypes.CDLL(sys.argv[1]), "allocations")
for path in sys.argv[2:]:
    for resolver in (fastlite.OpResolverType.AUTO, fastlite.OpResolverType.BUILTIN_REF):
        start = counter.value
        model = fastlite.Interpreter(path, num_threads=2, experimental_op_resolver_type=resolver)
        model.allocate_tensors()
        for _ in range(3):
            model.invoke()
        warm = counter.value
        model.invoke()
        assert start < warm == counter.value, (path, resolver, start, warm, counter.value)
"""


def model(seed, dtype):
    return RandomGraph(np.random.default_rng(seed), dtype, (1, 64, 64, 16)).case(layers=12, taps=1).model


@needs_linux
@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="a sanitizer has replaced the allocator")
@pytest.mark.not_emulated("the counter would be preloaded into qemu")
def test_invoke_allocates_nothing(tmp_path):
    library = tmp_path / "counter.so"
    source = Path(__file__).with_name("count_allocations.c")
    subprocess.run([os.environ.get("CC", "cc"), "-shared", "-fPIC", source, "-o", library], check=True)
    for seed in range(4):
        for dtype in ("float32", "int8", "uint8"):
            (tmp_path / f"{dtype}_{seed}.tflite").write_bytes(model(seed, dtype))
    command = [sys.executable, "-c", COUNT_ALLOCATIONS, library, *tmp_path.glob("*.tflite")]
    done = subprocess.run(command, env=os.environ | {"LD_PRELOAD": str(library)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@needs_linux
def test_idle_threads_go_to_sleep():
    tasks = Path("/proc/self/task")
    before = set(tasks.iterdir())
    threaded = interpreter(model(0, "float32"), "fused", num_threads=3)
    threaded.allocate_tensors()
    for _ in range(3):
        threaded.invoke()
    workers = set(tasks.iterdir()) - before
    assert len(workers) >= 2
    for _ in range(6000):
        if all("(sleeping)" in (worker / "status").read_text() for worker in workers):
            return
        time.sleep(0.01)
    pytest.fail("the workers are still spinning")
