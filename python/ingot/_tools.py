"""Checking, inspecting and simplifying files, as the commands of those names do."""

from dataclasses import dataclass
from typing import Any

from . import _native
from ._arguments import Device, Path, Shapes, encode_device, encode_path, encode_shapes
from ._bridge import logger


@dataclass(frozen=True)
class Remark:
    kind: str  # "problem", "dormant", "slow", "host", "rewritten" or "remains"
    subject: str  # a node, weight or input; "" for the whole model
    text: str
    remedy: str


@dataclass(frozen=True)
class Contents:
    inputs: dict[str, str]  # their types, such as "float32[batch,3]"
    outputs: dict[str, str]
    opsets: dict[str, int]
    operators: dict[str, int]
    weights: dict[str, int]  # how many elements each type has
    errors: dict[str, float]  # of an engine's outputs, if they were measured
    weight_bytes: int
    gflop: float | None  # None if the model cannot be imported, or lacks a small weight
    targets: list[str]  # of an engine's plans
    missing_data: list[str]  # what is wrong with each file of external data that is at fault
    kind: str  # "model", "engine" or "stripped engine"
    producer: str
    warning: str | None  # why an engine's outputs may be wrong


def check(model: Path, *, device: Device = None) -> list[Remark]:
    """What stops an ONNX file from running, or slows it. It runs unless there is a "problem"."""
    remarks = _native.check(encode_path("the model", model), encode_device(device))
    return [Remark(*remark) for remark in remarks]


def inspect(file: Path) -> Contents:
    """What an ONNX or engine file holds. Nothing is built or loaded."""
    tables, weight_bytes, operations, *rest = _native.inspect(encode_path("the file", file))
    gflop = operations / 1e9 if operations >= 0 else None
    fields: list[Any] = [*map(dict, tables), weight_bytes, gflop, *rest]
    return Contents(*fields)


def simplify(
    model: Path,
    output: Path,
    *,
    shapes: Shapes | None = None,
    runtime: str | None = None,
) -> list[Remark]:
    """Writes a folded, cleaned ONNX file, once it has given the original's outputs.

    Args:
        shapes: Fixed shapes, by the inputs' names.
        runtime: "tensorrt-7" or "tensorrt-8" also rewrites what that refuses, which is returned.
    """
    paths = encode_path("the model", model), encode_path("output", output)
    remarks, excuse = _native.simplify(*paths, encode_shapes("shapes", shapes), runtime)
    if excuse:
        logger.warning("The result is not verified, since %s", excuse)
    return [Remark(*remark) for remark in remarks]
