"""Runs the command of another system's build, $INGOT_BUILD, under $INGOT_EMULATOR."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def built():
    return Path(os.environ["INGOT_BUILD"])


@pytest.fixture
def emulate(tmp_path):
    """Runs a program in the test's own folder, and checks its exit code."""

    def run(*arguments, status=0):
        result = subprocess.run(
            [os.environ["INGOT_EMULATOR"], *map(str, arguments)],
            cwd=tmp_path,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run


@pytest.fixture
def command(emulate, built):
    (program,) = (path for path in (built / "ingot", built / "ingot.exe") if path.exists())
    return lambda *arguments, **options: emulate(program, *arguments, **options)
