"""WHILE, IF, CASE and composites."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlite
from emulation.plugin import needs_fused_default
from fastlite import _core
from fastlite.builder import ModelBuilder
from support import BACKENDS, Case, assert_close, check, interpreter, litert, noise, run
from support.control import apply, callee, composite, like, repeat
from support.invocation import outputs_of
from support.plugins import Runs
from support.strategies import rngs

# Small values are copied between subgraphs, and large ones change hands.
sizes = st.sampled_from([1, 5, 700])


def loop_case(turns, values, step):
    model = ModelBuilder()
    limit, *inputs = (model.input(value.shape, value.dtype) for value in [np.int32(turns), *values])
    return Case(model.build(*repeat(model, model, limit, inputs, step)), [np.int32(turns), *values], calls=2)


@given(rngs, sizes, st.integers(0, 4))
def test_a_loop_with_carried_and_invariant_values(rng, size, turns):
    def step(graph, _, total, factor, __):
        return [apply(graph, "TANH", apply(graph, "MUL", total, factor)), factor, apply(graph, "ADD", total, factor)]

    check(loop_case(turns, [noise(rng, (size,)) for _ in range(3)], step))


@given(rngs, sizes, st.integers(0, 4))
def test_a_loop_that_rotates_and_repeats_its_values(rng, size, turns):
    def step(graph, _, a, b, *__):
        total = apply(graph, "ADD", a, b)
        return [b, total, total, a]

    values = [noise(rng, (size,), "int32") for _ in range(4)]
    case = loop_case(turns, values, step)._replace(calls=1)
    for _ in range(turns):
        values = [values[1], values[0] + values[1], values[0] + values[1], values[0]]
    assert_close(run(case), values)


@given(rngs, sizes, st.integers(0, 12))
def test_a_loop_whose_value_grows(rng, size, turns):
    def step(graph, _, rows, row):
        following = apply(graph, "LOGISTIC", row)
        return [apply(graph, "CONCATENATION", rows, following), following]

    check(loop_case(turns, [noise(rng, (1, size)), noise(rng, (1, size))], step))


@pytest.mark.parametrize("turns", [0, 1, 3])
def test_a_loop_over_strings(turns):
    def step(graph, _, words, picks):
        return [apply(graph, "GATHER", words, picks), picks]

    check(loop_case(turns, [np.array([b"a", b"fine", b"", b"film"]), np.int32([1, 2, 0])], step))


@given(rngs, sizes, st.integers(0, 3))
def test_nested_loops(rng, size, turns):
    model = ModelBuilder()

    def outer(graph, counter, value):
        return repeat(model, graph, counter, [apply(graph, "COS", value)], lambda g, _, x: [apply(g, "ADD", x, x)])

    outputs = repeat(model, model, model.constant(turns), [model.input((size,))], outer)
    check(Case(model.build(*outputs), [noise(rng, (size,))], calls=2))


def recurrence(rng, turns, length, batch, spelling="slices", rows_per_step=1):
    """A recurrent layer as converters write it."""
    depth, units = 7, 300

    def leading(graph, scalar, rest):
        first = graph.op("RESHAPE", [scalar, graph.constant([1])], graph.tensor((1,), "int32"))
        return graph.op("CONCATENATION", [first, graph.constant([rest, rest])], graph.tensor((3,), "int32"))

    def step(graph, counter, history, state, sequence):
        x = graph.op("GATHER", [sequence, counter], graph.tensor((batch, depth)))
        weights = [graph.constant(noise(rng, shape)) for shape in ((units, depth), (units,))]
        driven = graph.op("FULLY_CONNECTED", [x, *weights], like(graph, state))
        state = apply(graph, "TANH", apply(graph, "ADD", state, driven))
        item = graph.op("RESHAPE", [state, graph.constant([1, -1, units])], graph.tensor((1, batch, units)))
        item = apply(graph, "CONCATENATION", item, item) if rows_per_step == 2 else item
        if spelling == "update":
            return [apply(graph, "DYNAMIC_UPDATE_SLICE", history, item, leading(graph, counter, 0)), state, sequence]
        head, tail = (graph.tensor((1, 1, 1), shape_signature=[-1] * 3) for _ in range(2))
        graph.op("SLICE", [history, graph.constant([0, 0, 0]), leading(graph, counter, -1)], head)
        graph.op("SLICE", [history, leading(graph, graph.following, 0), graph.constant([-1, -1, -1])], tail)
        return [apply(graph, "CONCATENATION", head, item, tail), state, sequence]

    shapes = [(length, batch, units), (batch, units), (length, batch, depth)]
    return loop_case(turns, [noise(rng, shape) for shape in shapes], step)


@given(rngs, st.sampled_from([1, 9, 70]), st.integers(1, 3), st.sampled_from(["slices", "update"]), st.booleans())
def test_a_recurrent_layer(rng, length, batch, spelling, ends_early):
    check(recurrence(rng, length // 2 if ends_early else length, length, batch, spelling), backends=BACKENDS[-3:])


@pytest.mark.parametrize("spelling", ["slices", "update"])
def test_a_list_that_takes_two_rows_at_a_time(spelling):
    check(recurrence(np.random.default_rng(0), 4, 5, 2, spelling, rows_per_step=2))


@pytest.mark.parametrize("spelling", ["slices", "update"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_recurrent_layer_updates_its_list_in_place(spelling, backend):
    case = recurrence(np.random.default_rng(0), 5, 5, 1, spelling)
    loaded = interpreter(case.model, backend)
    assert_close(outputs_of(loaded, case.inputs, case.calls), litert(case))
    body = _core.plan_details(loaded, 2)
    assert body["updated_inputs"][2] == body["inputs"][2]
    skipped = [reason for reason in fastlite.debug.fallback_reasons(loaded, 2).values() if "in place" in reason]
    assert len(skipped) == (2 if spelling == "slices" else 0)


@pytest.mark.parametrize(
    "delegates",
    [[fastlite.FusedDelegate()], *(pytest.param(others, marks=needs_fused_default) for others in ([], [Runs()]))],
)
def test_a_recurrent_layer_multiplies_its_sequence_ahead(delegates):
    case = recurrence(np.random.default_rng(0), 3, 5, 1)
    loaded = fastlite.Interpreter(model_content=case.model, experimental_delegates=delegates)
    outputs_of(loaded, case.inputs)
    assert "FULLY_CONNECTED ahead" in [name for name, *_ in _core.profile(loaded, loaded.invoke)]


@pytest.mark.parametrize("backend", ["fused", pytest.param("default", marks=needs_fused_default)])
def test_a_product_ahead_follows_a_sequence_that_changes_between_calls(backend):
    rng, model = np.random.default_rng(0), ModelBuilder()
    counter, sequence, weights = model.input((), "int32"), model.input((4, 1, 3)), noise(rng, (5, 3))
    item = model.op("GATHER", [sequence, counter], model.tensor((1, 3)))
    product = model.op("FULLY_CONNECTED", [item, model.constant(weights), None], model.tensor((1, 5)))
    loaded = interpreter(model.build(apply(model, "ADD", counter, model.constant(1)), sequence, product), backend)
    for index in range(4):
        values = noise(rng, (4, 1, 3))
        assert_close(loaded.run(np.int32(index), values)[2:], [values[index] @ weights.T])
    assert "FULLY_CONNECTED ahead" in [name for name, *_ in _core.profile(loaded, loaded.invoke)]


def test_a_recurrent_layer_follows_resizing():
    rng = np.random.default_rng(0)
    model = recurrence(rng, 5, 5, 1).model
    loaded = interpreter(model)
    for length, batch in [(5, 1), (9, 2), (5, 1), (3, 4), (9, 2)]:
        inputs = recurrence(rng, length, length, batch).inputs
        assert_close(outputs_of(loaded, inputs), litert(Case(model, inputs)))


def test_a_counter_past_its_sequence():
    with pytest.raises(RuntimeError, match=r"WHILE.*index 5"):
        run(recurrence(np.random.default_rng(0), 6, 5, 1))


def branches(model, arguments, *names):
    return [callee(model, model, arguments, lambda g, a, b, n=name: [apply(g, n, a, b), b]) for name in names]


@given(rngs, sizes, st.booleans(), st.sampled_from(["MUL", "CONCATENATION"]))
def test_if(rng, size, condition, otherwise):
    model = ModelBuilder()
    chooser, *arguments = model.input((), "bool"), model.input((2,)), model.input((2,))
    first, second = branches(model, arguments, "ADD", otherwise)
    outputs = [model.tensor((2,)), model.tensor((2,))]
    model.op("IF", [chooser, *arguments], outputs, then_subgraph_index=first, else_subgraph_index=second)
    content = model.build(apply(model, "LOGISTIC", outputs[0]), outputs[1])
    check(Case(content, [np.bool_(condition), noise(rng, (size,)), noise(rng, (size,))], calls=2))


@pytest.mark.parametrize("index", [-1, 0, 1, 2, 3])
def test_case(index):
    model, rng = ModelBuilder(), np.random.default_rng(0)
    chooser, *arguments = model.input((), "int32"), model.input((5,)), model.input((5,))
    indices = branches(model, arguments, "ADD", "MUL", "SUB")
    outputs = [model.tensor((5,)), model.tensor((5,))]
    model.op("STABLEHLO_CASE", [chooser, *arguments], outputs, branch_subgraph_indices=indices)
    a, b = noise(rng, (2, 5))
    expected = {0: a + b, 1: a * b}.get(index, a - b)
    assert_close(run(Case(model.build(*outputs), [np.int32(index), a, b])), [expected, b])


@given(rngs, sizes, sizes)
def test_composites_share_a_decomposition_at_different_shapes(rng, first, second):
    model = ModelBuilder()
    a, b = model.input((first,)), model.input((second, 2))
    square = callee(model, model, [a], lambda graph, x: [apply(graph, "MUL", x, x)])
    outputs = [composite(model, square, composite(model, square, a)), composite(model, square, b)]
    x, y = noise(rng, (first,)), noise(rng, (second, 2))
    assert_close(run(Case(model.build(*outputs), [x, y], calls=2)), [x**4, y**2] * 2)


def nested_composites():
    """abs(2 * x) + 1, with the doubling two composites deep, in subgraph 1, and a constant for an argument."""
    model = ModelBuilder()
    x, one = model.input((300,)), model.constant(np.ones(300, "float32"))
    inner = callee(model, model, [x], lambda graph, x: [apply(graph, "ADD", x, x)])
    outer = callee(
        model, model, [x, one], lambda g, x, y: [apply(g, "MUL", composite(g, inner, x), apply(g, "ABS", y))]
    )
    result = apply(model, "ADD", composite(model, outer, apply(model, "ABS", x), one), one)
    values = noise(np.random.default_rng(0), (300,))
    return Case(model.build(result), [values]), [2 * abs(values) + 1]


@pytest.mark.parametrize("backend", ["xnnpack", "fused", "default"])
def test_a_composite_joins_the_partition_around_it(backend):
    case, expected = nested_composites()
    loaded = interpreter(case.model, backend)
    assert_close(outputs_of(loaded, case.inputs), expected)
    assert fastlite.debug.delegation_metadata(loaded).replaced_by_node == [3, 3, 3, -1]
    assert not _core.plan_details(loaded, 1)["allocated"]


def test_a_delegate_gets_the_nodes_that_it_claims_inside_a_composite():
    case, expected = nested_composites()
    delegate = fastlite.XNNPackDelegate().only(nodes=[0], subgraph=1)
    loaded = fastlite.Interpreter(model_content=case.model, experimental_delegates=[delegate])
    assert_close(outputs_of(loaded, case.inputs), expected)
    assert ("ADD", "xnnpack", 1) in [event[:3] for event in _core.profile(loaded, loaded.invoke)]


def test_preserving_all_tensors_fills_a_decomposition():
    case, expected = nested_composites()
    loaded = interpreter(case.model, experimental_preserve_all_tensors=True)
    assert_close(outputs_of(loaded, case.inputs), expected)
    assert_close([loaded.get_tensor(1, subgraph_index=1)], [2 * abs(case.inputs[0])])


def test_composites_that_double_at_each_depth_are_planned_quickly():
    model = ModelBuilder()
    x = model.input((1,))
    inner = callee(model, model, [x], lambda graph, x: [apply(graph, "NEG", x)])
    for _ in range(16):
        inner = callee(model, model, [x], lambda g, x, i=inner: [composite(g, i, composite(g, i, x))])
    assert interpreter(model.build(composite(model, inner, x))).run(np.float32([3]))[0] == 3


def test_a_subgraph_that_calls_itself():
    model = ModelBuilder()
    content = model.build(composite(model, 0, model.input((1,))))
    with pytest.raises(RuntimeError, match="subgraph 0 is entered again"):
        run(Case(content, [np.ones(1, "float32")]))


def test_a_body_of_the_wrong_type():
    case = loop_case(1, [np.ones(2, "float32")], lambda graph, counter, _: [counter])
    with pytest.raises(RuntimeError, match="output 2 of subgraph 2 has type int32; expected float32"):
        run(case)


@pytest.mark.parametrize("limits", [(3, 7), (7, 3), (0, 5), (9, 9)])
@pytest.mark.parametrize(("joint", "ends"), [("LOGICAL_AND", min), ("LOGICAL_OR", max)])
def test_a_loop_ends_at_a_stored_or_a_passed_limit(limits, joint, ends):
    def condition(graph, counter, limit):
        below = [
            graph.op("LESS", [counter, each], graph.tensor((), "bool")) for each in (graph.constant(limits[0]), limit)
        ]
        return [graph.op(joint, below, graph.tensor((), "bool"))]

    def body(graph, counter, limit):
        return [apply(graph, "ADD", counter, graph.constant(1)), limit]

    model = ModelBuilder()
    values = [model.constant(0), model.input((), "int32")]
    indices = {"cond_subgraph_index": callee(model, model, values, condition)}
    indices["body_subgraph_index"] = callee(model, model, values, body)
    count, _ = model.op("WHILE", values, [like(model, value) for value in values], **indices)
    assert interpreter(model.build(count)).run(np.int32(limits[1]))[0] == ends(limits)
