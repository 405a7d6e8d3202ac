"""Estimates the time of LiteRT and fastlite on one thread of an ARM board, without the board.

qemu counts the runs of every block of instructions, and keeps excerpts of their order. llvm-mca times the excerpts on
its model of the core, which gives each block a pace. Bytes that miss the last cache add their time at the memory's
bandwidth. Branch misses and stalls between caches are not seen. Run `make cross-build-aarch64` first.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from models import find_models

HELPERS = Path(__file__).resolve().parent / "arm"
ROOT = HELPERS.parents[1]
SYSTEM = ROOT / "build" / "aarch64"
ENGINES = {"LiteRT": "ai_edge_litert.interpreter", "fastlite": "fastlite"}
MIB = 1 << 20


@dataclass(frozen=True)
class Board:
    qemu_cpu: str
    llvm_cpu: str
    decode_width: int
    hertz: float
    cache_bytes: int
    memory_bytes_per_second: float


# LLVM knows the A76 only as its server twin, and only its A55 halves wide vectors as an A53 does.
BOARDS = {
    "pi3": Board("cortex-a53", "cortex-a55", 2, 1.4e9, MIB // 2, 2e9),
    "pi4": Board("cortex-a72", "cortex-a72", 3, 1.8e9, MIB, 4e9),
    "pi5": Board("cortex-a76", "neoverse-n1", 4, 2.4e9, 2 * MIB, 10e9),
    "graviton3": Board("max,sve=off,sme=off", "neoverse-v1", 8, 2.6e9, 32 * MIB, 25e9),
}


@dataclass(frozen=True, eq=False)
class Block:
    address: int
    runs: int
    code: bytes

    def __len__(self) -> int:
        return len(self.code) // 4

    def words(self) -> list[bytes]:
        return [self.code[at : at + 4] for at in range(0, len(self.code), 4)]


@dataclass(frozen=True)
class Call:
    blocks: list[Block]
    excerpts: list[list[Block]]
    missed_bytes: int

    @classmethod
    def parse(cls, line: str) -> Call:
        report = json.loads(line)
        blocks = {key: Block(at, runs, bytes.fromhex(code)) for key, (at, runs, code) in report["blocks"].items()}
        excerpts = [[blocks[key] for key in excerpt.split()] for excerpt in report["excerpts"] if excerpt]
        return cls(list(blocks.values()), excerpts, report["missed_bytes"])


def pipe(command: Iterable[object], lines: Iterable[str] = (), **environment: str) -> str:
    words, text = list(map(str, command)), "".join(f"{line}\n" for line in lines)
    reply = subprocess.run(words, input=text, env=os.environ | environment, capture_output=True, text=True, check=False)
    if reply.returncode != 0:
        raise SystemExit(f"{words[0]} failed:\n{reply.stderr[-2000:]}")
    return reply.stdout


@dataclass(frozen=True)
class Estimator:
    board: Board
    llvm_version: int

    def emulate(self, modules: Iterable[str], models: list[Path]) -> tuple[list[Call], list[str]]:
        """A call for each model and engine, and the mappings of fastlite's library. One process makes them all."""
        libraries = SYSTEM / "as" / self.board.qemu_cpu.partition(",")[0]
        with tempfile.TemporaryDirectory() as folder:
            plugin, report = Path(folder, "counter.so"), Path(folder, "report")
            pipe(["cc", "-O2", "-shared", "-fPIC", "-o", plugin, HELPERS / "counter.c"])
            qemu = ["qemu-aarch64", "-cpu", self.board.qemu_cpu, "-L", libraries, "-0", SYSTEM / "bin/python"]
            qemu += ["-plugin", f"{plugin},report={report},cache_bytes={self.board.cache_bytes}"]
            guest = [libraries / "usr/bin/python3", HELPERS / "guest.py", ",".join(modules), *models]
            maps = pipe(qemu + guest, PYTHONPATH=str(ROOT / "python"), OPENBLAS_NUM_THREADS="1", OPENBLAS_CORETYPE="")
            return [Call.parse(line) for line in report.read_text().splitlines()], maps.splitlines()

    def assembly(self, blocks: Iterable[Block]) -> dict[bytes, str]:
        words = sorted({word for block in blocks for word in block.words()})
        command = [f"llvm-mc-{self.llvm_version}", "--disassemble", "--triple=aarch64", "--mattr=+all"]
        listing = pipe(command, (" ".join(map(hex, word)) for word in words))
        return dict(zip(words, re.findall(r"^\s+([a-z].*)", listing, re.MULTILINE), strict=True))

    def time_excerpts(self, excerpts: list[list[Block]]) -> list[int]:
        assembly = self.assembly({block for excerpt in excerpts for block in excerpt})
        lines = []
        for excerpt in excerpts:
            body = (assembly[word] for block in excerpt for word in block.words())
            lines += ["# LLVM-MCA-BEGIN", *body, "# LLVM-MCA-END"]
        command = [f"llvm-mca-{self.llvm_version}", "--json", "--all-views=false", "--summary-view", "--iterations=1"]
        command += ["--mtriple=aarch64", f"--mcpu={self.board.llvm_cpu}", f"--dispatch={self.board.decode_width}"]
        command += ["--call-latency=1", "--skip-unsupported-instructions=any"]
        return [region["SummaryView"]["TotalCycles"] for region in json.loads(pipe(command, lines))["CodeRegions"]]

    def cycles(self, call: Call) -> Counter[Block]:
        """A block takes the mean pace of the excerpts that it is in, or else that of them all."""
        paces: dict[Block, list[float]] = {}
        lengths, times = [sum(map(len, each)) for each in call.excerpts], self.time_excerpts(call.excerpts)
        for excerpt, length, time in zip(call.excerpts, lengths, times, strict=True):
            for block in excerpt:
                paces.setdefault(block, []).append(time / length)
        overall = [sum(times) / sum(lengths)]
        return Counter({b: round(b.runs * len(b) * statistics.fmean(paces.get(b, overall))) for b in call.blocks})

    def milliseconds(self, call: Call, cycles: Counter[Block]) -> float:
        return 1e3 * (cycles.total() / self.board.hertz + call.missed_bytes / self.board.memory_bytes_per_second)

    def functions(self, blocks: list[Block], maps: list[str]) -> dict[Block, str]:
        """Without namespaces and parameters."""
        start, end = int(maps[0].split("-")[0], 16), int(maps[-1].split()[0].split("-")[1], 16)
        offsets = (hex(block.address - start if start <= block.address < end else 0) for block in blocks)
        command = [f"llvm-symbolizer-{self.llvm_version}", "--output-style=JSON", f"--obj={maps[0].split()[-1]}"]
        names = (json.loads(line)["Symbol"][0]["FunctionName"] for line in pipe(command, offsets).splitlines())
        short = (re.sub(r"(\w+|\(anonymous namespace\))::|^void ", "", name).partition("(")[0] for name in names)
        return {block: name or "outside fastlite" for block, name in zip(blocks, short, strict=True)}

    def print_profile(self, cycles: Counter[Block], maps: list[str], rows: int) -> None:
        totals: Counter[str] = Counter()
        for block, function in self.functions(list(cycles), maps).items():
            totals[function] += cycles[block]
        for function, spent in totals.most_common(rows):
            print(f"  {spent / cycles.total():6.1%}  {function}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, help="models, folders of them, or lists as for models.py")
    parser.add_argument("--board", choices=BOARDS, default="pi5")
    parser.add_argument("--llvm", type=int, default=22, metavar="VERSION", help="of the installed tools; 19 or later")
    parser.add_argument("--profile", type=int, default=0, metavar="N", help="list fastlite's N costliest functions")
    arguments = parser.parse_args()
    if not SYSTEM.exists():
        parser.error("there is no aarch64 build; run `make cross-build-aarch64`")

    estimator = Estimator(BOARDS[arguments.board], arguments.llvm)
    models = [model for _, model in find_models(arguments.paths)]
    calls, maps = estimator.emulate(ENGINES.values(), models)
    ratios = []
    for model, their_call, our_call in zip(models, calls[::2], calls[1::2], strict=True):
        theirs = estimator.milliseconds(their_call, estimator.cycles(their_call))
        ours = estimator.milliseconds(our_call, cycles := estimator.cycles(our_call))
        ratios.append(theirs / ours)
        print(f"{model.stem}: LiteRT {theirs:.3f} ms, fastlite {ours:.3f} ms, {ratios[-1]:.2f}x", flush=True)
        if arguments.profile:
            estimator.print_profile(cycles, maps, arguments.profile)
    print(f"Estimated for {arguments.board}: {statistics.geometric_mean(ratios):.2f}x LiteRT, worst {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
