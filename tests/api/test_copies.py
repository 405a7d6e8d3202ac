"""State, clones and pickles."""

import copy
import pickle

import numpy as np
import pytest

import fastlite
from api import models
from api.models import allocated

X = np.array([[1, 2, 3, 4]], np.float32)
COPIES = {
    "clone": fastlite.Interpreter.clone,
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda interpreter: pickle.loads(pickle.dumps(interpreter)),
}
each_copy = pytest.mark.parametrize("make_copy", COPIES.values(), ids=COPIES)
each_streaming_model = pytest.mark.parametrize("model", [models.accumulator, models.recurrent])


def stream(interpreter, steps=3):
    return [interpreter.run(X * step)[0] for step in range(1, steps + 1)]


@each_streaming_model
def test_reset_state_starts_the_stream_again(model):
    interpreter = allocated(model())
    first = stream(interpreter)
    assert not np.array_equal(stream(interpreter), first)
    interpreter.reset_state()
    np.testing.assert_array_equal(stream(interpreter), first)


@each_streaming_model
@pytest.mark.parametrize("steps", [0, 2])
def test_a_state_resumes_in_any_interpreter_of_the_model(model, steps):
    interpreter = allocated(model())
    stream(interpreter, steps)
    state = interpreter.get_state()
    expected = stream(interpreter)
    for resumed in (interpreter, fastlite.Interpreter(model_content=model())):
        resumed.set_state(state)
        np.testing.assert_array_equal(stream(resumed), expected)


@each_streaming_model
def test_a_bad_state_changes_nothing(model):
    interpreter = allocated(model())
    stream(interpreter)
    state = interpreter.get_state()
    for bad in ({key: value.astype(np.float64) for key, value in state.items()}, {**state, "tensor:0:99": X}):
        with pytest.raises(ValueError, match="state"):
            interpreter.set_state(bad)
        np.testing.assert_equal(interpreter.get_state(), state)


@each_copy
@each_streaming_model
def test_a_copy_continues_the_stream_on_its_own(make_copy, model):
    interpreter = allocated(model())
    stream(interpreter)
    twin = make_copy(interpreter)
    expected = stream(interpreter)
    interpreter.close()
    np.testing.assert_array_equal(stream(twin), expected)


@each_copy
def test_a_copy_has_the_shapes_and_inputs(make_copy):
    interpreter = allocated(models.mlp())
    (expected,) = interpreter.run(np.concatenate([X, -X]))
    twin = make_copy(interpreter)
    twin.invoke()
    np.testing.assert_array_equal(twin.get_tensor(twin.get_output_details()[0]["index"]), expected)


@each_copy
def test_an_unallocated_copy_keeps_its_pending_resize(make_copy):
    interpreter = fastlite.Interpreter(model_content=models.mlp())
    interpreter.resize_tensor_input(0, [5, 4])
    twin = make_copy(interpreter)
    assert twin.get_input_details()[0]["shape"].tolist() == [5, 4]
    with pytest.raises(RuntimeError, match="allocate_tensors"):
        twin.invoke()


class Labelled(fastlite.Interpreter):
    def __init__(self, labels):
        super().__init__(None, models.mlp(), [fastlite.XNNPackDelegate()], None, fastlite.OpResolverType.BUILTIN_REF)
        self.labels = labels

    def run(self, x):
        return self.labels[super().run(x)[0].argmax()]


@each_copy
def test_a_copy_keeps_its_class_attributes_and_delegates(make_copy):
    original = Labelled(["a", "b"])
    twin = make_copy(original)
    assert twin.run(X) == original.run(X)
    assert fastlite.debug.delegation_metadata(twin).has_delegate_applied
    assert (twin.labels is original.labels) == (make_copy in (COPIES["clone"], COPIES["copy"]))


def test_a_pickle_needs_no_file_and_a_runner_pickles_too(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(models.mlp())
    runner = fastlite.Interpreter(path).get_signature_runner()
    expected, pickled = runner(features=X), pickle.dumps(runner)
    path.unlink()
    np.testing.assert_equal(pickle.loads(pickled)(features=X), expected)


def test_a_pickle_of_another_format_is_refused():
    state = {**allocated(models.mlp()).__getstate__(), "format": 99}
    with pytest.raises(ValueError, match="format version 99"):
        fastlite.Interpreter.__new__(fastlite.Interpreter).__setstate__(state)
