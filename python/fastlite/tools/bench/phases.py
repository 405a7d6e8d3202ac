"""The calls of a language model that are worth timing."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlite import Interpreter
from fastlite.tools.generation import DECODE, LanguageModel, Layout
from fastlite.tools.inputs import Array, input_details

_PROMPT_TOKENS = 128


@dataclass(frozen=True)
class Phase:
    signature: str
    position: int
    tokens: Array

    def prepare(self, compiled_model: Any) -> Callable[[], Iterable[Array]]:
        """The call. A prefill's answer is the cache, which is copied only if someone iterates over it."""
        model, tokens = LanguageModel(compiled_model), self.tokens.ravel().tolist()
        if self.signature == DECODE:
            return lambda: [model.decode(tokens[0], self.position)]

        def prefill() -> Iterable[Array]:
            model.run(self.signature, tokens, self.position)
            return model.caches()

        return prefill


def find_phases(interpreter: Interpreter, seed: int) -> list[Phase]:
    """A prompt, the token after it, and the last token that the cache holds. None for another kind of model."""
    try:
        layout = Layout({key: input_details(interpreter, key) for key in interpreter.get_signature_list()})
        vocabulary = interpreter.get_signature_runner(DECODE).get_output_details()["logits"]["shape"][-1]
    except (KeyError, ValueError):
        return []
    prefill = min(layout.prefills, key=lambda key: abs(layout.lengths[key] - _PROMPT_TOKENS))
    rng = np.random.default_rng(seed)
    calls = [(prefill, 0), (DECODE, min(_PROMPT_TOKENS, layout.capacity // 2)), (DECODE, layout.capacity - 1)]
    return [
        Phase(key, position, rng.integers(vocabulary, size=(1, layout.lengths[key]), dtype=np.int32))
        for key, position in calls
    ]
