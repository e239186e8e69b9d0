"""INT8 is kept only where it is faster, counting the fusions that it breaks."""

import logging

import numpy as np
import pytest
from calibrating import ROWS, WIDTH, layers_in, named, relative_error, samples, stack, weight
from support import build, model, random, run

import ingot

STACK = {
    "int8": True,
    "calibration_data": samples(4),
    "opt_shapes": {"x": (ROWS, WIDTH)},
    "threads": 1,
}


@pytest.fixture(autouse=True)
def _log_everything(caplog):
    caplog.set_level(logging.DEBUG, "ingot")


@pytest.fixture
def _no_int8_kernels(monkeypatch):
    """The estimates still favour INT8, but its reference kernel is a hundred times slower."""
    monkeypatch.setenv("INGOT_DENY_TACTICS", "int8*")


def block(**options):
    """A thin layer and a depthwise one, which float32 runs as one with the mean, and a product."""
    text = """g (float[1,32,48,48] x) => (float[1,96,48,48] y, float[1,2048] z) {
        p0 = Conv(x, w0)  active = HardSwish(p0)
        p1 = Conv<group=96, pads=[1,1,1,1]>(active, w1)  y = HardSwish(p1)
        mean = GlobalAveragePool(y)  flat = Flatten(mean)
        p2 = MatMul(flat, w2)  z = Tanh(p2) }"""
    weights = {"w0": random(96, 32, 1, 1) / 6, "w1": random(96, 1, 3, 3) / 3}
    proto = named(model(text, weights | {"w2": weight(96, 2048)}))
    data = [random(1, 32, 48, 48, seed=seed) for seed in range(4)]
    return build(proto, int8=True, calibration_data=data, threads=1, **options)


@pytest.mark.parametrize("budget", [0.1, np.inf])
def test_layers_that_gain_less_than_their_fusion_stay_wide(budget, caplog):
    assert layers_in(block(max_error=budget), "int8") == ["P2"]
    assert "estimated to be no faster there on the CPU: 'P0'" in caplog.text


def test_a_demanded_layer_breaks_its_fusion():
    assert "P1" in layers_in(block(layer_precisions={"P1": "int8"}), "int8")


def test_a_layer_does_not_stand_for_the_one_that_it_writes_codes_for():
    text = """g (float[1,8,6,6] x) => (float[1,8,6,6] y) {
        p0 = Conv(x, w)  a = Relu(p0)  p1 = Conv(a, w)  b = BatchNormalization(p1, v, v, v, v)
        c = Relu(b)  p2 = Conv(c, w)  sum = Add(p2, a)  y = Conv(sum, w) }"""
    proto = named(model(text, {"w": random(8, 8, 1, 1), "v": np.ones(8, "f4")}))
    engine = build(proto, layer_precisions={"*": "int8"}, max_error=np.inf)
    origins = [" ".join(sorted(at.origins)) for at in engine.layers if "Conv" in at.type]
    assert origins == ["A P0", "B C P1", "P2 SUM", "Y"]


@pytest.mark.usefixtures("_no_int8_kernels")
@pytest.mark.parametrize("policy", ["reuse", "ignore"])
def test_layers_that_prove_slower_stay_wide_and_are_named(policy, caplog):
    proto, feeds = stack(2), samples(1)[0]
    assert layers_in(build(proto, **STACK), "int8") == ["P0", "P1"]
    engine = build(proto, optimization_level=1, timing_policy=policy, **STACK)
    assert layers_in(engine, "int8") == []
    assert "timed to be no faster there on the CPU: 'P0', 'P1'" in caplog.text
    assert engine.errors["y"] < 1e-5
    assert relative_error(engine.run(feeds)[0], run(proto, feeds)[0]) < 1e-5


@pytest.mark.usefixtures("_no_int8_kernels")
def test_a_demanded_layer_is_kept_however_slow():
    engine = build(stack(2), optimization_level=1, layer_precisions={"P1": "int8"}, **STACK)
    assert layers_in(engine, "int8") == ["P1"]


@pytest.mark.usefixtures("_no_int8_kernels")
def test_the_timing_cache_keeps_the_verdict_for_lower_levels(tmp_path, caplog):
    options = STACK | {"timing_cache": tmp_path / "cache"}
    with pytest.raises(ingot.ArgumentError, match="no timing of the INT8 layers"):
        build(stack(2), optimization_level=1, timing_policy="require", **options)
    build(stack(2), optimization_level=1, **options)
    caplog.clear()
    assert layers_in(build(stack(2), **options), "int8") == []
    assert " is timed at " not in caplog.text


def test_a_timing_cache_repeats_the_engine(tmp_path):
    options = {"optimization_level": 3, "timing_cache": tmp_path / "cache"}
    block(**options).save(tmp_path / "first")
    block(timing_policy="require", **options).save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
