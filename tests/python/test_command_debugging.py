"""Debug tensors, and reference outputs."""

import re

import numpy as np
import pytest
from commanding import X, assert_one_error, identity
from support import assert_close, random

GIVEN = "--loadInputs=*:x.npy"


@pytest.fixture(autouse=True)
def x_file(tmp_path):
    np.save(tmp_path / "x.npy", X)


def test_marked_tensors_are_saved_but_are_no_outputs(here):
    assert list(here.outputs(GIVEN, "--markDebug=sum", "--saveEngine=e")) == ["y"]
    assert list(here.outputs(GIVEN, "--saveDebugTensors=sum:s", source="--loadEngine=e")) == ["y"]
    assert (here.path / "s").read_bytes() == (2 * X).tobytes()
    here.run(GIVEN, "--saveDebugTensors=sum:s.npy")
    assert_close(np.load(here.path / "s.npy"), 2 * X)


def test_output_formats_leave_marked_tensors_out(here):
    here.save(
        "g (float[2,3] x) => (float[2,3] y, float[2,3] z) { t = Exp(x) y = Neg(t) z = Sin(t) }"
    )
    for formats in ("--outputIOFormats=fp16:chw,fp32:chw", "--outputIOFormats=fp16:chw"):
        here.run(formats, "--markDebug=t", "--saveEngine=e")
        assert list(here.outputs(formats, source="--loadEngine=e")) == ["y", "z"]


def test_all_tensors_are_saved_in_each_format(here):
    here.save("g (float[2,3] x) => (float[2,3] y) { logs = Log(x) y = Softmax(logs) }")
    formats = "--saveAllDebugTensors=summary,numpy,string,raw"
    assert "nothing to save" in here.run(formats).stderr
    here.run(GIVEN, "--markUnfusedTensorsAsDebugTensors", formats)
    logs = np.load(here.path / "0000_logs.npy")
    assert_close(logs, np.log(np.where(X > 0, X, np.nan)))
    assert (here.path / "0000_logs.raw").read_bytes() == logs.tobytes()
    np.testing.assert_array_equal(np.loadtxt(here.path / "0000_logs.str", np.float32), logs.ravel())
    (summary,) = here.json("tensor_summary.json")
    assert summary == {
        "name": "logs",
        "dimensions": "2x3",
        "type": "fp32",
        "min": pytest.approx(np.nanmin(logs)),
        "max": pytest.approx(np.nanmax(logs)),
        "mean": pytest.approx(np.nanmean(logs)),
        "nans": np.sum(X < 0),
        "infinities": 0,
    }


@pytest.mark.parametrize("x", [np.int64(5), np.array([True, False]), np.array([[1 + 2j]])], ids=str)
def test_npy_files_keep_types_and_shapes(here, x):
    here.save(identity(x.dtype, x.shape))
    np.save(here.path / "x.npy", x)
    here.run(GIVEN, "--saveDebugTensors=y:y.npy")
    np.testing.assert_array_equal(np.load(here.path / "y.npy"), x, strict=True)


# ---- Reference outputs ----

GAPS = np.float32([[0, 0.5, 0], [-0.25, 0, 0]])
NEAR = X + GAPS


@pytest.mark.parametrize(
    ("flags", "loss"),
    [
        ("--accuracyAlgorithm=l0", 2 / 6),
        ("--atol=0.3", 1 / 6),
        ("--rtol=1000", 0),
        ("--accuracyAlgorithm=l1", np.abs(GAPS).mean()),
        ("--accuracyAlgorithm=l2", np.square(GAPS).mean()),
        ("--accuracyAlgorithm=lInf", 0.5),
        (
            "--accuracyAlgorithm=cos",
            1 - np.vdot(X, NEAR) / np.linalg.norm(X) / np.linalg.norm(NEAR),
        ),
    ],
)
def test_a_loss_at_the_threshold_fails(here, flags, loss):
    here.save(identity(np.float32))
    NEAR.tofile(here.path / "y.raw")
    flags = (GIVEN, "--loadRefOutputs=y:y.raw", flags)
    said = here.run(*flags, f"--accuracyThreshold={loss + 1e-3}").stdout
    assert float(re.search(r"loss = (\S+), passed", said)[1]) == pytest.approx(loss, 1e-4)
    if loss:
        failed = here.run(*flags, f"--accuracyThreshold={loss - 1e-3}", status=1)
        assert_one_error(failed, "Accuracy check failed")


@pytest.mark.parametrize("algorithm", ["l0", "l1", "l2", "lInf", "cos"])
def test_a_nan_matches_only_a_nan(here, algorithm):
    here.save(identity(np.float32))
    np.save(here.path / "nan.npy", np.where(GAPS > 0, np.nan, X))
    flags = (
        "--loadInputs=x:nan.npy",
        f"--accuracyAlgorithm={algorithm}",
        "--accuracyThreshold=0.1",
    )
    here.run(*flags, "--loadRefOutputs=y:nan.npy")
    assert_one_error(here.run(*flags, "--loadRefOutputs=y:x.npy", status=1), "Accuracy check")


def test_each_pair_runs_on_its_own_inputs(here):
    here.save(identity(np.float32))
    np.save(here.path / "other.npy", random(4, 1))
    np.save(here.path / "near.npy", NEAR)
    pairs = "--refPair=1 --loadInputs=x:other.npy --loadRefOutputs=y:other.npy"
    pairs += " --refPair=0 --loadRefOutputs=y:near.npy --loadInputs=x:x.npy"
    said = here.run(*pairs.split(), "--accuracyThreshold=0.1", status=1).stdout
    assert re.findall(r"pair (\d)\).* (\w+)\n", said) == [("0", "failed"), ("1", "passed")]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--accuracyThreshold=1", "needs both --loadInputs and --loadRefOutputs"),
        (GIVEN, "needs an --accuracyThreshold above 0"),
        (f"{GIVEN} --accuracyThreshold=1 --skipInference", "needs inference"),
        (f"{GIVEN} --accuracyThreshold=1 --refPair=1 {GIVEN}", "pair 1 needs both"),
        (f"{GIVEN} --accuracyThreshold=1 --loadRefOutputs=z:x.npy", "no output 'z'"),
        (f"{GIVEN} --accuracyThreshold=1 --loadRefOutputs=y:short.npy", "short.npy: the shape"),
    ],
)
def test_a_check_that_cannot_be_made_fails(here, flags, message):
    np.save(here.path / "short.npy", X[:1])
    assert_one_error(here.run("--loadRefOutputs=y:x.npy", *flags.split(), status=1), message)
