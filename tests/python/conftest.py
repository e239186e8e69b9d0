"""Points the tests at a build tree: $INGOT_BUILD, or build/."""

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
pytest.register_assert_rewrite("support")


@pytest.fixture
def command(tmp_path):
    """Runs the ingot command in the test's own folder, and checks its exit code."""
    # Under the sanitizers, Python's leaks are ignored but the command's are not.
    environment = os.environ | {
        "LD_PRELOAD": "",
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=1",
    }

    def run(*arguments, status=0):
        result = subprocess.run(
            [BUILD / "ingot", *map(str, arguments)],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            errors="backslashreplace",
            timeout=120,
            check=False,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run
