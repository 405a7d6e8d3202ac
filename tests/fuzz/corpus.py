"""A pytest plug-in that saves the small models that the tests load, as seeds for fuzzing."""

import hashlib
from pathlib import Path

import pytest

from fastlite import _core

LARGEST_SEED = 16 << 10


def pytest_addoption(parser):
    parser.addoption("--corpus", type=Path, help="folder for the models that the tests load")


@pytest.fixture(autouse=True)
def save_models(request, monkeypatch):
    folder = request.config.getoption("--corpus") / request.node.path.stem
    load = _core.load_content

    def load_and_save(content):
        model = load(content)
        if memoryview(content).nbytes <= LARGEST_SEED:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{hashlib.sha256(bytes(content)).hexdigest()[:16]}.tflite").write_bytes(bytes(content))
        return model

    monkeypatch.setattr(_core, "load_content", load_and_save)
