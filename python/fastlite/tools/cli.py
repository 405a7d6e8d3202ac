"""The `fastlite` command."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence

import fastlite
from fastlite.tools.console import Parser, run_command

# Each module has a docstring, `add_arguments(parser)` and `main(arguments)`.
COMMANDS = {"run": "run", "inspect": "summary", "dump": "listing", "compare": "comparison", "onnx": "export"}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if argv and argv[0] == "bench":
        from fastlite.tools import bench

        return bench.main(argv[1:])
    parser = Parser(prog="fastlite", description="Tools for .tflite models.")
    parser.add_argument("--version", action="version", version=f"fastlite {fastlite.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("bench", help="Times models. It is the same command as fastlite-bench.")
    # Only the help needs them all.
    for name in argv[:1] if argv and argv[0] in COMMANDS else COMMANDS:
        module = importlib.import_module(f"fastlite.tools.{COMMANDS[name]}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(main=module.main)
    arguments = parser.parse_args(argv)
    return run_command(f"fastlite {arguments.command}", lambda: arguments.main(arguments))
