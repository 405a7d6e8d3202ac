"""What `importlib.metadata` says of a stand-in. Some programs ask it before they import, and install what it lacks."""

from __future__ import annotations

import os
from importlib.metadata import Distribution
from pathlib import Path


class StandInDistribution(Distribution):
    def __init__(self, package: str, version: str) -> None:
        self._fields = {
            "Metadata-Version": "2.1",
            "Name": package.replace("_", "-"),
            "Version": version,
            "Summary": "fastlite's stand-in",
        }

    def read_text(self, filename: str) -> str | None:
        return "".join(f"{key}: {value}\n" for key, value in self._fields.items()) if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parent / path
