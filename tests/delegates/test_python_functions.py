"""What holds for a Python function in a model, whether a delegate or a custom operator puts it there."""

import copy
import gc
import pickle
import subprocess
import sys
import traceback
import weakref

import numpy as np
import pytest

import fastlite
from fastlite.builder import ModelBuilder
from support.plugins import Runs, X, loop, same_shape, sandwich, twice


@pytest.fixture(params=["delegate", "operator"])
def load(request):
    def make(function, content=None, **arguments):
        if request.param == "delegate":
            arguments["experimental_delegates"] = [Runs(function)]
        else:
            arguments["custom_ops"] = {"Twice": fastlite.CustomOp(function, shapes=same_shape)}
        return fastlite.Interpreter(model_content=content or sandwich(), **arguments)

    return make


def assert_doubles(interpreter, x=X):
    np.testing.assert_array_equal(interpreter.run(x)[0], -2 * x, strict=True)


def test_it_follows_resizes(load):
    interpreter = load(twice)
    for size in [4, 7, 0, 4, *range(20), 7]:
        assert_doubles(interpreter, np.arange(size, dtype="float32"))


@pytest.mark.parametrize("size", [4, 3000])
def test_it_runs_in_a_loop(load, size):
    x = np.arange(1, size + 1, dtype="float32")
    np.testing.assert_array_equal(load(twice, loop("Twice")).run(x)[0], x * 128)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_outlives_its_original(load, duplicate):
    original = load(twice)
    assert_doubles(original)
    twin = duplicate(original)
    del original
    gc.collect()
    assert_doubles(twin)
    assert_doubles(twin, X[:2])


def test_run_batch_on_several_threads(load):
    samples = np.arange(400, dtype="float32").reshape(100, 4)
    np.testing.assert_array_equal(load(twice, num_threads=3).run_batch(samples)[0], -2 * samples)


def test_its_output_can_be_read_as_an_intermediate(load):
    interpreter = load(twice)
    assert_doubles(interpreter)
    np.testing.assert_array_equal(interpreter.get_tensor(2), 2 * X)


@pytest.mark.parametrize("kind", [KeyError, RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize(("content", "factor"), [(sandwich(), -2), (loop("Twice"), 128)], ids=["plain", "loop"])
def test_an_exception_arrives_with_its_traceback(load, kind, content, factor):
    errors = [error := kind("mine")]

    def fails_once(x):
        if errors:
            raise errors.pop()
        return twice(x)

    interpreter = load(fails_once, content)
    with pytest.raises(kind) as caught:
        interpreter.run(X)
    assert caught.value is error
    assert traceback.extract_tb(error.__traceback__)[-1].name == "fails_once"
    np.testing.assert_array_equal(interpreter.run(X)[0], factor * X)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (None, "returned 0 values for 1 outputs"),
        ((X, X), "returned 2 values for 1 outputs"),
        ([None], r"gave None for tensor 2 \('middle'\)"),
        (X[:3], r"gave shape \[3\] for tensor 2 \('middle'\), which has shape \[4\]"),
        (X[None], r"gave shape \[1, 4\]"),
        (X.astype("float64"), "gave float64 values for tensor 2 .* has type float32"),
        ({"y": X}, "gave object values"),
    ],
)
def test_a_wrong_output_is_an_error(load, wrong, message):
    answers = [2 * X, wrong]
    interpreter = load(lambda _: answers.pop())
    with pytest.raises(RuntimeError, match=rf"node \d \((Twice|delegate Runs)\): .*{message}"):
        interpreter.run(X)
    assert_doubles(interpreter)


def test_an_output_may_have_any_layout(load):
    assert_doubles(load(lambda x: np.repeat(2 * x, 2).astype(">f4")[::2]))


def test_inputs_can_be_kept_and_changed(load):
    seen = []

    def in_place(x):
        seen.append(x)
        x *= 2
        return x

    model = ModelBuilder()
    x = model.input((4,))
    with load(in_place, model.build(model.op("Twice", [x], model.tensor((4,))), x)) as interpreter:
        for value in (X, X + 1, X[:2]):
            np.testing.assert_array_equal(interpreter.run(value), [2 * value, value])
    assert [array.tolist() for array in seen] == [[2, 4, 6, 8], [4, 6, 8, 10], [2, 4]]


def test_a_change_to_a_variable_is_stored(load):
    def accumulate(x, total):
        total += x
        return total

    model = ModelBuilder()
    inputs = [model.input((4,)), model.tensor((4,), is_variable=True)]
    interpreter = load(accumulate, model.build(model.op("Twice", inputs, model.tensor((4,)))))
    assert [interpreter.run(X)[0][0] for _ in range(3)] == [1, 2, 3]
    interpreter.reset_all_variables()
    assert interpreter.run(X)[0][0] == 1


def test_denormals_are_not_flushed_in_python(load):
    halves = []
    load(lambda x: halves.append(sys.float_info.min / x.item(1)) or x).run(X)
    assert halves[0] > 0


def test_it_may_use_other_interpreters_but_not_its_own(load):
    inner = load(twice)
    assert_doubles(load(lambda x: -inner.run(x)[0]))
    outer = load(lambda x: outer.run(x))
    with pytest.raises(RuntimeError, match="from inside one of its own calls"):
        outer.run(X)


class Owner:
    def __call__(self, x):
        return twice(x)


@pytest.mark.parametrize("cycle", [False, True])
def test_it_is_freed_with_its_interpreter(load, cycle):
    function = Owner()
    interpreter = load(function)
    assert_doubles(interpreter)
    function.interpreter = interpreter if cycle else None
    references = [weakref.ref(function), weakref.ref(interpreter)]
    del function, interpreter
    if cycle:
        gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_no_array_is_held_after_a_run(load):
    references = []

    def watched(x):
        references.extend(map(weakref.ref, (x, y := twice(x))))
        return y

    interpreter = load(watched)
    assert_doubles(interpreter)
    assert [reference() for reference in references] == [None, None]


def test_python_can_exit_while_a_daemon_thread_is_in_one():
    program = f"""
import threading, time, numpy, fastlite
started = threading.Event()
def forever(x):
    while True:
        started.set()
        time.sleep(0.0001)
interpreter = fastlite.Interpreter(model_content={sandwich()!r}, custom_ops={{"Twice": fastlite.CustomOp(forever)}})
threading.Thread(target=interpreter.run, args=[numpy.ones(4, "float32")], daemon=True).start()
started.wait()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")
