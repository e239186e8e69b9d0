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
    "onnx": 6000,
    "engine": 3000,
    "npy": 10_000,
    "timing_cache": 300,
    "calibration_cache": 300,
    "flags": 3000,
}
ENVIRONMENT = {
    "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
    "ASAN_OPTIONS": "allocator_may_return_null=1:malloc_context_size=8:quarantine_size_mb=16",
}


def passes(folder: Path, target: str, seconds: int | None) -> bool:
    seeds, corpus = folder / "seeds" / target, folder / ("corpus" if seconds else "short") / target
    for stale in [seeds] if seconds else [seeds, corpus]:
        shutil.rmtree(stale, ignore_errors=True)
    save(seeds, SEEDS[target]())
    if seconds and target == "onnx":
        save(seeds, (path.read_bytes() for path in folder.glob("tested-models/*")))
        save(seeds, extreme_models(seeds))
    corpus.mkdir(parents=True, exist_ok=True)
    if seconds:
        flags = [f"-max_total_time={seconds}", "-timeout=120"]
    else:
        flags = ["-seed=1", f"-runs={len(os.listdir(seeds)) + MUTATIONS[target]}"]
        flags += ["-timeout=20", "-timeout_exitcode=0"]  # a valid model may be slow
    flags += [f"-max_len={LARGEST}", "-reload=0", "-mutate_depth=3"]
    flags += ["-entropic=0"]  # with this many features, its bookkeeping takes most of the time
    flags += [f"-artifact_prefix={folder}/findings/{target}-"]
    result = subprocess.run(
        [folder / f"fuzz_{target}", *flags, corpus, seeds],
        cwd=ROOT,
        env=os.environ | ENVIRONMENT | ({"INGOT_FUZZ_TIMING": "1"} if seconds else {}),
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
    results = [passes(folder, target, args.seconds) for target in args.targets or SEEDS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
