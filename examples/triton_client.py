"""Reads handwritten digits through a server, with Triton's client.

ingot --onnx=examples/digits/model.onnx --saveEngine=digits.engine --skipInference
python -m ingot.serve digits.engine --replicas 2 --max-batch 16 &
python examples/triton_client.py 127.0.0.1:8000 examples/digits/samples.txt
"""

import sys
from pathlib import Path

import numpy as np
import tritonclient.http as triton


def main(address: str, samples: str) -> None:
    # A sample is a label, and 64 pixels as digits of base 17.
    words = Path(samples).read_text(encoding="ascii").split()
    labels = np.array(words[0::2], int)
    pixels = [[int(pixel, 17) for pixel in word] for word in words[1::2]]
    images = np.array(pixels, np.float32).reshape(-1, 1, 8, 8)

    image = triton.InferInput("image", images.shape, "FP32").set_data_from_numpy(images)
    with triton.InferenceServerClient(address) as client:
        probabilities = client.infer("digits", [image]).as_numpy("probabilities")
    print(f"{np.sum(probabilities.argmax(1) == labels)} of {len(labels)} right")


if __name__ == "__main__":
    main(*sys.argv[1:])
