"""The parts of the border with the library that the extension leaves to Python."""

import logging
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _errors

Array = np.ndarray[Any, np.dtype[Any]]

logger = logging.getLogger("ingot")

# ONNX's and NumPy's names, indexed by ig_dtype.
ELEMENT_TYPES = (
    ("undefined", "void"),
    ("float", "float32"),
    ("uint8", "uint8"),
    ("int8", "int8"),
    ("uint16", "uint16"),
    ("int16", "int16"),
    ("int32", "int32"),
    ("int64", "int64"),
    ("string", "object"),
    ("bool", "bool"),
    ("float16", "float16"),
    ("double", "float64"),
    ("uint32", "uint32"),
    ("uint64", "uint64"),
    ("complex64", "complex64"),
    ("complex128", "complex128"),
    ("bfloat16", "bfloat16"),
    ("float8e4m3fn", "float8_e4m3fn"),
    ("float8e4m3fnuz", "float8_e4m3fnuz"),
    ("float8e5m2", "float8_e5m2"),
    ("float8e5m2fnuz", "float8_e5m2fnuz"),
    ("uint4", "uint4"),
    ("int4", "int4"),
    ("float4e2m1", "float4_e2m1fn"),
    ("float8e8m0", "float8_e8m0fnu"),
    ("uint2", "uint2"),
    ("int2", "int2"),
    ("float6e2m3", "float6_e2m3fn"),
    ("float6e3m2", "float6_e3m2fn"),
)
_FIRST_NARROW_TYPE = 16
# Neither strings, nor types that ingot packs and NumPy does not.
WHOLE_BYTE_TYPES = frozenset([*range(1, 8), *range(9, 21), 24])
DLPACK_CPU, DLPACK_CUDA = 1, 2
_DLPACK_VERSION = (1, 1)

# By ig_code.
_ERRORS = {
    1: _errors.ArgumentError,
    2: _errors.ModelError,
    3: _errors.UnsupportedError,
    4: _errors.EngineError,
    5: _errors.FileError,
    6: _errors.OutOfMemoryError,
}


def error(code: int, message: str) -> _errors.Error:
    return _ERRORS.get(code, _errors.Error)(message)


def log(level: int, message: str) -> None:
    logger.log((logging.DEBUG, logging.INFO, logging.WARNING)[level], "%s", message)


def main_thread() -> int | None:
    return threading.main_thread().ident


def dtype(element_type: int) -> np.dtype[Any]:
    name = ELEMENT_TYPES[element_type][1]
    if element_type < _FIRST_NARROW_TYPE:
        return np.dtype(name)
    try:
        import ml_dtypes  # noqa: PLC0415 - only models with narrow types need it
    except ImportError as cause:
        raise _errors.UnsupportedError(f"{name} arrays need: pip install ml_dtypes") from cause
    scalar: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(scalar)


def element_type(wanted: np.dtype[Any]) -> int:
    name = "object" if wanted.kind in "SU" else wanted.name
    for number, (_, numpy_name) in enumerate(ELEMENT_TYPES):
        if number and numpy_name == name:
            return number
    raise _errors.ArgumentError(f"ONNX has no element type for {name}")


def check_alike(array: Array, wanted: np.dtype[Any], shape: tuple[int, ...]) -> None:
    if array.dtype != wanted or array.shape != shape:
        found = f"{array.dtype} {array.shape}"
        raise _errors.ArgumentError(f"the array is {found}, expected {wanted} {shape}")


def feeds(mapping: object) -> dict[Any, Any]:
    if not isinstance(mapping, Mapping):
        found = type(mapping).__name__
        raise _errors.ArgumentError(f"the inputs are a {found}, expected a dict of names to arrays")
    return dict(mapping)


def sample(given: object, names: list[str]) -> list[object]:
    """A calibration sample's value for each input, or None. A lone input needs no dict."""
    values = feeds(given) if isinstance(given, Mapping) or len(names) != 1 else {names[0]: given}
    for name in values:
        if name not in names:
            raise _errors.ArgumentError(f"there is no input {name!r}; the inputs are {names}")
    if all(value is None for value in values.values()):
        raise _errors.ArgumentError(f"it holds no input; the inputs are {names}")
    return [values.get(name) for name in names]


def is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == DLPACK_CUDA


def device_capsule(value: Any, name: str, gpu: int, stream: int) -> object:
    """Returns a DLPack capsule, or None for a value that is not on a GPU. `gpu` is the engine's."""
    if not is_on_gpu(value):
        return None
    index = value.__dlpack_device__()[1]
    if index != gpu:
        engine = f"GPU {gpu}" if gpu >= 0 else "the CPU"
        raise _errors.ArgumentError(f"{name!r} is on GPU {index}, and the engine on {engine}")
    try:
        return _capsule_of(value, stream)
    except BufferError as cause:
        raise _errors.ArgumentError(f"{name!r}: {cause}") from None


def _capsule_of(value: Any, stream: int | None) -> object:
    try:
        return value.__dlpack__(stream=stream, max_version=_DLPACK_VERSION)
    except TypeError:  # from a producer that predates DLPack 1.0
        return value.__dlpack__(stream=stream)


def device_array(memory: object, element_type: int, dims: Array, gpu: int) -> object:
    from ._device import DeviceArray  # noqa: PLC0415 - it needs the extension, which needs this

    return DeviceArray(memory, element_type, dims, gpu)


def _narrow_capsule(value: Any, wanted: np.dtype[Any]) -> object:
    """A DLPack capsule of a host tensor whose type NumPy cannot take that way, or None."""
    is_narrow = wanted.name.startswith(("bfloat16", "float8"))
    if not is_narrow or isinstance(value, np.ndarray) or not hasattr(value, "__dlpack_device__"):
        return None
    try:
        return _capsule_of(value, None) if value.__dlpack_device__()[0] == DLPACK_CPU else None
    except BufferError:  # as from an OrtValue around an array of ml_dtypes
        return None


def dense(value: Any, wanted: np.dtype[Any], name: str, role: str = "input") -> object:
    """Returns a row-major, aligned, native array of `wanted`; for strings, of bytes objects.

    For a narrow type, it may return a DLPack capsule instead.
    """
    if capsule := _narrow_capsule(value, wanted):
        return capsule
    try:
        if wanted.kind == "O":
            array = _encoded(value)
        elif isinstance(value, np.generic) or not isinstance(value, (list, tuple, int, float)):
            array = _typed(value, wanted)
        else:
            array = _from_numbers(value, wanted)
    except (TypeError, ValueError, OverflowError) as cause:
        raise _errors.ArgumentError(f"{role} {name!r}: {cause}") from None
    return np.require(array, wanted, ("C", "A"))


def _typed(value: Any, wanted: np.dtype[Any]) -> Array:
    """A value that has an element type of its own is never converted to another."""
    only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    array = np.from_dlpack(value) if only_dlpack else np.asarray(value)
    if array.dtype.name != wanted.name:
        raise TypeError(f"the element type is {array.dtype.name}, expected {wanted.name}")
    return array


def _from_numbers(value: Any, wanted: np.dtype[Any]) -> Array:
    """Python's numbers may round to a float type, but must fit an integer type exactly."""
    if np.asarray(value).dtype.kind in "OSU":
        raise TypeError(f"the elements are not all numbers that fit {wanted.name}")
    array = np.array(value, wanted)
    exact = wanted.name.startswith(("int", "uint", "bool"))
    if exact and not np.array_equal(array.astype(object), np.array(value, object)):
        raise ValueError(f"the elements do not all fit {wanted.name}")
    return array


def _encoded(value: Any) -> Array:
    strings = np.array(value, object, order="C")
    flat = strings.reshape(-1)
    for index, text in enumerate(flat):
        if isinstance(text, str):
            flat[index] = text.encode(errors="surrogateescape")
        elif not isinstance(text, bytes):
            raise TypeError(f"an element is a {type(text).__name__}, expected str or bytes")
    return strings
