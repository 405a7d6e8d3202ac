"""LiteRT's answers, from another process, since it aborts on some models."""

import atexit
import functools
import os
import pickle
import subprocess
import sys

from support import invocation

REFERENCE = "BUILTIN_REF"
RESOLVERS = (REFERENCE, "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "AUTO")


@functools.cache
def _server():
    pipe = subprocess.PIPE
    # Under emulation, the host's Python answers at full speed.
    python = os.environ.get("FASTLITE_TEST_ORACLE", sys.executable)
    process = subprocess.Popen([python, invocation.__file__], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    atexit.register(process.__exit__, None, None, None)
    return process


def litert(case, resolver=REFERENCE):
    """The outputs, or a string that says why there are none."""
    pickle.dump((resolver, *case), _server().stdin)
    _server().stdin.flush()
    try:
        return pickle.load(_server().stdout)
    except EOFError:
        _server.cache_clear()
        return "LiteRT crashed"
