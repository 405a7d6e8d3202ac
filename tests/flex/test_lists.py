"""Tensor lists, as lists and as dense tensors."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlite
from fastlite import _core
from fastlite.builder import ModelBuilder
from fastlite.compiled_model import CompiledModel
from fastlite.debug import fallback_reasons
from support import BACKENDS, interpreter
from support.flex import Sizes, Type, assert_same, flex, open_tensor
from support.strategies import rngs

UNITS, FEATURES = 5, 3
RNG = np.random.default_rng(0)
OF_INPUT, OF_STATE = RNG.normal(size=(UNITS, FEATURES)).astype("f4"), RNG.normal(size=(UNITS, UNITS)).astype("f4")


def on_list(graph, name, inputs, outputs=None, dtype="float32", **attributes):
    outputs = graph.tensor((), "variant") if outputs is None else outputs
    return flex(graph, name, inputs, outputs, element_dtype=Type(dtype), **attributes)


def add_loop(graph, count, values, body_of):
    """`body_of(body, counter, *values)` gives the next values. Returns the last ones."""
    model = graph._model
    condition, body = model.subgraph(), model.subgraph()
    operands = [graph.constant(0), count, *values]

    def copies(to):
        first = len(to.tensors)
        to.tensors += [{**graph.tensors[operand], "buffer": 0} for operand in operands]
        return list(range(first, len(to.tensors)))

    condition.inputs, body.inputs = copies(condition), copies(body)
    condition.outputs = [condition.op("LESS", condition.inputs[:2], condition.tensor((), "bool"))]
    counter, limit, *current = body.inputs
    following = body.op("ADD", [counter, body.constant(1)], body.tensor((), "int32"))
    body.outputs = [following, limit, *body_of(body, counter, *current)]
    indices = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    return graph.op("WHILE", operands, copies(graph), **indices)[2:]


def size_of(graph, x, axis):
    sizes = graph.op("SHAPE", [x], graph.tensor((3,), "int32"))
    return graph.op("GATHER", [sizes, graph.constant(axis)], graph.tensor((), "int32"))


def recurrent(emits="state", spare=0, last_only=False):
    """A recurrent layer over [time, batch, features], as converters write it when the batch is open."""
    model = ModelBuilder()
    model.inputs = [x := open_tensor(model, (-1, -1, FEATURES))]
    steps, row = size_of(model, x, 0), [-1, UNITS]
    sizes = model.op("PACK", [size_of(model, x, 1), model.constant(UNITS)], model.tensor((2,), "int32"), values_count=2)
    state = model.op("FILL", [sizes, model.constant(0.0)], open_tensor(model, row))
    length = model.op("ADD", [steps, model.constant(spare)], model.tensor((), "int32")) if spare else steps
    outputs = on_list(model, "TensorListReserve", [model.constant(row), model.constant(1) if last_only else length])
    inputs = on_list(model, "TensorListFromTensor", [x, model.constant([-1, FEATURES])])

    def cell(body, counter, outputs, state, inputs):
        def op(name, *operands):
            return body.op(name, operands, open_tensor(body, row))

        item = open_tensor(body, (-1, FEATURES))
        on_list(body, "TensorListGetItem", [inputs, counter, body.constant([-1, FEATURES])], item)
        pairs = ((item, OF_INPUT), (state, OF_STATE))
        total = op("ADD", *(op("FULLY_CONNECTED", value, body.constant(weights)) for value, weights in pairs))
        state = op("TANH", total)
        emitted = state if emits == "state" else op("NEG", total)
        if emits == "untraceable":
            emitted = op("RESHAPE", emitted, body.constant(row))
        index = body.constant(0) if last_only else counter
        return on_list(body, "TensorListSetItem", [outputs, index, emitted]), state, inputs

    filled, *_ = add_loop(model, steps, [outputs, state, inputs], cell)
    stacked = on_list(model, "TensorListStack", [filled, model.constant(row)], open_tensor(model, (-1, *row)))
    return model.build(model.op("ABS", [stacked], open_tensor(model, (-1, *row))))


def recur(x, emits="state", spare=0, last_only=False):
    state, outputs = np.zeros((x.shape[1], UNITS)), []
    for item in x:
        total = item @ OF_INPUT.T + state @ OF_STATE.T
        state = np.tanh(total)
        outputs.append(state if emits == "state" else total)
    return np.abs(outputs[-1:] if last_only else outputs + [0 * state] * spare)


def series(steps, batch):
    return RNG.normal(size=(steps, batch, FEATURES)).astype("f4")


DENSE = [{}, {"emits": "total"}, {"last_only": True}]
GENERAL = [{"emits": "untraceable"}, {"spare": 2}]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("form", DENSE + GENERAL, ids=str)
def test_a_recurrent_layer_of_any_batch_and_length(form, backend):
    loaded = interpreter(recurrent(**form), backend)
    for x in (series(4, 1), series(9, 3), series(1, 2), series(4, 1)):
        assert_same(loaded.run(x)[0], recur(x, **form))


@pytest.mark.parametrize("form", DENSE, ids=str)
def test_dense_lists_leave_nothing_dynamic_and_no_list(form):
    loaded = interpreter(recurrent(**form), "fused")
    loaded.run(series(6, 2))
    for subgraph in range(3):
        tensors = _core.plan_details(loaded, subgraph)["tensors"]
        assert all(tensor["storage"] != "dynamic" for tensor in tensors)
        assert all(tensor["storage"] == "none" for tensor in tensors if tensor["type"] == "variant")
    names = [node["op_name"] for node in loaded._get_ops_details()]
    assert [names[node] for node in fallback_reasons(loaded)] == ["WHILE"]


@pytest.mark.parametrize("form", [{}, {"spare": 1}], ids=str)
def test_copies_and_batches(form):
    loaded = interpreter(recurrent(**form), num_threads=2)
    samples = np.stack([series(4, 2) for _ in range(3)])
    expected = np.stack([recur(x, **form) for x in samples])
    assert_same(loaded.run_batch(samples)[0], expected)
    assert loaded.get_state() == {}
    for copy in (loaded.clone(), pickle.loads(pickle.dumps(loaded))):
        assert_same(copy.run(samples[0])[0], expected[0])


def test_a_write_past_the_end_raises():
    with pytest.raises(RuntimeError, match=r"FlexTensorListSetItem.*index 3 is out of range for a list of 3 items"):
        interpreter(recurrent(spare=-1)).run(series(4, 1))


def test_nested_loops_over_one_reserved_list():
    """Each row's running sums, twice from the same empty list."""
    model = ModelBuilder()
    model.inputs = [x := open_tensor(model, (-1, -1, 2))]

    def add_row(inner, column, sums, total, row):
        item = inner.op("GATHER", [row, column], inner.tensor((2,)))
        total = inner.op("ADD", [total, item], inner.tensor((2,)))
        return on_list(inner, "TensorListSetItem", [sums, column, total]), total, row

    def add_rows(outer, index, rows, x):
        row = outer.op("GATHER", [x, index], open_tensor(outer, (-1, 2)))
        count, both = size_of(outer, x, 1), []
        empty = on_list(outer, "TensorListReserve", [outer.constant([2]), count])
        for start in (0, 10):
            sums, *_ = add_loop(outer, count, [empty, outer.constant(np.full(2, start, "f4")), row], add_row)
            both.append(on_list(outer, "TensorListStack", [sums, outer.constant([2])], open_tensor(outer, (-1, 2))))
        total = outer.op("ADD", both, open_tensor(outer, (-1, 2)))
        return on_list(outer, "TensorListSetItem", [rows, index, total]), x

    count = size_of(model, x, 0)
    rows, _ = add_loop(model, count, [on_list(model, "TensorListReserve", [model.constant(-1), count]), x], add_rows)
    loaded = interpreter(model.build(on_list(model, "TensorListStack", [rows, model.constant(-1)], model.tensor())))
    for shape in ((3, 4, 2), (2, 7, 2)):
        x = RNG.normal(size=shape).astype("f4")
        assert_same(loaded.run(x)[0], 2 * x.cumsum(1) + 10)


@given(rngs, st.sampled_from(["float32", "int64", "string"]))
def test_every_version_of_a_list_keeps_its_items(rng, dtype):
    """Random changes, each to a random earlier list, against Python's lists."""
    model = ModelBuilder()
    shape, zero = model.constant([2]), [b"", b""] if dtype == "string" else [0, 0]

    def items(count):
        numbers = rng.integers(1, 99, (count, 2))
        return numbers.astype("S").astype(object) if dtype == "string" else numbers.astype(dtype)

    def op(name, *inputs, outputs=None, **attributes):
        return on_list(model, name, inputs, outputs, dtype, **attributes)

    start = items(int(rng.integers(1, 80)))
    versions = [
        (op("EmptyTensorList", shape, model.constant(-1)), []),
        (op("TensorListReserve", shape, model.constant(9)), [zero] * 9),
        (op("TensorListFromTensor", model.constant(start), shape), start.tolist()),
        (op("TensorListScatter", model.constant(start[:1]), model.constant([1]), shape), [zero, start[0].tolist()]),
    ]
    checks = []
    for _ in range(25):
        tensor, held = versions[rng.integers(len(versions))]
        (item,), index, choice = items(1), int(rng.integers(len(held) + 3)), rng.integers(7)
        changed = held + [zero] * (index + 1 - len(held))
        changed[index] = item.tolist()
        if choice == 0:
            versions.append((op("TensorListPushBack", tensor, model.constant(item)), [*held, item.tolist()]))
        elif choice == 1 and held:
            results = [model.tensor((), "variant"), model.tensor((), dtype)]
            rest, last = op("TensorListPopBack", tensor, shape, outputs=results)
            versions.append((rest, held[:-1]))
            checks.append((last, held[-1]))
        elif choice == 2:
            operands = tensor, model.constant(index), model.constant(item)
            versions.append((op("TensorListSetItem", *operands, resize_if_index_out_of_bounds=True), changed))
        elif choice == 3:
            operands = tensor, model.constant(item[None]), model.constant([index])
            versions.append((op("TensorListScatterIntoExistingList", *operands), changed))
        elif choice == 4:
            versions.append((op("TensorListResize", tensor, model.constant(index)), (held + [zero] * 3)[:index]))
        elif choice == 5:
            versions.append((op("ZerosLike", tensor), [zero] * len(held)))
        elif index < len(held):
            chosen = model.constant([index, 0])
            found = op("TensorListGather", tensor, chosen, shape, outputs=model.tensor((), dtype))
            one = op("TensorListGetItem", tensor, model.constant(index), shape, outputs=model.tensor((), dtype))
            checks += [(found, [held[index], held[0]]), (one, held[index])]
    for tensor, held in versions:
        checks.append((op("TensorListStack", op("Identity", tensor), shape, outputs=model.tensor((), dtype)), held))
        checks.append((op("TensorListLength", tensor, outputs=model.tensor((), "int32")), len(held)))
    loaded = interpreter(model.build(*(tensor for tensor, _ in checks)))
    for _ in range(2):
        assert [value.tolist() for value in loaded.run()] == [expected for _, expected in checks]


def test_a_stack_in_the_caller_s_buffer_reaches_the_nodes_that_read_it():
    model = ModelBuilder()
    x, sizes = model.input((512,)), model.constant([512])
    items = on_list(model, "EmptyTensorList", [sizes, model.constant(-1)])
    items = on_list(model, "TensorListPushBack", [items, x])
    stacked = on_list(model, "TensorListStack", [items, sizes], model.tensor(), num_elements=1)
    compiled = CompiledModel.from_buffer(model.build(stacked, model.op("NEG", [stacked], model.tensor())))
    inputs, outputs = compiled.create_input_buffers(0), compiled.create_output_buffers(0)
    for x in RNG.normal(size=(2, 512)).astype("f4"):
        inputs[0].write(x)
        compiled.run_by_index(0, inputs, outputs)
        assert [output.read(512, np.float32).tolist() for output in outputs] == [x.tolist(), (-x).tolist()]


def test_items_of_several_lengths_split_add_and_join():
    model = ModelBuilder()
    x, rows = model.input((5, 2)), model.constant([-1, 2])
    parts = on_list(model, "TensorListSplit", [x, rows, model.constant(np.int64([2, 0, 3]))])
    ones = [model.constant(np.ones((1, 3, 2), "f4")), model.constant([2]), rows, model.constant(3)]
    total = on_list(model, "AddN", [parts, on_list(model, "TensorListScatterV2", ones)], N=2)
    outputs = [model.tensor((), dtype) for dtype in ("float32", "int64", "float32", "int64", "int32")]
    on_list(model, "TensorListConcatV2", [total, rows, model.constant(np.int64([]))], outputs[:2])
    on_list(model, "TensorListConcat", [parts], outputs[2:4], element_shape=Sizes((-1, 2)))
    on_list(model, "TensorListElementShape", [total], outputs[4])
    x = np.arange(10, dtype="f4").reshape(5, 2)
    found = [value.tolist() for value in interpreter(model.build(*outputs)).run(x)]
    assert found == [(x + (x > 3)).tolist(), [2, 0, 3], x.tolist(), [2, 0, 3], [-1, 2]]


@pytest.mark.parametrize(
    ("sizes", "item", "cause"),
    [
        ([-1], None, "never set, and nothing tells its shape"),
        ([3], np.zeros(2, "f4"), r"both the shape \[3\] and \[2\]"),
        ([2], np.zeros(2, "i4"), "a list of float32 cannot hold an item of type int32"),
    ],
)
def test_a_misused_list_says_why(sizes, item, cause):
    model = ModelBuilder()
    items = on_list(model, "TensorListReserve", [model.constant(sizes), model.constant(2)])
    if item is not None:
        items = on_list(model, "TensorListSetItem", [items, model.constant(0), model.constant(item)])
    content = model.build(on_list(model, "TensorListStack", [items, model.constant(-1)], model.tensor()))
    with pytest.raises(RuntimeError, match=cause):
        fastlite.Interpreter(model_content=content).run()
