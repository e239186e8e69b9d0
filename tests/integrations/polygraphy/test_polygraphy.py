"""The real `polygraphy run`, which finds the runner by the entry point in pyproject.toml."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import tomllib
from polygraphy.comparator import RunResults

import ingot

ROOT = Path(__file__).parents[3]
DIGITS = ROOT / "examples/digits/model.onnx"
GROUP = "polygraphy.run.plugins"


@pytest.fixture
def python(tmp_path):
    """Runs Python where the build tree has the entry points that an installed ingot has."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    entries = [f"{name} = {target}" for name, target in project["entry-points"][GROUP].items()]
    record = tmp_path / "site/ingot_rt-0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Name: ingot-rt\nVersion: 0\n")
    (record / "entry_points.txt").write_text("\n".join([f"[{GROUP}]", *entries]))
    path = os.pathsep.join([str(record.parent), os.environ["PYTHONPATH"]])

    def run(*arguments, status=0):
        result = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
            check=False,
        )
        assert result.returncode == status, result.stdout
        assert "Traceback" not in result.stdout
        return result.stdout

    return run


@pytest.fixture
def run(python):
    command = shutil.which("polygraphy", path=Path(sys.executable).parent)
    return lambda *arguments, status=0: python(command, "run", *arguments, status=status)


def save(folder, text):
    header = '<ir_version: 10, opset_import: ["": 21, "other": 1]>'
    onnx.save(onnx.parser.parse_model(header + text), folder / "model.onnx")
    return folder / "model.onnx"


def saved_outputs(path):
    ((_, (outputs,)),) = RunResults.load(path).items()
    return outputs


def test_agrees_with_onnxruntime(run):
    output = run(DIGITS, "--ingot", "--onnxrt", "--input-shapes", "image:[5,1,8,8]")
    assert "ingot-runner" in output
    assert "Passed: 1/1 iterations" in output


def test_mismatch_fails(run, tmp_path):
    text = "g (float[9] x) => (float[9] y) {{ y = {}(x) }}"
    run(save(tmp_path, text.format("Sin")), "--onnxrt", "--save-outputs", "sines.json")
    run(tmp_path / "model.onnx", "--ingot", "--load-outputs", "sines.json")
    output = run(
        save(tmp_path, text.format("Tanh")), "--ingot", "--load-outputs", "sines.json", status=1
    )
    assert "Passed: 0/1 iterations" in output


def test_every_tensor_can_be_compared(run, tmp_path):
    marked = ["--onnx-outputs", "mark", "all"]
    run(DIGITS, "--onnxrt", *marked, "--save-outputs", "theirs.json")
    run(DIGITS, "--ingot", *marked, "--load-outputs", "theirs.json", "--save-outputs", "ours.json")
    names = {name for node in onnx.load(DIGITS).graph.node for name in node.output}
    assert set(saved_outputs(tmp_path / "ours.json").keys()) == names


@pytest.mark.parametrize("flag", ["--ingot-int8", "--int8"])
def test_int8_misses_the_default_tolerance_and_meets_a_wider_one(run, tmp_path, flag):
    numbers = np.random.default_rng(0)
    path = save(tmp_path, "g (float[1,64,32,32] x) => (float[1,64,30,30] y) { y = Conv(x, w) }")
    model = onnx.load(path)
    weights = numbers.standard_normal((64, 64, 3, 3), np.float32) / 24
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, path)
    (tmp_path / "samples").mkdir()
    np.save(tmp_path / "samples/0.npy", numbers.random((1, 64, 32, 32), np.float32))
    flags = [path, "--ingot", "--onnxrt", "--ingot-optimization-level=0", "--ingot-device=cpu"]
    run(*flags, "--atol=1e-4")
    flags += [flag, "--ingot-calibration-data=samples"]
    assert "Mismatched outputs" in run(*flags, "--atol=1e-4", status=1)
    run(*flags, "--atol=0.1")


def test_generated_script_has_the_options_and_keeps_paths_as_text(run, python, tmp_path):
    folder = 'it\'s "{here}"'
    flags = ["--ingot-fp16", "--ingot-no-tf32", "--ingot-max-error=inf", "--ingot-threads=1"]
    run(DIGITS, "--ingot", *flags, f"--ingot-engine-cache={folder}", "--gen-script=made.py")
    script = (tmp_path / "made.py").read_text()
    for option in ("fp16=True", "tf32=False", "max_error=float('inf')", "threads=1"):
        assert option in script
    python("made.py")
    assert len(list((tmp_path / folder).iterdir())) == 1


def test_engine_file(run, tmp_path):
    ingot.build(DIGITS, optimization_level=0).save(tmp_path / "digits.engine")
    run(DIGITS, "--ingot", "--ingot-reference", "--save-outputs", "plain.json")
    assert "All outputs matched" in run("digits.engine", "--ingot", "--load-outputs", "plain.json")
    assert "takes no fp16" in run("digits.engine", "--ingot", "--fp16", status=1)


def test_errors_name_their_cause(run, tmp_path):
    assert "'tpu'" in run(DIGITS, "--ingot", "--ingot-device=tpu", status=1)
    unknown = save(tmp_path, "g (float[9] x) => (float[9] y) { y = other.Thing(x) }")
    assert "unsupported operator: other.Thing" in run(unknown, "--ingot", status=1)


def test_example(python):
    assert "All outputs matched" in python(ROOT / "examples/polygraphy_compare.py")
