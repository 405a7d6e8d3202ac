"""MediaPipe's published models, from its wheel, against LiteRT."""

import numpy as np
import onnx
import pytest

from fastlite.tools import export_onnx, inspect
from support import Case, check, interpreter
from support.oracle import run_onnx
from support.wheels import open_wheel

WHEEL = "mediapipe==0.10.14"
MODELS = [
    "face_detection/face_detection_short_range",
    "face_detection/face_detection_full_range_sparse",
    "face_landmark/face_landmark",
    "hand_landmark/hand_landmark_lite",
    "palm_detection/palm_detection_lite",
    "pose_landmark/pose_landmark_full",
    "selfie_segmentation/selfie_segmentation",
]


@pytest.fixture(scope="session")
def wheel(request):
    """Only its models are used, so the same build serves every machine."""
    with open_wheel(request.config, WHEEL) as archive:
        yield archive


@pytest.fixture(params=MODELS, ids=lambda name: name.split("/")[1])
def case(wheel, request):
    model = wheel.read(f"mediapipe/modules/{request.param}.tflite")
    shape = interpreter(model).get_input_details()[0]["shape"]
    y, x, channel = np.indices(shape[1:])
    return Case(model, [(0.5 + 0.4 * np.sin(y / 9 + channel) * np.cos(x / 13)).astype(np.float32)[None]])


def test_every_back_end_and_the_onnx_export_agree_with_litert(case):
    exported = export_onnx(case.model)
    onnx.checker.check_model(exported, full_check=True)
    # LiteRT's reference kernels take seconds on these.
    resolvers = ["AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"]
    check(case, resolvers=resolvers, others={"onnx": run_onnx(exported, case.inputs)})


def test_the_delegates_take_every_node(case):
    assert {node["backend"] for node in inspect(case.model)["nodes"]} <= {"fused", "xnnpack", "folded"}
