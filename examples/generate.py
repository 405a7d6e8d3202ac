"""Streams text from a language model: python generate.py model.tflite tokenizer.json "A prompt" (tokenizers 1.x)."""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from fastlite.compiled_model import CompiledModel, CpuOptions, Options
from fastlite.tools.generation import LanguageModel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("tokenizer", type=Path, help="the model's tokenizer.json")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=256, help="stop after this many (default: 256)")
    parser.add_argument("--temperature", type=float, default=0, help="0, the default, takes the likeliest token")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)

    def choose(logits: NDArray[Any]) -> int:
        # The largest of the logits plus Gumbel noise is a sample from their softmax.
        noise = rng.gumbel(0, arguments.temperature, logits.shape) if arguments.temperature else 0
        return int(np.argmax(logits + noise))

    try:
        tokenizer = Tokenizer.from_file(str(arguments.tokenizer)).compile()
        # A turn and a text each end in a special token.
        ends = {number for number, token in tokenizer.added_tokens.items() if token.special}
        options = Options(cpu_options=CpuOptions(num_threads=arguments.threads))
        model = LanguageModel(CompiledModel.from_file(str(arguments.model), options=options))
        prompt = list(tokenizer.encode(arguments.prompt).ids)
        # Whether a token starts with a space may depend on the one before it.
        stream = tokenizer.decode_stream(prompt, skip_special_tokens=False)
        for token in itertools.islice(model.generate(prompt, choose), arguments.tokens):
            if token in ends:
                break
            print(stream.step(token) or "", end="", flush=True)
        print()
    except (OSError, RuntimeError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
