"""Gathers what `make gpu-check` and `make gpu-bench` need into a folder that can be copied, with
the source tree, to an offline machine that has none of ingot's C libraries.

    bundle.py BUNDLE --from BUILD     makes it
    bundle.py BUNDLE                  exits with 0 if it was made from these sources
"""

import argparse
import hashlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCES = [
    "cli",
    "cmake",
    "examples/plugin",
    "include",
    "integrations",
    "python",
    "src",
    "tests/c",
    "tests/gpu",
    "tests/ptxsim",
]
PROGRAMS = [
    "ingot",
    "libgate.so",
    "ptxsim/libcuda.so.1",
    "python/ingot/*.so",
    "tests/run_kernel",
    "tests/test_cuda_*",
    *(f"tests/test_ptxsim_{part}" for part in ("integers", "kernels", "reals")),
]
SYSTEM_LIBRARY = re.compile(r"lib(c|cuda|m|dl|rt|pthread|gcc_s)\.so")
# With the source tree, that makes the 64 MiB that docs/gpu.md promises.
MOST_BYTES = 44 << 20


def digest_sources() -> str:
    digest = hashlib.sha256()
    for file in sorted(file for folder in SOURCES for file in (ROOT / folder).rglob("*")):
        is_script = file.is_relative_to(ROOT / "tests") and file.suffix in (".py", ".txt", ".npz")
        if file.is_file() and file.suffix != ".pyc" and not is_script:
            digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def copy_program(program: Path, copy: Path, libraries: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["strip", "-o", copy, program], check=True)
    needs = subprocess.run(["ldd", program], check=True, capture_output=True, text=True).stdout
    for name, path in re.findall(r"(\S+) => (/.+) \(0x", needs):
        if not SYSTEM_LIBRARY.match(name):
            shutil.copyfile(path, libraries / name)


def make(bundle: Path, build: Path) -> None:
    if (bundle / "digest").exists():
        shutil.rmtree(bundle)
    (bundle / "lib").mkdir(parents=True, exist_ok=True)
    shutil.copytree(
        ROOT / "python/ingot",
        bundle / "python/ingot",
        ignore=shutil.ignore_patterns("__pycache__"),
        dirs_exist_ok=True,
    )
    for pattern in PROGRAMS:
        programs = list(build.glob(pattern))
        if not programs:
            sys.exit(f"{build / pattern} has not been built")
        for program in programs:
            copy_program(program, bundle / program.relative_to(build), bundle / "lib")
    (bundle / "digest").write_text(digest_sources(), encoding="utf-8")
    size = sum(file.stat().st_size for file in bundle.rglob("*"))
    print(f"{bundle} holds {size / 2**20:.0f} MiB")
    if size > MOST_BYTES:
        sys.exit(f"that is more than {MOST_BYTES >> 20} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--from", dest="build", type=Path)
    args = parser.parse_args()
    stamp = args.bundle / "digest"
    if args.build:
        make(args.bundle, args.build)
    elif not stamp.exists() or stamp.read_text(encoding="utf-8") != digest_sources():
        sys.exit(f"{args.bundle} is missing, or was made from other sources")


if __name__ == "__main__":
    main()
