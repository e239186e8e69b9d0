"""The log and the exported files, read as the tools around trtexec read them."""

import re

import numpy as np
import onnx
import pytest
from commanding import HOSTILE, ONCE, X, messages, read_json
from conftest import ROOT
from onnx import helper, numpy_helper


@pytest.mark.usefixtures("here")
def test_profile_and_layer_information(command, tmp_path):
    flags = ("--exportProfile=p.json", "--exportLayerInfo=l.json", "--dumpProfile", "--reference")
    said = command("--onnx=m.onnx", *ONCE, "--iterations=7", "--dumpLayerInfo", *flags).stdout
    assert "=== Profile (7 iterations ) ===" in said
    assert "[I]    Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer\n" in said
    assert re.search(r"\d   softmax\n.* 100\.0   Total\n", said)
    assert re.search(r"   reference   softmax\n.* Total\n", said)
    assert re.search(r"Time in reference kernels: [\d.]+%\n.*Measured peaks: [1-9]", said)
    assert "Name: add, LayerType: Add, TacticName: reference" in said

    count, *records = read_json(tmp_path / "p.json")
    assert count == {"count": 7}
    assert [record["name"] for record in records] == ["add", "softmax"]
    assert sum(record["percentage"] for record in records) == pytest.approx(100)
    assert records[0]["timeMs"] == pytest.approx(7 * records[0]["averageMs"])

    info = read_json(tmp_path / "l.json")
    assert info["Bindings"] == ["x", "b", "y"]
    assert [tensor["IOMode"] for tensor in info["I/O Tensors"]] == ["Input", "Input", "Output"]
    add = info["Layers"][0]
    assert (add["Name"], add["Device"], add["Precision"]) == ("add", "cpu", "fp32")
    assert [(t["Name"], t["Dimensions"]) for t in add["Inputs"]] == [("x", [-1, 3]), ("b", [-1, 3])]


@pytest.mark.parametrize("flag", ["--skipInference", "--timeDeserialize"])
def test_a_report_that_needs_a_run_is_not_dropped_silently(here, flag):
    assert here.run(flag, "--exportLayerInfo=l.json").stderr == ""
    assert f"{flag} runs nothing" in here.run(flag, "--exportReport=r.html").stderr


def test_sequences_and_scalars_are_printed(here, command):
    here.save(
        "g (float[2] x) => (seq(float[2]) s, int64 n) { s = SequenceConstruct(x, x) n = Size(x) }"
    )
    said = messages(command("--onnx=m.onnx", *ONCE, "--dumpOutput").stdout)
    assert said[-6::2] == ["s[0]: (2)", "s[1]: (2)", "n: ()"]
    assert said[-1] == "2"


@pytest.mark.parametrize(
    ("flag", "layers"),
    [
        ("--profilingVerbosity=detailed", dict),
        ("--nvtxMode=verbose", dict),
        ("--profilingVerbosity=layer_names_only", ["add", "softmax"]),
        ("--nvtxMode=default", ["add", "softmax"]),
        ("--profilingVerbosity=none", []),
    ],
)
def test_verbosity_says_how_much_a_layer_tells(here, flag, layers):
    said = here.run(flag, "--reference", "--dumpLayerInfo", "--exportLayerInfo=l.json").stdout
    found = here.json("l.json")["Layers"]
    assert ("TacticName" in said) == (layers is dict)
    assert found[0]["Name"] == "add" if layers is dict else found == layers


# ---- Consumers ----


@pytest.fixture
def log(here):
    """Standard output of a run of the demo's model, which leaves all four exports."""
    exports = [f"--export{kind}={kind}" for kind in ("Times", "Output", "Profile", "LayerInfo")]
    source = f"--onnx={ROOT / 'examples/digits/model.onnx'}"
    return here.run("--iterations=20", "--shapes=image:2x1x8x8", *exports, source=source).stdout


@pytest.mark.usefixtures("log")
def test_trex_and_perf_analysis_can_join_layers_and_times(here):
    info, (count, *records) = here.json("LayerInfo"), here.json("Profile")
    layers = info["Layers"]
    assert count == {"count": 20}
    assert info["Bindings"] == [tensor["Name"] for tensor in info["I/O Tensors"]] != []
    assert len({layer["Name"] for layer in layers}) == len(layers) > 1
    assert [record["name"] for record in records] == [layer["Name"] for layer in layers]
    for record in records:
        assert list(record) == ["name", "timeMs", "averageMs", "medianMs", "percentage"]
    produced = {info["Bindings"][0]}
    for layer in layers:
        assert layer["LayerType"] == layer["ParameterType"] != ""
        assert {tensor["Name"] for tensor in layer["Inputs"]} <= produced
        produced |= {tensor["Name"] for tensor in layer["Outputs"]}
        for tensor in layer["Inputs"] + layer["Outputs"]:
            assert all(isinstance(size, int) for size in tensor["Dimensions"])
            assert tensor["Format/Datatype"] in {"Row major linear FP32", "Int64"}
    assert set(info["Bindings"]) <= produced


def test_trex_finds_the_logs_blocks(log):
    blocks, block = {}, None
    for line in re.findall(r"^\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[I\] (.*)$", log, re.MULTILINE):
        if title := re.fullmatch(r"=== (.*) ===", line):
            block = blocks[title[1]] = {}
        elif ":" not in line:
            block = None
        elif block is not None:
            key, _, value = line.partition(":")
            block[key] = value.strip()
    assert blocks["Model Options"]["Format"] == "ONNX"
    assert blocks["Build Options"]["Precision"].startswith("FP32")
    assert blocks["Inference Options"]["Iterations"] == "20"
    assert blocks["Device Information"]["Selected Device"].startswith("cpu")
    assert list(blocks["Performance summary"]) == [
        *("Throughput", "Latency", "Enqueue Time", "H2D Latency", "GPU Compute Time"),
        *("D2H Latency", "Total Host Walltime", "Total GPU Compute Time"),
    ]


def test_tracer_polygraphy_and_scripts_find_their_figures(here, log):
    runs = here.json("Times")
    for run in runs:
        assert run["endComputeMs"] - run["startComputeMs"] == pytest.approx(
            run["computeMs"], abs=1e-4
        )
    (output,) = here.json("Output")
    assert (output["dimensions"], len(output["values"])) == ("2x10", 20)

    latency = next(line for line in log.splitlines() if "Latency:" in line)
    median = float(re.search(r"median = (\S+) ms", latency)[1])
    assert median == pytest.approx(np.median([run["latencyMs"] for run in runs]), 1e-4)
    compute = next(line for line in log.splitlines() if "GPU Compute Time" in line)
    mean = re.search(r"mean = (\S+) ms", compute)[1]
    assert float(mean) == pytest.approx(np.mean([run["computeMs"] for run in runs]), 1e-4)
    assert compute.split()[15] == mean


# ---- Names ----


def test_names_stay_text(here):
    x, inner, y, node, weight = (HOSTILE + role for role in ("x", "t", "y", "node", "w"))
    graph = helper.make_graph(
        [
            helper.make_node("Add", [x, weight], [inner], node),
            helper.make_node("Sin", [inner], [y]),
        ],
        HOSTILE,
        [helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [3])],
        [helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, [3])],
        [numpy_helper.from_array(X[0], weight)],
    )
    here.save(helper.make_model(graph))
    before = set(here.path.parent.iterdir())
    result = here.run(
        *("--reference", "--verbose", f"--markDebug={inner}", "--dumpRawBindingsToFile"),
        *(f"--dump{kind}" for kind in ("Output", "Profile", "LayerInfo", "Refit")),
        *(f"--export{kind}={kind}" for kind in ("Output", "Profile", "LayerInfo")),
        *("--dumpOptimizationProfile", "--saveAllDebugTensors=summary,numpy,string,raw"),
    )
    lines = result.stdout.split("\n")[:-1]
    assert len(messages(result.stdout)) == len(lines) - 2
    assert all(line.isprintable() for line in lines)
    assert r'../a/"<b>&\\x1b[2J\x0a&&&& PASSED\x9b%snode' in result.stdout

    assert here.json("LayerInfo")["Bindings"] == [x, y]
    assert here.json("Profile")[1]["name"] == here.json("LayerInfo")["Layers"][0]["Name"] == node
    assert here.json("Output")[0]["name"] == y
    assert here.json("tensor_summary.json")[0]["name"] == inner
    names = [path.name for path in here.path.iterdir()]
    assert len(names) == 10
    assert all(re.fullmatch(r"[\w.]+", name, re.ASCII) for name in names)
    assert set(here.path.parent.iterdir()) == before
    error = here.run("--shapes=absent:1", status=1).stderr
    assert error.removesuffix("\n").isprintable()
