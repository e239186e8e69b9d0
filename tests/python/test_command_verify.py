"""ingot verify."""

import re

import numpy as np
import onnx
import pytest
from commanding import X, assert_one_error, identity, messages
from onnx import numpy_helper
from support import model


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
        (["absent"], "cannot open folder 'absent'"),
        (["."], "no model.onnx"),
        ([".", "--duration=1"], "not an option of 'ingot verify'"),
    ],
)
def test_verify_refuses(command, arguments, message):
    assert_one_error(command("verify", *arguments, status=1), message)
