"""Fetches published, trained models into the folder given, and compares ingot with ONNX Runtime.

Each model runs at several input sizes from one engine.
"""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download

import ingot

TOLERANCE = 3e-4  # of the largest magnitude in each output
PACKAGES = ["silero-vad==6.3", "rapidocr==3.10.0", "rapidocr-onnxruntime==1.4.4"]
numbers = np.random.default_rng(0)


def sentences():
    for batch, length in [(1, 9), (4, 33), (2, 128), (7, 5), (1, 512)]:
        mask = np.arange(length) < numbers.integers(length // 2, length + 1, (batch, 1))
        ids = numbers.integers(1000, 30000, (batch, length)) * mask
        yield {"input_ids": ids, "attention_mask": mask * 1, "token_type_ids": ids * 0}


def phonemes():
    for length in (11, 40, 97):
        ids = numbers.integers(3, 100, (1, length))
        # The first and last scales are those of the noise.
        yield {"input": ids, "input_lengths": np.int64([length]), "scales": np.float32([0, 1, 0])}


def noise(*shape):
    return numbers.uniform(-0.5, 0.5, shape).astype(np.float32)


def sound(name):
    if "sequence" in name:
        for steps in (1, 5, 40):
            yield {"input": noise(steps, 576), "h": noise(1, 1, 128), "c": noise(1, 1, 128)}
        return
    for batch, rate in [(1, 16000), (3, 16000), *([] if "16k" in name else [(2, 8000)])]:
        samples = noise(batch, 576 * rate // 16000)
        yield {"input": samples, "state": noise(2, batch, 128), "sr": np.array(rate)}


def pages(name):
    """Rows of dark strokes on white, which a detector takes for text."""
    sizes = [(1, 48, 192), (3, 48, 320)] if "det" not in name else [(1, 96, 160), (2, 320, 224)]
    for batch, height, width in sizes:
        strokes = numbers.random((batch, 1, height // 8, width // 2)) < 0.45
        strokes = strokes.repeat(8, 2).repeat(2, 3) & (np.arange(height) % 48 // 16 == 1)[:, None]
        yield {"x": np.float32(1 - 2 * strokes).repeat(3, 1)}


def models(folder):
    """Yields each model's file, and the inputs for it."""
    for file in ("model.onnx", "model_quantized.onnx"):
        yield Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}")), sentences()
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    yield Path(hf_hub_download("rhasspy/piper-voices", voice)), phonemes()
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder]
    subprocess.run([*download, *PACKAGES], check=True)
    for wheel in map(zipfile.ZipFile, sorted(folder.glob("*.whl"))):
        for name in (name for name in wheel.namelist() if name.endswith(".onnx")):
            path = Path(wheel.extract(name, folder))
            yield path, sound(path.name) if "silero" in name else pages(path.name)


def error(got, want):
    if got.shape != want.shape or got.dtype != want.dtype:
        return np.inf
    return np.abs(got - want).max() / np.abs(want).max()


def open_peer(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def cut_at_quantizers(model, feed_sets):
    """Makes what each dynamic quantizer reads an output, and feeds it the peer's value instead.

    One rounding that falls the other way grows to several percent by the last layer, even between
    two settings of ONNX Runtime. This way both quantize the same bits, and every stretch between
    two quantizers is held to the full tolerance.
    """
    graph = model.graph
    quantizers = [node for node in graph.node if node.op_type == "DynamicQuantizeLinear"]
    if not quantizers:
        return feed_sets
    names = sorted({node.input[0] for node in quantizers})
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    peer = open_peer(model)
    given = [f"{name}_given" for name in names]
    feed_sets = [f | dict(zip(given, peer.run(names, f), strict=True)) for f in feed_sets]
    for node in quantizers:
        node.input[0] += "_given"
    for name in given:
        shape = [None] * feed_sets[0][name].ndim
        graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
    return feed_sets


def worst_error(path, feed_sets):
    model = onnx.load(path)
    feed_sets = cut_at_quantizers(model, feed_sets)
    peer, engine = open_peer(model), ingot.build(model)
    return np.max(
        [
            error(got, want)
            for feeds in feed_sets
            for got, want in zip(engine.run(feeds), peer.run(None, feeds), strict=True)
        ]
    )


def main(folder):
    failures = 0
    for path, feed_sets in models(folder):
        worst = worst_error(path, feed_sets)
        failures += not worst <= TOLERANCE
        print(f"{'PASS' if worst <= TOLERANCE else 'FAIL'} {path.name}: {worst:.1e}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
