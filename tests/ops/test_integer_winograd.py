"""Winograd's method on bytes gives the bits of the plain product, on each instruction set."""

from pathlib import Path

import numpy as np
import pytest

from fastlite import _core
from fastlite.builder import ModelBuilder
from support import Case, Const, Input, Output, noise, one_op, run
from support.kernels import forced, python_under

# The image, the output's channels and the padding. They leave every remainder of a tile, a block, a word and a panel.
LAYERS = [
    ((1, 1, 1, 1), 1, "SAME"),
    ((1, 3, 3, 5), 7, "VALID"),
    ((2, 6, 9, 16), 16, "SAME"),
    ((1, 10, 8, 33), 40, "VALID"),
    ((1, 7, 14, 70), 80, "SAME"),
    ((1, 45, 39, 8), 64, "SAME"),
]
KINDS = ("int8", "uint8", "hybrid")


def convolution(image, weights, padding, weight_zero_point=0):
    rng = np.random.default_rng(0)
    channels, depth = len(weights), weights[0].size
    if image.dtype == np.float32:
        inputs, output = [image, Const(weights, scale=0.01), Const(noise(rng, channels))], "float32"
    else:
        inputs = [
            Input(image, scale=1, zero_point=77),
            Const(weights, scale=1, zero_point=weight_zero_point),
            Const(noise(rng, channels, "int32", -9000, 9000), scale=1),
        ]
        output = Output(image.dtype.name, scale=200 * np.sqrt(depth), zero_point=100)
    return one_op("CONV_2D", inputs, output, padding=padding, stride_h=1, stride_w=1)


def check_both_methods(case, **arguments):
    for backend in ("builtin", "fused"):
        with forced("integer_winograd/plain"):
            (plain,) = run(case, backend, **arguments)
        with forced("integer_winograd/4x4"):
            np.testing.assert_array_equal(run(case, backend, **arguments)[0], plain)


@pytest.mark.parametrize("kind", KINDS)
def test_any_shape(kind):
    rng = np.random.default_rng(0)
    for shape, channels, padding in LAYERS:
        image = noise(rng, shape, "float32" if kind == "hybrid" else kind)
        weights = noise(rng, (channels, 3, 3, shape[3]), "uint8" if kind == "uint8" else "int8")
        check_both_methods(convolution(image, weights, padding, 140 * (kind == "uint8")))


@pytest.mark.parametrize("threads", [1, 3])
def test_in_bands_with_a_residual(threads):
    """The images are too large for a cache, so the layers take turns on a few rows."""
    rng, model, shape = np.random.default_rng(0), ModelBuilder(), (1, 203, 198, 16)
    image = x = model.input(shape, "int8", scale=1, zero_point=5)
    for _ in range(2):
        weights = model.constant(noise(rng, (16, 3, 3, 16), "int8"), scale=1 / 1024)
        bias = model.constant(noise(rng, 16, "int32", -9000, 9000), scale=1 / 1024)
        result = model.tensor(shape, "int8", scale=1, zero_point=-9)
        x = model.op("CONV_2D", [x, weights, bias], result, padding="SAME", stride_h=1, stride_w=1)
    total = model.op("ADD", [x, image], model.tensor(shape, "int8", scale=2, zero_point=0))
    check_both_methods(Case(model.build(total), [noise(rng, shape, "int8")]), num_threads=threads)


def extreme_convolution(depth):
    """A hybrid product shows the sums themselves, and these are the largest that the depth allows."""
    image = np.full((1, 6, 6, depth), -128, "float32")
    image[0, 5, ::2] = 127
    weights = np.stack([np.full((3, 3, depth), value, "int8") for value in (-128, 127)])
    return convolution(image, weights, "VALID")


def test_the_largest_sums():
    check_both_methods(extreme_convolution(227))


def test_larger_sums_take_the_plain_product():
    with pytest.raises(AssertionError, match="forced"), forced("integer_winograd/4x4"):
        run(extreme_convolution(228), "fused")


@pytest.mark.parametrize("isa", [isa for isa in _core.available_isas() if isa != _core.isa()])
def test_another_instruction_set(isa):
    checks = "for kind in KINDS: test_any_shape(kind)\ntest_the_largest_sums()"
    reply = python_under(isa, Path(__file__).read_text() + checks)
    assert reply.returncode == 0, (reply.stdout + reply.stderr).decode()
