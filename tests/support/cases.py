"""Models with their inputs."""

from typing import NamedTuple

import numpy as np

from fastlite.builder import ModelBuilder


class Case(NamedTuple):
    model: bytes
    inputs: list
    calls: int = 1
    """How often to invoke; the outputs of all calls are compared, so that state is too."""


class Input:
    """An operand that is set at run time. `details` are those of `ModelBuilder.tensor`."""

    def __init__(self, values, **details):
        self.values, self.details = values, details

    def add_to(self, model, feeds):
        feeds.append(np.asarray(self.values))
        return model.input(**{"shape": feeds[-1].shape, "dtype": feeds[-1].dtype} | self.details)


class Const(Input):
    def add_to(self, model, feeds):
        return model.constant(self.values, **self.details)


class Output:
    """A tensor without values: an output, or with `is_variable=True` a state operand."""

    def __init__(self, dtype="float32", shape=(), **details):
        self.details = {"dtype": dtype, "shape": shape} | details

    def add_to(self, model, feeds):
        return model.tensor(**self.details)


def one_op(name, inputs, outputs="float32", /, *, intermediates=(), **options):
    """Among the inputs an array is an Input, a list or number a Const, and None absent. An output may be a dtype."""
    model, feeds = ModelBuilder(), []

    def add_input(operand):
        if operand is not None and not isinstance(operand, (Input, Output)):
            operand = (Input if isinstance(operand, (np.ndarray, np.generic)) else Const)(operand)
        return None if operand is None else operand.add_to(model, feeds)

    def add_outputs(tensors):
        return [(each if isinstance(each, Output) else Output(each)).add_to(model, feeds) for each in tensors]

    operands = [add_input(operand) for operand in inputs]
    results = add_outputs(outputs if isinstance(outputs, list) else [outputs])
    model.op(name, operands, results, intermediates=add_outputs(intermediates) or None, **options)
    return Case(model.build(*results), feeds)


def noise(rng, shape, dtype="float32", low=None, high=None):
    """Floats in [-1, 1], narrow integers over their whole range, wide ones in [-100, 100], or in [low, high]."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "S":
        return np.asarray(rng.choice([b"", b"a", b"fine", b"fine film"], shape))
    if dtype.kind == "c":
        return np.asarray(noise(rng, shape, float, low, high) + 1j * noise(rng, shape, float, low, high), dtype)
    if dtype.kind == "f":
        return np.asarray(rng.uniform(-1 if low is None else low, 1 if high is None else high, shape), dtype)
    limits = np.iinfo(dtype)
    lowest, highest = (limits.min, limits.max) if dtype.itemsize <= 2 else (max(limits.min, -100), 100)
    bounds = lowest if low is None else low, highest if high is None else high
    return np.asarray(rng.integers(*bounds, shape, dtype, endpoint=True))
