"""ingot behind the interface of onnx.backend, which ONNX's test runner drives."""

from collections.abc import Mapping, Sequence
from typing import Any

from . import _native
from ._arguments import Source
from ._engine import Engine, build
from ._errors import ArgumentError, UnsupportedError

__all__ = ["PreparedModel", "prepare", "run_model", "supports_device"]


class PreparedModel:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def run(self, inputs: Any) -> list[Any]:
        """Takes a dict by name, a list in the order of the model's inputs, or the only input."""
        if isinstance(inputs, Mapping):
            return self.engine.run(inputs)
        values = inputs if isinstance(inputs, Sequence) else [inputs]
        names = [port.name for port in self.engine.inputs]
        if len(values) > len(names):
            raise ArgumentError(f"got {len(values)} inputs, expected {len(names)}: {names}")
        return self.engine.run(dict(zip(names, values, strict=False)))


def supports_device(device: str) -> bool:
    kind, _, index = device.partition(":")
    if kind == "CUDA":
        return (index or "0") in map(str, range(_native.gpu_count()))
    return kind == "CPU"


def prepare(model: Source, device: str = "CPU", **options: Any) -> PreparedModel:
    """Builds at optimization level 0. `options` are those of `ingot.build`."""
    if not supports_device(device):
        raise UnsupportedError(f"the device is {device!r}, expected 'CPU' or a 'CUDA' that is here")
    # ONNX's runner passes a case's tolerances along with the back end's own options.
    options = {key: value for key, value in options.items() if key not in ("rtol", "atol")}
    options.setdefault("optimization_level", 0)
    kind, _, index = device.partition(":")
    return PreparedModel(build(model, device="cpu" if kind == "CPU" else index or 0, **options))


def run_model(model: Source, inputs: Any, device: str = "CPU", **options: Any) -> list[Any]:
    return prepare(model, device, **options).run(inputs)
