"""Files, buffers, limits and closing."""

import array
import io
import logging
import mmap
import pickle
import sys
import zipfile

import numpy as np
import pytest

import fastlite
from api import models
from api.models import allocated, image
from fastlite.builder import ModelBuilder

X = np.ones((1, 4), np.float32)


def mapped(content):
    mapping = mmap.mmap(-1, len(content))
    mapping.write(content)
    return mapping


@pytest.mark.parametrize(
    "wrap",
    [
        bytearray,
        mapped,
        lambda content: memoryview(b"\0" + content)[1:],
        lambda content: array.array("B", content),
        lambda content: np.frombuffer(content, np.uint8).repeat(2)[::2],
    ],
)
def test_content_may_be_any_bytes_like_object(wrap):
    np.testing.assert_array_equal(allocated(wrap(models.mlp())).run(X), allocated(models.mlp()).run(X))


def test_content_may_change_after_loading():
    content = bytearray(models.mlp())
    interpreter = fastlite.Interpreter(model_content=content)
    content.clear()
    np.testing.assert_array_equal(interpreter.run(X), allocated(models.mlp()).run(X))


@pytest.mark.parametrize("replacement", [b"", b"\xff" * len(models.wide())], ids=["truncated", "overwritten"])
def test_it_keeps_running_the_model_that_it_loaded(tmp_path, replacement):
    path = tmp_path / "model.tflite"
    path.write_bytes(models.wide())
    interpreter = fastlite.Interpreter(path)
    x = np.ones((1, models.WIDTH), np.float32)
    (expected,) = interpreter.run(x)
    weights = allocated(models.wide()).get_tensor(1)
    path.write_bytes(replacement)
    np.testing.assert_array_equal(interpreter.run(x)[0], expected)
    # Source weights may have been dropped once packed: each of these is right or refused.
    for call, right in [
        (lambda: interpreter.get_tensor(1), weights),
        (lambda: pickle.loads(pickle.dumps(interpreter)).run(x)[0], expected),
        (lambda: interpreter.clone().run(x)[0], expected),
    ]:
        try:
            np.testing.assert_array_equal(call(), right)
        except (ValueError, RuntimeError) as error:
            assert "changed" in str(error)


def zipped(name):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr(name, "{}")
    return archive.getvalue()


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS"),
        (b"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>", "web page"),
        (b"\x08\x08\x12\x07pytorch\x1a\x052.1.0:\x00", "ONNX"),
        (b"\x89HDF\r\n\x1a\n" + bytes(32), "Keras"),
        (zipped("model.weights.h5"), "Keras"),
        (zipped("notes.txt"), "(?i)zip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_error_says_what_the_file_is(tmp_path, content, kind):
    (tmp_path / "model.tflite").write_bytes(content)
    with pytest.raises(ValueError, match=kind):
        fastlite.Interpreter(tmp_path / "model.tflite")


def test_a_model_given_as_the_path_is_pointed_out():
    with pytest.raises(ValueError, match="model_content"):
        fastlite.Interpreter(models.mlp())


@pytest.mark.parametrize("shape", [[1] * 13, [2**20, 2**20], [-1, 4], [2**40, 4], [2**70]])
def test_shapes_past_the_limits_are_refused_at_once(shape):
    interpreter = allocated(models.mlp())
    with pytest.raises(ValueError, match=r"(?i)shape"):
        interpreter.resize_tensor_input(0, shape)
    assert interpreter.run(X)[0].shape == (1, 2)


def test_close_and_with():
    with allocated(models.convnet()) as interpreter:
        runner, view = interpreter.get_signature_runner(), interpreter.tensor(0)
        interpreter.run_batch([image(16)])
    interpreter.close()
    for call in (interpreter.invoke, interpreter.get_input_details, interpreter.clone, view, runner):
        with pytest.raises(ValueError, match="closed"):
            call()


def test_diagnostics_go_through_logging(caplog):
    caplog.set_level(logging.INFO, "fastlite")
    allocated(models.mlp(), experimental_delegates=[fastlite.XNNPackDelegate()])
    assert [(record.name, record.message) for record in caplog.records] == [
        ("fastlite", "Subgraph 0 has 2 nodes; xnnpack runs 2")
    ]


def test_what_needs_litert_objects_is_refused_clearly():
    with pytest.raises(ValueError, match="custom_ops"):
        fastlite.InterpreterWithCustomOps(["register"], model_content=models.mlp())
    with pytest.raises(TypeError, match="delegates"):
        allocated(models.mlp(), experimental_delegates=[object()])
    with pytest.raises(NotImplementedError, match="LiteRT"):
        fastlite.InterpreterWithCustomOps(model_content=models.mlp())._native_handle()


@pytest.mark.parametrize("resolver", ["AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"])
def test_fifty_thousand_nodes(resolver):
    interpreter = allocated(models.chain(50_000), experimental_op_resolver_type=fastlite.OpResolverType[resolver])
    np.testing.assert_array_equal(interpreter.run(X)[0], X * 50_001)


def test_a_vast_filter_is_refused_at_once():
    model = ModelBuilder()
    inputs = [model.constant([1, 2, 2, 1]), model.input((1, 1, 2**27, 1)), model.input((1, 2, 2, 1))]
    content = model.build(model.op("TRANSPOSE_CONV", inputs, model.tensor((1, 2, 2, 1)), stride_w=1, stride_h=1))
    with pytest.raises(RuntimeError, match="past the limit"):
        allocated(content)


@pytest.mark.parametrize("name", ["two words", "caf\xe9", "\u6a21\u578b", "\U0001f600", "lone \udce9"], ids=ascii)
def test_a_path_may_have_any_characters(tmp_path, name):
    if sys.platform != "linux" and "\udce9" in name:
        pytest.skip("neither macOS nor Wine can store that name")
    (tmp_path / name).write_bytes(models.mlp())
    assert fastlite.Interpreter(tmp_path / name).get_input_details()[0]["shape"].tolist() == [1, 4]
    with pytest.raises(ValueError, match="No such file"):
        fastlite.Interpreter(tmp_path / f"{name}!")
