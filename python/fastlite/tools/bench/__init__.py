"""Times models: `benchmark` is the function, and `main` the command fastlite-bench."""

from fastlite.tools.bench.case import ExternalDelegate
from fastlite.tools.bench.command import main
from fastlite.tools.bench.page import html_page
from fastlite.tools.bench.results import Report, Result
from fastlite.tools.bench.run import Observer, Settings, benchmark
from fastlite.tools.bench.timing import Limits
from fastlite.tools.bench.trace import chrome_trace

__all__ = [
    "ExternalDelegate",
    "Limits",
    "Observer",
    "Report",
    "Result",
    "Settings",
    "benchmark",
    "chrome_trace",
    "html_page",
    "main",
]
