"""Forks, signals, exits and what a process prints and imports."""

import sys

import pytest

from api import models
from emulation.plugin import needs_posix

PRELUDE = """
import os, signal, sys, threading
import numpy as np
import fastlite
"""


@pytest.fixture
def program(python, tmp_path):
    def run(content, source):
        (tmp_path / "model.tflite").write_bytes(content)
        return python(PRELUDE.replace("\n", "\n        ") + source)

    return run


@needs_posix
@pytest.mark.not_emulated("qemu-user aborts when a forked child starts threads")
@pytest.mark.parametrize("busy", [False, True])
def test_a_forked_child_works(program, busy):
    done = program(
        models.convnet(),
        f"""
        interpreter = fastlite.Interpreter("model.tflite", num_threads=2)
        x = np.ones((1, 64, 64, 3), np.float32)
        (expected,) = interpreter.run(x)
        def loop():
            while {busy}:
                interpreter.run(x)
        threading.Thread(target=loop, daemon=True).start()
        for _ in range(3):
            if os.fork() == 0:
                same = np.array_equal(interpreter.run(x)[0], expected)
                interpreter.close()
                os._exit(0 if same else 1)
            print(os.wait()[1], np.array_equal(interpreter.run(x)[0], expected))
        """,
    )
    assert done.stdout == "0 True\n" * 3


def test_ctrl_c_stops_an_endless_invoke_that_has_released_the_gil(program):
    done = program(
        models.countdown(),
        """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        interpreter = fastlite.Interpreter("model.tflite")
        interpreter.allocate_tensors()
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        try:
            interpreter.run(np.float32("inf"))
        except KeyboardInterrupt:
            print("stopped", interpreter.run(np.float32(3))[0])
        """,
    )
    assert done.stdout == "stopped 0.0\n"


def test_ctrl_c_stops_a_wait_for_another_thread_and_python_exits_cleanly(program):
    done = program(
        models.countdown(),
        """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        interpreter = fastlite.Interpreter("model.tflite")
        threading.Thread(target=interpreter.run, args=[np.float32("inf")], daemon=True).start()
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        try:
            while True:
                interpreter.get_input_details()
        except KeyboardInterrupt:
            print("stopped")
        """,
    )
    assert (done.stdout, done.stderr) == ("stopped\n", "")


def test_it_prints_nothing_and_imports_little(program):
    done = program(
        models.mlp(),
        """
        fastlite.Interpreter("model.tflite").run(np.ones((1, 4), np.float32))
        loaded = {name for name in sys.modules if name.startswith("fastlite.")}
        assert loaded == {"fastlite._core", "fastlite.delegates", "fastlite.external", "fastlite.interpreter"}, loaded
        assert not {"rich", "flatbuffers"} & sys.modules.keys()
        """,
    )
    assert (done.stdout, done.stderr) == ("", "")


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_models_that_run_in_turn_share_workers_until_the_last_is_closed(python, tmp_path):
    (tmp_path / "model.tflite").write_bytes(models.wide())
    done = python(f"""
        import os, time, numpy as np, fastlite
        def threads():
            time.sleep(0.05)  # a joined thread stays listed for a moment
            return len(os.listdir("/proc/self/task"))
        before = threads()
        interpreters = [fastlite.Interpreter("model.tflite", num_threads=3) for _ in range(3)]
        while interpreters:
            for interpreter in interpreters:
                interpreter.run(np.ones((64, {models.WIDTH}), np.float32))
            interpreters.pop().close()
            print(threads() - before)
    """)
    assert done.stdout.split() == ["2", "2", "0"]
