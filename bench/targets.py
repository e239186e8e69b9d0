"""What the benchmarks share: options, fresh processes and verdicts."""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

Feeds = dict[str, np.ndarray]


def new_parser(description: str | None, rounds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=rounds)
    return parser


def model_names(zoo: Path) -> list[str]:
    return sorted(path.parent.name for path in zoo.glob("*/model.onnx"))


def in_fresh_process(script: str, *arguments: Any) -> Any:
    """Returns what the script's job gives for the arguments. Both travel as JSON."""
    command = [sys.executable, script, "--job", json.dumps(arguments, default=str)]
    reply = subprocess.run(command, check=True, stdout=subprocess.PIPE)
    return json.loads(reply.stdout.splitlines()[-1])


def start_script(main: Callable[[], int], job: Callable[..., object]) -> NoReturn:
    """Runs `job` if `in_fresh_process` started this process, and else `main`."""
    if sys.argv[1:2] != ["--job"]:
        sys.exit(main())
    print(json.dumps(job(*json.loads(sys.argv[2]))))
    sys.exit(0)


def memory_kib(field: str) -> int:
    """This process's "VmRSS" now, or "VmHWM" at its peak."""
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def seconds_of(call: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def sentence(length: int) -> Feeds:
    """Inputs for the zoo's text models."""
    ids = np.random.default_rng(length).integers(1000, 30000, (1, length))
    return {"input0": ids, "input1": np.ones_like(ids)}


def verdict(label: str, figure: float, *, least: float = -np.inf, most: float = np.inf) -> bool:
    """Prints a figure beside its target, and returns whether it meets it."""
    met = least <= figure <= most
    target = f"at most {most:g}" if most < np.inf else f"at least {least:g}"
    print(f"{label}: {figure:.2f} (target: {target}){'' if met else '  MISSED'}", flush=True)
    return met
