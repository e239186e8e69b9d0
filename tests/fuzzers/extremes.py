"""Copies of a model, each with one number at an edge that random mutation seldom finds."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, numpy_helper

INTEGERS = (0, -1, -2, 2**31 - 1, 2**32 + 1, 2**63 - 1, -(2**63))
FLOATS = (0.0, -1.0, 1e30, math.inf, math.nan)
LONG_AXES = (2**31 + 1, 2**44)
MOST_ELEMENTS = 4096  # of a feed, as in support/inputs.c


def ends(count: int) -> set[int]:
    return {0, count - 1} if count else set()


def tensors_of(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    suggested = (t for info in model.training_info for t in info.initialization.initializer)
    return [*model.graph.initializer, *suggested]


def with_attributes(model: onnx.ModelProto) -> Iterator[bytes]:
    for attribute in (a for node in model.graph.node for a in node.attribute):
        original = attribute.SerializeToString()
        if attribute.type in (AttributeProto.INT, AttributeProto.FLOAT):
            field, values = ("i", INTEGERS) if attribute.type == attribute.INT else ("f", FLOATS)
            for value in values:
                setattr(attribute, field, value)
                yield model.SerializeToString()
        for index, value in itertools.product(ends(len(attribute.ints)), INTEGERS):
            attribute.ParseFromString(original)
            attribute.ints[index] = value
            yield model.SerializeToString()
        attribute.ParseFromString(original)


def with_elements(model: onnx.ModelProto) -> Iterator[bytes]:
    for tensor in tensors_of(model):
        original, array = tensor.SerializeToString(), numpy_helper.to_array(tensor)
        values: Any = {"i": INTEGERS, "f": FLOATS if array.size <= 8 else ()}.get(array.dtype.kind)
        for index, value in itertools.product(ends(array.size), values or ()):
            changed = array.copy()
            with np.errstate(all="ignore"):
                changed.flat[index] = np.array(value).astype(array.dtype)
            tensor.CopyFrom(numpy_helper.from_array(changed, tensor.name))
            yield model.SerializeToString()
        tensor.ParseFromString(original)


def resized(model: onnx.ModelProto, sizes: dict[int, int]) -> bytes:
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    for dim in (d for port in copy.graph.input for d in port.type.tensor_type.shape.dim):
        if dim.HasField("dim_value"):
            dim.dim_value = sizes.get(dim.dim_value, dim.dim_value)
    for weight in copy.graph.initializer:
        dims = [sizes.get(size, size) for size in weight.dims]
        if 0 in dims:
            weight.CopyFrom(
                onnx.TensorProto(name=weight.name, data_type=weight.data_type, dims=dims)
            )
    return copy.SerializeToString()


def with_sizes(model: onnx.ModelProto) -> Iterator[bytes]:
    """An empty tensor costs no memory, however long its other axes are."""
    shapes = (port.type.tensor_type.shape for port in model.graph.input)
    sizes = sorted({dim.dim_value for shape in shapes for dim in shape.dim} - {0})
    yield from (resized(model, {size: new}) for size in sizes for new in (0, *LONG_AXES))
    for (empty, long), length in itertools.product(itertools.permutations(sizes, 2), LONG_AXES):
        yield resized(model, {empty: 0, long: length})


def with_no_ranks(model: onnx.ModelProto) -> Iterator[bytes]:
    """Only the suggested feeds keep the shapes, so the build cannot tell which axis is meant."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    known = {tensor.name for tensor in tensors_of(copy)}
    suggested = (copy.training_info or [copy.training_info.add()])[0].initialization.initializer
    for port in (p for p in copy.graph.input if p.type.HasField("tensor_type")):
        shape = [dim.dim_value or 2 for dim in port.type.tensor_type.shape.dim]
        if port.name not in known and math.prod(shape) <= MOST_ELEMENTS:
            suggested.append(numpy_helper.from_array(np.zeros(shape, bool), port.name))
        port.type.tensor_type.ClearField("shape")
    yield copy.SerializeToString()
    yield from with_attributes(copy)


def extremes(seed: bytes) -> Iterator[bytes]:
    model = onnx.ModelProto.FromString(seed)
    for vary in (with_attributes, with_elements, with_sizes, with_no_ranks):
        yield from vary(model)
