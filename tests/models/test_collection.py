"""A quick pass over a collection of models in ../shared/models, where there is one beside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from fastlite.tools import dump, inspect

SHARED = Path(os.environ.get("FASTLITE_SHARED", Path(__file__).parents[3] / "shared"))
FOLDERS = ["converted", "format", "ops", "published"]

pytestmark = pytest.mark.skipif(not (SHARED / "models").is_dir(), reason=f"there is no {SHARED / 'models'}")


@pytest.mark.parametrize("folder", FOLDERS)
def test_every_model_can_be_dumped_and_inspected(folder):
    paths = [path for path in (SHARED / "models" / folder).rglob("*") if path.suffix in (".tflite", ".bin")]
    assert paths
    for path in paths:
        listed = sum(len(graph["operators"]) for graph in dump(path)["subgraphs"])
        assert sum(inspect(path)["operator_counts"].values()) == listed, path


def test_the_suite_agrees_with_litert():
    command = [sys.executable, SHARED / "tools" / "scoreboard.py", "check", SHARED / "models" / "suite.txt"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
