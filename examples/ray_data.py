"""Reads handwritten digits as a Ray Data job, on the cluster in $RAY_ADDRESS or on a new one.

ingot --onnx=examples/digits/model.onnx --saveEngine=digits.engine --skipInference
python examples/ray_data.py digits.engine examples/digits/samples.txt
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import ray.data

import ingot.ray


def parse(line: str) -> dict[str, Any]:
    """A sample is a label, and 64 pixels as digits of base 17."""
    label, pixels = line.split()
    image = np.array([int(pixel, 17) for pixel in pixels], np.float32)
    return {"label": int(label), "image": image.reshape(1, 8, 8)}


def main(engine: str, samples: str) -> None:
    lines = Path(samples).read_text(encoding="ascii").splitlines()
    dataset = ray.data.from_items([parse(line) for line in lines], override_num_blocks=4)
    rows = ingot.ray.predict(dataset, engine, max_batch=32).take_all()
    right = sum(row["probabilities"].argmax() == row["label"] for row in rows)
    print(f"{right} of {len(rows)} right")


if __name__ == "__main__":
    main(*sys.argv[1:])
