"""The scripts in benchmarks/ run, with their limits cut to a few calls."""

import re
import subprocess
import sys

import calls
import operators
import pytest

import models
from emulation.plugin import needs_linux, needs_oracles
from fastlite import _core
from fastlite.tools.bench.timing import Limits

pytestmark = needs_oracles


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("fastlite.tools.bench.timing._SETTLE_SECONDS", 0)
    for script in (calls, models):
        monkeypatch.setattr(script, "LIMITS", Limits(runs=1, seconds=0))


def test_models(tmp_path, monkeypatch, capsys):
    (tmp_path / "dense.tflite").write_bytes(calls.small_model().build())
    (tmp_path / "empty.tflite").touch()
    monkeypatch.setattr(models, "openvino_call", lambda *_: None)
    monkeypatch.setattr(models, "PEAK_ROUNDS", 100)
    monkeypatch.setattr(sys, "argv", ["models.py", str(tmp_path)])
    models.main()
    assert re.search(r"(?s)Skipped empty.tflite.*\| dense .*x LiteRT on 1 thread", capsys.readouterr().out)


@pytest.mark.skipif("avx2" not in _core.available_isas(), reason="the processor lacks AVX2")
@needs_linux
def test_models_held_to_avx2(tmp_path):
    (tmp_path / "dense.tflite").write_bytes(calls.small_model().build())
    command = [sys.executable, models.__file__, "--avx2", str(tmp_path)]
    assert re.search(r"(?s)\| dense .*peak \(avx2\)", subprocess.check_output(command, text=True))


@pytest.mark.parametrize("way", calls.WAYS.values())
def test_calls(way):
    assert min(calls.race(calls.with_signature(calls.small_model()), [(1, 32), (2, 32)], way)) > 0


def test_operators():
    result = operators.race("ADD", "int8", "small", 0)
    assert (result.operator, result.speedup > 0) == ("ADD", True)
