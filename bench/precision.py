#!/usr/bin/env python3
"""Check that no precision flag makes a model more than 5% slower than float32, on the CPU.

    precision.py ZOO_DIR [NAME ...] [--flags fp16,bf16,int8,best]

Each engine is built by the command, as a user would, with the model's own test data for
calibration and the default error budget. The engines then take short turns in one process. Each
turn is compared with float32's of the same round, which saw the same noise, and the median of those
ratios counts.
"""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from race import read_tensors
from targets import model_names, new_parser, seconds_of, verdict

import ingot

MOST_SLOWDOWN = 1.05
RUNS_IN_TURN = 3  # the first finds another engine's weights in the caches


def build(command: str, case: Path, flag: str, threads: int, folder: Path) -> ingot.Engine:
    path = folder / f"{flag}.engine"
    flags = [f"--onnx={case / 'model.onnx'}", f"--saveEngine={path}", f"--cpuThreads={threads}"]
    if flag != "fp32":
        flags += [f"--{flag}", f"--calibData={case}"]
    # The layers that keep their type keep their tactics too, so that only the flag differs.
    flags += [f"--timingCacheFile={folder / 'timings'}", "--device=cpu", "--skipInference"]
    subprocess.run([command, *flags], check=True, stdout=subprocess.DEVNULL)
    return ingot.Engine.load(path, device="cpu", threads=threads)


def take_turns(engines: dict[str, ingot.Engine], case: Path, rounds: int) -> dict[str, np.ndarray]:
    """Each engine's best seconds in each round. Their order varies from round to round."""
    feeds = read_tensors(case / "test_data_set_0", "input")
    seconds = {flag: np.zeros(rounds) for flag in engines}
    for turn in range(rounds):
        for flag in random.Random(turn).sample(list(engines), len(engines)):
            runs = [seconds_of(engines[flag].run, feeds) for _ in range(RUNS_IN_TURN)]
            seconds[flag][turn] = min(runs)
    return seconds


def main() -> int:
    parser = new_parser(__doc__, rounds=40)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--flags", default="fp16,bf16,int8,best")
    parser.add_argument("--ingot", default="ingot", help="the ingot command")
    args = parser.parse_args()
    slowdowns = []
    print(f"{'model':18}{'flag':6}{'latency ms':>11}{'of float32':>12}{'error':>10}")
    for name in args.names or model_names(args.zoo):
        with tempfile.TemporaryDirectory() as scratch:
            engines = {
                flag: build(args.ingot, args.zoo / name, flag, args.threads, Path(scratch))
                for flag in ["fp32", *args.flags.split(",")]
            }
            times = take_turns(engines, args.zoo / name, args.rounds)
        for flag, seconds in times.items():
            ms = 1e3 * np.median(seconds)
            slowdowns.append(float(np.median(seconds / times["fp32"])))
            error = max(engines[flag].errors.values(), default=0)
            print(f"{name:18}{flag:6}{ms:11.2f}{slowdowns[-1]:12.2f}{error:10.1e}", flush=True)
    return 0 if verdict("greatest time over float32's", max(slowdowns), most=MOST_SLOWDOWN) else 1


if __name__ == "__main__":
    sys.exit(main())
