"""Holds the kernels of products against float64 and exact integers."""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fastlite
from support.backends import run
from support.cases import Const, Input, Output, noise, one_op
from support.invocation import outputs_of
from support.kernels import forced

# The image, the filter's size and the channels. They leave every remainder of a tile, of a panel and of a run.
SHAPES = [
    *(((1, pixels, 1, depth), (1, 1), channels)
      for pixels, depth, channels in zip(
          (1, 1, 1, 1, 2, 3, 4, 5, 7, 11, 13, 17, 23, 100, 450),
          (19, 64, 130, 7, 16, 24, 21, 200, 33, 8, 42, 64, 17, 35, 32),
          (3, 8, 75, 44, 16, 1, 12, 20, 36, 64, 7, 50, 2, 100, 24),
          strict=True,
      )),
    ((2, 9, 8, 3), (3, 3), 32),
    ((1, 7, 6, 18), (2, 3), 27),
]  # fmt: skip
STRIDE = 2


def convolve(image, weights):
    """In the operands' own type, without padding."""
    windows = sliding_window_view(image, weights.shape[1:3], axis=(1, 2))[:, :, ::STRIDE]
    return np.einsum("nyxchw,ohwc->nyxo", windows, weights)


def conv_case(inputs, output="float32"):
    return one_op("CONV_2D", inputs, output, padding="VALID", stride_h=1, stride_w=STRIDE)


def check_floats(rng, image, size, channels, precision):
    values, weights = noise(rng, image), noise(rng, (channels, *size, image[3]))
    values[..., 1::3] *= rng.random((*image[:2], 1, 1)) < 0.1
    if precision == "bf16":
        values, weights = (np.round(each * 128) / 128 for each in (values, weights))
    bias = noise(rng, channels)
    case = conv_case([values, Const(weights), Const(bias)])
    delegate = fastlite.FusedDelegate(precision=precision) if precision else fastlite.FusedDelegate()
    (ours,) = outputs_of(
        fastlite.Interpreter(model_content=case.model, experimental_delegates=[delegate]), case.inputs, 1
    )
    values, weights = np.float64(values), np.float64(weights)
    magnitudes = convolve(np.abs(values), np.abs(weights)) + np.abs(bias)
    assert (np.abs(ours - (convolve(values, weights) + bias)) <= 1e-6 * magnitudes).all()


def check_bytes(rng, image, size, channels, weights_kind):
    dtype = "int8" if weights_kind in ("symmetric", "extreme") else "uint8"
    shape = (channels, *size, image[3])
    values, zero_point, center = noise(rng, image, dtype), 3, 0
    if weights_kind == "symmetric":
        weights = noise(rng, shape, "int8", -127, 127)
    elif weights_kind == "extreme":
        values, weights = (rng.choice(np.int8([-128, -128, 127]), each) for each in (image, shape))
    elif weights_kind == "clustered":
        center, weights = 150, noise(rng, shape, "uint8", 60, 240)
        weights.flat[rng.integers(weights.size, size=2)] = 0
    else:
        center, weights = 30, noise(rng, shape, "uint8")
    bias = noise(rng, channels, "int32")
    sums = convolve(np.int64(values) - zero_point, np.int64(weights) - center) + bias
    scale = 2.0 ** np.ceil(np.log2(np.abs(sums).max() / 127))
    middle = 128 * (dtype == "uint8")
    inputs = [
        Input(values, scale=1, zero_point=zero_point),
        Const(weights, scale=1, zero_point=center),
        Const(bias, scale=1),
    ]
    (ours,) = run(conv_case(inputs, Output(dtype, scale=scale, zero_point=middle)), "fused")
    np.testing.assert_array_equal(ours, np.rint(sums / scale) + middle)


def check_whole_sums(rng, image, channels):
    """Rows that span the bytes are quantized without loss, so a hybrid product shows every bit of its sums."""
    values = noise(rng, (image[1], image[3]), "int8")
    values[:, :2] = -128, 127
    weights = noise(rng, (channels, image[3]), "int8", -127, 127)
    case = one_op(
        "FULLY_CONNECTED", [np.float32(values), Const(weights, scale=1), None], asymmetric_quantize_inputs=True
    )
    np.testing.assert_array_equal(run(case, "builtin")[0], np.int64(values) @ np.int64(weights).T)


def check_kernel(name):
    rng = np.random.default_rng(0)
    with forced(name):
        if "bytes" not in name:
            for shape in SHAPES:
                check_floats(rng, *shape, "bf16" if "bfloat16" in name else None)
            return
        for shape, weights_kind in itertools.product(SHAPES, ("symmetric", "extreme", "clustered", "scattered")):
            check_bytes(rng, *shape, weights_kind)
        for image, _, channels in SHAPES:
            check_whole_sums(rng, image, channels)
