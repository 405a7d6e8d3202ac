"""Updates overwrite their operands only where nothing can tell."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlite
from emulation.plugin import needs_fused_default
from fastlite import _core
from fastlite.builder import ModelBuilder
from support import BACKENDS, assert_close, interpreter, noise
from support.control import apply, callee, composite, handle, like, repeat, with_initializer
from support.invocation import outputs_of
from support.strategies import rngs

SHAPE = ROWS, COLUMNS = 4, 96  # large enough to be lent
CACHE_BYTES = ROWS * COLUMNS * 4
VARIABLES = ["a", "b"]
KINDS = ["update"] * 3 + ["view", "rotate", "add", "builtin", "composite", "if", "while", "read", "assign", "assign"]


def update(graph, operand, source, row):
    """Writes the source's first row at that row."""
    item = graph.op("SLICE", [source, graph.constant([0, 0]), graph.constant([1, -1])], graph.tensor((1, COLUMNS)))
    return apply(graph, "DYNAMIC_UPDATE_SLICE", operand, item, graph.constant([row, 0]))


def build_step(model, kind, a, b, row):
    if kind == "update":
        return update(model, a, b, row)
    if kind == "view":
        flat = model.op("RESHAPE", [a, model.constant([-1])], model.tensor((ROWS * COLUMNS,)))
        return model.op("RESHAPE", [flat, model.constant(SHAPE)], like(model, a))
    if kind == "rotate":
        halves = model.op("SPLIT", [model.constant(0), a], [model.tensor((2, COLUMNS)) for _ in "ab"], num_splits=2)
        return model.op("CONCATENATION", halves[::-1], like(model, a))
    if kind in ("add", "builtin"):
        return apply(model, "ADD" if kind == "add" else "ADD_N", a, b)
    if kind == "while":
        return repeat(model, model, model.constant(2), [a, b], lambda g, _, a, b: [update(g, a, b, row), b])[0]
    called = callee(model, model, [a, b], lambda graph, a, b: [update(graph, a, b, row)])
    if kind == "composite":
        return composite(model, called, a, b)
    branches = {"then_subgraph_index": called, "else_subgraph_index": called}
    return model.op("IF", [model.constant(np.bool_(True)), a, b], like(model, a), **branches)


def compute_step(kind, a, b, row):
    if kind in ("view", "rotate"):
        return np.roll(a, 2 if kind == "rotate" else 0, axis=0)
    return a + b if kind in ("add", "builtin") else np.concatenate([a[:row], b[:1], a[row + 1 :]])


def evaluate(steps, values, step, read, assign):
    """Operands count back from the newest value."""
    values = list(values)
    for kind, first, second, row in steps:
        a, b, name = values[~first % len(values)], values[~second % len(values)], VARIABLES[row % 2]
        if kind == "assign":
            assign(name, a)
        else:
            values.append(read(name) if kind == "read" else step(kind, a, b, row))
    return values


back = st.sampled_from([0, 0, 0, 1, 1, 2, 5])
programs = st.lists(st.tuples(st.sampled_from(KINDS), back, back, st.integers(0, ROWS - 1)), min_size=1, max_size=12)


@pytest.mark.parametrize("backend", BACKENDS[1:])
@given(rngs, programs, st.sets(st.integers(1, 4)))
def test_random_programs_equal_numpy(backend, rng, steps, shown):
    state = {name: noise(rng, SHAPE) for name in VARIABLES}
    model = with_initializer(**state)
    tensors = evaluate(
        steps,
        [model.input(SHAPE), model.input(SHAPE)],
        lambda *operands: build_step(model, *operands),
        lambda name: model.op("READ_VARIABLE", [handle(model, name)], model.tensor(SHAPE)),
        lambda name, value: model.op("ASSIGN_VARIABLE", [handle(model, name), value], []),
    )
    picks = sorted({~each % len(tensors) for each in shown | {0}})
    loaded = interpreter(model.build(*(tensors[pick] for pick in picks)), backend)
    for _ in range(3):
        inputs = list(noise(rng, (2, *SHAPE)))
        values = evaluate(steps, inputs, compute_step, state.get, state.__setitem__)
        assert_close(outputs_of(loaded, inputs), [values[pick] for pick in picks])
        assert_close([loaded.get_tensor(index) for index in model.inputs], inputs)
        assert_close([loaded.get_state()[f"variable::{name}"] for name in VARIABLES], state.values())


def partitions(loaded):
    return set(fastlite.debug.delegation_metadata(loaded).replaced_by_node) - {-1}


@pytest.mark.parametrize("kind", ["update", "composite", "if", "while"])
@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_a_chain_of_updates_needs_no_second_cache(kind, backend):
    model = ModelBuilder()
    cache, item = model.input(SHAPE), model.input(SHAPE)
    for row in range(3):
        cache = build_step(model, kind, cache, item, row)
    loaded = interpreter(model.build(cache), backend)
    loaded.allocate_tensors()
    plan = _core.plan_details(loaded, 0)
    assert plan["updated_inputs"].tolist() == model.inputs[:1]
    assert kind == "while" or plan["arena_bytes"] < CACHE_BYTES


def test_an_update_waits_for_the_readers_of_the_old_value():
    model = ModelBuilder()
    cache, item = model.input(SHAPE), model.input(SHAPE)
    loaded = interpreter(model.build(update(model, cache, item, 1), apply(model, "NEG", cache)))
    loaded.allocate_tensors()
    assert _core.plan_details(loaded, 0)["updated_inputs"].tolist() == [cache, -1]


@pytest.mark.parametrize("backend", ["fused", pytest.param("default", marks=needs_fused_default)])
def test_caches_in_variables_stay_there_and_leave_the_partition_whole(backend):
    names = ["first", "second", "third"]
    model = with_initializer(**dict.fromkeys(names, np.zeros((64, COLUMNS), "float32")))
    value = model.input((1, COLUMNS))
    for name in names:
        variable = handle(model, name)
        cache = update(model, model.op("READ_VARIABLE", [variable], model.tensor((64, COLUMNS))), value, 7)
        model.op("ASSIGN_VARIABLE", [variable, cache], [])
        value = model.op("SUM", [cache, model.constant([0])], like(model, value), keep_dims=True)
    loaded = interpreter(model.build(value), backend)
    values = noise(np.random.default_rng(0), (1, COLUMNS))
    assert_close(loaded.run(values), [values])
    assert len(partitions(loaded)) == 1
    assert _core.plan_details(loaded, 0)["arena_bytes"] < 64 * COLUMNS * 4
