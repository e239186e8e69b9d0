"""Unmodified rembg, on the real ONNX Runtime with ingot as its execution provider."""

import importlib
import json
import os
from pathlib import Path

import harness
import numpy as np
import onnxruntime
from PIL import Image

import ingot


def test_rembg(monkeypatch, tmp_path):
    folder = Path(os.environ.get("INGOT_BUILD", "build"), "packages").resolve()
    harness.make_inputs(folder)
    monkeypatch.setenv("REMBG_HOME", str(folder))
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    monkeypatch.chdir(tmp_path)
    rembg = importlib.import_module("rembg")

    def cut_out(provider):
        options = onnxruntime.SessionOptions()
        options.enable_profiling = True
        model = str(folder / "u2netp/model.onnx")
        session = rembg.new_session(
            "u2net_custom", model_path=model, providers=[provider], sess_opts=options
        )
        image = rembg.remove(Image.open(folder / "photograph.png"), session=session)
        events = json.loads(Path(session.inner_session.end_profiling()).read_text())
        kernels = [event["args"] for event in events if event["name"].endswith("_kernel_time")]
        assert {kernel["provider"] for kernel in kernels} == {provider}
        return np.asarray(image).astype(int)

    ours, theirs = cut_out(ingot.register_ort_provider()), cut_out("CPUExecutionProvider")
    assert theirs[..., 3].std() > 10, "the mask is too plain to show a difference"
    assert np.abs(ours - theirs).max() <= 2
