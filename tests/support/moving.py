"""What the tests of the operators that move data share."""

import numpy as np
import pytest
from hypothesis import strategies as st

from support.backends import BACKENDS, run
from support.cases import Const, Input
from support.comparison import check

element_types = st.sampled_from(["float32", "int8", "uint8", "int16", "int32", "int64"])
"""One or more of each size, and all of them types that LiteRT moves with nearly any operator."""

every_type = st.sampled_from(["float32", "uint8", "bool", "float16", "int64", "complex64", "complex128", "S"])


def operand(rng, values, dtype="int32"):
    """Sizes, axes or indices: at random a constant or known only at run time."""
    return (Const if rng.random() < 0.6 else Input)(np.asarray(values, dtype))


def assert_gives(case, *expected, backends=BACKENDS, **arguments):
    """Every back end's outputs are exactly those."""
    for backend in backends:
        for ours, theirs in zip(run(case, backend, **arguments), expected, strict=True):
            assert ours.shape == np.shape(theirs), backend
            np.testing.assert_array_equal(ours, theirs, err_msg=backend)


def assert_agrees(case, *expected):
    """Every back end gives those outputs. So does LiteRT, unless one is empty: its `get_tensor` then raises."""
    if all(map(np.size, expected)):
        check(case, backends=["reference"])
    assert_gives(case, *expected)


def assert_refused(case, message):
    for backend in ("builtin", "default"):
        with pytest.raises(RuntimeError, match=message):
            run(case, backend)
