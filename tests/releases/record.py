"""Stores this release's files in a folder of its own, which every later release must open.

tests/python/test_releases.py reads all such folders. Never change that of a published release.
"""

import json
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import ingot

MODEL = """<ir_version: 10, opset_import: ["": 21], metadata_props: ["labels": "é, b"]>
g (float[N,3,H,W] image, bool negate) => (float[N,20] scores) {
    [conv] c = Conv<pads = [1, 1, 1, 1]>(image, filters, bias)
    [relu] r = Relu(c)
    [pool] p = GlobalAveragePool(r)
    [flatten] features = Flatten(p)
    m = MatMul(features, classes)
    [choose] scores = If<
        then_branch = t () => (float[N,20] a) { a = Neg(m) },
        else_branch = e () => (float[N,20] b) { b = Identity(m) }>(negate)
}"""
WEIGHTS = {"filters": (16, 3, 3, 3), "bias": (16,), "classes": (16, 20)}
INT8 = {"layer_precisions": {"con*": "int8", "MatMul_4": "int8"}}
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def sample():
    return {"image": normal(2, 3, 6, 5), "negate": np.array(True)}


def describe(engine):
    """What a user sees of the settings, on any machine."""
    layers = {name: layer for layer in engine.layers for name in layer.origins}
    facts = {
        "ports": [(p.name, p.type, p.shape, p.scale) for p in engine.inputs + engine.outputs],
        "profiles": engine.profiles,
        "metadata": engine.metadata,
        "reference": layers["MatMul_4"].tactic == "reference",
        "precision": layers["MatMul_4"].precision,
    }
    return json.loads(json.dumps(facts))


def options_by_name(folder):
    return {
        "settings": {
            "optimization_level": 4,
            "timing_cache": folder / "timing.cache",
            "tf32": False,
            "bf16": True,
            "max_error": 1e-5,
            "workspace": 1 << 24,
            "min_shapes": [{"image": (1, 3, 4, 4)}, {}],
            "opt_shapes": [{"image": (2, 3, 8, 8)}, {"im*": (16, 3, 8, 8)}],
            "max_shapes": [{"image": (4, 3, 9, 9)}, {}],
            "marked_tensors": ["features"],
        },
        "gpu": {"device": None, "targets": ["sm_90"], "optimization_level": 0},
        "reference": {"reference": True},
        "half": {
            "layer_precisions": {"MatMul_4": "float16"},
            "max_error": 0.02,
            "output_types": "float16",
        },
        "int8": INT8
        | {
            "calibration_data": [sample() for _ in range(8)],
            "calibration_cache": folder / "calibration.cache",
            "input_types": ["int8", None],
        },
    }


def record_answers(engine, stem, truth):
    """The answers are the reference kernels' in float32, so that no fault is ever enshrined."""
    feeds = given = sample()
    if scale := engine.inputs[0].scale:
        given = feeds | {"image": np.round(feeds["image"] / scale).clip(-127, 127).astype(np.int8)}
        feeds = feeds | {"image": given["image"] * np.float32(scale)}
    names = [port.name for port in truth.outputs]
    np.savez(stem.with_suffix(".npz"), **given, **dict(zip(names, truth.run(feeds), strict=True)))
    stem.with_suffix(".json").write_text(json.dumps(describe(engine)) + "\n")


def main():
    folder = Path(__file__).parent / ingot.__version__
    folder.mkdir()
    model = onnx.parser.parse_model(MODEL)
    for name, shape in WEIGHTS.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(normal(*shape) / 4, name))
    onnx.save(model, folder / "model.onnx")
    truth = ingot.build(model, reference=True, marked_tensors=["features"])
    for name, options in options_by_name(folder).items():
        engine = ingot.build(model, **({"device": "cpu"} | options))
        engine.save(folder / f"{name}.engine")
        record_answers(engine, folder / name, truth)
    ingot.Engine.load(folder / "int8.engine").save(folder / "int8.stripped", stripped=True)


if __name__ == "__main__":
    main()
