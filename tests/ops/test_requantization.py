"""Every way to turn sums into bytes gives the same ones, under each kernel of products."""

import numpy as np
import pytest

from support import Const, Input, Output, noise, one_op, run
from support.kernels import forced, kernels

CHANNELS = 80
# A channel, its scale and its bias. Dead ones have a huge bias and a tiny scale, or else a huge scale. The sums of the
# fourth would be the bits of an infinity, and the last two are dead but for a step.
ODD_CHANNELS = [
    (1, 1e-7, 10**9),
    (5, 1e-7, -(10**9)),
    (9, 1e-6, 2**30),
    (20, 1e-7, 0x34800000),
    (37, 3, 0),
    (50, 1e-7, 1005 * 10**6),
    (51, 1e-5, 5 * 10**6),
]


@pytest.mark.parametrize("zero_point", [-128, -9])
@pytest.mark.parametrize("kernel", [name for name in kernels("gemm") if "bytes" in name])
def test_channels_of_any_scale(kernel, zero_point):
    rng = np.random.default_rng(0)
    image, weights = noise(rng, (1, 5, 5, 24), "int8"), noise(rng, (CHANNELS, 1, 1, 24), "int8", -127, 127)
    # Powers of two make ties.
    scales = rng.choice(np.float32([2**-8, 2**-10, 0.0013, 0.0021]), CHANNELS)
    bias = noise(rng, CHANNELS, "int32", -9000, 9000)
    for channel, scale, start in ODD_CHANNELS:
        scales[channel], bias[channel] = scale, start
    operands = [Input(image, scale=1, zero_point=11), Const(weights, scale=scales), Const(bias, scale=scales)]
    case = one_op("CONV_2D", operands, Output("int8", scale=1, zero_point=zero_point), stride_h=1, stride_w=1)
    with forced(kernel):
        (found,) = run(case, "fused")
    sums = (np.int64(image) - 11) @ np.int64(weights[:, 0, 0].T) + bias
    np.testing.assert_array_equal(found, np.clip(np.rint(np.float32(sums) * scales) + zero_point, -128, 127))
