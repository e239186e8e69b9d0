#!/usr/bin/env python3
"""Lay out the trained float models of tests/trained for race.py, each at one usual size.

    trained.py OUT_DIR PUBLISHED_DIR EXPORTED_DIR      needs tests/trained on the module path

PUBLISHED_DIR receives the downloads, and EXPORTED_DIR holds what tests/trained/export.py wrote.
The models are linked, not copied. The expected outputs are ONNX Runtime's.
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import published
from race import Feeds, read_tensors

# For each published file: its name here, and which of its sets of inputs is timed.
PUBLISHED = {
    "model.onnx": ("minilm_trained", 1),
    "en_US-ljspeech-medium.onnx": ("piper", 1),
    "silero_vad.onnx": ("silero", 0),
    "silero_vad_16k_sequence.onnx": ("silero_sequence", 2),
    "ch_PP-OCRv4_det_infer.onnx": ("ocr4_det", 1),
    "ch_PP-OCRv4_rec_infer.onnx": ("ocr4_rec", 1),
    "ch_ppocr_mobile_v2.0_cls_infer.onnx": ("ocr_cls", 1),
    "PP-OCRv6_det_small.onnx": ("ocr6_det", 1),
    "PP-OCRv6_rec_small.onnx": ("ocr6_rec", 1),
}
CACHED_TOKENS = 255


def decoding_step() -> Feeds:
    """One new token for GPT-2."""
    inputs = [np.int64([[464]]), np.ones((1, CACHED_TOKENS + 1), np.int64)]
    inputs += [published.noise(1, 12, CACHED_TOKENS, 64) for _ in range(24)]
    return {f"input{i}": array for i, array in enumerate(inputs)}


def cases(downloads: Path, exported: Path) -> Iterator[tuple[str, Path, Feeds]]:
    for path, feed_sets in published.models(downloads):
        if path.name in PUBLISHED:
            name, index = PUBLISHED[path.name]
            yield name, path, list(feed_sets)[index]
    for folder in sorted(exported.glob("gpt2_*")):
        yield folder.name, folder / "model.onnx", decoding_step()
    for folder in sorted(exported.glob("whisper_*")):
        yield folder.name, folder / "model.onnx", read_tensors(folder / "test_data_set_2", "input")


def lay_out(folder: Path, model: Path, feeds: Feeds) -> None:
    data_set = folder / "test_data_set_0"
    data_set.mkdir(parents=True, exist_ok=True)
    session = onnxruntime.InferenceSession(model)
    names = [output.name for output in session.get_outputs()]
    groups = {"input": feeds, "output": dict(zip(names, session.run(names, feeds), strict=True))}
    for kind, tensors in groups.items():
        for i, (name, array) in enumerate(tensors.items()):
            onnx.save_tensor(onnx.numpy_helper.from_array(array, name), data_set / f"{kind}_{i}.pb")
    # Hard links, since runtimes refuse external data that a symbolic link leads to.
    for weights in model.parent.glob(f"{model.name}.data"):
        os.link(weights, folder / weights.name)
    (folder / "model.onnx").symlink_to(model.resolve())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("out", "published", "exported"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    for name, model, feeds in cases(args.published, args.exported):
        if not (args.out / name / "model.onnx").exists():
            lay_out(args.out / name, model, feeds)
            print("laid out", name, flush=True)


if __name__ == "__main__":
    main()
