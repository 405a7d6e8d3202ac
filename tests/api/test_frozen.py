"""Pickles that release 0.1.0 wrote open whole. The sample is never written again; a new format adds one.

Its model gives root = Root((-2x)^2), total = the sum of the steps, in a resource variable, and
hidden = step + 2 hidden, in an RNN's variable tensor. "streaming" ran twice on X and STEP.
"""

import base64
import pickle
from pathlib import Path

import numpy as np
import pytest

from fastlite.debug import delegation_metadata, fallback_reasons

X = np.float32([[1, 2], [3, 4], [5, 6]])
STEP = np.float32([[1, 10]])
DOUBLED = 3


@pytest.fixture
def stored():
    if np.lib.NumpyVersion(np.__version__) < "1.26.1":
        pytest.skip("this NumPy cannot read the arrays that NumPy 2 pickled")
    return pickle.loads(base64.b64decode((Path(__file__).parent / "frozen" / "pickle_1.base64").read_text()))


def test_the_shapes_inputs_and_state_resume(stored):
    interpreter = stored["streaming"]
    interpreter.invoke()
    outputs = [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]
    np.testing.assert_equal(outputs, [2 * X, 3 * STEP, 7 * STEP])
    np.testing.assert_equal(stored["runner"](x=X, step=STEP), {"root": 2 * X, "total": 4 * STEP, "hidden": 15 * STEP})
    np.testing.assert_equal(interpreter.clone().run(X, STEP), [2 * X, 5 * STEP, 31 * STEP])


def test_the_settings_delegates_and_attributes_stay(stored):
    interpreter = stored["streaming"]
    interpreter.invoke()
    assert np.flatnonzero(delegation_metadata(interpreter).is_node_delegated).tolist() == [1, 2]
    assert fallback_reasons(interpreter)[0] == "xnnpack: only() leaves it out; fused: only() leaves it out"
    # A streaming model's intermediate can be read only with experimental_preserve_all_tensors.
    np.testing.assert_array_equal(interpreter.get_tensor(DOUBLED), -2 * X)
    assert interpreter.experimental_compress_quantization_zero_points
    assert (interpreter._settings["threads"], interpreter._delegates[1]._delegate.precision) == (2, "bf16")
    assert interpreter.labels == ["a", "b"]


def test_a_resize_before_allocation_stays_pending(stored):
    interpreter = stored["unallocated"]
    with pytest.raises(RuntimeError, match="allocate_tensors"):
        interpreter.invoke()
    interpreter.allocate_tensors()
    interpreter.invoke()
    assert interpreter.get_output_details()[0]["shape"].tolist() == [5, 2]


def test_the_keys_of_a_saved_state_keep_their_meaning(stored):
    interpreter = stored["streaming"]
    interpreter.set_state({"tensor:0:12": 5 * STEP, "variable::total": 8 * STEP, "call_once:1": np.array(True)})
    np.testing.assert_equal(interpreter.run(X, STEP)[1:], [9 * STEP, 11 * STEP])
