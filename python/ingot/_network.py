"""Writing a model node by node."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _bridge, _native
from ._arguments import expect
from ._errors import ArgumentError

# Shared by all networks, so that a body's values do not hide those around it.
_value_numbers = itertools.count()


class Network:
    """A model that has no ONNX file. `build` and `InferenceSession` take it as they take one.

    >>> network = Network()
    >>> x = network.input("x", "float32", ["batch", 3])
    >>> (y,) = network.node("Softmax", x, axis=1)
    >>> network.output(y)
    """

    def __init__(self, opset: int = 21) -> None:
        self._native = _native.network(opset)

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str | None]) -> str:
        """Returns the name. A dynamic dimension is a name of its own, or None."""
        sizes = [-1 if isinstance(d, str) or d is None else operator.index(d) for d in shape]
        names = [d if isinstance(d, str) else "" for d in shape]
        element_type = _bridge.element_type(np.dtype(dtype))
        _native.network_input(self._native, name, element_type, np.array(sizes, np.int64), names)
        return name

    def weight(self, name: str, value: ArrayLike) -> str:
        """Copies the value, and returns the name."""
        array = np.asarray(value)
        _native.network_tensor(self._native, name, _bridge.element_type(array.dtype), array, False)
        return name

    def node(
        self,
        op: str,
        /,
        *inputs: str | None,
        outputs: int | Sequence[str] = 1,
        name: str | None = None,
        **attributes: Any,
    ) -> list[str]:
        """Adds an operator such as "Conv" or "com.microsoft.Gelu", and returns its outputs' names.

        Args:
            inputs: Names of values. None leaves an optional one out.
            outputs: Their names, or how many to make up.
            attributes: Numbers, strings, lists of either, arrays, or Networks as subgraphs.
        """
        for value in inputs:
            if not isinstance(value, str | None):
                raise ArgumentError(
                    f"an input of {op} has the type {type(value).__name__}, expected one name, "
                    "as `input`, `weight` and `node` give them"
                )
        if isinstance(outputs, int):
            names = [f"{op}:{next(_value_numbers)}" for _ in range(outputs)]
        else:
            names = [outputs] if isinstance(outputs, str) else list(outputs)
        encoded = {key: _attribute(key, value) for key, value in attributes.items()}
        _native.network_node(self._native, op, name, [value or "" for value in inputs], names)
        for key, (element_type, value) in encoded.items():
            if isinstance(attributes[key], np.ndarray):
                _native.network_tensor(self._native, key, element_type, value, True)
            else:
                _native.network_attribute(self._native, key, element_type, value)
        return names

    def output(self, *names: str) -> None:
        for name in names:
            expect("an output", name, str, "one name; `node` gives a list of them")
            _native.network_output(self._native, name)

    def SerializeToString(self) -> bytes:  # noqa: N802 - as an onnx.ModelProto has it
        """The network as an ONNX model."""
        return _native.network_model(self._native)


def _attribute(name: str, value: Any) -> tuple[int, Any]:
    """Returns an element type, and the value as the extension takes it."""
    if isinstance(value, Network):
        return 0, value._native
    if isinstance(value, str):
        return 0, value
    if isinstance(value, np.ndarray):
        return _bridge.element_type(value.dtype), value
    array = np.asarray(value)
    kinds = {"b": "int64", "i": "int64", "u": "int64", "f": "float32", "U": "object"}
    would_wrap = array.dtype.kind == "u" and (array >= 2**63).any()
    if array.ndim > 1 or array.dtype.kind not in kinds or would_wrap:
        raise ArgumentError(f"attribute {name!r} cannot be {value!r}")
    array = array.astype(kinds[array.dtype.kind] if array.size else "int64")
    return _bridge.element_type(array.dtype), array
