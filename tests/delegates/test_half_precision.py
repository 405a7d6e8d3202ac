"""`FusedDelegate(precision="fp16")`. Where the processor lacks the instructions, it gives float32's answers."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlite
from fastlite.builder import ModelBuilder
from support import Case, Const, noise, one_op, run
from support.graphs import RandomGraph
from support.invocation import outputs_of
from support.kernels import forced, kernels
from support.products import conv, depthwise, fully_connected, transpose_conv
from support.strategies import activations, paddings, pairs, rngs

ROUNDED = 2048 if kernels("half") else 2049
channels = st.sampled_from([1, 3, 8, 12, 16, 21, 24, 35])


def in_half(case, **arguments):
    delegates = [fastlite.FusedDelegate(precision="fp16")]
    interpreter = fastlite.Interpreter(model_content=case.model, experimental_delegates=delegates, **arguments)
    return outputs_of(interpreter, case.inputs, case.calls)


def assert_near(case, tolerance=2**-7):
    """Each sum rounds to 11 bits, of which a few go over its terms. A wrong term would be far past this."""
    ours = in_half(case)
    for half, exact, threaded in zip(ours, run(case, "reference"), in_half(case, num_threads=3), strict=True):
        assert (half.shape, half.dtype) == (exact.shape, exact.dtype)
        assert np.abs(half - exact).max(initial=0) <= tolerance * np.abs(exact).max(initial=1)
        np.testing.assert_array_equal(half, threaded)


@pytest.mark.parametrize("kernel", kernels("half"))
@pytest.mark.parametrize("depth", [8, 21])
def test_a_kernel(kernel, depth):
    rng, shape = np.random.default_rng(0), (1, 11, 19, depth)
    with forced(kernel):
        assert_near(
            depthwise(rng, "float32", shape, (3, 3)) if "windows" in kernel else conv(rng, "float32", shape, 27, (3, 3))
        )


@given(rngs, pairs(7, 20), channels, channels, pairs(1, 3), pairs(1, 2), pairs(1, 2), paddings, activations)
def test_convolutions(rng, image, depth, filters, size, stride, dilation, padding, activation):
    choices = {"stride": stride, "dilation": dilation, "padding": padding, "activation": activation}
    assert_near(conv(rng, "float32", (int(rng.integers(1, 3)), *image, depth), filters, size, **choices))


@given(rngs, pairs(6, 40), st.integers(16, 35), st.integers(16, 35), paddings)
def test_winograd(rng, image, depth, filters, padding):
    assert_near(conv(rng, "float32", (int(rng.integers(1, 3)), *image, depth), filters, (3, 3), padding=padding))


@pytest.mark.parametrize(
    ("size", "stride", "dilation"), [(3, 1, 1), (3, 2, 1), (5, 1, 1), (5, 2, 1), (4, 3, 1), (3, 1, 2)]
)
@given(rngs, pairs(5, 30), channels, paddings)
def test_depthwise_convolutions(size, stride, dilation, rng, image, depth, padding):
    choices = {"stride": (stride, stride), "dilation": (dilation, dilation), "padding": padding}
    assert_near(depthwise(rng, "float32", (2, *image, depth), (size, size), **choices))


@given(rngs, pairs(1, 14), channels, channels, pairs(1, 4), pairs(1, 3), paddings)
def test_transposed_convolutions(rng, image, depth, filters, size, stride, padding):
    assert_near(transpose_conv(rng, "float32", (1, *image, depth), filters, size, stride=stride, padding=padding))


@given(rngs, st.sampled_from([1, 3, 9, 500]), st.integers(1, 70), channels, st.booleans())
def test_fully_connected(rng, rows, depth, units, has_bias):
    assert_near(fully_connected(rng, "float32", (rows, depth), units, has_bias=has_bias))


@given(rngs, st.sampled_from([9, 14, 75]))
def test_graphs(rng, side):
    graph = RandomGraph(rng, "float32", (1, side, side + 2, 9))
    assert_near(graph.case(layers=int(rng.integers(2, 9)), taps=int(rng.integers(0, 3))), tolerance=2**-6)


@pytest.mark.parametrize("size", [1, 3])
def test_a_bad_value_reaches_only_the_outputs_that_read_it(size):
    rng = np.random.default_rng(0)
    case = conv(rng, "float32", (1, 12, 12, 19), 16, (size, size))
    case.inputs[0][0, 5, 6, 0] = np.nan
    np.testing.assert_array_equal(np.isnan(in_half(case)[0]), np.isnan(run(case, "reference")[0]))


def rounding_case():
    """2049 is the first whole number that float16 lacks."""
    return one_op("FULLY_CONNECTED", [np.full((32, 32), 2049, np.float32), Const(np.eye(32, dtype=np.float32))])


def test_it_is_used_where_the_processor_has_it():
    assert (run(rounding_case())[0] == 2049).all()
    assert (in_half(rounding_case())[0] == ROUNDED).all()


def test_tensors_that_no_half_step_touches_keep_their_precision():
    model, x = ModelBuilder(), noise(np.random.default_rng(0), (1, 4, 4, 8))
    y = model.op("TRANSPOSE", [model.input(x.shape), model.constant([0, 2, 1, 3])], model.tensor())
    y = model.op("MAX_POOL_2D", [y], model.tensor(), filter_width=2, filter_height=2, stride_w=2, stride_h=2)
    case = Case(model.build(model.op("TRANSPOSE", [y, model.constant([0, 3, 1, 2])], model.tensor())), [x])
    np.testing.assert_array_equal(in_half(case)[0], run(case)[0])


def test_the_precision_is_checked_and_pickled():
    assert pickle.loads(pickle.dumps(fastlite.FusedDelegate(precision="fp16"))).precision == "fp16"
    with pytest.raises(ValueError, match="float32, bf16 or fp16, not 'fp8'"):
        fastlite.FusedDelegate(precision="fp8")


def test_the_run_command_sets_it_for_the_default_delegates(tmp_path):
    (tmp_path / "m.tflite").write_bytes(rounding_case().model)
    (tmp_path / "program.py").write_text(
        "import numpy; from tflite_runtime.interpreter import Interpreter\n"
        "print(Interpreter('m.tflite').run(numpy.full((32, 32), 2049, 'float32'))[0].max())"
    )
    command = [sys.executable, "-m", "fastlite", "run", "--precision", "fp16", "program.py"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    printed = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stdout
    assert float(printed) == ROUNDED
