"""Operators that work along axes: reductions, rankings, running totals and normalizations."""

import math

import numpy as np
import pytest
from one_node import gives, is_refused, matches_onnx, model_of, result, schema_types
from support import check, layer_types, model, onnx_reference, random

REDUCTIONS = {
    "ReduceL1": lambda x, axes: np.abs(x).sum(axes),
    "ReduceL2": lambda x, axes: np.sqrt((x * x).sum(axes)),
    "ReduceLogSum": lambda x, axes: np.log(x.sum(axes)),
    "ReduceLogSumExp": lambda x, axes: np.log(np.exp(x).sum(axes)),
    "ReduceMax": np.max,
    "ReduceMean": np.mean,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda x, axes: (x * x).sum(axes),
}
BIG = 2**62 + 1
NAN, INF = math.nan, math.inf


@pytest.mark.parametrize("op", REDUCTIONS)
def test_reductions_in_every_type(op):
    for dtype in schema_types(op):
        x = np.abs(random(2, 3, 4, dtype=dtype))
        for axes in [(0, 2), (-2,)]:
            expected = REDUCTIONS[op](x.astype(np.float64), axes).astype(dtype)
            gives(expected, op, x, axes, keepdims=0)


@pytest.mark.parametrize("op", REDUCTIONS)
def test_reductions_of_long_strided_lines(op):
    x = 1 + random(300, 70, 3, dtype=np.float64) / 50
    gives(REDUCTIONS[op](x, (0, 2)), op, x, [0, 2], keepdims=0)
    gives(REDUCTIONS[op](x, ()), op, x, noop_with_empty_axes=1)


def test_reductions_of_nothing():
    x = np.zeros((2, 0), np.int32)
    for op, value in [("Sum", 0), ("Prod", 1), ("Max", -(2**31)), ("Min", 2**31 - 1)]:
        gives(np.full((2, 1), value, np.int32), f"Reduce{op}", x, [1])
    assert result("ReduceMean", x, [0]).shape == (1, 0)


def test_reductions_are_exact():
    gives(np.array([BIG + 1]), "ReduceSum", [BIG, 1])
    gives(np.array([BIG]), "ReduceMax", [BIG - 1, BIG])
    gives(np.array([-3]), "ReduceMean", [-3, -4])
    gives(np.float16([4096]), "ReduceSum", np.ones(4096, np.float16))


def test_reductions_of_special_values():
    x = np.array([[1, NAN, 2], [-INF, -INF, -INF], [INF, 0, INF], [1000, 1000, -INF]])
    gives(np.array([NAN, -INF, INF, 1000]), "ReduceMax", x, [1], keepdims=0)
    gives(np.array([NAN, -INF, INF, 1000 + math.log(2)]), "ReduceLogSumExp", x, [1], keepdims=0)


def test_rankings_in_every_type():
    for dtype in schema_types("TopK"):
        x = random(2, 300, 3, dtype=np.int8).astype(dtype)  # full of ties
        for op in ("ArgMax", "ArgMin"):
            matches_onnx(op, x, axis=1, select_last_index=int(op == "ArgMin"))
        matches_onnx("TopK", x, [40], axis=1, outputs=2)


@pytest.mark.parametrize("k", [0, 1, 2, 7, 600])
def test_top_k_is_a_stable_sort(k):
    x = np.round(random(600) * 20)
    for largest, keys in [(1, -x), (0, x)]:
        order = np.argsort(keys, kind="stable")[:k]
        check(*model_of("TopK", x, [k], largest=largest, outputs=2), [x[order], order])


@pytest.mark.parametrize("axis", [-2, -1, 0, 1])
def test_top_k_of_an_unknown_rank(axis):
    x = random(4, 6)
    order = np.argsort(-x, axis).take([0, 1], axis)
    text = f"g (float[] x) => (v, i) {{ v, i = TopK <axis = {axis}> (x, k) }}"
    check(model(text, {"k": np.int64([2])}), {"x": x}, [np.take_along_axis(x, order, axis), order])


@pytest.mark.parametrize(
    "node",
    [
        "ArgMax <axis = {axis}> (x)",
        "Softmax <axis = {axis}> (x)",
        "LayerNormalization <axis = {axis}> (x, scale)",
        "ReduceSum(x, axes)",
        "CumSum(x, axis)",
    ],
)
@pytest.mark.parametrize("axis", [-3, -2, -1, 0])
def test_no_tactic_mistakes_an_axis_of_an_unknown_rank(node, axis):
    weights = {"scale": random(5), "axes": np.int64([axis]), "axis": np.int64(axis)}
    text = f"g (float[] x) => (y) {{ y = {node.format(axis=axis)} }}"
    check(model(text, weights), {"x": random(3, 4, 5)})


def test_ranking_extremes():
    gives(np.array([1]), "ArgMax", [BIG - 1, BIG, -BIG])
    gives(np.array([1]), "ArgMax", np.array([1, 2**63], np.uint64))
    gives(np.array([1]), "ArgMin", [0, NAN, -INF, NAN])
    gives(np.array([0]), "ArgMax", [-0.0, 0.0])
    np.testing.assert_array_equal(result("TopK", [0, INF, NAN], [2], outputs=2), [NAN, INF])


def test_running_totals_in_every_type():
    for dtype in schema_types("CumSum"):
        x = random(2, 4, 3, dtype=dtype)
        gives(np.cumsum(x.astype(float), 1).astype(dtype), "CumSum", x, 1)
        gives(np.cumprod(x.astype(float), 1).astype(dtype), "CumProd", x, -2)
    gives(np.array([BIG + 1, 1, 0]), "CumSum", [5, BIG, 1], 0, exclusive=1, reverse=1)


def normalizations(x):
    """Each operator's other inputs and attributes, for an x with 4 channels."""
    vector = [np.abs(random(4, seed=i)).astype(x.dtype) + x.dtype.type(1) for i in range(4)]
    row = random(x.shape[-1], dtype=x.dtype)
    return {
        "BatchNormalization": (vector, {}),
        "InstanceNormalization": (vector[:2], {}),
        "GroupNormalization": (vector[:2], {"num_groups": 2}),
        "LayerNormalization": ([row, row], {"axis": 2}),
        "RMSNormalization": ([row], {"axis": 1}),
        "LpNormalization": ([], {"axis": 1, "p": 1}),
        "MeanVarianceNormalization": ([], {"axes": [0, -1]}),
        "LRN": ([], {"size": 2, "alpha": 0.5}),
        "Softmax": ([], {"axis": 1}),
        "LogSoftmax": ([], {"axis": 0}),
        "Hardmax": ([], {"axis": 2}),
        "LogCumSumExp": ([], {"axis": 1}),
    }


@pytest.mark.parametrize("op", normalizations(random(1)))
def test_normalizations_in_every_type(op):
    for dtype in schema_types(op):
        x = random(4, 4, 3, 5, dtype=dtype)
        others, attributes = normalizations(x)[op]
        single = model_of(op, *(a.astype(np.float32) for a in [x, *others]), **attributes)
        proto, feeds = model_of(op, x, *others, **attributes)
        expected = onnx_reference(*single)[0].astype(dtype)
        check(proto, feeds, [expected], tolerance=1e-5 if dtype == np.float64 else None)
    for empty in (x[:0], x[:, :, :0]):
        assert result(op, empty, *others, **attributes).shape == empty.shape


def test_variance_does_not_cancel():
    x = np.array([[1e9 - 1, 1e9 + 1]])
    gives(np.array([[-1.0, 1.0]]), "LayerNormalization", x, [1.0, 1.0], epsilon=0.0)
    gives(np.array([[0.6, 0.8], [0, 0]]), "LpNormalization", [[3e200, 4e200], [0, 0]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("axis", [0, 1])
def test_log_softmax_keeps_probabilities_near_one(dtype, axis):
    x = (np.eye(21) * 40 - 40).astype(dtype)
    y = result("LogSoftmax", x, axis=axis)
    np.testing.assert_allclose(np.diag(y), -20 * math.exp(-40), rtol=1e-5)


@pytest.mark.parametrize(
    ("ending", "max_axis", "expected"),
    [
        ("y = Div(e, sum)", 1, "Softmax"),
        ("log = Log(sum) y = Sub(s, log)", -2, "LogSoftmax"),
        ("log = Log(sum) y = Sub(s, log)", 2, None),
        ("log = Log(sum) y = Sub(x, log)", 1, None),
        ("log = Log(sum) y = Div(e, log)", 1, None),
        ("y = Div(s, sum)", 1, None),
        ("y = Sub(e, sum)", 1, None),
    ],
)
def test_spelled_out_softmax_is_recognised(ending, max_axis, expected):
    proto = model(
        f"""g (float[N,9,4] x) => (float[N,9,4] y) {{
            top = ReduceMax(x, max_axes) s = Sub(x, top) e = Exp(s) sum = ReduceSum(e, sum_axes)
            {ending}
        }}""",
        {"max_axes": [max_axis], "sum_axes": [1]},
    )
    layers = layer_types(check(proto))
    assert layers == [expected] if expected else "ReduceSum" in layers


def test_axes_that_arrive_at_run_time():
    proto = model(
        "g (float[2,3] x, int64[K] axes) => (float[] y) { y = ReduceSum<keepdims = 0>(x, axes) }"
    )
    x = random(2, 3)
    for axes in [(0,), (1, 0), ()]:
        check(proto, {"x": x, "axes": np.array(axes, np.int64)}, [x.sum(axes or None)])


X = np.zeros((2, 3))


@pytest.mark.parametrize(
    ("message", "op", "inputs", "attributes"),
    [
        ("axis", "ReduceSum", (X, [2]), {}),
        ("axis", "CumSum", (X, -3), {}),
        ("axis", "Softmax", (X,), {"axis": 2}),
        ("no elements to choose", "ArgMax", (X[:0],), {}),
        ("K is 4", "TopK", (X, [4]), {"outputs": 2}),
        ("K is -1", "TopK", (X, [-1]), {"outputs": 2}),
        ("input bias", "InstanceNormalization", (X, X[0], X[:, 0]), {}),
        ("divisor", "GroupNormalization", (X, X[0], X[0]), {"num_groups": 2}),
        ("divisor", "GroupNormalization", (X, X[0], X[0]), {"num_groups": 0}),
        ("broadcast", "LayerNormalization", (X, X[:, 0]), {}),
        ("'p' is 3", "LpNormalization", (X,), {"p": 3}),
        ("'size' is 0", "LRN", (X,), {"size": 0}),
        ("label 1 is 3", "SoftmaxCrossEntropyLoss", (X, [0, 3]), {}),
        ("label 0 is -1", "NegativeLogLikelihoodLoss", (X, [-1, 0]), {"ignore_index": 0}),
        ("none, sum, mean", "NegativeLogLikelihoodLoss", (X, [0, 0]), {"reduction": "max"}),
        ("rows and columns", "Det", (X,), {}),
    ],
)
def test_bad_input_is_refused(message, op, inputs, attributes):
    is_refused(message, op, *inputs, **attributes)


def test_determinants():
    x = random(3, 9, 9, dtype=np.float64)
    x[1, 0, 0] = 0
    x[2, :, 4] = 0
    gives(np.linalg.det(x), "Det", x)
    gives(np.ones(2), "Det", np.zeros((2, 0, 0)))
