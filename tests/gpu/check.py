#!/usr/bin/env python3
"""Check ingot on a real card, correctness first, and write one report.

Each group is a process of its own, so that a fault costs only that group. Naming groups runs only
those, and adds them to the report.
"""

import argparse
import importlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import forms
import gpu_support as support
from gpu_support import BUNDLE, ROOT, Card, Report, StepError

GROUP_SECONDS = 450
TOTAL_SECONDS = 870
NARROW_MODELS = ("resnet50", "mobilenetv2", "minilm")
NARROW_TOLERANCE = 0.2
CPUS = len(os.sched_getaffinity(0))

# A check returns a remark, or raises StepError or SkipError.
Checks = Iterator[tuple[str, Callable[[], str]]]


class SkipError(Exception):
    """What a check needs is not here."""


@dataclass(frozen=True)
class Setting:
    card: Card
    args: argparse.Namespace


def require(*modules: str) -> None:
    if missing := support.missing_modules(*modules):
        raise SkipError(f"not installed: {missing}")


def passes(*command: object, **environment: str) -> str:
    support.run(command, **environment)
    return ""


def compare_forms(s: Setting) -> str:
    on_card = forms.run(BUNDLE, s.card.architecture, dict(os.environ))
    if not s.card.simulated:
        forms.save(s.args.out / f"sm_{s.card.architecture}.npz", s.card.architecture, on_card)
    simulated = forms.simulate(BUNDLE, s.card.architecture)
    if lines := forms.differences(s.card.architecture, simulated, on_card):
        raise StepError("\n".join(lines))
    return f"{len(on_card)} forms agree"


def forms_group(s: Setting) -> Checks:
    yield "PTX forms and fragment layouts against the simulator", partial(compare_forms, s)
    # These link to the driver by name, and would otherwise find the simulator in a build tree.
    for test in sorted(BUNDLE.glob("tests/test_ptxsim_*")):
        yield test.name, partial(passes, test, LD_PRELOAD=s.card.driver)


def kernel_tests() -> list[Path]:
    """Those that need no card are left out."""
    no_card = ("test_cuda_binding", "test_cuda_compile")
    return [test for test in sorted(BUNDLE.glob("tests/test_cuda_*")) if test.name not in no_card]


def kernels_group(_: Setting) -> Checks:
    for test in kernel_tests():
        yield test.name, partial(passes, test)


def sanitize(s: Setting, tool: str, test: Path) -> str:
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    program = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:{toolkit}/bin")
    if s.card.simulated or not program:
        raise SkipError("compute-sanitizer needs a card" if program else "no compute-sanitizer")
    # Looking for a kernel that a source does not have is an API error, but no mistake.
    flags = ["--target-processes=all", "--report-api-errors=no", "--error-exitcode=1"]
    try:
        return passes(program, f"--tool={tool}", *flags, test)
    except StepError as error:
        if "Device not supported" in str(error):
            raise SkipError("compute-sanitizer does not support this device") from error
        raise


def sanitizer_group(s: Setting) -> Checks:
    for tool in ("memcheck", "racecheck"):
        for test in kernel_tests():
            yield f"{tool} {test.name}", partial(sanitize, s, tool, test)


def run_pytest(file: Path) -> str:
    require("pytest", "onnxruntime", "ml_dtypes")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", file]
    output = support.run(command, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    return output.splitlines()[-1].rpartition(" in ")[0]


def runtime_group(_: Setting) -> Checks:
    need_onnx_cases = ("test_gpu_conformance", "test_gpu_operators")  # Too large for a bundle.
    for file in sorted(ROOT.glob("tests/python/test_gpu_*.py")):
        if file.stem not in need_onnx_cases:
            yield file.name, partial(run_pytest, file)


def compare_model(s: Setting, name: str) -> str:
    require("onnxruntime")
    case = support.export(s.card, s.args.zoo, name, 1)
    feeds, stored = support.read_case(case)
    peer = importlib.import_module("onnxruntime").InferenceSession(
        case / "model.onnx", providers=["CPUExecutionProvider"]
    )
    expected = dict(zip(stored, peer.run(list(stored), feeds), strict=True))
    errors = {}
    for precision, flags in support.PRECISION_FLAGS.items():
        # Timing tactics is left to the next group, which has the card to itself.
        flags = [*flags, "--builderOptimizationLevel=0"]
        figures = support.try_engine(support.ingot_command(s.card), case, flags, expected, 0)
        errors[precision] = figures["error"]
    remark = "errors: " + ", ".join(f"{error:.0e} in {p}" for p, error in errors.items())
    if not all(error <= support.TOLERANCES[p] for p, error in errors.items()):
        raise StepError(remark)
    return remark


def zoo_names(s: Setting) -> list[str]:
    require("torch", "timm", "transformers")
    return support.model_names(s.card, s.args.models)


def models_group(s: Setting) -> Checks:
    for name in zoo_names(s):
        yield f"{name} against ONNX Runtime", partial(compare_model, s, name)


def compare_narrow_model(s: Setting, name: str, precision: str) -> str:
    """With no error budget, which would hide a wrong kernel by widening its layer."""
    case = support.export(s.card, s.args.zoo, name, 1)
    flags = [f"--{precision}", "--maxError=off", "--builderOptimizationLevel=0"]
    flags += [f"--calibData={case}"] * (precision == "int8")
    expected = support.read_case(case)[1]
    error = support.try_engine(support.ingot_command(s.card), case, flags, expected, 0)["error"]
    if not error <= NARROW_TOLERANCE:
        raise StepError(f"error {error:.0e}")
    return f"error {error:.0e}"


def narrow_group(s: Setting) -> Checks:
    for name in zoo_names(s):
        if s.card.simulated or s.args.models or name in NARROW_MODELS:
            for precision in ("bf16", "int8"):
                yield f"{name} in {precision}", partial(compare_narrow_model, s, name, precision)


def time_model(s: Setting, name: str) -> str:
    case = support.export(s.card, s.args.zoo, name, 1)
    expected = support.read_case(case)[1]
    figures = support.try_engine(support.ingot_command(s.card), case, ["--fp16"], expected, 1)
    remark = f"error {figures['error']:.0e}"
    if not figures["error"] <= support.TOLERANCES["fp16"]:
        raise StepError(remark)
    times = "; {ms:.3f} ms, built in {build_s:.1f} s, first answer in {start_ms:.0f} ms"
    return remark + ("" if s.card.simulated else times.format(**figures))


def timings_group(s: Setting) -> Checks:
    for name in zoo_names(s):
        yield f"{name}, tuned, in float16", partial(time_model, s, name)


GROUPS: dict[str, Callable[[Setting], Checks]] = {
    "forms": forms_group,
    "kernels": kernels_group,
    "sanitizer": sanitizer_group,
    "runtime": runtime_group,
    "models": models_group,
    "narrow": narrow_group,
    "timings": timings_group,
}


def outcome_of(check: Callable[[], str]) -> list[str]:
    try:
        return ["PASS", check()]
    except SkipError as reason:
        return ["SKIP", str(reason)]
    except Exception as error:  # Whatever goes wrong belongs in the report.
        return ["FAIL", str(error) if isinstance(error, StepError) else repr(error)]


def run_group(group: str, s: Setting, report: Report) -> None:
    """Each check counts as unfinished until it ends, in case this process does not."""
    try:
        checks = dict(GROUPS[group](s))
    except SkipError as reason:
        report.put(group, {"all": ["SKIP", str(reason)]})
        return
    results = {name: ["UNFINISHED", ""] for name in checks}
    report.put(group, results)
    with ThreadPoolExecutor(1 if group == "timings" else CPUS) as pool:
        names = {pool.submit(outcome_of, check): name for name, check in checks.items()}
        for future in as_completed(names):
            results[names[future]] = future.result()
            report.put(group, results)
            print(f"{future.result()[0]} {group}: {names[future]}")


def verdict(results: dict[str, list[str]]) -> str:
    outcomes = {outcome for outcome, _ in results.values()}
    return next((o for o in ("FAIL", "UNFINISHED", "SKIP", "PASS") if o in outcomes), "NOT RUN")


def write_report(report: Report) -> dict[str, str]:
    entries = report.entries()
    verdicts = {group: verdict(entries.get(group, {})) for group in GROUPS}
    lines = ["| Group | Result |", "|---|---|", *(f"| {g} | {v} |" for g, v in verdicts.items())]
    for group in filter(entries.get, GROUPS):
        lines += ["", f"## {group}", ""]
        for name, (outcome, remark) in entries[group].items():
            detail = f"\n```\n{remark}\n```" if "\n" in remark else f": {remark}" if remark else ""
            lines.append(f"- {outcome} {name}{detail}")
    report.write(lines)
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    support.add_common_arguments(parser)
    parser.add_argument("--child", choices=GROUPS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    card = support.open_card(args.rehearse)
    report = Report(args.out, "gpu-check", card)
    if args.child:
        run_group(args.child, Setting(card, args), report)
        return 0
    deadline = time.monotonic() + TOTAL_SECONDS
    for group in args.groups:
        report.put(group, {"all": ["UNFINISHED", "it ran out of time, or could not start"]})
        seconds = min(GROUP_SECONDS, deadline - time.monotonic())
        support.run_within([sys.executable, *sys.argv, f"--child={group}"], seconds)
        verdicts = write_report(report)
    print(", ".join(f"{g} {v}" for g, v in verdicts.items()), f"\nThe report is {report.path}")
    return int(any(verdicts[group] not in ("PASS", "SKIP") for group in args.groups))


if __name__ == "__main__":
    sys.exit(main())
