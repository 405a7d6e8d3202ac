"""The interpreter, with the interface of `ai_edge_litert.interpreter`."""

from __future__ import annotations

import enum
import os
from typing import TYPE_CHECKING, Any

from fastlite import _core
from fastlite.delegates import BaseDelegate, _Keeper
from fastlite.external import Delegate, load_delegate

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import NoReturn, SupportsInt

    from numpy.typing import ArrayLike, NDArray
    from typing_extensions import Buffer, Self

    from fastlite.plugins import CustomOp

__all__ = ["Delegate", "Interpreter", "InterpreterWithCustomOps", "OpResolverType", "SignatureRunner", "load_delegate"]

_PICKLE_FORMAT = 1
_MAX_THREADS = 1024


@enum.unique
class OpResolverType(enum.Enum):
    """Chooses whether the default delegates apply: they do under AUTO and BUILTIN."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Interpreter(_core.InterpreterBase):
    """Runs a .tflite model.

    Calls from several threads take turns; `clone` makes an interpreter that runs beside this one.

    Args:
        model_path: The model's file.
        model_content: The model itself, as any bytes-like object, in place of `model_path`.
        experimental_delegates: Delegates to offer the graph to, ahead of the default ones.
        num_threads: How many threads run the model; 1 by default.
        experimental_op_resolver_type: BUILTIN_REF and BUILTIN_WITHOUT_DEFAULT_DELEGATES turn the default delegates off.
        experimental_preserve_all_tensors: Keeps every intermediate tensor of each `invoke`.
        experimental_disable_delegate_clustering: Keeps the file's order of nodes when forming partitions.
        experimental_default_delegate_latest_features: Has no effect: nothing is held back.
        experimental_compress_quantization_zero_points: Details list a tensor's zero points once if they are all equal.
        experimental_disable_delegate_node_fusion: Gives each delegated node a partition of its own.
        experimental_force_delegate_node_profiling: Has no effect.
        custom_ops: A `CustomOp` for each custom or Flex operator that Python is to run, by its name in the model.

    Raises:
        ValueError: The model cannot be read, or an argument is wrong.
    """

    # Pickles store the attributes in `__dict__` by name, so those names are part of their format.
    # The keeper is in a slot, so that copies and pickles leave it behind.
    __slots__ = ("__dict__", "__weakref__", "_keeper")

    def __init__(
        self,
        model_path: str | bytes | os.PathLike[str] | None = None,
        model_content: Buffer | None = None,
        experimental_delegates: Iterable[BaseDelegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        *,
        custom_ops: Mapping[str, CustomOp] | None = None,
    ) -> None:
        resolver = _resolver(experimental_op_resolver_type)
        if num_threads is not None and not (isinstance(num_threads, int) and num_threads >= 1):
            raise ValueError(f"num_threads should be an int >= 1, but is {num_threads!r}")
        settings = {
            "threads": min(num_threads or 1, _MAX_THREADS),
            "use_default_delegates": resolver in (OpResolverType.AUTO, OpResolverType.BUILTIN),
            "preserve_all_tensors": bool(experimental_preserve_all_tensors),
            "keep_node_order": bool(experimental_disable_delegate_clustering),
            "single_node_partitions": bool(experimental_disable_delegate_node_fusion),
            "custom_ops": _checked_custom_ops(custom_ops),
        }
        self._compress_zero_points = experimental_compress_quantization_zero_points
        self._start(_load(model_path, model_content), settings, experimental_delegates or ())

    def _start(self, model: _core.LoadedModel, settings: dict[str, Any], delegates: Iterable[BaseDelegate]) -> None:
        keeper = _Keeper()
        _core.open(self, model, keeper, **settings)
        self._keeper = keeper
        self._settings = settings
        self._delegates: list[BaseDelegate] = []
        self._batch_workers: list[Interpreter] = []
        for delegate in delegates:
            self.modify_graph_with_delegate(delegate)

    def modify_graph_with_delegate(self, delegate: BaseDelegate) -> None:
        """Offers `delegate` the nodes that your earlier delegates left, before or after allocation."""
        if not isinstance(delegate, BaseDelegate):
            raise TypeError(f"Expected one of fastlite's delegates, but got {type(delegate).__name__}")
        _core.add_delegate(self, delegate._attach(self._keeper))
        self._delegates.append(delegate)
        self._batch_workers = []

    @property
    def experimental_compress_quantization_zero_points(self) -> bool:
        return self._compress_zero_points

    def num_subgraphs(self) -> int:
        """How many subgraphs the model has."""
        return _core.subgraph_count(self)

    def get_input_details(self) -> list[dict[str, Any]]:
        """Describes each input: `name`, `index`, `shape`, `shape_signature`, `dtype`, quantization and sparsity."""
        return self._present(_core.input_details(self))

    def get_output_details(self) -> list[dict[str, Any]]:
        """Describes each output, as `get_input_details` does."""
        return self._present(_core.output_details(self))

    def get_tensor_details(self, subgraph_index: int = 0) -> list[dict[str, Any]]:
        """Describes each tensor of a subgraph, as `get_input_details` does."""
        return self._present(_core.all_tensor_details(self, subgraph_index))

    def _get_tensor_details(self, tensor_index: SupportsInt, subgraph_index: SupportsInt = 0) -> dict[str, Any]:
        return self._present([_core.tensor_details(self, int(tensor_index), int(subgraph_index))])[0]

    def _present(self, tensors: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if self._compress_zero_points:
            for parameters in (tensor["quantization_parameters"] for tensor in tensors):
                zero_points = parameters["zero_points"]
                if (zero_points == zero_points[:1]).all():
                    parameters["zero_points"] = zero_points[:1]
        return tensors

    def _get_op_details(self, op_index: SupportsInt) -> dict[str, Any]:
        return _core.node_details(self, int(op_index))

    def _get_ops_details(self) -> list[dict[str, Any]]:
        return _core.all_node_details(self)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """The names of each signature's `inputs` and `outputs`, by its key."""
        return {
            key: {side: list(tensors) for side, tensors in signature.items()}
            for key, signature in self._get_full_signature_list().items()
        }

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return {key: {"inputs": inputs, "outputs": outputs} for key, _, inputs, outputs in _signatures(self)}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """A callable that runs one signature. The key may be left out if the model has only one."""
        if signature_key is None:
            keys = list(self._get_full_signature_list())
            if len(keys) != 1:
                raise ValueError(f"signature_key is needed unless the model has exactly one signature; it has {keys}")
            signature_key = keys[0]
        return SignatureRunner(self, signature_key)

    def run_batch(self, /, *inputs: ArrayLike, **named: ArrayLike) -> list[NDArray[Any]]:
        """Takes `run`'s arguments with one more leading axis, and stacks the samples' outputs along it.

        The samples are spread over `num_threads` threads. Each starts from this interpreter's state, which is left
        as it was.
        """
        from fastlite._batch import run_batch

        return run_batch(self, inputs, named)

    def reset_all_variables(self) -> None:
        """Resets the variable tensors but, as in LiteRT, not resource variables. `reset_state` resets both."""
        _core.reset_state(self, True)

    def reset_state(self) -> None:
        """Forgets all that earlier invocations left: variables of both kinds, hash tables and random generators."""
        _core.reset_state(self, False)

    def get_state(self) -> dict[str, NDArray[Any]]:
        """A copy of all that `reset_state` forgets."""
        return _core.get_state(self)

    def set_state(self, state: Mapping[str, ArrayLike]) -> None:
        """Restores what `get_state` returned, from any interpreter of the same model."""
        _core.set_state(self, dict(state))

    def clone(self) -> Self:
        """An independent interpreter that shares the weights, with a copy of the shapes, inputs and state."""
        return self._clone(self._settings)

    def _clone(self, settings: dict[str, Any]) -> Self:
        clone = type(self).__new__(type(self))
        clone._resume(_core.model_of(self), {**vars(self), "_settings": settings}, _core.snapshot(self))
        return clone

    def _resume(self, model: _core.LoadedModel, attributes: dict[str, Any], snapshot: _core.Snapshot) -> None:
        vars(self).update(attributes)
        self._start(model, self._settings, self._delegates)
        _core.restore(self, snapshot)

    def __copy__(self) -> Self:
        return self.clone()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        import copy

        clone = memo[id(self)] = self.clone()
        shared = ("_settings", "_delegates", "_batch_workers")
        vars(clone).update(copy.deepcopy({k: v for k, v in vars(self).items() if k not in shared}, memo))
        return clone

    def __reduce__(self) -> tuple[Any, ...]:
        import copyreg

        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": _PICKLE_FORMAT,
            "model": _core.model_of(self).content(),
            "attributes": {**vars(self), "_batch_workers": []},
            "snapshot": _core.snapshot(self),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("format") != _PICKLE_FORMAT:
            raise ValueError(
                f"The pickle has format version {state.get('format')}, but this fastlite reads {_PICKLE_FORMAT}"
            )
        self._resume(_core.load_content(state["model"]), state["attributes"], state["snapshot"])

    def close(self) -> None:
        """Frees the model, its memory and its threads. Views and clones stay valid; other use raises ValueError."""
        self._batch_workers = []
        _core.close(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _native_handle(self) -> NoReturn:
        raise NotImplementedError("_native_handle() is a pointer to LiteRT's C++ interpreter, which fastlite lacks")


def _signatures(interpreter: Interpreter) -> list[tuple[str, int, dict[str, int], dict[str, int]]]:
    """With the names sorted, as LiteRT's Interpreter lists them."""
    return [
        (key, subgraph, dict(sorted(inputs.items())), dict(sorted(outputs.items())))
        for key, subgraph, inputs, outputs in _core.signatures(interpreter)
    ]


def _resolver(value: object) -> OpResolverType:
    """LiteRT's enum serves too, since a program may have changed only its import of Interpreter."""
    if not isinstance(value, enum.Enum) or value.name not in OpResolverType.__members__:
        raise ValueError(f"Unrecognized op resolver type {value!r}: pass an OpResolverType")
    return OpResolverType[value.name]


def _checked_custom_ops(custom_ops: Mapping[str, CustomOp] | None) -> dict[str, CustomOp]:
    if not custom_ops:
        return {}
    from fastlite.plugins import CustomOp

    if not hasattr(custom_ops, "items") or not all(
        isinstance(name, str) and isinstance(op, CustomOp) for name, op in custom_ops.items()
    ):
        raise TypeError(f"custom_ops must map names to fastlite.CustomOp objects, but is {custom_ops!r}")
    return dict(custom_ops)


def _load(path: str | bytes | os.PathLike[str] | None, content: Buffer | str | None) -> _core.LoadedModel:
    if isinstance(content, str):
        if content:
            raise TypeError("model_content must be bytes, not str; a file's name goes in model_path")
    elif content is not None and memoryview(content).nbytes > 0:
        if path:
            raise ValueError("Can't both provide `model_path` and `model_content`")
        return _core.load_content(content)
    if not path:
        raise ValueError("`model_path` or `model_content` must be specified, and not be empty")
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError("model_path has a null byte; if it is the model itself, pass it as model_content")
    return _core.load_file(encoded)


class InterpreterWithCustomOps(Interpreter):
    """An `Interpreter` under LiteRT's other name. It accepts only `GenAIOpsRegisterer`, whose operators it has."""

    def __init__(self, custom_op_registerers: Iterable[object] | None = None, **kwargs: Any) -> None:
        if any(getattr(each, "__name__", each) != "GenAIOpsRegisterer" for each in custom_op_registerers or ()):
            raise ValueError(
                "custom_op_registerers write to LiteRT's C++ resolver, which fastlite lacks; pass custom_ops instead"
            )
        super().__init__(**kwargs)


class SignatureRunner:
    """Runs one signature: call it with the inputs by name, and it returns the outputs by name.

    A call resizes and allocates as needed, and is atomic. Get one from `Interpreter.get_signature_runner`.
    """

    # Each runner's `__call__` is a compiled function in a slot, so that a call passes through no Python frame.
    __slots__ = ("__call__", "__dict__", "__weakref__")
    __call__: Callable[..., dict[str, Any]]

    def __init__(self, interpreter: Interpreter | None = None, signature_key: str | None = None) -> None:
        if interpreter is None or not signature_key:
            raise ValueError("A SignatureRunner needs an interpreter and a signature_key")
        signatures = _signatures(interpreter)
        keys = [signature[0] for signature in signatures]
        if signature_key not in keys:
            raise ValueError(f"Invalid signature_key provided: {signature_key!r}; the model has {keys}")
        position = keys.index(signature_key)
        self._interpreter = interpreter
        self._signature_key, self._subgraph_index, self._inputs, self._outputs = signatures[position]
        function = _core.signature_function(interpreter, position, self._outputs)
        vars(SignatureRunner)["__call__"].__set__(self, function)

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        """Describes each input by its name in the signature, as `Interpreter.get_input_details` does."""
        return self._details(self._inputs)

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        """Describes each output by its name in the signature."""
        return self._details(self._outputs)

    def _details(self, tensors: dict[str, int]) -> dict[str, dict[str, Any]]:
        describe = self._interpreter._get_tensor_details
        return {name: describe(index, self._subgraph_index) for name, index in tensors.items()}

    def __reduce__(self) -> tuple[type[SignatureRunner], tuple[Interpreter, str]]:
        return type(self), (self._interpreter, self._signature_key)
