"""A model that runs on its caller's buffers, with the interface of `ai_edge_litert.compiled_model`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from fastlite import _core
from fastlite.environment import Environment, EnvironmentOptions
from fastlite.interpreter import Interpreter, OpResolverType
from fastlite.options import (
    CpuKernelMode,
    CpuOptions,
    GpuOptions,
    HardwareAccelerator,
    IntelOpenVinoOptions,
    Options,
    QualcommOptions,
)
from fastlite.tensor_buffer import CompiledModelError, TensorBuffer

if TYPE_CHECKING:
    import os
    from collections.abc import Iterable, Mapping, Sequence

    from typing_extensions import Buffer, Self

__all__ = [
    "AcceleratorDelegationMetrics",
    "CompiledModel",
    "CpuKernelMode",
    "CpuOptions",
    "DelegationMetrics",
    "Environment",
    "EnvironmentOptions",
    "GpuOptions",
    "HardwareAccelerator",
    "IntelOpenVinoOptions",
    "Options",
    "QualcommOptions",
    "TensorBuffer",
]

_PLACEHOLDER_KEY = "<placeholder signature>"


class AcceleratorDelegationMetrics(TypedDict):
    accelerator_name: str
    hardware_type: int
    delegated_node_count: int
    partition_count: int


class DelegationMetrics(TypedDict):
    total_node_count: int
    accelerators: list[AcceleratorDelegationMetrics]


_HOST_MEMORY = 1  # LiteRT's number for that kind of buffer


class _Side(NamedTuple):
    """A signature's inputs or its outputs."""

    kind: str
    subgraph: int
    names: list[str]
    tensors: list[int]

    def position(self, name: str) -> int:
        if name not in self.names:
            raise CompiledModelError(f"The signature has no {self.kind} named {name!r}; it has {self.names}")
        return self.names.index(name)

    def tensor(self, position: int) -> int:
        if not 0 <= position < len(self.tensors):
            raise CompiledModelError(f"There is no {self.kind} {position}: the signature has {len(self.tensors)}")
        return self.tensors[position]

    def pick(self, buffers: Mapping[str, TensorBuffer]) -> list[TensorBuffer]:
        try:
            return [buffers[name] for name in self.names]
        except KeyError as error:
            raise CompiledModelError(f"No buffer was given for the {self.kind} {error}") from None

    def check(self, buffers: Sequence[TensorBuffer]) -> None:
        if len(buffers) != len(self.tensors):
            raise CompiledModelError(f"Got {len(buffers)} buffers for the {self.kind}s {self.names}") from None
        for name, buffer in zip(self.names, buffers, strict=True):
            if not isinstance(buffer, TensorBuffer):
                raise TypeError(f"The {self.kind} {name!r} needs a TensorBuffer, not {type(buffer).__name__}") from None
            if buffer._array is None:
                raise CompiledModelError(f"The buffer for the {self.kind} {name!r} has been destroyed") from None


class _Signature(NamedTuple):
    key: str
    inputs: _Side
    outputs: _Side


class CompiledModel:
    """Runs a model's signatures on `TensorBuffer`s, where they lie. Get one from `from_file` or `from_buffer`.

    Args:
        c_model_ptr: The interpreter to run on, with its delegates and threads.
        environment: It is only kept.
    """

    def __init__(self, c_model_ptr: Interpreter, environment: Environment | None = None) -> None:
        self._interpreter = c_model_ptr
        self._environment = environment or Environment.create()
        self._listed: list[_Signature] | None = _list_signatures(c_model_ptr)

    @classmethod
    def from_file(
        cls,
        model_path: str | os.PathLike[str],
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> Self:
        """Loads a .tflite file. `hardware_accel` is short for options that have nothing else."""
        return cls._load({"model_path": model_path}, hardware_accel, environment, options)

    @classmethod
    def from_buffer(
        cls,
        model_data: Buffer,
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> Self:
        """The same for a model's bytes, which are copied."""
        return cls._load({"model_content": model_data}, hardware_accel, environment, options)

    @classmethod
    def _load(
        cls,
        source: dict[str, Any],
        accelerators: HardwareAccelerator | None,
        environment: Environment | None,
        options: Options | None,
    ) -> Self:
        if accelerators is not None and options is not None:
            raise ValueError("Got both hardware_accel and options; put the accelerators in the options")
        options = options or Options(HardwareAccelerator.CPU if accelerators is None else accelerators)
        if not options.hardware_accelerators & HardwareAccelerator.CPU:
            raise RuntimeError(
                f"fastlite runs only on the CPU, but {HardwareAccelerator(options.hardware_accelerators)!r} was asked "
                "for; add `| HardwareAccelerator.CPU`"
            )
        cpu = options.cpu_options
        resolver = OpResolverType.BUILTIN_REF if cpu.kernel_mode else OpResolverType.AUTO
        try:
            interpreter = Interpreter(
                **source, num_threads=max(int(cpu.num_threads), 1), experimental_op_resolver_type=resolver
            )
        except ValueError as error:
            raise CompiledModelError(error) from None
        model = cls(interpreter, environment)
        if _core.unsupported_operators(interpreter):
            model._plan_all()  # raises, with advice, if a signature needs one of them
        return model

    @property
    def environment(self) -> Environment:
        return self._environment

    def get_num_signatures(self) -> int:
        """At least 1: a model without signatures gets one for its main subgraph."""
        return len(self._signatures)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """The names of each signature's `inputs` and `outputs`, by its key."""
        return {key: {"inputs": list(ins.names), "outputs": list(outs.names)} for key, ins, outs in self._signatures}

    def get_signature_by_index(self, index: int) -> dict[str, Any]:
        """A signature's `key`, and the names of its `inputs` and `outputs`."""
        key, inputs, outputs = self._at(index)
        return {"key": key, "inputs": list(inputs.names), "outputs": list(outputs.names)}

    def get_signature_index(self, key: str) -> int:
        """-1 if the model lacks it. The empty key is the first signature's."""
        for index, signature in enumerate(self._signatures):
            if key in (signature.key, ""):
                return index
        return -1

    def get_input_tensor_details(self, signature_key: str) -> dict[str, Any]:
        """The `name`, `index`, `dtype` and present `shape` of each input, by its name in the signature."""
        return self._details(self._named(signature_key).inputs)

    def get_output_tensor_details(self, signature_key: str) -> dict[str, Any]:
        """The same for the outputs."""
        return self._details(self._named(signature_key).outputs)

    def get_input_buffer_requirements(self, input_index: int, signature_index: int = 0) -> dict[str, Any]:
        """An input's `buffer_size` in bytes."""
        return self._requirements(self._at(signature_index).inputs, input_index)

    def get_output_buffer_requirements(self, output_index: int, signature_index: int = 0) -> dict[str, Any]:
        """An output's `buffer_size` in bytes."""
        return self._requirements(self._at(signature_index).outputs, output_index)

    def create_input_buffers(self, signature_index: int) -> list[TensorBuffer]:
        """A buffer of zeros for each input, at its present shape."""
        side = self._at(signature_index).inputs
        return [self._create(side, position) for position in range(len(side.tensors))]

    def create_output_buffers(self, signature_index: int) -> list[TensorBuffer]:
        """The same for the outputs."""
        side = self._at(signature_index).outputs
        return [self._create(side, position) for position in range(len(side.tensors))]

    def create_input_buffer_by_name(self, signature_key: str, input_name: str) -> TensorBuffer:
        """A buffer of zeros for one input."""
        side = self._named(signature_key).inputs
        return self._create(side, side.position(input_name))

    def create_output_buffer_by_name(self, signature_key: str, output_name: str) -> TensorBuffer:
        """A buffer of zeros for one output."""
        side = self._named(signature_key).outputs
        return self._create(side, side.position(output_name))

    def resize_input_tensor(
        self, input_index: int, dims: Sequence[int], signature_index: int = 0, strict: bool = True
    ) -> None:
        """Changes an input's shape. With `strict`, only sizes that the model leaves open may change."""
        side = self._at(signature_index).inputs
        _core.resize(self._interpreter, side.subgraph, side.tensor(input_index), list(dims), bool(strict))

    def resize_input_tensor_by_name(
        self, signature_key: str, input_name: str, dims: Sequence[int], strict: bool = True
    ) -> None:
        """As `resize_input_tensor`."""
        position = self._named(signature_key).inputs.position(input_name)
        self.resize_input_tensor(position, dims, self.get_signature_index(signature_key), strict)

    def run_by_index(
        self, signature_index: int, input_buffers: Sequence[TensorBuffer], output_buffers: Sequence[TensorBuffer]
    ) -> None:
        """Runs a signature. Buffers may be the same or overlap; one that does not suit raises, and changes nothing."""
        self._run(self._at(signature_index), [*input_buffers], [*output_buffers])

    def run_by_name(
        self, signature_key: str, input_map: Mapping[str, TensorBuffer], output_map: Mapping[str, TensorBuffer]
    ) -> None:
        """As `run_by_index`. Names that the signature lacks are ignored."""
        signature = self._named(signature_key)
        self._run(signature, signature.inputs.pick(input_map), signature.outputs.pick(output_map))

    def is_fully_accelerated(self) -> bool:
        """Whether no node of a signature is left to the builtin kernels."""
        plans = (_core.plan_details(self._interpreter, subgraph) for subgraph in self._plan_all())
        return all(plan["nodes"][node]["delegate"] for plan in plans for node in plan["order"])

    def is_non_cpu_fully_accelerated(self) -> bool:
        """Never: all runs on the CPU."""
        return False

    def get_delegation_metrics(self) -> DelegationMetrics:
        """How many nodes the signatures have, and how many of them the default delegates took."""
        plans = {subgraph: _core.plan_details(self._interpreter, subgraph) for subgraph in self._plan_all()}
        nodes = [node for plan in plans.values() for node in plan["nodes"]]
        partitions = sum(bool(node["delegate"]) for node in nodes)
        cpu = AcceleratorDelegationMetrics(
            accelerator_name="CpuAccelerator",
            hardware_type=int(HardwareAccelerator.CPU),
            delegated_node_count=sum(node["replaced_by"] != -1 for node in nodes),
            partition_count=partitions,
        )
        return DelegationMetrics(total_node_count=len(nodes) - partitions, accelerators=[cpu])

    def close(self) -> None:
        """Frees the model and its threads. Buffers stay valid."""
        self._listed = None
        self._interpreter.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def _signatures(self) -> list[_Signature]:
        if self._listed is None:
            raise CompiledModelError("The model is closed")
        return self._listed

    def _at(self, index: int) -> _Signature:
        signatures = self._listed or self._signatures
        if not 0 <= index < len(signatures):
            raise CompiledModelError(f"There is no signature {index}: the model has {len(signatures)}")
        return signatures[index]

    def _named(self, key: str) -> _Signature:
        if (index := self.get_signature_index(key)) < 0:
            raise CompiledModelError(f"The model has no signature {key!r}; it has {list(self.get_signature_list())}")
        return self._signatures[index]

    def _plan_all(self) -> list[int]:
        subgraphs = [signature.inputs.subgraph for signature in self._signatures]
        for subgraph in subgraphs:
            _core.allocate(self._interpreter, subgraph)
        return subgraphs

    def _layout(self, side: _Side, position: int) -> _core.Layout:
        if side.kind == "output":
            _core.allocate(self._interpreter, side.subgraph)
        return _core.tensor_layout(self._interpreter, side.subgraph, side.tensor(position))

    def _details(self, side: _Side) -> dict[str, Any]:
        details = {}
        for position, key in enumerate(side.names):
            name, type_name, shape, _ = self._layout(side, position)
            details[key] = {"name": name, "index": side.tensors[position], "dtype": type_name, "shape": list(shape)}
        return details

    def _requirements(self, side: _Side, position: int) -> dict[str, Any]:
        return {"buffer_size": self._layout(side, position)[-1], "supported_types": [_HOST_MEMORY]}

    def _create(self, side: _Side, position: int) -> TensorBuffer:
        _, type_name, shape, _ = self._layout(side, position)
        buffer = TensorBuffer(_core.lendable_array(self._interpreter, side.subgraph, side.tensors[position]))
        buffer._type, buffer._shape = type_name, list(shape)
        return buffer

    def _run(self, signature: _Signature, sources: list[TensorBuffer], targets: list[TensorBuffer]) -> None:
        _, inputs, outputs = signature
        try:
            _core.run_on_buffers(self._interpreter, inputs.subgraph, inputs.tensors, outputs.tensors, sources, targets)
        except (AttributeError, ValueError) as error:
            # The engine refuses all of these too, but knows no names.
            inputs.check(sources)
            outputs.check(targets)
            raise (error if isinstance(error, RuntimeError) else CompiledModelError(error)) from None


def _list_signatures(interpreter: Interpreter) -> list[_Signature]:
    def side(kind: str, subgraph: int, tensors: Iterable[tuple[str, int]]) -> _Side:
        pairs = list(tensors)
        return _Side(kind, subgraph, [name for name, _ in pairs], [index for _, index in pairs])

    if signatures := _core.signatures(interpreter):
        return [
            _Signature(key, side("input", subgraph, inputs.items()), side("output", subgraph, outputs.items()))
            for key, subgraph, inputs, outputs in signatures
        ]
    sides = (("input", _core.input_details(interpreter)), ("output", _core.output_details(interpreter)))
    main = (side(kind, 0, ((each["name"], each["index"]) for each in details)) for kind, details in sides)
    return [_Signature(_PLACEHOLDER_KEY, *main)]
