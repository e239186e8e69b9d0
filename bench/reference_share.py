#!/usr/bin/env python3
"""Print the share of each model's time that goes to reference kernels, and fail if it is too much.

    reference_share.py ZOO_DIR [NAME ...]

The profile does not look inside If, Loop and Scan, so their time is shown apart.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import onnx

MOST_PERCENT = 5
CONTROL_FLOW = ("If", "Loop", "Scan")


def reference_percentages(case: Path, command: str, scratch: Path) -> Counter[str]:
    """By operator, on the model's first set of inputs."""
    files = sorted((case / "test_data_set_0").glob("input_*.pb"))
    inputs = ",".join(f"'{onnx.load_tensor(file).name}':{file}" for file in files)
    profile, layers = scratch / "profile.json", scratch / "layers.json"
    flags = [f"--onnx={case / 'model.onnx'}", f"--loadInputs={inputs}", "--device=cpu"]
    flags += ["--iterations=3", "--duration=0.3", "--builderOptimizationLevel=0"]
    flags += [f"--exportProfile={profile}", f"--exportLayerInfo={layers}"]
    subprocess.run([command, *flags], check=True, stdout=subprocess.DEVNULL)
    rows = json.loads(profile.read_text())[1:]
    shares: Counter[str] = Counter()
    for layer, row in zip(json.loads(layers.read_text())["Layers"], rows, strict=True):
        if layer["TacticName"] == "reference":
            shares[layer["LayerType"]] += row["percentage"]
    return shares


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("zoo", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--ingot", default="ingot", help="the ingot command")
    args = parser.parse_args()
    worst = 0.0
    print(f"{'model':20}{'reference %':>12}{'control flow %':>16}  largest")
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.names or sorted(p.parent.name for p in args.zoo.glob("*/model.onnx")):
            shares = reference_percentages(args.zoo / name, args.ingot, Path(scratch))
            bodies = sum(shares.pop(operator, 0) for operator in CONTROL_FLOW)
            largest = ", ".join(op for op, share in shares.most_common(3) if share >= 0.1)
            print(f"{name:20}{shares.total():12.1f}{bodies:16.1f}  {largest}", flush=True)
            worst = max(worst, shares.total())
    return 0 if worst < MOST_PERCENT else 1


if __name__ == "__main__":
    sys.exit(main())
