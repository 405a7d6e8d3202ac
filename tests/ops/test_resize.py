"""RESIZE_BILINEAR and RESIZE_NEAREST_NEIGHBOR."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import Const, Input, Output, check, one_op, run
from support.images import resize
from support.strategies import rngs

NAMES = ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"]
TYPES = ["float32", "int8", "uint8", "int16"]
modes = st.sampled_from([{}, {"align_corners": True}, {"half_pixel_centers": True}])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", TYPES)
@given(rng=rngs, channels=st.sampled_from([1, 2, 3, 8, 21, 70]), mode=modes, operand=st.sampled_from([Const, Input]))
def test_any_size(name, dtype, rng, channels, mode, operand):
    shape = (rng.integers(1, 3), *rng.integers(1, 14, 2), channels)
    check(resize(name, rng, shape, dtype, rng.integers(1, 30, 2), operand, **mode))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("size", "mode"), [((66, 66), "half_pixel_centers"), ((129, 129), "align_corners")])
def test_whole_factors(name, dtype, size, mode):
    check(resize(name, np.random.default_rng(0), (1, 33, 33, 21), dtype, size, **{mode: True}))


@pytest.mark.parametrize("dtype", ["float16", "uint16", "int32", "bool"])
def test_nearest_copies_other_types(dtype):
    check(resize("RESIZE_NEAREST_NEIGHBOR", np.random.default_rng(0), (1, 5, 4, 3), dtype, (9, 7)))


@pytest.mark.parametrize("size", [(9, 3), (5, 4)])
def test_nearest_with_both_modes(size):
    options = {"align_corners": True, "half_pixel_centers": True}
    check(resize("RESIZE_NEAREST_NEIGHBOR", np.random.default_rng(0), (1, 5, 4, 3), "int8", size, **options))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("size", [(3, 8), (8, 3), (1, 24)])
def test_as_many_pixels_as_the_input(name, size):
    check(resize(name, np.random.default_rng(0), (1, 3, 8, 2), "float32", size))


def test_fixed_point_positions_stay_within_the_image():
    # The scale, rounded to 1024ths, takes the last outputs past the last input.
    operands = [Input(np.int8([[[[0], [100]]]]), scale=1), Const(np.int32([1, 3000]))]
    (row,) = run(one_op("RESIZE_BILINEAR", operands, Output("int8", scale=1)), "builtin")
    assert (np.diff(row.ravel()) >= 0).all()
    assert row.ravel()[-1] == 100


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [
        ((0, 4), {}, "cannot resize to 0 by 4"),
        ((4, 4, 4), {}, "the size has shape"),
        ((4, 4), {"align_corners": True, "half_pixel_centers": True}, "cannot both be set"),
    ],
)
def test_bad_operands_are_named(size, options, message):
    with pytest.raises(RuntimeError, match=message):
        run(resize("RESIZE_BILINEAR", np.random.default_rng(0), (1, 2, 2, 1), "float32", size, **options))
