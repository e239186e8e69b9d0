"""Makes the inputs of workloads.py, and runs it on either runtime."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import scipy.signal
import skimage.data
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont

HERE = Path(__file__).resolve().parent
LINES = ("Invoice 20417", "Seven crates of green apples", "Total due: 318.50")
VOICE, VOICE_RATE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", 22050


def page():
    image = Image.new("RGB", (640, 280), "white")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(36)
    for row, line in enumerate(LINES):
        pen.text((30, 30 + 80 * row), line, "black", font)
    return image


def speech():
    """Two bursts of a synthetic voice's babble between silences, at 16 kHz."""
    voice = onnxruntime.InferenceSession(hf_hub_download("rhasspy/piper-voices", VOICE))
    numbers, silence = np.random.default_rng(0), np.zeros(VOICE_RATE)
    parts = [silence]
    for _ in range(2):
        ids = np.zeros((1, 61), np.int64)
        ids[0, 1::2] = numbers.integers(14, 39, 30)  # letters, with padding between them
        feeds = {"input": ids, "input_lengths": np.int64([61]), "scales": np.float32([0, 1, 0])}
        parts += [voice.run(None, feeds)[0].ravel(), silence]
    return np.float32(scipy.signal.resample_poly(np.concatenate(parts), 16000, VOICE_RATE))


def make_inputs(folder):
    if not (folder / "u2netp/model.onnx").exists():
        export = [sys.executable, HERE.parents[2] / "bench/zoo.py", folder, "u2netp"]
        subprocess.run(export, check=True)
    Image.fromarray(skimage.data.chelsea()).save(folder / "photograph.png")
    page().save(folder / "page.png")
    if not (folder / "speech.npy").exists():
        np.save(folder / "speech.npy", speech())


def run(name, runtime, folder, repeats=0):
    """Returns the report. The command line is all that differs between the runtimes."""
    launcher = ["-m", "ingot"] if runtime == "ingot" else []
    # rembg opens models only in its home. Numba would spend a minute on matting, which is unused.
    environment = os.environ | {"REMBG_HOME": str(folder), "NUMBA_DISABLE_JIT": "1"}
    command = [sys.executable, *launcher, HERE / "workloads.py", name, folder, str(repeats)]
    subprocess.run(command, env=environment, check=True)
    return pickle.loads((folder / "report.pickle").read_bytes())
