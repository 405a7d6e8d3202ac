"""Loading a delegate library, and the life of its kernels, with a stand-in for an accelerator."""

import ctypes.util
import json
import os
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastlite
from emulation.plugin import needs_oracles
from fastlite.builder import ModelBuilder
from support.libraries import MODELS, Log, compile_library

CORAL = MODELS / "published" / "coral" / "keras_lstm_mnist_ptq_edgetpu.tflite"
X = np.uint8([1, 2, 3, 4])


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_library("accelerator", tmp_path_factory.mktemp("library"))


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path / "log")


@pytest.fixture
def start(library, log):
    def start(content, **options):
        delegate = fastlite.load_delegate(library, {"log": log, **options})
        return fastlite.Interpreter(model_content=content, experimental_delegates=[delegate])

    return start


def chain(*increments, dtype="uint8", stored_size=4):
    """Custom operators in a row, and then a cast to float."""
    model = ModelBuilder()
    x = model.input((4,), dtype)
    for increment in increments:
        x = model.op("edgetpu-custom-op", [x], model.tensor((stored_size,), "uint8"), custom_options=bytes([increment]))
    return model.build(model.op("CAST", [x], model.tensor((4,))))


def result(interpreter, x=X):
    return interpreter.run(x)[0]


def test_an_old_library_passes_a_short_registration(start):
    assert_array_equal(result(start(chain(1, 2), registration="short")), X + 3)


def test_it_is_exported_where_litert_has_it():
    assert fastlite.load_delegate is fastlite.interpreter.load_delegate is fastlite.lite.experimental.load_delegate
    assert fastlite.Delegate is fastlite.interpreter.Delegate
    program = """if True:
        import sys, fastlite
        fastlite.install(["tensorflow"])
        import tensorflow as tf
        from tflite_runtime.interpreter import Delegate, load_delegate
        assert tf.lite.experimental.load_delegate is load_delegate is fastlite.load_delegate
        assert Delegate is fastlite.Delegate"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_missing_library_is_an_os_error(tmp_path):
    with pytest.raises(OSError, match=r"absent\.so"):
        fastlite.load_delegate(tmp_path / "absent.so")


def test_another_kind_of_library_is_refused():
    with pytest.raises(ValueError, match="lacks tflite_plugin_create_delegate") as error:
        fastlite.load_delegate(ctypes.util.find_library("kernel32" if os.name == "nt" else "m"))
    assert isinstance(error.value, AttributeError)


@pytest.mark.parametrize(
    ("fail", "words"), [("create", "no device was found"), ("opaque", "opaque delegate"), ("\0", "null character")]
)
def test_a_refusal_is_a_value_error(library, fail, words):
    with pytest.raises(ValueError, match=f"Failed to load delegate from {re.escape(library)}\n.*{words}"):
        fastlite.load_delegate(library, {"fail": fail})


def test_each_stage_runs_once_and_the_delegate_goes_last(start, log):
    interpreter = start(chain(5, 7), device=1)
    assert fastlite.debug.delegation_metadata(interpreter).is_node_delegated[:3] == [True, True, False]
    assert_array_equal(result(interpreter), X + 12)
    assert_array_equal(result(interpreter, X + 1), X + 13)
    del interpreter
    expected = ["device 1", "Prepare", "init 1 5", "init 1 7", "prepare 4", "prepare 4", "free", "free", "destroy"]
    assert log.take() == expected


def test_kernels_that_can_resize_are_only_prepared_again(start, log):
    interpreter = start(chain(5), output="follows")
    result(interpreter)
    log.take()
    for size in (6, 4, 6):
        x = np.arange(size, dtype=np.uint8)
        assert_array_equal(result(interpreter, x), x + 5)
        assert set(log.take()) == {f"prepare {size}"}
        result(interpreter, x)
        assert log.take() == []


def test_other_kernels_are_made_for_each_shape(start, log):
    interpreter = start(chain(5), output="follows", flags=0)
    result(interpreter)
    assert log.take() == ["Prepare", "init 1 5", "prepare 4"]
    longer = np.arange(6, dtype=np.uint8)
    assert_array_equal(result(interpreter, longer), longer + 5)
    made = log.take()
    assert made[-3:] == ["Prepare", "init 1 5", "prepare 6"]
    assert_array_equal(result(interpreter), X + 5)
    assert log.take() == []
    interpreter.close()
    assert (made + log.take()).count("free") == 1 + made.count("init 1 5")


def test_the_library_gives_the_shapes_of_its_operators(start):
    assert_array_equal(result(start(chain(1, 2, stored_size=1), output="follows")), X + 3)


def test_an_output_may_be_dynamic_while_its_size_stays(start):
    interpreter = start(chain(1, 2), output="dynamic")
    assert_array_equal(result(interpreter), X + 3)
    with pytest.raises(RuntimeError, match=r"gave tensor 1 the shape \[6\] in place of \[4\]"):
        result(interpreter, np.ones(6, np.uint8))
    assert_array_equal(result(interpreter), X + 3)


def test_an_output_may_be_behind_a_buffer_handle(start, log):
    interpreter = start(chain(9), output="handle")
    assert_array_equal(result(interpreter), X + 9)
    del interpreter
    assert log.take()[-3:] == ["free", "free_handle 5", "destroy"]


def test_a_tensor_between_kernels_can_be_read_if_preserved(start, library):
    interpreter = start(chain(5, 7))
    result(interpreter)
    assert_array_equal(interpreter.get_tensor(2), X + 12)
    with pytest.raises(ValueError, match="preserve_all"):
        interpreter.get_tensor(1)
    options = {"experimental_delegates": [fastlite.load_delegate(library)], "experimental_preserve_all_tensors": True}
    result(interpreter := fastlite.Interpreter(model_content=chain(5, 7), **options))
    assert_array_equal(interpreter.get_tensor(1), X + 5)


def test_kernels_keep_state_in_variables(start):
    model = ModelBuilder()
    inputs = [model.input((4,), "uint8"), model.tensor((1,), "uint8", is_variable=True)]
    y = model.op("edgetpu-custom-op", inputs, model.tensor((4,), "uint8"), custom_options=b"\1")
    interpreter = start(model.build(y))
    for _ in range(3):
        result(interpreter)
    assert interpreter.get_tensor(inputs[1]) == [3]


@pytest.mark.parametrize("stage", ["Prepare", "init", "prepare"])
def test_a_failure_carries_the_librarys_words(start, stage):
    with pytest.raises(RuntimeError, match=f"libaccelerator.so failed to .*\n{stage} went wrong on device 7"):
        start(chain(1), fail=stage).allocate_tensors()


def test_the_interpreter_outlasts_a_failed_invoke(start):
    interpreter = start(chain(1), fail="invoke")
    with pytest.raises(RuntimeError, match="invoke went wrong on device 7"):
        result(interpreter, X * 0)
    assert_array_equal(result(interpreter), X + 1)


def test_the_interpreter_outlasts_a_library_that_refuses_the_model(library):
    interpreter = fastlite.Interpreter(model_content=chain())
    with pytest.raises(RuntimeError, match="Prepare went wrong"):
        interpreter.modify_graph_with_delegate(fastlite.load_delegate(library, {"fail": "Prepare"}))
    assert_array_equal(result(interpreter), X)


def test_strings_are_not_offered(start, log):
    interpreter = start(chain(1, dtype="string"))
    assert log.take() == ["Prepare"]
    with pytest.raises(RuntimeError, match="edgetpu-custom-op"):
        interpreter.allocate_tensors()


def test_clones_and_pickles_run_side_by_side(start):
    interpreter = start(chain(3), output="handle")
    copies = [interpreter, interpreter.clone(), pickle.loads(pickle.dumps(interpreter))]

    def agrees(index):
        return all(np.array_equal(result(copies[index], X + index), X + index + 3) for _ in range(200))

    with ThreadPoolExecutor(len(copies)) as threads:
        assert all(threads.map(agrees, range(len(copies))))


def test_the_benchmark_loads_a_library(library, log, tmp_path):
    model = tmp_path / "model.tflite"
    model.write_bytes(chain(1, 2))
    flags = [f"--external_delegate_path={library}", f"--external_delegate_options=device:usb:0;log:{log}"]
    command = [sys.executable, "-m", "fastlite.tools.bench", model, "--json", "--seconds=0", "--warmup-seconds=0"]
    (report,) = json.loads(subprocess.run([*command, *flags], stdout=subprocess.PIPE, check=True).stdout)["results"]
    assert report["nodes"]["libaccelerator.so"] == 2
    assert "device usb:0" in log.take()


@pytest.mark.skipif(not CORAL.exists(), reason="needs Coral's test model")
@needs_oracles
def test_a_model_compiled_for_the_edge_tpu(start, log):
    from ai_edge_litert.schema_py_generated import ModelT

    (operator,) = ModelT.InitFromPackedBuf(CORAL.read_bytes(), 0).subgraphs[0].operators
    options = np.asarray(operator.customOptions, np.uint8)
    checksum = (options * np.arange(1, options.size + 1)).sum() % 2**32
    interpreter = start(CORAL.read_bytes())
    assert interpreter._get_ops_details()[0]["op_name"] == "edgetpu-custom-op"
    assert fastlite.debug.delegation_metadata(interpreter).is_node_delegated[0]
    x = np.arange(28 * 28).astype(np.uint8).reshape(1, 28, 28)
    assert_array_equal(result(interpreter, x).ravel(), x.ravel()[:10] + options[0])
    assert log.take() == ["Prepare", f"init {options.size} {checksum}", "prepare 784"]


@pytest.mark.parametrize("workspace", ["own", "given"])
def test_a_workspace_that_nothing_writes(start, workspace):
    model = ModelBuilder()
    operands = [model.input((4,), "uint8"), model.tensor((64,), "uint8")]
    y = model.op("edgetpu-custom-op", operands, model.tensor((4,), "uint8"), custom_options=bytes([2]))
    interpreter = start(model.build(y), workspace=workspace, output="follows")
    for x in (X, X[:2], X):
        assert_array_equal(result(interpreter, x), x + 2)
