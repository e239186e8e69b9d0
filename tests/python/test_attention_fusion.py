"""Spelled-out attention becomes one layer."""

import numpy as np
import onnx
import pytest
from rewriting import agrees_on, graph, rewritten
from support import build, check, layer_types, model, random, random_feeds

CONSTANTS = """<int64[4] heads = {0, 0, 2, 4}, int64[3] joined = {0, 0, 8}, float scale = {0.6},
    int64[5] packed = {0, 0, 3, 2, 4}, int64[1] front = {0}, int64[1] second = {1},
    int64[1] third = {2}, int64[1] end = {3}, int64 i0 = {0}, int64 i1 = {1}, int64 i2 = {-1},
    float zero = {0}>"""

SEPARATE = "  ".join(
    f"{n}0 = MatMul(x, w{n})  {n}1 = Reshape({n}0, heads)  {n} = Transpose<perm=[0,2,1,3]>({n}1)"
    for n in "qkv"
)
PACKED = "all = MatMul(x, w)  r = Reshape(all, packed)  t = Transpose<perm=[2,0,3,1,4]>(r)"
SQUEEZES = "q = Squeeze(q0, front)  k = Squeeze(k0, front)  v = Squeeze(v0, front)"
SCALED = "p = MatMul(q, kt)  s = Div(p, scale)"
MASKED = "p = MatMul(q, kt)  d = Mul(p, scale)  s = Add(mask, d)"


def attention(project=SEPARATE, scores=SCALED, weigh="a = Softmax(s)", mask="B,1,1,L", also=""):
    return graph(
        f"""g (float[B,L,8] x, float[{mask}] mask) => (float y {also}) {CONSTANTS} {{
            {project}
            kt = Transpose<perm=[0,1,3,2]>(k)
            {scores}
            {weigh}
            o = MatMul(a, v)
            u = Transpose<perm=[0,2,1,3]>(o)
            y = Reshape(u, joined)
        }}""",
        wq=(8, 8),
        wk=(8, 8),
        wv=(8, 8),
        w=(8, 24),
    )


FUSED = ["MatMul", "Split", "Attention"]


@pytest.mark.parametrize(
    "scores",
    [
        SCALED,
        MASKED,
        "s = MatMul(q, kt)",
        "sq = Mul(q, scale)  sk = Mul(scale, kt)  p = MatMul(sq, sk)  s = Add(p, mask)",
        "sk = Div(k, scale)  skt = Transpose<perm=[0,1,3,2]>(sk)  s = MatMul(q, skt)",
        'p = Einsum<equation="bhid,bhjd->bhij">(q, k)  s = Mul(p, scale)',
    ],
)
def test_every_spelling_of_the_scores(scores):
    proto = attention(scores=scores)
    feeds = [random_feeds(proto, B=batch, L=length) for batch, length in [(1, 1), (2, 9)]]
    assert agrees_on(proto, *feeds) == FUSED


@pytest.mark.parametrize(
    "select",
    [
        f"q0, k0, v0 = Split<axis=0, num_outputs=3>(t)  {SQUEEZES}",
        "q = Gather(t, i0)  k = Gather(t, i1)  v = Gather(t, i2)",
        f"""q0 = Slice(t, front, second, front)  k0 = Slice(t, second, third, front)
            v0 = Slice(t, third, end, front)  {SQUEEZES}""",
    ],
)
def test_packed_projections_are_sliced(select):
    left = rewritten(attention(project=f"{PACKED}  {select}"), B=2, L=5)
    assert [layer for layer in left if layer != "Slice"] == ["MatMul", "Attention"]


def test_rows_that_are_all_masked_keep_their_meaning():
    mask = np.zeros((2, 1, 1, 3), np.float32)
    mask[0] = -np.inf
    feeds = {"x": random(2, 3, 8), "mask": mask}
    zeroed = "e = Softmax(s)  n = IsNaN(e)  a = Where(n, zero, e)"
    assert rewritten(attention(scores=MASKED, weigh=zeroed), feeds) == FUSED
    assert rewritten(attention(scores=MASKED), feeds) == FUSED
    filled = zeroed.replace("zero", "scale")
    assert "Attention" not in rewritten(attention(scores=MASKED, weigh=filled), feeds)


def test_a_mask_may_turn_out_larger_than_the_scores():
    proto = attention(scores=MASKED, mask="M,1,1,L")
    feeds = [random_feeds(proto, B=batch, M=masks) for batch, masks in [(2, 2), (2, 1), (1, 2)]]
    assert agrees_on(proto, *feeds) == FUSED


@pytest.mark.parametrize("change", [{"weigh": "a = Softmax<axis=2>(s)"}, {"also": ", float a"}])
def test_near_misses(change):
    assert "Attention" not in rewritten(attention(**change))


@pytest.mark.parametrize(("keys", "fuses"), [("4,S,6", True), ("1,S,6", False)])
def test_heads_in_the_batch(keys, fuses):
    proto = graph(f"""g (float[4,L,6] q, float[{keys}] k, float[4,S,2] v, float[4,L,S] mask)
        => (float y) {{
        kt = Transpose<perm=[0,2,1]>(k)
        p = MatMul(q, kt)
        s = Add(p, mask)
        a = Softmax(s)
        y = MatMul(a, v)
    }}""")
    assert (rewritten(proto, L=3, S=5) == ["Attention"]) == fuses


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("mask", [None, "float", "bool"])
@pytest.mark.parametrize(
    ("q", "kv", "heads"),
    [
        ("B,4,L,2", "B,4,S,2", ""),
        ("B,4,L,2", "B,2,S,2", ""),
        ("B,L,8", "B,S,2", ", q_num_heads=4, kv_num_heads=1"),
    ],
)
def test_the_onnx_operator_runs_on_the_fused_one(q, kv, heads, mask, causal):
    declared, used = (f", {mask}[L,S] mask", ", mask") if mask else ("", "")
    proto = graph(
        f"""g (float[{q}] q, float[{kv}] k, float[{kv}] v {declared}) => (float y) {{
            y = Attention<is_causal={causal} {heads}>(q, k, v {used})
        }}""",
        opset=23,
    )
    feeds = random_feeds(proto, B=2, L=4, S=5)
    feeds["q"].flat[0] = np.nan
    if mask:
        feeds["mask"][0] = 1
        feeds["mask"][1] = -np.inf if mask == "float" else False
    (layer,) = (layer for layer in check(proto, feeds).layers if layer.type == "Attention")
    assert layer.tactic != "reference"


@pytest.mark.parametrize("past", [0, 3])
@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("cache", ["", ", pk, pv"])
def test_the_onnx_operator_keeps_its_cache_outside_the_fused_one(cache, causal, past):
    proto = graph(
        f"""g (float[B,L,8] q, float[B,L,4] k, float[B,L,6] v, float[L,1] mask,
               float[B,2,P,2] pk, float[B,2,P,3] pv) => (float y, float nk, float nv) {{
            y, nk, nv = Attention<is_causal={causal}, q_num_heads=4, kv_num_heads=2>(
                q, k, v, mask {cache})
        }}""",
        opset=23,
    )
    layers = check(proto, random_feeds(proto, B=2, L=2, P=past)).layers
    assert [layer.tactic != "reference" for layer in layers if layer.type == "Attention"] == [True]


@pytest.mark.parametrize(
    ("shape", "padding"),
    [("B", [3, 1]), ("B,S", [[1, 0, 1], [0, 0, 1]]), ("B,L,S", [[[1, 0, 1]], [[0, 1, 1]]])],
)
@pytest.mark.parametrize("score_bias", ["", ", scores"])
def test_multi_head_attention_runs_on_the_fused_one(shape, padding, score_bias):
    proto = graph(
        f"""g (float[B,L,8] q, float[B,S,8] k, float[B,S,4] v, int32[{shape}] padding)
            => (float y) {{
            y = com.microsoft.MultiHeadAttention<num_heads=2>(q, k, v, bias, padding {score_bias})
        }}""",
        bias=(20,),
        scores=(1, 2, 1, 3),
    )
    feeds = random_feeds(proto, B=2, L=1, S=3) | {"padding": np.array(padding, np.int32)}
    assert rewritten(proto, feeds)[-1] == "Attention"


def test_a_scale_ahead_of_the_heads_joins_the_attention(caplog):
    project = SEPARATE.replace("q1 = Reshape(q0,", "qs = Mul(q0, scale)  q1 = Reshape(qs,")
    with caplog.at_level("DEBUG", "ingot"):
        assert rewritten(attention(project=project)) == FUSED
    assert "attention-scale" in caplog.text


def hidden_by_where(scores, fill):
    proto = graph(
        f"""g (float[2,L,6] q, float[2,6,L] k, float[2,L,2] v, bool[L,L] seen, float[2,1,L] mask)
            => (float y) {{
            p = MatMul(q, k)
            {scores}
            a = Softmax(s)
            y = MatMul(a, v)
        }}""",
        fill=np.float32(fill),
    )
    feeds = random_feeds(proto, L=4)
    feeds["seen"][:2] = [[True], [False]]
    return rewritten(proto, feeds)


@pytest.mark.parametrize("fill", [-1e4, -1e9, np.finfo(np.float32).min, -np.inf])
@pytest.mark.parametrize("scores", ["s = Where(seen, p, fill)", "s = Where(seen, fill, p)"])
def test_a_mask_may_replace_scores(scores, fill):
    assert hidden_by_where(scores, fill)[-1] == "Attention"


@pytest.mark.parametrize(
    "scores",
    ["h = Where(seen, p, fill)  s = Add(h, mask)", "h = Add(p, mask)  s = Where(seen, h, fill)"],
)
@pytest.mark.parametrize(("fill", "fuses"), [(-3e38, True), (-1e4, False)])
def test_two_masks_join_only_if_the_fill_outweighs_the_other(scores, fill, fuses):
    assert ("Attention" in hidden_by_where(scores, fill)) == fuses


@pytest.mark.parametrize("scores", ["s = Where(seen, p, fill)", "s = Where(seen, p, mask)"])
def test_a_fill_that_does_not_hide_is_no_mask(scores):
    assert "Attention" not in hidden_by_where(scores, -2)


def test_projections_merge_with_and_without_biases():
    project = SEPARATE.replace("k0 = MatMul(x, wk)", "kb = MatMul(x, wk)  k0 = Add(kb, bias)")
    proto = attention(project=project)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(random(8), "bias"))
    assert rewritten(proto, B=2, L=5) == FUSED


def test_a_projection_that_another_layer_reads_is_not_merged():
    proto = attention(project=f"{SEPARATE}  z = Softmax(v0)", also=", float z")
    assert sorted(rewritten(proto, B=2, L=5)) == sorted([*FUSED, "MatMul", "Softmax"])


def test_a_projection_with_a_precision_of_its_own_is_not_merged():
    proto = attention()
    next(node for node in proto.graph.node if node.output == ["k0"]).name = "keys"
    layers = build(proto, layer_precisions={"keys": "float16"}).layers
    halves = ["fp16" in layer.tactic for layer in layers if layer.type == "MatMul"]
    assert sorted(halves) == [False, True]


@pytest.mark.parametrize("queries", [1, 9])
@pytest.mark.parametrize("fill", [-1e4, -np.inf])
@pytest.mark.parametrize("spoilt", [np.nan, np.inf, 1e35])
def test_where_hides_any_score(spoilt, fill, queries):
    proto = model(
        """g (float[2,L,6] q, float[2,6,S] k, float[2,S,3] v, bool[S] seen) => (float y) {
            p = MatMul(q, k)  s = Where(seen, p, fill)  a = Softmax(s)  y = MatMul(a, v)
        }""",
        {"fill": np.float32(fill)},
    )
    feeds = random_feeds(proto, L=queries, S=21) | {"seen": np.arange(21) % 4 != 0}
    feeds["k"][:, 0, ~feeds["seen"]] = spoilt
    engine = check(proto, feeds)
    assert "Attention" in layer_types(engine)
    assert np.isfinite(engine.run(feeds)[0]).all()
