"""The models of tests/models on a GPU, as built and from a saved engine."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODELS = sorted(path.parent for path in ROOT.glob("tests/models/*/*/model.onnx"))
# Whole networks, which take minutes to compile and simulate.
LONG = ("gast", "hrnet", "tf_pad", "u2net", "yolo")


@pytest.mark.parametrize("folder", MODELS, ids=lambda folder: folder.name)
def test_model_passes(command, gpu, folder):
    if folder.name.startswith(LONG) and gpu == "simulated" and "INGOT_TEST_LONG" not in os.environ:
        pytest.skip("`make gpu-models` runs it")
    result = command("verify", "--device=0", "--noTF32", "--builderOptimizationLevel=0", folder)
    assert "1 of 1 case" in result.stdout
