"""Checking, inspecting and simplifying files, as the commands of those names do."""

import logging
import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from . import _native
from ._engine import Device, Path, encode_device, encode_path
from ._errors import ArgumentError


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


def check(model: Path, *, device: Device = None) -> list[Remark]:
    """What stops an ONNX file from running, or slows it. It runs unless there is a "problem"."""
    remarks = _native.check(encode_path(model), encode_device(device))
    return [Remark(*remark) for remark in remarks]


def inspect(file: Path) -> Contents:
    """What an ONNX or engine file holds. Nothing is built or loaded."""
    tables, weight_bytes, operations, targets, missing = _native.inspect(encode_path(file))
    inputs, outputs, opsets, operators, weights, errors = map(dict, tables)
    gflop = operations / 1e9 if operations >= 0 else None
    return Contents(
        inputs, outputs, opsets, operators, weights, errors, weight_bytes, gflop, targets, missing
    )


def simplify(
    model: Path,
    output: Path,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    runtime: str | None = None,
) -> list[Remark]:
    """Writes a folded, cleaned ONNX file, once it has given the original's outputs.

    Args:
        shapes: Fixed shapes, by the inputs' names.
        runtime: "tensorrt-7" or "tensorrt-8" also rewrites what that refuses, which is returned.
    """
    if os.path.exists(model) and os.path.exists(output) and os.path.samefile(model, output):
        raise ArgumentError(f"{output} would overwrite the model")
    fixed = [
        (name, np.array([operator.index(size) for size in shape], np.int64))
        for name, shape in (shapes or {}).items()
    ]
    remarks, excuse = _native.simplify(encode_path(model), encode_path(output), fixed, runtime)
    if excuse:
        logging.getLogger("ingot").warning("The result is not verified, since %s", excuse)
    return [Remark(*remark) for remark in remarks]
