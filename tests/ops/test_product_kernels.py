"""Each entry of the table of products' kernels, on each instruction set."""

import numpy as np
import pytest

from fastlite import _core
from support import Const, noise, run
from support.exact_products import check_kernel, conv_case
from support.kernels import forced, kernels, python_under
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
    assert b"gemm/float" in reply.stdout.splitlines()


def test_a_large_product_takes_the_best_instruction():
    best = {"neon": "pairs", "neon_dot": "dot", "neon_i8mm": "matrix", "avx_vnni": "dot", "avx512_vnni": "dot"}
    if _core.isa() == "neon" and "gemm/bytes_pairs" not in kernels("gemm"):
        pytest.skip("32-bit ARM has one instruction")
    _core.take_kernels_run()
    run(fully_connected(np.random.default_rng(0), "int8", (48, 256), 128), "fused")
    assert f"gemm/bytes_{best.get(_core.isa(), 'widened')}" in _core.take_kernels_run()


def rectified_image(rng, shape, live):
    """Channels are zero in stretches of pixels, and some zeros are negative."""
    stretches = rng.random((shape[0], shape[1], -(-shape[2] // 16), shape[3])) < live
    return np.float32(noise(rng, shape) * np.repeat(stretches, 16, axis=2)[:, :, : shape[2]])


@pytest.mark.parametrize("live", [0, 0.05, 0.6])
@pytest.mark.parametrize(("depth", "filters", "size"), [(32, 32, 1), (75, 112, 1), (37, 85, 3), (200, 160, 1)])
def test_skipping_zeros_changes_no_sum(live, depth, filters, size):
    rng = np.random.default_rng(0)
    image = rectified_image(rng, (2, 9, 67, depth), live)
    image[0, 4, 20, -1], image[1, 2, 8, 0] = np.nan, 1e-30
    case = conv_case([image, Const(noise(rng, (filters, size, size, depth))), Const(noise(rng, filters))])
    with forced("gemm/float"):
        (plain,) = run(case, "fused")
    with forced("gemm/float_sparse"):
        np.testing.assert_array_equal(run(case, "fused")[0], plain)


def test_zero_times_an_infinite_weight_is_not_skipped():
    weights = noise(np.random.default_rng(0), (64, 1, 1, 64))
    weights[5, 0, 0, 9] = np.inf
    with forced("gemm/float_sparse"):
        (sums,) = run(conv_case([np.zeros((1, 8, 16, 64), np.float32), Const(weights), None]), "fused")
    np.testing.assert_array_equal(sums, np.broadcast_to(np.where(np.arange(64) == 5, np.nan, 0), sums.shape))


def test_forcing_an_unknown_kernel():
    with pytest.raises(ValueError, match="no kernel 'gemm/abacus'"):
        _core.force_kernels(["gemm/abacus"])
