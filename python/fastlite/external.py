"""Delegate libraries built for TensorFlow Lite's external delegate interface."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from fastlite import _core
from fastlite.delegates import BaseDelegate

if TYPE_CHECKING:
    from collections.abc import Mapping

_ENTRY_POINTS = ("tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate")


class _NotADelegateError(ValueError, AttributeError):
    """LiteRT raises AttributeError for this, but programs catch ValueError."""


class Delegate(BaseDelegate):
    """The delegate that a library makes. `load_delegate` describes the arguments and the errors."""

    def __init__(self, library: str | os.PathLike[str], options: Mapping[Any, Any] | None = None) -> None:
        import ctypes
        from pathlib import PurePath

        self._path = os.fsdecode(library)
        self._options = {str(key): str(value) for key, value in (options or {}).items()}
        failure = f"Failed to load delegate from {self._path}\n"
        if any("\0" in key + value for key, value in self._options.items()):
            raise ValueError(f"{failure}Its options cannot hold a null character")
        # ctypes never unloads it, so its threads and exit handlers keep their code.
        self._library = ctypes.CDLL(self._path)
        if missing := [name for name in _ENTRY_POINTS if not hasattr(self._library, name)]:
            raise _NotADelegateError(f"{failure}It is not a delegate library: it lacks {' and '.join(missing)}")
        create, destroy = (ctypes.cast(self._library[name], ctypes.c_void_p).value or 0 for name in _ENTRY_POINTS)
        name = PurePath(self._path).name.encode(errors="replace").decode()
        try:
            super().__init__(_core.external_delegate(name, create, destroy, self._options))
        except ValueError as refusal:
            raise ValueError(f"{failure}{refusal}") from None

    def __reduce__(self) -> tuple[type[Delegate], tuple[str, dict[str, str]]]:
        return type(self), (self._path, self._options)


def load_delegate(library: str | os.PathLike[str], options: Mapping[Any, Any] | None = None) -> Delegate:
    """Loads a delegate library, for `Interpreter(experimental_delegates=[...])`.

    Args:
        library: A path, or a name that the dynamic linker finds, such as "libedgetpu.so.1".
        options: The library's own options. Keys and values are passed as strings.

    Raises:
        OSError: The library, or one that it needs, cannot be loaded.
        ValueError: It is not a delegate library, or it refuses, as when its device is absent.
    """
    return Delegate(library, options)
