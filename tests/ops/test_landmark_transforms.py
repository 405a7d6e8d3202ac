"""MediaPipe's operators for attending to a region, which LiteRT lacks, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import assert_close, noise, one_op, run
from support.strategies import rngs


def affine(linear, shift=(0, 0)):
    matrix = np.eye(4)
    matrix[:2, :2], matrix[:2, 3] = linear, shift
    return matrix


def rotation(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def region(landmarks, **options):
    defaults = {"left_rotation_idx": 0, "right_rotation_idx": 1, "output_width": 16, "output_height": 12}
    options = defaults | {"scale_x": 1.5, "scale_y": 1.25} | options
    return one_op("Landmarks2TransformMatrix", [landmarks], version=2, custom_options=options)


@given(rngs, st.sampled_from([0.0, 0.5]))
def test_landmarks_to_matrix(rng, target):
    landmarks, subset = noise(rng, (1, 20, 3), low=0, high=48), [2, 3, 5, 7, 11, 19]
    points = landmarks[0, :, :2].astype(float)
    angle = target - np.arctan2(*(points[1] - points[0])[::-1])
    upright = points[subset] @ rotation(angle).T
    low, high = upright.min(0), upright.max(0)
    expected = (
        affine(rotation(-angle))
        @ affine(np.diag((high - low) * [1.5 / 16, 1.25 / 12]), (low + high) / 2)
        @ affine(np.eye(2), (-8, -6))
    )
    assert_close(run(region(landmarks, subset_idxs=subset, target_rotation_radians=target)), [np.float32([expected])])


def test_a_landmark_out_of_range():
    with pytest.raises(RuntimeError, match="there is no landmark 20"):
        run(region(np.zeros((1, 20, 3), "float32"), subset_idxs=[0, 20]))


@given(rngs, st.integers(2, 3))
def test_transform_landmarks(rng, coordinates):
    landmarks, matrix = noise(rng, (1, 9, coordinates)), noise(rng, (1, 4, 4))
    expected = landmarks.copy()
    expected[..., :2] = landmarks[..., :2] @ matrix[0, :2, :2].T + matrix[0, :2, 3]
    assert_close(run(one_op("TransformLandmarks", [landmarks, matrix], version=2)), [expected])


@given(rngs)
def test_transform_tensor(rng):
    image = noise(rng, (1, 9, 11, 5))
    matrix = np.float32(affine(1.3 * rotation(rng.uniform(-0.5, 0.5)), rng.uniform(-1, 3, 2)))
    centres = np.stack(np.meshgrid(np.arange(7), np.arange(6)), -1) + 0.5
    x, y = np.moveaxis(centres @ matrix[:2, :2].T + matrix[:2, 3] - 0.5, -1, 0)
    across, down = (np.maximum(1 - abs(at[..., None] - np.arange(size)), 0) for at, size in ((x, 11), (y, 9)))
    inside = (x >= 0) & (x <= 10) & (y >= 0) & (y <= 8)
    expected = np.einsum("yxh,yxw,bhwc,yx->byxc", down, across, image, inside).astype("float32")
    options = {"output_height": 6, "output_width": 7}
    case = one_op("TransformTensorBilinear", [image, matrix[None]], version=2, custom_options=options)
    assert_close(run(case), [expected])
