#!/usr/bin/env python3
"""Time a call from Python on a one-node model, in ingot and ONNX Runtime by turns.

Exits with 1 unless ingot's costs less, with and without output names.
"""

import statistics
import sys
import timeit
from functools import partial

import numpy as np
import onnx
import onnxruntime

import ingot

MODEL = '<ir_version: 10, opset_import: ["" : 21]> g (float[4] x) => (float[4] y) { y = Relu(x) }'
ROUNDS, CALLS = 21, 2000


def median_microseconds(names: list[str] | None) -> list[float]:
    model = onnx.parser.parse_model(MODEL).SerializeToString()
    feeds = {"x": np.ones(4, np.float32)}
    sessions = [
        runtime.InferenceSession(model, providers=["CPUExecutionProvider"])
        for runtime in (ingot, onnxruntime)
    ]
    calls = [partial(session.run, names, feeds) for session in sessions]
    rounds = [[timeit.timeit(call, number=CALLS) for call in calls] for _ in range(ROUNDS)]
    return [statistics.median(seconds) / CALLS * 1e6 for seconds in zip(*rounds, strict=True)]


def main() -> int:
    cheaper = True
    for names in (None, ["y"]):
        ours, theirs = median_microseconds(names)
        print(f"run({names}, ...): ingot {ours:.2f} us, ONNX Runtime {theirs:.2f} us")
        cheaper &= ours < theirs
    return 0 if cheaper else 1


if __name__ == "__main__":
    sys.exit(main())
