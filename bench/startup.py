#!/usr/bin/env python3
"""Time starting from an ONNX file, beside ONNX Runtime, and time the default build.

    startup.py ZOO_DIR [NAME ...]

The first answer is opening an InferenceSession plus one run, in a fresh process; the runtimes take
turns, and each one's best round counts. The session and the tuned engine then run in turns in one
process, and their medians are compared.
"""

import importlib
import statistics
import time
from pathlib import Path

from race import open_model, read_tensors
from targets import in_fresh_process, model_names, new_parser, seconds_of, start_script, verdict

import ingot

RUNTIMES = ("ingot", "onnxruntime")


def first_answer(runtime: str, case: str, threads: int) -> dict[str, float]:
    feeds = read_tensors(Path(case, "test_data_set_0"), "input")
    importlib.import_module(runtime)
    start = time.perf_counter()
    run = open_model(runtime, f"{case}/model.onnx", threads)
    load = time.perf_counter() - start
    return {"load": load, "answer": load + seconds_of(run, feeds)}


def build_and_compare(case: Path, threads: int, seconds: float) -> tuple[float, float]:
    """Returns the default build's seconds, and the session's latency over that engine's."""
    feeds = read_tensors(case / "test_data_set_0", "input")
    start = time.perf_counter()
    engine = ingot.build(case / "model.onnx", device="cpu", threads=threads)
    build = time.perf_counter() - start
    runs = (open_model("ingot", str(case / "model.onnx"), threads), engine.run)
    laps: list[list[float]] = []
    while len(laps) < 5 or sum(map(sum, laps)) < seconds:
        laps.append([seconds_of(run, feeds) for run in runs])
    return build, statistics.median(untuned / tuned for untuned, tuned in laps)


def measure(case: Path, threads: int, rounds: int, seconds: float) -> tuple[float, float, float]:
    """Prints a row, and returns the three ratios that have targets."""
    samples = [
        {runtime: in_fresh_process(__file__, runtime, case, threads) for runtime in RUNTIMES}
        for _ in range(rounds)
    ]
    ours, theirs = (min(sample[runtime]["answer"] for sample in samples) for runtime in RUNTIMES)
    allowed = max(5, 10 * min(sample["onnxruntime"]["load"] for sample in samples))
    build, slowdown = build_and_compare(case, threads, seconds)
    figures = f"{1e3 * ours:17.0f}{1e3 * theirs:14.0f}{slowdown:17.2f}{build:9.1f}{allowed:9.1f}"
    print(f"{case.name:18}{figures}", flush=True)
    return ours / theirs, slowdown, build / allowed


def main() -> int:
    parser = new_parser(__doc__, rounds=2)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seconds", type=float, default=1, help="timed for each model")
    args = parser.parse_args()
    print(f"{'model':18}  first answer ms  ONNX Runtime  session / tuned  build s  allowed")
    names = args.names or model_names(args.zoo)
    rows = [measure(args.zoo / name, args.threads, args.rounds, args.seconds) for name in names]
    answer, slowdown, build = map(max, zip(*rows, strict=True))
    met = [
        verdict("worst first answer over ONNX Runtime's", answer, most=1),
        verdict("worst session latency over the tuned engine's", slowdown, most=1.15),
        verdict("worst build time over its allowance", build, most=1),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    start_script(main, first_answer)
