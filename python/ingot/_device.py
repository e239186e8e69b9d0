"""Arrays in a GPU's memory."""

from typing import Any

import numpy as np

from . import _bridge, _native


class DeviceArray:
    """An array on a GPU, complete. `torch.from_dlpack` and its kin take it without a copy."""

    def __init__(self, memory: object, element_type: int, dims: _bridge.Array, gpu: int) -> None:
        self._memory = memory
        self._element_type = element_type
        self._dims = dims.copy()
        self._gpu = gpu

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._dims.tolist())

    @property
    def dtype(self) -> np.dtype[Any]:
        return _bridge.dtype(self._element_type)

    @property
    def address(self) -> int:
        return _native.address(self._memory)

    def fill(self, values: _bridge.Array) -> None:
        """Copies an array of the same type and shape from the host."""
        _bridge.check_alike(values, self.dtype, self.shape)
        _native.transfer(self._memory, np.require(values, None, "C"), values.nbytes, True)

    def numpy(self) -> _bridge.Array:
        """Copies it to the host."""
        array = np.empty(self.shape, self.dtype)
        _native.transfer(self._memory, array, array.nbytes, False)
        return array

    def __dlpack_device__(self) -> tuple[int, int]:
        return _bridge.DLPACK_CUDA, self._gpu

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        del stream  # Nothing is pending.
        if dl_device == (_bridge.DLPACK_CPU, 0) and copy is not False:
            return self.numpy().__dlpack__(max_version=max_version, copy=True)
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a DeviceArray is shared where it lies, or copied to the CPU")
        return _native.export(self._memory, self._element_type, self._dims)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, gpu={self._gpu})"
