"""Forces entries of the kernel tables, and checks that they ran."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

from fastlite import _core


def kernels(family):
    """The names of a table's entries that this processor can run."""
    return [name for name in _core.available_kernels() if name.startswith(f"{family}/")]


@contextlib.contextmanager
def forced(*names):
    """Models planned inside take these kernels wherever they suit, and each must run."""
    _core.force_kernels(names)
    _core.take_kernels_run()
    try:
        yield
    finally:
        _core.force_kernels([])
    ran = _core.take_kernels_run()
    assert set(names) <= set(ran), f"forced {names}, but {ran} ran"


def python_under(isa, script, payload=b""):
    """Runs a script in a process that is limited to an instruction set."""
    paths = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    environment = os.environ | {"FASTLITE_MAX_ISA": isa, "PYTHONPATH": paths}
    return subprocess.run(
        [sys.executable, "-c", script], input=payload, env=environment, capture_output=True, check=False
    )
