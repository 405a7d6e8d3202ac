"""A table that is also the last layer's weights, in several signatures, as language models have it."""

import numpy as np
import pytest

import fastlite
from api.test_memory import PRELUDE, pytestmark  # noqa: F401
from fastlite.builder import ModelBuilder

WORDS, WIDTH, SIGNATURES = 32771, 1024, 6
TOKENS = [0, 777, WORDS - 1]


def tied(dtype):
    model, rng = ModelBuilder(), np.random.default_rng(0)
    table = model.buffer(rng.bytes(WORDS * WIDTH * int(dtype[3:]) // 8))
    scales = np.float16(rng.integers(1, 200, (WORDS, WIDTH // 32)) / 4096)
    stored_scales = model.buffer(scales.tobytes())
    for number in range(SIGNATURES):
        graph = model.subgraph() if number else model
        details = {"scale": 0.01}
        if dtype == "int4":
            own = graph.tensor(scales.shape, "float16", buffer=stored_scales)
            blocks = {"scales": own, "zero_points": -1, "block_size": 32}
            details = {"quantization": {"details": ("BlockwiseQuantization", blocks)}}
        tokens, weights = graph.input((3,), "int32"), graph.tensor((WORDS, WIDTH), dtype, buffer=table, **details)
        rows = graph.op("EMBEDDING_LOOKUP", [tokens, weights], graph.tensor((3, WIDTH)))
        graph.outputs = [graph.op("FULLY_CONNECTED", [rows, weights, None], graph.tensor((3, WORDS)))]
        graph.signature(f"run{number}", {"tokens": tokens}, {"logits": graph.outputs[0]})
    return model.build()


@pytest.mark.parametrize("dtype", ["int8", "int4"])
def test_it_is_never_in_memory_twice(dtype, python, tmp_path):
    content = tied(dtype)
    (tmp_path / "model.tflite").write_bytes(content)
    source = f"""
        before = megabytes()
        interpreter = fastlite.Interpreter("model.tflite")
        for key in interpreter.get_signature_list():
            np.save("logits.npy", interpreter.get_signature_runner(key)(tokens=np.int32({TOKENS}))["logits"])
        print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024 - before)
    """
    assert float(python(PRELUDE + source).stdout) < 1.9 * len(content) / 2**20
    expected = fastlite.Interpreter(model_content=content).run(np.int32(TOKENS))[0]
    np.testing.assert_array_equal(np.load(tmp_path / "logits.npy"), expected)
