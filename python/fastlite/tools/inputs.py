"""Inputs for a model: from arrays, images or raw files, or seeded noise."""

from __future__ import annotations

import argparse
import math
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastlite.tools.image_files import IMAGE_SUFFIXES, read_image

T = TypeVar("T")
Array = NDArray[Any]
Details = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Input:
    """A choice for one input: the one with that name, or else the one at that position."""

    name: str | None = None
    position: int | None = None
    source: Path | Array | None = None
    shape: tuple[int, ...] | None = None
    bounds: tuple[float, float] | None = None

    def among(self, names: list[str]) -> str:
        """The name of the input that this is for."""
        if self.name in names:
            return self.name
        if self.position is not None and self.position < len(names):
            return names[self.position]
        wanted = f"at position {self.position}" if self.name is None else repr(self.name)
        raise ValueError(f"The model has no input {wanted}; its inputs are {names}")


@dataclass(frozen=True)
class InputSpec:
    """What to feed a model. Later choices add to earlier ones, and the other inputs get noise."""

    choices: Sequence[Input] = ()
    signature: str | None = None
    seed: int = 0

    def arrays(self, interpreter: Any) -> dict[str, Array]:
        """One array for each input, by name and in the model's order."""
        details = input_details(interpreter, self.signature)
        merged = {name: Input() for name in details}
        for choice in (part for whole in self.choices for part in _split_archive(whole)):
            name = choice.among(list(details))
            given = {key: value for key, value in vars(choice).items() if value is not None}
            merged[name] = replace(merged[name], **given)
        rng = np.random.default_rng(self.seed)
        return {name: _make(name, details[name], choice, rng) for name, choice in merged.items()}


def input_details(interpreter: Any, signature: str | None) -> Details:
    """By name. Where a model repeats a name, the later inputs get their position added."""
    if signature is not None:
        if signature not in (signatures := interpreter.get_signature_list()):
            raise ValueError(f"The model has no signature {signature!r}; it has {list(signatures)}")
        return dict(interpreter.get_signature_runner(signature).get_input_details())
    details: dict[str, Any] = {}
    for position, detail in enumerate(interpreter.get_input_details()):
        details[f"{detail['name']}#{position}" if detail["name"] in details else detail["name"]] = detail
    return details


def prepare(interpreter: Any, arrays: Mapping[str, Array], signature: str | None) -> Callable[[], list[Array]]:
    """Resizes and allocates, and returns the call that a program makes: set the inputs, invoke, get the outputs."""
    if signature is not None:
        runner = interpreter.get_signature_runner(signature)
        return lambda: [value for _, value in sorted(runner(**arrays).items())]

    feeds = []
    for detail, value in zip(interpreter.get_input_details(), arrays.values(), strict=True):
        if value.shape != tuple(detail["shape"]):
            interpreter.resize_tensor_input(detail["index"], value.shape)
        feeds.append((detail["index"], value))
    interpreter.allocate_tensors()
    outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def call() -> list[Array]:
        for index, value in feeds:
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return call


def _read_numpy(path: Path, read: Callable[[BinaryIO], T]) -> T:
    """`numpy.load` would take any other file for a pickle, and advise loading it unsafely."""
    with path.open("rb") as stream:
        try:
            return read(stream)
        except (EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"Cannot read {path} as a {path.suffix} file: {error}") from error


def _split_archive(choice: Input) -> list[Input]:
    if not isinstance(choice.source, Path) or choice.source.suffix.lower() != ".npz":
        return [choice]
    arrays = _read_numpy(choice.source, lambda stream: dict(np.lib.npyio.NpzFile(stream)))
    if choice.name is None:  # numpy.savez calls its positional arrays arr_0, arr_1...
        return [Input(key, i if key == f"arr_{i}" else None, arrays[key]) for i, key in enumerate(arrays)]
    if choice.name not in arrays:
        raise ValueError(f"{choice.source} has no array {choice.name!r}; it has {list(arrays)}")
    return [replace(choice, source=arrays[choice.name])]


def _make(name: str, detail: Mapping[str, Any], choice: Input, rng: np.random.Generator) -> Array:
    dtype = np.dtype(detail["dtype"])
    shape = tuple(map(int, detail["shape"])) if choice.shape is None else choice.shape
    source = choice.source
    if source is None:
        return _noise(shape, dtype, choice.bounds, rng)
    if isinstance(source, Path):
        if source.suffix.lower() in IMAGE_SUFFIXES:
            return read_image(source, shape, dtype, choice.bounds)
        if source.suffix.lower() != ".npy":
            return _raw(source, shape, dtype)
        source = _read_numpy(source, np.lib.format.read_array)
    return _fit(name, np.asarray(source), choice.shape, detail)


def _fit(name: str, values: Array, shape: tuple[int, ...] | None, detail: Mapping[str, Any]) -> Array:
    """Gives an array the input's type where no value is harmed, and a batch axis where it lacks one."""
    dtype = np.dtype(detail["dtype"])
    if shape is not None:
        if values.size != math.prod(shape):
            raise ValueError(f"The array for input {name!r} has shape {values.shape}, which does not fill {shape}")
        values = values.reshape(shape)
    elif values.ndim == len(detail["shape"]) - 1:
        values = values[np.newaxis]
    if values.dtype.kind in "SU" and dtype.kind == "S":
        return values
    if np.can_cast(values.dtype, np.complex128):
        if dtype.kind in "fc" and np.can_cast(values.dtype, dtype, "same_kind"):
            return values.astype(dtype)
        if values.dtype.kind in "biu" and np.array_equal(converted := values.astype(dtype), values):
            return converted
    raise ValueError(f"Input {name!r} takes {dtype.name}, which cannot hold the given {values.dtype.name} values")


def _noise(shape: tuple[int, ...], dtype: np.dtype[Any], bounds: Sequence[float] | None, rng: Any) -> Array:
    if dtype.kind in "SO":
        return np.full(shape, b"fastlite")
    if dtype.kind not in "biu":
        return np.asarray(rng.uniform(*bounds or (-1, 1), shape)).astype(dtype)
    lowest, highest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    # Wide integers are usually indices, sizes or divisors.
    low, high = bounds or ((lowest, highest) if dtype.itemsize <= 2 else (1, 2))
    if low < lowest or high > highest:
        raise ValueError(f"The range {low:g},{high:g} does not fit {dtype.name}")
    return np.asarray(rng.integers(int(low), int(high), shape, dtype, endpoint=True))


def _raw(path: Path, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    data = path.read_bytes()
    if len(data) != (size := math.prod(shape) * dtype.itemsize):
        raise ValueError(f"{path} has {len(data)} bytes, but raw {dtype.name} values of shape {shape} take {size}")
    return np.frombuffer(data, dtype).reshape(shape)


def parse_shape(text: str) -> tuple[int, ...]:
    sizes = text.replace("x", ",").split(",") if text else []
    if not all(size.strip().isdecimal() for size in sizes):
        raise ValueError(f"{text!r} is not a shape such as 1,224,224,3")
    return tuple(map(int, sizes))


def parse_bounds(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        low = high = math.nan
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"{text!r} is not a range such as 0,255")
    return low, high


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "inputs", "Repeat an option for several inputs; without NAME= they apply in the model's order."
    )
    for option, metavar, meaning in (
        ("--input", "FILE", "a .npy or .npz file, an image, or raw bytes (default: seeded noise)"),
        ("--shape", "D,D,...", "resize the input"),
        ("--range", "LOW,HIGH", "of the noise, or of an image's pixels; write --range=-1,1"),
    ):
        group.add_argument(option, action="append", default=[], metavar=f"[NAME=]{metavar}", help=meaning)
    group.add_argument("--signature", metavar="KEY", help="call this signature instead of the main graph")
    group.add_argument("--seed", type=int, default=0, help="of the noise (default: 0)")


def parse_choices(texts: Sequence[str], field: str, parse: Callable[[str], Any]) -> list[Input]:
    """The uses of one option, each [NAME=]VALUE, for that field of an Input."""
    choices = []
    for position, text in enumerate(texts):
        named = "=" in text and not (field == "source" and Path(text).exists())
        split = str.split if field == "source" else str.rsplit  # only a file's name can have = in it too
        name, value = split(text, "=", 1) if named else (None, text)
        choices.append(Input(name, None if named else position, **{field: parse(value)}))
    return choices


def input_spec(arguments: argparse.Namespace) -> InputSpec:
    """Reads the options that `add_input_arguments` adds."""
    if arguments.seed < 0:
        raise ValueError(f"--seed cannot be negative, but is {arguments.seed}")
    choices = [
        *parse_choices(arguments.input, "source", Path),
        *parse_choices(arguments.shape, "shape", parse_shape),
        *parse_choices(arguments.range, "bounds", parse_bounds),
    ]
    return InputSpec(choices, arguments.signature, arguments.seed)
