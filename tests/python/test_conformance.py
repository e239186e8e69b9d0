"""ONNX's backend test suite: every case passes, except those listed here with a reason."""

import re
import subprocess
import sys
from pathlib import Path

RUNNER = Path(__file__).resolve().parents[1] / "conformance.py"

# A pattern for whole case names, the outcome that they may have, and why.
LEFT_OUT = [
    (r"test_(adagrad|adam|momentum|nesterov_momentum)(_multiple)?", "refused", "training operator"),
    (r"test_gradient_of_add(_and_mul)?", "refused", "training operator"),
    (r"test_bernoulli(_double|_seed)?(_expanded)?", "wrong", "expects NumPy's random numbers"),
]


def is_left_out(name, outcome):
    return any(re.fullmatch(names, name) and outcome == allowed for names, allowed, _ in LEFT_OUT)


def assert_cases_pass(tmp_path, *flags):
    """Returns the runner's report."""
    failures = tmp_path / "failures.tsv"
    result = subprocess.run(
        [sys.executable, RUNNER, "--failures", failures, *flags],
        capture_output=True,
        text=True,
        check=False,
    )
    assert failures.exists(), result.stdout + result.stderr
    rows = [line.split("\t") for line in failures.read_text(encoding="utf-8").splitlines()]
    unexpected = [
        f"{case} {outcome}: {detail}"
        for case, outcome, detail in rows
        if not is_left_out(case.partition("/")[2], outcome)
    ]
    assert not unexpected, "\n".join(unexpected)
    assert result.returncode == 0, result.stdout
    return result.stdout


def test_every_case_passes_or_is_left_out(tmp_path):
    assert_cases_pass(tmp_path, "--min-pass=0.97", "--min-core=0.995")
