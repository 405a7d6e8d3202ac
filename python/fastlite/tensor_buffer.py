"""The memory that a `CompiledModel` reads and writes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from fastlite.environment import Environment

__all__ = ["TensorBuffer"]

# The engine sees the types that NumPy itself lacks as integers.
_CARRIERS = {"bfloat16": "uint16", "float8_e4m3fn": "int8", "float8_e5m2": "int8"}


class CompiledModelError(ValueError, RuntimeError):
    """A buffer, name or index does not suit the model. LiteRT raises either kind for these."""


class TensorBuffer:
    """One tensor's memory, which belongs to the caller. Get it from a model, or from `create_from_host_memory`."""

    def __init__(self, capsule: NDArray[Any], environment: Environment | None = None) -> None:
        self._array: NDArray[Any] | None = capsule
        self._type = capsule.dtype.name
        self._shape = [capsule.size]

    @classmethod
    def create_from_host_memory(cls, data_array: NDArray[Any]) -> TensorBuffer:
        """A buffer that shares the memory of a C-contiguous array."""
        _check_array(data_array)
        if not (data_array.flags.c_contiguous and data_array.dtype.isnative):
            raise ValueError("A buffer can share only an array that is C-contiguous and in the machine's byte order")
        name = data_array.dtype.name
        if data_array.dtype.kind not in "biufc" and name not in _CARRIERS:
            raise ValueError(f"A buffer cannot hold values of type {name}")
        buffer = cls(np.asarray(data_array).view(_CARRIERS.get(name, name)))
        buffer._type = name
        return buffer

    def write(self, data_array: NDArray[Any]) -> None:
        """Copies an array of any shape to the start of the buffer."""
        array = self._array
        if (
            array is not None
            and type(data_array) is np.ndarray
            and data_array.shape == array.shape
            and data_array.dtype == array.dtype
        ):
            array[...] = data_array
        else:
            _check_array(data_array)
            self._start(data_array.size, data_array.dtype)[...] = data_array.reshape(-1)

    def read(self, num_elements: int, output_dtype: DTypeLike) -> NDArray[Any]:
        """A flat copy of the buffer's first elements."""
        array = self._array
        if array is not None and num_elements == array.size and array.dtype == output_dtype:
            return array.flatten()
        return self._start(num_elements, np.dtype(output_dtype)).copy()

    def get_tensor_details(self) -> dict[str, Any]:
        """The name of its `dtype`, and its `shape`. A buffer over host memory is flat."""
        _ = self.capsule
        return {"dtype": self._type, "shape": list(self._shape)}

    def destroy(self) -> None:
        """Lets go of the memory. Any later use raises."""
        self._array = None

    @property
    def capsule(self) -> NDArray[Any]:
        """The memory, as an array."""
        if self._array is None:
            raise CompiledModelError("The buffer has been destroyed")
        return self._array

    def _start(self, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        flat = self.capsule.reshape(-1)
        if dtype != flat.dtype:
            name = dtype.name
            if name != self._type and not (name in ("int8", "uint8") and count == flat.nbytes):
                raise CompiledModelError(f"The buffer has type {self._type}, not {name}")
            flat = flat.view(dtype.newbyteorder("="))
        if not 0 <= count <= flat.size:
            raise CompiledModelError(f"The buffer has {flat.size} elements, so it cannot move {count}")
        return flat[:count]


def _check_array(value: object) -> None:
    if not isinstance(value, np.ndarray):
        raise ValueError(f"data_array must be a NumPy array, but is a {type(value).__name__}")
