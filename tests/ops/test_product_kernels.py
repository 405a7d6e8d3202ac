"""Each entry of the table of products' kernels, on each instruction set."""

import numpy as np
import pytest

from fastlite import _core
from support import run
from support.exact_products import check_kernel
from support.kernels import kernels, python_under
from support.products import fully_connected

CHECK_ALL = """
from support.exact_products import check_kernel
from support.kernels import kernels
for name in kernels("gemm"):
    print(name)
    check_kernel(name)
"""


@pytest.mark.parametrize("name", kernels("gemm"))
def test_a_kernel(name):
    check_kernel(name)


@pytest.mark.parametrize("isa", [isa for isa in _core.available_isas() if isa != _core.isa()])
def test_the_kernels_of_another_instruction_set(isa):
    reply = python_under(isa, CHECK_ALL)
    assert reply.returncode == 0, (reply.stdout + reply.stderr).decode()
    assert b"gemm/float\n" in reply.stdout


def test_a_large_product_takes_the_best_instruction():
    best = {"neon": "pairs", "neon_dot": "dot", "neon_i8mm": "matrix", "avx_vnni": "dot", "avx512_vnni": "dot"}
    if _core.isa() == "neon" and "gemm/bytes_pairs" not in kernels("gemm"):
        pytest.skip("32-bit ARM has one instruction")
    _core.take_kernels_run()
    run(fully_connected(np.random.default_rng(0), "int8", (48, 256), 128), "fused")
    assert f"gemm/bytes_{best.get(_core.isa(), 'widened')}" in _core.take_kernels_run()


def test_forcing_an_unknown_kernel():
    with pytest.raises(ValueError, match="no kernel 'gemm/abacus'"):
        _core.force_kernels(["gemm/abacus"])
