"""Joining requests saves runs, and gives each request the answer that it would get alone."""

import numpy as np
import pytest
from support import assert_close, build, layer_types, model, random

import ingot
from ingot._batching import CHECK_PERIOD, FIRST_CHECKS, Batcher


def batcher(body, ports="(float[N,W] x) => (y)", max_batch=4):
    """Returns a batcher, and the list of the shapes of x that its engine gets."""
    engine = build(model(f"g {ports} {{ {body} }}"))
    shapes, run = [], engine.run
    engine.run = lambda feeds: shapes.append(feeds["x"].shape) or run(feeds)
    return Batcher(engine, max_batch), shapes


def requests(*shapes, seed=0):
    return [{"x": random(*shape, seed=100 * seed + i)} for i, shape in enumerate(shapes)]


def assert_as_alone(joiner, feeds):
    for given, result in zip(feeds, joiner.run(feeds), strict=True):
        assert_close([result["y"]], ingot.Engine.run(joiner.engine, given), 1e-6)


def test_only_equal_trailing_shapes_are_joined_up_to_the_limit():
    joiner, shapes = batcher("y = Softmax<axis=1>(x)")
    for seed in range(FIRST_CHECKS):
        assert_as_alone(joiner, requests((1, 3), (2, 3), seed=seed))
    shapes.clear()
    assert_as_alone(joiner, requests((1, 3), (1, 5), (2, 3), (0, 3), (2, 5), (9, 3), (2, 3)))
    assert sorted(shapes) == [(0, 3), (2, 3), (3, 3), (3, 5), (9, 3)]


@pytest.mark.parametrize(
    "body",
    [
        "y = Softmax<axis=0>(x)",
        "m = ReduceMax(x) y = Sub(x, m)",
        "a = Constant<value_int=0>() y = CumSum(x, a)",
        "y = Concat<axis=0>(x, x)",
    ],
)
def test_a_model_that_mixes_rows_is_found_out_before_it_answers(body, caplog):
    joiner, shapes = batcher(body)
    assert_as_alone(joiner, requests((1, 3), (2, 3)))
    assert "batching is now off" in caplog.text
    shapes.clear()
    assert_as_alone(joiner, requests((1, 3), (2, 3)))
    assert shapes == [(1, 3), (2, 3)]


def test_equal_requests_earn_no_trust():
    joiner, _ = batcher("m = ReduceMax(x) y = Sub(x, m)")
    for _ in range(2 * FIRST_CHECKS):
        assert_as_alone(joiner, requests((1, 3)) * 2)
    assert_as_alone(joiner, requests((1, 3), (1, 3)))


def test_checks_go_on_now_and_then():
    joiner, shapes = batcher("y = Neg(x)")
    for seed in range(2 * CHECK_PERIOD):
        joiner.run(requests((1, 3), (2, 3), seed=seed))
    assert shapes.count((1, 3)) == FIRST_CHECKS + 1


@pytest.mark.parametrize(
    ("ports", "body", "message"),
    [
        ("(float[1,3] x) => (y)", "y = Neg(x)", r"'x' has the shape \[1, 3\]"),
        ("(float[N] x, float s) => (y)", "y = Mul(x, s)", r"'s' has the shape \[\]"),
        ("(float[N,3] x) => (y)", "y = Transpose(x)", r"'y' has the shape \[3, 'N'\]"),
        ("(float[N,3] x) => (y)", "y = Gemm<transB=1>(x, x)", r"'y' has the shape \['N', 'N'\]"),
        ("(float[N,3] x) => (y)", "y, s, z = DynamicQuantizeLinear(x)", "depend on the others"),
        ("(string[N] x) => (y)", "y, n = StringSplit(x)", "depend on the others"),
    ],
)
def test_a_model_with_no_batch_axis_is_refused(ports, body, message):
    with pytest.raises(ingot.ArgumentError, match=message):
        batcher(body, ports)
    assert batcher(body, ports, max_batch=1)[0].max_batch == 1


def test_a_dynamically_quantized_product_is_refused():
    weights = {"w": random(16, 16, dtype=np.int8)}
    text = """g (float[N,16] x) => (y) {
        q, s, z = DynamicQuantizeLinear(x)
        p = MatMulInteger(q, w, z)
        f = Cast<to=1>(p)
        y = Mul(f, s) }"""
    with pytest.raises(ingot.ArgumentError, match="depend on the others"):
        Batcher(build(model(text, weights)), 4)


def test_a_statically_quantized_product_is_joined():
    weights = {"w": random(16, 16, dtype=np.int8), "s": np.float32(0.1), "z": np.uint8(128)}
    text = """g (float[N,16] x) => (y) {
        q = QuantizeLinear(x, s, z)
        a = DequantizeLinear(q, s, z)
        b = DequantizeLinear(w, s)
        y = MatMul(a, b) }"""
    joiner = Batcher(build(model(text, weights)), 4)
    assert "QMatMul" in layer_types(joiner.engine)
    assert_as_alone(joiner, requests((1, 16), (2, 16)))
    assert joiner.max_batch == 4


def test_inputs_that_differ_in_rows_run_alone():
    joiner, shapes = batcher("y = Add(x, b)", "(float[N,3] x, float[M,3] b) => (y)", 8)
    feeds = [{"x": random(2, 3), "b": random(1, 3)}, {"x": random(1, 3), "b": random(2, 3)}]
    assert_as_alone(joiner, feeds)
    assert shapes == [(2, 3), (1, 3)]


def test_a_request_that_fails_the_run_fails_alone():
    joiner, _ = batcher(
        "t = Constant<value_floats=[5.0, 6.0]>() y = Gather(t, x)", "(int64[N] x) => (y)"
    )
    first, bad, last = joiner.run([{"x": np.array([index])} for index in (1, 7, 0)])
    assert (first["y"].tolist(), last["y"].tolist()) == ([6], [5])
    assert isinstance(bad, ingot.Error)
    assert joiner.max_batch == 4
