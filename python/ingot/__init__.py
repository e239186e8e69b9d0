"""ingot: build an engine from an ONNX model, and run it.

>>> engine = ingot.build("model.onnx")
>>> (scores,) = engine.run({"image": image})
"""

from . import _native, _nvrtc, backend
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
from ._session import (
    GraphOptimizationLevel,
    InferenceSession,
    SessionOptions,
    get_available_providers,
    get_device,
)

_nvrtc.announce()

__version__ = _native.version
__all__ = [
    "ArgumentError",
    "Comparison",
    "DeviceArray",
    "Engine",
    "EngineError",
    "Error",
    "FileError",
    "Finding",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Layer",
    "ModelError",
    "Network",
    "OutOfMemoryError",
    "Port",
    "SessionOptions",
    "UnsupportedError",
    "backend",
    "build",
    "compare",
    "get_available_providers",
    "get_device",
    "load_plugin",
    "refit",
]
