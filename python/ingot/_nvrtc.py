"""Shows the library the NVRTC in NVIDIA's pip packages."""

import importlib.util
import os
from pathlib import Path

# Under the namespace package `nvidia`: those of CUDA 13, and of 11 and 12.
_FOLDERS = ("cu13/lib", "cuda_nvrtc/lib")


def announce() -> None:
    """Sets INGOT_NVRTC, unless the user has. Its empty last entry stands for the usual places."""
    spec = importlib.util.find_spec("nvidia")
    roots = spec.submodule_search_locations if spec else None
    folders = [Path(root, folder) for root in roots or () for folder in _FOLDERS]
    found = [str(folder) for folder in folders if any(folder.glob("libnvrtc.so*"))]
    if found:
        os.environ.setdefault("INGOT_NVRTC", ":".join([*found, ""]))
