"""Models and Python delegates for the tests of plug-ins."""

import numpy as np

import fastlite
from fastlite.builder import ModelBuilder

X = np.float32([1, 2, 3, 4])


def sandwich(name="Twice", **options):
    """-name(|x|), in nodes 0 to 2."""
    model = ModelBuilder()
    x = model.op("ABS", [model.input((4,))], model.tensor((4,)))
    y = model.op(name, [x], model.tensor((4,), name="middle"), **options)
    return model.build(model.op("NEG", [y], model.tensor((4,))))


def loop(name, then=()):
    """Applies the operator until the first element reaches 100, and then each of the others once."""
    model = ModelBuilder()
    condition, body = model.subgraph(), model.subgraph()
    first = condition.op("GATHER", [condition.input((4,)), condition.constant(0)], condition.tensor())
    condition.outputs = [condition.op("LESS", [first, condition.constant(100.0)], condition.tensor((), "bool"))]
    body.outputs = [body.op(name, [body.input((4,))], body.tensor((4,)))]
    indices = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    result = model.op("WHILE", [model.input((4,))], model.tensor((4,)), **indices)
    for other in then:
        result = model.op(other, [result], model.tensor((4,)))
    return model.build(result)


def twice(x):
    return x * 2


def same_shape(shape, *_, **__):
    return shape


class Runs(fastlite.PythonDelegate):
    """Claims the operator `Twice`, and runs each partition as `function`."""

    def __init__(self, function=twice):
        self.function = function

    def claims(self, node):
        return node.name == "Twice"

    def compile(self, partition):
        return self.function

    def shapes(self, node):
        return node.inputs[0].shape
