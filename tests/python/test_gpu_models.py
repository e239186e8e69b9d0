"""The models of tests/models on a GPU, as built and from a saved engine."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODELS = sorted(path.parent for path in ROOT.glob("tests/models/*/*/model.onnx"))


@pytest.mark.parametrize("folder", MODELS, ids=lambda folder: folder.name)
def test_model_passes(command, folder):
    result = command("verify", "--device=0", "--noTF32", "--builderOptimizationLevel=0", folder)
    assert "1 of 1 case" in result.stdout
