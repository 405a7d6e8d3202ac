"""How the commands make a model's inputs."""

import numpy as np
import pytest
from PIL import ExifTags, Image

import fastlite
from fastlite.builder import ModelBuilder
from fastlite.tools.console import Parser
from fastlite.tools.inputs import add_input_arguments, input_spec


def arrays(inputs, *arguments):
    model = ModelBuilder()
    content = model.build(*(model.input(shape, dtype, name=name) for name, (shape, dtype) in inputs.items()))
    add_input_arguments(parser := Parser())
    return input_spec(parser.parse_args(list(map(str, arguments)))).arrays(fastlite.Interpreter(model_content=content))


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "uint8", "int16", "int64", "bool", "complex64"])
def test_noise_is_seeded_and_fits(dtype):
    first, again, other = (arrays({"x": ((2, 50), dtype)}, "--seed", seed)["x"] for seed in (1, 1, 2))
    assert (first.shape, first.dtype) == ((2, 50), dtype)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_options_apply_by_name_or_in_order():
    found = arrays({"a": ((1,), "int32"), "b": ((), "float32")}, "--shape", "99x2", "--range=b=5,5", "--range=a=3,4")
    assert (found["a"].shape, set(found["a"].flat), found["b"].tolist()) == ((99, 2), {3, 4}, 5)


def test_arrays_bring_their_shapes_and_take_the_inputs_types(tmp_path):
    inputs = {"a": ((1, 2), "float32"), "b": ((1,), "int8")}
    np.save(tmp_path / "a.npy", np.arange(3.0))
    np.savez(tmp_path / "named.npz", b=[7, 8], a=[[0, 1, 2]])
    np.savez(tmp_path / "ordered.npz", [[0, 1, 2]], [7, 8])
    for files in (["named.npz"], ["ordered.npz"], ["named.npz", f"a={tmp_path}/a.npy"]):
        found = arrays(inputs, *(f"--input={name if '=' in name else tmp_path / name}" for name in files))
        assert [(value.dtype, value.tolist()) for value in found.values()] == [("f4", [[0, 1, 2]]), ("i1", [7, 8])]


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "pixel"),
    [
        ((1, 5, 6, 3), "uint8", [], [255, 0, 51]),
        ((2, 5, 6, 3), "int8", [], [127, -128, -77]),
        ((1, 3, 5, 6), "float32", [], [1, 0, 0.2]),
        ((5, 6, 3), "float32", ["--range=-1,1"], [1, -1, -0.6]),
    ],
)
def test_an_image_is_resized_and_scaled(tmp_path, shape, dtype, options, pixel):
    Image.new("RGB", (20, 10), (255, 0, 51)).save(tmp_path / "x.png")
    found = arrays({"x": (shape, dtype)}, "--input", tmp_path / "x.png", *options)["x"]
    assert (found.shape, found.dtype) == (shape, dtype)
    assert np.allclose(found if shape[-1] == 3 else np.moveaxis(found, 1, -1), pixel)


@pytest.mark.parametrize(
    ("name", "pixels", "dtype", "expected"),
    [
        ("x.png", np.uint16([0, 13107, 65535]), "float32", [0, 0.2, 1]),
        ("x.pgm", np.int32([0, 13107, 65535]), "uint8", [0, 51, 255]),
        ("x.png", np.uint16([0, 300, 65535]), "uint16", [0, 300, 65535]),
        ("x.tiff", np.uint16([0, 300, 65535]), "int16", [-32768, -32468, 32767]),
        ("x.tiff", np.float32([-0.5, 0.25, 4000]), "float32", [-0.5, 0.25, 4000]),
        ("x.tiff", np.float32([0, 0.2, 1]), "uint8", [0, 51, 255]),
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_a_deep_image_keeps_its_range(tmp_path, name, pixels, dtype, expected, channels):
    Image.fromarray(np.stack([pixels] * 2)).save(tmp_path / name)
    found = arrays({"x": ((1, 2, 3, channels), dtype)}, "--input", tmp_path / name)["x"]
    assert np.allclose(found, np.reshape(expected, (3, 1)))


def test_a_float_image_that_does_not_fit_is_refused(tmp_path):
    Image.fromarray(np.float32([[0, 4000]])).save(tmp_path / "x.tiff")
    with pytest.raises(ValueError, match="do not fit uint8"):
        arrays({"x": ((1, 2, 1), "uint8")}, "--input", tmp_path / "x.tiff")


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3  # upside down
    Image.fromarray(np.uint8([[1, 2], [3, 4]])).save(tmp_path / "x.png", exif=exif)
    assert arrays({"x": ((2, 2, 1), "uint8")}, "--input", tmp_path / "x.png")["x"].ravel().tolist() == [4, 3, 2, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--input=float.npy"], "takes int8, which cannot hold the given float64"),
        (["--input=wide.npy"], "cannot hold the given int64"),
        (["--input=wide.npy", "--shape=5"], "does not fill"),
        (["--input=junk.npy"], "Cannot read junk.npy"),
        (["--input=junk.NPZ"], "Cannot read junk.NPZ"),
        (["--input=raw.bin"], "has 3 bytes"),
        (["--input=x.png"], "is an image, but"),
        (["--shape=y=1"], "no input 'y'"),
        (["--shape=1", "--shape=1"], "no input at position 1"),
        (["--range=0,200"], "does not fit int8"),
        (["--range=2,1"], "not a range"),
    ],
)
def test_a_misfit_is_named(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    np.save("float.npy", [0.5, 1])
    np.save("wide.npy", np.int64([1, 300]))
    for name in ("raw.bin", "junk.npy", "junk.NPZ"):
        (tmp_path / name).write_bytes(b"abc")
    with pytest.raises(ValueError, match=message):
        arrays({"x": ((2,), "int8")}, *arguments)
