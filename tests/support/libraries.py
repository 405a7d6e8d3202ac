"""The delegate libraries in tests/delegates/libraries, and models that are not part of the repository."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

_TESTS = Path(__file__).parents[1]
MODELS = Path(os.environ.get("FASTLITE_TEST_MODELS", _TESTS.parents[1] / "shared" / "models"))


def compile_library(name, folder):
    """Windows loads a library whatever its suffix. FASTLITE_TEST_LIBRARIES has them where no compiler can run."""
    library = folder / f"lib{name}.so"
    if compiled := os.environ.get("FASTLITE_TEST_LIBRARIES"):
        return str(shutil.copy(Path(compiled, f"{name}.dll"), library))
    source = _TESTS / "delegates" / "libraries" / f"{name}.c"
    linked = ["-ldl"] if sys.platform == "linux" else []
    subprocess.run(
        [os.environ.get("CC", "cc"), "-shared", "-fPIC", "-Wall", source, "-o", library, *linked], check=True
    )
    return str(library)


class Log:
    """The file that a library writes."""

    def __init__(self, path):
        self._path = path
        self._taken = 0

    def __str__(self):
        return str(self._path)

    def take(self):
        """The lines written since the last call."""
        lines = self._path.read_text().splitlines()[self._taken :]
        self._taken += len(lines)
        return lines
