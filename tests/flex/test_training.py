"""Activations' gradients, losses, batch normalization and optimizers."""

import numpy as np
import pytest

from fastlite.builder import ModelBuilder
from fastlite.debug import fallback_reasons
from support import interpreter
from support.flex import assert_same, check_flex, flex, one_flex_op

RNG = np.random.default_rng(0)
SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def noise(*shape):
    return RNG.normal(size=shape).astype("f4")


def numeric_gradient(function, x, gradient):
    x, step = x.astype("f8"), 1e-6
    nudges = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([np.sum((function(x + d) - function(x - d)) * gradient) / (2 * step) for d in nudges], x.shape)


# The operands are some of the input x, the output y and the output's gradient g.
ACTIVATIONS = {
    "EluGrad": ("gy", lambda x: np.where(x > 0, x, np.expm1(x))),
    "InvGrad": ("yg", lambda x: 1 / x),
    "LeakyReluGrad": ("gx", lambda x: np.where(x > 0, x, 0.2 * x)),
    "ReciprocalGrad": ("yg", lambda x: 1 / x),
    "Relu6Grad": ("gx", lambda x: x.clip(0, 6)),
    "ReluGrad": ("gx", lambda x: x.clip(0)),
    "RsqrtGrad": ("yg", lambda x: (x + 9) ** -0.5),
    "SeluGrad": ("gy", lambda x: SELU_SCALE * np.where(x > 0, x, SELU_ALPHA * np.expm1(x))),
    "SigmoidGrad": ("yg", lambda x: 1 / (1 + np.exp(-x))),
    "SoftplusGrad": ("gx", lambda x: np.logaddexp(x, 0)),
    "SoftsignGrad": ("gx", lambda x: x / (1 + abs(x))),
    "SqrtGrad": ("yg", lambda x: (x + 9) ** 0.5),
    "TanhGrad": ("yg", np.tanh),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_s_gradient(name):
    operands, function = ACTIVATIONS[name]
    x, gradient = np.linspace(-7, 7, 40, dtype="f4").reshape(5, 8), noise(5, 8)
    values = {"x": x, "y": function(x).astype("f4"), "g": gradient}
    check_flex(name, [values[letter] for letter in operands], numeric_gradient(function, x, gradient))


def test_a_dead_unit_stops_even_an_infinite_gradient():
    check_flex("ReluGrad", [np.float32([np.inf, 1, 2]), np.float32([-1, 0, 1])], np.float32([0, 0, 2]))


def log_softmax(x):
    return x - np.logaddexp.reduce(x.astype("f8"), 1, keepdims=True)


def test_cross_entropies():
    logits, classes = noise(4, 5) * 60, np.int64([0, 4, 2, 2])
    for name, given, labels in (
        ("SparseSoftmaxCrossEntropyWithLogits", classes, np.eye(5)[classes]),
        ("SoftmaxCrossEntropyWithLogits", *[np.float32([[0.1, 0.2, 0.3, 0.4, 0]])] * 2),
    ):
        expected = -(labels * log_softmax(logits)).sum(1), np.exp(log_softmax(logits)) - labels
        check_flex(name, [logits, given], expected)


def test_a_label_out_of_range_raises():
    content, fed = one_flex_op("SparseSoftmaxCrossEntropyWithLogits", [noise(1, 3), np.int32([3])], ["f4"] * 2, {})
    with pytest.raises(RuntimeError, match=r"index 3 .* is out of range"):
        interpreter(content).run(*fed)


@pytest.mark.parametrize("version", ["", "V2", "V3"])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW", "NCDHW"])
@pytest.mark.parametrize(("training", "weight"), [(True, 1.0), (True, 0.25), (False, 1.0)])
def test_batch_normalization_and_its_gradient(version, layout, training, weight):
    shape = [3 if letter == "C" else 2 for letter in layout]
    x, gradient, (scale, offset, mean), variance = noise(*shape) + 5, noise(*shape), noise(3, 3), noise(3) ** 2
    others = tuple(axis for axis, letter in enumerate(layout) if letter != "C")

    def statistics(x):
        return (x.mean(others, "f8"), x.var(others, "f8")) if training else (mean, variance)

    def normalize(x=x, scale=scale, offset=offset):
        center, spread, scale, offset = (np.expand_dims(each, others) for each in (*statistics(x), scale, offset))
        return (x - center) / np.sqrt(spread + 0.01) * scale + offset

    used = [each.astype("f4") for each in statistics(x)]
    seen = (used[0], x.var(others, "f8", ddof=1)) if training else used
    running = [old + weight * (new - old) for old, new in zip((mean, variance), seen, strict=True)]
    reserved = [np.zeros((), "f4")] * (version == "V3")
    attributes = {"is_training": training, "data_format": layout, "epsilon": 0.01}
    inputs, expected = [x, scale, offset, mean, variance], (normalize(), *running, *used, *reserved)
    check_flex(f"FusedBatchNorm{version}", inputs, expected, exponential_avg_factor=weight, **attributes)
    expected = [
        numeric_gradient(lambda value, name=name: normalize(**{name: value}), start, gradient)
        for name, start in {"x": x, "scale": scale, "offset": offset}.items()
    ]
    inputs = [gradient, x, scale, *used, *reserved]
    check_flex(f"FusedBatchNormGrad{version}", inputs, (*expected, noise(0), noise(0)), **attributes)


@pytest.mark.parametrize(
    ("a", "b", "of_a", "of_b"),
    [((2, 1), (2, 1), [], []), ((2, 3), (3,), [], [0]), ((1, 3), (4, 1, 1), [0, 1], [1, 2]), ((), (2,), [0], [])],
)
def test_the_axes_of_a_broadcast_s_gradient(a, b, of_a, of_b):
    check_flex("BroadcastGradientArgs", [np.int32(a), np.int32(b)], (np.int32(of_a), np.int32(of_b)))


def test_the_gradients_of_movements():
    x, gradient = noise(4, 5), noise(2)
    expected = numeric_gradient(lambda x: x[1, 4:0:-2], x, gradient)
    check_flex("StridedSliceGrad", [x.shape, [1, 4], [2, 0], [1, -2], gradient], expected, shrink_axis_mask=1)
    margins, gradient = [[1, 0], [2, 2]], noise(5, 9)
    for mode in ("reflect", "symmetric"):
        expected = numeric_gradient(lambda x, mode=mode: np.pad(x, margins, mode), x, gradient)
        check_flex("MirrorPadGrad", [gradient, margins], expected, mode=mode.upper())
    x = noise(2, 3, 4)
    check_flex("BiasAddGrad", [x], x.sum((0, 1)))
    check_flex("BiasAddGrad", [x], x.sum((0, 2)), data_format="NCHW")
    check_flex("ConcatOffset", [-1, [2, 3], [2, 5], [2, 1]], tuple(np.int32([[0, 0], [0, 3], [0, 8]])))


G, ROWS = noise(3, 4), np.int32([2, 0, 2])
RATE, B1, B2, EPSILON, POWER1, POWER2 = 0.1, 0.8, 0.7, 0.05, 0.6, 0.5
ADAM = [POWER1, POWER2, RATE, B1, B2, EPSILON, G]


def adam(w, m, v, *largest, nesterov=False):
    m, v = B1 * m + (1 - B1) * G, B2 * v + (1 - B2) * G**2
    largest = [np.maximum(v, each) for each in largest]
    direction = B1 * m + (1 - B1) * G if nesterov else m
    rate = RATE * np.sqrt(1 - POWER2) / (1 - POWER1)
    return w - rate * direction / (np.sqrt([v, *largest][-1]) + EPSILON), m, v, *largest


def adamax(w, m, v):
    m, v = B1 * m + (1 - B1) * G, np.maximum(B2 * v, abs(G))
    return w - RATE / (1 - POWER1) * m / (v + EPSILON), m, v


def rmsprop(w, *slots):
    *means, squares, speed = slots
    means, squares = [B1 * mean + (1 - B1) * G for mean in means], B1 * squares + (1 - B1) * G**2
    speed = B2 * speed + RATE * G / np.sqrt(squares - sum(means) ** 2 + EPSILON)
    return w - speed, *means, squares, speed


def adadelta(w, squares, steps):
    squares = B1 * squares + (1 - B1) * G**2
    step = G * np.sqrt((steps + EPSILON) / (squares + EPSILON))
    return w - RATE * step, squares, B1 * steps + (1 - B1) * step**2


def momentum(w, v, nesterov=False):
    v = B1 * v + G
    return w - RATE * (G + B1 * v if nesterov else v), v


def keras_momentum(w, v, nesterov=False):
    v = B1 * v - RATE * G
    return w + (B1 * v - RATE * G if nesterov else v), v


SCATTERED = np.eye(3)[ROWS].T @ G
# The count of variables, the other operands, and the variables' next values.
UPDATES = {
    "AssignAddVariableOp": (1, [G], lambda w: [w + G]),
    "AssignSubVariableOp": (1, [G], lambda w: [w - G]),
    "ResourceApplyAdaMax": (3, [POWER1, RATE, B1, B2, EPSILON, G], adamax),
    "ResourceApplyAdadelta": (3, [RATE, B1, EPSILON, G], adadelta),
    "ResourceApplyAdagrad": (2, [RATE, G], lambda w, s: [w - RATE * G / np.sqrt(s + G**2), s + G**2]),
    "ResourceApplyAdagradV2": (2, [RATE, 1.0, G], lambda w, s: [w - RATE * G / (np.sqrt(s + G**2) + 1), s + G**2]),
    "ResourceApplyAdam": (3, ADAM, adam),
    "ResourceApplyAdamWithAmsgrad": (4, ADAM, adam),
    "ResourceApplyCenteredRMSProp": (4, [RATE, B1, B2, EPSILON, G], rmsprop),
    "ResourceApplyGradientDescent": (1, [RATE, G], lambda w: [w - RATE * G]),
    "ResourceApplyKerasMomentum": (2, [RATE, G, B1], keras_momentum),
    "ResourceApplyMomentum": (2, [RATE, G, B1], momentum),
    "ResourceApplyRMSProp": (3, [RATE, B1, B2, EPSILON, G], rmsprop),
    "ResourceScatterAdd": (1, [ROWS, G], lambda w: [w + SCATTERED]),
    "ResourceScatterSub": (1, [ROWS, G], lambda w: [w - SCATTERED]),
    "ResourceScatterUpdate": (1, [ROWS, 7.0], lambda w: [np.where([[1], [0], [1]], 7, w)]),
}
NESTEROV = ["ResourceApplyAdam", "ResourceApplyKerasMomentum", "ResourceApplyMomentum"]


@pytest.mark.parametrize(
    ("name", "nesterov"), [(name, False) for name in UPDATES] + [(name, True) for name in NESTEROV]
)
def test_an_update_of_variables(name, nesterov):
    count, operands, update = UPDATES[name]
    model = ModelBuilder()
    start = model.subgraph()
    model.op("CALL_ONCE", [], [], init_subgraph_index=start.index)
    values = [RNG.uniform(i * i, i * i + 1, G.shape).astype("f4") for i in range(count)]

    def handles(graph):
        return [flex(graph, "VarHandleOp", [], graph.tensor((), "resource"), shared_name=str(i)) for i in range(count)]

    for handle, value in zip(handles(start), values, strict=True):
        flex(start, "AssignVariableOp", [handle, start.constant(value)], [], validate_shape=False)
    variables = handles(model)
    attributes = {"use_nesterov": True} if nesterov else {}
    flex(model, name, variables + [model.constant(operand) for operand in operands], [], use_locking=True, **attributes)
    outputs = [flex(model, "ReadVariableOp", [handle], model.tensor(G.shape)) for handle in variables]
    loaded = interpreter(
        model.build(*outputs, flex(model, "ResourceGather", [0, model.constant(ROWS)], model.tensor()))
    )
    for _ in range(2):
        values = update(*values, nesterov=True) if nesterov else update(*values)
        for found, expected in zip(loaded.run(), [*values, values[0][ROWS]], strict=True):
            assert_same(found, expected)
        loaded = loaded.clone()
    loaded.allocate_tensors()
    assert not any("only during invoke" in reason for reason in fallback_reasons(loaded).values())
