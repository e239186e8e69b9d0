#!/usr/bin/env python3
"""Time ingot on a GPU in float16 beside PyTorch, TensorRT and ONNX Runtime, on the zoo.

Every measurement is a fresh process. Latency is the median time of a run whose inputs and outputs
stay on the GPU. A runtime whose outputs miss PyTorch's float32 ones is disqualified on that model.
What has been measured is kept, so the same command goes on where it stopped.
"""

import argparse
import importlib
import json
import os
import re
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import gpu_support as support
from gpu_support import Card, Figures, Report, StepError

TORCH_MODES = ["torch-graphs", "torch-compile"]
RUNTIMES = ["ingot", *TORCH_MODES, "tensorrt", "onnxruntime"]


def find_trtexec() -> str | None:
    return shutil.which("trtexec", path=f"{os.environ['PATH']}:/usr/src/tensorrt/bin")


def reason_to_skip(runtime: str, card: Card) -> str:
    if runtime == "ingot":
        return ""
    if runtime == "tensorrt" and not find_trtexec():
        return "trtexec is not installed"
    if runtime == "onnxruntime" and (
        support.missing_modules(runtime)
        or "CUDAExecutionProvider" not in importlib.import_module(runtime).get_available_providers()
    ):
        return "its CUDA provider is not installed"
    if runtime in TORCH_MODES and not importlib.import_module("torch").version.cuda:
        return "PyTorch for CUDA is not installed"
    return "it cannot run on the simulator" if card.simulated else ""


def measure(runtime: str, case: Path, card: Card, seconds: int) -> Figures:
    if runtime in ("ingot", "tensorrt"):
        program = support.ingot_command(card) if runtime == "ingot" else [find_trtexec()]
        return support.try_engine(program, case, ["--fp16"], support.read_case(case)[1], seconds)
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, Path(__file__).with_name("gpu_peers.py"), runtime, case, seconds]
        output = support.run(command, TORCHINDUCTOR_CACHE_DIR=empty, TRITON_CACHE_DIR=empty)
    return json.loads(re.findall("^FIGURES (.*)", output, re.MULTILINE)[0])


def is_right(figures: Figures) -> bool:
    return figures.get("error", 1) <= support.TOLERANCES["fp16"]


def table_row(key: str, figures: Figures) -> str:
    formats = {"ms": ".3f", "build_s": ".1f", "start_ms": ".0f", "error": ".0e"}
    cells = [format(figures[k], f) if k in figures else "" for k, f in formats.items()]
    verdict = "FAILED" if "failure" in figures else "" if is_right(figures) else "WRONG"
    return "| " + " | ".join([*key.split(), *cells, verdict]) + " |"


def leads(entries: dict[str, Figures], batch: str, peers: list[str]) -> list[float]:
    """For each model, the fastest right peer's latency over ingot's."""
    timed = {tuple(k.split()): f["ms"] for k, f in entries.items() if "ms" in f and is_right(f)}
    ratios = []
    for (model, size, runtime), ours in timed.items():
        theirs = [timed[model, size, peer] for peer in peers if (model, size, peer) in timed]
        if runtime == "ingot" and size == batch and theirs:
            ratios.append(min(theirs) / ours)
    return ratios


def summary(entries: dict[str, Figures]) -> list[str]:
    rivals = {
        "the faster PyTorch mode": TORCH_MODES,
        "TensorRT": ["tensorrt"],
        "ONNX Runtime": ["onnxruntime"],
    }
    return [
        f"- At batch {batch}, ingot is {statistics.geometric_mean(ratios):.2f}x as fast as {rival}"
        f" (geometric mean of {len(ratios)} models; worst {min(ratios):.2f}x)."
        for batch in sorted({key.split()[1] for key in entries}, key=int)
        for rival, peers in rivals.items()
        if (ratios := leads(entries, batch, peers))
    ]


def write_report(report: Report, notes: list[str]) -> None:
    entries = report.entries()
    lines = [*notes, *summary(entries), ""]
    lines += [
        "| Model | Batch | Runtime | ms | Build s | First answer ms | Error | |",
        "|---" * 8 + "|",
    ]
    lines += [table_row(key, figures) for key, figures in entries.items()]
    for key, figures in entries.items():
        if "failure" in figures:
            lines += ["", f"## {key}", "", "```", figures["failure"], "```"]
    report.write(lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    support.add_common_arguments(parser)
    parser.add_argument("--batches", nargs="+", type=int, help="default: 1 and 32")
    parser.add_argument("--runtimes", nargs="+", choices=RUNTIMES, default=RUNTIMES)
    parser.add_argument("--seconds", type=int, default=1, help="timed for each measurement")
    parser.add_argument("--again", action="store_true", help="repeat earlier measurements")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    card = support.open_card(args.rehearse)
    if missing := support.missing_modules("torch", "timm", "transformers"):
        sys.exit(f"exporting the zoo needs {missing}, which `make .venv/bench` installs")
    report = Report(args.out, "gpu-bench", card)
    skipped = {r: reason for r in args.runtimes if (reason := reason_to_skip(r, card))}
    notes = [f"- Skipped {runtime}: {reason}." for runtime, reason in skipped.items()]
    jobs = [
        (name, batch, runtime)
        for batch in args.batches or [1, 2 if card.simulated else 32]
        for name in support.model_names(card, args.models)
        for runtime in args.runtimes
        if runtime not in skipped
    ]
    for name, batch, runtime in jobs:
        key = f"{name} {batch} {runtime}"
        if "error" in report.entries().get(key, {}) and not args.again:
            continue
        try:
            case = support.export(card, args.zoo, name, batch)
            figures = measure(runtime, case, card, args.seconds)
        except StepError as error:
            figures = {"failure": str(error)}
        figures = support.without_times(figures) if card.simulated else figures
        report.put(key, figures)
        write_report(report, notes)
        print(table_row(key, figures), flush=True)
    write_report(report, notes)
    entries = report.entries()
    print("\n".join([*notes, *summary(entries), f"The report is {report.path}"]))
    return int(not all(is_right(f) for key, f in entries.items() if key.endswith(" ingot")))


if __name__ == "__main__":
    sys.exit(main())
