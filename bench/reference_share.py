#!/usr/bin/env python3
"""Print the share of each model's time that goes to reference kernels, and fail if it is too much.

    reference_share.py ZOO_DIR [NAME ...]

It includes the bodies of If, Loop and Scan. `ingot --dumpProfile` shows the layers.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

import onnx
from targets import model_names

MOST_PERCENT = 5


def reference_percentage(case: Path, command: str) -> float:
    """On the model's first set of inputs."""
    files = sorted((case / "test_data_set_0").glob("input_*.pb"))
    inputs = ",".join(f"'{onnx.load_tensor(file).name}':{file}" for file in files)
    flags = [f"--onnx={case / 'model.onnx'}", f"--loadInputs={inputs}", "--device=cpu"]
    flags += ["--iterations=3", "--duration=0.3", "--builderOptimizationLevel=0", "--dumpProfile"]
    log = subprocess.run([command, *flags], check=True, stdout=subprocess.PIPE, text=True).stdout
    return float(re.findall(r"Time in reference kernels: ([\d.]+)%", log)[0])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("zoo", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--ingot", default="ingot", help="the ingot command")
    args = parser.parse_args()
    worst = 0.0
    print(f"{'model':22}{'reference %':>12}")
    for name in args.names or model_names(args.zoo):
        share = reference_percentage(args.zoo / name, args.ingot)
        print(f"{name:22}{share:12.1f}", flush=True)
        worst = max(worst, share)
    return 0 if worst < MOST_PERCENT else 1


if __name__ == "__main__":
    sys.exit(main())
