"""One model on one back end, and what its start costs."""

from __future__ import annotations

import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastlite import FusedDelegate
from fastlite.tools.backends import engine, open_compiled_model, open_interpreter
from fastlite.tools.bench.memory import resident
from fastlite.tools.bench.phases import Phase
from fastlite.tools.inputs import Array, prepare


@dataclass(frozen=True)
class ExternalDelegate:
    library: str
    options: Mapping[str, str]


@dataclass(frozen=True)
class ColdStart:
    load_ms: float
    first_call_ms: float
    peak_memory_bytes: int


@dataclass(frozen=True)
class Case:
    path: Path
    backend: str
    threads: int
    inputs: Mapping[str, Array]
    signature: str | None
    delegate: ExternalDelegate | None
    allow_fp16: bool = False
    phase: Phase | None = None

    def load(self) -> tuple[Any, Callable[[], Iterable[Array]]]:
        """The interpreter, which LiteRT's CompiledModel does not show, and the call to time."""
        delegates = []
        if self.delegate is not None:
            delegates.append(engine(self.backend).load_delegate(self.delegate.library, dict(self.delegate.options)))
        if self.allow_fp16 and self.backend in ("default", "fused"):
            delegates.append(FusedDelegate(precision="fp16"))
        if self.phase is not None:
            interpreter, model = open_compiled_model(self.path, self.backend, self.threads, delegates)
            return interpreter, self.phase.prepare(model)
        interpreter = open_interpreter(self.path, self.backend, self.threads, delegates=delegates)
        return interpreter, prepare(interpreter, self.inputs, self.signature)

    def cold_start(self) -> ColdStart:
        """Measured in a new process: this one's allocator and caches would flatter each case after the first."""
        with tempfile.TemporaryDirectory() as folder:
            mailbox = Path(folder) / "case.pickle"
            mailbox.write_bytes(pickle.dumps(self))
            program = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import _serve; _serve(sys.argv[1])"
            child = subprocess.run([sys.executable, "-c", program, mailbox], capture_output=True, check=False)
            if child.returncode:
                last_words = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise RuntimeError(f"The {self.backend} back end ended with status {child.returncode}: {last_words}")
            outcome: ColdStart | Exception = pickle.loads(mailbox.read_bytes())
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


def _measure(case: Case) -> ColdStart:
    engine(case.backend)  # Importing it is not part of loading a model.
    before = resident().now
    start = time.perf_counter()
    _, call = case.load()
    loaded = time.perf_counter()
    call()
    answered = time.perf_counter()
    return ColdStart((loaded - start) * 1e3, (answered - loaded) * 1e3, resident().peak - before)


def _serve(mailbox: str) -> None:
    outcome: ColdStart | Exception
    with Path(mailbox).open("rb") as stream:
        case = pickle.load(stream)
    try:
        outcome = _measure(case)
    except Exception as error:
        outcome = error
    Path(mailbox).write_bytes(pickle.dumps(outcome))
