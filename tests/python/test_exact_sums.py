"""Models that count on exact arithmetic get it, whichever shortcuts would be faster."""

import numpy as np
import pytest
from support import check, model, random

ONE_HOT = np.eye(512, dtype=np.float32)[::2]


def holed_mask():
    mask = np.ones((1, 32, 32, 32), np.float32)
    mask[:, :, 5:20, 6:19] = 0
    return mask


@pytest.mark.parametrize(
    ("weight", "tail"),
    [
        (1, "y = Identity(s)"),
        (1 / 288, "z = Constant<value_float = 0.0>() y = Greater(s, z)"),
        (1 / 288, "y = Cast<to = 9>(s)"),
    ],
)
def test_a_hole_in_a_mask_sums_to_zero(weight, tail):
    text = f"g (float[1,32,32,32] x) => (y) {{ s = Conv<pads = [1,1,1,1]>(x, w) {tail} }}"
    weights = {"w": np.full((32, 32, 3, 3), weight, np.float32)}
    check(model(text, weights), {"x": holed_mask()}, tolerance=0)


def test_a_hole_has_no_direction():
    text = """g (float[1,32,32,32] x) => (y) {
        s = Conv<pads = [1,1,1,1]>(x, w)
        y = LpNormalization<axis = 1>(s)
    }"""
    check(model(text, {"w": random(32, 32, 3, 3)}), {"x": holed_mask()})


@pytest.mark.parametrize(
    ("denominator", "tail"), [(1, "Identity"), (10, "Floor"), (10, "Cast<to = 7>")]
)
def test_one_hot_rows_look_up_a_table(denominator, tail):
    table = np.random.default_rng(0).integers(0, 30000, (512, 512)) / denominator
    text = f"g (float[256,512] x) => (y) {{ s = MatMul(x, w) y = {tail}(s) }}"
    check(model(text, {"w": np.float32(table)}), {"x": ONE_HOT}, tolerance=0)


def test_a_masked_feature_may_be_huge():
    x, w = random(256, 512), random(512, 512)
    x[:, 7] = 1e9
    w[7, :256] = 0
    text = """g (float[256,512] x) => (y) {
        s = MatMul(x, w)
        y, rest = Split<axis = 1, num_outputs = 2>(s)
    }"""
    check(model(text, {"w": w}), {"x": x}, [x @ w[:, :256]])


def test_a_divisor_stays_out_of_the_weights_before_a_comparison():
    text = "g (float[1,1,9,9] x) => (y) { s = Conv(x, w) d = Div(s, n) y = Floor(d) }"
    weights = {"w": np.ones((1, 1, 7, 7), np.float32), "n": np.float32(49)}
    ones = np.ones((1, 1, 9, 9), np.float32)
    check(model(text, weights), {"x": ones}, [ones[..., :3, :3]])


@pytest.mark.parametrize("count", [41, 47, 97])
@pytest.mark.parametrize("channels", [1, 8])
@pytest.mark.parametrize("op", ["GlobalAveragePool", "AveragePool<kernel_shape = [{}]>"])
def test_the_mean_of_ones_is_one(op, channels, count):
    text = f"g (float[1,{channels},{count}] x) => (y) {{ y = {op.format(count)}(x) }}"
    ones = np.ones((1, channels, count), np.float32)
    check(model(text), {"x": ones}, [ones[..., :1]], tolerance=0)


def test_long_sums_of_like_terms_do_not_drift():
    keys = 4000
    proto = model(
        """g (float[1,32,16] q, float[1,16,K] k, float[1,K,16] v) => (float[1,32,16] y) {
            s = MatMul(q, k)  a = Softmax(s)  y = MatMul(a, v) }"""
    )
    v = np.full((1, keys, 16), 0.1, np.float32)
    feeds = {"q": np.zeros((1, 32, 16), np.float32), "k": v.transpose(0, 2, 1), "v": v}
    check(proto, feeds, [v[:, :32]], tolerance=3e-6)
    product = model("g (float[8,K] a, float[K,16] b) => (float[8,16] y) { y = MatMul(a, b) }")
    feeds = {"a": np.ones((8, keys), np.float32), "b": v[0]}
    check(product, feeds, [keys * v[0, :8]], tolerance=1e-5)
