"""`fastlite.PythonDelegate`: claiming and compiling."""

import gc
import weakref

import numpy as np
import pytest

import fastlite
from fastlite.builder import ModelBuilder
from fastlite.debug import delegation_metadata, fallback_reasons
from support import interpreter
from support.plugins import Runs, X, sandwich, twice


def load(delegate, content=None):
    loaded = interpreter(content or sandwich(), "builtin")
    loaded.modify_graph_with_delegate(delegate)
    return loaded


class Recorder(Runs):
    def claims(self, node):
        return True

    def compile(self, partition):
        self.partition = partition
        return self.function


def test_a_partition_describes_its_nodes_and_outlives_the_interpreter():
    model = ModelBuilder()
    x, weights = model.input((4,), name="x"), model.constant(X.astype("float16"))
    folded = model.op("DEQUANTIZE", [weights], model.tensor((4,)))
    y = model.op("MUL", [x, folded], model.tensor((4,)), fused_activation_function="RELU6")
    z = model.op("Twice", [y, None], model.tensor((4,), "int8", scale=0.5), custom_options={"gain": 2})
    recorder = Recorder(lambda x: (x + 1, x.astype("int8")))
    with load(recorder, model.build(z, y)) as loaded:
        assert [output.tolist() for output in loaded.run(X)] == [[1, 2, 3, 4], [2, 3, 4, 5]]
        assert delegation_metadata(loaded).replaced_by_node == [-1, 3, 3, -1]
    partition = recorder.partition
    product, unknown = partition.nodes
    assert [(tensor.name, tensor.shape) for tensor in partition.inputs] == [("x", (4,))]
    assert [tensor.index for tensor in partition.outputs] == [y, z]
    assert (product.name, product.options["fused_activation_function"]) == ("MUL", "RELU6")
    np.testing.assert_array_equal(product.inputs[1].values(), X, strict=True)
    assert unknown.inputs == (product.outputs[0], None)
    assert unknown.decode_custom_options() == {"gain": 2}
    assert unknown.outputs[0].quantization.scales == [0.5]


def test_reasons_and_names_are_reported():
    class Choosy(Runs):
        name = "choosy"

        def claims(self, node):
            return {"ABS": "too easy", "Twice": np.True_}.get(node.name)

    loaded = load(Choosy())
    loaded.allocate_tensors()
    assert fallback_reasons(loaded) == {0: "choosy: too easy", 2: "choosy: claims() declined it"}


def test_the_default_delegates_take_the_rest():
    loaded = fastlite.Interpreter(model_content=sandwich(), experimental_delegates=[Runs()])
    assert delegation_metadata(loaded).is_node_delegated == [False, True, False, False]
    loaded.allocate_tensors()
    assert fallback_reasons(loaded) == {}


def test_it_is_not_offered_strings():
    model = ModelBuilder()
    y = model.op("EQUAL", [model.input((2,), "string"), model.constant(["b"])], model.tensor((2,), "bool"))
    loaded = load(Recorder(), model.build(y))
    assert loaded.run(np.array([b"a", b"b"]))[0].tolist() == [False, True]
    assert "cannot be given tensors of type string" in fallback_reasons(loaded)[0]


def test_stored_shapes_stand_without_a_rule():
    class Shapeless(Runs):
        shapes = fastlite.PythonDelegate.shapes

    loaded = load(Shapeless(lambda x: np.resize(x, 4)))
    assert loaded.run(X[:2])[0].tolist() == [-1, -2, -1, -2]


def test_an_unknown_operator_that_it_declines_is_an_error():
    with pytest.raises(RuntimeError, match=r"Other.*fastlite\.CustomOp"):
        load(Runs(), sandwich("Other")).allocate_tensors()


@pytest.mark.parametrize("method", ["claims", "compile", "shapes"])
def test_an_exception_while_planning_leaves_the_old_plan(method):
    def picky(self, argument):
        node = argument.nodes[0] if method == "compile" else argument
        if node.inputs[0].shape == (2,):
            raise LookupError("not two")
        return getattr(Runs, method)(self, argument)

    loaded = load(type("Picky", (Runs,), {method: picky})())
    loaded.run(X)
    with pytest.raises(LookupError, match="not two") as caught:
        loaded.run(X[:2])
    assert caught.traceback[-1].name == "picky"
    loaded.invoke()
    np.testing.assert_array_equal(loaded.get_tensor(3), -2 * X)
    np.testing.assert_array_equal(loaded.run(X[:3])[0], -2 * X[:3])


def test_a_delegate_that_fails_to_join_is_left_out():
    loaded = interpreter(sandwich("SQUARE"))
    loaded.allocate_tensors()
    with pytest.raises(TypeError, match=r"Recorder\.compile must return a callable, not NoneType"):
        loaded.modify_graph_with_delegate(Recorder(None))
    np.testing.assert_array_equal(loaded.clone().run(X), [-X * X])
    np.testing.assert_array_equal(loaded.run(X), [-X * X])


def test_wrong_shapes_are_an_error():
    class Wrong(Runs):
        def shapes(self, node):
            return [(4,), (4,)]

    with pytest.raises(RuntimeError, match=r"node 1 \(Twice\) in delegate Wrong: .* 2 shapes for 1 outputs"):
        load(Wrong()).allocate_tensors()


def test_both_methods_are_required():
    with pytest.raises(TypeError, match=r"claims.*compile"):
        fastlite.PythonDelegate()


def test_compiled_functions_are_freed_with_their_plans():
    alive = weakref.WeakSet()

    class Fresh(Runs):
        def compile(self, partition):
            alive.add(function := lambda x, _=partition: twice(x))
            return function

    loaded = load(Fresh())
    for size in range(40):
        loaded.run(np.ones(size, "float32"))
    assert 1 <= len(alive) <= 9
    loaded.close()
    assert not alive


def test_a_cycle_through_a_compiled_function_is_collected():
    class Closure(Runs):
        def compile(self, partition):
            return lambda x, _=self.interpreter: twice(x)

    delegate = Closure()
    delegate.interpreter = load(delegate.only(operators=["Twice"]))
    delegate.interpreter.run(X)
    reference = weakref.ref(delegate.interpreter)
    del delegate.interpreter
    assert reference() is not None
    gc.collect()
    assert reference() is None
