"""Packages that were written for ONNX Runtime give the same results on ingot, unmodified."""

import os
from pathlib import Path

import harness
import numpy as np
import pytest


@pytest.fixture(scope="module")
def results():
    """Gives ingot's result and ONNX Runtime's, having shown that each computed its own."""
    folder = Path(os.environ.get("INGOT_BUILD", "build"), "packages").resolve()
    harness.make_inputs(folder)

    def run(name):
        ours, theirs = (harness.run(name, runtime, folder) for runtime in ("ingot", "onnxruntime"))
        assert (ours["maps_onnxruntime"], theirs["maps_onnxruntime"]) == (False, True)
        assert ours["runs"] == {"ingot": theirs["runs"]["onnxruntime"]}
        return ours["result"], theirs["result"]

    return run


def test_rembg(results):
    ours, theirs = results("rembg")
    assert theirs[..., 3].std() > 10, "the mask is too plain to show a difference"
    # rembg truncates the mask to bytes, and then resizes it.
    difference = np.abs(ours.astype(int) - theirs)
    assert difference.max() <= 2
    assert np.mean(difference > 0) < 0.01


def test_rapidocr(results):
    ours, theirs = results("rapidocr")
    assert ours["lines"] == theirs["lines"] == harness.LINES
    np.testing.assert_array_equal(ours["boxes"], theirs["boxes"])
    np.testing.assert_allclose(ours["scores"], theirs["scores"], atol=1e-4)


def test_silero(results):
    ours, theirs = results("silero")
    assert len(theirs["spans"]) >= 2
    assert ours["spans"] == theirs["spans"]
    np.testing.assert_allclose(ours["chances"], theirs["chances"], atol=1e-4)
