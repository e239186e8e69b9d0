"""Uses a package as its own manual says to. It knows nothing of ingot.

    workloads.py NAME FOLDER REPEATS

Reads its inputs from FOLDER, and leaves there `report.pickle`: the result, the timings, and
evidence of which runtime did the work.
"""
# ruff: noqa: PLC0415 - each package is imported only when it is wanted

import collections
import pickle
import sys
import time
from pathlib import Path

import numpy as np


def rembg(folder):
    import rembg
    from PIL import Image

    photograph = Image.open(folder / "photograph.png")

    def start():
        session = rembg.new_session("u2net_custom", model_path=str(folder / "u2netp/model.onnx"))
        return lambda: np.asarray(rembg.remove(photograph, session=session))

    return start


def rapidocr(folder):
    from rapidocr import RapidOCR

    def read(reader):
        result = reader(folder / "page.png")
        return {"lines": result.txts, "boxes": result.boxes, "scores": result.scores}

    def start():
        reader = RapidOCR()
        return lambda: read(reader)

    return start


def silero(folder):
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    sound = torch.from_numpy(np.load(folder / "speech.npy"))

    def start():
        model = load_silero_vad(onnx=True)
        return lambda: {
            "spans": get_speech_timestamps(sound, model),
            "chances": model.audio_forward(sound, 16000).numpy(),
        }

    return start


WORKLOADS = {workload.__name__: workload for workload in (rembg, rapidocr, silero)}


def count_runs(work):
    """How often the `run` of each runtime's sessions is called."""
    counts = collections.Counter()

    def watch(frame, event, argument):
        if event == "call" and frame.f_code.co_name == "run" and "input_feed" in frame.f_locals:
            counts[frame.f_globals["__name__"].partition(".")[0]] += 1

    sys.setprofile(watch)
    work()
    sys.setprofile(None)
    return dict(counts)


def timed(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def main(name, folder, repeats):
    work, opening = timed(WORKLOADS[name](folder))
    result, first = timed(work)
    report = {
        "result": result,
        "first": opening + first,
        "repeats": [timed(work)[1] for _ in range(repeats)],
        "runs": count_runs(work),
        "maps_onnxruntime": "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text(),
    }
    (folder / "report.pickle").write_bytes(pickle.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
