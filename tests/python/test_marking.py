"""Making outputs of a model's inner tensors."""

import pytest
from support import assert_close, build, model, random, run

import ingot

NETWORK = model(
    """g (float[N,3,6,5] x, float[N,4,6,5] skip) => (float[N,4,1,1] y) {
        convolved = Conv<pads=[1,1,1,1]>(x, first)
        added = Add(convolved, skip)
        active = Relu(added)
        pooled = MaxPool<kernel_shape=[2,2]>(active)
        mixed = Conv(pooled, second)
        y = GlobalAveragePool(mixed)
    }""",
    {"first": random(4, 3, 3, 3), "second": random(4, 4, 1, 1)},
)
FEEDS = {"x": random(2, 3, 6, 5), "skip": random(2, 4, 6, 5)}


def by_name(engine, feeds):
    return dict(zip((port.name for port in engine.outputs), engine.run(feeds), strict=True))


def assert_as_in_the_model(found, feeds):
    plain = by_name(build(NETWORK, reference=True, mark_unfused_tensors=True), feeds)
    assert list(plain) == ["y", "convolved", "added", "active", "pooled", "mixed"]
    for name, array in found.items():
        assert_close(array, plain[name], where=name)


def test_a_named_tensor_is_kept_out_of_fusion():
    found = by_name(build(NETWORK, marked_tensors=["convolved", "y", "convolved"]), FEEDS)
    assert list(found) == ["y", "convolved"]
    assert_as_in_the_model(found, FEEDS)


def test_marking_the_unfused_tensors_changes_no_layer():
    engine = build(NETWORK, mark_unfused_tensors=True)
    found = by_name(engine, FEEDS)
    assert {"active", "pooled"} <= set(found)
    assert "convolved" not in found
    assert_as_in_the_model(found, FEEDS)
    own = [layer for layer in engine.layers if not layer.name.endswith("(marked)")]
    assert own == build(NETWORK).layers


def test_codes_are_marked_as_the_floats_that_they_stand_for():
    options = {"layer_precisions": {"Conv*": "int8"}, "calibration_data": [FEEDS] * 2}
    found = by_name(build(NETWORK, mark_unfused_tensors=True, **options), FEEDS)
    (_, exact) = run(NETWORK, FEEDS, marked_tensors=["pooled"])
    assert len(set(found["pooled"].flat)) < len(set(exact.flat))
    assert_close(found["pooled"], exact, 0.03)


def test_the_general_plan_has_the_same_outputs():
    feeds = FEEDS | {"skip": random(1, 4, 6, 5)}
    assert_as_in_the_model(by_name(build(NETWORK, mark_unfused_tensors=True), feeds), feeds)


def test_the_tensors_of_two_calls_of_a_function_are_told_apart():
    proto = model(
        """<ir_version: 10, opset_import: ["": 21, "local": 1]>
        g (float[3] x) => (float[3] y) { half = local.Step(x)  y = local.Step(half) }
        <domain: "local", opset_import: ["": 21]>
        Step (a) => (b) { inner = Neg(a)  b = Exp(inner) }"""
    )
    feeds = {"x": random(3)}
    found = by_name(build(proto, reference=True, mark_unfused_tensors=True), feeds)
    assert list(found) == ["y", "Step_0/inner", "half", "Step_3/inner"]
    assert_close(run(proto, feeds, marked_tensors=["half"])[1], found["half"])


def test_an_unknown_name_is_refused():
    with pytest.raises(ingot.ArgumentError, match="no tensor 'Relu' to mark"):
        build(NETWORK, marked_tensors=["Relu"])
