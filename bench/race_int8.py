#!/usr/bin/env python3
"""Time ingot beside ONNX Runtime and OpenVINO on the files of quantize.py, by race.py's method.

    race_int8.py ZOO_DIR QUANTIZED_DIR [NAME ...]

No two runtimes agree closely on such a file: once one value is rounded the other way, the later
layers round differently too. So each output's L2 distance from the file's exact meaning is given
in units of the quantization error, which is that meaning's distance from the float32 model. Two
independent roundings lie about 1.41 apart, and ingot fails beyond that. The peers are timed
whatever their distance, which on AVX2 includes saturation.
"""

import math
import statistics
import tempfile
from pathlib import Path

import numpy as np
from race import open_model, race, read_tensors
from targets import in_fresh_process, new_parser, start_script, verdict

LEADS = {"onnxruntime": 1.2, "openvino": 1.0}


def distance(runtime: str, path: str, case: str, float_case: str) -> float:
    """That of the worst output, over all the data sets together."""
    run = open_model(runtime, path, 1)
    strays, errors = [], []
    for data_set in sorted(Path(case).glob("test_data_set_*")):
        exact = read_tensors(data_set, "output").values()
        floats = read_tensors(Path(float_case) / data_set.name, "output").values()
        found = run(read_tensors(data_set, "input"))
        strays.append([np.sum((a - b) ** 2) for a, b in zip(found, exact, strict=True)])
        errors.append([np.sum((a - b) ** 2) for a, b in zip(floats, exact, strict=True)])
    return math.sqrt(np.max(np.sum(strays, 0) / np.sum(errors, 0)))


def main() -> int:
    parser = new_parser(__doc__, rounds=5)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("quantized", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--ingot", default="ingot", help="the ingot command")
    parser.add_argument("--seconds", type=float, default=0.6, help="timed per round")
    parser.set_defaults(runtimes=["ingot", *LEADS])
    args = parser.parse_args()
    times, distances = [], []
    print(f"{'model':18}{'runtime':13}{'latency ms':>11}{'distance':>10}")
    for name in args.names or sorted(p.name for p in args.quantized.glob("[!.]*")):
        case = args.quantized / name
        with tempfile.TemporaryDirectory() as scratch:
            times.append({r: row["ms"] for r, row in race(case, args, Path(scratch)).items()})
            for runtime, ms in times[-1].items():
                path = Path(scratch) / "model.engine" if runtime == "ingot" else case / "model.onnx"
                found = in_fresh_process(__file__, runtime, path, case, args.zoo / name)
                if runtime == "ingot":
                    distances.append(found)
                print(f"{name:18}{runtime:13}{ms:11.2f}{found:10.2f}", flush=True)
    met = [verdict("ingot's greatest distance", float(np.max(distances)), most=math.sqrt(2))]
    for peer, least in LEADS.items():
        lead = statistics.geometric_mean(row[peer] / row["ingot"] for row in times)
        met.append(verdict(f"lead over {peer}", lead, least=least))
    return 0 if all(met) else 1


if __name__ == "__main__":
    start_script(main, distance)
