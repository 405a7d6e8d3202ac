"""The commands, and the functions behind them. Each is loaded when it is first used."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["benchmark", "compare", "dump", "export_onnx", "inspect"]

_MODULES = {
    "benchmark": "bench",
    "compare": "comparison",
    "dump": "listing",
    "export_onnx": "export",
    "inspect": "summary",
}

if TYPE_CHECKING:
    from fastlite.tools.bench import benchmark
    from fastlite.tools.comparison import compare
    from fastlite.tools.export import export_onnx
    from fastlite.tools.listing import dump
    from fastlite.tools.summary import inspect
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'fastlite.tools' has no attribute {name!r}")
        return getattr(importlib.import_module(f"fastlite.tools.{_MODULES[name]}"), name)
