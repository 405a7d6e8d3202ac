"""Runs damaged copies of models, restores damaged checkpoints, and saves those that crash or hang."""

import argparse
import faulthandler
import multiprocessing
import os
import random
import re
import signal
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from fuzz.checkpoints import damaged_checkpoint, restore
from fuzz.corpus import LARGEST_SEED
from fuzz.mutations import exercise, mutate

STAGES = ["refused", "loaded", "allocated", "invoked", "restored", "looped", "out of memory"]
# AddressSanitizer's `new` ends the process where the real one throws, and the caller would see MemoryError.
OUT_OF_MEMORY = re.compile("SUMMARY: AddressSanitizer: (out-of-memory|allocation-size-too-big)")
# A damaged loop may be endless, and Ctrl-C must stop it. Only what cannot be stopped is a hang.
SECONDS_TO_INTERRUPT = 1
SECONDS_TO_HANG = 10
CASES_PER_CHECKPOINT = 10


def draw(groups, case):
    """A case's seed file (None for a checkpoint), damaged bytes, and generator. All folders are equally likely."""
    rng = random.Random(case)
    if case % CASES_PER_CHECKPOINT == CASES_PER_CHECKPOINT - 1:
        return None, damaged_checkpoint(rng), rng
    path = rng.choice(rng.choice(groups))
    return path, mutate(path.read_bytes(), rng), rng


def interrupt(*_):
    raise KeyboardInterrupt


def work(groups, case, counts, deadline, log):
    os.dup2(log.fileno(), sys.stderr.fileno())
    while True:
        path, content, rng = draw(groups, case.value)
        faulthandler.dump_traceback_later(SECONDS_TO_HANG, exit=True)
        try:
            signal.signal(signal.SIGALRM, interrupt)
            signal.alarm(SECONDS_TO_INTERRUPT)
            stage = exercise(content, rng) if path else restore(content)
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
        except KeyboardInterrupt:
            stage = "looped"
        counts[STAGES.index(stage)] += 1
        if time.monotonic() > deadline:
            return
        case.value += 1


def main():
    parser = argparse.ArgumentParser(prog="fuzz", description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="folders with .tflite or .bin models")
    parser.add_argument("--seconds", type=float, default=300, help="0 runs only the first case")
    parser.add_argument("--case", type=int, default=0, help="the first case's number")
    parser.add_argument("--findings", type=Path, default=Path("build/findings"))
    arguments = parser.parse_args()

    by_folder = defaultdict(list)
    for path in sorted(path for folder in arguments.folders for path in folder.rglob("*")):
        if path.suffix in (".tflite", ".bin") and path.stat().st_size <= LARGEST_SEED:
            by_folder[path.parent].append(path)
    groups = list(by_folder.values())
    if not groups:
        parser.error(f"the folders have no models of up to {LARGEST_SEED} bytes")

    processes = multiprocessing.get_context("fork")
    case, counts = processes.RawValue("q", arguments.case), processes.RawArray("q", len(STAGES))
    deadline = time.monotonic() + arguments.seconds
    failures = 0
    while True:
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            worker = processes.Process(target=work, args=(groups, case, counts, deadline, log))
            worker.start()
            worker.join()
            log.seek(0)
            report = "".join(line for line in log if "failed to allocate" not in line)
        if OUT_OF_MEMORY.search(report):
            counts[STAGES.index("out of memory")] += 1
        elif worker.exitcode != 0:
            failures += 1
            path, content, _ = draw(groups, case.value)
            arguments.findings.mkdir(parents=True, exist_ok=True)
            (arguments.findings / f"{case.value}.{'tflite' if path else 'ckpt'}").write_bytes(content)
            path = path or "a checkpoint"
            print(f"{report}Case {case.value}, from {path}, failed with status {worker.exitcode}", file=sys.stderr)
        case.value += 1
        if time.monotonic() > deadline:
            break
    print(f"{sum(counts) + failures} cases, {failures} failed:", dict(zip(STAGES, counts, strict=True)))
    sys.exit(failures > 0)


main()
