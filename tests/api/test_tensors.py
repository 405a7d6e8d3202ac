"""Intermediates, views and constants."""

import gc
import logging

import numpy as np
import pytest

import fastlite
from api import models
from api.models import HIDDEN, allocated, hidden_of
from fastlite.builder import ModelBuilder

X = np.array([[1, -2, 3, 0.5]], np.float32)
ADVICE = "experimental_preserve_all_tensors"


@pytest.fixture(params=["AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"])
def mlp(request):
    return allocated(models.mlp(), experimental_op_resolver_type=fastlite.OpResolverType[request.param])


def assert_hidden(interpreter, x):
    np.testing.assert_allclose(interpreter.get_tensor(HIDDEN), hidden_of(x), atol=1e-5)


def test_an_intermediate_is_planned_for_once(mlp, caplog):
    caplog.set_level(logging.INFO, "fastlite")
    for batch in [1, 1, 3, 1, 3]:
        x = np.tile(X, (batch, 1)) * len(caplog.records) + batch
        mlp.run(x)
        assert_hidden(mlp, x)
    assert sum("again" in record.message for record in caplog.records) == 1


def test_recovering_leaves_outputs_and_views_alone(mlp):
    view = mlp.tensor(mlp.get_output_details()[0]["index"])()
    (expected,) = mlp.run(X)
    view.fill(7)
    assert_hidden(mlp, X)
    assert (view == 7).all()
    mlp.invoke()
    np.testing.assert_allclose(view, expected, atol=1e-5)


def test_no_intermediate_before_invoke(mlp):
    with pytest.raises(ValueError, match=ADVICE):
        mlp.get_tensor(HIDDEN)


def test_a_kept_intermediate_is_from_the_last_invoke_or_refused(mlp):
    mlp.run(X)
    assert_hidden(mlp, X)
    mlp.set_tensor(0, -X)
    assert_hidden(mlp, X)
    mlp.resize_tensor_input(0, [2, 4])
    mlp.allocate_tensors()
    with pytest.raises(ValueError, match=ADVICE):
        mlp.get_tensor(HIDDEN)


@pytest.mark.parametrize("change", ["set", "resize", "old view", "new view", "dropped slice"])
def test_no_intermediate_once_inputs_change(mlp, change):
    views = [mlp.tensor(0)()[0]] if change in ("old view", "dropped slice") else []
    mlp.run(X)
    if change == "set":
        mlp.set_tensor(0, -X)
    elif change == "resize":
        mlp.resize_tensor_input(0, [2, 4])
    else:
        (views[0] if views else mlp.tensor(0)()).fill(9)
    if change == "dropped slice":
        views.clear()
    with pytest.raises(ValueError, match=f"inputs have changed.*{ADVICE}"):
        mlp.get_tensor(HIDDEN)


def test_a_view_that_changes_nothing_does_not_hide_intermediates(mlp):
    view = mlp.tensor(0)()
    view[...] = X
    mlp.invoke()
    np.testing.assert_array_equal(mlp.tensor(0)(), X)
    assert_hidden(mlp, X)


def test_a_streaming_model_needs_preserved_tensors():
    content = models.accumulator()
    plain, preserving = allocated(content), allocated(content, experimental_preserve_all_tensors=True)
    plain.run(X)
    with pytest.raises(ValueError, match=f"state has changed.*{ADVICE}"):
        plain.get_tensor(models.PREVIOUS_TOTAL)
    np.testing.assert_array_equal(plain.run(X)[0], 2 * X)
    preserving.run(X)
    preserving.run(X)
    np.testing.assert_array_equal(preserving.get_tensor(models.PREVIOUS_TOTAL), X)


def test_every_tensor_of_a_long_graph_can_be_read():
    interpreter = allocated(models.chain(40))
    interpreter.run(X)
    for node in interpreter._get_ops_details()[:40]:
        np.testing.assert_array_equal(interpreter.get_tensor(node["outputs"][0]), X * (node["index"] + 2))


def test_views_and_runners_may_stay_alive(mlp):
    view, runner = mlp.tensor(0)(), mlp.get_signature_runner()
    view[...] = X
    mlp.allocate_tensors()
    mlp.invoke()
    output = mlp.get_tensor(mlp.get_output_details()[0]["index"])
    np.testing.assert_array_equal(runner(features=X)["scores"], output)


def test_a_view_outlives_a_resize_and_its_interpreter():
    interpreter = allocated(models.identity("float32", (300, 300)))
    view = interpreter.tensor(0)()
    view.fill(3)
    interpreter.run(np.zeros((600, 300), np.float32))
    assert interpreter.tensor(0)().shape == (600, 300)
    interpreter.close()
    del interpreter
    gc.collect()
    assert view.shape == (300, 300)
    assert (view == 3).all()


@pytest.mark.parametrize("index", [0, HIDDEN, 4])
@pytest.mark.parametrize("batch", [1, 5])
def test_a_view_follows_its_tensor_until_the_shape_changes(mlp, index, batch):
    mlp.run(np.tile(X, (3, 1)))
    view = mlp.tensor(index)()
    mlp.run(np.tile(2 * X, (3, 1)))
    last = view.copy()
    mlp.modify_graph_with_delegate(fastlite.XNNPackDelegate())
    mlp.invoke()
    np.testing.assert_allclose(last, mlp.get_tensor(index), atol=1e-5)
    assert np.shares_memory(view, mlp.tensor(index)())
    assert view.flags.writeable
    last = view.copy()
    for rows in (batch, 3):
        mlp.run(np.tile(3 * X, (rows, 1)))
        assert mlp.tensor(index)().shape[0] == rows
        assert mlp.tensor(index)().flags.writeable
        np.testing.assert_array_equal(view, last)
        with pytest.raises(ValueError, match="read-only"):
            view.fill(0)


def test_views_are_separate_arrays(mlp):
    view = mlp.tensor(0)
    held = [view() for _ in range(5)]
    held[-1].flags.writeable = False
    assert [each.flags.writeable for each in held] == [True] * 4 + [False]
    del held[1:]
    assert view().flags.writeable
    mlp.run(np.tile(X, (2, 1)))
    assert not held[0].flags.writeable


def test_a_view_follows_only_the_tensors_that_keep_their_shapes():
    interpreter = allocated(models.two_inputs())
    a, b = interpreter.tensor(0)(), interpreter.tensor(1)()
    interpreter.run(np.ones((2, 3), np.float32), np.full((1, 3), 5, np.float32))
    assert (a.flags.writeable, a.tolist(), b.flags.writeable, b.tolist()) == (False, [[0] * 3], True, [[5] * 3])


def test_a_view_of_an_output_whose_size_depends_on_the_data():
    model = ModelBuilder()
    interpreter = allocated(model.build(model.op("WHERE", [model.input((3,), "bool")], model.tensor((1, 1), "int64"))))
    interpreter.run([True, True, False])
    view = interpreter.tensor(1)()
    for marks, writable in (([True, False, True], True), ([False, True, False], False), ([False, True, True], False)):
        interpreter.run(marks)
        assert (view.tolist(), view.flags.writeable) == ([[0], [2]], writable)


def test_constants_and_intermediates_cannot_be_written(mlp):
    weights = mlp.get_tensor(1)
    with pytest.raises(ValueError, match=r"'weights'.*constant"):
        mlp.set_tensor(1, weights)
    with pytest.raises(ValueError, match="read-only"):
        mlp.tensor(1)().fill(0)
    with pytest.raises(ValueError, match="not an input"):
        mlp.set_tensor(HIDDEN, hidden_of(X))
    np.testing.assert_array_equal(mlp.tensor(1)(), models.WEIGHTS)


def test_errors_name_the_tensor_and_both_sides(mlp):
    with pytest.raises(ValueError, match=r"float64.*float32.*'x'"):
        mlp.set_tensor(0, X.astype(float))
    with pytest.raises(ValueError, match=r"\[4, 1\].*\[1, 4\].*'x'"):
        mlp.set_tensor(0, X.T)


def test_other_byte_orders_and_unaligned_arrays(mlp):
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    for value in (X.astype(">f4"), unaligned):
        mlp.set_tensor(0, value)
        np.testing.assert_array_equal(mlp.get_tensor(0), X)


def test_packed_integers_take_a_byte_each():
    interpreter = allocated(models.identity("int4", (5,)))
    values = np.array([-8, 7, 0, -1, 3], np.int8)
    np.testing.assert_array_equal(interpreter.run(values)[0], values, strict=True)
    with pytest.raises(ValueError, match="cannot view"):
        interpreter.tensor(0)()


def test_a_string_tensor_takes_lists_and_refuses_other_objects():
    interpreter = allocated(models.identity("string", (2,)))
    assert interpreter.get_tensor(0).tolist() == [b"", b""]
    assert interpreter.run(["a", "é"])[0].tolist() == [b"a", "é".encode()]
    with pytest.raises(ValueError, match=r"bytes or str.*int"):
        interpreter.set_tensor(0, np.array(["a", 3], object))


def test_names_need_not_be_utf8_and_cannot_steer_a_terminal(capsys):
    content = models.identity("float32", (1,), name="\x1b[2J@@").replace(b"@@", b"\xff\xfe")
    interpreter = allocated(content)
    assert interpreter.get_input_details()[0]["name"] == "\x1b[2J\ufffd\ufffd"
    with pytest.raises(ValueError, match=r"\\x1b\[2J"):
        interpreter.set_tensor(0, 1)
    fastlite.debug.print_interpreter_state(interpreter)
    assert "\x1b" not in capsys.readouterr().out
