"""How the command runs an engine, and what it says of the times."""

import re
import time

import numpy as np
import pytest
from commanding import ONCE, assert_one_error, messages, read_json


@pytest.mark.usefixtures("here")
def test_summary_agrees_with_the_exported_times(command, tmp_path):
    flags = ["--onnx=m.onnx", "--duration=0", "--warmUp=5", "--iterations=100", "--avgRuns=25"]
    flags += ["--percentile=50,99", "--exportTimes=t.json", "--explicitBatch", "--device=cpu"]
    lines = command(*flags).stdout.splitlines()
    assert re.fullmatch(rf"&&&& RUNNING ingot \[.*\] # \S+ {' '.join(flags)}", lines[0])
    assert lines[-1] == lines[0].replace("RUNNING", "PASSED")
    said = messages("\n".join(lines))
    assert len(said) == len(lines) - 2
    assert sum(line.startswith("Average on 25 runs - GPU latency:") for line in said) == 4

    runs = read_json(tmp_path / "t.json")
    assert len(runs) == 100
    assert runs[0]["startComputeMs"] >= 5
    times = sorted(run["latencyMs"] for run in runs)
    summary = dict(
        line.split(": ") for line in said[said.index("=== Performance summary ===") :][1:9]
    )
    figures = {key: float(ms) for key, ms in re.findall(r"(\S+) = (\S+) ms", summary["Latency"])}
    assert figures == pytest.approx(
        {
            "min": times[0],
            "max": times[-1],
            "mean": np.mean(times),
            "median": np.median(times),
            "percentile(50%)": times[49],
            "percentile(99%)": times[99],
        },
        rel=1e-4,
    )
    assert summary["GPU Compute Time"] == summary["Latency"]
    wall_ms = runs[-1]["endD2hMs"] - runs[0]["startH2dMs"]
    assert float(summary["Throughput"].removesuffix(" qps")) == pytest.approx(1e5 / wall_ms, 1e-2)


@pytest.mark.usefixtures("here")
def test_duration_and_idle_time_are_lower_bounds(command, tmp_path):
    command("--onnx=m.onnx", *ONCE, "--duration=0.05", "--idleTime=10", "--exportTimes=t.json")
    runs = read_json(tmp_path / "t.json")
    assert runs[-1]["endComputeMs"] >= 50
    assert all(np.diff([run["startComputeMs"] for run in runs]) >= 10)


def test_sleep_time_comes_before_the_first_run(here):
    start = time.monotonic()
    here.run("--sleepTime=150")
    assert time.monotonic() - start >= 0.15


@pytest.mark.parametrize("flags", ["--infStreams=3", "--streams=3 --threads"])
def test_streams_run_side_by_side(here, flags):
    alone = here.outputs()
    timing = ("--iterations=4", "--idleTime=20", "--exportTimes=t.json")
    np.testing.assert_array_equal(here.outputs(*timing, *flags.split())["y"], alone["y"])
    starts = [run["startEnqMs"] for run in here.json("t.json")]
    assert len(starts) == 12
    assert starts == sorted(starts)
    # One stream would leave its idle time between any two runs.
    assert min(np.diff(starts)) < 20


def test_a_failure_on_any_stream_ends_the_run(here):
    here.save("g (float[2] x, int64[1] i) => (float[1] y) { [pick] y = Gather(x, i) }")
    np.save(here.path / "i.npy", [7])
    assert_one_error(here.run("--loadInputs=i:i.npy", "--streams=3", status=1), "pick")


@pytest.mark.parametrize(
    "flag", ["--noDataTransfers", "--exposeDMA", "--noCudaGraph", "--noSpinWait"]
)
def test_a_gpus_flags_get_a_notice_on_the_cpu(here, flag):
    assert f"{flag} has no effect on the CPU" in messages(here.run(flag).stdout)
