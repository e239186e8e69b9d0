"""Compares ingot with ONNX Runtime through Polygraphy's API.

The command does the same: polygraphy run digits/model.onnx --ingot --onnxrt
"""

import sys
from pathlib import Path

from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.comparator import Comparator

from ingot.polygraphy import IngotRunner

MODEL = str(Path(__file__).parent / "digits/model.onnx")

results = Comparator.run([IngotRunner(MODEL), OnnxrtRunner(SessionFromOnnx(MODEL))])
sys.exit(0 if Comparator.compare_accuracy(results) else 1)
