"""A plugin's own kernel, and a refit, on a GPU."""

import gate
import test_refit
from support import assert_close, build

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
