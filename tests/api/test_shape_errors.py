"""Errors about shapes say what to change."""

import numpy as np
import pytest

import fastlite
from fastlite.builder import ModelBuilder
from support import Case, one_op, run


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    ("name", "inputs", "options", "words"),
    [
        ("CONCATENATION", [ones(1, 15, 4, 8), ones(1, 14, 4, 8)], {"axis": 3}, "along axis 1"),
        ("PACK", [ones(3, 4), ones(3, 5)], {"values_count": 2}, "along axis 1"),
        ("ADD", [ones(2, 3, 4), ones(5, 4)], {}, "axis 1 has sizes 3 and 5"),
        ("ADD_N", [ones(2, 3), ones(2, 4)], {}, "along axis 1"),
        ("BATCH_MATMUL", [ones(2, 3, 4), ones(5, 6)], {}, "axis 2 of the first differs from axis 0 of the second"),
        ("SLICE", [ones(2, 3), [0, 2], [1, 2]], {}, "along axis 1"),
    ],
)
def test_the_axis_that_differs_is_named(name, inputs, options, words):
    with pytest.raises(RuntimeError, match=words):
        run(one_op(name, inputs, **options))


def test_open_sizes_are_quoted_as_such():
    model = ModelBuilder()
    x = model.input((1, 2, 3), shape_signature=[1, -1, 3])
    content = model.build(model.op("RESHAPE", [x, model.constant([1, -1, 6])], model.tensor()))
    with pytest.raises(fastlite.ResizeError, match=r"\[1, -1, 3\] in the model, and was given \[1, 15, 3\]"):
        run(Case(content, [ones(1, 15, 3)]))


def loop_for_one_sample(dynamic):
    """Its body reshapes to a batch of 1. If it is `dynamic`, an operand has its shape only while it runs."""
    model = ModelBuilder()
    condition, body = model.subgraph(), model.subgraph()
    count, _, _ = condition.input((), "int32"), condition.input((1, 4)), condition.input((1,))
    condition.outputs = [condition.op("LESS", [count, condition.constant(2)], condition.tensor((), "bool"))]
    count, x, log = body.input((), "int32"), body.input((1, 4)), body.input((1,))
    body.outputs = [
        body.op("ADD", [count, body.constant(1)], body.tensor((), "int32")),
        body.op("RESHAPE", [x, body.constant([1, 4])], body.tensor((1, 4))),
        log,
    ]
    x = model.input((1, 4))
    start = model.constant([1.0])
    if dynamic:
        start = model.op(
            "UNIQUE",
            [model.op("SUM", [x, model.constant([0])], model.tensor())],
            [model.tensor(), model.tensor((), "int32")],
        )[0]
    results = [model.tensor((), "int32"), model.tensor(), model.tensor()]
    model.op("WHILE", [model.constant(0), x, start], results, cond_subgraph_index=1, body_subgraph_index=2)
    return fastlite.Interpreter(model_content=model.build(results[1]))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_loop_that_fixes_the_batch_points_to_run_batch(dynamic):
    interpreter = loop_for_one_sample(dynamic)
    with pytest.raises(fastlite.ResizeError, match=r"(?s)of subgraph 2.*run_batch\(\)"):
        interpreter.run(ones(3, 4))
    assert interpreter.run(ones(1, 4))[0].shape == (1, 4)
    assert interpreter.run_batch(ones(3, 1, 4))[0].shape == (3, 1, 4)
