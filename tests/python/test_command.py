"""The ingot command: flags, input files, console lines, exported files and errors."""

import json
import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import model, random

ONCE = ("--duration=0", "--warmUp=0", "--iterations=1")
AFFINE = """affine (float[N,3] x, float[N,3] b) => (float[N,3] y) {
    [add] sum = Add(x, b)
    [softmax] y = Softmax(sum)
}"""
X = random(2, 3)


@pytest.fixture
def save(tmp_path):
    """Saves a model, or the text of one, as m.onnx."""
    return lambda m: onnx.save(model(m) if isinstance(m, str) else m, tmp_path / "m.onnx")


@pytest.fixture
def outputs(command, tmp_path):
    """Runs m.onnx once, and returns the exported outputs by name."""

    def run(*flags, source="--onnx=m.onnx"):
        command(source, *ONCE, "--exportOutput=y.json", *flags)
        return {
            entry["name"]: np.reshape(
                np.array(entry["values"], object),
                [int(size) for size in entry["dimensions"].split("x") if size],
            )
            for entry in read_json(tmp_path / "y.json")
        }

    return run


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"), parse_constant=pytest.fail)


def identity(dtype, shape=("N", "M"), name="x"):
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node("Identity", [name], ["y"])],
        "identity",
        [helper.make_tensor_value_info(name, element_type, shape)],
        [helper.make_tensor_value_info("y", element_type, shape)],
    )
    return helper.make_model(graph)


def messages(text):
    return re.findall(r"^\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[[IVWE]\] (.*)$", text, re.MULTILINE)


def assert_one_error(result, message):
    errors = [line for line in result.stderr.splitlines() if " [W] " not in line]
    assert len(errors) == 1, result.stderr
    assert re.search(rf"\[E\] .*{message}", errors[0]), errors[0]
    assert result.stdout.splitlines()[-1].startswith("&&&& FAILED ingot")


def test_help_and_version(command):
    text = command("--help").stdout
    assert "--loadInputs=FILES" in text
    assert "&&&&" not in text
    assert command("-h").stdout == text
    assert text + "&&&& PASSED" in command().stdout
    assert re.fullmatch(r"ingot \d+\.\d+\.\d+\n", command("--version").stdout)


def test_build_save_load_and_run(command, save, outputs, tmp_path):
    save(AFFINE)
    profile = ("--minShapes=*:1x3", "--optShapes=*:4x3", "--maxShapes=*:8x3")
    built = command("--onnx", "m.onnx", "--saveEngine=m.engine", "--buildOnly", *profile)
    assert "Starting inference" not in built.stdout
    assert built.stderr == ""
    (tmp_path / "m.onnx").unlink()
    np.save(tmp_path / "x.npy", X)

    y = outputs("--loadInputs=x:x.npy", "--loadInputs=b:x.npy", source="--loadEngine=m.engine")["y"]
    exact = np.exp(2 * X) / np.exp(2 * X).sum(1, keepdims=True)
    np.testing.assert_allclose(y.astype(float), exact, rtol=1e-5)
    assert outputs(source="--loadEngine=m.engine")["y"].shape == (4, 3)
    assert outputs("--shapes=x:20x3", source="--loadEngine=m.engine")["y"].shape == (20, 3)


def test_a_shape_that_nobody_gives_is_one_with_a_warning(command, save):
    save(AFFINE)
    result = command("--onnx=m.onnx", *ONCE)
    assert messages(result.stderr) == [
        "Input 'x' has dynamic dimensions and no --shapes; using 1x3"
    ]


def test_summary_agrees_with_the_exported_times(command, save, tmp_path):
    save(AFFINE)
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


def test_duration_and_idle_time_are_lower_bounds(command, save, tmp_path):
    save(AFFINE)
    command("--onnx=m.onnx", *ONCE, "--duration=0.05", "--idleTime=10", "--exportTimes=t.json")
    runs = read_json(tmp_path / "t.json")
    assert runs[-1]["endComputeMs"] >= 50
    assert all(np.diff([run["startComputeMs"] for run in runs]) >= 10)


def test_profile_and_layer_information(command, save, tmp_path):
    save(AFFINE)
    flags = ("--exportProfile=p.json", "--exportLayerInfo=l.json", "--dumpProfile", "--reference")
    said = command("--onnx=m.onnx", *ONCE, "--iterations=7", "--dumpLayerInfo", *flags).stdout
    assert "=== Profile (7 iterations ) ===" in said
    assert re.search(r"   reference   softmax\n.* 100\.0 .* Total\n", said)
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


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_npy_layouts(save, outputs, tmp_path, version, order, dtype):
    save(identity(np.float32, ("N", 3, "M")))
    x = random(2, 3, 4)
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, x.astype(dtype, order), version)
    np.testing.assert_array_equal(outputs("--loadInputs=x:x.npy")["y"].astype(np.float32), x)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (np.array([2**62 + 1, -5], ">i8"), [2**62 + 1, -5]),
        (np.array([2**64 - 1, 3], np.uint64), [str(2**64 - 1), 3]),
        (np.array([0.1, 1 / 3]), [0.1, 1 / 3]),
        (np.array([np.nan, np.inf, -np.inf, 0.5], ">f2"), ["NaN", "Infinity", "-Infinity", 0.5]),
        (np.array([0, 7], np.uint8).view(bool), [0, 1]),
        (np.array([1 + 2j], ">c8"), [1, 2]),
        (np.array([1.5, -2], ml_dtypes.bfloat16), [1.5, -2]),
        (np.array([1.5, -2], ml_dtypes.float8_e5m2), [1.5, -2]),
        (np.array([-8, 7, 1], ml_dtypes.int4), [-8, 7, 1]),
        (np.array(["é€\U0001f600", '"\n', ""], ">U3"), ["é€\U0001f600", '"\n', ""]),
        (np.array([b"a", b"\xffb"]), ["a", "ÿb"]),
        (np.zeros(0, np.float32), []),
    ],
    ids=lambda value: str(getattr(value, "dtype", "")),
)
def test_types_from_npy_to_json(command, save, tmp_path, x, expected):
    save(identity(object if x.dtype.kind in "SU" else x.dtype.name, ["N"]))
    np.save(tmp_path / "x.npy", x)
    command("--onnx=m.onnx", *ONCE, "--loadInputs=x:x.npy", "--exportOutput=y.json", "--dumpOutput")
    assert read_json(tmp_path / "y.json") == [
        {"name": "y", "dimensions": str(len(x)), "values": expected}
    ]


def test_raw_and_pb_files(save, outputs, tmp_path):
    save(identity(np.float32, ("N", 3), name="in:0"))
    X.tofile(tmp_path / "a:x.bin")
    onnx.save_tensor(numpy_helper.from_array(X), tmp_path / "x.pb")
    np.save(tmp_path / "flat.npy", X.ravel())
    for flags in (
        ["--loadInputs='in:0':a:x.bin"],
        ["--loadInputs=in:0:x.pb"],
        ["--loadInputs=in*:flat.npy", "--shapes=in:0:2x3", "--dumpRawBindingsToFile"],
    ):
        np.testing.assert_array_equal(outputs(*flags)["y"].astype(np.float32), X)
    assert (tmp_path / "in_0.input.2.3.fp32.raw").read_bytes() == X.tobytes()
    assert (tmp_path / "y.output.2.3.fp32.raw").read_bytes() == X.tobytes()


def test_random_inputs_suit_the_model(save, outputs):
    text = """g (int64[1,64] ids, int32[1,64] kinds, int64[1,64] mask, float[64] x, int64[2] size)
        => (float[1,64] a, float[1,64] b, float[1,64] c, float[64] x, float[?,?] d) {
        a = Gather(words, ids)
        b = Gather(pair, kinds)
        m = Cast<to = 1>(mask)
        c = Mul(m, huge)
        d = ConstantOfShape(size)
    }"""
    table = np.arange(300, dtype=np.float32)
    save(model(text, {"words": table, "pair": table[:2], "huge": np.float32(3e38)}))
    first = outputs()
    assert len(set(first["a"].flat)) > 30
    assert set(first["b"].flat) == {0, 1}
    assert np.isfinite(first["c"].astype(float)).all()
    assert -1 <= first["x"].min() < -0.5 < 0.5 < first["x"].max() <= 1
    second = outputs("--shapes=size:3x5")
    assert second["d"].shape == (3, 5)
    np.testing.assert_array_equal(first["x"], second["x"])


def test_sequences_and_scalars_are_printed(command, save):
    save("g (float[2] x) => (seq(float[2]) s, int64 n) { s = SequenceConstruct(x, x) n = Size(x) }")
    said = messages(command("--onnx=m.onnx", *ONCE, "--dumpOutput").stdout)
    assert said[-6::2] == ["s[0]: (2)", "s[1]: (2)", "n: ()"]
    assert said[-1] == "2"


def test_names_stay_text(command, save, tmp_path):
    name = '../"\x1b[2J\n&&&& PASSED\u009b%s'
    save(identity(np.float32, [1], name))
    result = command("--onnx=m.onnx", *ONCE, "--exportLayerInfo=l.json", "--dumpRawBindingsToFile")
    assert r'../"\x1b[2J\x0a&&&& PASSED\x9b%s' in result.stdout
    assert read_json(tmp_path / "l.json")["Bindings"] == [name, "y"]
    assert len(list(tmp_path.glob("*.input.1.fp32.raw"))) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--verbose", "give --onnx or --loadEngine"),
        ("--onnx=absent.onnx", "absent.onnx"),
        ("--onnx=cut.onnx", "cut.onnx"),
        ("--onnx=x.bin", "x.bin"),
        ("--onnx=.", "folder"),
        ("--onnx=odd.onnx", "Odd"),
        ("--loadEngine=m.onnx", "engine"),
        ("--loadEngine=a --saveEngine=b", "cannot be used together"),
        ("--onnx", "--onnx needs a value"),
        ("+ --saveEngine=./m.onnx", "would overwrite the model"),
        ("+ --saveEngine=absent/m.engine", "absent"),
        ("+ --exportOutput=absent/y.json", "cannot write absent/y.json"),
        ("+ --exportLayerInfo=absent/l.json", "cannot write absent/l.json"),
        ("+ --Verbose", "Unknown option: --Verbose"),
        ("+ --verbose=maybe", "--verbose: found 'maybe'"),
        ("+ --iterations=10x", "--iterations: found '10x'"),
        ("+ --iterations=1.5", "a whole number"),
        ("+ --duration=nan", "--duration: found 'nan'"),
        ("+ --percentile=50,101", "found 101, expected 0 to 100"),
        ("+ --device=abacus", "--device: .*abacus"),
        ("+ --shapes=x", "expected name:value"),
        ("+ --shapes=x:2,3", "found '3'"),
        ("+ --shapes=x:2xx3", "joined by x"),
        ("+ --shapes=x:99999999999999999999x3", "joined by x"),
        ("+ --shapes=x:9999999999x9999999999", "'x'"),
        ("+ --shapes=x:-1x3", "'x'"),
        ("+ --shapes=x:2x4", "'x'"),
        ("+ --shapes=w:2x3", "'w'.* inputs are 'x', 'b'"),
        ("+ --optShapes=w:2x3", "'w'"),
        ("+ --shapes=x:2x3,b:5x3", "add"),
        ("+ --loadInputs=w:x.npy", "no input 'w'"),
        ("+ --loadInputs=x:absent.npy", "absent.npy"),
        ("+ --loadInputs=x:x.npy --shapes=x:4x3", r"x.npy: the shape is \[2,3\], expected \[4,3\]"),
        ("+ --loadInputs=x:turned.npy --shapes=x:2x3", r"the shape is \[3,2\]"),
        ("+ --loadInputs=x:x.bin --shapes=x:1x3", "6 float32 elements, expected 3"),
        (
            "+ --loadInputs=x:double.npy",
            "double.npy: the element type is float64, expected float32",
        ),
        ("+ --loadInputs=x:double.pb", "the element type is float64, expected float32"),
        ("+ --loadInputs=x:cut.npy", "has 23 bytes, expected 24"),
        ("+ --loadInputs=x:head.npy", "header is cut short"),
        ("+ --loadInputs=x:objects.npy", "pickled objects"),
        ("+ --loadInputs=x:records.npy", "records"),
        ("+ --loadInputs=x:x.npz", "archive"),
    ],
)
def test_one_clear_error(command, save, tmp_path, flags, message):
    save(AFFINE)
    odd = model("g (float x) => (float y) { y = my.Odd(x) }", domains={"my": 1})
    onnx.save(odd, tmp_path / "odd.onnx")
    arrays = {"x": X, "turned": X.T, "double": X.astype(float), "objects": X.astype(object)}
    for name, array in (arrays | {"records": np.zeros(2, "f4,f4")}).items():
        np.save(tmp_path / name, array)
    np.savez(tmp_path / "x", X)
    X.tofile(tmp_path / "x.bin")
    onnx.save_tensor(numpy_helper.from_array(arrays["double"]), tmp_path / "double.pb")
    (tmp_path / "cut.onnx").write_bytes((tmp_path / "m.onnx").read_bytes()[:60])
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    (tmp_path / "head.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:40])
    arguments = flags.replace("+", " ".join(["--onnx=m.onnx", *ONCE])).split()
    assert_one_error(command(*arguments, status=1), message)


def test_a_failed_build_leaves_the_engine_file(command, tmp_path):
    (tmp_path / "m.onnx").write_bytes(b"not a model")
    (tmp_path / "m.engine").write_bytes(b"precious")
    command("--onnx=m.onnx", "--saveEngine=m.engine", status=1)
    assert (tmp_path / "m.engine").read_bytes() == b"precious"


def write_case(folder, x, y):
    onnx_path = folder / "model.onnx"
    (folder / "test_data_set_0").mkdir(parents=True)
    onnx.save(identity(x.dtype, ["N"]), onnx_path)
    onnx.save_tensor(numpy_helper.from_array(x, "x"), folder / "test_data_set_0/input_0.pb")
    if y is not None:
        onnx.save_tensor(numpy_helper.from_array(y), folder / "test_data_set_0/output_0.pb")


def test_verify_reports_each_case(command, tmp_path):
    x = np.array([100, 0, np.nan, np.inf], np.float32)
    big, words = np.array([2**62 + 1]), np.array(["a", "b"], object)
    cases = {
        "near": (x, x + np.float32(0.009), "PASS .*error 0.9 of the tolerance"),
        "far": (x, x + np.float32([0, 0.011, 0, 0]), "FAIL .*output 'y': element 1 is 0, expected"),
        "nan": (x, np.nan_to_num(x, posinf=np.inf), "FAIL .*element 2 is nan, expected 0"),
        "finite": (np.nan_to_num(x, nan=np.nan), x, "FAIL .*element 3 .*expected inf"),
        "integer": (big, big - 1, f"FAIL .*is {2**62 + 1}, expected {2**62}"),
        "strings": (words, words[::-1], "FAIL .*element 0 is 'a', expected 'b'"),
        "shape": (x, x[None], r"FAIL .*float32\[4\], expected float32\[1,4\]"),
        "type": (x, x.astype(float), "FAIL .*expected float64"),
        "unchecked": (x, None, "FAIL .*no file holds output 'y'"),
    }
    for name, (given, expected, _) in cases.items():
        write_case(tmp_path / "all" / name, given, expected)
    result = command("verify", "all", "--device=cpu", status=1)
    assert_one_error(result, "8 of 9 cases failed")
    for line, name in zip(messages(result.stdout), sorted(cases), strict=False):
        assert f" all/{name}: " in line
        assert re.match(cases[name][2], line)
    assert "1 of 1 cases passed" in command("verify", "--cpuThreads=1", "all/near/").stdout


def test_verify_reads_sequences_and_optionals(command, tmp_path):
    text = """g (optional(seq(float[N])) x, optional(float[N]) absent)
        => (seq(float[N]) y, optional(float[N]) z) {
        y = OptionalGetElement(x)
        z = Identity(absent)
    }"""
    items = [X[0], X[1, :2]]
    data = tmp_path / "test_data_set_0"
    data.mkdir()
    onnx.save(model(text), tmp_path / "model.onnx")
    for name, proto in {
        "input_0": numpy_helper.from_optional(items),
        "output_0": numpy_helper.from_list(items),
        "output_1": numpy_helper.from_optional(None),
    }.items():
        (data / f"{name}.pb").write_bytes(proto.SerializeToString())
    command("verify", ".")
    (data / "output_0.pb").write_bytes(numpy_helper.from_list(items[:1]).SerializeToString())
    assert "has 2 items, expected 1" in command("verify", ".", status=1).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs a folder"),
        (["absent"], "cannot open folder absent"),
        (["."], "no model.onnx"),
        ([".", "--duration=1"], "not an option of 'ingot verify'"),
    ],
)
def test_verify_refuses(command, arguments, message):
    assert_one_error(command("verify", *arguments, status=1), message)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--inputIOFormats=fp32:chw,hwc+chw", None),
        ("--outputIOFormats=chw", None),
        ("--inputIOFormats=fp32:chw,int32:chw", "'b' is float32 in the model"),
        ("--outputIOFormats=fp32:chw4", "there is no layout 'chw4'"),
        ("--inputIOFormats=chw,chw,chw", "3 input types are given, expected 1 or 2"),
    ],
)
def test_io_formats_are_held_to_the_model(command, save, flag, message):
    save(AFFINE)
    result = command("--onnx=m.onnx", "--skipInference", flag, status=1 if message else 0)
    assert message in result.stderr if message else not result.stderr
