"""Runs a Python program with fastlite in place of LiteRT, tflite-runtime or tf.lite."""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
from typing import NoReturn

from fastlite.redirect import PACKAGES, child_environment


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--as PACKAGE] [--precision PRECISION] (script | -m module) [arguments ...]"
    parser.add_argument(
        "--as",
        dest="names",
        action="append",
        default=[],
        choices=list(PACKAGES),
        help="stand in for this package if it is not installed; only tensorflow needs asking for",
    )
    parser.add_argument(
        "--precision",
        choices=["float32", "bf16", "fp16"],
        help="of float convolutions and matrix products, on processors that have it (default: float32)",
    )
    parser.add_argument("-m", dest="module", action="store_true", help="the program is a module, as for python -m")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the script or module, and its arguments")


def main(arguments: argparse.Namespace) -> NoReturn:
    """Becomes a new Python, so that the program's path, signals and exit status are what they would be without us."""
    if not arguments.program:
        raise ValueError("Name a script to run, or a module after -m")
    command = [sys.executable, *["-m"] * arguments.module, *arguments.program]
    environment = {**os.environ, **child_environment(arguments.names)}
    if arguments.precision:
        environment["FASTLITE_PRECISION"] = arguments.precision
    if sys.platform == "win32":
        # A process cannot be replaced there, so this one waits. Ctrl-C reaches both, and the program decides.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call(command, env=environment))
    os.execve(sys.executable, command, environment)
