"""Each entry of the depthwise table, on each instruction set, against float64 or exact integers."""

import itertools
import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

from fastlite import _core
from support import Const, Input, Output, noise, one_op, run
from support.kernels import forced, kernels


class Layer(NamedTuple):
    height: int
    width: int
    channels: int
    size: tuple = (3, 3)
    stride: int = 1
    dilation: int = 1
    padding: str = "SAME"


def square(sizes, steps, channels):
    images = itertools.cycle([(1, 1), (2, 5), (7, 7), (12, 3), (9, 70)])
    for size, (stride, dilation), count in itertools.product(sizes, steps, channels):
        yield Layer(*next(images), count, (size, size), stride, dilation)
        yield Layer(size * dilation + 3, size * dilation + 6, count, (size, size), stride, dilation, "VALID")


ANY_WINDOW = [
    *square((3, 5), [(1, 1), (2, 1), (1, 2)], (5, 210)),
    Layer(9, 21, 19, (7, 7)),
    Layer(11, 14, 36, (2, 4), 3),
    Layer(12, 30, 17, (9, 1), 1, 2),
]
BYTES = ("int8", "rectified", "clamped", "uint8")
# The number formats and the layers that each kernel is tried on.
TRIALS = {
    "float_tiles": (("float32",), ANY_WINDOW),
    "float_sweep": (("float32",), [*square((3, 5), [(1, 1), (2, 1), (1, 2)], (2, 7, 40, 19))]),
    "int16_tiles": (("int16",), ANY_WINDOW),
    "byte_tiles": ((*BYTES, "hybrid"), ANY_WINDOW),
    "one_window": (
        ("int8", "rectified", "hybrid"),
        [Layer(9, 2, count, (9, 2), padding="VALID") for count in (3, 150)],
    ),
    "pair_sweep": ((*BYTES, "hybrid"), [*square((3, 5), [(1, 1), (2, 1), (1, 2)], (16, 21, 72))]),
    "wide_sweep": (BYTES, [*square((3,), [(1, 1), (2, 1), (1, 2)], (9, 24, 136))]),
    "flat_sweep": (BYTES, [*square((3,), [(1, 1)], (3, 8, 24, 48))]),
}


def window_sums(layer, image, weights):
    """In the operands' own type, with zeros for padding."""
    extents = [(size - 1) * layer.dilation + 1 for size in layer.size]
    margins = [
        max((-(-length // layer.stride) - 1) * layer.stride + extent - length, 0) * (layer.padding == "SAME")
        for length, extent in zip(image.shape[1:3], extents, strict=True)
    ]
    padded = np.pad(image, [(0, 0), *((margin // 2, margin - margin // 2) for margin in margins), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, extents, axis=(1, 2))
    taps = windows[:, :: layer.stride, :: layer.stride, :, :: layer.dilation, :: layer.dilation]
    return np.einsum("nyxcij,ijc->nyxc", taps, weights[0])


def convolve(kernel, layer, operands, output, activation="NONE"):
    options = {"stride_h": layer.stride, "stride_w": layer.stride, "padding": layer.padding}
    options |= {"dilation_h_factor": layer.dilation, "dilation_w_factor": layer.dilation}
    case = one_op("DEPTHWISE_CONV_2D", operands, output, fused_activation_function=activation, **options)
    with forced(kernel):
        return run(case, "fused")[0]


def check_floats(rng, kernel, layer, shapes, hybrid):
    bias = noise(rng, layer.channels)
    if hybrid:
        # Whole numbers with this range are quantized without loss.
        image = noise(rng, shapes[0], "int32", -100, 155).astype("float32")
        image.flat[:2] = -100, 155
        scales = rng.uniform(1e-4, 1e-3, layer.channels).astype("float32")
        stored = noise(rng, shapes[1], "int8")
        weights, real = Const(stored, scale=scales, axis=3), stored * scales.astype(float)
    else:
        image, weights = noise(rng, shapes[0]), Const(noise(rng, shapes[1]))
        real = weights.values.astype(float)
    found = convolve(kernel, layer, [image, weights, Const(bias)], "float32", "RELU6")
    exact = np.clip(window_sums(layer, image.astype(float), real) + bias, 0, 6)
    magnitudes = window_sums(layer, abs(image).astype(float), abs(real)) + abs(bias)
    assert (abs(found - exact) <= 1e-6 * magnitudes).all(), layer


def check_integers(rng, kernel, layer, shapes, kind):
    dtype = kind if kind in ("uint8", "int16") else "int8"
    limits = np.iinfo(dtype)
    image = noise(rng, shapes[0], dtype)
    stored = noise(rng, shapes[1], "uint8" if kind == "uint8" else "int8")
    # The channels of the first half take the quickest paths: their weights are small, and their sums bounded.
    half = layer.channels // 2
    stored[..., :half] = stored[..., :half] // 2 + (64 if kind == "uint8" else 0)
    bias = noise(rng, layer.channels, "int64" if kind == "int16" else "int32", -9000, 9000)
    if kind == "uint8":
        scales, weights_zero = np.float32([2**-9]), int(rng.choice([0, 100, 128, 255]))
    else:
        # Powers of two make ties.
        scales, weights_zero = rng.choice(np.float32([2**-8, 2**-10, 0.0013, 0.0021]), layer.channels), 0
        if kind != "int16" and layer.channels > 4:
            scales[-1], scales[-2], bias[-2] = 3, 1e-7, 10**9
    input_zero = 0 if kind == "int16" else int(rng.integers(limits.min, limits.max))
    output_zero = {"int16": 0, "rectified": -128}.get(kind, limits.min + 77)
    operands = [
        Input(image, scale=1 / 16, zero_point=input_zero),
        Const(stored, scale=scales, zero_point=weights_zero, axis=3),
        Const(bias, scale=scales / 16),
    ]
    output = Output(dtype, scale=1 / 16, zero_point=output_zero)
    found = convolve(kernel, layer, operands, output, "RELU6" if kind == "clamped" else "NONE")
    sums = window_sums(layer, image.astype(np.int64) - input_zero, stored.astype(np.int64) - weights_zero) + bias
    low, high = (output_zero, output_zero + 96) if kind == "clamped" else (limits.min, limits.max)
    if kind == "int16":
        # Its multipliers have 15 bits, which is worth a step at the ends of the range.
        assert abs(found - np.clip(sums * scales.astype(float), low, high)).max() <= 1.5, layer
    else:
        exact = np.clip(np.rint(sums.astype("float32") * scales) + output_zero, low, high)
        np.testing.assert_array_equal(found, exact, err_msg=str(layer))


@pytest.mark.parametrize(
    ("kernel", "kind"), [(name, kind) for name in kernels("depthwise") for kind in TRIALS[name.split("/")[1]][0]]
)
def test_kernel(kernel, kind):
    rng = np.random.default_rng(0)
    for layer in TRIALS[kernel.split("/")[1]][1]:
        shapes = (1, layer.height, layer.width, layer.channels), (1, *layer.size, layer.channels)
        if kind in ("float32", "hybrid"):
            check_floats(rng, kernel, layer, shapes, kind == "hybrid")
        else:
            check_integers(rng, kernel, layer, shapes, kind)


@pytest.mark.not_emulated("each emulated processor has its own run of the suite")
@pytest.mark.parametrize("isa", _core.available_isas()[:-1])
def test_lesser_instruction_sets(isa):
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", f"{__file__}::test_kernel"]
    reply = subprocess.run(command, env=os.environ | {"FASTLITE_MAX_ISA": isa}, capture_output=True, check=False)
    assert reply.returncode == 0, reply.stdout.decode()
