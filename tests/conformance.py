#!/usr/bin/env python3
"""Run ONNX's own backend test cases through `<runtime>.backend`.

The cases, tolerances and tensor comparison are those of the installed `onnx`
package (node, simple and, where it ships them, pytorch-*; never `real`).
Unlike ONNX's unittest runner, a skipped case counts as refused, and sequence
outputs must also have the right length.

With --device=CUDA they run on the first GPU with TF32 off: to use the simulator,
run `make gpu-conformance`.

ingot is imported from $INGOT_BUILD/python, by default build/python.
Prints details, then one summary line. Exits 0 only if every given bar holds.
"""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
import os
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any

import onnx
from onnx.backend.test.runner import Runner
from onnx_cases import BUILD, FEATURES, SUITES, Case, collect, read_values

OUTCOMES = ("pass", "refused", "wrong", "crashed")  # A hang counts as crashed.
BATCH_SIZE = 200

# For information only: the first pattern that matches names the reason.
REFUSAL_REASONS = {
    "opset too new": r"only released onnx opsets|official support for domain",
    "not implemented": r"UnsupportedError|NOT_IMPLEMENTED|not a registered|No Op registered",
    "numpy dtype not accepted": r"Numpy_type|No corresponding Numpy type",
    "other": r"",
}


@dataclass(frozen=True)
class Runtime:
    """What is under test."""

    module: str = "ingot"
    reference: bool = False  # ingot's reference kernels, with no rewrites
    device: str = "CPU"

    def options(self) -> dict[str, Any]:
        """Return the keywords for the back end's `prepare`."""
        options: dict[str, Any] = {"device": self.device}
        if self.reference:
            options["reference"] = True
        if self.module == "ingot" and self.device == "CUDA":
            options["tf32"] = False
        return options


@dataclass(frozen=True)
class Result:
    """One of OUTCOMES, with the message that explains it."""

    outcome: str
    detail: str = ""
    uses_cpu: bool = False  # for some layer of an ingot engine


def compare(expected: Any, actual: Any, case: Case) -> None:
    """Raise unless structure, shapes, types and values all match."""
    if isinstance(expected, list):
        if not isinstance(actual, (list, tuple)) or len(actual) != len(expected):
            raise AssertionError(f"expected a list of {len(expected)} values")
        for want, got in zip(expected, actual, strict=True):
            compare(want, got, case)
    elif expected is not None:
        Runner.assert_similar_outputs([expected], [actual], case.rtol, case.atol)
    elif actual is not None:
        raise AssertionError("expected an empty optional")


def describe(error: Exception) -> str:
    """Return an exception as one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:600]


def run_case(backend: ModuleType, options: dict[str, Any], case: Case) -> Result:
    """Run one case in this process."""
    model = onnx.load(case.folder / "model.onnx")
    uses_cpu = False
    for folder in sorted(case.folder.glob("test_data_set*")):
        inputs = read_values(folder, "input", model.graph.input)
        expected = read_values(folder, "output", model.graph.output)
        try:
            prepared = backend.prepare(model, **options)
            actual = list(prepared.run(inputs))
        except Exception as error:  # Any exception is a refusal.
            return Result("refused", describe(error))
        try:
            compare(expected, actual, case)
        except (AssertionError, AttributeError, TypeError, ValueError) as error:
            return Result("wrong", describe(error))
        if hasattr(prepared, "engine"):
            uses_cpu = any(layer.device == "cpu" for layer in prepared.engine.layers)
    return Result("pass", uses_cpu=uses_cpu)


def work(runtime: Runtime, cases: Sequence[Case], pipe: Connection) -> None:
    """In a subprocess: send the runtime's version, then one Result per case."""
    quiet = os.open(os.devnull, os.O_WRONLY)
    os.dup2(quiet, 1)
    os.dup2(quiet, 2)
    sys.path.insert(0, str(BUILD / "python"))
    try:
        backend = importlib.import_module(f"{runtime.module}.backend")
    except ImportError as error:
        pipe.send(ImportError(str(error)))
        return
    pipe.send(getattr(sys.modules[runtime.module], "__version__", "?"))
    for case in cases:
        pipe.send(run_case(backend, runtime.options(), case))


def run_batch(runtime: Runtime, cases: Sequence[Case], limit: float) -> tuple[str, list[Result]]:
    """Run cases in one subprocess, up to and including the first that kills it."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=work, args=(runtime, cases, writer))
    process.start()
    writer.close()
    messages: list[Any] = []
    try:
        while len(messages) <= len(cases):
            if not reader.poll(limit):
                messages.append(Result("crashed", f"no answer in {limit:g} s"))
                break
            messages.append(reader.recv())
    except EOFError:
        process.join(limit)
        messages.append(Result("crashed", f"exit status {process.exitcode}"))
    finally:
        process.kill()
        process.join()
        reader.close()
    version, *results = messages
    if not isinstance(version, str):
        raise ImportError(version)
    return version, results


def run_all(
    runtime: Runtime, cases: Sequence[Case], limit: float
) -> tuple[str, dict[Case, Result]]:
    """Return the runtime's version and every case's result."""
    version = "?"
    done: list[Result] = []
    while len(done) < len(cases):
        version, results = run_batch(runtime, cases[len(done) : len(done) + BATCH_SIZE], limit)
        done += results
    return version, dict(zip(cases, done, strict=True))


def print_row(label: str, results: Sequence[Result]) -> None:
    """Print one line of outcome counts."""
    if not results:
        return
    counts = Counter(result.outcome for result in results)
    cells = "".join(f"{counts[outcome]:9}" for outcome in OUTCOMES)
    print(f"{label:34}{len(results):6}{cells}")


def print_details(results: dict[Case, Result], shown: Sequence[str]) -> None:
    """Print the cases with an outcome in `shown`, tables of counts, and reasons for refusal."""
    for case, result in results.items():
        if result.outcome in shown:
            print(f"{result.outcome.upper()} {case.name}: {result.detail[:300]}")
    print(f"\n{'':34}{'total':>6}" + "".join(f"{name:>9}" for name in OUTCOMES))
    for suite in SUITES:
        print_row(suite, [r for c, r in results.items() if c.suite == suite])
    node = {c: r for c, r in results.items() if c.suite == "node"}
    main_tags = (*FEATURES, "core")
    other_tags = sorted({tag for case in node for tag in case.tags} - set(main_tags))
    for title, tags in (
        ("node cases by feature (features overlap; core has none):", main_tags),
        ("node cases, cutting across the above:", other_tags),
    ):
        print(title)
        for tag in tags:
            print_row(f"  {tag}", [r for c, r in node.items() if tag in c.tags])
    reasons = Counter(
        next(k for k, v in REFUSAL_REASONS.items() if re.search(v, result.detail))
        for result in results.values()
        if result.outcome == "refused"
    )
    print("\nrefusals:", ", ".join(f"{k} {n}" for k, n in reasons.most_common()))


def operator_verdicts(results: dict[Case, Result]) -> dict[str, bool]:
    """Say, for each ai.onnx operator with node cases, whether they all pass."""
    verdicts: dict[str, bool] = defaultdict(lambda: True)
    for case, result in results.items():
        if case.suite == "node":
            for operator in case.operators:
                verdicts[operator] &= result.outcome == "pass"
    return dict(verdicts)


def parse_arguments() -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--runtime", default="ingot", choices=("onnxruntime", "ingot"))
    add("--reference", action="store_true", help="use ingot's reference kernels")
    add("--device", default="CPU", choices=("CPU", "CUDA"))
    add("-k", type=re.compile, metavar="REGEX", help="run only these cases, and list refusals")
    add("--every", type=int, default=1, metavar="N", help="run one case in N")
    add("--min-pass", type=float, default=0, metavar="FRACTION", help="of all cases")
    add("--min-core", type=float, default=0, metavar="FRACTION", help="of core cases")
    add("--min-operators", type=int, default=0, metavar="N", help="fully passing")
    add("--max-wrong", type=int, metavar="N", help="random ops aside; default: any")
    add("--max-crashed", type=int, default=0, metavar="N", help="default: 0")
    add("--timeout", type=float, default=60, metavar="SECONDS", help="for each case")
    add("--failures", type=Path, help="file to write; default: in the build tree")
    return parser.parse_args()


def write_failures(results: dict[Case, Result], path: Path) -> None:
    """List each case that does not pass, as tab-separated values."""
    lines = (
        f"{case.suite}/{case.name}\t{result.outcome}\t{result.detail}\n"
        for case, result in results.items()
        if result.outcome != "pass"
    )
    path.write_text("".join(lines), encoding="utf-8")
    print("failing cases are listed in", path)


def judge(results: dict[Case, Result], args: argparse.Namespace) -> tuple[bool, str]:
    """Return whether every bar holds, and the figures."""
    counts = Counter(result.outcome for result in results.values())
    core = [
        r.outcome == "pass" for c, r in results.items() if c.suite == "node" and "core" in c.tags
    ]
    wrong = sum(r.outcome == "wrong" and "random" not in c.tags for c, r in results.items())
    verdicts = operator_verdicts(results)
    operators = sum(verdicts.values())
    share = counts["pass"] / len(results)
    core_share = sum(core) / max(len(core), 1)
    holds = (
        share >= args.min_pass
        and core_share >= args.min_core
        and operators >= args.min_operators
        and (args.max_wrong is None or wrong <= args.max_wrong)
        and counts["crashed"] <= args.max_crashed
    )
    return holds, (
        f"{counts['pass']}/{len(results)} pass ({share:.4f}),"
        f" {counts['refused']} refused, {counts['wrong']} wrong ({wrong} not random),"
        f" {counts['crashed']} crashed;"
        f" core {sum(core)}/{len(core)} ({core_share:.4f});"
        f" operators {operators}/{len(verdicts)}"
    )


def main() -> int:
    """Run the cases, report, and return the exit status."""
    args = parse_arguments()
    started = time.monotonic()
    cases = [case for case in collect() if not args.k or args.k.search(case.name)][:: args.every]
    if not cases:
        print(f"FAIL conformance: onnx {onnx.__version__} has no such cases")
        return 2
    runtime = Runtime(args.runtime, args.reference, args.device)
    try:
        version, results = run_all(runtime, cases, args.timeout)
    except ImportError as error:
        print(f"FAIL conformance: cannot import {args.runtime}.backend: {error}")
        return 2

    print_details(results, OUTCOMES[1:] if args.k else ("wrong", "crashed"))
    failing = sorted(name for name, good in operator_verdicts(results).items() if not good)
    print("operators with a failing case:", " ".join(failing))
    if args.device == "CUDA":
        print("passing cases with a layer on the host:", sum(r.uses_cpu for r in results.values()))
    write_failures(results, args.failures or BUILD / f"conformance-{args.runtime}-failures.tsv")
    holds, figures = judge(results, args)
    print(
        f"{'PASS' if holds else 'FAIL'} conformance {args.runtime} {version}"
        f" on onnx {onnx.__version__}: {figures}; {time.monotonic() - started:.0f} s"
    )
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
