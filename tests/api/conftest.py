import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def python(tmp_path):
    """Runs a program in a new process, in the test's folder. With no arguments, Python runs it as a script."""

    def run(source, *arguments, check=True):
        (tmp_path / "program.py").write_text(textwrap.dedent(source))
        command = [sys.executable, *(arguments or ["program.py"])]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0 or not check, done.stderr
        return done

    return run
