"""Hypothesis strategies that many operators share."""

import numpy as np
from hypothesis import strategies as st

rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)
activations = st.sampled_from(["NONE", "RELU", "RELU6", "RELU_N1_TO_1"])
paddings = st.sampled_from(["SAME", "VALID"])


def shapes(min_rank=0, max_rank=4, min_size=1, max_size=6):
    return st.lists(st.integers(min_size, max_size), min_size=min_rank, max_size=max_rank).map(tuple)


def quantization(rng, dtype, span=2.0):
    """Tensor details under which a type covers a range about `span` wide; none for a type that is not quantized."""
    if np.dtype(dtype).name not in ("int8", "uint8", "int16"):
        return {}
    limits = np.iinfo(dtype)
    zero_point = 0 if limits.bits == 16 else int(rng.integers(limits.min + 32, limits.max - 32))
    return {"scale": float(span * rng.uniform(0.7, 1.4) / 2**limits.bits), "zero_point": zero_point}


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))
