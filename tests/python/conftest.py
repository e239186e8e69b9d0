"""Points the tests at a build tree: $INGOT_BUILD, or build/.

A process has one CUDA driver, so test_gpu_*.py run only when pytest is given no other file. They
get the simulator, or a card if INGOT_TEST_REAL_GPU is 1. All other tests see no GPU.
"""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("INGOT_BUILD", "build")).resolve()

sys.path.insert(0, str(BUILD / "python"))
# For the tests that start another interpreter.
os.environ["PYTHONPATH"] = str(BUILD / "python")
pytest.register_assert_rewrite("support", "commanding")
SIMULATED = os.environ.get("INGOT_TEST_REAL_GPU") != "1"


def is_gpu_test(item):
    return item.path.name.startswith("test_gpu_")


def use_gpu():
    os.environ.setdefault("INGOT_CACHE_DIR", str(BUILD / "kernel-cache"))
    if SIMULATED:
        os.environ["INGOT_CUDA_LINEINFO"] = "1"
        os.environ.setdefault("INGOT_CUDA_SEPARATE", "1")
        folders = [str(BUILD / "ptxsim"), os.environ.get("LD_LIBRARY_PATH")]
        os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        # That path serves other processes; in this one, the name finds what is already loaded.
        ctypes.CDLL(str(BUILD / "ptxsim/libcuda.so.1"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    on_gpu = [item for item in items if is_gpu_test(item)]
    if on_gpu and on_gpu == items:
        for item in items:
            item.fixturenames.insert(0, "gpu")
        use_gpu()
    else:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        config.hook.pytest_deselected(items=on_gpu)
        items[:] = [item for item in items if not is_gpu_test(item)]


@pytest.fixture(scope="session")
def gpu():
    """Every GPU test has this. It skips where NVRTC is absent, and gives "simulated" or "real"."""
    model = ROOT / "examples/digits/model.onnx"
    probe = [BUILD / "ingot", f"--onnx={model}", "--device=0", "--skipInference"]
    result = subprocess.run(
        [*probe, "--builderOptimizationLevel=0"], capture_output=True, text=True, check=False
    )
    if (
        "needs libnvrtc" in result.stderr
        and SIMULATED
        and "INGOT_TEST_NEEDS_NVRTC" not in os.environ
    ):
        pytest.skip(result.stderr.strip())
    return "simulated" if SIMULATED else "real"


@pytest.fixture
def command(tmp_path):
    """Runs the ingot command in the test's own folder, and checks its exit code."""
    # Under the sanitizers, Python's leaks are ignored but the command's are not.
    environment = {
        "LD_PRELOAD": "",
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=1",
    }

    def run(*arguments, status=0):
        result = subprocess.run(
            [BUILD / "ingot", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            encoding="utf-8",
            errors="backslashreplace",
            timeout=120,
            check=False,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run


@pytest.fixture
def here(command, tmp_path):
    """The test's folder, with the model AFFINE in it."""
    from commanding import AFFINE, Folder  # noqa: PLC0415 - it imports ingot from the build

    folder = Folder(command, tmp_path)
    folder.save(AFFINE)
    return folder
