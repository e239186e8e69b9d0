"""A node of an old opset means what it meant then."""

import numpy as np
import pytest
from onnx import helper
from support import build, check, model, random

import ingot

X = random(2, 4, 3, 5)
NODE = "g (float[N,4,3,5] x) => (float[] y) {{ {} }}"


def check_node(opset, body, expected, weights=None):
    check(model(NODE.format(body), weights, opset=opset), {"x": X}, [expected])


def standardise(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def softmax(x, axis):
    weights = np.exp(x)
    return weights / weights.sum(tuple(range(axis, x.ndim)), keepdims=True)


ENDS = [(0, 0), (0, 0), (1, 0), (0, 2)]
DOUBLED = X.repeat(2, 2).repeat(2, 3)

CASES = [
    (1, "y = Relu<consumed_inputs = [1]>(x)", X.clip(0)),
    (1, "y = Concat(x, x)", np.concatenate([X, X], 1)),
    (1, "y = Reshape<shape = [0, -1]>(x)", X.reshape(2, -1)),
    (1, 'y = Cast<to = "INT32">(x)', X.astype(np.int32)),
    (1, "y = GlobalLpPool<p = 1.0>(x)", abs(X).sum((2, 3), keepdims=True)),
    (1, "y = Pad<paddings = [0, 0, 1, 0, 0, 0, 0, 2]>(x)", np.pad(X, ENDS)),
    (
        2,
        "y = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 1.5>(x)",
        np.pad(X, ENDS, constant_values=1.5),
    ),
    (6, "y = Clip<max = 0.5>(x)", X.clip(None, 0.5)),
    (6, "d = Cast<to = 11>(x) y = Clip<min = -0.5>(d)", X.clip(-0.5).astype(np.float64)),
    (6, "y = Dropout<is_test = 1, ratio = 0.5>(x)", X),
    (7, "z, y = Dropout(x)", np.ones_like(X)),
    (10, "z, y = Dropout<ratio = 0.5>(x)", np.ones_like(X, bool)),
    (9, "y = Slice<starts = [1], ends = [-1], axes = [3]>(x)", X[..., 1:-1]),
    (9, "y, i = TopK<k = 2>(x)", -np.sort(-X)[..., :2]),
    (11, "z, y = Split<axis = 1, split = [1, 3]>(x)", X[:, 1:]),
    (13, "z, y = Split<axis = 1>(x)", X[:, 2:]),
    (11, "t = Unsqueeze<axes = [0, -1]>(x) y = Squeeze<axes = [0]>(t)", X[..., None]),
    (11, "y = ReduceSum<axes = [1], keepdims = 0>(x)", X.sum(1)),
    (17, "y = ReduceMax<axes = [-1]>(x)", X.max(-1, keepdims=True)),
    (17, "y = ReduceMin<keepdims = 0>(x)", X.min()),
    (11, "y = Softmax(x)", softmax(X, 1)),
    (11, "y = Softmax<axis = -1>(x)", softmax(X, 3)),
    (11, "y = LogSoftmax<axis = -2>(x)", np.log(softmax(X, 2))),
    (11, "y = Hardmax<axis = 2>(x)", np.float32(X.max((2, 3), keepdims=True) == X)),
    (17, "n = Constant<value_int = 2>() y = HammingWindow(n)", np.float32([4 / 46, 1])),
    (1, "y = Upsample<height_scale = 2.0, width_scale = 2.0>(x)", DOUBLED),
    (7, "y = Upsample<scales = [1.0, 1.0, 2.0, 2.0]>(x)", DOUBLED),
    (1, "y = Affine<alpha = 2.0, beta = 3.0>(x)", 2 * X + 3),
    (1, "y = Scale<scale = 2.0>(x)", 2 * X),
    (1, "y = ScaledTanh<alpha = 2.0, beta = 3.0>(x)", 2 * np.tanh(3 * X)),
    (1, "y = ParametricSoftplus<alpha = 2.0, beta = 3.0>(x)", 2 * np.log1p(np.exp(3 * X))),
    (
        1,
        "y = ImageScaler<scale = 2.0, bias = [0.0, 1.0, 2.0, 3.0]>(x)",
        2 * X + np.arange(4, dtype=np.float32)[:, None, None],
    ),
    (1, "y = Crop<border = [2, 1, 1, 0]>(x)", X[:, :, 1:, 2:-1]),
    (1, "y = Crop<border = [2, 1, 0, 0], scale = [1, 2]>(x)", X[:, :, 1:2, 2:4]),
    (1, "y = ConstantFill<shape = [2], value = 3.0, dtype = 7>()", np.int64([3, 3])),
    (1, "y = ConstantFill<extra_shape = [2]>(x)", np.zeros((*X.shape, 2), np.float32)),
]


@pytest.mark.parametrize(("opset", "body", "expected"), CASES, ids=[case[1] for case in CASES])
def test_attributes(opset, body, expected):
    check_node(opset, body, expected)


@pytest.mark.parametrize(
    ("axis", "shape", "aligned"),
    [(1, (4,), (4, 1, 1)), (0, (2, 4), (2, 4, 1, 1)), (-2, (3, 5), (3, 5)), (2, (), ())],
)
def test_broadcast_from_an_axis(axis, shape, aligned):
    b = random(*shape)
    body = f"y = Sub<broadcast = 1, axis = {axis}>(x, b)"
    check_node(6, body, X - b.reshape(aligned), {"b": b})


def test_prelu_slopes_run_along_channels():
    slope = random(4)
    check_node(6, "y = PRelu(x, s)", np.where(X > 0, X, X * slope[:, None, None]), {"s": slope})


def test_tile_with_a_count_and_an_axis():
    weights = {"count": np.float32(3), "axis": np.float32(2)}
    check_node(1, "y = Tile(x, count, axis)", np.tile(X, (1, 1, 3, 1)), weights)


def test_scatter():
    expected = X.copy()
    expected[1, 0, 0, 0] = 9
    weights = {"i": np.int64([[[[1]]]]), "u": np.float32([[[[9]]]])}
    check_node(9, "y = Scatter(x, i, u)", expected, weights)


@pytest.mark.parametrize(("opset", "last"), [(9, 0), (11, 1)])
def test_one_hot_of_a_negative_index(opset, last):
    weights = {"i": np.int64([0, -1]), "depth": np.int64(2), "values": np.float32([0, 1])}
    check_node(opset, "y = OneHot(i, depth, values)", np.float32([[1, 0], [0, last]]), weights)


def test_first_resize_rounds_up_only_where_it_shrinks():
    expected = X.repeat(2, 2)[..., [0, 2, 4]]
    check_node(10, "y = Resize(x, s)", expected, {"s": np.float32([1, 1, 2, 0.6])})


@pytest.mark.parametrize(("opset", "op"), [(9, "Upsample"), (10, "Resize")])
def test_linear_resizing_is_asymmetric(opset, op):
    expected = X.repeat(2, 3)
    expected[..., 1:-1:2] = (X[..., :-1] + X[..., 1:]) / 2
    check_node(opset, f'y = {op}<mode = "linear">(x, s)', expected, {"s": np.float32([1, 1, 1, 2])})


def test_resize_with_empty_scales():
    weights = {"none": np.float32([]), "sizes": np.int64(DOUBLED.shape)}
    check_node(11, "y = Resize(x, none, none, sizes)", DOUBLED, weights)


def batch_norm_weights(*shape):
    scale, bias, mean = (random(*shape, seed=seed) for seed in range(3))
    return {"s": scale, "b": bias, "m": mean, "v": abs(mean) + 1}


@pytest.mark.parametrize(
    ("opset", "node", "shape"),
    [
        (6, "y, o1, o2, o3, o4 = BatchNormalization<is_test = 1>", (4,)),
        (7, "y = BatchNormalization<spatial = 0>", (4, 3, 5)),
        (7, "y = BatchNormalization<spatial = 0>", (4,)),
    ],
)
def test_batch_normalization(opset, node, shape):
    weights = batch_norm_weights(*shape)
    s, b, m, v = (w.reshape((*shape, 1, 1)[:3]) for w in weights.values())
    check_node(opset, node + "(x, s, b, m, v)", (X - m) / np.sqrt(v + 1e-5) * s + b, weights)


def test_batch_normalization_trains_if_it_has_more_outputs():
    weights = batch_norm_weights(4)
    expected = standardise(X, (0, 2, 3)) * weights["s"][:, None, None] + weights["b"][:, None, None]
    check_node(9, "y, o1, o2, o3, o4 = BatchNormalization(x, s, b, m, v)", expected, weights)
    saved = NODE.format("o0, o1, o2, y, o4 = BatchNormalization(x, s, b, m, v)")
    with pytest.raises(ingot.UnsupportedError, match="'y' is an output for training"):
        build(model(saved, weights, opset=9))


def test_group_normalization_scales_each_group():
    s, b = random(2), random(2, seed=1)
    expected = (standardise(X.reshape(2, 2, -1), 2) * s[:, None] + b[:, None]).reshape(X.shape)
    check_node(18, "y = GroupNormalization<num_groups = 2>(x, s, b)", expected, {"s": s, "b": b})


@pytest.mark.parametrize(
    ("opset", "old", "new"),
    [
        (16, 'GridSample<mode = "bicubic">(x, grid)', 'GridSample<mode = "cubic">(x, grid)'),
        (16, 'GridSample<mode = "bilinear">(x, grid)', "GridSample(x, grid)"),
        (17, "DFT(grid)", "DFT(grid, , one)"),
        (
            10,
            "RoiAlign(x, box, batch)",
            'RoiAlign<coordinate_transformation_mode = "output_half_pixel">(x, box, batch)',
        ),
    ],
)
def test_same_as_the_newest_spelling(opset, old, new):
    weights = {
        "grid": random(2, 3, 4, 2),
        "one": np.int64(1),
        "box": np.float32([[0.5, 0.5, 3, 2]]),
        "batch": np.int64([1]),
    }
    (expected,) = build(model(NODE.format("y = " + new), weights)).run({"x": X})
    check_node(opset, "y = " + old, expected, weights)


@pytest.mark.parametrize("lengths", [None, [3, 1]])
@pytest.mark.parametrize("reverse", [0, 1])
def test_scan_over_a_batch(lengths, reverse):
    text = f"""g (float[2,4] start, float[2,3,4] x, float k) => (float[] last, float[] sums) {{
        last, sums = Scan({"lengths" if lengths else '""'}, start, x) <num_scan_inputs = 1,
            body = body (float[4] sum, float[4] item) => (float[4] next, float[4] next) {{
                scaled = Mul(item, k)
                next = Add(sum, scaled)
            }}>
    }}"""
    proto = model(text, {"lengths": np.int64(lengths or [])}, opset=8)
    proto.graph.node[0].attribute.append(helper.make_attribute("directions", [reverse]))
    start, x = random(2, 4), random(2, 3, 4)
    last, sums = np.zeros_like(start), np.zeros_like(x)
    for i, length in enumerate(lengths or [3, 3]):
        sums[i, :length] = start[i] + 2 * x[i, :length][:: -1 if reverse else 1].cumsum(0)
        last[i] = sums[i, length - 1]
    check(proto, {"start": start, "x": x, "k": np.float32(2)}, [last, sums])


@pytest.mark.parametrize(
    ("opset", "body", "message"),
    [
        (11, "y = Unsqueeze(x)", "attribute 'axes' is missing"),
        (11, "y = Squeeze<axes = 1>(x)", "attribute 'axes' has the wrong type"),
        (11, "y = Softmax()", "is required"),
        (7, "y = Upsample(x)", "no scales"),
        (1, 'y = Cast<to = "REAL">(x)', "'REAL' is not an element type"),
        (8, "y = Scan(x)", "num_scan_inputs"),
    ],
)
def test_invalid_old_nodes(opset, body, message):
    with pytest.raises(ingot.ModelError, match=message):
        build(model(NODE.format(body), opset=opset))
