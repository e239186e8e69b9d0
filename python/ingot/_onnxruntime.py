"""The module that `import onnxruntime` gives after `replace_onnxruntime`."""

import sys

from ._binding import IOBinding
from ._engine import Port as NodeArg
from ._errors import Error
from ._options import (
    ExecutionMode,
    GraphOptimizationLevel,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from ._run_options import RunOptions
from ._session import InferenceSession, ModelMetadata
from ._values import OrtValue

# Packages compare it with ONNX Runtime's releases, so it names the one whose interface this is.
__version__ = "1.24.0"
__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]


def replace_onnxruntime() -> None:
    """Makes `import onnxruntime` give ingot's sessions from now on, in this process.

    Call it before importing the packages that are to use them.
    """
    if sys.modules.setdefault("onnxruntime", sys.modules[__name__]) is not sys.modules[__name__]:
        raise Error("onnxruntime is already imported: call replace_onnxruntime() before that")
