"""Restores from damaged checkpoints."""

import random
import tempfile
from pathlib import Path

import fastlite
from support.checkpoints import WEIGHTS, call, checkpoint, saving_model, weights_of

MODEL = saving_model()
CHANGED = {name: value[::-1] if value.ndim else -value for name, value in WEIGHTS.items()}


def damage_bytes(content: bytes, rng: random.Random) -> bytes:
    damaged = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(damaged) + 1)
        patch = rng.choice([b"", b"\0", b"\xff" * rng.randint(1, 10) + b"\1", rng.randbytes(1), rng.randbytes(1)])
        damaged[at : at + rng.choice([0, 1, len(patch), len(patch)])] = patch
    return bytes(damaged)


def damaged_checkpoint(rng: random.Random) -> bytes:
    """Most are damaged under a right checksum, or the parser behind it would never see them."""
    per_block = rng.choice([1, 3, 100])
    if rng.random() < 0.2:
        return damage_bytes(checkpoint(CHANGED, per_block), rng)
    return checkpoint(CHANGED, per_block, lambda block: damage_bytes(block, rng) if rng.random() < 0.2 else block)


def restore(content: bytes) -> str:
    """Names the stage that was reached. A file that is refused must leave every variable as it was."""
    interpreter = fastlite.Interpreter(model_content=MODEL)
    before = weights_of(interpreter)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "checkpoint")
        path.write_bytes(content)
        try:
            call(interpreter, "restore", path)
        except RuntimeError as error:
            assert "cannot restore from" in str(error)
            assert weights_of(interpreter) == before
            return "refused"
    return "restored"
