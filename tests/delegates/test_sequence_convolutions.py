"""A convolution of sequences as converters write it: an image's, between reshapes, with its bias and dilation apart."""

import numpy as np
import pytest

from fastlite import _core
from fastlite.builder import ModelBuilder
from support import Case, assert_close, interpreter, noise


def convolution(dilation, before, after, keeps_middle=False):
    rng = np.random.default_rng(0)
    model = ModelBuilder()
    length = 21 + before + after
    extra = -length % dilation
    batch, steps = 2 * dilation, (length + extra) // dilation
    y = model.input((2, 21, 5))
    operands = [y, model.constant([dilation]), model.constant([[before, after + extra]])]
    y = model.op("SPACE_TO_BATCH_ND", operands, model.tensor((batch, steps, 5)))
    y = model.op("EXPAND_DIMS", [y, model.constant(1)], model.tensor((batch, 1, steps, 5)))
    window = {"padding": "VALID", "stride_h": 1, "stride_w": 1}
    y = model.op(
        "CONV_2D", [y, model.constant(noise(rng, (7, 1, 3, 5))), None], model.tensor((batch, 1, steps - 2, 7)), **window
    )
    middle = model.op("SQUEEZE", [y], model.tensor((batch, steps - 2, 7)), squeeze_dims=[1])
    shape = (2, length - 2 * dilation, 7)
    operands = [middle, model.constant([dilation]), model.constant([[0, extra]])]
    y = model.op("BATCH_TO_SPACE_ND", operands, model.tensor(shape))
    y = model.op("ADD", [y, model.constant(noise(rng, 7))], model.tensor(shape), fused_activation_function="RELU")
    return Case(model.build(y, *[middle] * keeps_middle), [noise(rng, (2, 21, 5))])


def steps_of(case):
    loaded = interpreter(case.model, "fused")
    loaded.run(*case.inputs)
    return [event[0] for event in _core.profile(loaded, loaded.invoke)]


@pytest.mark.parametrize("keeps_middle", [False, True])
@pytest.mark.parametrize("window", [(1, 1, 1), (2, 2, 2), (4, 8, 0), (3, 0, 0), (16, 16, 16), (2, 9, 0)])
def test_it_gives_the_answer_of_its_parts(window, keeps_middle):
    case = convolution(*window, keeps_middle)
    expected = interpreter(case.model, "builtin").run(*case.inputs)
    for backend in ("fused", "xnnpack"):
        assert_close(interpreter(case.model, backend).run(*case.inputs), expected)


def test_the_dilation_and_the_bias_join_the_convolution():
    assert "CONV_2D+ADD" in steps_of(convolution(4, 4, 4))
