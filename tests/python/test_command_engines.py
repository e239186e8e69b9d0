"""Building, saving, loading and refitting with the command."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import gate
import numpy as np
import pytest
from commanding import ONCE, X, assert_one_error, messages
from conftest import ROOT
from support import assert_close, model, random

WEIGHTED = "g (float[1,32] x) => (float[1,32] y) { y = MatMul(x, w) }"
USERS_LINES = {
    "yolox_opset11": "--verbose --onnx=yolox_x.onnx --saveEngine=yolox.trt --explicitBatch",
    "tf_pad_opset11": "--explicitBatch --onnx=op11.onnx --workspace=1024 --saveEngine=op11.trt",
    "tf_lstm_while_loop": "--onnx=model.onnx",
    "yolov5_resize_opset11": "--onnx=yolov5.onnx --explicitBatch --saveEngine=yolov5.engine"
    " --workspace=2048 --fp16",
    "gast_bool_float64": "--onnx=GASTNet3_onnx.onnx --explicitBatch --saveEngine=GASTNet.engine",
}


def test_users_lines_run_as_typed(command, tmp_path):
    def run(case):
        line = USERS_LINES[case]
        model_name = re.search(r"--onnx=(\S+)", line)[1]
        shutil.copy(ROOT / "tests/models/cases" / case / "model.onnx", tmp_path / model_name)
        return line, command(*line.split())

    # Each times its engine for three seconds.
    with ThreadPoolExecutor(len(USERS_LINES)) as pool:
        for line, result in pool.map(run, USERS_LINES):
            assert re.fullmatch(rf"&&&& PASSED .* {line}", result.stdout.splitlines()[-1])
            warnings = messages(result.stderr)
            assert len(warnings) == len(set(warnings))
            assert result.stdout.count("TensorRT cannot load it") == (".trt" in line)
    for name in ("yolox.trt", "op11.trt", "yolov5.engine", "GASTNet.engine"):
        command(f"--loadEngine={name}", *ONCE)


def test_build_save_load_and_run(here, command, tmp_path):
    profile = ("--minShapes=*:1x3", "--optShapes=*:4x3", "--maxShapes=*:8x3")
    built = command("--onnx", "m.onnx", "--saveEngine=m.engine", "--buildOnly", *profile)
    assert "Starting inference" not in built.stdout
    assert built.stderr == ""
    (tmp_path / "m.onnx").unlink()
    np.save(tmp_path / "x.npy", X)

    y = here.outputs(
        "--loadInputs=x:x.npy", "--loadInputs=b:x.npy", source="--loadEngine=m.engine"
    )["y"]
    exact = np.exp(2 * X) / np.exp(2 * X).sum(1, keepdims=True)
    np.testing.assert_allclose(y.astype(float), exact, rtol=1e-5)
    assert here.outputs(source="--loadEngine=m.engine")["y"].shape == (4, 3)
    for flag in ("--shapes=x:20x3", "--optShapes=x:20x3", "--maxShapes=*:20x3"):
        assert here.outputs(flag, source="--loadEngine=m.engine")["y"].shape == (20, 3)
    mistyped = here.run("--optShapes=X:2x3", source="--loadEngine=m.engine", status=1)
    assert_one_error(mistyped, "--optShapes: there is no input 'X'")


@pytest.mark.parametrize(("name", "notices"), [("m.trt", 1), ("m.PLAN", 1), ("m.plan.engine", 0)])
def test_tensorrts_extensions_get_a_notice(here, name, notices):
    assert here.run(f"--saveEngine={name}").stdout.count("TensorRT cannot load it") == notices


def test_the_plans_version_is_read_without_loading(here):
    here.run("--saveEngine=e")
    release = here.command("--version").stdout.split()[1]
    (line,) = messages(here.run("--getPlanVersionOnly", source="--loadEngine=e").stdout)
    assert re.match(rf"Plan for cpu-\w+ was created with ingot version {release}", line)


@pytest.mark.parametrize("source", ["--onnx=m.onnx", "--loadEngine=e"])
def test_loading_is_timed_instead_of_running(here, monkeypatch, source):
    here.run("--saveEngine=e")
    monkeypatch.setenv("TMPDIR", str(here.path))
    said = here.run("--timeDeserialize", source=source).stdout
    total, average = re.search(
        r"time = (\S+) .* 20 iterations, average time = (\S+)", said
    ).groups()
    assert float(total) == pytest.approx(20 * float(average), 1e-4)
    assert "Starting inference" not in said
    assert sorted(path.name for path in here.path.iterdir()) == ["e", "m.onnx"]


def test_an_engine_for_the_cpu_suits_other_processors(here, monkeypatch):
    flags = ("--hardwareCompatibilityLevel=ampere+", "--saveEngine=e")
    assert "this build is for the CPU" in here.run(*flags).stdout
    expected = here.outputs(source="--loadEngine=e")["y"]
    monkeypatch.setenv("INGOT_ISA", "scalar")
    assert "Selected Device: cpu-scalar" in here.run(source="--loadEngine=e").stdout
    assert_close(np.float32(here.outputs(source="--loadEngine=e")["y"]), np.float32(expected))


# ---- Refitting ----

OLD, NEW = random(3, 200, seed=1), random(3, 200, seed=2)


@pytest.fixture
def product(here):
    """m.onnx has the old weights and new.onnx the new. Returns an engine's result for X."""
    text = "g (float[2,3] x) => (float[2,200] y) { y = MatMul(x, w) }"
    here.save(model(text, {"w": OLD}))
    here.save(model(text, {"w": NEW}), "new.onnx")
    np.save(here.path / "x.npy", X)
    return lambda line: np.float32(
        here.outputs("--loadInputs=x:x.npy", *line.split()[1:], source=line.split()[0])["y"]
    )


@pytest.mark.parametrize("strip", ["", "--stripWeights", "--weightless", "--stripAllWeights"])
def test_a_saved_engine_is_refitted_and_saved(here, product, strip):
    assert_close(product(f"--onnx=m.onnx --saveEngine=e {strip}"), X @ OLD)
    assert (OLD.tobytes() in (here.path / "e").read_bytes()) == (not strip)
    if strip:
        assert_one_error(here.run(source="--loadEngine=e", status=1), "without its weights")
    assert_close(product("--loadEngine=e --refit --refitFromOnnx=new.onnx --saveEngine=f"), X @ NEW)
    assert_close(product("--loadEngine=f"), X @ NEW)


def test_other_ways_to_refit(here, product):
    assert_close(product("--onnx=m.onnx --refitFromOnnx=new.onnx --saveEngine=e"), X @ NEW)
    assert_close(product("--loadEngine=e --stripWeights --saveEngine=bare"), X @ NEW)
    assert_close(product("--loadEngine=bare --refit --onnx=m.onnx"), X @ OLD)
    assert_close(product("--loadEngine=e --onnx=m.onnx"), X @ NEW)
    said = here.run("--refit", "--dumpRefit", "--timeRefit", source="--loadEngine=e").stdout
    assert re.search(r"Refittable weights: 1\n.* w: fp32 \(3x200\)\n.* Engine refitted in \d", said)
    assert "No weights are stripped" in here.run("--stripWeights").stderr


# ---- Plugins ----


@pytest.mark.parametrize(
    "flag", ["--plugins", "--staticPlugins", "--dynamicPlugins", "--setPluginsToSerialize"]
)
def test_only_a_named_library_is_loaded(here, flag):
    here.save(gate.MODEL)
    result = here.run(f"{flag}={gate.PLUGIN}", "--shapes=x:2x8", "--saveEngine=e")
    assert ("holds no library" in result.stderr) == (flag == "--setPluginsToSerialize")
    assert_one_error(here.run(source="--loadEngine=e", status=1), "no operator 'Gate'")
    here.run(f"{flag}={gate.PLUGIN}", source="--loadEngine=e")


def test_libraries_that_cannot_serve_are_skipped(here):
    (here.path / "libtheirs.so").write_bytes(b"for another machine")
    result = here.run("--plugins=libtheirs.so", "--plugins=./libnvinfer_plugin.so")
    assert result.stderr.count("Skipping a library") == 2


def test_a_build_says_its_size_and_times_whether_or_not_it_saves(here):
    here.save(model(WEIGHTED, {"w": random(32, 32)}))
    for flags in (["--saveEngine=e"], [], ["--saveEngine=/dev/null"]):
        said = "\n".join(messages(here.run("--builderOptimizationLevel=0", *flags).stdout))
        lines = r"with size: (.*) MiB\nEngine built in (.*) sec.\nEngine deserialized in (.*) sec."
        size, built, deserialized = map(float, re.search(lines, said).groups())
        assert round(size * 2**20) == (here.path / "e").stat().st_size
        assert 0 < deserialized < built


def test_a_stripped_engine_lists_its_weights(here):
    here.save(model(WEIGHTED, {"w": random(32, 32)}))
    here.run("--saveEngine=e", "--stripWeights")
    for flags, status in ((["--skipInference"], 0), ([], 1)):
        result = here.run("--dumpRefit", *flags, source="--loadEngine=e", status=status)
        assert "w: fp32 (32x32), stripped" in result.stdout
    assert_one_error(result, "refit it")


def test_a_loaded_engine_warns_of_flags_for_building(here):
    here.run("--saveEngine=e", "--skipInference")
    flags = ["--reference", "--noTF32", "--fp16", "--maxError=0.5"]
    log = here.run(*flags, source="--loadEngine=e").stderr
    assert re.findall(r"(--\w+) is not used", log) == [flag.split("=")[0] for flag in flags]
