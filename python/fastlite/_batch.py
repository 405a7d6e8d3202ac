"""`Interpreter.run_batch`."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastlite import _core

if TYPE_CHECKING:
    from fastlite.interpreter import Interpreter


def run_batch(
    interpreter: Interpreter, inputs: Sequence[ArrayLike], named: Mapping[str, ArrayLike]
) -> list[NDArray[Any]]:
    arrays = [np.asarray(value) for value in inputs]
    named_arrays = {name: np.asarray(value) for name, value in named.items()}
    shapes = [array.shape for array in (*arrays, *named_arrays.values())]
    if len({shape[:1] for shape in shapes}) != 1 or not shapes[0]:
        raise ValueError(f"run_batch needs inputs with a leading axis of one length, but got shapes {shapes}")
    count = shapes[0][0]
    if count == 0:
        # Only a run tells the outputs' shapes.
        sample = run_batch(
            interpreter, [_blank(array) for array in arrays], {k: _blank(v) for k, v in named_arrays.items()}
        )
        return [output[:0] for output in sample]

    state = interpreter.get_state()
    samples: list[list[Any]] = [[] for _ in range(count)]
    pending = iter(range(count))
    stop = threading.Event()

    def run(worker: Interpreter, i: int) -> list[NDArray[Any]]:
        # Not a subclass's own `run`, which may take and return anything.
        return _core.InterpreterBase.run(
            worker, *[a[i, ...] for a in arrays], **{k: a[i, ...] for k, a in named_arrays.items()}
        )

    def work(worker: Interpreter) -> None:
        try:
            if state:
                run(worker, 0)  # a resize resets variable tensors, so it must come before they are set
            stateful = True
            for i in pending:
                if stop.is_set():
                    break
                if stateful:
                    _core.set_state(worker, state)
                samples[i] = run(worker, i)
                stateful = stateful and bool(_core.get_state(worker))
        except BaseException:
            stop.set()
            raise

    idle = interpreter._batch_workers
    workers = [_take_worker(interpreter, idle) for _ in range(min(interpreter._settings["threads"], count))]
    with ThreadPoolExecutor(len(workers)) as pool:
        others = [pool.submit(work, worker) for worker in workers[1:]]
        work(workers[0])
        for other in others:
            other.result()
    idle.extend(workers)
    return [_stack(position, outputs) for position, outputs in enumerate(zip(*samples, strict=True))]


def _blank(empty: NDArray[Any]) -> NDArray[Any]:
    return np.zeros((1, *empty.shape[1:]), "S1" if empty.dtype == object else empty.dtype)


def _take_worker(interpreter: Interpreter, idle: list[Interpreter]) -> Interpreter:
    with suppress(IndexError):
        # `run` follows any other change of shape by itself.
        if _input_ranks(worker := idle.pop()) == _input_ranks(interpreter):
            return worker
    return interpreter._clone({**interpreter._settings, "threads": 1})


def _input_ranks(interpreter: Interpreter) -> list[int]:
    return [len(details["shape"]) for details in _core.input_details(interpreter)]


def _stack(position: int, outputs: Sequence[NDArray[Any]]) -> NDArray[Any]:
    shapes = {output.shape for output in outputs}
    if len(shapes) > 1:
        raise ValueError(f"Output {position} cannot be stacked: its shape depends on the sample ({sorted(shapes)})")
    return np.array(outputs, outputs[0].dtype)
