"""Giving engines new weights."""

import json
import logging

import calibrating
import numpy as np
import onnx
import pytest
from support import assert_close, build, model, random

import ingot

NET = """g (float[N,16,10,10] x, bool flag) => (float[N,20] y) {
    c = Conv<pads=[1,1,1,1]>(x, w)
    n = BatchNormalization(c, scale, shift, mean, variance)
    r = Relu(n)
    p = ReduceMean<keepdims=0>(r, axes)
    t = Transpose(dense)
    m = MatMul(p, t)
    y = If(flag) <
        then_branch = a () => (float[N,20] o) { k = Constant<value=float {KAY}>() o = Mul(m, k) },
        else_branch = b () => (float[N,20] o) { k = Constant<value=float {-1.0}>() o = Add(m, k) }>
}"""
FEEDS = {"x": random(2, 16, 10, 10), "flag": np.array(True)}


def weights(seed):
    shapes = {"w": (32, 16, 3, 3), "scale": (32,), "shift": (32,), "mean": (32,), "dense": (20, 32)}
    arrays = {name: random(*shape, seed=seed + len(name)) for name, shape in shapes.items()}
    return arrays | {"variance": random(32, seed=seed) ** 2 + 1, "axes": np.int64([2, 3])}


def net(arrays, k=2.0):
    return model(NET.replace("KAY", str(k)), arrays)


def tactics(engine):
    return [layer.tactic for layer in engine.layers]


def test_folded_transposed_and_nested_weights_are_replaced():
    old = build(net(weights(0)))
    before = old.run(FEEDS)
    assert {port.name: port.shape for port in old.weights} == {
        name: list(array.shape) for name, array in weights(0).items()
    } | {"k": [], "k #2": []}
    new = ingot.refit(old, weights(10) | {"k": np.float32(3)})
    assert_close(new.run(FEEDS), build(net(weights(10), 3.0)).run(FEEDS), 0)
    assert_close(old.run(FEEDS), before, 0)


def test_weights_that_are_not_given_stay():
    new = ingot.refit(build(net(weights(0))), {"w": np.asfortranarray(weights(10)["w"])})
    expected = build(net(weights(0) | {"w": weights(10)["w"]})).run(FEEDS)
    assert_close(new.run(FEEDS), expected, 0)


def test_tactics_are_kept_and_nothing_is_timed(monkeypatch, caplog):
    usual = tactics(build(net(weights(0))))
    monkeypatch.setenv(
        "INGOT_DENY_TACTICS", next(name for name in usual if name.startswith(("conv", "wino")))
    )
    caplog.set_level(logging.DEBUG, "ingot")
    old = build(net(weights(0)), optimization_level=5)
    assert tactics(old) != usual
    assert " took " in caplog.text
    monkeypatch.delenv("INGOT_DENY_TACTICS")
    caplog.clear()
    assert tactics(ingot.refit(old, weights(10))) == tactics(old)
    assert " took " not in caplog.text


def test_a_stripped_engine_is_small_and_runs_once_refitted(tmp_path):
    engine = build(net(weights(0)))
    engine.save(tmp_path / "stripped", stripped=True)
    assert (tmp_path / "stripped").stat().st_size < weights(0)["w"].nbytes / 2
    with pytest.raises(ingot.EngineError, match="without its weights"):
        ingot.Engine.load(tmp_path / "stripped")
    with pytest.raises(ingot.ArgumentError, match="lacks 1 of its weights: 'dense'"):
        ingot.refit(tmp_path / "stripped", {"w": weights(0)["w"]})
    onnx.save(net(weights(10), 3.0), tmp_path / "new.onnx")
    ingot.refit(tmp_path / "stripped", tmp_path / "new.onnx").save(tmp_path / "whole")
    expected = build(tmp_path / "new.onnx").run(FEEDS)
    assert_close(ingot.Engine.load(tmp_path / "whole").run(FEEDS), expected, 0)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"ww": np.float32(1)}, "no weight 'ww'"),
        ({"dense": random(32, 20)}, r"'dense' is float32\[32,20\], expected float32\[20,32\]"),
        ({"mean": np.zeros(32)}, r"'mean' is float64\[32\], expected float32"),
    ],
)
def test_a_wrong_weight_is_named(given, message):
    with pytest.raises(ingot.ArgumentError, match=message):
        ingot.refit(build(net(weights(0))), given)


def test_weights_that_were_merged_or_dropped_come_back():
    text = """g (float[N,16] x) => (float[N,16] y) {
        a = MatMul(x, left)
        b = MatMul(x, right)
        c = Mul(a, ones)
        d = Add(b, zeros)
        y = Sub(c, d)
    }"""
    plain = {"left": random(16, 16), "right": random(16, 16)}
    plain |= {"ones": np.ones(16, np.float32), "zeros": np.zeros(16, np.float32)}
    new = {name: random(*w.shape, seed=1 + i) for i, (name, w) in enumerate(plain.items())}
    feeds = {"x": random(3, 16)}
    for old, given in ((plain, new), (new, plain)):
        refitted = ingot.refit(build(model(text, old)), given)
        assert_close(refitted.run(feeds), build(model(text, given)).run(feeds))


def test_a_name_belongs_first_to_the_main_graph():
    text = """g (bool c) => (float y, float z) {
        y = If(c) <then_branch = a () => (float o) <float k = {1.0}> { o = Neg(k) },
                   else_branch = b () => (float o) { o = Abs(k) }>
        z = Neg(k)
    }"""
    engine = ingot.refit(build(model(text, {"k": np.float32(2)})), {"k": np.float32(5)})
    assert engine.run({"c": np.array(True)}) == [-1, -5]


@pytest.mark.parametrize("stripped", [False, True])
@pytest.mark.parametrize("precision", ["int8", "float16"])
def test_a_measured_error_holds_only_for_its_weights(
    precision, stripped, tmp_path, caplog, command
):
    own = {f"w{i}": calibrating.weight(calibrating.WIDTH, calibrating.WIDTH, i) for i in range(2)}
    old = build(
        calibrating.stack(2),
        layer_precisions={"P*": precision},
        calibration_data=calibrating.samples(),
    )
    old.save(tmp_path / "old", stripped=stripped)
    caplog.clear()
    same = ingot.refit(tmp_path / "old", own)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    same.save(tmp_path / "same")
    assert ingot.inspect(tmp_path / "same").errors["y"] > 0
    assert_close(same.run(calibrating.samples()[0]), old.run(calibrating.samples()[0]), 0)

    ingot.refit(tmp_path / "old", own | {"w0": own["w0"] / 100}).save(tmp_path / "new")
    caplog.clear()
    ingot.Engine.load(tmp_path / "new")
    assert "chosen for the old weights" in caplog.text
    facts = json.loads(command("inspect", "new", "--json").stdout)
    assert facts["measured_error"] is None
    assert "before a refit" in facts["warning"]


def test_a_file_must_be_the_same_model_or_only_weights(tmp_path):
    text = "g (float[2] x) => (float[2] y) { a = Elu<alpha=1.0>(x) y = Sum(a, v, w) }"
    v, w, path = random(2), random(2, seed=1), tmp_path / "new.onnx"
    engine = build(model(text, {"v": v, "w": w}))
    for other, message in [
        (model(text.replace("1.0", "2.0"), {"v": v, "w": w}), "attributes"),
        (model(text.replace("Sum", "Max"), {"v": v, "w": w}), "operators"),
        (model(text.replace("w)", "v)"), {"v": v}), "lacks the engine's weight 'w'"),
    ]:
        onnx.save(other, path)
        with pytest.raises(ingot.ArgumentError, match=message):
            ingot.refit(engine, path)
    onnx.save(model("g () => (float[2] w) {}", {"w": -v}), path)
    x = np.float32([1, 2])
    assert_close(ingot.refit(engine, path).run({"x": x}), [x])


def test_quantized_weights_and_their_scales_are_replaced():
    text = """g (float[N,64] x) => (float[N,32] y) {
        q = QuantizeLinear(x, step)
        d = DequantizeLinear(q, step)
        w = DequantizeLinear(codes, scales)
        y = MatMul(d, w)
    }"""
    old, new = (
        {"step": np.float32(0.02 * seed), "codes": random(64, 32, dtype=np.int8, seed=seed)}
        | {"scales": random(32, seed=seed) ** 2}
        for seed in (1, 2)
    )
    feeds = {"x": random(16, 64)}
    refitted = ingot.refit(build(model(text, old)), new)
    assert_close(refitted.run(feeds), build(model(text, new)).run(feeds), 0)
