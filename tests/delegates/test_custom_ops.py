"""`fastlite.CustomOp`: options, shape rules and types."""

import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers
from hypothesis import given

import fastlite
from fastlite import CustomOp
from fastlite.builder import ModelBuilder
from fastlite.debug import fallback_reasons
from support.flex import field, flex_options
from support.plugins import X, loop, same_shape, sandwich, twice
from support.strategies import rngs


def load(content, **operators):
    return fastlite.Interpreter(model_content=content, custom_ops=operators)


def options_given(name, stored):
    """What the function gets, which is also what the rule gets."""
    seen = []
    op = CustomOp(lambda x, /, **got: seen.append(got) or x, lambda shape, /, **got: seen.append(got) or shape)
    load(sandwich(name, custom_options=stored), **{name: op}).run(X)
    assert repr(seen[0]) == repr(seen[1])
    return seen[0]


MINUS_ONE = b"\xff" * 9 + b"\1"
FLEX = flex_options(
    T=b"\x30\x03",
    axis=b"\x18" + MINUS_ONE,
    rate=b"\x25" + struct.pack("<f", 0.5),
    keep=b"\x28\x01",
    padding=field(2, b"SAME"),
    strides=field(1, field(3, b"\x01\xac\x02")),
    names=field(1, field(2, b"a") + field(2, b"\xff")),
    none=field(1, b""),
    shape=field(7, field(2, b"\x08" + MINUS_ONE) + field(2, b"") + field(2, b"\x08\x05")),
    unranked=field(7, b"\x18\x01"),
    _private=b"\x28\x01",
)
MAP = {"count": -3, "rate": 0.5, "on": True, "mode": "é", "sizes": [1, 2], "deep": {"blob": b"\xff"}, "x": None}


@pytest.mark.parametrize(
    ("stored", "expected"), [(None, {}), (MAP, MAP), (b"\1\2\3\4", {"custom_options": b"\1\2\3\4"})]
)
def test_options_are_decoded(stored, expected):
    assert options_given("Mine", stored) == expected


def test_a_flex_operator_gets_its_attributes():
    assert options_given("FlexOp", FLEX) == {
        "T": "int32",
        "axis": -1,
        "rate": 0.5,
        "keep": True,
        "padding": "SAME",
        "strides": [1, 300],
        "names": ["a", b"\xff"],
        "none": [],
        "shape": (-1, 0, 5),
        "unranked": None,
    }


@pytest.mark.parametrize("stored", [FLEX, bytes(flexbuffers.Dumps(MAP))], ids=["flex", "map"])
@given(rngs)
def test_damaged_options_are_decoded_or_passed_as_bytes(stored, rng):
    damaged = bytearray(stored)
    damaged[rng.integers(len(damaged))] = rng.integers(256)
    options = options_given("FlexOp", bytes(damaged))
    assert options and options.get("custom_options", damaged) == damaged


def test_each_node_has_its_own_options():
    model = ModelBuilder()
    x = model.input((4,))
    for gain in (2, 5):
        x = model.op("Scale", [x], model.tensor((4,)), custom_options={"gain": gain})
    assert load(model.build(x), Scale=CustomOp(lambda x, gain: x * gain, same_shape)).run(X)[0][0] == 10


def test_several_inputs_and_outputs():
    model = ModelBuilder()
    inputs = [model.input((4,)), None, model.constant(X)]
    outputs = model.op("Mine", inputs, [model.tensor(), model.tensor((), "bool")])
    seen = []
    op = CustomOp(
        lambda x, absent, constant: seen.append((absent, constant)) or (x.sum(), x[:, None] < constant),
        shapes=lambda x, absent, constant: seen.append(absent) or [(), x + constant],
    )
    with load(model.build(*outputs), Mine=op) as interpreter:
        total, less = interpreter.run(X[:2])
    assert (total, less.tolist()) == (3, [[False, True, True, True], [False, False, True, True]])
    absent_shape, (absent, constant) = seen
    assert (absent_shape, absent, constant.tolist(), constant.flags.writeable) == (None, None, [1, 2, 3, 4], False)


def test_a_rule_lets_later_nodes_be_delegated():
    for shapes, left in [(same_shape, [1]), (None, [1, 2])]:
        interpreter = load(sandwich(), Twice=CustomOp(twice, shapes))
        np.testing.assert_array_equal(interpreter.run(X)[0], -2 * X)
        assert list(fallback_reasons(interpreter)) == left


def test_without_a_rule_shapes_may_depend_on_values():
    interpreter = load(sandwich(), Twice=CustomOp(lambda x: x[x > 2]))
    for x in (X, X * 0, X * 9):
        np.testing.assert_array_equal(interpreter.run(x)[0], -x[x > 2], strict=True)
    growing = load(loop("Grow"), Grow=CustomOp(lambda x: np.append(x * 10, x[-1:])))
    assert growing.run(X)[0].tolist() == [100, 200, 300, 400, 40, 4]


def test_a_rule_follows_a_dynamic_input():
    model = ModelBuilder()
    x = model.op("Large", [model.input((4,))], model.tensor((4,)))
    content = model.build(model.op("Twice", [x], model.tensor((4,))))
    interpreter = load(content, Large=CustomOp(lambda x: x[x > 2]), Twice=CustomOp(twice, same_shape))
    assert [interpreter.run(x)[0].tolist() for x in (X, X + 1)] == [[6, 8], [6, 8, 10]]


@pytest.mark.parametrize("shapes", [None, same_shape])
def test_strings(shapes):
    model = ModelBuilder()
    content = model.build(model.op("Upper", [model.input((1,), "string")], model.tensor((1,), "string")))
    interpreter = load(content, Upper=CustomOp(lambda x: np.array([s.upper() for s in x], object), shapes))
    assert interpreter.run(np.array([b"a\0b", b"", b"cd"], object))[0].tolist() == [b"A\0B", b"", b"CD"]


def test_it_is_never_folded():
    model = ModelBuilder()
    turns = iter(range(9))
    op = CustomOp(lambda x: x + next(turns), same_shape)
    interpreter = load(model.build(model.op("Count", [model.constant(X)], model.tensor((4,)))), Count=op)
    assert [interpreter.run()[0][0] for _ in range(3)] == [1, 2, 3]


def test_it_replaces_a_custom_operator_of_ours():
    name = "TFLite_Detection_PostProcess"
    np.testing.assert_array_equal(load(sandwich(name), **{name: CustomOp(twice)}).run(X)[0], -2 * X)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (None, "gave None, which is not a shape"),
        (4, "gave 4, which is not a shape"),
        ((-1,), r"gave \(-1,\), which is not a shape"),
        ([(4,), (4,)], "gave 2 shapes for 1 outputs"),
    ],
)
def test_a_wrong_rule_is_an_error(wrong, message):
    answers = [(4,), wrong]
    interpreter = load(sandwich(), Twice=CustomOp(twice, lambda _: answers.pop()))
    with pytest.raises(RuntimeError, match=rf"node 1 \(Twice\): the shape rule {message}"):
        interpreter.allocate_tensors()
    np.testing.assert_array_equal(interpreter.run(X)[0], -2 * X)


def test_an_exception_in_a_rule_arrives():
    interpreter = load(sandwich(), Twice=CustomOp(twice, lambda shape: {(4,): shape}[shape]))
    with pytest.raises(KeyError):
        interpreter.run(X[:2])
    np.testing.assert_array_equal(interpreter.run(X)[0], -2 * X)


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"map names to fastlite\.CustomOp"):
        load(sandwich(), Twice=twice)
    with pytest.raises(TypeError, match="function must be callable"):
        CustomOp("twice")
    with pytest.raises(TypeError, match="shapes must be a function"):
        CustomOp(twice, shapes=[(4,)])
    with pytest.raises(ValueError, match="cannot replace the builtin operator ABS"):
        load(sandwich(), ABS=CustomOp(twice))
