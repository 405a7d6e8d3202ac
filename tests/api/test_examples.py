"""The examples in the README, docs/ and examples/ run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from api import models
from emulation.plugin import needs_linux, needs_oracles, not_under_wine
from fastlite.builder import ModelBuilder
from support import decoder
from support.libraries import compile_library

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PYTHON = r"(?s)^```python\n(.*?)^```"
COMMAND = r"^fastlite(?:-bench| run| inspect| dump| compare| onnx) .*"
# The later options win, so that a benchmark is short and no regression is found.
SHELL = """
fastlite() { "$0" -m fastlite "$@"; }
fastlite-bench() { "$0" -m fastlite.tools.bench "$@" --runs 1 --seconds 0 --warmup-seconds 0 --tolerance 1e12; }
"""


def each_page_with(pattern):
    found = {page.name: re.findall(pattern, page.read_text(encoding="utf-8"), re.MULTILINE) for page in PAGES}
    cases = [pytest.param("\n".join(parts), id=name) for name, parts in found.items() if parts]
    return pytest.mark.parametrize("source", cases)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_library("accelerator", tmp_path_factory.mktemp("library"))


@pytest.fixture
def named_files(tmp_path, library, monkeypatch):
    """The files that the pages name: a small float model, and the tests' own library for any accelerator's."""
    for name in ("model", "a", "b", "model_edgetpu"):
        (tmp_path / f"{name}.tflite").write_bytes(models.convnet())
    (tmp_path / "smollm2").mkdir()
    (tmp_path / "smollm2" / "model_quantized.tflite").write_bytes(decoder.language_model())
    for name in ("libedgetpu.so.1", "libvx_delegate.so"):
        shutil.copy(library, tmp_path / name)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)
    for name in ("script", "module"):
        (tmp_path / f"{name}.py").write_text("import tflite_runtime.interpreter as t; t.Interpreter('model.tflite')")
    Image.new("RGB", (20, 30), "teal").save(tmp_path / "photo.jpg")


@each_page_with(PYTHON)
@needs_oracles
def test_a_pages_python_runs_in_order(source, named_files, python):
    finds_libraries = "import os; os.add_dll_directory(os.getcwd())\n" if os.name == "nt" else ""
    assert python(finds_libraries + source).stderr == ""


@each_page_with(COMMAND)
@needs_linux
@pytest.mark.not_emulated("it takes too long")
def test_a_pages_commands_run_in_order(source, named_files, tmp_path):
    done = subprocess.run(["bash", "-ec", SHELL + source, sys.executable], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_readme_lists_every_page():
    assert {page.name for page in PAGES[1:]} == set(
        re.findall(r"\| \[.*\]\(docs/(.*?)\)", PAGES[0].read_text(encoding="utf-8"))
    )


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
        assert not anchor or anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.not_emulated("starting the cluster takes half a minute")
@not_under_wine
def test_scoring_on_a_local_dask_cluster(python, tmp_path):
    (tmp_path / "model.tflite").write_bytes(models.mlp())
    (tmp_path / "shards").mkdir()
    shards = [models.noise(50, 1, 4, seed=seed) for seed in range(4)]
    for number, shard in enumerate(shards):
        np.save(tmp_path / "shards" / f"{number}.npy", shard)
    done = python("", ROOT / "examples" / "score_on_dask.py", "model.tflite", "shards", "scores")
    assert done.stdout == "Scored 200 samples in 4 shards\n"
    for number, shard in enumerate(shards):
        expected = models.allocated(models.mlp()).run_batch(shard)[0]
        np.testing.assert_array_equal(np.load(tmp_path / "scores" / f"{number}.npy"), expected)


def test_classifying_an_image(python, tmp_path):
    model = ModelBuilder()
    image = model.input((1, 8, 8, 3), "uint8", scale=1 / 255)
    means = model.op("MEAN", [image, model.constant([1, 2])], model.tensor((1, 3), "uint8", scale=1 / 255))
    (tmp_path / "model.tflite").write_bytes(model.build(means))
    (tmp_path / "labels.txt").write_text("red\ngreen\nblue\n")
    Image.new("RGB", (20, 30), (51, 255, 0)).save(tmp_path / "image.png")
    command = [ROOT / "examples" / "classify.py", "model.tflite", "image.png", "--labels", "labels.txt"]
    assert python("", *command).stdout == "1.000 green\n0.200 red\n0.000 blue\n"
    (tmp_path / "labels.txt").write_text("background\nred\ngreen\nblue\n")
    assert "4 labels, but the model has 3 classes" in python("", *command, check=False).stderr


def test_weight_sensitivity_names_the_layer_that_rounding_hurts(python, tmp_path):
    """The convolution's weights fit in two bits, and those of the fully connected layer do not."""
    model = ModelBuilder()
    inputs = [model.input((1, 9, 8, 2)), *map(model.constant, (np.sign(models.noise(3, 3, 2, 2)), models.noise(3)))]
    options = {"stride_h": 2, "stride_w": 1, "dilation_w_factor": 2, "fused_activation_function": "RELU"}
    x = model.op("CONV_2D", inputs, model.tensor((1, 5, 8, 3)), **options)
    weights, samples = models.noise(4, 120), models.noise(6, 1, 9, 8, 2)
    y = model.op("FULLY_CONNECTED", [x, model.constant(weights), None], model.tensor((1, 4)))
    (tmp_path / "model.tflite").write_bytes(model.build(y, x))
    np.save(tmp_path / "samples.npy", samples)

    exact, hidden = models.allocated(model.build()).run_batch(samples)
    scales = np.abs(weights).max(axis=1, keepdims=True)
    rounded = hidden.reshape(6, 1, 120) @ (np.round(weights / scales) * scales).T
    error = 100 * np.linalg.norm(rounded - exact) / np.linalg.norm(exact)

    done = python("", ROOT / "examples" / "weight_sensitivity.py", "model.tflite", "samples.npy", "--bits=2")
    table = {name.strip(): float(value) for name, value in re.findall(r"(.*) (\S+)%", done.stdout)}
    assert list(table) == ["node 1", "node 0", "together"]
    assert list(table.values()) == pytest.approx([error, 0, error], abs=1e-3)
