"""The answers of LiteRT and ONNX Runtime, from another process, since LiteRT aborts on some models."""

import atexit
import functools
import os
import pickle
import subprocess
import sys

import numpy as np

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


class _Reply(pickle.Unpickler):
    def find_class(self, module, name):
        # The host's NumPy may be newer than an emulated one.
        old = np.__version__.startswith("1.")
        return super().find_class(module.replace("numpy._core", "numpy.core") if old else module, name)


def _ask(function, *arguments):
    pickle.dump((function.__name__, arguments), _server().stdin)
    _server().stdin.flush()
    try:
        return _Reply(_server().stdout).load()
    except EOFError:
        _server.cache_clear()
        return "the oracle crashed"


def litert(case, resolver=REFERENCE):
    """The outputs, or a string that says why there are none."""
    return _ask(invocation.litert_outputs, resolver, *case)


def litert_with_genai(model, calls):
    """As `invocation.replies_of`, with LiteRT's operators for language models."""
    reply = _ask(invocation.genai_replies, model, calls)
    assert not isinstance(reply, str), reply
    return reply


def run_onnx(model, inputs):
    feeds = {value.name: array for value, array in zip(model.graph.input, inputs, strict=True)}
    reply = _ask(invocation.onnx_outputs, model.SerializeToString(), feeds)
    assert not isinstance(reply, str), reply
    return reply
