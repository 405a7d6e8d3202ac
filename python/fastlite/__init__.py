"""A faster drop-in replacement for `tf.lite.Interpreter`."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from fastlite._core import ResizeError
from fastlite.delegates import BaseDelegate, FusedDelegate, XNNPackDelegate
from fastlite.external import Delegate, load_delegate
from fastlite.interpreter import Interpreter, InterpreterWithCustomOps, OpResolverType, SignatureRunner

__version__ = "0.1.0"
__all__ = [
    "BaseDelegate",
    "CustomOp",
    "Delegate",
    "FusedDelegate",
    "Interpreter",
    "InterpreterWithCustomOps",
    "OpResolverType",
    "PythonDelegate",
    "ResizeError",
    "SignatureRunner",
    "XNNPackDelegate",
    "debug",
    "install",
    "lite",
    "load_delegate",
    "tools",
]

if TYPE_CHECKING:
    from fastlite import debug, lite, tools
    from fastlite.plugins import CustomOp, PythonDelegate
    from fastlite.redirect import install
else:

    def __getattr__(name: str) -> Any:
        """Loads on first use what running a model does not need."""
        if name in ("debug", "lite", "tools"):
            return importlib.import_module(f"fastlite.{name}")
        if name in ("CustomOp", "PythonDelegate"):
            return getattr(importlib.import_module("fastlite.plugins"), name)
        if name == "install":
            return importlib.import_module("fastlite.redirect").install
        raise AttributeError(f"module 'fastlite' has no attribute {name!r}")
