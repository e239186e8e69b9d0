"""Comparing engines with their models and with saved outputs, from Python and from the command."""

import json

import numpy as np
import onnx
import pytest
from support import build, model, random, run

import ingot

CONVOLUTIONS = model(
    """g (float[N,4,6,6] x) => (float[?,?,?,?] y, int64[?,?,?,?] best) {
        [first] a = Conv(x, w)
        [relu] b = Relu(a)
        [second] y = Conv(b, w)
        [pick] best = ArgMax<axis=1>(y)
    }""",
    {"w": random(4, 4, 1, 1)},
)
FEEDS = {"x": random(2, 4, 6, 6)}
Y, BEST = run(CONVOLUTIONS, FEEDS, reference=True)


def cancelling():
    """The second product is a difference of weights that float16 cannot tell apart."""
    close = np.full((512, 256), 1, np.float32) + random(512, 256) * np.float32(1e-4)
    close[256:] = -1
    return model(
        """g (float[1,256] x) => (float[1,256] y) {
            [harmless] a = MatMul(x, w)
            [twice] b = Concat<axis=1>(a, a)
            [guilty] c = MatMul(b, close)
            [end] y = Softmax(c)
        }""",
        {"w": random(256, 256), "close": close},
    )


def test_a_right_engine_passes_and_is_seen_in_the_models_layout():
    result = ingot.compare(CONVOLUTIONS, FEEDS, optimization_level=0, speed=True)
    assert result
    assert result.tolerance == 0.001
    assert [(f.tensor, f.node) for f in result.tensors] == [
        ("b", "relu"),
        ("y", "second"),
        ("best", "pick"),
    ]
    assert max(f.error for f in result.tensors + result.outputs) < 1e-5
    assert result.outputs[0].expected_range == (Y.min(), Y.max())
    assert result.first_divergent is None
    assert min(result.model_ms, result.engine_ms) > 0
    assert "PASS output 'y'" in str(result)


def test_inputs_are_made_up_for_a_loaded_engine(tmp_path):
    build(CONVOLUTIONS).save(tmp_path / "m.engine")
    result = ingot.compare(ingot.Engine.load(tmp_path / "m.engine"))
    assert result.passed
    assert result.outputs[0].range[0] < result.outputs[0].range[1]
    assert result.engine_ms is None


def test_the_first_layer_that_diverges_is_named():
    result = ingot.compare(cancelling(), optimization_level=0, fp16=True, max_error=np.inf)
    first = result.first_divergent
    assert not result
    assert (first.node, first.node_type, first.tensor) == ("guilty", "MatMul", "c")
    assert first.precision == "float16"
    assert 0 < result.tensors[0].error < 0.001
    assert "First layer to diverge: node 'guilty' (MatMul), float16, tensor 'c'" in str(result)


def against(saved, x):
    identity = model("g (float[N] x) => (float[N] y) { y = Identity(x) }")
    feeds, expected = {"x": np.array(x, np.float32)}, {"y": np.array(saved, np.float32)}
    return ingot.compare(build(identity), feeds, expected=expected).outputs[0]


@pytest.mark.parametrize(
    ("saved", "found", "error", "remarks"),
    [
        ([3, 4], [3, 4.5], 0.1, ""),
        ([], [], 0, ""),
        ([np.nan, -np.inf, 0], [np.nan, -np.inf, 0], 0, "1 of the 3 expected elements are NaN"),
        ([0, 0], [0, 1], np.inf, ""),
        ([1, np.inf], [1, 2], np.inf, ""),
        ([1, 2], [1, np.nan], np.inf, "NaN in 1 of 2 elements"),
        ([1, 9e4], [1, np.inf], np.inf, "overflow in 1 of 2 elements, which reach 90000"),
        ([1, 9e4], [1, 65504], np.inf, "overflow in 1 of 2 elements, which reach 90000"),
        ([9999, 10001], [1e4, 1e4], 1e-4, "the range has shrunk to [10000, 10000] from [9999, "),
        ([1, 2, 3], [1, 2], np.inf, "the result is float32[2], expected float32[3]"),
    ],
)
def test_what_is_wrong_is_called_out(saved, found, error, remarks):
    finding = against(saved, found)
    assert finding.error == pytest.approx(error)
    assert finding.diverges == (error > 0)
    assert finding.remarks.startswith(remarks)
    assert bool(finding.remarks) == bool(remarks)


def test_small_values_do_not_hide_among_large_ones():
    boxes = abs(random(200, 5)) * np.array([600, 600, 600, 600, 0.3], np.float32)
    halved = boxes * np.array([1, 1, 1, 1, 0.5], np.float32)
    identity = build(model("g (float[N,5] x) => (float[N,5] y) { y = Identity(x) }"))
    (finding,) = ingot.compare(identity, {"x": halved}, expected={"y": boxes}).outputs
    assert finding.diverges
    assert finding.error == pytest.approx(0.5)
    assert finding.remarks == "the error is in its small values along axis 1"


def test_saved_outputs_are_judged_alone():
    wrong = BEST.copy()
    wrong[0] += 1
    result = ingot.compare(build(CONVOLUTIONS), FEEDS, expected={"best": wrong})
    assert [(f.tensor, f.error) for f in result.outputs] == [("best", 0.5)]
    assert "the export differs" in str(result)
    assert ingot.compare(build(CONVOLUTIONS), FEEDS, expected={"best": wrong}, tolerance=0.6)


def test_sequences_and_strings():
    proto = model("""g (seq(float[?]) s, string[2] t) => (seq(float[?]) y, string[2] u) {
        y = Identity(s)
        u = StringConcat(t, t)
    }""")
    feeds = {"s": [random(2), random(3)], "t": ["a", "b"]}
    assert ingot.compare(build(proto), feeds)
    result = ingot.compare(build(proto), feeds, expected={"u": ["aa", "b\x1b"]})
    assert "element 1 is 'bb', expected 'b\\x1b'" in str(result)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"inputs": FEEDS, "expected": {"z": Y}}, "no output 'z'"),
        ({"inputs": FEEDS, "expected": {}}, "a dict with some of"),
        ({"inputs": FEEDS, "expected": {"y": BEST}}, "int64, expected float32"),
        ({"expected": {"y": Y}}, "need the inputs"),
        ({"inputs": {}}, "'x' is missing"),
        ({"tolerance": -1}, "tolerance is -1, expected a number above 0"),
        ({"fp16": True}, "built already"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ingot.ArgumentError, match=message):
        ingot.compare(build(CONVOLUTIONS), **arguments)


# ---- The command ----


@pytest.fixture
def files(tmp_path):
    onnx.save(CONVOLUTIONS, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", FEEDS["x"])
    np.save(tmp_path / "y.npy", np.asfortranarray(Y))
    (Y * 2).tofile(tmp_path / "doubled.raw")


@pytest.mark.usefixtures("files")
def test_the_command_judges_by_saved_outputs(command):
    command("--onnx=m.onnx", "--saveEngine=m.engine", "--skipInference")
    given = ("compare", "--loadEngine=m.engine", "--loadInputs=x:x.npy")
    assert "ms as written" in command(*given, "--loadRefOutputs=y:y.npy", "--speed").stdout
    command(*given, "--loadRefOutputs=y:doubled.raw", "--tolerance=2")
    failed = command(*given, "--loadRefOutputs=y:doubled.raw", status=1)
    error = np.linalg.norm(Y) / np.linalg.norm(2 * (Y - Y.mean()))
    assert f"FAIL output 'y': error {error:.3g}," in failed.stdout


def test_the_command_prints_only_json(command, tmp_path):
    onnx.save(cancelling(), tmp_path / "m.onnx")
    flags = ("compare", "m.onnx", "--builderOptimizationLevel=0", "--json")
    assert json.loads(command(*flags).stdout)["passed"]
    unguarded = command(*flags, "--fp16", "--maxError=off", status=1)
    result = json.loads(unguarded.stdout, parse_constant=pytest.fail)
    assert result["first_divergent"]["node"] == "guilty"
    assert set(result["outputs"][0]) == set(ingot.Finding.__annotations__)


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            "compare m.onnx --loadInputs=x:x.npy --loadRefOutputs=z:y.npy",
            "the outputs are 'y', 'best'",
        ),
        (
            "compare m.onnx --loadInputs=x:x.npy --loadRefOutputs=best:y.npy",
            "y.npy: the element type",
        ),
        ("compare m.onnx --loadRefOutputs=y:y.npy", "needs --loadInputs"),
        ("compare m.onnx --iterations=3", "--iterations is not an option of 'ingot compare'"),
        ("--onnx=m.onnx --speed", "--speed is"),
        ("compare", "Model missing"),
    ],
)
def test_the_command_refuses(command, flags, message):
    assert message in command(*flags.split(), status=1).stderr


@pytest.mark.parametrize(
    "types",
    [{"output_types": ["int8", "int32"]}, {"input_types": "int8"}, {"output_types": "bf16"}],
)
def test_converted_bindings_are_compared_by_what_they_stand_for(types):
    engine = build(CONVOLUTIONS, calibration_data=[FEEDS], **types)
    result = ingot.compare(engine)
    assert result.passed
    assert 0 <= result.outputs[0].error < 0.03
    assert result.outputs[1].error == 0


def test_small_values_do_not_hide_in_a_flattened_output():
    text = "g (float[N,5] x) => (float[?] y) { rows = Neg(x)  y = Reshape(rows, flat) }"
    engine = build(model(text, {"flat": np.int64([-1])}))
    x = random(2000, 5) * np.float32([600, 600, 600, 600, 1])
    spoilt = -x * np.float32([1, 1, 1, 1, 0.5])
    assert ingot.compare(engine, {"x": x}, expected={"y": -x.ravel()})
    result = ingot.compare(engine, {"x": x}, expected={"y": spoilt.ravel()})
    assert result.outputs[0].error == pytest.approx(1)
