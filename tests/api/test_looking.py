"""Reading or preserving tensors changes no answer, and calls no plug-in again."""

import numpy as np
import pytest

import fastlite
from api.models import allocated, noise
from fastlite.builder import ModelBuilder
from support.plugins import Runs, X, loop, same_shape, sandwich

SAME = {"stride_h": 1, "stride_w": 1, "padding": "SAME"}


def gated_convolutions():
    """Hybrid layers turn a change in the last bit into a step of their quantization."""
    model, shape, rng = ModelBuilder(), (1, 40, 40, 16), np.random.default_rng(0)
    x = model.input(shape)
    for _ in range(6):
        weights = model.constant(rng.integers(-127, 128, (16, 3, 3, 16), np.int8), scale=np.full(16, 0.002))
        y = model.op("CONV_2D", [x, weights, model.constant(noise(16))], model.tensor(shape), version=5, **SAME)
        x = model.op("MUL", [y, model.op("LOGISTIC", [y], model.tensor(shape))], model.tensor(shape))
    return model.build(x), shape


def attention():
    model, shape = ModelBuilder(), (1, 2, 24, 16)
    x = model.input(shape)
    scores = model.op("BATCH_MATMUL", [x, x], model.tensor((1, 2, 24, 24)), adj_y=True)
    weights = model.op("SOFTMAX", [scores], model.tensor((1, 2, 24, 24)), beta=0.3)
    return model.build(model.op("BATCH_MATMUL", [weights, x], model.tensor(shape))), shape


def padded_convolution():
    model, shape = ModelBuilder(), (1, 30, 30, 32)
    margins = model.constant([[0, 0], [1, 1], [1, 1], [0, 0]])
    x = model.op("PAD", [model.input(shape), margins], model.tensor((1, 32, 32, 32)))
    operands = [x, model.constant(noise(32, 3, 3, 32)), model.constant(noise(32))]
    y = model.op("CONV_2D", operands, model.tensor(shape), **SAME | {"padding": "VALID"})
    return model.build(model.op("MUL", [y, model.constant(noise(32))], model.tensor(shape))), shape


@pytest.mark.parametrize("delegate", [None, fastlite.FusedDelegate, fastlite.XNNPackDelegate])
@pytest.mark.parametrize("build", [gated_convolutions, attention, padded_convolution])
def test_the_answer_keeps_its_bits(build, delegate):
    content, shape = build()
    options = {"experimental_delegates": [delegate()] if delegate else []}
    plain, looked_at = allocated(content, **options), allocated(content, **options)
    preserving = allocated(content, experimental_preserve_all_tensors=True, **options)
    nodes = [node for node in plain._get_ops_details() if node["op_name"] != "DELEGATE"]
    for seed, node in enumerate(nodes):
        x, index = noise(*shape, seed=seed), node["outputs"][0]
        for each in (looked_at, preserving):
            np.testing.assert_array_equal(each.run(x), plain.run(x))
        seen, kept = looked_at.get_tensor(index), preserving.get_tensor(index)
        assert np.linalg.norm(seen - kept) < 0.02 * np.linalg.norm(kept)


class Counting:
    def __init__(self):
        self.calls = 0

    def __call__(self, x, **_):
        self.calls += 1
        return x * (self.calls + 1)


def as_operator(function):
    return {"custom_ops": {"Twice": fastlite.CustomOp(function, shapes=same_shape)}}


def as_dynamic_operator(function):
    return {"custom_ops": {"Twice": fastlite.CustomOp(function)}}


def as_delegate(function):
    return {"experimental_delegates": [Runs(function)]}


@pytest.mark.parametrize("plug", [as_operator, as_dynamic_operator, as_delegate])
def test_a_plugin_runs_once_for_each_invoke(plug):
    model = ModelBuilder()
    tensors = [model.input((4,))]
    for name in ("NEG", "SQUARE", "Twice", "NEG", "SQUARE"):
        tensors.append(model.op(name, tensors[-1:], model.tensor((4,))))
    interpreter = allocated(model.build(tensors[-1]), **plug(function := Counting()))
    for calls in (1, 2):
        interpreter.run(X)
        scaled = X**2 * (calls + 1)
        np.testing.assert_array_equal(
            [interpreter.get_tensor(i) for i in tensors], [X, -X, X**2, scaled, -scaled, scaled**2]
        )
        assert function.calls == calls


@pytest.mark.parametrize("plug", [as_operator, as_delegate])
def test_a_plugin_in_a_loop_is_not_called_again(plug):
    interpreter = allocated(loop("Twice", then=("NEG", "ABS")), **plug(function := Counting()))
    (result,) = interpreter.run(X)
    calls = function.calls
    np.testing.assert_array_equal(interpreter.get_tensor(interpreter._get_op_details(1)["outputs"][0]), -result)
    assert function.calls == calls


def test_a_delegate_that_comes_later_gives_its_own_values():
    class TakesSquares(Runs):
        def claims(self, node):
            return node.name == "SQUARE"

    model = ModelBuilder()
    tensors = [model.input((4,))]
    for name in ("SQUARE", "NEG", "ABS"):
        tensors.append(model.op(name, tensors[-1:], model.tensor((4,))))
    interpreter = allocated(model.build(tensors[-1]))
    interpreter.run(X)
    np.testing.assert_array_equal([interpreter.get_tensor(i) for i in tensors[1:3]], [X**2, -(X**2)])
    interpreter.modify_graph_with_delegate(TakesSquares(lambda x: 7 * x))
    interpreter.run(X)
    np.testing.assert_array_equal([interpreter.get_tensor(i) for i in tensors[1:3]], [7 * X, -7 * X])


def test_what_only_a_delegate_could_compute_is_refused():
    class TakesAll(Runs):
        def claims(self, node):
            return True

    interpreter = allocated(sandwich(), experimental_delegates=[TakesAll(function := Counting())])
    interpreter.run(-X)
    with pytest.raises(ValueError, match=r"'middle'.*partition.*preserve_all"):
        interpreter.get_tensor(2)
    np.testing.assert_array_equal(interpreter.get_tensor(1), X)
    assert function.calls == 1
