"""The provider's declarations of ONNX Runtime's interface, against the real headers.

They come from $ONNXRUNTIME_INCLUDE, or else from conda-forge through micromamba.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from onnx_cases import BUILD

ROOT = Path(__file__).parents[3]
DECLARATIONS = ROOT / "integrations/onnxruntime/abi.h"
PACKAGE = "onnxruntime-cpp=1.24.2=*cpu*"


@pytest.fixture(scope="module")
def headers():
    if "ONNXRUNTIME_INCLUDE" in os.environ:
        return os.environ["ONNXRUNTIME_INCLUDE"]
    prefix = BUILD / "environments/onnxruntime-cpp"
    folder = prefix / "include/onnxruntime/core/session"
    if not folder.is_dir():
        assert shutil.which("micromamba"), "install micromamba, or set ONNXRUNTIME_INCLUDE"
        channel = ["--override-channels", "--channel", "conda-forge"]
        create = ["micromamba", "create", "--yes", "--no-deps", "--prefix", prefix]
        subprocess.run([*create, *channel, PACKAGE], check=True)
    return folder


def compile_check(headers, declarations):
    folders = [f"-I{folder}" for folder in (headers, declarations.parent, ROOT / "include")]
    command = [os.environ.get("CC", "cc"), "-std=c11", "-fsyntax-only", *folders]
    source = Path(__file__).with_name("abi.c")
    return subprocess.run([*command, source], capture_output=True, text=True, check=False)


def test_declarations_agree(headers):
    result = compile_check(headers, DECLARATIONS)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("X(96,", "X(97,", "ReleaseValue has moved"),
        ("ReleaseValue, OrtValue *", "ReleaseValue, OrtNode *", "ReleaseValue differs"),
        ("ig_ort_slot unused_release;", "", "CreateDataTransfer has moved"),
        ("unused[10]", "unused[9]", "sizeof(ig_ort_ep) differs"),
    ],
)
def test_a_wrong_declaration_is_caught(headers, tmp_path, right, wrong, message):
    (tmp_path / "abi.h").write_text(DECLARATIONS.read_text().replace(right, wrong))
    assert message in compile_check(headers, tmp_path / "abi.h").stderr
