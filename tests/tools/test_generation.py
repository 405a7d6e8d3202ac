"""The driver of language models, and the example on top of it."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from api import models
from emulation.plugin import not_under_wine
from fastlite.compiled_model import CompiledModel
from fastlite.tools.generation import LanguageModel, Layout
from support import decoder

TOKENS = np.random.default_rng(0).integers(decoder.VOCABULARY, size=decoder.CAPACITY).tolist()


def load(content):
    return LanguageModel(CompiledModel.from_buffer(content))


@pytest.mark.parametrize("mask_type", ["float32", "bool"])
def test_the_logits_after_a_prompt_of_any_length(mask_type):
    model = load(decoder.language_model(mask_type))
    for count in range(decoder.CAPACITY):
        prompt = np.roll(TOKENS, count)[: count + 1].tolist()
        model.feed(prompt[:-1])
        np.testing.assert_allclose(model.decode(prompt[-1], count), decoder.logits_after(prompt), atol=1e-4)


def test_generation_stops_when_the_cache_is_full():
    assert list(load(decoder.language_model()).generate(TOKENS[:6])) == decoder.likeliest(TOKENS[:6], 15)


@pytest.mark.parametrize(
    ("state", "count", "start", "signature"),
    [
        (100, 1, 0, "decode"),
        (100, 3, 0, "prefill_4"),
        (100, 5, 0, "prefill_8"),
        (100, 50, 0, "prefill_8"),
        (100, 5, 94, "prefill_4"),
        (100, 3, 97, "decode"),
        (3, 7, 0, "prefill_4"),
        (3, 3, 0, "decode"),
    ],
)
def test_padding_stays_in_the_cache_and_out_of_running_states(state, count, start, signature):
    caches = {"kv_cache_k_0": {"shape": [1, 100, 2, 8]}, "kv_cache_k_1": {"shape": [1, state, 2, 8]}}
    lengths = {"decode": 1, "prefill_4": 4, "prefill_8": 8}
    inputs = {key: {"tokens": {"shape": [1, n]}, "input_pos": {"shape": [n]}, **caches} for key, n in lengths.items()}
    assert Layout(inputs).signature_for(count, start) == signature


def test_errors_name_their_cause_and_leave_the_model_usable():
    with pytest.raises(ValueError, match="has prefill and decode signatures"):
        load(models.mlp())
    with pytest.raises(ValueError, match="has the input 'embeddings'"):
        load(decoder.language_model(other_inputs=["embeddings"]))
    model = load(decoder.language_model())
    for prompt, cause in (([], "has 0 tokens"), ([1] * 21, "from 1 to 20"), ([1, 24], "Token 24 is not among")):
        with pytest.raises(ValueError, match=cause):
            next(model.generate(prompt))
    with pytest.raises(ValueError, match="not in a cache of 20"):
        model.decode(1, 20)
    with pytest.raises(ValueError, match="2 tokens do not fit"):
        model.feed([1, 2], 19)
    assert list(itertools.islice(model.generate([1, 2]), 3)) == decoder.likeliest([1, 2], 3)


@not_under_wine
def test_the_example_streams_text_up_to_a_special_token(tmp_path):
    tokenizers = pytest.importorskip("tokenizers", "1")
    letters = [chr(ord("a") + number) for number in range(decoder.VOCABULARY)]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({each: i for i, each in enumerate(letters)}, "a"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    expected = [letters[token] for token in decoder.likeliest([1, 2, 3], 12)]
    last = list(dict.fromkeys(expected))[2]
    tokenizer.add_special_tokens([last])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "model.tflite").write_bytes(decoder.language_model())
    example = Path(__file__).parents[2] / "examples" / "generate.py"
    command = [sys.executable, example, "model.tflite", "tokenizer.json", "b c d"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.split() == expected[: expected.index(last)]
