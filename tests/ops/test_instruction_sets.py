"""Each instruction set of this processor gives the answers of the best, which other tests hold against LiteRT."""

import itertools
import os
import pickle

import numpy as np
import pytest

from fastlite import _core
from support import assert_close, run
from support.images import pool, resize
from support.kernels import python_under
from support.products import conv, depthwise, fully_connected, transpose_conv

BACKENDS = ("reference", "fused")
EMULATED = {
    "cortex-a7": "neon",
    "cortex-a53": "neon",
    "cortex-a72": "neon",
    "cortex-a76": "neon_dot",
    "max": "neon_i8mm",
    "Nehalem": "baseline",
    "Haswell": "avx2",
}
SCRIPT = """
import pickle, sys
from fastlite import _core
from support import run
pickle.dump((_core.isa(), [run(*each) for each in pickle.load(sys.stdin.buffer)]), sys.stdout.buffer)
"""


def cases():
    rng = np.random.default_rng(0)
    for number_format in ("float32", "int8", "uint8", "int16", "hybrid"):
        for filters in (1, 2, 3, 4, 6, 8, 12, 16, 24, 27, 40, 64, 100):
            yield conv(rng, number_format, (1, 5, 7, 37), filters, (1, 1), activation="RELU6")
            yield conv(rng, number_format, (2, 9, 6, 8), filters, (3, 5), stride=(2, 1))
        yield conv(rng, number_format, (1, 21, 18, 35), 29, (3, 3))
        yield conv(rng, number_format, (1, 22, 40, 5), 8, (9, 9))
        yield conv(rng, number_format, (1, 6, 6, 18), 21, (3, 3), groups=3, constant=False)
        yield transpose_conv(rng, number_format, (1, 5, 9, 7), 19, (3, 4), stride=(2, 2))
        yield fully_connected(rng, number_format, (11, 131), 75, asymmetric_quantize_inputs=True)
        for depth in (1, 8, 13):
            yield fully_connected(rng, number_format, (2, depth), 3, asymmetric_quantize_inputs=True)
        for size, stride, channels in itertools.product((3, 4, 5), (1, 2), (3, 40, 210)):
            yield depthwise(rng, number_format, (1, 7, 27, channels), (size, size), stride=(stride, stride))
    for number_format in ("hybrid int4", "hybrid int2", "int4"):
        yield fully_connected(rng, number_format, (9, 1024), 261, asymmetric_quantize_inputs=True)
    for dtype, channels in itertools.product(("float32", "int8", "uint8", "int16"), (1, 37)):
        for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
            yield pool(name, rng, (1, 7, 9, channels), dtype, (3, 3), (2, 1))
        for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
            yield resize(name, rng, (1, 5, 7, channels), dtype, (13, 22), half_pixel_centers=True)


@pytest.fixture(scope="module")
def answered_jobs():
    jobs = [(case, backend) for case in cases() for backend in BACKENDS]
    return jobs, [run(*job) for job in jobs]


@pytest.mark.parametrize("isa", _core.available_isas())
def test_products(isa, answered_jobs):
    jobs, expected = answered_jobs
    reply = python_under(isa, SCRIPT, pickle.dumps(jobs))
    assert reply.returncode == 0, reply.stderr.decode()
    used, answers = pickle.loads(reply.stdout)
    assert used == isa
    for (_, backend), ours, theirs in zip(jobs, answers, expected, strict=True):
        # What a delegate claims, and so how it rounds, depends on the instruction set.
        assert_close(ours, theirs, steps=int(backend == "fused"))


@pytest.mark.skipif(os.environ.get("QEMU_CPU") not in EMULATED, reason="the processor is not an emulated one")
def test_an_emulated_processor_is_recognized():
    assert _core.isa() == EMULATED[os.environ["QEMU_CPU"]]


def test_an_unknown_limit_lists_the_known_ones():
    reply = python_under("avx3", "from fastlite import _core; _core.isa()")
    assert b"FASTLITE_MAX_ISA is 'avx3'; on this architecture it can be: baseline" in reply.stderr
