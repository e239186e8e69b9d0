"""The models of tests/models, and the demo, on each instruction set."""

from pathlib import Path

import numpy as np
import pytest

import ingot

ROOT = Path(__file__).parents[2]
MODELS = sorted(path.parent for path in ROOT.glob("tests/models/*/*/model.onnx"))


@pytest.mark.parametrize("isa", ["widest", "scalar"])
@pytest.mark.parametrize("folder", MODELS, ids=lambda folder: folder.name)
def test_model_passes_with_no_warning(command, monkeypatch, folder, isa):
    if isa != "widest":
        monkeypatch.setenv("INGOT_ISA", isa)
    result = command("verify", folder)
    assert "1 of 1 case" in result.stdout
    assert result.stderr == ""


def test_demo_model_reads_unseen_digits():
    lines = (ROOT / "examples/digits/samples.txt").read_text().splitlines()
    labels = [int(line[0]) for line in lines]
    images = np.float32([[int(pixel, 17) for pixel in line[2:]] for line in lines])
    engine = ingot.build(ROOT / "examples/digits/model.onnx")
    (probabilities,) = engine.run({"image": images.reshape(-1, 1, 8, 8)})
    assert np.mean(probabilities.argmax(1) == labels) > 0.97
