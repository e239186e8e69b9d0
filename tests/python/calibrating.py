"""Models that are large enough to gain from INT8, and samples for them."""

import json

import numpy as np
import pytest
from conftest import ROOT
from support import model, random

WIDTH, ROWS = 128, 32


def named(proto):
    """Names each node after its first output, in capitals."""
    for node in proto.graph.node:
        node.name = node.output[0].upper()
    return proto


def weight(rows, columns, seed=0):
    return random(rows, columns, seed=seed) / np.float32(np.sqrt(rows))


def stack(depth, lopsided=(), tail="y = Identity(last)", outputs="float[N,?] y", **constants):
    """Products P0, P1, ... with a Tanh after each. A lopsided one reads a channel 1000 times
    the others, which leaves them hardly any codes, and undoes that in its weights."""
    lines, weights, x = [], dict(constants), "x"
    for i in range(depth):
        weights[f"w{i}"] = weight(WIDTH, WIDTH, i)
        if i in lopsided:
            weights[f"s{i}"] = np.float32([1000] + [1] * (WIDTH - 1))
            weights[f"w{i}"] /= weights[f"s{i}"][:, None]
            lines.append(f"u{i} = Mul({x}, s{i})")
            x = f"u{i}"
        lines.append(f"p{i} = MatMul({x}, w{i})")
        x = f"t{i}" if i + 1 < depth else "last"
        lines.append(f"{x} = Tanh(p{i})")
    body = "\n".join([*lines, tail])
    return named(model(f"g (float[N,{WIDTH}] x) => ({outputs}) {{ {body} }}", weights))


def samples(count=8, first=0):
    return [{"x": random(ROWS, WIDTH, seed=seed)} for seed in range(first, first + count)]


def layers_in(engine, precision):
    """The ONNX products that work in that type."""
    origins = (name for at in engine.layers if at.precision == precision for name in at.origins)
    return sorted({name for name in origins if name.startswith("P")})


def relative_error(found, wanted):
    return np.linalg.norm(found.astype(np.float64) - wanted) / np.linalg.norm(wanted)


def assert_regression_keeps_its_range(command, flags):
    """Judges by what Keras gave for 64 signals. CASE in the flags is the model's folder."""
    case = ROOT / "tests/models/cases/tf_regression"
    result = command(
        "compare",
        case / "model.onnx",
        *(flag.replace("CASE", str(case)) for flag in flags.split()),
        "--builderOptimizationLevel=0",
        f"--loadInputs=signal:{case}/test_data_set_2/input_0.pb",
        f"--loadRefOutputs=prediction:{case}/test_data_set_2/output_0.pb",
        "--json",
    )
    (output,) = json.loads(result.stdout)["outputs"]
    # A type that is merely allowed is used only where this processor is faster in it.
    if "--layerPrecisions" in flags or "--device=0" in flags:
        assert output["error"] > 1e-5
    assert np.ptp(output["range"]) == pytest.approx(np.ptp(output["expected_range"]), rel=0.02)
