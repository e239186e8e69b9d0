"""The extension's declarations of DLPack, against the header that PyTorch ships."""

import os
import subprocess
from pathlib import Path

import torch


def test_declarations_agree():
    here = Path(__file__).parent
    folders = [Path(torch.__file__).parent / "include", here.parents[2] / "python/extension"]
    command = [os.environ.get("CC", "cc"), "-std=c11", "-fsyntax-only"]
    command += [*(f"-I{folder}" for folder in folders), here / "dlpack_abi.c"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
