"""fastlite-bench itself: from the command line to the terminal and the files."""

from __future__ import annotations

import argparse
import csv
import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from fastlite import Interpreter
from fastlite.debug import print_interpreter_state
from fastlite.tools.bench import tables
from fastlite.tools.bench.arguments import PROGRAM, make_parser, read_settings
from fastlite.tools.bench.baseline import read_baseline, regressions
from fastlite.tools.bench.benchmark_model import script_lines, unmet_flags
from fastlite.tools.bench.page import html_page
from fastlite.tools.bench.results import Report
from fastlite.tools.bench.run import Observer, benchmark, load_only
from fastlite.tools.bench.trace import chrome_trace
from fastlite.tools.console import (
    check_output,
    escape,
    print_facts,
    print_heading,
    print_json,
    print_sections,
    print_table,
    run_command,
)
from fastlite.tools.inputs import Array
from fastlite.tools.placement import BUILTIN, allocated_placements


class _Terminal(Observer):
    """Draws the progress bar, and acts on the flags that look at an interpreter."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        # With --json, standard output holds nothing else.
        self.stream = sys.stderr if arguments.json else sys.stdout
        # Drawn only between rounds: a thread that refreshed it would disturb the timings.
        self.bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            disable=not sys.stderr.isatty() or arguments.print_preinvoke_state or arguments.print_postinvoke_state,
        )
        self._task = self.bar.add_task("Loading", total=1)

    def progress(self, done: float, label: str) -> None:
        self.bar.update(self._task, completed=done, description=escape(label), refresh=True)

    def before_calls(self, interpreter: Interpreter) -> None:
        if self._arguments.print_preinvoke_state:
            print_interpreter_state(interpreter, file=self.stream)

    def after_first_call(self, interpreter: Interpreter, outputs: list[Array]) -> None:
        if self._arguments.require_full_delegation:
            graphs = allocated_placements(interpreter).values()
            if left := [node for graph in graphs for node in graph if node.backend == BUILTIN]:
                first = f"node {left[0].node} ({left[0].operator}): {left[0].reason}"
                raise RuntimeError(f"Full delegation is required, but builtin kernels run {len(left)}, first {first}")
        if self._arguments.output_filepath:
            self._arguments.output_filepath.write_bytes(b"".join(map(_raw_bytes, outputs)))

    def after_calls(self, interpreter: Interpreter) -> None:
        if self._arguments.print_postinvoke_state:
            print_interpreter_state(interpreter, file=self.stream)


def _raw_bytes(values: Array) -> bytes:
    return b"".join(values.flat) if values.dtype.kind in "OS" else values.tobytes()


def _print_report(report: Report, with_profiles: bool, everything: bool) -> None:
    lines = print_facts(tables.device_facts(report.device))
    if len(report.results) == 1:
        print_heading(report.results[0].label)
        lines += 2 + print_facts(tables.result_facts(report.results[0]))
    else:
        for model, results in report.by_model().items():
            for topic, table in zip(("speed", "start"), tables.summary(results), strict=True):
                print_heading(f"{model}: {topic}")
                print_table(table)
                lines += 4 + len(table.rows)
    sections = {}
    for result in report.results if with_profiles else ():
        if profile := result.profile:
            times = map(tables.figure, (profile.total_ms + profile.copying_ms, result.latency_ms.p50))
            title = "Kinds of step in {}: {} ms in all, and {} ms without profiling".format(result.label, *times)
            sections[title] = tables.by_operator(profile)
            sections[f"Steps of {result.label}"] = tables.by_layer(profile, in_order=everything)
    print_sections(sections, everything=everything, lines_used=lines)


def _write_profiles(report: Report, path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as stream:
        for result in report.results:
            if result.profile:
                table = tables.by_layer(result.profile)
                csv.writer(stream).writerows([table.columns, *table.rows])


def _list_signatures(models: Sequence[Path], as_json: bool) -> None:
    found = {str(model): Interpreter(model_path=model).get_signature_list() for model in models}
    if as_json:
        print_json(found)
        return
    for model, signatures in found.items():
        print(escape(f"{model}: {len(signatures)} signature{'s' * (len(signatures) != 1)}"))
        for key, names in signatures.items():
            print(escape(f"  {key}: {', '.join(names['inputs'])} -> {', '.join(names['outputs'])}"))


def _warn(lines: Iterable[str]) -> None:
    sys.stdout.flush()
    for line in lines:
        print(f"{PROGRAM}: {escape(line)}", file=sys.stderr)


def _run(arguments: argparse.Namespace) -> int:
    if arguments.verbose:
        _warn(f"{name}: {value}" for name, value in sorted(vars(arguments).items()))
    models = [*arguments.models, arguments.graph] if arguments.graph else arguments.models
    for flag in ("list_signatures", "dry_run"):
        if vars(arguments)[flag] and not models:
            raise ValueError(f"--{flag} needs a model")
    if arguments.list_signatures:
        _list_signatures(models, arguments.json)
        return 0
    settings = read_settings(arguments)
    baseline = read_baseline(arguments.baseline) if arguments.baseline else None
    profile_file = arguments.op_profiling_output_file or arguments.profiling_output_csv_file
    for path in filter(None, (arguments.html, arguments.trace, arguments.output_filepath, profile_file)):
        check_output(path, models)

    terminal = _Terminal(arguments)
    if arguments.dry_run:
        for milliseconds in load_only(models, settings):
            print(f"Initialized session in {milliseconds:.3f}ms.", file=terminal.stream)
        return 0
    if not models:
        print("No model given: timing a generated MobileNetV2 (float32, seeded random weights).", file=terminal.stream)
    with terminal.bar:
        report = benchmark(models, settings, terminal)

    if arguments.html:
        arguments.html.write_text(html_page(report), encoding="utf-8")
    if arguments.trace:
        arguments.trace.write_text(json.dumps(chrome_trace(report)))
    if profile_file:
        _write_profiles(report, profile_file)
    if arguments.json:
        print_json(report.as_dict())
    else:
        _print_report(report, arguments.profile or arguments.enable_op_profiling, arguments.all)
    for result in report.results if arguments.graph else ():
        print("", *script_lines(result, arguments.report_peak_memory_footprint), sep="\n", file=terminal.stream)

    failures = [] if baseline is None else regressions(report, baseline, arguments.tolerance / 100)
    _warn([*(f"warning: {warning}" for warning in report.warnings), *failures])
    return 1 if failures else 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = make_parser()
    arguments, unknown = parser.parse_known_intermixed_args(argv)
    # benchmark_model has about a hundred flags, which vary by platform, and it only warns of one that it lacks.
    if unknown and not arguments.graph:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    _warn(f"warning: {warning}" for warning in unmet_flags(arguments, unknown))
    return run_command(PROGRAM, lambda: _run(arguments))
