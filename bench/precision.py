#!/usr/bin/env python3
"""Check that no precision flag makes a model more than 5% slower than float32, on the CPU.

    precision.py ZOO_DIR [NAME ...] [--flags fp16,bf16,int8,best]

Each engine is built by the command, as a user would, with the model's own test data for
calibration and the default error budget. The engines then take turns in one process, and each
one's best round counts.
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from race import read_tensors
from targets import new_parser, seconds_of, verdict

import ingot

MOST_SLOWDOWN = 1.05


def build(command: str, case: Path, flag: str, threads: int, folder: Path) -> ingot.Engine:
    path = folder / f"{flag}.engine"
    flags = [f"--onnx={case / 'model.onnx'}", f"--saveEngine={path}", f"--cpuThreads={threads}"]
    if flag != "fp32":
        flags += [f"--{flag}", f"--calibData={case}"]
    # The layers that keep their type keep their tactics too, so that only the flag differs.
    flags += [f"--timingCacheFile={folder / 'timings'}", "--device=cpu", "--skipInference"]
    subprocess.run([command, *flags], check=True, stdout=subprocess.DEVNULL)
    return ingot.Engine.load(path, device="cpu", threads=threads)


def latencies(engines: dict[str, ingot.Engine], case: Path, rounds: int) -> dict[str, float]:
    feeds = read_tensors(case / "test_data_set_0", "input")
    medians: dict[str, list[float]] = {flag: [] for flag in engines}
    for _ in range(rounds):
        for flag, engine in engines.items():
            medians[flag].append(statistics.median(seconds_of(engine.run, feeds) for _ in range(7)))
    return {flag: 1e3 * min(seconds) for flag, seconds in medians.items()}


def main() -> int:
    parser = new_parser(__doc__, rounds=10)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--flags", default="fp16,bf16,int8,best")
    parser.add_argument("--ingot", default="ingot", help="the ingot command")
    args = parser.parse_args()
    slowdowns = []
    print(f"{'model':18}{'flag':6}{'latency ms':>11}{'of float32':>12}{'error':>10}")
    for name in args.names or sorted(p.parent.name for p in args.zoo.glob("*/model.onnx")):
        with tempfile.TemporaryDirectory() as scratch:
            engines = {
                flag: build(args.ingot, args.zoo / name, flag, args.threads, Path(scratch))
                for flag in ["fp32", *args.flags.split(",")]
            }
            times = latencies(engines, args.zoo / name, args.rounds)
        for flag, ms in times.items():
            slowdowns.append(ms / times["fp32"])
            error = max(engines[flag].errors.values(), default=0)
            print(f"{name:18}{flag:6}{ms:11.2f}{slowdowns[-1]:12.2f}{error:10.1e}", flush=True)
    return 0 if verdict("greatest time over float32's", max(slowdowns), most=MOST_SLOWDOWN) else 1


if __name__ == "__main__":
    sys.exit(main())
