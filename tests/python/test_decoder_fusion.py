"""Caches, shared heads, rotary embedding and other layouts around fused attention."""

import numpy as np
import pytest
from rewriting import agrees_on, graph, rewritten
from support import check, random, random_feeds

ATTEND = "kt = Transpose<perm=[0,1,3,2]>(k)  s = MatMul(q, kt)  a = Softmax(s)  o = MatMul(a, v)"
JOIN = "u = Transpose<perm=[0,2,1,3]>(o)  y = Reshape(u, joined)"


def cached(keys=("2", "1,1,3,1,1"), values=("2", "1,1,3,1,1")):
    """Each argument holds the axis that is inserted into a cache, and what it is expanded by."""
    halves = "".join(
        f"""n{n} = Concat<axis=2>(p{n}, {n}0)
            {n}_axis = Constant<value = int64[1] {{{axis}}}>()  {n}1 = Unsqueeze(n{n}, {n}_axis)
            {n}_shape = Constant<value = int64[5] {{{shape}}}>()  {n}2 = Expand({n}1, {n}_shape)
            {n} = Reshape({n}2, heads)
        """
        for n, (axis, shape) in {"k": keys, "v": values}.items()
    )
    return graph(f"""g (float[B,6,L,4] q, float[B,2,L,4] k0, float[B,2,L,4] v0, float[B,2,P,4] pk,
                        float[B,2,P,4] pv) => (float y, float nk, float nv)
        <int64[4] heads = {{0, 6, -1, 4}}, int64[3] joined = {{0, 0, 24}}>
        {{ {halves}  {ATTEND}  {JOIN} }}""")


def test_a_cache_with_shared_heads_is_read_where_it_lies():
    proto = cached()
    steps = [random_feeds(proto, B=2, L=length, P=past) for length, past in [(5, 0), (1, 5)]]
    assert agrees_on(proto, *steps) == ["Concat", "Concat", "Attention"]


@pytest.mark.parametrize("side", ["keys", "values"])
def test_heads_that_are_tiled_are_not_shared(side):
    assert rewritten(cached(**{side: ("1", "1,3,1,1,1")})).count("Expand") == 2


def test_the_onnx_operator_shares_heads_without_copying_them():
    proto = graph(
        """g (float[B,4,L,2] q, float[B,2,S,2] k, float[B,2,S,2] v) => (float y) {
            o = Attention(q, k, v)
            y = Transpose<perm=[0,2,1,3]>(o)
        }""",
        opset=23,
    )
    assert rewritten(proto, B=2, L=4, S=5) == ["Attention"]


@pytest.mark.parametrize("past", [0, 3])
@pytest.mark.parametrize("length", [1, 4])
@pytest.mark.parametrize("causal", [0, 1])
def test_multi_head_attention_keeps_its_cache_outside_the_fused_one(causal, length, past):
    proto = graph(
        f"""g (float[B,L,8] q, float[B,L,8] k, float[B,L,4] v, int32[B] ends, float[B,2,P,4] pk,
               float[B,2,P,2] pv) => (float y, float nk, float nv) {{
            y, nk, nv = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional={causal}>(
                q, k, v, bias, ends, "", pk, pv)
        }}""",
        bias=(20,),
    )
    feeds = random_feeds(proto, B=2, L=length, P=past) | {"ends": np.int32([past + length, 1])}
    assert "Attention" in rewritten(proto, feeds)


def test_a_lone_query_of_multi_head_attention_sees_every_key():
    proto = graph("""g (float[B,L,8] q, float[B,2,S,4] k, float[B,2,S,4] v) => (float y) {
        y = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(q, k, v)
    }""")
    feeds = [random_feeds(proto, B=2, L=length, S=4) for length in (4, 1)]
    assert "Attention" in agrees_on(proto, *feeds)


def test_group_query_attention_has_a_tactic_for_a_prompt_with_an_empty_cache():
    proto = graph("""g (float[1,L,16] x, float[1,1,P,4] pk, float[1,1,P,4] pv, int32[1] last,
                        int32 total) => (float y, float nk, float nv) {
        y, nk, nv = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(
            x, "", "", pk, pv, last, total)
    }""")
    feeds = random_feeds(proto, L=5, P=0) | {"last": np.int32([4]), "total": np.array(5, np.int32)}
    assert check(proto, feeds, optimization_level=3).layers[-1].tactic == "group_query_attention"


def test_the_sequence_may_come_before_the_batch():
    split = "  ".join(
        f"{n}1 = Reshape({n}0, heads)  {n} = Transpose<perm=[1,2,0,3]>({n}1)" for n in "qkv"
    )
    proto = graph(f"""g (float[L,B,8] q0, float[S,B,8] k0, float[S,B,8] v0) => (float y)
        <int64[4] heads = {{0, 0, 2, 4}}, int64[3] joined = {{0, 0, 8}}> {{
        {split}  {ATTEND}  u = Transpose<perm=[2,0,1,3]>(o)  y = Reshape(u, joined)
    }}""")
    assert rewritten(proto, L=5, S=4, B=2) == ["Attention"]


@pytest.mark.parametrize(("split", "fuses"), [("-1,4,2,3,3", True), ("-1,4,3,2,3", False)])
def test_a_mask_for_each_window(split, fuses):
    masked = "s1 = Reshape(s, split)  s2 = Add(s1, mask)  s3 = Reshape(s2, whole)  a = Softmax(s3)"
    proto = graph(
        f"""g (float[B,4,2,3,5] x) => (float o) <int64[4] windows = {{-1, 2, 3, 5}},
            int64[5] split = {{{split}}}, int64[4] whole = {{-1, 2, 3, 3}}> {{
            q = Reshape(x, windows)  k = Neg(q)  v = Abs(q)
            {ATTEND.replace("a = Softmax(s)", masked)}
        }}""",
        mask=(1, 4, 1, int(split.split(",")[3]), 3),
    )
    assert ("Attention" in rewritten(proto, B=2)) == fuses


# ---- Rotary embedding ----

SLICES = "low = Slice(x, zero, half, last)  high = Slice(x, half, end, last)"
TURN = "minus = Neg(high)  turned = Concat<axis=-1>(minus, low)"
COMPUTED = "twice = Concat<axis=-1>(angles, angles)  c = Cos(twice)  s = Sin(twice)"
LOOKED_UP = "c = Gather(cos_table, ids)  s = Gather(sin_table, ids)"


def rotation(halves=SLICES, turn=TURN, tables=COMPUTED, heads_inside=False):
    perm, heads_axis = ("0,1,2,3", 2) if heads_inside else ("0,2,1,3", 1)
    return graph(
        f"""g (float[B,L,3,8] rows, float[1,L,4] angles, int64[B,L] ids, float[1,L,8] any)
            => (float y) <int64[1] zero = {{0}}, int64[1] half = {{4}}, int64[1] end = {{99}},
            int64[1] last = {{-1}}, int64[1] heads = {{{heads_axis}}},
            int64[2] uneven = {{2, 6}}> {{
            x = Transpose<perm=[{perm}]>(rows)
            {halves}  {turn}  {tables}
            cos = Unsqueeze(c, heads)  sin = Unsqueeze(s, heads)
            first = Mul(x, cos)  second = Mul(sin, turned)  sum = Add(first, second)
            y = Transpose<perm=[{perm}]>(sum)
        }}""",
        cos_table=np.tile(random(10, 4), 2),
        sin_table=np.tile(random(10, 4, seed=1), 2),
        other_table=(10, 8),
    )


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"halves": "low, high = Split<axis=3, num_outputs=2>(x)"},
        {"tables": LOOKED_UP},
        {"heads_inside": True},
    ],
)
def test_rotary_embedding_is_recognised(change):
    proto = rotation(**change)
    left = agrees_on(proto, random_feeds(proto, B=2, L=5), random_feeds(proto, B=1, L=1))
    assert left[-1] == "RotaryEmbedding"
    assert "Transpose" not in left


@pytest.mark.parametrize(
    "change",
    [
        {"halves": "low, high = Split<axis=3>(x, uneven)"},
        {"halves": "high, low = Split<axis=3, num_outputs=2>(x)"},
        {"turn": "minus = Neg(high)  turned = Concat<axis=-1>(low, minus)"},
        {"tables": "c = Cos(any)  s = Sin(any)"},
        {"tables": LOOKED_UP.replace("sin_table", "other_table")},
        {"tables": COMPUTED.replace("s = Sin(twice)", "s = Mul(twice, any)")},
    ],
)
def test_near_misses_of_rotary_embedding(change):
    assert "RotaryEmbedding" not in rewritten(rotation(**change), B=2, L=5)
