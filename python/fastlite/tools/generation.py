"""Drives a language model that has prefill and decode signatures, as litert-torch exports them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

DECODE = "decode"
_FED = ("tokens", "input_pos", "mask", "param_tensor")

Details = Mapping[str, Mapping[str, Any]]


def _is_cache(name: str) -> bool:
    return name.startswith("kv_cache")


class Layout:
    """What the inputs of each signature, by its key, say about a language model. Raises ValueError for other models."""

    def __init__(self, inputs: Mapping[str, Details]) -> None:
        self.prefills = [key for key in inputs if key.startswith("prefill")]
        if not self.prefills or DECODE not in inputs:
            raise ValueError(f"A language model has prefill and decode signatures, but this has {list(inputs)}")
        self.inputs = {key: inputs[key] for key in [*self.prefills, DECODE]}
        self.caches = {name: details for name, details in inputs[DECODE].items() if _is_cache(name)}
        for key, own in self.inputs.items():
            if unknown := [name for name in own if name not in _FED and name not in self.caches]:
                raise ValueError(f"Signature {key!r} has the input {unknown[0]!r}; only {_FED} and kv_cache_* are fed")
            if "tokens" not in own or "input_pos" not in own or not self.caches:
                raise ValueError(f"Signature {key!r} lacks one of the inputs tokens, input_pos and kv_cache_*")
        self.lengths = {key: int(math.prod(own["tokens"]["shape"])) for key, own in self.inputs.items()}
        """How many tokens each signature takes."""
        shapes = [list(details["shape"]) for details in self.caches.values()]
        mask = inputs[DECODE].get("mask")
        self.capacity = int(mask["shape"][-1] if mask else max(shapes[0][1:-1], default=0))
        """How many tokens the cache holds."""
        # Later tokens overwrite padding in a cache with a place for each position, but not in a ring or a state.
        self._may_pad = all(self.capacity in shape for shape in shapes)

    def signature_for(self, count: int, start: int) -> str:
        """The quickest way to begin feeding that many tokens from that position."""
        room = self.capacity - start if self._may_pad else count
        fitting = sorted((length, key) for key, length in self.lengths.items() if length <= room)
        return next((key for length, key in fitting if length >= count), fitting[-1][1])


class LanguageModel:
    """A CompiledModel, fastlite's or LiteRT's, with one cache that all its signatures update in place."""

    def __init__(self, model: Any) -> None:
        self.layout = layout = Layout({key: model.get_input_tensor_details(key) for key in model.get_signature_list()})
        self._model = model
        self._logits = model.get_output_tensor_details(DECODE).get("logits")
        if self._logits is None:
            raise ValueError("The decode signature has no output named logits")
        self.vocabulary = int(self._logits["shape"][-1])
        self._cache = {name: model.create_input_buffer_by_name(DECODE, name) for name in layout.caches}
        for name, details in layout.caches.items():
            self._cache[name].write(np.zeros(details["shape"], details["dtype"]))

        def buffers(key: str, names: Details, create: Callable[[str, str], Any]) -> dict[str, Any]:
            return {name: self._cache[name] if name in self._cache else create(key, name) for name in names}

        self._buffers = {
            key: (
                buffers(key, inputs, model.create_input_buffer_by_name),
                buffers(key, model.get_output_tensor_details(key), model.create_output_buffer_by_name),
            )
            for key, inputs in layout.inputs.items()
        }

    def run(self, signature: str, tokens: Sequence[int], start: int) -> None:
        """One call, which caches the tokens from position `start` on. Too few of them are padded."""
        end = start + self.layout.lengths[signature]
        if start < 0 or end > self.layout.capacity:
            raise ValueError(f"Positions {start} to {end - 1} are not in a cache of {self.layout.capacity} tokens")
        if outside := [token for token in tokens if not 0 <= token < self.vocabulary]:
            raise ValueError(f"Token {outside[0]} is not among the model's {self.vocabulary}: is this its tokenizer?")
        inputs, outputs = self._buffers[signature]
        details, positions = self.layout.inputs[signature], np.arange(start, end)
        for name in filter(details.__contains__, _FED):
            dtype = np.dtype(details[name]["dtype"])
            values = np.zeros(math.prod(details[name]["shape"]), dtype)
            if name == "tokens":
                values[: len(tokens)] = tokens
            elif name == "input_pos":
                values[:] = positions
            elif name == "param_tensor":
                values[:3] = start, end, end
            else:
                shown = (np.arange(self.layout.capacity) <= positions[:, None]).ravel()
                # Half of the lowest value stays finite when the model adds a sliding window's mask to it.
                values[:] = shown if dtype.kind == "b" else np.where(shown, 0, np.finfo(dtype).min / 2)
            inputs[name].write(values)
        self._model.run_by_name(signature, inputs, outputs)

    def feed(self, tokens: Sequence[int], start: int = 0) -> None:
        """Caches any number of tokens."""
        if start + len(tokens) > self.layout.capacity:
            raise ValueError(
                f"{len(tokens)} tokens do not fit at position {start} of a cache of {self.layout.capacity}"
            )
        done = 0
        while done < len(tokens):
            signature = self.layout.signature_for(len(tokens) - done, start + done)
            self.run(signature, tokens[done : done + self.layout.lengths[signature]], start + done)
            done += self.layout.lengths[signature]

    def decode(self, token: int, position: int) -> NDArray[Any]:
        """Caches one token, and returns the logits of the next."""
        self.run(DECODE, [token], position)
        return _read(self._buffers[DECODE][1]["logits"], self._logits)

    def caches(self) -> Iterator[NDArray[Any]]:
        """A flat copy of each part of the cache, in the order of their names."""
        return (_read(self._cache[name], self.layout.caches[name]) for name in sorted(self._cache))

    def generate(self, prompt: Sequence[int], choose: Callable[[NDArray[Any]], Any] = np.argmax) -> Iterator[int]:
        """The tokens that `choose` picks from the logits, until the cache is full."""
        if not 0 < len(prompt) <= self.layout.capacity:
            raise ValueError(f"The prompt has {len(prompt)} tokens, but must have from 1 to {self.layout.capacity}")
        self.feed(prompt[:-1])
        token = prompt[-1]
        for position in range(len(prompt) - 1, self.layout.capacity):
            token = int(choose(self.decode(token, position)))
            yield token


def _read(buffer: Any, details: Mapping[str, Any]) -> NDArray[Any]:
    return np.asarray(buffer.read(math.prod(details["shape"]), np.dtype(details["dtype"])))
