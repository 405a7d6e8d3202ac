"""The `fastlite` command."""

from __future__ import annotations

from collections.abc import Sequence

from fastlite.tools.console import Parser, run_command

from fastlite.tools import run

# Each module has a docstring, `add_arguments(parser)` and `main(arguments)`.
COMMANDS = {"run": run}


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="fastlite", description="Tools for .tflite models.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    arguments = parser.parse_args(argv)
    return run_command(f"fastlite {arguments.command}", lambda: COMMANDS[arguments.command].main(arguments))
