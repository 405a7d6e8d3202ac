"""The import hook."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from importlib.metadata import Distribution, DistributionFinder

# With the version whose interface a stand-in offers.
PACKAGES = {"ai_edge_litert": "2.4.1", "tensorflow": "2.20.0", "tflite_runtime": "2.14.0"}

_LITERT_MODULES = (
    "compiled_model",
    "cpu_kernel_mode",
    "cpu_options",
    "environment",
    "gpu_options",
    "hardware_accelerator",
    "intel_openvino_options",
    "interpreter",
    "options",
    "pywrap_genai_ops",
    "qualcomm_options",
    "tensor_buffer",
)
# The modules that run models, and where fastlite has their names.
_SOURCES = {
    **{f"ai_edge_litert.{module}": f"fastlite.{module}" for module in _LITERT_MODULES},
    "tflite_runtime.interpreter": "fastlite.interpreter",
    "tensorflow.lite.python.interpreter": "fastlite.interpreter",
    **{
        f"tensorflow{api}.{module}": f"fastlite.{module}"
        for api in ("", ".compat.v1", ".compat.v2")
        for module in ("lite", "lite.experimental")
    },
}
_MODULES = {name.rsplit(".", depth)[0] for name in _SOURCES for depth in range(name.count(".") + 1)}


class Finder:
    """Goes first in `sys.meta_path`."""

    def __init__(self) -> None:
        self.stand_ins: set[str] = set()
        self._loading = 0

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _MODULES:
            return None
        package = name.partition(".")[0]
        # These modules hold nothing that fastlite lacks, so their native libraries need not load at all.
        if name in _SOURCES and package != "tensorflow":
            return _stand_in(name)
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        real = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if real is None:
            wanted = package in self.stand_ins if name == package else _is_stand_in(name.rpartition(".")[0])
            return _stand_in(name) if wanted else None
        if package == "tensorflow" and real.loader is not None:
            real.loader = _PatchingLoader(real, self)  # type: ignore[assignment]
        return real

    def find_distributions(self, context: DistributionFinder.Context) -> Iterator[Distribution]:
        """Answers only to a name, so that package managers do not list a stand-in as installed."""
        package = (context.name or "").lower().replace("-", "_").replace(".", "_")
        if package in PACKAGES and (spec := self.find_spec(package, None)) and spec.origin == "fastlite":
            from fastlite.redirect.distribution import StandInDistribution

            yield StandInDistribution(package, _version(package))

    def execute(self, loader: Any, module: ModuleType) -> None:
        # TensorFlow is patched only once it has loaded, so that its converter keeps its own interpreter.
        self._loading += 1
        try:
            loader.exec_module(module)
        finally:
            self._loading -= 1
        if not self._loading:
            self.patch_imported()

    def patch_imported(self) -> None:
        """Replaces the interpreter in the real modules that are already loaded."""
        for name, source in _SOURCES.items():
            package, *attributes = name.split(".")
            if _is_stand_in(package) or _is_stand_in(name):
                continue
            # `tf.lite` is not always the module that `import tensorflow.lite` finds.
            reached = sys.modules.get(package)
            for attribute in attributes:
                reached = getattr(reached, attribute, None)
            for module in filter(None, (reached, sys.modules.get(name))):
                if source.startswith("fastlite.lite"):
                    replaced = _names("fastlite.interpreter")
                    vars(module).update({key: value for key, value in _names(source).items() if key in replaced})
                elif type(module) is ModuleType:
                    _overlay(module, _names(source))


def _overlay(module: ModuleType, names: dict[str, Any]) -> None:
    """Changes a module's attributes but not its globals, which the real classes go on using for those who hold them."""

    def attribute(name: str) -> property:
        return property(lambda _: names[name], lambda _, value: names.update({name: value}))

    module.__class__ = type("module", (ModuleType,), {name: attribute(name) for name in names})


class _PatchingLoader:
    def __init__(self, spec: ModuleSpec, finder: Finder) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._finder = finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        # Readers of a package's files choose by its loader's type.
        module.__loader__ = self._spec.loader = self._loader
        self._finder.execute(self._loader, module)


class _StandInLoader:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__

        def child(attribute: str) -> ModuleType:
            if f"{name}.{attribute}" in _MODULES:
                return importlib.import_module(f"{name}.{attribute}")
            raise AttributeError(f"{name} has no {attribute!r}: it is fastlite's stand-in, which only runs models")

        vars(module)["__getattr__"] = child
        if name in PACKAGES:
            vars(module)["__version__"] = _version(name)
        if name in _SOURCES:
            vars(module).update(_names(_SOURCES[name]))


def _version(package: str) -> str:
    return f"{PACKAGES[package]}+fastlite"


def _stand_in(name: str) -> ModuleSpec:
    is_package = any(module.startswith(f"{name}.") for module in _MODULES)
    return ModuleSpec(name, _StandInLoader(), origin="fastlite", is_package=is_package)  # type: ignore[arg-type]


def _is_stand_in(name: str) -> bool:
    return isinstance(getattr(sys.modules.get(name), "__loader__", None), _StandInLoader)


def _names(source: str) -> dict[str, Any]:
    ours = importlib.import_module(source)
    return {name: value for name in ours.__all__ if not isinstance(value := getattr(ours, name), ModuleType)}
