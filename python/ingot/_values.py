"""ONNX Runtime's OrtValue: an array on the host or on a GPU."""

import ctypes
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _bridge
from ._device import DeviceArray
from ._engine import Engine, build
from ._errors import ArgumentError
from ._network import Network

ElementType = DTypeLike | int  # NumPy's, or a number of onnx.TensorProto


class OrtValue:
    """Made by the static methods below, or by a run with an IOBinding."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: _bridge.Array, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """On the host it shares the array's memory."""
        if not is_gpu(device_type):
            return OrtValue(np.asarray(numpy_obj))
        value = OrtValue.ortvalue_from_shape_and_type(
            numpy_obj.shape, numpy_obj.dtype, device_type, device_id
        )
        value.update_inplace(numpy_obj)
        return value

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        """Its elements are not filled in."""
        dtype, sizes = layout(element_type, shape)
        if not is_gpu(device_type):
            return OrtValue(np.empty(sizes, dtype))
        return OrtValue(_on_gpu(_allocator(device_id), dtype, sizes, 0))

    def numpy(self) -> _bridge.Array:
        """The array itself, or a copy of one on a GPU."""
        array: _bridge.Array = self._value.numpy() if self._is_on_gpu() else self._value
        return array

    def update_inplace(self, np_arr: _bridge.Array) -> None:
        if self._is_on_gpu():
            self._value.fill(np_arr)
        else:
            _bridge.check_alike(np_arr, self._value.dtype, self._value.shape)
            self._value[...] = np_arr

    def data_ptr(self) -> int:
        """Of dense, row-major elements. An array that lies otherwise gives way to a copy."""
        if self._is_on_gpu():
            return int(self._value.address)
        flags, dtype = self._value.flags, self._value.dtype
        if not (flags.c_contiguous and flags.aligned and dtype.isnative):
            self._value = np.array(self._value, dtype.newbyteorder("="), order="C")
        return int(self._value.ctypes.data)

    def device_name(self) -> str:
        return "cuda" if self._is_on_gpu() else "cpu"

    def shape(self) -> list[int]:
        return list(self._value.shape)

    def element_type(self) -> int:
        return _bridge.element_type(self._value.dtype)

    def data_type(self) -> str:
        return f"tensor({_bridge.ELEMENT_TYPES[self.element_type()][0]})"

    def tensor_size_in_bytes(self) -> int:
        return int(math.prod(self._value.shape) * self._value.dtype.itemsize)

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, (np.ndarray, DeviceArray))

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, index = self._value.__dlpack_device__()
        return kind, index

    def __dlpack__(self, **options: Any) -> object:
        return self._value.__dlpack__(**options)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> _bridge.Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def _is_on_gpu(self) -> bool:
        return isinstance(self._value, DeviceArray)

    def _overlaps(self, other: "OrtValue") -> bool:
        if other.is_tensor_sequence():
            return any(self._overlaps(OrtValue(item)) for item in other._value)
        if not other.is_tensor() or self._is_on_gpu() != other._is_on_gpu():
            return False
        if not self._is_on_gpu():
            return np.may_share_memory(self._value, other._value)
        distance = other.data_ptr() - self.data_ptr()
        return -other.tensor_size_in_bytes() < distance < self.tensor_size_in_bytes()


def is_gpu(device_type: str) -> bool:
    if device_type not in ("cpu", "cuda"):
        raise ArgumentError(f"the device type is {device_type!r}, expected 'cpu' or 'cuda'")
    return device_type == "cuda"


def layout(element_type: ElementType, shape: Sequence[int]) -> tuple[np.dtype[Any], list[int]]:
    sizes = [operator.index(size) for size in shape]
    if min(sizes, default=0) < 0 or math.prod(sizes) >= 2**59:
        raise ArgumentError(f"no array can have the shape {sizes}")
    if not isinstance(element_type, int):
        element_type = _bridge.element_type(np.dtype(element_type))
    if element_type not in _bridge.WHOLE_BYTE_TYPES:
        raise ArgumentError(f"the element type is {element_type}, expected numbers of whole bytes")
    return _bridge.dtype(element_type), sizes


def borrow(gpu: Engine | None, dtype: np.dtype[Any], shape: list[int], address: int) -> OrtValue:
    """Views the caller's memory: on the GPU of the engine `gpu`, or else on the host."""
    size = math.prod(shape) * dtype.itemsize
    if size and (address <= 0 or address % dtype.alignment):
        raise ArgumentError(f"an array of {dtype} cannot lie at address {address:#x}")
    if gpu:
        return OrtValue(_on_gpu(gpu, dtype, shape, address))
    if not size:
        return OrtValue(np.empty(shape, dtype))
    memory = (ctypes.c_char * size).from_address(address)
    return OrtValue(np.frombuffer(memoryview(memory), dtype).reshape(shape))


def _on_gpu(engine: Engine, dtype: np.dtype[Any], shape: list[int], address: int) -> DeviceArray:
    """Allocates if the address is 0."""
    memory = engine._native.device_memory(math.prod(shape) * dtype.itemsize, address)
    gpu = int(engine.device.removeprefix("cuda:"))
    return DeviceArray(memory, _bridge.element_type(dtype), np.array(shape, np.int64), gpu)


@functools.cache
def _allocator(gpu: int) -> Engine:
    """The library gives out a GPU's memory through an engine. This one does nothing else."""
    network = Network()
    network.output(network.input("x", "float32", [1]))
    return build(network, device=gpu, optimization_level=0)
