"""Forces entries of the kernel tables, and checks that they ran."""

import contextlib

from fastlite import _core


def kernels(family):
    """The names of a table's entries that this processor can run."""
    return [name for name in _core.available_kernels() if name.startswith(f"{family}/")]


@contextlib.contextmanager
def forced(*names):
    """Models planned inside take these kernels wherever they suit, and each must run."""
    _core.force_kernels(names)
    _core.take_kernels_run()
    try:
        yield
    finally:
        _core.force_kernels([])
    ran = _core.take_kernels_run()
    assert set(names) <= set(ran), f"forced {names}, but {ran} ran"
