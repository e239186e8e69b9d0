"""The command's flags for types, and the types of an engine's bindings."""

import json

import numpy as np
import onnx
import pytest
from calibrating import ROWS, WIDTH, layers_in, relative_error, samples, stack
from support import assert_close, build, model, random, run

import ingot

LOOKUP = model(
    """g (float[N,4] x, int64[N] at) => (float[N,4] y, int64[N,1] best) {
        y = Gather(x, at)
        best = ArgMax<axis=1>(y)
    }"""
)


@pytest.fixture
def describe(command, tmp_path):
    """Builds a model with some flags, and returns the result and the engine's layer information."""

    def describe(proto, *flags, status=0):
        onnx.save(proto, tmp_path / "model.onnx")
        usual = ["--onnx=model.onnx", "--builderOptimizationLevel=0", "--skipInference"]
        result = command(*usual, "--exportLayerInfo=layers.json", *flags, status=status)
        return result, None if status else json.loads((tmp_path / "layers.json").read_text())

    return describe


@pytest.mark.parametrize(
    ("flags", "precisions", "warning"),
    [
        ("--int8", "int8 int8", ""),
        ("--best", "int8 int8", ""),
        ("--int8 --stronglyTyped", "fp32 fp32", "--int8 are not used"),
        ("--int8 --layerPrecisions=P0:fp32", "int8 int8", "without --precisionConstraints"),
        ("--int8 --layerPrecisions=P0:fp32 --strictTypes", "fp32 int8", ""),
        ("--int8 --layerOutputTypes=LAST:int8+fp32 --strictTypes --maxError=off", "int8 fp32", ""),
        ("--layerPrecisions=P1:bf16,*:fp16 --precisionConstraints=prefer", "fp16 bf16", ""),
        ("--layerPrecisions=*:fp16,P0:int8,P0:FP32 --precisionConstraints=OBEY", "fp32 fp16", ""),
        ("--layerPrecisions=P7:fp16 --precisionConstraints=prefer", "fp32 fp32", "no node 'P7'"),
    ],
)
def test_flags_choose_each_layers_type(flags, precisions, warning, describe):
    result, info = describe(stack(2), f"--optShapes=x:{ROWS}x{WIDTH}", *flags.split())
    products = [layer for layer in info["Layers"] if "MatMul" in layer["LayerType"]]
    assert [layer["Precision"] for layer in products] == precisions.split()
    assert warning in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--best --stronglyTyped", "cannot be used together"),
        ("--maxError=0", "--maxError: found '0', expected a number above 0, or off"),
        ("--maxError=1%", "--maxError: found '1%'"),
        ("--calibMethod=mean", "expected best, minmax, percentile or entropy"),
        ("--precisionConstraints=always", "expected none, prefer or obey"),
        ("--layerPrecisions=P0:half", "--layerPrecisions: found 'half', expected a type"),
        ("--layerPrecisions=P0:fp8 --strictTypes", "'P0' cannot be made float8"),
        ("--layerPrecisions=P7:fp16 --strictTypes", "the model has no node 'P7'"),
        ("--inputIOFormats=fp16:chw --stronglyTyped", "'x' is fp32 in the strongly typed model"),
        ("--inputIOFormats=bool:chw", "'x' is float32 in the model, and cannot be bound as bool"),
    ],
)
def test_flags_that_cannot_be_followed_are_refused(flags, message, describe):
    assert message in describe(stack(1), *flags.split(), status=1)[0].stderr


def test_a_strict_demand_needs_a_kernel():
    with pytest.raises(ingot.UnsupportedError, match="no kernel of the type .* demanded of 'Y'"):
        build(stack(1, tail="y = Softmax(last)"), layer_precisions={"Y": "int8"}, strict_types=True)


@pytest.mark.parametrize(
    ("flags", "types"),
    [
        ("--fp16", "Float Int64 Float Int64"),
        ("--inputIOFormats=fp16:chw --outputIOFormats=bf16:chw", "Half Int64 BFloat16 Int64"),
        ("--inputIOFormats=chw,int32:chw --outputIOFormats=int32:chw", "Float Int32 Float Int32"),
    ],
)
def test_formats_change_the_types_of_bindings(flags, types, describe):
    _, info = describe(LOOKUP, *flags.split())
    assert [port["DataType"] for port in info["I/O Tensors"]] == types.split()


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.uint8])
def test_converted_bindings_give_the_models_answer(dtype):
    feeds = {"x": random(3, 4, dtype=dtype), "at": np.int32([2, 0, 0])}
    y, best = run(LOOKUP, feeds, input_types=[dtype, "int32"], output_types=["fp16", np.int32])
    assert_close(y, feeds["x"][feeds["at"]].astype(np.float16))
    assert_close(best, feeds["x"][feeds["at"]].argmax(1)[:, None].astype(np.int32))


def test_int8_bindings_hold_calibrated_steps():
    proto, feeds = stack(2), samples(1, 50)[0]
    engine = build(
        proto,
        calibration_data=samples(),
        layer_precisions={"P*": "int8"},
        input_types="int8",
        output_types="int8",
    )
    codes = np.clip(np.rint(feeds["x"] / engine.inputs[0].scale), -128, 127).astype(np.int8)
    (y,) = engine.run({"x": codes})
    assert y.dtype == np.int8
    assert layers_in(engine, "int8") == ["P0", "P1"]
    error = relative_error(y * engine.outputs[0].scale, run(proto, feeds)[0])
    assert error == pytest.approx(engine.errors["y"], rel=0.3)
