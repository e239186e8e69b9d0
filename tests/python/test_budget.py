"""The error budget, on the CPU."""

import logging
import math
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from calibrating import (
    ROWS,
    WIDTH,
    assert_regression_keeps_its_range,
    layers_in,
    named,
    relative_error,
    samples,
    stack,
    weight,
)
from conftest import ROOT
from support import build, model, random, run

import ingot

UNSEEN = samples(1, first=100)[0]


def int8(proto, **options):
    settings = {"int8": True, "calibration_data": samples(), "opt_shapes": {"x": (ROWS, WIDTH)}}
    return build(proto, **(settings | options))


def unseen_error(engine, proto, columns=slice(None)):
    return relative_error(engine.run(UNSEEN)[0][:, columns], run(proto, UNSEEN)[0][:, columns])


@pytest.fixture(autouse=True)
def _log_everything(caplog):
    caplog.set_level(logging.DEBUG, "ingot")


def test_a_model_within_the_budget_keeps_all_its_layers_narrow():
    proto = stack(3)
    engine = int8(proto)
    assert layers_in(engine, "int8") == ["P0", "P1", "P2"]
    assert engine.errors["y"] == pytest.approx(unseen_error(engine, proto), rel=0.2)
    assert 0.001 < engine.errors["y"] < 0.1


@pytest.mark.parametrize("guilty", [(0,), (23,), (5, 17), (2, 8, 11)])
def test_only_the_guilty_layers_are_widened_and_they_are_named(guilty, caplog):
    proto = stack(24, guilty)
    engine = int8(proto, max_error=0.2, calibration_method="minmax")
    assert set(layers_in(engine, "float32")) == {f"P{i}" for i in guilty}
    assert len(layers_in(engine, "int8")) == 24 - len(guilty)
    assert unseen_error(engine, proto) < 0.2
    named_layers = re.search(r"Widened \d of the 24 layers in INT8, .*: (.*)", caplog.text)[1]
    assert named_layers == ", ".join(f"'P{i}'" for i in guilty)
    assert len(re.findall(r"Trial \d+,", caplog.text)) <= 4 + 7 * len(guilty)


def test_without_the_budget_they_spoil_the_output(caplog):
    proto = stack(3, [1])
    engine = int8(proto, max_error=math.inf)
    assert unseen_error(engine, proto) > 0.3
    assert engine.errors == {}
    first = ingot.compare(engine, UNSEEN).first_divergent
    assert (first.layer, first.precision) == ("P1", "int8")
    assert "The error budget is off" in caplog.text


def test_a_tighter_budget_widens_more_of_many_small_harms():
    proto = stack(8)
    loose = int8(proto)
    budget = 0.6 * loose.errors["y"]
    tight = int8(proto, max_error=budget)
    assert 0 < len(layers_in(tight, "int8")) < len(layers_in(loose, "int8"))
    assert unseen_error(tight, proto) < budget


def test_products_find_their_own_ranges_where_rows_differ_in_size():
    proto = stack(1, tail="y = LayerNormalization<epsilon=0.0>(p0, one)", one=np.ones(WIDTH, "f4"))
    sizes = np.float32(1000.0 ** np.linspace(0, 1, ROWS))[:, None]
    engine = int8(proto, calibration_data=[{"x": s["x"] * sizes} for s in samples()])
    assert layers_in(engine, "int8") == ["P0"]
    assert unseen_error(engine, proto) < 0.03


@pytest.mark.parametrize("layout", ["Identity", "Transpose", "Flatten<axis=0>"])
def test_scores_do_not_hide_behind_coordinates(layout):
    proto = stack(
        1,
        tail=f"""box = Mul(last, pixels)
            lopsided = Mul(last, s)
            pscore = MatMul(lopsided, w)
            score = Sigmoid(pscore)
            both = Concat<axis=1>(box, score)
            y = {layout}(both)""",
        outputs="float[?,?] y",
        pixels=np.float32(600),
        s=np.float32([1000] + [1] * (WIDTH - 1)),
        w=4 * weight(WIDTH, WIDTH) / np.float32([[1000]] + [[1]] * (WIDTH - 1)),
    )
    assert int8(proto, max_error=math.inf).layers != int8(proto).layers
    assert layers_in(int8(proto), "int8") == ["P0"]


def test_columns_that_are_small_by_chance_widen_nothing():
    offsets = np.float32(np.linspace(-3, 3, WIDTH))
    proto = stack(2, tail="z = Mul(last, k)  y = Add(z, b)", k=np.float32(0.05), b=offsets)
    assert layers_in(int8(proto, max_error=0.005), "int8") == ["P0", "P1"]


@pytest.mark.parametrize("types", [["fp16"], ["bf16"], ["int8"], ["fp16", "bf16", "int8"]])
def test_a_regression_keeps_its_range(types):
    text = """g (float[1,64,256] x) => (float[1,64,256] y) {
        p0 = Conv<pads=[1,1]>(x, w0)  active = Relu(p0)  y = Conv<pads=[1,1]>(active, w1) }"""
    proto = named(model(text, {"w0": random(64, 64, 3), "w1": random(64, 64, 3, seed=1)}))
    # Rare peaks, which clipping would cut off at little cost to the rest.
    data = [30 * random(1, 64, 256, seed=seed) for seed in range(9)]
    for sample in data:
        sample[0, :8, 100] = 600
    engine = build(proto, calibration_data=data[:8], **dict.fromkeys(types, True))
    (found,), (wanted,) = engine.run({"x": data[8]}), run(proto, {"x": data[8]})
    assert np.ptp(found) == pytest.approx(np.ptp(wanted), rel=0.02)


def test_an_offset_does_not_dilute_the_error():
    plain, moved = (stack(2, tail="y = Add(p1, b)", b=np.float32(b)) for b in (0, -4))
    assert int8(moved).errors["y"] == pytest.approx(int8(plain).errors["y"], rel=0.05)


def test_a_signal_is_not_flattened_beside_a_large_offset(caplog):
    text = "g (float[1,16,8,8] x) => (float[1,16,8,8] y) { p = Conv(x, w)  y = Add(p, b) }"
    proto = named(model(text, {"w": random(16, 16, 1, 1), "b": np.float32(1000)}))
    data = [random(1, 16, 8, 8, seed=seed) for seed in range(8)]
    options = {"calibration_data": data, "layer_precisions": {"P": "int8"}}
    assert layers_in(build(proto, **options), "int8") == ["P"]
    assert layers_in(build(proto, calibration_percentile=60, **options), "int8") == []
    assert "output 'y' in its range had an error" in caplog.text


@pytest.mark.parametrize(
    ("tail", "outputs"),
    [
        ("y = ArgMax<axis=1>(last)", "int64[N,1] y"),
        ("high = Greater(last, half)  y = NonZero(high)", "int64[2,?] y"),
        ("high = Greater(last, half)  y = Cast<to=1>(high)", "float[N,?] y"),
        ("v, at = TopK(last, k)  y = GatherElements<axis=1>(x, at)", "float[N,9] y"),
    ],
)
def test_a_choice_is_judged_at_the_floats_that_decide_it(tail, outputs, caplog):
    proto = stack(3, [1], tail, outputs, half=np.float32(0.5), k=np.int64([9]))
    engine = int8(proto)
    assert layers_in(engine, "int8") == ["P0", "P2"]
    assert [port.name for port in engine.outputs] == ["y"]
    assert 0 < engine.errors["y"] < 0.1
    assert "tensor 'last' (which decides output 'y')" in caplog.text


def test_a_product_after_a_choice_stays_wide(caplog):
    tail = "v, at = TopK(last, k)  g = GatherElements<axis=1>(x, at)  plate = MatMul(g, w0)"
    engine = int8(stack(1, [], tail, "float[N,?] plate", k=np.int64([WIDTH])))
    assert layers_in(engine, "int8") == ["P0"]
    assert "Widened 'PLATE', whose error cannot be measured" in caplog.text


def test_a_budget_that_cannot_hold_says_why():
    with pytest.raises(ingot.UnsupportedError, match=r"0\.1 cannot be kept.*'y'.*strict"):
        int8(stack(3, [1]), layer_precisions={"P1": "int8"}, strict_types=True)
    with pytest.raises(ingot.UnsupportedError, match=r"overflows.*outputs are too narrow"):
        build(stack(1, tail="y = Mul(last, k)", k=np.float32(1e6)), fp16=True, output_types="fp16")


def test_a_preferred_type_gives_way_to_the_budget(caplog):
    engine = int8(stack(3, [1]), layer_precisions={"P1": "int8", "P2": "fp32"})
    assert layers_in(engine, "int8") == ["P0"]
    assert "The type that is asked of 'P1' is not used" in caplog.text


def test_half_size_weights_are_held_to_the_budget_on_generated_inputs(caplog):
    # The second product subtracts nearly equal columns, whose difference bfloat16 loses.
    near = np.repeat(weight(512, 256), 2, 1) * (1 + np.float32(0.01) * random(512, 512))
    signs = np.kron(weight(256, 512), np.float32([[1], [-1]]))
    text = "g (float[1,512] x) => (float[1,512] p2) { %s }"
    body = "p0 = MatMul(x, w)  t = Tanh(p0)  p1 = MatMul(t, near)  p2 = MatMul(p1, signs)"
    proto = named(model(text % body, {"w": weight(512, 512), "near": near, "signs": signs}))
    engine = build(proto, bf16=True)
    assert layers_in(engine, "bfloat16") == ["P0", "P2"]
    feeds = {"x": random(1, 512)}
    assert relative_error(engine.run(feeds)[0], run(proto, feeds)[0]) < 0.01
    assert "on generated inputs" in caplog.text


def test_an_engine_file_keeps_the_error_and_a_rebuild_the_choices(tmp_path):
    engine = int8(stack(3, [1]))
    engine.save(tmp_path / "a.engine")
    assert ingot.Engine.load(tmp_path / "a.engine").errors == engine.errors
    np.save(tmp_path / "x.npy", UNSEEN["x"])
    script = """import ingot, numpy
numpy.save("y.npy", ingot.Engine.load("a.engine").run({"x": numpy.load("x.npy")})[0])"""
    elsewhere = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"INGOT_ISA": "scalar"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert relative_error(np.load(tmp_path / "y.npy"), run(stack(3, [1]), UNSEEN)[0]) < 0.1
    rebuilt = "building a plan" in elsewhere.stderr
    assert ("its own error was not measured" in elsewhere.stderr) == rebuilt


def test_a_rebuilt_plan_is_still_unmeasured_once_it_is_saved(caplog, monkeypatch):
    def is_unmeasured(opening, *arguments):
        caplog.clear()
        opening(*arguments)
        return "its own error was not measured" in caplog.text

    monkeypatch.setenv("INGOT_ISA", "scalar")  # so that the file's own plan cannot serve
    rebuilt = ingot.Engine.load(ROOT / "tests/releases/0.1.0/half.engine")
    measured = int8(stack(1))
    for engine in rebuilt, measured:
        refitted = ingot.refit(engine, {})
        assert is_unmeasured(ingot.Engine.load, engine.to_bytes()) == (engine is rebuilt)
        assert is_unmeasured(ingot.refit, engine, {}) == (engine is rebuilt)
        assert is_unmeasured(ingot.Engine.load, refitted.to_bytes()) == (engine is rebuilt)


def test_a_long_list_of_widened_layers_is_not_cut(caplog):
    proto = stack(3, [0, 2])
    for node in proto.graph.node:
        node.name += "é" * 600
    int8(proto, max_error=0.2, calibration_method="minmax")
    assert re.search(r"Widened 2 of the 3 .*: 'P0é{600}', 'P2é{600}'", caplog.text)


@pytest.mark.parametrize("budget", [0, -1, math.nan])
def test_a_budget_must_be_above_zero(budget):
    with pytest.raises(ingot.ArgumentError, match="expected a number above 0"):
        build(stack(1), max_error=budget)


def test_layers_that_only_an_untuned_trial_would_narrow_do_not_defeat_the_budget():
    proto = model(
        """g (float[N,3,H,W] x) => (float[N,20] y) {
            c = Conv(x, filters)  p = GlobalAveragePool(c)  f = Flatten(p)  y = MatMul(f, w) }""",
        {"filters": random(16, 3, 3, 3), "w": random(16, 20)},
    )
    shapes = {"x": (1, 3, 32, 32)}
    engine = build(proto, bf16=True, max_error=1e-4, optimization_level=4, opt_shapes=shapes)
    assert engine.errors["y"] <= 1e-4


@pytest.mark.parametrize("rows", [ROWS, 0])
@pytest.mark.parametrize("place", range(3))
def test_a_blank_sample_is_no_judge(place, rows):
    proto, data = stack(3, [1]), samples(2)
    data.insert(place, {"x": np.zeros((rows, WIDTH), np.float32)})
    assert unseen_error(int8(proto, calibration_data=data), proto) < 0.1


def test_too_few_samples_that_are_not_blank_draw_a_warning(caplog):
    proto, blank = stack(3, [1]), {"x": np.zeros((ROWS, WIDTH), np.float32)}
    assert unseen_error(int8(proto, calibration_data=[*samples(1), blank, blank]), proto) < 0.1
    assert "only one sample that is not all zeros" in caplog.text
    int8(proto, calibration_data=[blank, blank])
    assert "Every sample is all zeros" in caplog.text


def test_a_narrow_binding_alone_has_a_budget():
    proto = model("g (float[64] x) => (float[64] y) { y = Mul(x, k) }", {"k": np.float32(1e6)})
    with pytest.raises(ingot.UnsupportedError, match="overflows .* outputs are too narrow"):
        build(proto, output_types="fp16")
    assert 0 < build(proto, output_types="bf16").errors["y"] < 0.01
    assert build(proto, output_types="fp64").errors == {}


@pytest.mark.parametrize(
    "flags",
    [
        "--fp16",
        "--bf16",
        "--int8",
        "--best",
        "--layerPrecisions=*:fp16 --precisionConstraints=prefer",
        "--layerPrecisions=*:int8 --precisionConstraints=prefer",
        "--int8 --calibData=CASE",
        "--best --calibData=CASE",
        "--layerPrecisions=*:int8 --precisionConstraints=prefer --calibData=CASE",
    ],
)
def test_the_keras_regression_keeps_its_range(flags, command):
    assert_regression_keeps_its_range(command, flags)
