"""Tensors of more than 2^31 elements. The largest case needs 11 GB of memory.

Row r of an input is row r % PERIOD of a small array, so the same model on that array gives every
expected row. The period is prime, so that an index which wraps round lands on another row.
"""

import numpy as np
import onnx.parser
import pytest

import ingot

PERIOD, WIDTH = 1009, 256
REPEATS = 2**31 // (PERIOD * WIDTH) + 8
RANDOM = np.random.default_rng(0)
SMALL = RANDOM.integers(0, 100, (PERIOD, WIDTH), np.uint8)
WEIGHTS = {
    "row": RANDOM.integers(0, 100, WIDTH, np.uint8),
    "matrix": RANDOM.integers(-3, 4, (WIDTH, 8)).astype(np.float32),
    "codes": RANDOM.integers(-3, 4, (WIDTH, 8), np.int8),
    "spread": RANDOM.integers(-3, 4, (4, WIDTH)).astype(np.float32),
    "filters": RANDOM.integers(-3, 4, (2, 1, 3, 3)).astype(np.float32),
    "images": np.int64([-1, 1, 16, 16]),
    "squares": np.int64([-1, 16, 16]),
    "zero": np.int64([0]),
    "one": np.int64([1]),
    "four": np.int64([4]),
    "last": np.int64([-1]),
    "far": np.int64([-(2**62)]),
    "picks": np.int64([255, 0, 7]),
}


def engine_of(body, **options):
    text = f'<ir_version: 10, opset_import: ["": 21]> g (uint8[N,{WIDTH}] x) => (y) {{ {body} }}'
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in WEIGHTS.items())
    return ingot.build(model, device="cpu", optimization_level=0, **options)


@pytest.fixture(scope="module")
def large():
    x = np.tile(SMALL, (REPEATS, 1))
    assert x.size > 2**31
    return x


@pytest.mark.parametrize(
    "body",
    [
        "y = Add(x, row)",
        "f = Cast<to=1>(x)  a = Mul(f, f)  b = Sqrt(a)  y = Cast<to=2>(b)",
        "r = Reshape(x, squares)  y = Transpose<perm=[0,2,1]>(r)",
        "y = Slice(x, last, far, one, last)",
        "s = Slice(x, zero, four, one)  y = Concat<axis=1>(s, x)",
        "y = Gather<axis=1>(x, picks)",
        "y = MatMulInteger(x, codes)",
        "f = Cast<to=1>(x)  y = ReduceSum(f, one)",
        "f = Cast<to=1>(x)  y = MatMul(f, matrix)",
        "s = Slice(x, zero, four, one)  f = Cast<to=1>(s)  y = MatMul(f, spread)",
        "r = Reshape(x, images)  f = Cast<to=1>(r)  y = Conv<strides=[5,5]>(f, filters)",
    ],
)
def test_every_row_is_right(large, body):
    (expected,) = engine_of(body, reference=True).run({"x": SMALL})
    (found,) = engine_of(body).run({"x": large})
    assert found.shape == (len(large), *expected.shape[1:])
    assert all(np.array_equal(rows, expected) for rows in np.split(found, REPEATS))


def test_a_transpose_of_the_whole(large):
    (found,) = engine_of("y = Transpose(x)").run({"x": large})
    for column, rows in zip(SMALL.T, found, strict=True):
        assert (rows.reshape(REPEATS, PERIOD) == column).all()


def test_a_reduction_over_all_finds_the_last_element(large):
    x = large.copy()
    x[-1, -1] = 200
    assert engine_of("y = ReduceMax<keepdims=0>(x)").run({"x": x}) == [200]
    assert engine_of("r = Reshape(x, last)  y = ArgMax(r)").run({"x": x}) == [x.size - 1]
