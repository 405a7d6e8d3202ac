"""A quick pass over a collection of models in ../shared/models, where there is one beside the checkout."""

import subprocess
import sys

import pytest

from emulation.plugin import needs_posix
from fastlite.tools import dump, inspect
from fastlite.tools.inputs import InputSpec
from support import BACKENDS, Case, assert_close, check, interpreter, run
from support.libraries import MODELS

SCOREBOARD = MODELS.parent / "tools" / "scoreboard.py"
FOLDERS = ["converted", "format", "ops", "published"]
# Small enough for an emulator.
SMALL = [
    "coral/mobilenet_v1_0.25_128_quant",
    "mediapipe/face_detection_short_range",
    "mlperf_tiny/ad01_int8",
    "mlperf_tiny/kws_ref_model",
    "mlperf_tiny/kws_ref_model_float32",
    "mlperf_tiny/resnet8_f32",
    "mlperf_tiny/resnet8_int8",
    "mlperf_tiny/vww_96_int8",
    "pymicro_wakeword/okay_nabu",
    "users/dtln_1",
    "users/keypoint_classifier",
]
BUILTIN_FIRST = sorted(BACKENDS, key=lambda backend: backend != "builtin")

pytestmark = pytest.mark.skipif(not MODELS.is_dir(), reason=f"there is no {MODELS}")


@pytest.mark.parametrize("folder", FOLDERS)
def test_every_model_can_be_dumped_and_inspected(folder):
    paths = [path for path in (MODELS / folder).rglob("*") if path.suffix in (".tflite", ".bin")]
    assert paths
    for path in paths:
        listed = sum(len(graph["operators"]) for graph in dump(path)["subgraphs"])
        assert sum(inspect(path)["operator_counts"].values()) == listed, path


@pytest.mark.parametrize("name", SMALL)
def test_small_models_agree_with_litert(name):
    model = (MODELS / "published" / f"{name}.tflite").read_bytes()
    case = Case(model, list(InputSpec().arrays(interpreter(model)).values()))
    assert_close(run(case, "builtin", num_threads=2), check(case, backends=BUILTIN_FIRST))


@pytest.mark.skipif(not SCOREBOARD.exists(), reason=f"there is no {SCOREBOARD}")
@pytest.mark.not_emulated("it takes too long")
@needs_posix
def test_the_suite_agrees_with_litert():
    command = [sys.executable, SCOREBOARD, "check", MODELS / "suite.txt"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
