"""What `make gpu-check` and `make gpu-bench` share: the card, the zoo, engines and reports."""

import argparse
import contextlib
import ctypes
import importlib.util
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from race import Feeds, read_tensors

ROOT = Path(__file__).resolve().parent.parent
BUNDLE = (ROOT / os.environ.get("INGOT_BUILD", "build-bundle")).resolve()
# The largest error in each precision, over the largest expected magnitude in the output.
TOLERANCES = {"fp32": 3e-4, "tf32": 1e-2, "fp16": 3e-2}
PRECISION_FLAGS = {"fp32": ["--noTF32"], "tf32": [], "fp16": ["--fp16"]}
Figures = dict[str, Any]


class StepError(Exception):
    """A process failed; the message holds the end of what it wrote."""


@dataclass(frozen=True)
class Card:
    name: str
    architecture: int
    cuda: str
    driver: str  # the path of its library

    @property
    def simulated(self) -> bool:
        return self.name.startswith("Simulated")


def add_common_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--zoo", type=Path, default=ROOT / "build/zoo", help="export models here")
    parser.add_argument("--out", type=Path, default=ROOT / "build/gpu-reports")
    parser.add_argument("--models", nargs="+", help="default: the whole zoo")
    parser.add_argument(
        "--rehearse", action="store_true", help="on the simulator, with tiny models and no times"
    )


def open_card(rehearse: bool) -> Card:
    """Also sets the environment for the processes that this one starts."""
    folders = [BUNDLE / "ptxsim"] * rehearse + [BUNDLE / "lib"]
    folders += filter(None, [os.environ.get("LD_LIBRARY_PATH")])
    # PyTorch brings an NVRTC, which serves if the machine has no toolkit.
    nvidia = importlib.util.find_spec("nvidia")
    pip_folders = [
        str(folder)
        for location in (nvidia.submodule_search_locations if nvidia else [])
        for folder in sorted(Path(location).glob("*/lib"))
    ]
    os.environ.update(
        LD_LIBRARY_PATH=":".join(map(str, folders)),
        INGOT_NVRTC=":".join([os.environ.get("INGOT_NVRTC", ""), *pip_folders]),
        INGOT_BUILD=str(BUNDLE),
        INGOT_TEST_REAL_GPU=str(int(not rehearse)),
        INGOT_TEST_NEEDS_NVRTC="1",
        PYTHONUNBUFFERED="1",
    )
    os.environ.setdefault("INGOT_CACHE_DIR", str(ROOT / "build/kernel-cache"))
    if rehearse:
        os.environ["INGOT_CUDA_LINEINFO"] = "1"
    try:
        return describe_card(
            ctypes.CDLL(str(BUNDLE / "ptxsim/libcuda.so.1" if rehearse else "libcuda.so.1"))
        )
    except OSError as error:
        sys.exit(f"there is no GPU ({error}); GPU_FLAGS=--rehearse uses the simulator")


def describe_card(driver: ctypes.CDLL) -> Card:
    name = ctypes.create_string_buffer(128)
    major, minor, version = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    failure = (
        driver.cuInit(0)
        or driver.cuDeviceGetName(name, len(name), 0)
        or driver.cuDeviceGetAttribute(ctypes.byref(major), 75, 0)
        or driver.cuDeviceGetAttribute(ctypes.byref(minor), 76, 0)
        or driver.cuDriverGetVersion(ctypes.byref(version))
    )
    if failure:
        raise OSError(f"the driver's error {failure}")
    cuda = f"{version.value // 1000}.{version.value % 1000 // 10}"
    path = re.findall(r"/.*/libcuda\.so.*", Path("/proc/self/maps").read_text(encoding="utf-8"))[0]
    return Card(name.value.decode(), 10 * major.value + minor.value, cuda, path)


def missing_modules(*names: str) -> str:
    return ", ".join(name for name in names if not importlib.util.find_spec(name))


def run(command: Sequence[object], *, cwd: Path = ROOT, **environment: str) -> str:
    """Returns what it wrote."""
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        check=False,
    )
    if result.returncode:
        raise StepError(f"{result.stdout[-3000:].strip()}\n(exit status {result.returncode})")
    return result.stdout


def run_within(command: Sequence[object], seconds: float) -> None:
    """After that time, ends it and all that it started."""
    process = subprocess.Popen([str(word) for word in command], start_new_session=True)
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


# ---- Models ----


def zoo_module(card: Card) -> str:
    return "tiny" if card.simulated else "zoo"


def model_names(card: Card, chosen: list[str] | None) -> list[str]:
    known = list(importlib.import_module(zoo_module(card)).MODELS)
    if unknown := set(chosen or []) - set(known):
        sys.exit(f"unknown models: {', '.join(sorted(unknown))}; expected {', '.join(known)}")
    return chosen or known


def export(card: Card, zoo: Path, name: str, batch: int) -> Path:
    folder = zoo.resolve() / f"gpu-batch{batch}"
    if not (folder / name / "model.onnx").exists():
        script = ROOT / f"bench/{zoo_module(card)}.py"
        run([sys.executable, script, folder, name, f"--batch={batch}"])
    return folder / name


def read_case(case: Path) -> tuple[Feeds, Feeds]:
    data_set = case / "test_data_set_0"
    return read_tensors(data_set, "input"), read_tensors(data_set, "output")


def largest_error(outputs: Sequence[np.ndarray], expected: Feeds) -> float:
    errors = [
        np.abs(got.reshape(want.shape) - want).max() / np.abs(want).max()
        for got, want in zip(outputs, expected.values(), strict=True)
    ]
    return float(np.max(errors))


# ---- Engines, through `ingot` or `trtexec`, which take the same flags ----


def timed(command: Sequence[object], cwd: Path, **environment: str) -> float:
    start = time.perf_counter()
    run(command, cwd=cwd, **environment)
    return time.perf_counter() - start


def try_engine(
    program: Sequence[object], case: Path, flags: Sequence[str], expected: Feeds, seconds: float
) -> Figures:
    """Builds with no cache and runs once; then, given seconds, times runs with no copies."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        feeds = read_case(case)[0]
        for name, array in feeds.items():
            array.tofile(folder / name)
        build = [f"--onnx={case / 'model.onnx'}", "--saveEngine=engine", "--skipInference"]
        figures = {"build_s": timed([*program, *build, *flags], folder, INGOT_CACHE_DIR="")}
        inputs = ",".join(f"{name}:{name}" for name in feeds)
        load = [*program, "--loadEngine=engine", f"--loadInputs={inputs}"]
        once = [*load, "--warmUp=0", "--duration=0", "--iterations=1"]
        run([*once, "--dumpRawBindingsToFile"], cwd=folder)
        outputs = [np.fromfile(next(folder.glob(f"{name}.*.raw")), np.float32) for name in expected]
        figures["error"] = largest_error(outputs, expected)
        if seconds:
            figures["start_ms"] = 1e3 * timed(once, folder)
            timing = ["--useCudaGraph", "--noDataTransfers", f"--duration={seconds:g}"]
            run([*load, *timing, "--exportTimes=times.json"], cwd=folder)
            laps = json.loads((folder / "times.json").read_text(encoding="utf-8"))
            figures["ms"] = statistics.median(lap["computeMs"] for lap in laps)
    return figures


def ingot_command(card: Card) -> list[object]:
    """Timing tactics on the simulator would be slow, and mean nothing."""
    return [BUNDLE / "ingot", "--device=0"] + ["--builderOptimizationLevel=0"] * card.simulated


def without_times(figures: Figures) -> Figures:
    return {
        key: value for key, value in figures.items() if key not in ("ms", "start_ms", "build_s")
    }


# ---- Reports ----


class Report:
    """Entries that outlast the process, so that a long job can be done a part at a time. Those of
    another card or of other sources are dropped."""

    def __init__(self, folder: Path, name: str, card: Card) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{name}.md"
        digest = (BUNDLE / "digest").read_text(encoding="utf-8")
        self.heading = (
            f"# {name}\n\n{card.name} (sm_{card.architecture}), driver for CUDA {card.cuda};"
            f" sources {digest}."
        )
        if card.simulated:
            self.heading += "\n\n**This is a rehearsal: it is simulated, and quotes no times.**"

    def entries(self) -> dict[str, Any]:
        with contextlib.suppress(FileNotFoundError):
            saved = json.loads(self.path.with_suffix(".json").read_text(encoding="utf-8"))
            if saved["heading"] == self.heading:
                return saved["entries"]
        return {}

    def put(self, key: str, entry: Any) -> None:
        saved = {"heading": self.heading, "entries": self.entries() | {key: entry}}
        partial = self.path.with_suffix(".part")
        partial.write_text(json.dumps(saved, indent=1), encoding="utf-8")
        partial.replace(self.path.with_suffix(".json"))

    def write(self, lines: Sequence[str]) -> None:
        self.path.write_text("\n".join([self.heading, "", *lines, ""]), encoding="utf-8")
