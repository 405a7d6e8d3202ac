"""What the suite leaves out on other systems, and under qemu-user, which the Makefile starts with QEMU_CPU set."""

import os
import platform
import re

import pytest

_IS_ARMV7 = platform.machine() == "armv7l"
_NO_ORACLES = "LiteRT and ONNX have no wheels for ARMv7"
_ORACLE_IMPORT = re.compile(r"^(from|import) (ai_edge_litert|onnx|fuzz)\b", re.MULTILINE)

needs_oracles = pytest.mark.skipif(_IS_ARMV7, reason=_NO_ORACLES)
needs_fused_default = pytest.mark.skipif(_IS_ARMV7, reason="XNNPACK takes floats on ARMv7")
needs_denormals = pytest.mark.skipif(_IS_ARMV7, reason="ARMv7's NEON has no denormals")
needs_posix = pytest.mark.skipif(os.name != "posix", reason="it needs fork, a shell or /dev")
needs_linux = pytest.mark.skipif(platform.system() != "Linux", reason="it needs /proc or the loader of Linux")
needs_posix_oracle = pytest.mark.skipif(os.name == "nt", reason="LiteRT's wheels for Windows and Linux disagree on it")
not_under_wine = pytest.mark.skipif(os.name == "nt" and "WINEPREFIX" in os.environ, reason="a dependency fails in Wine")


def pytest_configure(config):
    config.addinivalue_line("markers", "not_emulated(reason, on=None): skipped under qemu, or on one machine or CPU")


def pytest_itemcollected(item):
    for mark in list(item.iter_markers("not_emulated")):
        if "QEMU_CPU" in os.environ and mark.kwargs.get("on") in (None, platform.machine(), os.environ["QEMU_CPU"]):
            item.add_marker(pytest.mark.skip(reason=mark.args[0]))


class _ModuleWithoutOracle(pytest.Module):
    def collect(self):
        pytest.skip(_NO_ORACLES, allow_module_level=True)


def pytest_pycollect_makemodule(module_path, parent):
    if _IS_ARMV7 and _ORACLE_IMPORT.search(module_path.read_text()):
        return _ModuleWithoutOracle.from_parent(parent, path=module_path)
    return None
