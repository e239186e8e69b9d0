"""Turning build's arguments about types into what the extension takes."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _bridge
from ._arguments import encode_path, expect
from ._errors import ArgumentError

Method = Literal["best", "minmax", "percentile", "entropy"]
# "fp16" or "float16", or a NumPy type.
Type = str | type[np.generic] | np.dtype[Any]
Samples = Iterable[Any] | str | os.PathLike[str]

_METHODS = ("best", "minmax", "percentile", "entropy")  # by ig_calibration
_SHORT_NAMES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}
_NUMBERS = {names[1]: number for number, names in enumerate(_bridge.ELEMENT_TYPES)}


class Settings(NamedTuple):
    """In the order in which python/extension/precision.c reads them."""

    bf16: bool
    int8: bool
    max_error: float
    data: Iterator[Any] | bytes | None
    cache: bytes
    method: int
    percentile: float
    demands: list[tuple[str, int, bool]]
    strict_types: bool
    input_types: NDArray[np.intc]
    output_types: NDArray[np.intc]
    marked_tensors: list[str]
    mark_unfused_tensors: bool


def method(name: Method, percentile: float | None) -> int:
    if name not in _METHODS:
        raise ArgumentError(f"the calibration method is {name!r}, expected one of {_METHODS}")
    return _METHODS.index("percentile" if name == "best" and percentile else name)


def samples(data: object) -> Iterator[Any] | bytes | None:
    if data is None:
        return None
    if isinstance(data, (str, os.PathLike)):
        return encode_path("calibration_data", data)
    # Iterating over a dict would give its keys.
    if isinstance(data, (Mapping, bytes)) or not isinstance(data, Iterable):
        found = type(data).__name__
        raise ArgumentError(f"the calibration data is a {found}, expected samples or a folder")
    return iter(data)


def demands(
    name: str, types: Mapping[str, Type] | None, *, of_output: bool
) -> list[tuple[str, int, bool]]:
    expect(name, types, Mapping | None, "a dict from node names to types")
    return [(node, _element_type(given), of_output) for node, given in (types or {}).items()]


def bindings(name: str, types: Type | Sequence[Type | None] | None) -> NDArray[np.intc]:
    if isinstance(types, (str, type, np.dtype)):
        types = [types]
    expect(name, types, Sequence | None, "one type such as 'fp16', or a list in the model's order")
    return np.array([0 if one is None else _element_type(one) for one in types or ()], np.intc)


def _element_type(given: Type) -> int:
    name = np.dtype(given).name if isinstance(given, (type, np.dtype)) else str(given).lower()
    name = _SHORT_NAMES.get(name, name)
    if not _NUMBERS.get(name):
        raise ArgumentError(f"the type is {given!r}, expected one such as 'fp32', 'fp16' or 'int8'")
    return _NUMBERS[name]
