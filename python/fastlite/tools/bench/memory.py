"""This process's resident memory, in bytes."""

import sys
from typing import NamedTuple


class Resident(NamedTuple):
    now: int
    peak: int


if sys.platform == "win32":
    import ctypes

    def resident() -> Resident:
        # PROCESS_MEMORY_COUNTERS: two 32-bit fields, the peak, the present size, and six more sizes.
        counters = (ctypes.c_uint64 * 9)()
        this_process = ctypes.c_void_p(-1)
        if not ctypes.windll.kernel32.K32GetProcessMemoryInfo(this_process, counters, ctypes.sizeof(counters)):
            raise ctypes.WinError()
        return Resident(counters[2], counters[1])

elif sys.platform == "darwin":
    import resource

    def resident() -> Resident:
        """The peak stands for the present size too, which it nearly is in a process that has only imported."""
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return Resident(peak, peak)

else:
    import re
    from pathlib import Path

    def resident() -> Resident:
        sizes = dict(re.findall(r"(\w+):\s*(\d+) kB", Path("/proc/self/status").read_text()))
        return Resident(int(sizes["VmRSS"]) * 1024, int(sizes["VmHWM"]) * 1024)
