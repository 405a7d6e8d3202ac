"""The ways to run a model that the commands can name."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from os import PathLike
from types import ModuleType
from typing import Any

import fastlite
from fastlite.compiled_model import CompiledModel

LITERT = "litert"
BACKENDS = {
    "default": "the default delegates, as a program gets them",
    "fused": "the fused delegate, then builtin kernels",
    "xnnpack": "the XNNPACK delegate, then builtin kernels",
    "builtin": "no delegate",
    LITERT: "LiteRT with its defaults, if ai-edge-litert is installed",
}
_DELEGATES = {"fused": "FusedDelegate", "xnnpack": "XNNPackDelegate"}


def engine(backend: str) -> ModuleType:
    """The module with the back end's `Interpreter` and `load_delegate`."""
    if backend not in BACKENDS:
        raise ValueError(f"There is no back end {backend!r}; choose from {', '.join(BACKENDS)}")
    if backend != LITERT:
        return fastlite
    try:
        module = importlib.import_module("ai_edge_litert.interpreter")
    except ImportError as error:
        raise ValueError("LiteRT is not installed: pip install ai-edge-litert") from error
    if module.Interpreter is fastlite.Interpreter:
        raise ValueError("LiteRT cannot run here: fastlite.install() or `fastlite run` has put fastlite in its place")
    return module


def open_compiled_model(
    model: str | PathLike[str], backend: str, threads: int, delegates: Sequence[Any] = ()
) -> tuple[fastlite.Interpreter | None, Any]:
    """A CompiledModel, after the interpreter under it if that is fastlite's."""
    if backend != LITERT:
        interpreter = open_interpreter(model, backend, threads, delegates=delegates)
        return interpreter, CompiledModel(interpreter)
    if delegates:
        raise ValueError("LiteRT's CompiledModel takes no external delegate; give --signature to time its Interpreter")
    api = importlib.import_module("ai_edge_litert.compiled_model")
    options = api.Options(
        hardware_accelerators=api.HardwareAccelerator.CPU, cpu_options=api.CpuOptions(num_threads=threads)
    )
    return None, api.CompiledModel.from_file(str(model), options=options)


def open_interpreter(
    model: str | PathLike[str], backend: str, threads: int = 1, *, delegates: Sequence[Any] = (), **arguments: Any
) -> Any:
    """An interpreter, not yet allocated. `delegates` go ahead of the back end's own."""
    module = engine(backend)
    own = [getattr(module, _DELEGATES[backend])()] if backend in _DELEGATES else []
    resolver = "AUTO" if backend in ("default", LITERT) else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    return module.Interpreter(
        model_path=str(model),
        num_threads=threads,
        experimental_delegates=[*delegates, *own],
        experimental_op_resolver_type=module.OpResolverType[resolver],
        **arguments,
    )
