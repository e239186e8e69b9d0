"""Runs the libFuzzer targets, one after another. A failing input is left in FOLDER/findings."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from seeds import LARGEST, ROOT, SEEDS, extreme_models, save

# Of the short run, after the seeds.
MUTATIONS = {
    "onnx": 8000,
    "engine": 3000,
    "npy": 10_000,
    "timing_cache": 300,
    "calibration_cache": 300,
    "flags": 3000,
}
# With this many counters, the entropic schedule's bookkeeping would take most of the time.
FLAGS = [f"-max_len={LARGEST}", "-reload=0", "-mutate_depth=3", "-entropic=0"]
ENVIRONMENT = {
    "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
    "ASAN_OPTIONS": "allocator_may_return_null=1:malloc_context_size=8:quarantine_size_mb=16",
}

Settings = tuple[list[str], dict[str, str]]  # flags, and variables of the environment


def long_run(folder: Path, target: str, seeds: Path, seconds: int) -> Settings:
    if target == "onnx":
        save(seeds, (path.read_bytes() for path in folder.glob("tested-models/*")))
        save(seeds, extreme_models(seeds))
    corpus = folder / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    flags = [f"-max_total_time={seconds}", "-timeout=120", str(corpus), str(seeds)]
    return flags, {"INGOT_FUZZ_TIMING": "1"}


def short_run(target: str, seeds: Path) -> Settings:
    """Nothing that varies from one machine or run to the next may steer it."""
    paths, listing = sorted(map(str, seeds.iterdir())), seeds.with_suffix(".list")
    listing.write_text(",".join(paths), encoding="utf-8")
    flags = [f"-seed_inputs=@{listing}", f"-runs={len(paths) + MUTATIONS[target]}"]
    flags += ["-seed=1", "-use_cmp=0", "-len_control=0"]
    flags += ["-detect_leaks=0"]  # it would repeat some inputs; leaks are still reported at the end
    flags += ["-timeout=20", "-timeout_exitcode=0"]  # a valid model may be slow
    return flags, {"INGOT_FUZZ_SEEDS": str(len(paths))}


def passes(folder: Path, target: str, seconds: int | None) -> bool:
    seeds = folder / "seeds" / target
    shutil.rmtree(seeds, ignore_errors=True)
    save(seeds, SEEDS[target]())
    flags, variables = (
        long_run(folder, target, seeds, seconds) if seconds else short_run(target, seeds)
    )
    result = subprocess.run(
        [
            folder / f"fuzz_{target}",
            *FLAGS,
            f"-artifact_prefix={folder}/findings/{target}-",
            *flags,
        ],
        cwd=ROOT,
        env=os.environ | ENVIRONMENT | variables,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        check=False,
    )
    lines = result.stderr.splitlines()
    if result.returncode:
        print(*(line for line in lines if not re.match(r"#\d+\t", line)), sep="\n")
    else:
        print(f"{target}: {lines[-1]}", flush=True)
    return not result.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the targets were built")
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(SEEDS)}; all by default")
    parser.add_argument("--seconds", type=int, help="for each; without it, a short, repeatable run")
    args = parser.parse_args()
    folder = args.folder.resolve()
    (folder / "findings").mkdir(exist_ok=True)
    if not args.seconds:
        # Saving an engine would start other threads, whose coverage cannot be hidden.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    results = [passes(folder, target, args.seconds) for target in args.targets or SEEDS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
