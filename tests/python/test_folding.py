"""Rewrites that remove work: constants, shapes, dead and repeated nodes, no-ops and movement."""

import numpy as np
import pytest
from rewriting import agrees_on, graph, rewritten
from support import build, check, layer_types, random, random_feeds, refuses


def test_constants_fold_and_dead_nodes_go():
    proto = graph(
        """g (float[2,3] x) => (float[2,3] y, float[3] c) {
            unused = Softmax(x)
            s = Softmax(w)
            c = CumSum(s, axis)
            y = Add(x, c)
        }""",
        w=(3,),
        axis=np.int64(0),
    )
    assert rewritten(proto) == ["Elementwise"]


def test_a_large_expansion_is_left_for_the_run():
    text = "g () => (float[?,?] y) { y = Expand(w, shape) }"
    assert rewritten(graph(text, w=(512,), shape=np.array([512, 512]))) == ["Expand"]
    assert rewritten(graph(text, w=(512,), shape=np.array([2, 512]))) == []


def test_large_weights_are_not_widened():
    text = "g () => (float[?] y) { y = Cast<to=1>(w) }"
    assert rewritten(graph(text, w=random(1 << 17, dtype=np.float16))) == ["Cast"]
    assert rewritten(graph(text, w=random(100, dtype=np.float16))) == []


def test_dequantization_is_not_folded():
    proto = graph(
        "g () => (float[4] y) { y = DequantizeLinear(w, s) }",
        w=random(4, dtype=np.int8),
        s=np.float32(0.5),
    )
    assert rewritten(proto) == ["DequantizeLinear"]


def test_random_nodes_are_neither_folded_nor_merged():
    engine = build(
        graph("""g () => (float[64] a, float[64] b) {
            a = RandomUniform<shape=[64]>()
            b = RandomUniform<shape=[64]>()
        }""")
    )
    assert layer_types(engine) == ["RandomUniform", "RandomUniform"]


def test_a_fold_that_fails_fails_in_the_run():
    proto = graph("g () => (int64[1] y) { y = Div(a, b) }", a=np.array([1]), b=np.array([0]))
    refuses(proto, {}, "zero")


def test_shape_chains_become_expressions():
    proto = graph("""g (float[N,4,L] x) => (float[?,?] y, int64[1] size)
        <int64[1] first = {0}, int64[1] last = {2}, int64[1] four = {4}> {
        r = Relu(x)
        s = Shape(r)
        n = Gather(s, first)
        l = Gather(s, last)
        size = Mul(l, four)
        target = Concat<axis=0>(n, size)
        e = Exp(r)
        y = Reshape(e, target)
    }""")
    feeds = [random_feeds(proto, N=n, L=length) for n, length in [(1, 1), (2, 5), (0, 3)]]
    assert agrees_on(proto, *feeds) == ["Elementwise"]


def test_repeated_nodes_merge_only_if_all_is_equal():
    proto = graph("""g (float[3,4] x) => (float[?,?] a, float[?,?] b, float[?,?] c, float[?,?] d)
        <int64[1] one = {1}, int64[1] same = {1}, int64[1] other = {0}> {
        a = ReduceSum(x, one)
        b = ReduceSum(x, same)
        c = ReduceSum(x, other)
        d = ReduceSum<keepdims=0>(x, one)
    }""")
    assert rewritten(proto) == ["ReduceSum"] * 3


CONSTANTS = """<float one = {1}, float zero = {0}, float[1,1,1,1,1] deep = {1},
    int64[1] start = {0},
    int64[1] end = {99}, int64[1] back = {-1}, int64[1] before = {-99}, int64[1] axis = {2},
    int64[4] same = {1, 1, 4, 5}, int64[8] none = {0, 0, 0, 0, 0, 0, 0, 0},
    int64[8] shift = {0, 0, 1, 0, 0, 0, -1, 0}, float[4] ones = {1, 1, 1, 1},
    float[4] nearly = {1, 1, 1.2, 1}>"""


def around(expression):
    return graph(f"g (float[N,2,4,5] x) => (float y) {CONSTANTS} {{ y = {expression} }}")


@pytest.mark.parametrize(
    "expression",
    [
        "Identity(x)",
        "Dropout(x)",
        "Cast<to=1>(x)",
        "CastLike(x, one)",
        "Expand(x, same)",
        "Slice(x, start, end, axis)",
        "Resize(x, , ones)",
        "Pad(x, none)",
        "Concat<axis=1>(x)",
        "Sum(x)",
        "Mul(one, x)",
        "Div(x, one)",
        "Pow(x, one)",
        "Transpose<perm=[0,1,2,3]>(x)",
    ],
)
def test_no_ops_vanish(expression):
    assert rewritten(around(expression)) == []


@pytest.mark.parametrize(
    "expression",
    [
        "Slice(x, back, before, axis, back)",
        'Resize<mode="linear">(x, , nearly)',
        "Pad(x, shift)",
        "Div(one, x)",
        "Mul(x, deep)",
        "Add(x, zero)",
        "CastLike(x, start)",
    ],
)
def test_near_no_ops_stay(expression):
    assert len(rewritten(around(expression))) == 1


def test_reshapes_merge():
    proto = graph("""g (float[N,6,L] x) => (float[?,?,?,?] y)
        <int64[1] axis = {1}, int64[4] target = {0, 2, 3, -1}> {
        a = Unsqueeze(x, axis)
        b = Flatten(a)
        y = Reshape(b, target)
    }""")
    assert layer_types(check(proto)).count("Flatten") == 0


@pytest.mark.parametrize(
    ("body", "first", "second"),
    [
        ("a = Reshape(x, first)  y = Reshape(a, second)", [0, 3, 2, 4], [0, 3, 8]),
        ("a = Reshape(x, first)  y = Reshape(a, second)", [0, 3, 2, 4], [-1, 8]),
        ("a = Flatten(x)  b = Reshape(a, first)  y = Reshape(b, second)", [0, 24], [6, -1]),
        (
            "a = Reshape(x, first)  t = Transpose <perm = [1, 0, 2]> (a)  y = Reshape(t, second)",
            [0, 3, 8],
            [0, 0, 2, 4],
        ),
    ],
)
def test_a_length_that_a_reshape_fixes_is_still_checked(body, first, second):
    text = f"g (float[N,L,8] x) => (float[] y) {{ {body} }}"
    proto = graph(text, first=np.int64(first), second=np.int64(second))
    check(proto, {"x": random(2, 3, 8)})
    refuses(proto, {"x": random(2, 6, 8)}, "cannot reshape")


@pytest.mark.parametrize(
    ("shape", "second", "left"),
    [("2,3,4", "2,0,1", []), ("2,3,4", "0,2,1", ["Transpose"]), ("2,1,1", "0,2,1", [])],
)
def test_transposes_merge(shape, second, left):
    proto = graph(f"""g (float[{shape}] x) => (float[?,?,?] y) {{
        t = Transpose<perm=[1,2,0]>(x)
        y = Transpose<perm=[{second}]>(t)
    }}""")
    assert rewritten(proto) == left


@pytest.mark.parametrize(
    ("target", "perm", "count"),
    [
        ([2, 6, 20], "0,2,1", 0),
        ([2, 2, 3, 4, 5], "0,1,3,4,2", 1),
        ([2, 24, 5], "2,0,1", 1),
        ([2, 4, 30], "0,2,1", 2),
    ],
)
def test_transposes_merge_across_a_reshape(target, perm, count):
    proto = graph(
        f"""g (float[2,4,5,6] x) => (float y) {{
            t = Transpose<perm=[0,3,1,2]>(x)
            r = Reshape(t, target)
            y = Transpose<perm=[{perm}]>(r)
        }}""",
        target=np.array(target),
    )
    assert rewritten(proto) == ["Transpose"] * count


@pytest.mark.parametrize(("axis", "is_alone"), [(2, True), (1, False)])
def test_old_softmax_loses_its_reshapes(axis, is_alone):
    text = f"g (float[N,3,L] x) => (float[N,3,L] y) {{ y = Softmax<axis={axis}>(x) }}"
    proto = graph(text, opset=11)
    assert rewritten(proto) == ["Softmax"]
    assert (len(build(proto).layers) == 1) == is_alone


BRANCHES = """y = If(c) <
    then_branch = a () => (float t) { s = Softmax(w)  t = Add(x, s) },
    else_branch = b () => (float e) { e = Softmax(x) }>"""


@pytest.mark.parametrize(("size", "left"), [(4, "Elementwise"), (5, "Softmax")])
def test_a_known_branch_is_inlined(size, left):
    proto = graph(
        f"""g (float[N,4] x) => (float[N,4] y) {{
            width = Shape<start=1>(x)
            c = Equal(width, size)
            {BRANCHES}
        }}""",
        w=(4,),
        size=np.array([size]),
    )
    assert rewritten(proto) == [left]


def test_bodies_are_optimised_with_the_constants_they_capture(caplog):
    proto = graph(f"g (float[N,4] x, bool c) => (float[N,4] y) {{ {BRANCHES} }}", w=(4,))
    feeds = [{"x": random(2, 4), "c": np.array(c)} for c in (True, False)]
    with caplog.at_level("DEBUG", "ingot"):
        assert agrees_on(proto, *feeds).count("If") == 1
    assert "rule constant" in caplog.text
    assert "rule elementwise-chain" in caplog.text


def test_a_branch_that_cannot_run_is_left_alone():
    proto = graph("""g (float[2,3] x, bool c) => (float y)
        <int64[1] five = {5}, int64[1] zero = {0}> {
        y = If(c) <
            then_branch = a () => (float t) { t = Relu(x) },
            else_branch = b () => (float e) {
                q = Div(five, zero)
                r = Reshape(x, five)
                s = Transpose<perm=[7]>(r)
                e = Tile(s, q)
            }>
    }""")
    assert "If" in rewritten(proto, {"x": random(2, 3), "c": np.array(True)})


def test_a_loop_body_is_fused_and_follows_its_changing_shape():
    proto = graph(
        """g (float[1,4] x, int64 n) => (float[?,4] y) {
            y = Loop(n, , x) <body = b (int64 i, bool c, float[?,4] v) => (bool d, float[?,4] u) {
                d = Identity(c)
                m = MatMul(v, w)
                a = Add(m, x)
                t = Tanh(a)
                u = Concat<axis=0>(v, t)
            }>
        }""",
        w=(4, 4),
    )
    assert "Loop" in agrees_on(proto, *({"x": random(1, 4), "n": np.array(n)} for n in (0, 1, 3)))


def test_a_layer_recovers_a_lost_rank():
    proto = graph(
        """g (float[1,2,5] x, bool c) => (float y) {
            v = If(c) <then_branch = a () => (float t) { t = Identity(x) },
                       else_branch = b () => (float e) { e = Flatten(x) }>
            z = Conv(v, w)
            y = Relu(z)
        }""",
        w=(3, 2, 2),
    )
    left = rewritten(proto, {"x": random(1, 2, 5), "c": np.array(True)})
    assert left[-3:] == ["Transpose", "Conv", "Transpose"]


@pytest.mark.parametrize(
    ("length", "split", "position", "is_split"),
    [
        (7, "<axis=1>(x, three)", "last", True),
        ("L", "<axis=-1>(x, sizes)", "last", True),
        (7, "<axis=1, keepdims=0>(x)", "three", True),
        (7, "<axis=1>(x)", "last", True),
        ("L", "<axis=1>(x, three)", "last", False),
        (7, "<axis=1>(x, three)", "given", False),
    ],
)
def test_a_sequence_that_is_only_taken_apart_is_a_split(length, split, position, is_split):
    proto = graph(f"""g (float[2,{length}] x, int64 given) => (float y, float z)
        <int64 first = {{0}}, int64 last = {{-1}}, int64 three = {{3}},
         int64[2] sizes = {{2, 5}}> {{
        parts = SplitToSequence{split}
        y = SequenceAt(parts, first)
        z = SequenceAt(parts, {position})
    }}""")
    left = rewritten(proto, {"x": random(2, 7), "given": np.array(1)})
    assert (left == ["Split"]) == is_split


def test_a_position_past_the_parts_is_still_refused():
    proto = graph("""g (float[2] x) => (float y) <int64 two = {2}> {
        parts = SplitToSequence(x)
        y = SequenceAt(parts, two)
    }""")
    refuses(proto, None, "position")


@pytest.mark.parametrize("shape", [(0, 2, 0, 3, 1), (0, 0, 4, 0, 2), (2, 1, 0, 3, 1), (0,) * 5])
def test_a_copied_empty_axis_cancels_only_itself(shape):
    proto = graph("""g (float[A,B,C,D,E] x) => (float y) <int64[5] to = {0, 0, -1, 0, 0}> {
        y = Reshape(x, to)
    }""")
    check(proto, {"x": random(*shape)}, [random(*shape)])
