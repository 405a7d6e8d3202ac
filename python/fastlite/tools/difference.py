"""How far one answer is from another."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike


def relative_error(values: ArrayLike, expected: ArrayLike) -> float:
    """The norm of the difference over that of `expected`; infinite where shapes, strings or non-finite values differ.

    Integers are measured about their mean, so that a zero point does not hide an error.
    """
    ours, theirs = np.asarray(values), np.asarray(expected)
    if ours.shape != theirs.shape:
        return math.inf
    if theirs.dtype.kind in "SUO":
        return 0.0 if np.array_equal(ours, theirs) else math.inf
    centred = theirs.dtype.kind in "iu"
    wide = np.complex128 if theirs.dtype.kind == "c" else np.float64
    ours, theirs = ours.astype(wide).ravel(), theirs.astype(wide).ravel()
    finite = np.isfinite(theirs)
    if not np.isfinite(ours[finite]).all() or not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
        return math.inf
    ours, theirs = ours[finite], theirs[finite]
    if not (error := np.linalg.norm(ours - theirs)):
        return 0.0
    signal = np.linalg.norm(theirs - theirs.mean() if centred else theirs)
    return float(error / (signal or np.linalg.norm(theirs) or error))
