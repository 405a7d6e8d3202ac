"""When two answers count as the same."""

import numpy as np

from support.backends import BACKENDS, interpreter, run
from support.oracle import REFERENCE, RESOLVERS, litert

FLOAT_TOLERANCE = 1e-4


def error_of(ours, theirs):
    """The largest difference, for floats relative to the largest value (1e-2 at least). Infinite for a misfit."""
    if ours.shape != theirs.shape or (ours.dtype != theirs.dtype and ours.dtype.kind not in "SO"):
        return np.inf
    if ours.dtype.kind not in "fciu":
        return 0 if np.array_equal(ours, theirs) else np.inf
    if ours.dtype.kind in "iu":
        differ = ours != theirs
        return np.abs(ours[differ].astype(object) - theirs[differ].astype(object)).max(initial=0)
    finite = np.isfinite(theirs)
    if not np.isfinite(ours[finite]).all() or not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
        return np.inf
    a, b = ours[finite].astype(complex), theirs[finite].astype(complex)
    return np.abs(a - b).max(initial=0) / np.abs(b).max(initial=1e-2)


def _allowance(values, steps):
    return max(FLOAT_TOLERANCE, np.finfo(values.dtype).eps) if values.dtype.kind in "fc" else steps


def assert_close(ours, theirs, steps=0):
    """For lists of outputs. Integers may differ by `steps`."""
    assert len(ours) == len(theirs)
    for index, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        b = np.asarray(b)
        assert error_of(a, b) <= _allowance(a, steps), f"output {index}: {a!r} is not {b!r}"


def check(case, *, backends=BACKENDS, resolvers=RESOLVERS, others=None):
    """Holds each back end against LiteRT, on one thread and two, and returns the first one's outputs.

    Without delegates, a model with no floats must give the reference's integers. Otherwise an output may be as far from
    the nearest of LiteRT's answers as twice their own spread; a float may always be off by 1e-4, and a quantized value
    by a step. Leave out of `resolvers` those under which LiteRT is wrong. `others` are more lists of outputs to hold
    to the same rule, by name.
    """
    replies = {resolver: litert(case, resolver) for resolver in resolvers}
    answers = {resolver: reply for resolver, reply in replies.items() if not isinstance(reply, str)}
    assert answers, f"LiteRT cannot run this: {replies}"
    loaded = interpreter(case.model, "reference")
    quantized = [detail["quantization"][0] != 0 for detail in loaded.get_output_details()] * case.calls
    all_integer = all(np.dtype(detail["dtype"]).kind not in "fc" for detail in loaded.get_tensor_details())

    results = {backend: run(case, backend) for backend in backends} | (others or {})
    for backend, outputs in results.items():
        exact = all_integer and backend in ("reference", "builtin") and REFERENCE in answers
        accepted = [answers[REFERENCE]] if exact else list(answers.values())
        for index, (ours, *theirs) in enumerate(zip(outputs, *accepted, strict=True)):
            spread = max(filter(lambda error: error < np.inf, (error_of(other, theirs[0]) for other in theirs)))
            allowed = max(2 * spread, _allowance(ours, int(quantized[index] and not exact)))
            error = min(error_of(ours, other) for other in theirs)
            assert error <= allowed, f"{backend}, output {index}: off by {error}\n{ours!r}\nLiteRT: {theirs[0]!r}"
    for threaded, serial in zip(run(case, backends[-1], num_threads=2), results[backends[-1]], strict=True):
        assert error_of(threaded, serial) == 0, "the answer depends on the thread count"
    return results[backends[0]]
