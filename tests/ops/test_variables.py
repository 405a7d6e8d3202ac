"""Resource variables and their initialization."""

import pickle

import numpy as np
import pytest

import fastlite
from fastlite.builder import ModelBuilder
from support import Case, assert_close, check, interpreter, noise, run
from support.control import handle, with_initializer
from support.invocation import outputs_of


def accumulator(dtype="float32", combine="ADD", stored_shape=(3,)):
    """Combines its input with a variable, and gives the variable before and after."""
    model = with_initializer(total=np.ones(3, dtype))
    variable = handle(model)
    before = model.op("READ_VARIABLE", [variable], model.tensor(stored_shape, dtype))
    combined = model.op(combine, [before, model.input((3,), dtype)], model.tensor((3,), dtype))
    model.op("ASSIGN_VARIABLE", [variable, combined], [])
    after = model.op("READ_VARIABLE", [variable], model.tensor(stored_shape, dtype))
    model.outputs = [before, after]
    return model


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_a_variable_lasts_between_calls(dtype):
    check(Case(accumulator(dtype).build(), [np.arange(3, dtype=dtype)], calls=3))


def test_a_variable_without_a_stored_shape_may_grow():
    model = accumulator(combine="CONCATENATION", stored_shape=())
    assert check(Case(model.build(), [np.zeros(3, "float32")], calls=3))[-1].shape == (12,)


def test_a_variable_that_outgrows_its_stored_shape():
    with pytest.raises(RuntimeError, match=r"READ_VARIABLE.*shape \[6\].*shape \[3\]"):
        run(Case(accumulator(combine="CONCATENATION").build(), [np.zeros(3, "float32")]))


def test_reading_before_assigning():
    model = ModelBuilder()
    content = model.build(model.op("READ_VARIABLE", [handle(model)], model.tensor((1,))))
    with pytest.raises(RuntimeError, match=r"total.* is read before it is assigned"):
        run(Case(content, []))


def test_signatures_share_variables():
    model = accumulator()
    model.signature("add", {"x": model.inputs[0]}, {"total": model.outputs[1]})
    reader = model.subgraph()
    reader.outputs = [reader.op("READ_VARIABLE", [handle(reader)], reader.tensor((3,)))]
    reader.signature("read", {}, {"total": reader.outputs[0]})
    loaded = interpreter(model.build())
    add, read = map(loaded.get_signature_runner, ("add", "read"))
    for calls in (1, 2):
        add(x=np.float32([1, 2, 3]))
        np.testing.assert_array_equal(read()["total"], 1 + calls * np.float32([1, 2, 3]))


@pytest.mark.parametrize("copy", [lambda each: each.clone(), lambda each: pickle.loads(pickle.dumps(each))])
def test_copies_keep_their_variables_and_do_not_initialize_again(copy):
    original, inputs = interpreter(accumulator().build()), [np.float32([1, 2, 3])]
    first = outputs_of(original, inputs)
    assert_close(outputs_of(copy(original), inputs), outputs_of(original, inputs))
    original.reset_state()
    assert_close(outputs_of(original, inputs), first)


def test_a_streaming_model_stays_delegated():
    names, rng = ["first", "second", "third"], np.random.default_rng(0)
    model = with_initializer(**dict.fromkeys(names, np.zeros((1, 8), "float32")))
    value = model.input((1, 8))
    for name in names:
        variable = handle(model, name)
        remembered = model.op("READ_VARIABLE", [variable], model.tensor((1, 8)))
        value = model.op("ADD", [remembered, value], model.tensor((1, 8)))
        model.op("ASSIGN_VARIABLE", [variable, value], [])
        value = model.op("FULLY_CONNECTED", [value, model.constant(noise(rng, (8, 8))), None], model.tensor((1, 8)))
    case = Case(model.build(value), [noise(rng, (1, 8))], calls=3)
    check(case)
    loaded = interpreter(case.model)
    loaded.allocate_tensors()
    assert sum(fastlite.debug.delegation_metadata(loaded).is_node_delegated) == 2 * len(names)


@pytest.mark.parametrize("dtype", ["bfloat16", "int4"])
def test_a_copy_keeps_a_variable_of_a_type_that_numpy_lacks(dtype):
    model = ModelBuilder()
    setup = model.subgraph()
    narrow = setup.op("CAST", [setup.constant(np.float32([1, -2, 3]))], setup.tensor((3,), dtype))
    setup.op("ASSIGN_VARIABLE", [handle(setup), narrow], [])
    model.op("CALL_ONCE", [], [], init_subgraph_index=setup.index)
    stored = model.op("READ_VARIABLE", [handle(model)], model.tensor((3,), dtype))
    original = interpreter(model.build(model.op("CAST", [stored], model.tensor((3,)))))
    for each in (lambda: original, original.clone, lambda: pickle.loads(pickle.dumps(original))):
        assert each().run()[0].tolist() == [1, -2, 3]
