"""fastlite-bench's command line."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from fastlite.tools.backends import BACKENDS, LITERT
from fastlite.tools.bench import benchmark_model
from fastlite.tools.bench.run import Settings
from fastlite.tools.bench.timing import Limits
from fastlite.tools.console import Parser, number
from fastlite.tools.inputs import add_input_arguments, input_spec

PROGRAM = "fastlite-bench"
_DEFAULTS = Settings()


def _thread_counts(text: str) -> list[int]:
    # benchmark_model runs on one thread for these two.
    counts = ["1"] if text in ("-1", "0") else text.split(",")
    if not all(count.isdecimal() and int(count) > 0 for count in counts):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of thread counts such as 1,2,4")
    return list(dict.fromkeys(map(int, counts)))


def _add_timing(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("timing", "The second name of each option is benchmark_model's.")
    timing, warmup = _DEFAULTS.timing, _DEFAULTS.warmup
    for names, default, meaning in (
        (("--runs", "--num_runs"), timing.runs, "make at least this many calls"),
        (("--seconds", "--min_secs"), timing.seconds, "and call for at least this long"),
        (("--max-seconds", "--max_secs"), timing.max_seconds, "but no longer than this"),
        (("--warmup-runs", "--warmup_runs"), warmup.runs, "as --runs, for the warm-up"),
        (("--warmup-seconds", "--warmup_min_secs"), warmup.seconds, "as --seconds, for the warm-up"),
        (("--delay", "--run_delay"), timing.delay_seconds, "sleep before each call"),
        (
            ("--frequency", "--run_frequency"),
            timing.calls_per_second,
            "pace the calls, as a camera does; 0 is no limit",
        ),
    ):
        kind, metavar = (int, "N") if isinstance(default, int) else (number, "X")
        group.add_argument(*names, type=kind, default=default, metavar=metavar, help=f"{meaning} ({default:g})")


def _add_reports(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reports")
    group.add_argument("--profile", action="store_true", help="time each operator, inside delegates too")
    group.add_argument("--all", action="store_true", help="list every step of the profile, in order")
    group.add_argument("--json", action="store_true", help="print the report as JSON")
    group.add_argument("--html", type=Path, metavar="FILE", help="write a self-contained page, with the profile")
    group.add_argument("--trace", type=Path, metavar="FILE", help="write the profile as a Chrome trace, for Perfetto")
    group.add_argument("--baseline", type=Path, metavar="FILE", help="fail if slower than this output of --json")
    group.add_argument("--tolerance", type=number, default=10, metavar="PERCENT", help="for --baseline (10)")


def make_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog=PROGRAM,
        usage="%(prog)s [MODEL ...] [options]",
        description="Times .tflite models. A call sets the inputs, invokes, and gets the outputs, as a program does.",
        epilog="Example: fastlite-bench model.tflite --threads 1,4 --compare litert --html report.html",
        allow_abbrev=False,
    )
    parser.add_argument("models", nargs="*", type=Path, metavar="MODEL", help="without one, a generated MobileNetV2")
    parser.add_argument(
        "--threads", "--num_threads", type=_thread_counts, default=[1], metavar="N,...", help="thread counts to try (1)"
    )
    backends = "; ".join(f"{name}: {meaning}" for name, meaning in BACKENDS.items())
    parser.add_argument("--backend", metavar="NAME,...", help=f"back ends to try. {backends}")
    parser.add_argument("--compare", choices=[LITERT], help="also run LiteRT, and compare speed and answers")
    add_input_arguments(parser)
    _add_timing(parser)
    _add_reports(parser)
    benchmark_model.add_arguments(parser)
    return parser


def read_settings(arguments: argparse.Namespace) -> Settings:
    if arguments.use_xnnpack is False and arguments.backend:
        raise ValueError("--use_xnnpack=false means --backend builtin: give only one of them")
    backends = (arguments.backend or ("builtin" if arguments.use_xnnpack is False else "default")).split(",")
    inputs = input_spec(arguments)
    return Settings(
        backends=list(dict.fromkeys([*backends, arguments.compare] if arguments.compare else backends)),
        threads=arguments.threads,
        inputs=replace(inputs, choices=[*benchmark_model.input_choices(arguments), *inputs.choices]),
        warmup=Limits(arguments.warmup_runs, arguments.warmup_seconds, arguments.max_seconds),
        timing=Limits(arguments.runs, arguments.seconds, arguments.max_seconds, arguments.delay, arguments.frequency),
        profile=bool(arguments.profile or arguments.enable_op_profiling or arguments.html or arguments.trace),
        delegate=benchmark_model.external_delegate(arguments),
        allow_fp16=bool(arguments.allow_fp16),
        generates=not arguments.graph,
    )
