"""ingot check and ingot inspect."""

import json

import gate
import onnx
import pytest
from commanding import HOSTILE, messages
from support import model, random

import ingot

NET = """g (float[N,8] x) => (float[N,4] y, float d) {
    m = MatMul(x, w)
    y = Relu(m)
    s = Slice(x, zeros, twos)
    [det] d = Det(s)
}"""


@pytest.fixture
def net(tmp_path):
    weights = {"w": random(8, 4), "zeros": [0, 0], "twos": [2, 2]}
    onnx.save(model(NET, weights), tmp_path / "m.onnx")


@pytest.mark.usefixtures("net")
def test_a_sound_model_is_fine_and_its_slow_layers_are_noted(command):
    text = command("check", "m.onnx").stdout
    assert "The model is fine" in text
    assert "[slow] 'det': Det has no fast kernel" in text
    assert "did you mean 'x'" in command("check", "m.onnx", "--shapes=X:2x8", status=1).stderr


def test_every_problem_is_listed_at_once(command, tmp_path):
    text = """g (float[2,3] x, int64[2] i) => (float[2,3] y) {
        [unknown] a = acme.Warp(x)
        [attribute] b = Relu<slope = 1.0>(x)
        [shapes] c = MatMul(x, x)
        [types] d = Add(x, i)
        [undefined] e = Neg(nowhere)
        [innocent] y = Sum(a, b, c, d, e)
    }"""
    onnx.save(model(text, domains={"acme": 1}), tmp_path / "m.onnx")
    report = json.loads(command("check", "m.onnx", "--json", status=1).stdout)
    assert not report["runs"]
    remedies = {remark["subject"]: remark["remedy"] for remark in report["remarks"]}
    assert set(remedies) == {"unknown", "attribute", "shapes", "types", "undefined"}
    assert "--plugins" in remedies["unknown"]
    assert "The model has 5 problems" in command("check", "m.onnx", status=1).stderr


def test_a_cycle_and_a_subgraph_hide_no_other_problem(tmp_path):
    text = """g (float[2,3] x, bool c) => (float[2,3] y) {
        [early] a = Neg(b)
        b = Neg(a)
        [shapes] m = MatMul(x, x)
        y = If(c) <then_branch = t () => (float[2,3] o) { [inner] o = MatMul(x, x) },
                   else_branch = e () => (float[2,3] o) { [unknown] o = Warp(x) }>
    }"""
    onnx.save(model(text), tmp_path / "m.onnx")
    remarks = {remark.subject: remark for remark in ingot.check(tmp_path / "m.onnx")}
    assert set(remarks) == {"", "early", "shapes", "inner", "unknown"}
    assert "cycle" in remarks[""].text
    assert remarks["inner"].kind == "dormant"


def test_a_faulty_branch_is_a_warning(command, tmp_path):
    text = """g (float[2,3] x, bool c) => (float[2,3] y) {
        y = If(c) <then_branch = t () => (float[2,3] o) { [inner] o = MatMul(x, x) },
                   else_branch = e () => (float[2,3] o) { o = Neg(x) }>
    }"""
    onnx.save(model(text), tmp_path / "m.onnx")
    result = command("check", "m.onnx")
    assert "[dormant] node 'inner'" in result.stderr
    assert "is fine" not in result.stdout


def test_a_file_that_is_no_model_is_one_problem(command, tmp_path):
    (tmp_path / "m.onnx").write_text("<!DOCTYPE html><html></html>")
    assert "The model has 1 problem" in command("check", "m.onnx", status=1).stderr


@pytest.mark.parametrize("threshold", [0, 1024])
def test_missing_external_data_hides_nothing_else(command, tmp_path, threshold):
    text = """g (float[2,32] x, float[32,32] w) => (float[2,32] y) {
        k = Constant<value = float[1] {2.0}>()
        m = MatMul(x, w)
        n = MatMul(m, v)
        y = Mul(n, k)
    }"""

    def save(rows):
        proto = model(text, {"w": random(32, 32), "v": random(rows, 32)})
        proto.graph.node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(random(1), "k"))
        options = {"location": "data", "size_threshold": threshold, "convert_attribute": True}
        onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, **options)
        (tmp_path / "data").unlink()
        return tmp_path / "m.onnx"

    first = "w" if threshold else "k"
    assert [remark.subject for remark in ingot.check(save(31))] == [first, "MatMul_2"]
    (problem,) = ingot.check(save(32))
    assert "beside the model" in problem.remedy
    contents = ingot.inspect(tmp_path / "m.onnx")
    assert (contents.weights, contents.missing_data) == ({"float32": 2049}, [problem.text])
    assert contents.gflop == (pytest.approx(8192 / 1e9) if threshold else None)
    assert problem.text in command("inspect", tmp_path / "m.onnx").stdout
    assert "external data" in command("--onnx=m.onnx", status=1).stderr


def test_plugins_serve_the_command(command, tmp_path):
    onnx.save(gate.MODEL, tmp_path / "m.onnx")
    command("check", "m.onnx", status=1)
    command("check", "m.onnx", f"--plugins={gate.PLUGIN}")
    flags = ["--onnx=m.onnx", "--skipInference", "--saveEngine=e"]
    skipped = command(*flags, f"--plugins={gate.PLUGIN.with_name('libingot.so')}", status=1).stderr
    assert "Skipping a library" in skipped
    assert "example.Gate" in skipped
    command(*flags, f"--plugins={gate.PLUGIN}")
    assert "no operator 'Gate'" in command("--loadEngine=e", "--skipInference", status=1).stderr
    command("--loadEngine=e", "--skipInference", f"--plugins={gate.PLUGIN}")


def test_check_reports_what_simplify_does(command, tmp_path):
    text = "g (float[2] x) => (float[4] y) { [pad] y = Pad(x, pads) }"
    onnx.save(model(text, {"pads": [1, 1]}), tmp_path / "m.onnx")
    checked, simplified = (
        json.loads(command(*words, "--for=tensorrt-7", "--json").stdout)["remarks"]
        for words in (["check", "m.onnx"], ["simplify", "m.onnx", "o.onnx"])
    )
    assert checked == simplified
    assert [(remark["kind"], remark["subject"]) for remark in checked] == [("rewritten", "pad")]


@pytest.mark.usefixtures("net")
def test_models_and_engines_are_described(command, tmp_path):
    facts = json.loads(command("inspect", "m.onnx", "--json").stdout)
    assert facts["inputs"] == [{"name": "x", "type": "float32[N,8]"}]
    assert facts["opsets"] == {"ai.onnx": 21}
    assert facts["operators"] == {"Det": 1, "MatMul": 1, "Relu": 1, "Slice": 1}
    assert (facts["weights"], facts["weight_bytes"]) == ({"float32": 32, "int64": 4}, 160)
    assert facts["gflop"] == pytest.approx(2 * 8 * 4 / 1e9)
    command("--onnx=m.onnx", "--saveEngine=e", "--optShapes=x:10x8", "--skipInference")
    engine = json.loads(command("inspect", "e", "--json").stdout)
    assert (engine["kind"], engine["operators"]) == ("engine", facts["operators"])
    assert engine["gflop"] == pytest.approx(10 * facts["gflop"])
    assert engine["plans"][0]["target"].startswith("cpu-")
    assert "name: x; type: float32[N,8]" in command("inspect", "e").stdout
    assert "e is an engine" in command("check", "e", status=1).stderr
    contents = ingot.inspect(tmp_path / "e")
    assert (contents.operators, contents.gflop) == (engine["operators"], engine["gflop"])
    assert contents.targets == [engine["plans"][0]["target"]]


def test_an_uncalibrated_engine_is_called_so(command, tmp_path):
    text = "g (float[4,64] x) => (float[4,64] y) { y = MatMul(x, w) }"
    onnx.save(model(text, {"w": random(64, 64)}), tmp_path / "m.onnx")
    command("--onnx=m.onnx", "--int8", "--saveEngine=e", "--skipInference")
    assert "no INT8 calibration" in json.loads(command("inspect", "e", "--json").stdout)["warning"]
    contents = ingot.inspect(tmp_path / "e")
    assert (contents.kind, "no INT8 calibration" in contents.warning) == ("engine", True)


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("inspect m.onnx", 0),
        ("check m.onnx --for=tensorrt-7", 0),
        ("check odd.onnx", 1),
        ("simplify m.onnx o.onnx --for=tensorrt-7", 0),
        ("compare m.onnx", 0),
    ],
)
def test_names_stay_text_in_the_tools(command, tmp_path, words, status):
    proto = model("g (float[2] x) => (float[2] y) { y = Round(x) }")
    (node,) = proto.graph.node
    node.name = node.output[0] = proto.graph.output[0].name = HOSTILE
    onnx.save(proto, tmp_path / "m.onnx")
    node.op_type = HOSTILE
    onnx.save(proto, tmp_path / "odd.onnx")
    result = command(*words.split(), status=status)
    said = result.stdout + result.stderr
    lines = said.split("\n")[:-1]
    assert len(messages(said)) == len(lines) - 2
    assert all(line.isprintable() for line in lines)
    assert r"\x1b[2J\x0a&&&& PASSED" in said
    report = json.loads(command(*words.split(), "--json", status=status).stdout)
    assert json.dumps(HOSTILE) in json.dumps(report)


def test_the_system_is_described(command):
    facts = json.loads(command("inspect", "--system", "--json").stdout)
    assert "fp32" in facts["cpu"]["fast_precisions"]
    assert facts["gpus"] == []
    assert facts["cpu"]["target"] in command("inspect", "--system").stdout
