"""What users see of a translated model: its numbering, their own operators, and what is refused."""

import random
import re

import numpy as np
import pytest

import fastlite
from fastlite import CustomOp, _core
from fastlite.builder import ModelBuilder
from fastlite.debug import fallback_reasons
from fuzz.checkpoints import damage_bytes
from support import interpreter
from support.flex import Type, assert_same, flex, flex_options, one_flex_op
from support.plugins import X, loop, sandwich


def test_the_file_s_nodes_and_tensors_keep_their_numbers():
    loaded = interpreter(sandwich("FlexSoftsign"), "fused", experimental_preserve_all_tensors=True)
    assert_same(loaded.run(X)[0], -X / (1 + X))
    nodes = [(node["op_name"], *node["inputs"], *node["outputs"]) for node in loaded._get_ops_details()]
    assert nodes[:3] == [("ABS", 0, 1), ("FlexSoftsign", 1, 2), ("NEG", 2, 3)]
    assert loaded.get_tensor_details()[2]["name"] == "middle"
    assert_same(loaded.get_tensor(2), X / (1 + X))


def test_twins_and_formulas_are_delegated_and_their_intermediates_can_be_read():
    loaded = interpreter(sandwich("FlexSoftsign"), "fused")
    loaded.run(X)
    assert fallback_reasons(loaded) == {}
    assert_same(loaded.get_tensor(2), X / (1 + X))


def test_an_error_names_the_file_s_node():
    content, fed = one_flex_op("Conv2D", [np.ones((1, 2, 2, 1), "f4"), [1.0]], ["float32"], {"padding": "SAME"})
    with pytest.raises(RuntimeError, match=r"node 0 \(FlexConv2D, as TRANSPOSE\)"):
        interpreter(content).run(*fed)


@pytest.mark.parametrize("name", ["FlexErf", "FlexTanh", "FlexSoftsign", "FlexTensorListLength", "FlexRestore"])
def test_custom_ops_go_first(name):
    loaded = fastlite.Interpreter(model_content=sandwich(name), custom_ops={name: CustomOp(lambda x: x * 2)})
    for each in (loaded, loaded.clone()):
        assert each.run(X)[0].tolist() == (-2 * X).tolist()


REFUSED = {
    "FlexLgamma": sandwich("FlexLgamma", custom_options=flex_options(T=Type("float32"))),
    "FlexDigamma": loop("FlexDigamma"),
    "FlexTanh (the attribute novel is not supported)": sandwich("FlexTanh", custom_options=flex_options(novel=1)),
    "FlexErf (the attribute novel is not supported)": sandwich("FlexErf", custom_options=flex_options(novel=1)),
    "FlexDepthToSpace (this value of the attribute data_format is not supported)": sandwich(
        "FlexDepthToSpace", custom_options=flex_options(data_format="NCHW_VECT_C")
    ),
}


@pytest.mark.parametrize("listed", REFUSED)
@pytest.mark.parametrize("x", [X, np.ones(7, "f4")], ids=["stored shape", "resized"])
def test_the_advice_for_an_operator_that_is_refused_works(listed, x):
    content = REFUSED[listed]
    with pytest.raises(RuntimeError, match=re.escape(f"ops: {listed}. ")) as error:
        fastlite.Interpreter(model_content=content).run(x)
    assert not isinstance(error.value, fastlite.ResizeError)

    def function(*inputs, **attributes):
        return inputs[0] * 200

    advice = re.search(r"custom_ops=(\{.*\})", str(error.value))[1]
    custom_ops = eval(advice, {"fastlite": fastlite, "function": function})
    assert np.abs(fastlite.Interpreter(model_content=content, custom_ops=custom_ops).run(x)[0]).tolist() == [*x * 200]


def test_python_is_not_advised_for_what_it_cannot_hold():
    model = ModelBuilder()
    content = model.build(flex(model, "EmptyTensorMap", [], model.tensor((), "variant")))
    with pytest.raises(RuntimeError, match="FlexEmptyTensorMap") as error:
        interpreter(content).allocate_tensors()
    assert "custom_ops=" not in str(error.value)


def test_a_type_that_is_refused_is_named():
    content, fed = one_flex_op("Tanh", [np.ones(2, "c8")], ["complex64"], {})
    with pytest.raises(RuntimeError, match=re.escape("FlexTanh (type complex64 is not supported)")):
        interpreter(content).run(*fed)


@pytest.mark.parametrize("name", _core.flex_operators())
def test_any_operands_and_options_give_an_answer_or_an_error(name):
    rng = random.Random(name)
    options = flex_options(
        padding="SAME", strides=[1, 1, 1, 1], ksize=[1, 2, 2, 1], equation="a...,a->", mode="REFLECT"
    )
    for _ in range(6):
        model = ModelBuilder()
        kinds = [("float32", (1, 2, 2, 1)), ("float32", ()), ("int32", ()), ("int32", (4,)), ("variant", ())]
        inputs = [
            model.input(shape, dtype) if dtype == "variant" else model.constant(np.ones(shape, dtype))
            for dtype, shape in rng.choices(kinds, k=rng.randrange(7))
        ]
        outputs = [model.tensor((), rng.choice(kinds)[0]) for _ in range(rng.choice([0, 1, 1, 1, 2]))]
        model.op(f"Flex{name}", inputs, outputs, custom_options=rng.choice([None, options, damage_bytes(options, rng)]))
        loaded = interpreter(model.build(*outputs))
        try:
            loaded.allocate_tensors()
            loaded.invoke()
        except RuntimeError as error:
            assert f"Flex{name}" in str(error)
