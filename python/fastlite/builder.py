"""Writes small .tflite models, for benchmarks, tests and bug reports.

model = ModelBuilder()
x = model.input((1, 4))
y = model.op("ADD", [x, model.constant(numpy.ones(4, "float32"))], model.tensor((1, 4)))
content = model.build(y)
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from flatbuffers import flexbuffers
from numpy.typing import ArrayLike, NDArray

from fastlite._schema import OPERATORS, TABLES, serialize

Outputs = TypeVar("Outputs", bound="int | Sequence[int]")

_PACKED_BITS = {"INT4": 4, "UINT4": 4, "INT2": 2}
_LARGEST_OLD_CODE = 127


def _type_name(dtype: Any) -> str:
    if isinstance(dtype, str) and dtype.upper() in TABLES["Tensor"]["type"].choices:
        return dtype.upper()
    return "STRING" if np.dtype(dtype).kind in "SUO" else np.dtype(dtype).name.upper()


def _encode(values: NDArray[Any], type_name: str) -> bytes:
    if type_name == "STRING":
        strings = [item.encode() if isinstance(item, str) else bytes(item) for item in values.flat]
        offsets = np.cumsum([4 * (len(strings) + 2), *map(len, strings)])
        return np.array([len(strings), *offsets], np.int32).tobytes() + b"".join(strings)
    if bits := _PACKED_BITS.get(type_name):
        each_bit = np.unpackbits(values.astype(np.uint8).reshape(-1, 1), axis=1, count=bits, bitorder="little")
        return np.packbits(each_bit, bitorder="little").tobytes()
    return values.tobytes()


class SubgraphBuilder:
    """Tensors are their indices. `tensors` and `operators` hold the file's tables as dictionaries, free to change."""

    def __init__(self, model: ModelBuilder, name: str) -> None:
        self._model = model
        self.index = len(model.subgraphs)
        self.name = name
        self.tensors: list[dict[str, Any]] = []
        self.operators: list[dict[str, Any]] = []
        self.inputs: list[int] = []
        self.outputs: list[int] = []
        model.subgraphs.append(self)

    def tensor(
        self,
        shape: Sequence[int] = (),
        dtype: Any = "float32",
        *,
        scale: ArrayLike | None = None,
        zero_point: ArrayLike = 0,
        axis: int = 0,
        **fields: Any,
    ) -> int:
        """`dtype` is NumPy's or the format's ("int4", "string"). `fields` are the schema's, such as `is_variable`."""
        table = {"name": f"tensor{len(self.tensors)}", "shape": list(shape), "type": _type_name(dtype)}
        if scale is not None:
            scales = np.ravel(scale)
            zero_points = np.broadcast_to(np.ravel(zero_point), scales.shape)
            fields["quantization"] = {"scale": scales, "zero_point": zero_points, "quantized_dimension": axis}
        self.tensors.append(table | fields)
        return len(self.tensors) - 1

    def input(self, shape: Sequence[int] = (), dtype: Any = "float32", **details: Any) -> int:
        self.inputs.append(self.tensor(shape, dtype, **details))
        return self.inputs[-1]

    def constant(self, values: ArrayLike, dtype: Any = None, **details: Any) -> int:
        """The values' bytes are stored as they are, unless `dtype` packs them. Python numbers become 32-bit."""
        array = np.asarray(values)
        if not isinstance(values, (np.ndarray, np.generic)) and array.dtype.kind in "if":
            array = array.astype(
                f"{array.dtype.kind}4" if dtype is None or _type_name(dtype) in _PACKED_BITS else dtype
            )
        dtype = array.dtype if dtype is None else dtype
        buffer = self._model.buffer(_encode(array, _type_name(dtype)))
        return self.tensor(details.pop("shape", array.shape), dtype, buffer=buffer, **details)

    def op(
        self,
        name: str,
        inputs: Sequence[int | None],
        outputs: Outputs,
        /,
        *,
        version: int = 1,
        intermediates: Sequence[int] | None = None,
        custom_options: bytes | Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Outputs:
        """Adds an operator with options by the schema's names, and returns `outputs`. Unknown names are custom."""
        code, options_table = OPERATORS.get(name, OPERATORS["CUSTOM"])
        opcode = {
            "builtin_code": code,
            "deprecated_builtin_code": min(code, _LARGEST_OLD_CODE),
            "custom_code": None if name in OPERATORS else name,
            "version": version,
        }
        if opcode not in self._model.operator_codes:
            self._model.operator_codes.append(opcode)
        if isinstance(custom_options, Mapping):
            custom_options = bytes(flexbuffers.Dumps(dict(custom_options)))
        table = {
            "opcode_index": self._model.operator_codes.index(opcode),
            "inputs": [-1 if tensor is None else tensor for tensor in inputs],
            "outputs": np.ravel(outputs).tolist(),
            "intermediates": intermediates,
            "custom_options": custom_options,
        }
        if options_table is not None:
            older = options_table in TABLES["Operator"]["builtin_options"].choices
            table["builtin_options" if older else "builtin_options_2"] = (options_table, options)
        elif options:
            raise ValueError(f"{name} takes no options, but was given {list(options)}")
        self.operators.append(table)
        return outputs

    def signature(self, key: str, inputs: Mapping[str, int], outputs: Mapping[str, int]) -> None:
        tensors = {
            role: [{"name": name, "tensor_index": index} for name, index in named.items()]
            for role, named in (("inputs", inputs), ("outputs", outputs))
        }
        self._model.signatures.append({"signature_key": key, "subgraph_index": self.index, **tensors})


class ModelBuilder(SubgraphBuilder):
    """A model, which is also its own first subgraph."""

    def __init__(self) -> None:
        self.subgraphs: list[SubgraphBuilder] = []
        self.buffers: list[dict[str, Any]] = [{}]
        self.operator_codes: list[dict[str, Any]] = []
        self.signatures: list[dict[str, Any]] = []
        self.metadata: dict[str, int] = {}
        """Buffers by name."""
        super().__init__(self, "main")

    def subgraph(self, name: str = "") -> SubgraphBuilder:
        return SubgraphBuilder(self, name)

    def buffer(self, data: bytes) -> int:
        self.buffers.append({"data": data})
        return len(self.buffers) - 1

    def build(self, *outputs: int) -> bytes:
        """The file. Any `outputs` replace the first subgraph's."""
        self.outputs = list(outputs) or self.outputs
        parts = ("name", "tensors", "operators", "inputs", "outputs")
        return serialize(
            {
                "version": 3,
                "operator_codes": self.operator_codes,
                "subgraphs": [{part: getattr(graph, part) for part in parts} for graph in self.subgraphs],
                "buffers": self.buffers,
                "metadata": [{"name": name, "buffer": buffer} for name, buffer in self.metadata.items()],
                "signature_defs": self.signatures,
            }
        )
