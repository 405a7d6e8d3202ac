"""Fourier, mel and Hadamard transforms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import Const, Input, Output, assert_close, check, noise, one_op, run
from support.strategies import rngs, shapes

BACKENDS = ("reference", "default")


def powers_of_two(lowest, highest):
    return st.integers(lowest, highest).map(lambda exponent: 2**exponent)


@given(
    rngs,
    shapes(max_rank=2),
    st.tuples(st.integers(1, 20), st.integers(1, 70)),
    st.tuples(powers_of_two(0, 5), powers_of_two(0, 7)),
    st.sampled_from([Const, Input]),
)
def test_rfft2d_equals_numpy(rng, batch, size, lengths, operand):
    x = noise(rng, batch + size)
    case = one_op("RFFT2D", [x, operand(np.int32(lengths))], "complex64")
    assert_close(run(case, num_threads=2), [np.fft.rfft2(x, lengths).astype("complex64")])


@pytest.mark.parametrize(
    ("shape", "lengths"),
    [((96, 1, 400), (1, 512)), ((3, 1, 16384), (1, 16384)), ((2, 9, 40), (16, 32)), ((8, 2), (8, 2))],
)
def test_rfft2d(shape, lengths):
    check(one_op("RFFT2D", [noise(np.random.default_rng(0), shape), list(lengths)], "complex64"), backends=BACKENDS)


def test_rfft2d_needs_powers_of_two():
    with pytest.raises(RuntimeError, match="fft_length is 4 by 6"):
        run(one_op("RFFT2D", [np.zeros((4, 6), "float32"), [4, 6]], "complex64"))


@given(rngs, st.integers(1, 900), st.integers(1, 3), st.integers(2, 130), st.integers(1, 150), st.booleans())
def test_audio_spectrogram(rng, samples, channels, window, stride, squared):
    options = {"window_size": window, "stride": stride, "magnitude_squared": squared}
    check(one_op("AudioSpectrogram", [noise(rng, (samples, channels))], custom_options=options), backends=BACKENDS)


@given(
    rngs,
    shapes(2, 2),
    st.sampled_from([33, 257, 513]),
    st.sampled_from([4000, 8000, 16000, 22050]),
    st.sampled_from([(0.0, 4000.0), (20.5, 3800.0), (125.0, 2000.0)]),
    st.sampled_from([(40, 13), (40, 40), (7, 1)]),
)
def test_mfcc(rng, frames, bins, rate, limits, counts):
    names = ("lower_frequency_limit", "upper_frequency_limit", "filterbank_channel_count", "dct_coefficient_count")
    inputs = [noise(rng, (*frames, bins), low=0, high=50), np.int32([rate])]
    check(one_op("Mfcc", inputs, custom_options=dict(zip(names, limits + counts, strict=True))), backends=BACKENDS)


@given(rngs, shapes(1, 2, max_size=3), powers_of_two(1, 9), st.integers(1, 3))
def test_hadamard_rotation(rng, rows, size, runs):
    x = noise(rng, (*rows, size * runs))
    options = {"hadamard_size": size, "random_binary_vector": rng.choice([-1, 1], size).tolist()}
    case = one_op("aeq.hadamard_rotation", [x], Output(shape=x.shape), custom_options=options)
    check(case, backends=BACKENDS)
