"""What the system tells of the CPU. Only Linux tells more than its name and its number of cores."""

from __future__ import annotations

import os
import platform
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

_CPUS = "sys/devices/system/cpu/cpu[0-9]*"
_HOT_CELSIUS = 80
_PI_THROTTLED_NOW = 0b1111
_VECTOR_FEATURES = (
    *("sse4_2", "avx", "avx2", "fma", "avx_vnni", "avx512f", "avx512_vnni", "avx512_bf16", "amx_int8"),
    *("neon", "vfpv4", "asimd", "asimdhp", "asimddp", "i8mm", "bf16", "sve", "sve2"),
)
# The "CPU part" numbers of Arm's own designs.
_ARM_CORES = {
    0xC07: "Cortex-A7",
    0xD03: "Cortex-A53",
    0xD05: "Cortex-A55",
    0xD07: "Cortex-A57",
    0xD08: "Cortex-A72",
    0xD09: "Cortex-A73",
    0xD0B: "Cortex-A76",
    0xD0C: "Neoverse-N1",
    0xD40: "Neoverse-V1",
    0xD41: "Cortex-A78",
    0xD42: "Cortex-A78AE",
    0xD49: "Neoverse-N2",
    0xD4F: "Neoverse-V2",
    0xD80: "Cortex-A520",
    0xD81: "Cortex-A720",
}


@dataclass(frozen=True)
class Cores:
    count: int
    name: str
    max_mhz: int | None


@dataclass(frozen=True)
class Device:
    """A field is None or empty where the system does not tell."""

    cpu: str
    architecture: str
    instruction_sets: list[str]
    cores: list[Cores]
    usable_cores: int
    governors: list[str]
    celsius: float | None
    throttled: bool
    throttle_events: int


def _read(root: Path, pattern: str) -> list[str]:
    """The contents of the matching files. Some sensors exist but cannot be read."""
    contents = []
    for path in sorted(root.glob(pattern)):
        try:
            contents.append(path.read_text(errors="replace").strip("\0\n "))
        except OSError:
            continue
    return contents


def _core_name(fields: dict[str, str]) -> str:
    if fields.get("CPU implementer") == "0x41" and (name := _ARM_CORES.get(int(fields.get("CPU part", "0"), 16))):
        return name
    return fields.get("model name", platform.machine())


def _processor_name() -> str:
    if sys.platform == "win32":
        import winreg

        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"HARDWARE\DESCRIPTION\System\CentralProcessor\0") as key:
            return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
    if sys.platform == "darwin":
        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    return platform.machine()


def read_device(root: Path = Path("/")) -> Device:
    blocks = "".join(_read(root, "proc/cpuinfo")).split("\n\n")
    tables = [dict(re.findall(r"^([^:\n]+?)\s*:[ \t]*(.*)$", block, re.MULTILINE)) for block in blocks]
    processors = [fields for fields in tables if "processor" in fields]
    kinds: Counter[tuple[str, int | None]] = Counter()
    for fields in processors:
        khz = _read(root, f"sys/devices/system/cpu/cpu{fields['processor']}/cpufreq/cpuinfo_max_freq")
        kinds[_core_name(fields), int(khz[0]) // 1000 if khz else None] += 1
    features = {word for fields in processors for word in fields.get("flags", fields.get("Features", "")).split()}
    board = _read(root, "sys/firmware/devicetree/base/model")
    temperatures = [int(text) / 1000 for text in _read(root, "sys/class/thermal/thermal_zone*/temp") if text]
    firmware = _read(root, "sys/devices/platform/soc*/*firmware/get_throttled")
    return Device(
        cpu=next(iter([*board, *(name for name, _ in kinds)]), _processor_name()),
        architecture=platform.machine(),
        instruction_sets=[feature for feature in _VECTOR_FEATURES if feature in features],
        cores=[Cores(count, name, mhz) for (name, mhz), count in kinds.items()],
        usable_cores=len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1,
        governors=sorted(set(_read(root, f"{_CPUS}/cpufreq/scaling_governor"))),
        celsius=max(temperatures, default=None),
        throttled=any(int(flags, 16) & _PI_THROTTLED_NOW for flags in firmware),
        throttle_events=sum(map(int, _read(root, f"{_CPUS}/thermal_throttle/core_throttle_count"))),
    )


def device_warnings(before: Device, after: Device, most_threads: int) -> list[str]:
    warnings = []
    if after.throttled or after.throttle_events > before.throttle_events:
        warnings.append("The CPU was throttled by heat or a weak power supply")
    elif after.celsius is not None and after.celsius >= _HOT_CELSIUS:
        warnings.append(f"The CPU is at {after.celsius:.0f} °C, and may be throttling")
    if most_threads > after.usable_cores:
        warnings.append(f"{most_threads} threads share {after.usable_cores} usable cores")
    return warnings
