"""Each mistake on the command line gets one clear error."""

import os
import re

import numpy as np
import onnx
import pytest
from commanding import ONCE, X, assert_one_error, identity
from onnx import numpy_helper
from support import model

import ingot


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
        ("+ --exportTimes=m.onnx", "--exportTimes would overwrite the model"),
        ("+ --loadInputs=x:x.npy --saveDebugTensors=sum:x.npy", "would overwrite the input"),
        ("+ --exportTimes=t --exportOutput=t", "would overwrite --exportOutput's file"),
        ("+ --exportTimes=t --exportOutput=./t", "would overwrite --exportOutput's file"),
        ("+ --saveEngine=.", "--saveEngine: cannot write .: it is a folder"),
        ("+ --workspace=4XB", "--workspace: found '4XB', expected a size"),
        ("+ --workspace=-1", "expected a size"),
        ("+ --memPoolSize=heap:4", "--memPoolSize: found 'heap', expected workspace, "),
        ("+ --profile=1 --optShapes=x:1x3", "--profile: found 1, expected each of 0 to 0"),
        ("+ --profile=0 --profile=0", "0 is given twice"),
        ("+ --useProfile=1", "--useProfile: found 1, but the engine's last profile is 0"),
        ("+ --profile=0 --profile=1 --shapes=b:1x3 --useProfile=2", "last profile is 1"),
        ("+ --sparsity=dense", "expected disable, enable or force"),
        ("+ --saveAllDebugTensors=numpy,csv", "found 'csv'"),
        ("+ --markDebug=total", "no tensor 'total'"),
        ("+ --getPlanVersionOnly", "needs an engine in --loadEngine"),
        ("+ --plugins=./absent.so", "--plugins: .*absent.so"),
        ("--loadEngine=old.trt", "a TensorRT engine"),
        ("+ --verbose=maybe", "--verbose: found 'maybe'"),
        ("+ --iterations=10x", "--iterations: found '10x'"),
        ("+ --iterations=1.5", "a whole number"),
        ("+ --duration=nan", "--duration: found 'nan'"),
        ("+ --warmUp=1min", "found '1min', expected a number, which ms or s may follow"),
        ("+ --shapes=x:2x3,,b:2x3", "found '', expected name:value"),
        ("+ --percentile=50,101", "found 101, expected 0 to 100"),
        ("+ --device=abacus", "--device: .*abacus"),
        ("+ --device=cuda:cpu", "there is no device 'cuda:cpu'"),
        ("+ --device=cuda", "GPU|CUDA"),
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
@pytest.mark.usefixtures("here")
def test_one_clear_error(command, tmp_path, flags, message):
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
    (tmp_path / "old.trt").write_bytes(b"ptrt" + bytes(100))
    arguments = flags.replace("+", " ".join(["--onnx=m.onnx", *ONCE])).split()
    assert_one_error(command(*arguments, status=1), message)


def test_a_file_with_no_folder_is_refused_before_the_build(here):
    result = here.run("--saveEngine=e", "--exportReport=absent/r.html", status=1)
    assert_one_error(result, "--exportReport: .* there is no folder absent")
    assert not (here.path / "e").exists()


@pytest.mark.parametrize(
    "line", ["--onnx=m.onnx --saveEngine=./weights", "simplify m.onnx ./weights"]
)
def test_external_data_is_never_overwritten(command, tmp_path, line):
    proto = model("g (float[2,3] x) => (float[2,3] y) { y = Add(x, w) }", {"w": X})
    onnx.save(
        proto, tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0
    )
    assert_one_error(command(*line.split(), status=1), "would overwrite the model's external data")
    assert (tmp_path / "weights").read_bytes() == X.tobytes()


def test_a_pipe_is_not_called_missing():
    reader, writer = os.pipe()
    with open(reader), open(writer, "w"), pytest.raises(ingot.Error, match="not a regular file"):
        ingot.inspect(f"/dev/fd/{reader}")


def test_a_model_that_refuses_sizes_of_one_asks_for_shapes(here):
    here.save("g (float[1,1,W] x, float[1,1,3] w) => (float[1,1,?] y) { y = Conv(x, w) }")
    assert_one_error(here.run(status=1), "give it --shapes: .*Conv")


def test_a_failed_build_leaves_the_engine_file(command, tmp_path):
    (tmp_path / "m.onnx").write_bytes(b"not a model")
    (tmp_path / "m.engine").write_bytes(b"precious")
    command("--onnx=m.onnx", "--saveEngine=m.engine", status=1)
    assert (tmp_path / "m.engine").read_bytes() == b"precious"


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        ("--onxx=m.onnx", "--onnx"),
        ("-onnx=m.onnx", "--onnx"),
        ("m.onnx", "--onnx=m.onnx"),
        ("--warmup=0", "--warmUp"),
        ("--dumpLayer", "--dumpLayerInfo"),
        ("--svaeEngine=e", "--saveEngine"),
        ("inspct m.onnx", "inspect"),
        ("check m.onnx --jsno", "--json"),
        ("--onnx=m.onnx --shapes=input:1", "input:0"),
        ("--onnx=m.onnx --optShapes=Input:0:1 --minShapes=*:1 --maxShapes=*:1", "input:0"),
        ("--onnx=m.onnx --loadInputs=inptu:0:x.npy", "input:0"),
        ("--frobnicate", None),
        ("--onnx=m.onnx --loadInputs=mask:x.npy", None),
    ],
)
def test_a_slip_gets_a_suggestion(here, arguments, meant):
    here.save(identity(np.float32, ["N"], "input:0"))
    error = here.command(*arguments.split(), status=1).stderr
    assert re.findall(r"did you mean '(.*?)'\?", error) == ([meant] if meant else [])
