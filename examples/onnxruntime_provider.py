"""Reads digits with ONNX Runtime's own session, while ingot does the computing."""

from pathlib import Path

import numpy as np
import onnxruntime

import ingot

DIGITS = Path(__file__).parent / "digits"

ingot.register_ort_provider()
options = onnxruntime.SessionOptions()
# Optional: fail, rather than let ONNX Runtime run a node that ingot cannot.
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = onnxruntime.InferenceSession(
    DIGITS / "model.onnx",
    options,
    providers=[("IngotExecutionProvider", {"optimization_level": 3, "engine_cache": "engines"})],
)

lines = (DIGITS / "samples.txt").read_text().splitlines()
labels = [int(line[0]) for line in lines]
images = np.array([[int(pixel, 17) for pixel in line[2:]] for line in lines], np.float32)
(scores,) = session.run(None, {"image": images.reshape(-1, 1, 8, 8)})
print(f"Read correctly: {np.mean(scores.argmax(1) == labels):.1%}")
