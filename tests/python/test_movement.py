"""Operators that reshape, move and select elements, against NumPy."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from support import assert_close, build, check, layer_types, model, node_model, random, refuses

INT64_MAX, INT64_MIN = 2**63 - 1, -(2**63)

# One for each width of element, the packed ones included.
TYPES = [
    ml_dtypes.uint2,
    ml_dtypes.int4,
    np.bool_,
    np.float16,
    np.float32,
    np.int64,
    np.complex128,
    object,
]


def ints(*values):
    return np.array(values, np.int64)


def sample(*shape, dtype=np.float32):
    values = np.random.default_rng(shape).integers(0, 1000, shape)
    if dtype is object:
        return values.astype(str).astype(object)
    return (values % 4 if np.dtype(dtype).itemsize == 1 else values).astype(dtype)


def gives(op, inputs, *expected, **attributes):
    check(*node_model(op, inputs, len(expected), **attributes), list(expected))


@pytest.mark.parametrize("dtype", TYPES)
def test_every_width_of_element_moves(dtype):
    x = sample(3, 5, 7, dtype=dtype)
    picks = ints(4, -1, 0)
    gives("Reshape", [x, ints(0, -1)], x.reshape(3, 35))
    gives("Transpose", [x], x.transpose(2, 0, 1), perm=[2, 0, 1])
    gives("Expand", [x[:, :1], ints(2, 1, 5, 1)], np.broadcast_to(x[:, :1], (2, 3, 5, 7)))
    gives("Tile", [x, ints(2, 1, 3)], np.tile(x, (2, 1, 3)))
    gives("Concat", [x, x[:, :2]], np.concatenate([x, x[:, :2]], 1), axis=1)
    gives("Split", [x], x[..., :4], x[..., 4:], axis=-1, num_outputs=2)
    gives("Slice", [x, ints(1, -1), ints(4, 0), ints(1, 2), ints(1, -2)], x[:, 1:4, -1:0:-2])
    gives("Gather", [x, picks], x[:, picks], axis=1)
    gives("Compress", [x, np.array([True, False, True])], x[..., [0, 2]], axis=2)
    padded = np.full((3, 6, 10), x[0, 0, 0], dtype)
    padded[:, 1:, 2:9] = x
    gives("Pad", [x, ints(0, 1, 2, 0, 0, 1), x[0, 0, :1].reshape(())], padded)
    scattered = x.copy()
    scattered[2, 1] = x[0, 0]
    gives("ScatterND", [x, ints([-1, 1]), x[:1, 0]], scattered)


def test_tensors_with_no_elements():
    x = sample(2, 0, 3)
    gives("Transpose", [x], x.T)
    gives("Reshape", [x, ints(0, 0, -1, 1)], x.reshape(2, 0, 3, 1))
    gives("Concat", [x, sample(2, 4, 3), x], sample(2, 4, 3), axis=1)
    gives("Split", [sample(4), ints(0, 4)], sample(0), sample(4))
    gives("Slice", [x, ints(-1), ints(INT64_MIN), ints(1), ints(-1)], x)
    gives("Tile", [sample(2), ints(0)], sample(0))
    gives("Gather", [x, ints()], x[..., :0], axis=2)
    gives("GatherND", [x, np.zeros((0, 1), np.int64)], x[:0])
    gives("Pad", [x, ints(0, 1, 0, 0, 1, 0)], np.zeros((2, 2, 3), np.float32))
    gives("Trilu", [x], x)
    gives("NonZero", [x], np.zeros((3, 0), np.int64))
    gives("Unique", [x], sample(0), ints(), ints(), ints())
    gives("OneHot", [ints(), np.int64(3), sample(2)], sample(0, 3))


@pytest.mark.parametrize("step", [1, 2, -1])
@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_slice_bounds_that_come_from_shapes(step, signs):
    sliced = model(
        """g (float[N] x, float[A,B] z) => (y, size) {
            shape = Shape(z)
            bounds = Mul(shape, signs)
            start, end = Split<num_outputs=2>(bounds)
            y = Slice(x, start, end, axis, step)
            size = Shape(y)
        }""",
        {"signs": ints(*signs), "axis": ints(0), "step": ints(step)},
    )
    engine = build(sliced)
    for length, *sizes in itertools.product([0, 1, 4], range(6), range(6)):
        x, (start, end) = sample(length), np.multiply(sizes, signs)
        y = x[max(start, -length) : end : step]
        assert_close(engine.run({"x": x, "z": sample(*sizes)}), [y, ints(len(y))])


def test_every_permutation():
    x = sample(2, 17, 1, 33)
    for order in itertools.permutations(range(4)):
        gives("Transpose", [x], x.transpose(order), perm=order)


@pytest.mark.parametrize("step", [1, 2, -1, -3, INT64_MAX, INT64_MIN])
def test_slice_bounds(step):
    x = sample(5)
    engine = build(node_model("Slice", [x, *[ints(0)] * 4])[0])
    bounds = [INT64_MIN, -7, -5, -2, -1, 0, 1, 4, 5, 7, INT64_MAX]
    for start, end in itertools.product(bounds, bounds):
        feeds = node_model("Slice", [x, ints(start), ints(end), ints(0), ints(step)])[1]
        # Unlike NumPy, ONNX moves a start that lies before the axis to its first element.
        assert_close(engine.run(feeds), [x[max(start, -5) : end : step]])


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [
        (1, INT64_MAX, 1),
        (0, -1, 1),
        (-1, 2**31 - 1, 1),
        (2, -2, 2),
        (-3, 4, 1),
        (-1, INT64_MIN, -1),
    ],
)
def test_the_inferred_size_of_a_slice_holds_at_every_length(start, end, step):
    sliced = model(
        "g (float[N] x) => (float[M] y, int64[1] size)"
        "{ y = Slice(x, start, end, axis, step) size = Shape(y) }",
        {"start": ints(start), "end": ints(end), "axis": ints(0), "step": ints(step)},
    )
    engine = build(sliced)
    for length in [6, 0, 1, 2, 3, 9]:
        expected = sample(length)[start:end:step]
        assert_close(engine.run({"x": sample(length)}), [expected, ints(len(expected))])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
@pytest.mark.parametrize("pads", [(1, 2, 2, 1), (9, 0, 7, 11), (-1, 3, 2, -2), (2, -3, 0, 2)])
def test_pad_crops_and_then_pads(mode, pads):
    x = sample(2, 3, 4)
    top, left, bottom, right = (max(-amount, 0) for amount in pads)
    cropped = x[:, top : 3 - bottom, left : 4 - right]
    widths = [(0, 0), *np.maximum(pads, 0).reshape(2, 2).T]
    gives("Pad", [x, ints(*pads), None, ints(1, -1)], np.pad(cropped, widths, mode), mode=mode)


def test_gather_elements_may_index_part_of_the_data():
    x, indices = sample(3, 4, 5), random(2, 6, 3, dtype=np.int32) % 8 - 4
    gives("GatherElements", [x, indices], np.take_along_axis(x[:2, :, :3], indices, 1), axis=1)


@pytest.mark.parametrize(
    ("reduction", "data", "updates", "expected", "dtype"),
    [
        ("add", 2**60, [1, 2], 2**60 + 3, np.int64),
        ("mul", 16, [4, 5], 64, np.uint8),
        ("max", 1, [2**64 - 1, 2], 2**64 - 1, np.uint64),
        ("min", 1, [np.nan, 0], np.nan, np.float32),
        ("mean", -1, [-2, -2], -2, np.int8),
        ("mean", INT64_MAX, [INT64_MAX, INT64_MAX - 1], INT64_MAX - 1, np.int64),
        ("mean", 1e308, [1e308, 1e308], 1e308, np.float64),
        ("mul", 1j, [1j, 2 + 1j], -2 - 1j, np.complex64),
        ("add", False, [True, True], True, np.bool_),
    ],
)
def test_scatter_reductions(reduction, data, updates, expected, dtype):
    inputs = [np.array([data, data], dtype), ints(1, -1), np.array(updates, dtype)]
    gives("ScatterElements", inputs, np.array([data, expected], dtype), reduction=reduction)


def test_unique_orders_every_kind_of_element():
    gives("Unique", [np.array([np.nan, 1, -0.0, np.nan, 0])], np.array([0, 1, np.nan]))
    gives("Unique", [np.array([2**63, 1], np.uint64)], np.array([1, 2**63], np.uint64))
    gives("Unique", [np.array([1 + 2j, 1 + 1j, 1 + 2j])], np.array([1 + 1j, 1 + 2j]))
    words = np.array(["b", "ab", "b", "a"], object)
    gives("Unique", [words], words[[0, 1, 3]], ints(0, 1, 3), ints(0, 1, 0, 2), sorted=0)


def test_range_is_exact_over_all_of_int64():
    inputs = [np.int64(INT64_MIN), np.int64(INT64_MAX), np.int64(2**62)]
    gives("Range", inputs, ints(INT64_MIN, -(2**62), 0, 2**62))


def test_one_hot_ignores_indices_that_no_integer_can_hold():
    indices = np.array([np.nan, 1e30, -1.5], np.float32)
    gives("OneHot", [indices, np.float32(2), ints(0, 1)], ints([0, 0], [0, 0], [0, 1]))


def test_shape_chains_leave_no_layers_behind():
    heads = model(
        """g (float[B,S,12] x) => (float[B,S,3,4] y) {
            shape = Shape(x)
            batch = Gather(shape, zero)
            batches = Unsqueeze(batch, first)
            lengths = Slice(shape, second, third)
            target = Concat<axis=0>(batches, lengths, rest)
            split = Reshape(x, target)
            y = Relu(split)
        }""",
        {"zero": np.int64(0), "first": ints(0), "second": ints(1), "third": ints(2)}
        | {"rest": ints(-1, 4)},
    )
    engine = build(heads)
    assert not {"Shape", "Gather", "Slice", "Concat"} & set(layer_types(engine))
    for x in [sample(2, 5, 12), sample(1, 1, 12), sample(0, 2, 12)]:
        assert_close(engine.run({"x": x}), [x.reshape(*x.shape[:2], 3, 4)])


def test_a_computed_zero_in_a_reshape_still_copies():
    reshaped = model(
        """g (float[4,2] x, float[N] z) => (int64[2] shape) {
            rows = Shape(z)
            target = Concat<axis=0>(rows, rest)
            y = Reshape(x, target)
            shape = Shape(y)
        }""",
        {"rest": ints(-1)},
    )
    engine = build(reshaped)
    assert_close(engine.run({"x": sample(4, 2), "z": sample(2)}), [ints(2, 4)])
    assert_close(engine.run({"x": sample(4, 2), "z": sample(0)}), [ints(4, 2)])


X = sample(2, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Reshape", [X, ints(4, -1)], {}, r"cannot reshape float32\[2,3\] to float32\[4,-1\]"),
        ("Reshape", [X, ints(-1, -1)], {}, "more than one entry of -1"),
        ("Reshape", [X, ints(1, 6, 0)], {}, "copies dimension 2"),
        ("Reshape", [X, ints(2**62, 2**62)], {}, "cannot reshape"),
        ("Squeeze", [X, ints(1)], {}, "axis 1 has size 3"),
        ("Unsqueeze", [X, ints(0, -4)], {}, "listed twice"),
        ("Unsqueeze", [X, ints(*range(11))], {}, "rank 13"),
        ("Transpose", [X], {"perm": [0]}, "perm has 1 entries"),
        ("Expand", [X[:1], ints(-1, 3)], {}, "shape is -1"),
        ("Tile", [X, ints(2**40, 2**40)], {}, "limit"),
        ("Concat", [X, X.T], {"axis": 0}, "dimension off the axis"),
        ("Split", [X, ints(3)], {}, "sum of split"),
        ("Slice", [X, ints(0), ints(1), ints(0), ints(0)], {}, "step of axis 0 is 0"),
        ("Slice", [X, ints(0), ints(1, 1)], {}, "ends has 2 elements"),
        ("Pad", [X, ints(0, 0, 0, 0)], {"mode": "mirror"}, "'mirror', expected one of constant"),
        ("Pad", [X, ints(0, -4, 0, 0)], {}, "padded dimension is -1"),
        ("Pad", [X, ints(0, INT64_MIN, 0, INT64_MAX)], {}, "larger than any tensor"),
        ("Pad", [X, ints(0, -3, 0, 1)], {"mode": "edge"}, "nothing to repeat"),
        ("Gather", [X, ints(2)], {}, "index 2 is out of range"),
        ("Gather", [X, ints(INT64_MIN)], {}, "out of range"),
        ("GatherElements", [X, ints([0] * 4)], {}, "larger than data"),
        ("GatherND", [X, ints(0, 0, 0)], {}, "3 coordinates"),
        ("ScatterND", [X, ints([0, -4]), sample(1)], {}, "index -4 is out of range"),
        ("ScatterND", [X, ints([0]), sample(1, 2)], {}, "dimension of updates"),
        ("TensorScatter", [X, X[:, :2], ints(0, 2)], {"axis": 1}, "write index 2"),
        ("Compress", [X, np.ones(3, bool)], {"axis": 0}, "selects position 2"),
        ("ReverseSequence", [X, ints(1, 1, 3)], {}, "length 3"),
        ("DepthToSpace", [sample(1, 6, 1, 1)], {"blocksize": 2}, "multiple of 4"),
        ("SpaceToDepth", [sample(1, 1, 2, 2)], {"blocksize": 0}, "blocksize is 0"),
        ("Range", [np.int64(0)] * 3, {}, "delta is 0"),
        ("Range", [np.float32(0), np.float32(np.inf), np.float32(1)], {}, "too many"),
        ("ConstantOfShape", [ints(-2)], {}, "shape is -2"),
        ("EyeLike", [X], {"dtype": 99}, "dtype is 99"),
    ],
)
def test_refused(op, inputs, attributes, message):
    refuses(*node_model(op, inputs, **attributes), message)
