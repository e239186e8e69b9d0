"""The command's inputs: files, made-up values and formats."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from commanding import ONCE, X, assert_one_error, identity, messages, read_json
from onnx import numpy_helper
from support import model, random


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_npy_layouts(here, tmp_path, version, order, dtype):
    here.save(identity(np.float32, ("N", 3, "M")))
    x = random(2, 3, 4)
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, x.astype(dtype, order), version)
    np.testing.assert_array_equal(here.outputs("--loadInputs=x:x.npy")["y"].astype(np.float32), x)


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
def test_types_from_npy_to_json(here, command, tmp_path, x, expected):
    here.save(identity(object if x.dtype.kind in "SU" else x.dtype.name, ["N"]))
    np.save(tmp_path / "x.npy", x)
    command("--onnx=m.onnx", *ONCE, "--loadInputs=x:x.npy", "--exportOutput=y.json", "--dumpOutput")
    assert read_json(tmp_path / "y.json") == [
        {"name": "y", "dimensions": str(len(x)), "values": expected}
    ]


def test_raw_and_pb_files(here, tmp_path):
    here.save(identity(np.float32, ("N", 3), name="in:0"))
    X.tofile(tmp_path / "a:x.bin")
    onnx.save_tensor(numpy_helper.from_array(X), tmp_path / "x.pb")
    np.save(tmp_path / "flat.npy", X.ravel())
    for flags in (
        ["--loadInputs='in:0':a:x.bin"],
        ["--loadInputs=in:0:x.pb"],
        ["--loadInputs=in*:flat.npy", "--shapes=in:0:2x3", "--dumpRawBindingsToFile"],
    ):
        np.testing.assert_array_equal(here.outputs(*flags)["y"].astype(np.float32), X)
    assert (tmp_path / "in_0.input.2.3.fp32.raw").read_bytes() == X.tobytes()
    assert (tmp_path / "y.output.2.3.fp32.raw").read_bytes() == X.tobytes()


@pytest.mark.parametrize(
    ("name", "what"),
    [("x.csv", "text"), ("x.txt", "text"), ("x.JPG", "an image"), ("x.pt", "in another program")],
)
def test_other_formats_are_raw_only_to_a_row_of_bytes(here, name, what):
    contents = b"1.0,2.0,3.0\n"  # as long as three floats
    (here.path / name).write_bytes(contents)
    assert_one_error(here.run(f"--loadInputs=x:{name}", status=1), f"{name}: the file is {what}")
    here.save(identity(np.uint8, ["N"]))
    assert here.outputs(f"--loadInputs=x:{name}")["y"].tolist() == list(contents)


def test_raw_elements_may_be_named_as_text(here):
    here.save(identity(np.float32, ["N"]))
    np.float32([1, 2]).tofile(here.path / "x.txt")
    assert here.outputs("--loadInputs=x:x.txt")["y"].tolist() == [1, 2]


def test_random_inputs_suit_the_model(here):
    text = """g (int64[1,64] ids, int32[1,64] kinds, int64[1,64] mask, float[64] x, int64[2] size)
        => (float[1,64] a, float[1,64] b, float[1,64] c, float[64] x, float[?,?] d) {
        a = Gather(words, ids)
        b = Gather(pair, kinds)
        m = Cast<to = 1>(mask)
        c = Mul(m, huge)
        d = ConstantOfShape(size)
    }"""
    table = np.arange(300, dtype=np.float32)
    here.save(model(text, {"words": table, "pair": table[:2], "huge": np.float32(3e38)}))
    first = here.outputs()
    assert len(set(first["a"].flat)) > 30
    assert set(first["b"].flat) == {0, 1}
    assert np.isfinite(first["c"].astype(float)).all()
    assert -1 <= first["x"].min() < -0.5 < 0.5 < first["x"].max() <= 1
    second = here.outputs("--shapes=size:3x5")
    assert second["d"].shape == (3, 5)
    np.testing.assert_array_equal(first["x"], second["x"])
    profile = ("--minShapes=size:1x1", "--optShapes=size:4x6", "--maxShapes=size:9x9")
    assert here.outputs(*profile)["d"].shape == (4, 6)


@pytest.mark.usefixtures("here")
def test_a_shape_that_nobody_gives_is_one_with_a_warning(command):
    result = command("--onnx=m.onnx", *ONCE)
    assert messages(result.stderr) == [
        "Input 'x' has dynamic dimensions and no --shapes; using 1x3"
    ]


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
@pytest.mark.usefixtures("here")
def test_io_formats_are_held_to_the_model(command, flag, message):
    result = command("--onnx=m.onnx", "--skipInference", flag, status=1 if message else 0)
    assert message in result.stderr if message else not result.stderr
