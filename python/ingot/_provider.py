"""Registering ingot as an execution provider of ONNX Runtime."""

import importlib
import threading

from . import _native
from ._errors import UnsupportedError

PROVIDER = "IngotExecutionProvider"
_registering = threading.Lock()


def register_ort_provider() -> str:
    """Lets ONNX Runtime's sessions list "IngotExecutionProvider", and returns that name.

    It may be called any number of times.
    """
    onnxruntime = importlib.import_module("onnxruntime")
    if hasattr(onnxruntime, "get_ep_devices"):
        with _registering:
            if all(device.ep_name != PROVIDER for device in onnxruntime.get_ep_devices()):
                # The extension also exports the provider's entry points.
                onnxruntime.register_execution_provider_library(PROVIDER, _native.__file__)
    # Some releases load a provider, and then use the CPU's when it is asked for by name.
    if PROVIDER not in onnxruntime.get_available_providers():
        raise UnsupportedError(
            f"the module onnxruntime, version {onnxruntime.__version__}, cannot list {PROVIDER}: "
            "expected ONNX Runtime itself, 1.26 or later"
        )
    return PROVIDER
