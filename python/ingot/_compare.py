"""Comparing an engine with its model as written, or with saved outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from . import _bridge
from ._arguments import Source, positive
from ._engine import Engine, build
from ._errors import ArgumentError


@dataclass(frozen=True)
class Finding:
    """How far one of the model's tensors is from what it should be."""

    tensor: str
    node: str
    """The ONNX node that makes the tensor."""
    node_type: str
    layer: str
    """The engine's layer that stands for that node."""
    precision: str
    diverges: bool
    error: float
    """The relative L2 error of floats, or the share of integers that differ."""
    largest_difference: float
    range: tuple[float, float]
    expected_range: tuple[float, float]
    overflows: int
    nans: int
    shrunken: bool
    remarks: str


@dataclass(frozen=True)
class Comparison:
    """What `compare` found. It is true if it passed, and prints as the command's report."""

    passed: bool
    tolerance: float
    outputs: list[Finding]
    tensors: list[Finding] = field(repr=False)
    """All that the engine stores, against the model as written, in the model's order."""
    first_divergent: Finding | None
    first_broken: Finding | None
    """The first tensor with an overflow or a NaN."""
    model_ms: float | None
    engine_ms: float | None
    report: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.report


def compare(
    model: Source | Engine,
    inputs: Mapping[str, Any] | None = None,
    *,
    expected: Mapping[str, Any] | None = None,
    tolerance: float | None = None,
    speed: bool = False,
    **build_options: Any,
) -> Comparison:
    """Runs an engine beside its model as written, and finds the first layer that diverges.

    Args:
        model: An engine, or a model to `build` with `build_options`.
        inputs: Without them, some are made up.
        expected: Outputs that another framework gave for `inputs`, by name, to judge by instead.
        tolerance: For each output's error. The default suits the types that the engine works in.
        speed: Also times a run of each.
    """
    if isinstance(model, Engine) and build_options:
        raise ArgumentError(f"the engine is built already, so it takes no {list(build_options)}")
    allowed = positive("tolerance", tolerance)
    engine = model if isinstance(model, Engine) else build(model, **build_options)
    if expected is not None and inputs is None and engine.inputs:
        raise ArgumentError("expected outputs need the inputs that gave them")
    passed, used, outputs, tensors, divergent, broken, model_ms, engine_ms, lines = (
        engine._native.compare(
            None if inputs is None else _bridge.feeds(inputs),
            None if expected is None else _by_position(engine, expected),
            allowed,
            speed,
        )
    )
    return Comparison(
        passed,
        used,
        [Finding(*fields) for fields in outputs],
        [Finding(*fields) for fields in tensors],
        Finding(*divergent) if divergent else None,
        Finding(*broken) if broken else None,
        model_ms or None,
        engine_ms or None,
        "\n".join(map(_printable, lines)),
    )


def _by_position(engine: Engine, expected: Mapping[str, Any]) -> list[Any]:
    names = [port.name for port in engine.outputs]
    if not isinstance(expected, Mapping) or all(value is None for value in expected.values()):
        raise ArgumentError(f"the expected outputs must be a dict with some of {names}")
    for name in expected:
        if name not in names:
            raise ArgumentError(f"there is no output {name!r}; the outputs are {names}")
    for port in engine.outputs:
        if expected.get(port.name) is not None:
            _bridge.dense(expected[port.name], port.dtype, port.name, "expected output")
    return [expected.get(name) for name in names]


def _printable(line: str) -> str:
    """Names come from the user's model, and may hold control characters."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
