"""WHILE loops that are an LSTM, which run without their body, and near misses, which must not."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlite import _core
from fastlite.builder import ModelBuilder
from support import Case, assert_close, interpreter, litert, noise
from support.control import apply, like, repeat
from support.invocation import outputs_of
from support.strategies import rngs


def lstm_loop(rng, turns, length, batch, units=5, results="all", oddity=None):
    depth = 7

    def step(graph, counter, history, hidden, cell, sequence):
        def product(x, size, **options):
            weights = graph.constant(noise(rng, (4 * units, size)) / np.float32(size**0.5))
            return graph.op("FULLY_CONNECTED", [x, weights, None], graph.tensor((batch, 4 * units)), **options)

        def binary(name, *operands):
            return apply(graph, name, *operands[:: rng.choice([1, -1])])

        index = graph.constant(0) if oddity == "same item" else counter
        item = graph.op("GATHER", [sequence, index], graph.tensor((batch, depth)))
        clamp = {"fused_activation_function": "RELU"} if oddity == "clamp" else {}
        sums = binary("ADD", product(item, depth, **clamp), product(cell if oddity == "cell" else hidden, units))
        sums = apply(graph, "ADD", sums, graph.constant(noise(rng, 4 * units)))
        gates = [like(graph, cell) for _ in range(4)]
        graph.op("SPLIT", [graph.constant(1), sums], gates, num_splits=4)
        admit, forget, output = (apply(graph, "LOGISTIC", gates[i]) for i in (0, 1, 3))
        if oddity == "gate order":
            admit, forget = forget, admit
        updated = binary("ADD", binary("MUL", forget, cell), binary("MUL", admit, apply(graph, "TANH", gates[2])))
        result = binary("MUL", output, apply(graph, "TANH", updated))
        shown = updated if oddity == "cells shown" else result
        row = graph.op("RESHAPE", [shown, graph.constant([1, -1, units])], graph.tensor((1, batch, units)))
        if results == "all":
            first = graph.op("RESHAPE", [counter, graph.constant([1])], graph.tensor((1,), "int32"))
            start = graph.op("CONCATENATION", [first, graph.constant([0, 0])], graph.tensor((3,), "int32"))
            row = apply(graph, "DYNAMIC_UPDATE_SLICE", history, row, start)
        return [row, result, cell if oddity == "cell kept" else updated, sequence]

    shapes = [(length if results == "all" else 1, batch, units), *[(batch, units)] * 2, (length, batch, depth)]
    values = [np.int32(turns), *(noise(rng, shape) for shape in shapes)]
    model = ModelBuilder()
    limit, *inputs = (model.input(value.shape, value.dtype) for value in values)
    return Case(model.build(*repeat(model, model, limit, inputs, step)), values, calls=2)


def calls_its_body(loaded, case):
    assert_close(outputs_of(loaded, case.inputs, case.calls), litert(case))
    return any(subgraph > 0 for _, _, subgraph, *_ in _core.profile(loaded, loaded.invoke))


@given(
    rngs,
    st.sampled_from([1, 9, 150]),
    st.integers(1, 3),
    st.integers(1, 40),
    st.sampled_from(["all", "last"]),
    st.data(),
)
def test_a_plain_lstm_needs_no_body(rng, length, batch, units, results, data):
    case = lstm_loop(rng, data.draw(st.integers(0, length)), length, batch, units, results)
    assert not calls_its_body(interpreter(case.model), case)


@pytest.mark.parametrize("oddity", ["same item", "clamp", "cell", "gate order", "cells shown", "cell kept"])
def test_another_cell_runs_as_it_is_written(oddity):
    case = lstm_loop(np.random.default_rng(0), 4, 4, 2, oddity=oddity)
    assert calls_its_body(interpreter(case.model), case)


def test_the_body_runs_for_those_who_watch_its_tensors():
    case = lstm_loop(np.random.default_rng(0), 4, 4, 2)
    assert calls_its_body(interpreter(case.model, experimental_preserve_all_tensors=True), case)


@pytest.mark.parametrize("results", ["all", "last"])
def test_it_follows_resizing(results):
    rng = np.random.default_rng(0)
    model = lstm_loop(rng, 5, 5, 1, results=results).model
    loaded = interpreter(model)
    for length, batch in [(5, 1), (9, 2), (5, 1), (200, 4), (9, 2)]:
        assert not calls_its_body(loaded, Case(model, lstm_loop(rng, length, length, batch, results=results).inputs))


def test_a_counter_past_its_sequence():
    case = lstm_loop(np.random.default_rng(0), 6, 5, 1)
    with pytest.raises(RuntimeError, match=r"WHILE.*index 5"):
        outputs_of(interpreter(case.model), case.inputs)
