"""How the command drives a GPU."""

import json
import re

import numpy as np
import onnx
import pytest
from commanding import assert_one_error
from support import assert_close, check, model, random

WAVE = "g (float[N,4] a, float[N,4] b) => (float[N,4] y) { s = Sin(a) y = Add(s, b) }"


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("--noCudaGraph",),
        ("--infStreams=3",),
        ("--threads", "--streams=2"),
        ("--noDataTransfers", "--streams=2"),
    ],
)
def test_the_command_times_each_phase(command, tmp_path, flags):
    onnx.save(model(WAVE), tmp_path / "wave.onnx")
    a = random(2, 4)
    np.save(tmp_path / "a.npy", a)
    exports = ("--exportTimes=times", "--exportOutput=y", "--exportLayerInfo=layers")
    timing = ("--warmUp=0", "--duration=0", "--iterations=7", "--dumpProfile")
    result = command("--onnx=wave.onnx", "--loadInputs=*:a.npy", *exports, *timing, *flags)
    assert "Device Global Memory" in result.stdout
    times, (y,), info = (json.loads((tmp_path / n).read_text()) for n in ("times", "y", "layers"))
    streams = int(flags[-1].partition("=")[2] or 1) if flags else 1
    assert len(times) == 7 * streams
    for lap in times:
        assert lap["computeMs"] > 0
        assert lap["latencyMs"] == pytest.approx(lap["h2dMs"] + lap["computeMs"] + lap["d2hMs"])
    assert_close(np.float32(y["values"]), (np.sin(a) + a).ravel())
    assert {layer["Device"] for layer in info["Layers"]} == {"cuda"}
    assert {tensor["Location"] for tensor in info["I/O Tensors"]} == {"Device"}


@pytest.fixture
def calls(here, gpu, monkeypatch):
    """The driver's calls in six runs of a saved engine."""
    if gpu != "simulated":
        pytest.skip("only the simulator lists its calls")
    here.save("g (float[2,4] x) => (float[2,4] y) { s = Softmax(x) y = Softmax<axis = 0>(s) }")
    here.run("--saveEngine=e", "--builderOptimizationLevel=0")
    monkeypatch.setenv("INGOT_SIM_TRACE", "1")
    return lambda *flags: here.run("--iterations=6", *flags, source="--loadEngine=e").stderr


@pytest.mark.parametrize(
    ("call", "more", "fewer"),
    [
        ("cuGraphLaunch", "--useCudaGraph", "--noCudaGraph"),
        ("cuMemcpyDtoH", "--includeDataTransfers", "--noDataTransfers"),
        ("(sleeping)", "--noSpinWait", "--useSpinWait"),
    ],
)
def test_the_later_of_two_opposites_decides(calls, call, more, fewer):
    assert calls(fewer, more).count(call) > calls(more, fewer).count(call)


def test_copies_overlap_the_next_run_unless_exposed(calls):
    def steps(*flags):
        found = re.findall(r"cuMemcpyHtoDAsync|cuEventElapsedTime", calls(*flags))
        return "".join("u" if "Memcpy" in call else "w" for call in found).replace("www", "w")

    assert steps().endswith("uu" + 4 * "wu" + "ww")
    assert steps("--exposeDMA").endswith(6 * "uw")


def test_bad_data_is_reported_from_overlapping_runs(here):
    here.save("g (float[2,4] x, int64[70] i) => (float[70,4] y) { [pick] y = Gather(x, i) }")
    np.save(here.path / "i.npy", np.full(70, 7))
    flags = ("--loadInputs=i:i.npy", "--iterations=3", "--streams=2", "--threads")
    assert_one_error(here.run(*flags, status=1), "pick")


def test_the_workspace_limits_a_gpus_tactics(caplog):
    proto = model(
        "g (float[2,500] x) => (float[2,3] y, int64[2,3] i) { y, i = TopK(x, k) }",
        {"k": np.array([3])},
    )
    assert check(proto, workspace=1 << 20).layers[0].device == "cuda"
    assert "cpu" in {layer.device for layer in check(proto, workspace=0).layers}
    assert "A workspace of 0 bytes" in caplog.text
