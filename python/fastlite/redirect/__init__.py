"""Makes programs that import LiteRT, tflite-runtime or TensorFlow use fastlite's interpreter."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from types import TracebackType

from fastlite.redirect.finder import PACKAGES, Finder

__all__ = ["PACKAGES", "child_environment", "install"]

# Child processes find these names in the environment, and startup/sitecustomize.py on their path.
NAMES_VARIABLE = "FASTLITE_REDIRECT"
_STARTUP = str(Path(__file__).with_name("startup"))
_DEFAULT_NAMES = ("ai_edge_litert", "tflite_runtime")
_HINT = (
    "fastlite: if the program needs only tf.lite, run it with `fastlite run --as tensorflow`, "
    'or call fastlite.install(names=["tensorflow"]).'
)

_finder = Finder()


def install(names: Iterable[str] = ()) -> None:
    """Redirects imports of the TensorFlow Lite interpreter to fastlite, in this process and those that it starts.

    Where `ai_edge_litert`, `tflite_runtime` or `tensorflow` is installed, only its interpreter and `CompiledModel`
    are replaced. The first two get a stand-in where they are not.

    Args:
        names: More packages that get a stand-in. `["tensorflow"]` is not the default, because it misleads programs
            that check whether TensorFlow is there.
    """
    environment = child_environment(names)
    os.environ.update(environment)
    _finder.stand_ins.update(environment[NAMES_VARIABLE].split(","))
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
        _add_hint()
    _finder.patch_imported()


def child_environment(names: Iterable[str] = ()) -> dict[str, str]:
    """The variables that make a new Python process call `install(names)` as it starts."""
    chosen = {names} if isinstance(names, str) else set(names)
    if unknown := chosen - PACKAGES.keys():
        raise ValueError(f"fastlite cannot stand in for {', '.join(sorted(unknown))}; it can for {', '.join(PACKAGES)}")
    inherited = PACKAGES.keys() & os.environ.get(NAMES_VARIABLE, "").split(",")
    # An empty entry among others is the current folder.
    given = os.environ.get("PYTHONPATH")
    path = [entry for entry in given.split(os.pathsep) if entry != _STARTUP] if given else []
    return {
        NAMES_VARIABLE: ",".join(sorted({*chosen, *inherited, *_DEFAULT_NAMES})),
        "PYTHONPATH": os.pathsep.join([_STARTUP, *path]),
    }


def _add_hint() -> None:
    report = sys.excepthook

    def report_with_hint(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        report(kind, error, traceback)
        causes = (error, error.__cause__, error.__context__)
        if any(isinstance(cause, ModuleNotFoundError) and cause.name == "tensorflow" for cause in causes):
            print(_HINT, file=sys.stderr)

    sys.excepthook = report_with_hint
