"""One layout through a network: Transposes are left only at its edges."""

import numpy as np
import pytest
from rewriting import graph, rewritten
from support import random_feeds

CONSTANTS = """<int64[1] channel = {1}, int64[2] space = {2, -1}, int64[2] starts = {0, 1},
    int64[2] ends = {9, 7}, int64[2] steps = {2, 1}, int64[8] pads = {0, 0, 1, 2, 0, 0, 0, 1},
    float[4] scales = {1, 1, 2, 1.5}, int64[2] sizes = {3, 9}, float step = {0.1},
    int64[8] order = {1, 0, 3, 2, 5, 4, 7, 6}, int64[4] column = {0, 8, 1, 1}>"""


@pytest.mark.parametrize(
    "middle",
    [
        "m = MaxPool<kernel_shape=[2,3]>(a)",
        "m = AveragePool<kernel_shape=[2,3], strides=[2,1]>(a)",
        "m = InstanceNormalization(a, vector, vector)",
        "m = GroupNormalization<num_groups=2>(a, vector, vector)",
        "m = Mul(a, plane)",
        "m = PRelu(a, slopes)",
        "l, r = Split<axis=1, num_outputs=2>(a)  m = Concat<axis=1>(r, l)",
        "m = Concat<axis=-1>(a, a)",
        "m = Slice(a, starts, ends, space, steps)",
        "m = Slice(a, narrow_starts, narrow_ends)",
        "s = Concat<axis=1>(a, a)  e = Slice(s, channel, nine, channel)  m = Neg(e)",
        'm = Pad<mode="reflect">(a, pads)',
        'm = Resize<mode="linear">(a, , scales)',
        "m = Resize<axes=[2,3]>(a, , , sizes)",
        "m = Softmax<axis=1>(a)",
        "m = Gather<axis=1>(a, order)",
        "s = ReduceMax(a, channel)  m = Mul(a, s)",
        "s = GlobalMaxPool(a)  m = Sub(a, s)",
        "q = QuantizeLinear(a, step)  m = DequantizeLinear(q, step)",
        "p = GlobalAveragePool(a)  c = Conv(p, v)  s = Sigmoid(c)  m = Mul(s, a)",
        """p = ReduceMean<keepdims=0>(a, space)  c = MatMul(p, square)  r = Reshape(c, column)
           s = Sigmoid(r)  m = Mul(a, s)""",
    ],
)
def test_operators_follow_the_layout(middle):
    proto = graph(
        f"""g (float[N,3,6,7] x) => (float y) {CONSTANTS} {{
            a = Conv(x, w)
            {middle}
            y = Conv(m, v)
        }}""",
        w=(8, 3, 3, 3),
        v=(8, 8, 1, 1),
        vector=(8,),
        plane=(4, 5),
        slopes=(8, 1, 1),
        square=(8, 8),
        nine=np.array([9]),
        narrow_starts=np.array([0, 0, 1], np.int32),
        narrow_ends=np.array([9, 9, 3], np.int32),
    )
    left = rewritten(proto)
    assert left[0] == "Transpose"
    assert "Transpose" not in left[1:-1]


@pytest.mark.parametrize("spatial", [1, 2, 3])
def test_every_number_of_spatial_axes(spatial):
    proto = graph(
        f"""g (float[N,3,{",".join("DHW"[:spatial])}] x) => (float y) {{
            a = Conv(x, w)
            r = Relu(a)
            t = ConvTranspose(r, w)
            y = Add(t, x)
        }}""",
        w=(4, 3, *[2] * spatial),
    )
    assert rewritten(proto) == ["Transpose", "Conv", "ConvTranspose", "Transpose"]


@pytest.mark.parametrize(
    ("op", "channels"),
    [
        ("DepthToSpace<blocksize=2>", 2),
        ('DepthToSpace<blocksize=2, mode="CRD">', 2),
        ("SpaceToDepth<blocksize=2>", 32),
    ],
)
def test_blocks_move_in_one_transpose(op, channels):
    text = f"g (float[N,3,4,6] x) => (float y) {{ a = Conv(x, w)  m = {op}(a)  y = Conv(m, v) }}"
    left = rewritten(graph(text, w=(8, 3, 1, 1), v=(5, channels, 1, 1)))
    assert left == ["Transpose", "Conv", "Transpose", "Conv", "Transpose"]


def test_a_channel_shuffle_keeps_the_layout():
    proto = graph(
        """g (float[N,3,4,5] x) => (float y)
            <int64[5] groups = {0, 2, 3, 4, 5}, int64[4] back = {0, 6, 4, 5}> {
            a = Conv(x, w)
            g = Reshape(a, groups)
            t = Transpose<perm=[0,2,1,3,4]>(g)
            s = Reshape(t, back)
            l, r = Split<axis=1, num_outputs=2>(s)
            c = Conv(r, v)
            y = Concat<axis=1>(l, c)
        }""",
        w=(6, 3, 1, 1),
        v=(3, 3, 1, 1),
    )
    assert rewritten(proto).count("Transpose") == 3


def test_a_channels_last_model_needs_no_transpose():
    proto = graph(
        """g (float[N,6,7,3] x) => (float y) <int64[8] pads = {0, 1, 1, 0, 0, 1, 1, 0}> {
            p = Pad(x, pads)
            t = Transpose<perm=[0,3,1,2]>(p)
            c = Conv(t, w)
            u = Transpose<perm=[0,2,3,1]>(c)
            r = Relu(u)
            v = Transpose<perm=[0,3,1,2]>(r)
            m = MaxPool<kernel_shape=[2,2]>(v)
            y = Transpose<perm=[0,2,3,1]>(m)
        }""",
        w=(4, 3, 3, 3),
    )
    assert rewritten(proto) == ["Conv", "MaxPool"]


@pytest.mark.parametrize(
    ("tail", "left"),
    [
        ("r = Reshape(a, patches)  y = Transpose<perm=[0,2,1]>(r)", []),
        ("r = Reshape(a, head)  t = Transpose<perm=[0,1,3,4,2]>(r)  y = Sigmoid(t)", ["Transpose"]),
        ("p = GlobalAveragePool(a)  y = Flatten(p)", ["ReduceMean"]),
        ("y = ArgMax<axis=1, keepdims=0>(a)", ["ArgMax"]),
        ("y = ReduceSum<keepdims=0>(a, rows)", ["ReduceSum", "Transpose"]),
        ("y = Flatten(a)", ["Transpose"]),
    ],
)
def test_the_ends_of_networks(tail, left):
    proto = graph(
        f"g (float[N,3,4,5] x) => (float y) {{ a = Conv(x, w)  {tail} }}",
        w=(6, 3, 1, 1),
        patches=np.array([0, 6, -1]),
        head=np.array([-1, 2, 3, 4, 5]),
        rows=np.array([2]),
    )
    assert rewritten(proto) == ["Transpose", "Conv", *left]


def test_indices_and_other_types_keep_the_model_layout():
    proto = graph("""g (float[1,2,4,4] x, double[1,2,4,4] d) => (float y, int64 i, double e) {
        y, i = MaxPool<kernel_shape=[2,2]>(x)
        e = MaxPool<kernel_shape=[2,2]>(d)
    }""")
    assert rewritten(proto) == ["MaxPool", "MaxPool"]


def test_an_operator_follows_one_layout_and_stays_there(caplog):
    proto = graph(
        """g (float[1,4,1,1] x, float[1,1,1,1] z) => (float y) {
            c = Conv(x, w)
            y = Concat<axis=3>(c, z)
        }""",
        w=(1, 4, 1, 1),
    )
    with caplog.at_level("DEBUG", "ingot"):
        assert rewritten(proto) == ["Conv", "Concat"]
    assert caplog.text.count("follow-concat") == 1


def test_reading_a_shape_that_depends_on_data_needs_no_transpose():
    proto = graph(
        """g (float[4,3,2,2] x, bool[4] keep) => (int64[4] shape, float y) {
            kept = Compress<axis=0>(x, keep)
            c = Conv(kept, w)
            shape = Shape(c)
            y = GlobalMaxPool(c)
        }""",
        w=(5, 3, 1, 1),
    )
    feeds = random_feeds(proto) | {"keep": np.array([True, False, True, True])}
    assert rewritten(proto, feeds).count("Transpose") == 1
