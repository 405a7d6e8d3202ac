"""Python runs this as it starts, in the processes for which `fastlite.install` put this folder on the path."""

import importlib.machinery
import importlib.util
import os
import sys


def _redirect() -> None:
    try:
        from fastlite import redirect
    except ImportError:
        return  # another Python, which has no fastlite
    if redirect.NAMES_VARIABLE in os.environ:
        redirect.install()


def _run_hidden_sitecustomize() -> None:
    elsewhere = [entry for entry in sys.path if not __file__.startswith(entry + os.sep + __name__)]
    spec = importlib.machinery.PathFinder.find_spec(__name__, elsewhere)
    if spec is not None and spec.loader is not None:
        sys.modules[__name__] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


try:
    _run_hidden_sitecustomize()
finally:
    _redirect()
