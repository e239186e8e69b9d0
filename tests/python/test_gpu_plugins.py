"""A plugin's own kernel, and a refit, on a GPU."""

import gate
import test_refit
from support import assert_close, build, model, random

import ingot


def test_a_plugin_launches_its_kernel_also_in_a_graph():
    ingot.load_plugin(gate.PLUGIN)
    engine = build(gate.MODEL, device=0)
    assert ("plugin", "cuda") in [(layer.tactic, layer.device) for layer in engine.layers]
    for shape in [(3, 200)] * 3 + [(1, 2)]:
        feeds, expected = gate.case(*shape)
        assert_close(engine.run(feeds), expected)


def test_a_refitted_engine_stays_on_its_gpu():
    old = build(test_refit.net(test_refit.weights(0)), device=0, tf32=False)
    new = ingot.refit(old, test_refit.weights(10))
    assert new.device == old.device
    expected = build(test_refit.net(test_refit.weights(10)), device="cpu").run(test_refit.FEEDS)
    assert_close(new.run(test_refit.FEEDS), expected)


def test_a_stripped_engine_gets_back_its_general_plan_and_targets(tmp_path):
    text = """g (float[N,64] a, float[N,32] b) => (float[N,32] y) {
        p = MatMul(a, w)
        y = Add(p, b)
    }"""
    old = build(model(text, {"w": random(64, 32)}), device=0, tf32=False, targets=["sm_75"])
    old.save(tmp_path / "stripped", stripped=True)
    w, a, b = random(64, 32, seed=1), random(3, 64), random(1, 32)
    ingot.refit(tmp_path / "stripped", {"w": w}).save(tmp_path / "whole")
    assert "sm_75" in ingot.inspect(tmp_path / "whole").targets
    whole = ingot.Engine.load(tmp_path / "whole")
    assert whole.device == old.device
    assert_close(whole.run({"a": a, "b": b}), [a @ w + b])
