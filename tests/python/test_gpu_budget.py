"""The error budget on a GPU, where activations are narrow too."""

import logging
import math

import numpy as np
import pytest
from calibrating import assert_regression_keeps_its_range, layers_in, named, relative_error, weight
from support import build, model, random, run

import ingot

FEEDS = {"x": random(16, 16)}
NORM = """mean = ReduceMean(p1, last)
    centred = Sub(p1, mean)
    square = Mul(centred, centred)
    variance = ReduceMean(square, last)
    deviation = Sqrt(variance)
    t = Div(centred, deviation)"""


def network(middle, gain):
    """Four products, of which the second has its weights scaled."""
    weights = {f"w{i}": weight(16, 16, i) * np.float32(gain if i == 1 else 1) for i in range(4)}
    text = f"""g (float[16,16] x) => (float[16,16] p3) {{
        p0 = MatMul(x, w0)
        p1 = MatMul(p0, w1)
        {middle}
        p2 = MatMul(t, w2)
        p3 = MatMul(p2, w3)
    }}"""
    constants = {"last": np.int64([-1]), "far": np.float32(3000)}
    return named(model(text, weights | constants))


def error_of(engine, proto):
    return relative_error(engine.run(FEEDS)[0], run(proto, FEEDS, device="cpu")[0])


@pytest.fixture(autouse=True)
def _log_everything(caplog):
    caplog.set_level(logging.INFO, "ingot")


def test_only_the_layers_around_an_overflow_are_widened(caplog):
    proto = network(NORM, 6e4)
    engine = build(proto, device=0, fp16=True, calibration_data=[FEEDS])
    assert layers_in(engine, "float16") == ["P0", "P2", "P3"]
    assert error_of(engine, proto) == pytest.approx(engine.errors["p3"], rel=0.01)
    assert engine.errors["p3"] < 0.003
    assert "Tensor 'p1' reaches" in caplog.text

    unguarded = build(proto, device=0, fp16=True, max_error=math.inf)
    assert not np.isfinite(unguarded.run(FEEDS)[0]).all()


def test_the_squares_of_a_spelled_out_layer_norm_need_no_widening():
    proto = network(NORM, 2000)
    engine = build(proto, device=0, fp16=True)
    assert layers_in(engine, "float16") == ["P0", "P1", "P2", "P3"]
    assert error_of(engine, proto) < 0.003


def test_a_loss_of_digits_is_found_by_search(caplog):
    proto = network(NORM.replace("p1", "moved").replace("mean =", "moved = Add(p1, far) mean ="), 1)
    engine = build(proto, device=0, fp16=True)
    assert layers_in(engine, "float16") == ["P0", "P2", "P3"]
    assert error_of(engine, proto) < 0.01
    assert "Widened 1 of the" in caplog.text


def test_tf32_is_the_last_to_go():
    proto = network(NORM, 1)
    assert error_of(build(proto, device=0, fp16=True, max_error=1e-5), proto) < 1e-5
    with pytest.raises(ingot.UnsupportedError, match="1e-12 cannot be kept: on generated inputs"):
        build(proto, device=0, fp16=True, max_error=1e-12)


def test_a_plan_for_an_absent_card_is_kept_from_overflow_and_said_to_be_unmeasured(
    tmp_path, caplog
):
    proto = network(NORM, 6e4)
    options = {"fp16": True, "calibration_data": [FEEDS], "targets": ["sm_80"]}
    build(proto, device="cpu", **options).save(tmp_path / "a.engine")
    assert "The plan for sm_80 cannot run here, so its error is not measured" in caplog.text
    engine = ingot.Engine.load(tmp_path / "a.engine", device=0)
    assert "its own error was not measured" in caplog.text
    assert layers_in(engine, "float16") == ["P0", "P2", "P3"]
    assert error_of(engine, proto) < 0.003


def test_a_demand_is_held_to_the_budget_in_a_model_with_no_product():
    text = "g (float[16,16] x) => (float[16,16] y) { a = Mul(x, k)  y = Mul(a, a) }"
    proto = named(model(text, {"k": np.float32(1000)}))
    options = {"device": 0, "layer_precisions": {"*": "fp16"}}
    assert error_of(build(proto, **options), proto) < 0.01
    (layer,) = build(proto, max_error=math.inf, **options).layers
    assert layer.precision == "float16"


@pytest.mark.parametrize(
    "flags",
    [
        "--fp16",
        "--layerPrecisions=*:fp16 --precisionConstraints=prefer",
        "--layerPrecisions=*:int8 --precisionConstraints=prefer",
    ],
)
def test_the_keras_regression_keeps_its_range(flags, command):
    assert_regression_keeps_its_range(command, f"--device=0 {flags}")


@pytest.mark.parametrize(("first", "second"), [("fp16", "fp32"), ("fp32", "fp16")])
def test_strict_demands_may_differ_within_a_chain(first, second):
    text = "g (float[16,16] x) => (float[16,16] y) { a = Tanh(x)  t = Transpose(a)  y = Add(t, x) }"
    proto = named(model(text))
    engine = build(proto, device=0, layer_precisions={"A": first, "Y": second}, strict_types=True)
    assert 1e-5 < error_of(engine, proto) < 0.002
    with pytest.raises(ingot.UnsupportedError, match="demanded of 'A'"):
        build(proto, device=0, layer_precisions={"A": "int8", "Y": second}, strict_types=True)
