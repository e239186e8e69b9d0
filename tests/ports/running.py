"""What the tests of other systems share."""

import json
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
ONCE = ("--duration=0", "--warmUp=0", "--iterations=1")
DIGITS = ROOT / "examples/digits/model.onnx"
RELEASES = sorted(path.parent for path in ROOT.glob("tests/releases/*/model.onnx"))
RELEASE_INPUTS = ("image", "negate")
TOLERANCES = {"half": 2e-3, "int8": 2e-2}


def assert_exported(path, expected, tolerance=1e-4):
    """Compares --exportOutput's file with arrays by name, relative to each one's largest value."""
    entries = json.loads(path.read_text(encoding="utf-8"))
    assert sorted(entry["name"] for entry in entries) == sorted(expected)
    for entry in entries:
        wanted = expected[entry["name"]]
        assert entry["dimensions"] == "x".join(map(str, wanted.shape))
        error = np.abs(np.reshape(entry["values"], wanted.shape) - wanted).max()
        assert error <= tolerance * np.abs(wanted).max(), entry["name"]


def assert_release_answers(command, folder, stem):
    """Runs one of a release's engines on its recorded inputs, and returns the notices."""
    arrays = np.load(stem.with_suffix(".npz"))
    for port in RELEASE_INPUTS:
        np.save(folder / f"{port}.npy", arrays[port])
    inputs = ",".join(f"{port}:{port}.npy" for port in RELEASE_INPUTS)
    flags = (f"--loadEngine={stem}.engine", f"--loadInputs={inputs}", "--exportOutput=y.json")
    result = command(*flags, *ONCE)
    assert_exported(
        folder / "y.json", {"scores": arrays["scores"]}, TOLERANCES.get(stem.name, 1e-4)
    )
    return result.stderr.splitlines()
