#!/usr/bin/env python3
"""Time unmodified rembg, RapidOCR and Silero VAD on ingot and on ONNX Runtime, by turns.

The times are the packages' own calls, with their pre- and post-processing. Exits with 1 unless
ingot is sooner in all. It needs tests/integrations/packages on the module path.
"""

import argparse
import sys
from pathlib import Path

import harness
from workloads import WORKLOADS

RUNTIMES = ("ingot", "onnxruntime")


def best_seconds(name: str, args: argparse.Namespace) -> dict[str, list[float]]:
    """For each runtime in turn."""
    rounds = [
        [harness.run(name, runtime, args.folder, args.repeats) for runtime in RUNTIMES]
        for _ in range(args.rounds)
    ]
    by_runtime = list(zip(*rounds, strict=True))
    return {
        "first result": [min(r["first"] for r in reports) for reports in by_runtime],
        "later results": [min(min(r["repeats"]) for r in reports) for reports in by_runtime],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("names", nargs="*", help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    harness.make_inputs(args.folder)
    sooner = True
    for name in args.names or WORKLOADS:
        for what, (ours, theirs) in best_seconds(name, args).items():
            times = f"ingot {ours * 1e3:.0f} ms, ONNX Runtime {theirs * 1e3:.0f} ms"
            print(f"{name}, {what}: {times}, {theirs / ours:.2f}x", flush=True)
            sooner &= ours < theirs
    return 0 if sooner else 1


if __name__ == "__main__":
    sys.exit(main())
