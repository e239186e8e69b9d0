"""ingot: build an engine from an ONNX model, and run it.

>>> engine = ingot.build("model.onnx")
>>> (scores,) = engine.run({"image": image})
"""

import importlib
from types import ModuleType

from . import _native, _nvrtc, backend
from ._binding import IOBinding
from ._compare import Comparison, Finding, compare
from ._device import DeviceArray
from ._engine import Engine, Layer, Port, build, load_plugin, refit
from ._errors import (
    ArgumentError,
    EngineError,
    Error,
    FileError,
    ModelError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._network import Network
from ._onnxruntime import replace_onnxruntime
from ._options import (
    ExecutionMode,
    GraphOptimizationLevel,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from ._provider import register_ort_provider
from ._run_options import RunOptions
from ._session import InferenceSession, ModelMetadata
from ._tools import Contents, Remark, check, inspect, simplify
from ._values import OrtValue

_nvrtc.announce()

__version__ = _native.version
__all__ = [
    "ArgumentError",
    "Comparison",
    "Contents",
    "DeviceArray",
    "Engine",
    "EngineError",
    "Error",
    "ExecutionMode",
    "FileError",
    "Finding",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "Layer",
    "ModelError",
    "ModelMetadata",
    "Network",
    "OrtValue",
    "OutOfMemoryError",
    "Port",
    "Remark",
    "RunOptions",
    "SessionOptions",
    "UnsupportedError",
    "backend",
    "build",
    "check",
    "compare",
    "get_available_providers",
    "get_device",
    "inspect",
    "load_plugin",
    "refit",
    "register_ort_provider",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "simplify",
]


def __getattr__(name: str) -> ModuleType:
    """Imports a framework's integration on first use, since the framework may be absent."""
    if name not in ("polygraphy", "ray", "tensorflow", "torch"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
