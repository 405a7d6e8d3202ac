"""Small models for the API's tests."""

from functools import cache

import numpy as np

import fastlite
from fastlite.builder import ModelBuilder


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def allocated(content, **arguments):
    interpreter = fastlite.Interpreter(model_content=content, **arguments)
    interpreter.allocate_tensors()
    return interpreter


def identity(dtype, shape, name="x"):
    model = ModelBuilder()
    return model.build(model.input(shape, dtype, name=name))


WEIGHTS = noise(3, 4)
HIDDEN = 2


def hidden_of(x):
    return np.maximum(x @ WEIGHTS.T, 0)


@cache
def mlp():
    model = ModelBuilder()
    x = model.input((1, 4), name="x", shape_signature=[-1, 4])
    weights = model.constant(WEIGHTS, name="weights")
    hidden = model.tensor((1, 3), name="hidden")
    model.op("FULLY_CONNECTED", [x, weights, None], hidden, fused_activation_function="RELU")
    y = model.op("FULLY_CONNECTED", [hidden, model.constant(noise(2, 3)), None], model.tensor((1, 2), name="y"))
    model.signature("serve", {"features": x}, {"scores": y})
    return model.build(y)


WIDTH = 1024


@cache
def wide(dtype="float32"):
    model = ModelBuilder()
    scaled = {"scale": 1e-3} if dtype == "int16" else {}
    weights = (noise(WIDTH, WIDTH) * (100 if scaled else 1)).astype(dtype)
    inputs = [model.input((1, WIDTH), dtype, **scaled), model.constant(weights, **scaled), None]
    return model.build(model.op("FULLY_CONNECTED", inputs, model.tensor((1, WIDTH), dtype, **scaled)))


@cache
def quantized():
    model = ModelBuilder()
    x = model.input((1, 4), "int8", scale=0.5, zero_point=-3)
    weights = model.constant((WEIGHTS * 40).astype(np.int8), scale=[0.1, 0.2, 0.3])
    return model.build(model.op("FULLY_CONNECTED", [x, weights, None], model.tensor((1, 3), "int8", scale=2.0)))


@cache
def sparse():
    model = ModelBuilder()
    x = model.input((2, 3))
    columns = {
        "format": "SPARSE_CSR",
        "array_segments": ("Int32Vector", {"values": [0, 2, 3]}),
        "array_indices": ("Int32Vector", {"values": [0, 2, 1]}),
    }
    sparsity = {"traversal_order": [0, 1], "dim_metadata": [{"format": "DENSE", "dense_size": 2}, columns]}
    stored = model.constant([1.0, 2.0, 3.0], shape=(2, 3), sparsity=sparsity)
    dense = model.op("DENSIFY", [stored], model.tensor((2, 3), name="Densify_output"))  # LiteRT renames it so
    return model.build(model.op("ADD", [x, dense], model.tensor((2, 3))))


def image(size, seed=0):
    return noise(1, size, size, 3, seed=seed)


@cache
def convnet():
    model = ModelBuilder()
    x = y = model.input((1, 16, 16, 3))
    for channels in (3, 16):
        inputs = [y, model.constant(noise(16, 3, 3, channels) / 8), model.constant(noise(16))]
        y = model.op("CONV_2D", inputs, model.tensor((1, 16, 16, 16)), stride_w=1, stride_h=1)
    model.signature("serve", {"image": x}, {"features": y})
    return model.build(y)


def two_inputs():
    model = ModelBuilder()
    return model.build(model.op("SUB", [model.input((1, 3), name=name) for name in "ab"], model.tensor((1, 3))))


def two_signatures():
    model = ModelBuilder()
    b, a = model.input((1,)), model.input((1,))
    total, difference = (model.op(name, [a, b], model.tensor((1,))) for name in ("ADD", "SUB"))
    model.signature("sum", {"b": b, "a": a}, {"total": total, "difference": difference})
    other = model.subgraph()
    x = other.input((2,))
    other.outputs = [other.op("NEG", [x], other.tensor((2,)))]
    other.signature("negate", {"x": x}, {"y": other.outputs[0]})
    return model.build(total, difference)


def fixed_batch():
    model = ModelBuilder()
    return model.build(model.op("RESHAPE", [model.input((1, 4)), model.constant([2, 2])], model.tensor((2, 2))))


@cache
def chain(length):
    """Adds the input to itself `length` times."""
    model = ModelBuilder()
    x = y = model.input((1, 4))
    for _ in range(length):
        y = model.op("ADD", [y, x], model.tensor((1, 4)))
    return model.build(y)


@cache
def mixed():
    """Node 0 folds, XNNPACK declines node 2, and node 3 does not depend on it."""
    model = ModelBuilder()
    x = model.input((1, 4))

    def op(name, *inputs):
        return model.op(name, inputs, model.tensor((1, 4)))

    shifted = op("ADD", x, op("NEG", model.constant(noise(1, 4))))
    return model.build(op("ADD", op("CUMSUM", shifted, model.constant(1)), op("MUL", x, x)))


PREVIOUS_TOTAL = 2


@cache
def accumulator():
    """Sums its inputs in a resource variable."""
    model = ModelBuilder()

    def handle(graph):
        return graph.op("VAR_HANDLE", [], graph.tensor((), "resource"), container="", shared_name="total")

    start = model.subgraph()
    start.op("ASSIGN_VARIABLE", [handle(start), start.constant(np.zeros((1, 4), np.float32))], [])
    x = model.input((1, 4))
    model.op("CALL_ONCE", [], [], init_subgraph_index=start.index)
    variable = handle(model)
    total = model.op("ADD", [x, model.op("READ_VARIABLE", [variable], model.tensor((1, 4)))], model.tensor((1, 4)))
    model.op("ASSIGN_VARIABLE", [variable, total], [])
    return model.build(total)


@cache
def recurrent():
    """Keeps its state in a variable tensor. Its weights are whole numbers, so that it does not round."""
    model = ModelBuilder()
    x = model.input((1, 4))
    weights = [model.constant(np.abs(values).round()) for values in (WEIGHTS, noise(3, 3), noise(3))]
    inputs = [x, *weights, model.tensor((1, 3), is_variable=True)]
    return model.build(model.op("RNN", inputs, model.tensor((1, 3)), fused_activation_function="RELU"))


CACHE_WIDTH = 256


@cache
def cached(rows):
    """Its signatures put one row or four into a cache, and give the cache and the sum of each of its rows."""
    model = ModelBuilder()
    for graph, key, count in ((model, "one", 1), (model.subgraph(), "four", 4)):
        inputs = {"cache": graph.input((rows, CACHE_WIDTH)), "rows": graph.input((count, CACHE_WIDTH))}
        inputs["start"] = graph.input((2,), "int32")
        updated = graph.op("DYNAMIC_UPDATE_SLICE", list(inputs.values()), graph.tensor((rows, CACHE_WIDTH)))
        graph.outputs = [updated, graph.op("SUM", [updated, graph.constant([1])], graph.tensor((rows,)))]
        graph.signature(key, inputs, dict(zip(("cache", "total"), graph.outputs, strict=True)))
    return model.build(*model.outputs)


def countdown():
    """Subtracts 1 until the value is no longer positive."""
    model = ModelBuilder()
    condition, body = model.subgraph(), model.subgraph()
    condition.outputs = [
        condition.op("GREATER", [condition.input(), condition.constant(0.0)], condition.tensor((), "bool"))
    ]
    body.outputs = [body.op("SUB", [body.input(), body.constant(1.0)], body.tensor())]
    indices = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    return model.build(model.op("WHILE", [model.input()], model.tensor(), **indices))
