"""Checking the arguments that many functions share, and encoding them for the extension."""

import operator
import os
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ._errors import ArgumentError


class ModelProto(Protocol):
    """An onnx.ModelProto, named without importing onnx."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802 - protobuf's name


Path = str | os.PathLike[str]
Source = Path | bytes | bytearray | memoryview | ModelProto
Device = str | int | None
Shapes = Mapping[str, Sequence[int]]


def wrong(name: str, value: object, expected: str) -> ArgumentError:
    is_plain = isinstance(value, (str, int, float, list, tuple, dict, type(None)))
    found = reprlib.repr(value) if is_plain else f"of the type {type(value).__name__}"
    return ArgumentError(f"{name} is {found}, expected {expected}")


def expect(name: str, value: object, kind: Any, expected: str) -> None:
    if not isinstance(value, kind):
        raise wrong(name, value, expected)


def count(name: str, value: Any, bits: int = 31) -> int:
    """A whole number that C can hold. The library checks its range."""
    if not isinstance(value, (int, np.integer)) or not -(2**bits) <= value < 2**bits:
        raise wrong(name, value, f"a whole number below 2**{bits}")
    return int(value)


def positive(name: str, value: Any) -> float:
    """To the library 0 is the default, which a caller asks for with None."""
    if value is None:
        return 0.0
    if not isinstance(value, (int, float, np.integer, np.floating)) or not value > 0:
        raise wrong(name, value, "a number above 0")
    return float(value)


def names(name: str, given: Any) -> list[str]:
    """A lone name needs no list."""
    listed = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if not all(isinstance(item, str) for item in listed):
        raise wrong(name, given, "a list of names")
    return listed


def encode_shapes(name: str, shapes: Shapes | None) -> list[tuple[str, NDArray[np.int64]]]:
    expect(name, shapes, Mapping | None, "a dict from input names to shapes")
    encoded = []
    for key, shape in (shapes or {}).items():
        expect(f"a key of {name}", key, str, "an input's name")
        try:
            encoded.append((key, np.array([operator.index(size) for size in shape], np.int64)))
        except (TypeError, OverflowError):
            raise wrong(f"{name}[{key!r}]", shape, "whole numbers, as in (1, 3, 8, 8)") from None
    return encoded


def encode_path(name: str, path: Path) -> bytes:
    expect(name, path, (str, bytes, os.PathLike), "a path")
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ArgumentError(f"{name} holds a null character, expected a path")
    return encoded


def encode_source(name: str, source: Source) -> tuple[bytes, bool]:
    """Returns a path or a file's contents, and whether it is a path."""
    if isinstance(source, (str, os.PathLike)):
        return encode_path(name, source), True
    if isinstance(source, (bytes, bytearray, memoryview)):
        return bytes(source), False
    if not hasattr(source, "SerializeToString"):
        found = type(source).__name__
        raise ArgumentError(f"{name} is a {found}, expected a path, bytes or a ModelProto")
    return source.SerializeToString(), False


def encode_device(device: Device) -> str | None:
    return None if device is None else str(device)
