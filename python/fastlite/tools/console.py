"""How the commands print, and how they report a user's mistake."""

from __future__ import annotations

import argparse
import io
import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from fastlite._text import escape, shorten

__all__ = [
    "Parser",
    "Table",
    "check_output",
    "escape",
    "number",
    "print_facts",
    "print_heading",
    "print_json",
    "print_table",
    "run_command",
    "size",
]

T = TypeVar("T")
_COLUMN_GAP = 2
_SHORTEST_NAME = 8


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {escape(message)} (see --help)\n")


def number(text: str) -> float:
    """An option's type. argparse quotes its name."""
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def check_output(path: Path, models: Iterable[Path]) -> None:
    """Refuses, before the work starts, a file that cannot be written or is a model, as in `--html model.tflite`."""
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {path.parent}")
    if path.is_dir():
        raise ValueError(f"Cannot write {path}: it is a folder")
    if path.exists() and (path.suffix == ".tflite" or any(map(path.samefile, models))):
        raise ValueError(f"Writing {path} would overwrite a model; name another file")


def run_command(name: str, command: Callable[[], int]) -> int:
    """The command's status. A failure that a user can cause is one line on stderr."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal's encoding lacks
    try:
        status = command()
        sys.stdout.flush()
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (EOFError, MemoryError, OSError, OverflowError, RuntimeError, ValueError) as error:
        print(f"{name}: {escape(' '.join(str(error).split()) or type(error).__name__)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status


@dataclass(frozen=True)
class Table:
    columns: list[str]
    numeric: set[str]
    rows: list[list[str]]
    ends_in_name: bool = False
    """The last column has tensors' names, which run to hundreds of characters. A terminal shows the end that fits."""

    @staticmethod
    def of(
        items: Iterable[T],
        columns: Mapping[str, Callable[[T], str]],
        text_columns: set[str],
        *,
        ends_in_name: bool = False,
    ) -> Table:
        """A row for each item. The columns that are not text are aligned as numbers."""
        rows = [[cell(item) for cell in columns.values()] for item in items]
        return Table(list(columns), columns.keys() - text_columns, rows, ends_in_name)


def size(count: int) -> str:
    return f"{count / 2**20:,.1f} MiB" if count >= 2**20 else f"{count / 2**10:,.1f} KiB"


def _text(text: str, style: str = "") -> Text:
    """Shown as it is: neither markup nor a terminal's control codes."""
    return Text(escape(text), style)


def _print_plain(rows: Iterable[Iterable[str]], numeric: list[bool]) -> None:
    """For a pipe: one line for each row, however long."""
    lines = [[escape(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, numeric, strict=True)
        print("  ".join(cell.rjust(width) if right else cell.ljust(width) for cell, width, right in cells).rstrip())


def print_heading(text: str) -> None:
    print()
    Console().print(_text(text, "bold"), soft_wrap=True)


def print_table(table: Table) -> None:
    numeric = [column in table.numeric for column in table.columns]
    if not sys.stdout.isatty():
        _print_plain([table.columns, *table.rows], numeric)
        return
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    for column, right in zip(table.columns, numeric, strict=True):
        drawn.add_column(_text(column), justify="right" if right else "left", overflow="fold")
    console = Console()
    *widths, _ = (max(map(len, column)) + _COLUMN_GAP for column in zip(table.columns, *table.rows, strict=True))
    room = max(console.width - sum(widths), _SHORTEST_NAME)
    for *cells, last in table.rows:
        drawn.add_row(*map(_text, cells), _text(shorten(escape(last), room) if table.ends_in_name else last))
    console.print(drawn)


def print_facts(facts: Iterable[tuple[str, str]]) -> None:
    if not sys.stdout.isatty():
        _print_plain(facts, [False, False])
        return
    grid = rich.table.Table.grid(rich.table.Column(no_wrap=True), rich.table.Column(overflow="fold"), padding=(0, 2))
    for term, text in facts:
        grid.add_row(_text(term, "dim"), _text(text))
    Console().print(grid)


def _json_value(value: Any) -> Any:
    """What JSON has no form for becomes a string: bytes, complex numbers, "inf" and "nan"."""
    if isinstance(value, dict):
        return {key: _json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    if isinstance(value, bytes | memoryview):
        return bytes(value).decode(errors="backslashreplace")
    return (
        str(value) if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)) else value
    )


def print_json(value: Any) -> None:
    print(json.dumps(_json_value(value), indent=2))
