"""LiteRT's record of where an accelerator's libraries are. fastlite loads none, so it only keeps the paths."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path

__all__ = ["Environment", "EnvironmentOptions", "LogSeverity"]


class LogSeverity(IntEnum):
    DEBUG = -1
    VERBOSE = 0
    INFO = 1
    WARNING = 2
    ERROR = 3
    SILENT = 4


@dataclass(frozen=True)
class EnvironmentOptions:
    """None has any effect."""

    runtime_path: str | None = None
    compiler_plugin_path: str = ""
    dispatch_library_path: str = ""
    compiler_cache_dir: str = ""
    min_logger_severity: LogSeverity | None = None


class Environment:
    """Any number of models may share one. Get it from `create`."""

    def __init__(self, capsule: object, options: EnvironmentOptions) -> None:
        self._capsule = capsule
        self._options = options

    @classmethod
    def create(
        cls,
        options: EnvironmentOptions | str | None = None,
        *,
        runtime_path: str | None = None,
        compiler_plugin_path: str = "",
        dispatch_library_path: str = "",
        compiler_cache_dir: str = "",
        min_logger_severity: LogSeverity | None = None,
    ) -> Environment:
        """Takes the options as one object or one by one. A string in place of the object is `runtime_path`."""
        if isinstance(options, str):
            if runtime_path is not None:
                raise ValueError("Got runtime_path both by position and by name")
            options, runtime_path = None, options
        paths = EnvironmentOptions(
            runtime_path, compiler_plugin_path, dispatch_library_path, compiler_cache_dir, min_logger_severity
        )
        if options is not None and paths != EnvironmentOptions():
            raise ValueError("Got both options and separate paths; put the paths in the options")
        paths = options or paths
        return cls(object(), replace(paths, runtime_path=paths.runtime_path or str(Path(__file__).parent)))

    @property
    def options(self) -> EnvironmentOptions:
        return self._options

    @property
    def capsule(self) -> object:
        """A token, for as long as the environment is open."""
        if self._capsule is None:
            raise ValueError("The environment is closed")
        return self._capsule

    def close(self) -> None:
        """Models that were made with it go on working."""
        self._capsule = None

    def __enter__(self) -> Environment:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
