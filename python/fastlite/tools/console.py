"""How the commands print, and how they report a user's mistake."""

from __future__ import annotations

import argparse
import io
import json
import math
import os
import sys
import textwrap
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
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
    "grouped",
    "number",
    "print_facts",
    "print_heading",
    "print_json",
    "print_sections",
    "print_table",
    "ranges",
    "run_command",
    "size",
]

T = TypeVar("T")
_COLUMN_GAP = 2
_SHORTEST_TEXT = 8
_WIDEST = 160
_PAGE_LINES = 100
_MOST_ROWS = 20
_LINES_AROUND_TABLE = 5  # a gap, the title, the header, its rule, and the count of rows left out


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
    names: Collection[str] = ()
    """The columns of tensors' names. Those run to hundreds of characters and differ at the end, so the end is shown."""

    @staticmethod
    def of(
        items: Iterable[T],
        columns: Mapping[str, Callable[[T], str]],
        text_columns: set[str],
        *,
        names: Collection[str] = (),
    ) -> Table:
        """A row for each item. The columns that are not text are aligned as numbers."""
        rows = [[cell(item) for cell in columns.values()] for item in items]
        return Table(list(columns), columns.keys() - text_columns, rows, names)


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """The items that share a key, in the order of each key's first."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def ranges(indices: Iterable[int]) -> str:
    """[1, 2, 3, 7] is "1-3,7"."""
    spans = grouped(enumerate(sorted(set(indices))), lambda pair: pair[1] - pair[0])
    return ",".join(f"{span[0][1]}-{span[-1][1]}" if len(span) > 1 else str(span[0][1]) for span in spans)


def size(count: int) -> str:
    return f"{count / 2**20:,.1f} MiB" if count >= 2**20 else f"{count / 2**10:,.1f} KiB"


def _text(text: str, style: str = "") -> Text:
    """Shown as it is: neither markup nor a terminal's control codes."""
    return Text(escape(text), style)


def _width() -> int:
    return min(Console().width, _WIDEST) if sys.stdout.isatty() else _WIDEST


def _fitted(table: Table, width: int) -> list[list[str]]:
    """The rows, with the widest columns of text cut so that each row takes one line."""
    rows = [[escape(cell) for cell in row] for row in table.rows]
    widths = [max(map(len, column)) for column in zip(table.columns, *rows, strict=True)]
    texts = [i for i, column in enumerate(table.columns) if column not in table.numeric]
    for _ in range(sum(widths) + _COLUMN_GAP * (len(widths) - 1) - width if texts else 0):
        widest = max(texts, key=widths.__getitem__)
        widths[widest] = max(widths[widest] - 1, min(widths[widest], _SHORTEST_TEXT))

    def cut(cell: str, column: str, room: int) -> str:
        if column in table.names:
            return shorten(cell, room)
        return cell if len(cell) <= room else cell[: room - 3] + "..."

    return [list(map(cut, row, table.columns, widths)) for row in rows]


def print_heading(text: str) -> None:
    print()
    Console().print(_text(text, "bold"), soft_wrap=True)


def print_table(table: Table, *, whole: bool = False) -> None:
    """With `whole`, a pipe gets every cell uncut."""
    numeric = [column in table.numeric for column in table.columns]
    if sys.stdout.isatty():
        drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
        for column, right in zip(table.columns, numeric, strict=True):
            drawn.add_column(_text(column), justify="right" if right else "left", overflow="fold")
        for row in _fitted(table, _width()):
            drawn.add_row(*map(_text, row))
        Console().print(drawn)
        return
    lines = [table.columns, *_fitted(table, sys.maxsize if whole else _width())]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, numeric, strict=True)
        print("  ".join(cell.rjust(width) if right else cell.ljust(width) for cell, width, right in cells).rstrip())


def print_sections(sections: Mapping[str, Table], *, everything: bool, lines_used: int = 0) -> None:
    """Tables under their titles. Unless `everything`, each shows its first rows, so that all fit on one page."""
    sections = {title: table for title, table in sections.items() if table.rows}
    room = _PAGE_LINES - lines_used - _LINES_AROUND_TABLE * len(sections)
    most = _MOST_ROWS
    while most > 1 and sum(min(len(table.rows), most) for table in sections.values()) > room:
        most -= 1
    for title, table in sections.items():
        shown = table.rows if everything else table.rows[:most]
        print_heading(title)
        print_table(replace(table, rows=shown), whole=everything)
        if left := len(table.rows) - len(shown):
            print(f"... and {left:,} more; --all lists them")


def print_facts(facts: Iterable[tuple[str, str]]) -> int:
    """Returns how many lines that took."""
    facts = list(facts)
    margin = max((len(term) for term, _ in facts), default=0) + _COLUMN_GAP
    console, count = Console(), 0
    for term, text in facts:
        for i, line in enumerate(textwrap.wrap(escape(text), max(_width() - margin, _SHORTEST_TEXT))):
            console.print(Text.assemble((("" if i else term).ljust(margin), "dim"), line), soft_wrap=True)
            count += 1
    return count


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
