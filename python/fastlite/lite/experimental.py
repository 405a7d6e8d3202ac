"""The interpreter's part of `tf.lite.experimental`."""

import os

from fastlite.external import load_delegate
from fastlite.interpreter import OpResolverType

__all__ = ["Analyzer", "OpResolverType", "load_delegate"]


class Analyzer:
    @staticmethod
    def analyze(
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        gpu_compatibility: bool = False,
        **ignored: object,
    ) -> None:
        """Prints what `fastlite inspect --all` does. There is no GPU delegate to check compatibility with."""
        from fastlite.tools.summary import inspect, print_summary

        if not (model := model_path or (model_content and bytes(model_content))):
            raise ValueError("Give either model_path or model_content")
        print_summary(inspect(model), everything=True)
        if gpu_compatibility:
            print("\nGPU compatibility was not checked: fastlite runs on the CPU.")
