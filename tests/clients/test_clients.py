"""Published clients run unmodified under `fastlite run`, with LiteRT's results. `make test-clients` installs them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

PROGRAMS = Path(__file__).with_name("programs.py")


@pytest.fixture
def compare(tmp_path, capsys):
    def results(*command):
        subprocess.run([sys.executable, *command], check=True)
        with np.load(tmp_path / "results.npz") as saved:
            return dict(saved)

    def run(client, *flags, run_options=()):
        expected = results(PROGRAMS, client, tmp_path, *flags, "--litert")
        actual = results("-m", "fastlite", "run", *run_options, PROGRAMS, client, tmp_path, *flags)
        theirs, ours = expected.pop("seconds"), actual.pop("seconds")
        with capsys.disabled():
            print(f"\n{client}", *flags, f"LiteRT {theirs * 1e3:.1f} ms, fastlite {ours * 1e3:.1f} ms", end=" ")
        for name, value in expected.items():
            assert value.size > 0, name
            if value.dtype.kind == "f":
                np.testing.assert_allclose(actual[name], value, rtol=0, atol=1e-3 * max(1, np.abs(value).max()))
            else:
                np.testing.assert_array_equal(actual[name], value)
        return actual

    return run


def test_birdnetlib_analyzes(compare):
    compare("birdnet")


def test_birdnetlib_extracts_embeddings(compare):
    assert compare("birdnet", "--embeddings")["embeddings"].shape == (3, 1024)


def test_basic_pitch_hears_concert_a(compare):
    assert 69 in compare("basic_pitch")["pitches"]


def test_openwakeword(compare):
    compare("wake_word")


def test_face_detection_finds_one_face(compare):
    assert len(compare("face", run_options=("--as", "tensorflow"))["scores"]) == 1
