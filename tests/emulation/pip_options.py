"""Prints the options with which another machine's pip installs wheels for this Python. An emulated pip is too slow."""

import platform
import sysconfig

_, glibc = platform.libc_ver()
print("--only-binary=:all: --upgrade --no-compile")
print(f"--target={sysconfig.get_path('platlib')} --python-version={sysconfig.get_python_version()}")
print(f"--platform=manylinux2014_{platform.machine()}")
for minor in range(17, int(glibc.split(".")[1]) + 1):
    print(f"--platform=manylinux_2_{minor}_{platform.machine()}")
