"""Box decoding and suppression."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emulation.plugin import needs_posix_oracle
from support import Const, Input, assert_close, check, litert, noise, one_op, run
from support.strategies import rngs

BACKENDS = ("reference", "default")
SCALES = {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}


def postprocess(rng, boxes, classes, background, dtype, coordinates=4, **options):
    def operand(kind, shape, low, high):
        if dtype == "float32":
            return kind(noise(rng, shape, low=low, high=high))
        scale = (high - low) / 255
        return kind(noise(rng, shape, dtype), scale=scale, zero_point=round(-low / scale))

    inputs = [
        operand(Input, (1, boxes, coordinates), -2, 2),
        operand(Input, (1, boxes, classes + background), 0, 1),
        operand(Const, (boxes, 4), 0, 1),
    ]
    options = SCALES | {"num_classes": classes} | options
    return one_op("TFLite_Detection_PostProcess", inputs, ["float32"] * 4, custom_options=options)


postprocess_options = st.fixed_dictionaries(
    {
        "use_regular_nms": st.booleans(),
        "max_detections": st.integers(1, 30),
        "max_classes_per_detection": st.integers(1, 3),
        "detections_per_class": st.integers(1, 5),
        "nms_score_threshold": st.sampled_from([0.0, 0.5, 0.95]),
        "nms_iou_threshold": st.sampled_from([0.1, 0.6, 1.0]),
    }
)


@given(
    rngs,
    st.sampled_from([1, 7, 200]),
    st.sampled_from([3, 16, 90]),
    st.integers(0, 1),
    st.sampled_from(["float32", "uint8"]),
    st.sampled_from([4, 6]),
    postprocess_options,
)
def test_detection_postprocess(rng, boxes, classes, background, dtype, coordinates, options):
    case = postprocess(rng, boxes, classes, background, dtype, coordinates, **options)
    *ours, count = run(case)
    *theirs, their_count = litert(case)
    assert count == their_count
    # LiteRT leaves the unused rows as they were.
    used = int(count[0]) * (1 if options["use_regular_nms"] else options["max_classes_per_detection"])
    assert [output.shape for output in ours] == [output.shape for output in theirs]
    assert_close([output[:, :used] for output in ours], [output[:, :used] for output in theirs])
    assert not any(output[:, used:].any() for output in ours)


def test_detection_options_are_checked():
    rng = np.random.default_rng(0)
    with pytest.raises(RuntimeError, match='no "max_detections"'):
        run(postprocess(rng, 4, 2, 1, "float32"))
    with pytest.raises(RuntimeError, match=r"shape \[1, 4, 5\].*2 classes"):
        run(postprocess(rng, 4, 2, 3, "float32", max_detections=1, nms_iou_threshold=0.5))


@given(
    rngs,
    st.sampled_from([0, 1, 9, 150]),
    st.integers(1, 40),
    st.sampled_from([0.0, 0.3, 0.7]),
    st.sampled_from([0.0, 0.5]),
    st.sampled_from([None, 0.0, 0.5]),
    st.sampled_from([Const, Input]),
)
@pytest.mark.parametrize("ties", [False, pytest.param(True, marks=needs_posix_oracle)])
def test_non_max_suppression(ties, rng, boxes, most, overlap, lowest, sigma, operand):
    scores = noise(rng, (boxes,), low=0)
    inputs = [noise(rng, (boxes, 4)), scores.round(1) if ties else scores, operand(np.int32(most)), overlap, lowest]
    if sigma is None:
        case = one_op("NON_MAX_SUPPRESSION_V4", inputs, ["int32", "int32"])
    else:
        case = one_op("NON_MAX_SUPPRESSION_V5", [*inputs, sigma], ["int32", "float32", "int32"])
    check(case, backends=BACKENDS)


def test_a_box_without_area_is_selected_once():
    """LiteRT selects it again and again."""
    boxes, scores = np.float32([[0, 0, 0, 1], [0, 0, 1, 1]]), np.float32([0.9, 0.5])
    selected, count = run(one_op("NON_MAX_SUPPRESSION_V4", [boxes, scores, 2, 0.5, 0.0], ["int32", "int32"]))
    assert (selected.tolist(), count) == ([0, 1], 2)
