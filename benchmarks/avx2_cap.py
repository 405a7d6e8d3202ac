"""Holds fastlite and LiteRT to AVX2 in this process, as most laptops and small PCs are."""

from __future__ import annotations

import ctypes
import importlib
import os
import subprocess
from pathlib import Path

from fastlite import _core

# LiteRT has no such setting. It chooses kernels from the cpuinfo library's flags, which are a structure of bools.
LIBRARY = "libpywrap_litert_common.so"
FLAGS, INITIALIZE = "cpuinfo_isa", "cpuinfo_initialize"
KNOWN_OFFSETS = {
    "sse4a": 20,
    "avx": 22,
    "avx_vnni": 23,
    "fma": 24,
    "xop": 26,
    "avx2": 28,
    "avx512f": 29,
    "avx512er": 31,
}
"""By the names in /proc/cpuinfo."""
BEYOND_AVX2 = [KNOWN_OFFSETS["avx_vnni"], *range(KNOWN_OFFSETS["avx512f"], 56)]
"""AVX-VNNI, and from AVX-512 through AVX10 and AMX to the later VNNI extensions."""


def _litert_symbols() -> dict[str, int]:
    """Their addresses. They are not exported, so `nm` reads them from the file."""
    importlib.import_module("ai_edge_litert.interpreter")
    mappings = [line.split(maxsplit=5) for line in Path("/proc/self/maps").read_text().splitlines() if LIBRARY in line]
    if not mappings:
        raise RuntimeError(f"This LiteRT has no {LIBRARY}")
    base = int(mappings[0][0].split("-")[0], 16)
    rows = map(str.split, subprocess.check_output(["nm", "--defined-only", mappings[0][5]], text=True).splitlines())
    symbols = {row[-1]: base + int(row[0], 16) for row in rows if row[-1] in (FLAGS, INITIALIZE)}
    if len(symbols) != 2:
        raise RuntimeError(f"{LIBRARY} does not list {FLAGS} and {INITIALIZE}")
    return symbols


def hold_to_avx2() -> None:
    """Call it before either engine loads a model."""
    os.environ["FASTLITE_MAX_ISA"] = "avx2"
    if "avx2" not in _core.available_isas() or _core.isa() != "avx2":
        raise RuntimeError("fastlite cannot be held to AVX2: the processor lacks it, or a model has been loaded")
    symbols = _litert_symbols()
    ctypes.CFUNCTYPE(ctypes.c_bool)(symbols[INITIALIZE])()
    flags = (ctypes.c_bool * (max(BEYOND_AVX2) + 1)).from_address(symbols[FLAGS])
    features = set(Path("/proc/cpuinfo").read_text().split())
    if any(flags[offset] != (name in features) for name, offset in KNOWN_OFFSETS.items()):
        raise RuntimeError("This LiteRT lays out its processor flags in an unknown way")
    for offset in BEYOND_AVX2:
        flags[offset] = False
