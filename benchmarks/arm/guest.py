"""Runs under qemu: calls each model on each engine for counter.c, and prints where fastlite's library lies.

Arguments: the engines' modules, joined by commas, and then the models.
"""

import contextlib
import importlib
import os
import sys
from pathlib import Path

import numpy as np

OFF, REHEARSE, COUNT = range(0x7AB000, 0x7AB003)


def command(mode: int) -> None:
    with contextlib.suppress(OSError):
        os.close(mode)


def main(modules: str, *models: str) -> None:
    for model in models:
        for module in modules.split(","):
            interpreter = importlib.import_module(module).Interpreter(model_path=model, num_threads=1)
            interpreter.allocate_tensors()
            for detail in interpreter.get_input_details():
                ramp = np.resize(np.arange(1, 98), detail["shape"])
                wide = np.dtype(detail["dtype"]).itemsize > 1
                interpreter.set_tensor(detail["index"], (ramp / 97 if wide else ramp).astype(detail["dtype"]))
            for mode in (REHEARSE, COUNT):
                command(mode)
                interpreter.invoke()
            command(OFF)
    print(*(line for line in Path("/proc/self/maps").read_text().splitlines() if "/fastlite/_core" in line), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
