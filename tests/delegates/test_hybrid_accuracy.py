"""Dynamic-range operators are as near to float as in LiteRT with delegates, and follow its builtin kernels without."""

import numpy as np
import pytest

import fastlite
from fastlite.builder import ModelBuilder
from support import Case, assert_close, litert, noise, run
from support.invocation import outputs_of

IMAGE = (2, 9, 9, 24)
BUILTIN = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"


def convolution(size, stride=1, *, late=False):
    def build(model, weights, bias):
        x, edge = model.input(IMAGE), -(-IMAGE[1] // stride)
        if late:
            x = model.op("RESHAPE", [x, model.input((4,), "int32")], model.tensor(IMAGE))
        operands, output = [x, weights((24, size, size, 24)), bias], model.tensor((2, edge, edge, 24))
        return model.op("CONV_2D", operands, output, stride_h=stride, stride_w=stride, padding="SAME")

    return build


def depthwise(model, weights, bias):
    operands = [model.input(IMAGE), weights((1, 3, 3, 24), axis=3, per_channel=True), bias]
    return model.op("DEPTHWISE_CONV_2D", operands, model.tensor(IMAGE), stride_h=1, stride_w=1, depth_multiplier=1)


def transposed(model, weights, bias):
    shape = [2, 18, 18, 24]
    operands = [model.constant(shape), weights((24, 3, 3, 24)), model.input(IMAGE), bias]
    return model.op("TRANSPOSE_CONV", operands, model.tensor(shape), stride_h=2, stride_w=2, padding="SAME")


def dense(model, weights, bias):
    operands = [model.input(IMAGE), weights((24, 24)), bias]
    return model.op("FULLY_CONNECTED", operands, model.tensor(IMAGE), keep_num_dims=True)


def matrices(*batch):
    def build(model, weights, _):
        operands = [model.input(IMAGE), weights((*batch, 24, 24), per_channel=False)]
        return model.op("BATCH_MATMUL", operands, model.tensor(IMAGE))

    return build


def recurrent(model, weights, bias):
    x = model.op("RESHAPE", [model.input(IMAGE), model.constant([18, 9, 24])], model.tensor((18, 9, 24)))
    operands = [x, *(weights((24, 24), per_channel=False) for _ in range(2)), bias]
    operands.append(model.tensor((18, 24), is_variable=True))
    return model.op(
        "UNIDIRECTIONAL_SEQUENCE_RNN", operands, model.tensor((18, 9, 24)), fused_activation_function="TANH"
    )


LAYERS = {
    "3x3": convolution(3),
    "1x1": convolution(1),
    "strided 1x1": convolution(1, 2),
    "depthwise": depthwise,
    "transposed": transposed,
    "dense": dense,
    "one matrix": matrices(),
    "a batch of matrices": matrices(2, 9),
    "recurrent": recurrent,
}


def case_of(layer, per_channel, *, widened=False):
    rng, model = np.random.default_rng(0), ModelBuilder()

    def weights(shape, axis=0, per_channel=per_channel):
        stored = noise(rng, shape, "int8", -127, 127)
        scale = np.float32(rng.uniform(0.001, 0.002, shape[axis] if per_channel else 1))
        if widened:
            return model.constant(stored * scale.reshape([-1] + [1] * (len(shape) - axis - 1)))
        return model.constant(stored, scale=scale, axis=axis)

    content = model.build(layer(model, weights, model.constant(noise(rng, 24))))
    # Mostly positive, as after SiLU, and far larger in some pixels than in others.
    return Case(content, [(noise(rng, IMAGE) ** 4 - np.float32(0.03)) * noise(rng, (*IMAGE[:3], 1)) ** 2])


@pytest.mark.parametrize("delegates", [(), (fastlite.FusedDelegate,), (fastlite.XNNPackDelegate,)])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_the_error_is_no_larger_than_litert_s(name, per_channel, delegates):
    case = case_of(LAYERS[name], per_channel)
    (right,) = litert(case_of(LAYERS[name], per_channel, widened=True), BUILTIN)
    loaded = fastlite.Interpreter(model_content=case.model, experimental_delegates=[make() for make in delegates])
    (ours,), (theirs,) = outputs_of(loaded, case.inputs), litert(case, "AUTO")
    assert np.linalg.norm(ours - right) <= 1.02 * np.linalg.norm(theirs - right)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("name", [name for name in LAYERS if "matri" not in name])
def test_the_builtin_rule_holds_without_delegates(name, per_channel):
    """LiteRT's builtin BATCH_MATMUL is 70% off on these shapes; test_batch_matmul.py holds ours to it on others."""
    case = case_of(LAYERS[name], per_channel)
    assert_close(run(case, "builtin"), litert(case, BUILTIN))


@pytest.mark.parametrize("size", [1, 3])
def test_a_shape_that_depends_on_data_costs_no_accuracy(size):
    early, late = (case_of(convolution(size, late=flag), per_channel=False) for flag in (False, True))
    assert_close(run(Case(late.model, [*late.inputs, np.int32(IMAGE)])), run(early))
