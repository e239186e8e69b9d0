"""Rewrites that merge nodes into layers: weights, padding, epilogues, chains and patterns."""

import numpy as np
import pytest
from rewriting import agrees_on, graph, rewritten
from support import build, check, model, random, random_feeds

CONV = ["Transpose", "Conv", "Transpose"]


def statistics(channels):
    vector = (channels,)
    return {"s": vector, "b": vector, "m": vector, "v": np.abs(random(channels)) + 0.5}


@pytest.mark.parametrize(
    ("op", "weights"),
    [
        ("Conv", (6, 4, 3, 3)),
        ("Conv<group=2>", (6, 2, 3, 3)),
        ("ConvTranspose<group=2>", (4, 3, 2, 2)),
    ],
)
def test_batch_norm_folds_into_a_convolution(op, weights):
    proto = graph(
        f"""g (float[N,4,5,5] x) => (float y) {{
            c = {op}(x, w, bias)
            y = BatchNormalization(c, s, b, m, v)
        }}""",
        w=weights,
        bias=(6,),
        **statistics(6),
    )
    assert rewritten(proto) == ["Transpose", op.split("<")[0], "Transpose"]


def test_folding_leaves_shared_weights_and_other_readers_alone():
    proto = graph(
        """g (float[1,4,5,5] x, float[1,4,5,5] z) => (float y, float c, float e) {
            c = Conv(x, w)
            y = BatchNormalization(c, s, b, m, v)
            d = Conv(z, w)
            e = BatchNormalization(d, s, b, m, v)
        }""",
        w=(6, 4, 3, 3),
        **statistics(6),
    )
    assert rewritten(proto).count("Elementwise") == 1


@pytest.mark.parametrize("op", ["Mul", "Div", "Add", "Sub"])
@pytest.mark.parametrize(("shape", "folds"), [((4, 1, 1), True), ((), True), ((4,), False)])
def test_only_constants_along_the_channels_fold(op, shape, folds):
    text = f"g (float[2,3,4,4] x) => (float y) {{ c = Conv(x, w)  y = {op}(c, k) }}"
    assert (rewritten(graph(text, w=(4, 3, 1, 1), k=shape)) == CONV) == folds


def test_an_infinite_scale_is_not_folded_into_weights():
    text = "g (float[4,3] x) => (float y) { p = MatMul(x, w)  y = Div(p, k) }"
    assert rewritten(graph(text, w=(3, 2), k=np.array([0, 1], np.float32))) == ["MatMul"]


@pytest.mark.parametrize(("op", "k"), [("Mul", 1e37), ("Div", 1e-37)])
def test_a_huge_scale_does_not_overflow_weights(op, k):
    text = f"g (float[4,3] x) => (float y) {{ p = MatMul(x, w)  y = {op}(p, k) }}"
    proto = graph(text, w=random(3, 2) * 1000, k=np.float32(k))
    assert rewritten(proto, {"x": random(4, 3) * np.float32(1e-30)}) == ["MatMul"]


@pytest.mark.parametrize("bias", [(), (5,), (1, 5), (3, 5)])
@pytest.mark.parametrize("transposed", [0, 1])
def test_gemm_is_one_product(bias, transposed):
    proto = graph(
        f"""g (float[3,4] x) => (float[3,5] y) {{
            p = Gemm<alpha=0.5, beta=2.0, transB={transposed}>(x, w, c)
            q = Mul(p, k)
            y = Relu(q)
        }}""",
        w=(5, 4) if transposed else (4, 5),
        c=bias,
        k=(5,),
    )
    assert rewritten(proto) == ["MatMul"]


@pytest.mark.parametrize(("a", "b"), [("4", "2,4,3"), ("2,3,4", "4"), ("2,1,3,4", "5,4,2")])
def test_every_matmul_takes_an_epilogue(a, b):
    text = f"g (float[{a}] a, float[{b}] b) => (float y) {{ p = MatMul(a, b)  y = Tanh(p) }}"
    assert rewritten(graph(text)) == ["MatMul"]


def test_a_transposed_operand_is_read_in_place():
    proto = graph("""g (float[2,3,4] a, float[2,5,4] b) => (float y) {
        t = Transpose<perm=[0,2,1]>(b)
        y = MatMul(a, t)
    }""")
    assert rewritten(proto) == ["MatMul"]


@pytest.mark.parametrize(
    ("equation", "a", "b", "lowers"),
    [
        ("ij,jk->ik", "N,4", "4,5", True),
        ("ij,kj", "3,4", "5,4", True),
        ("bhqd, bkhd -> bqhk", "N,2,3,4", "N,5,2,4", True),
        ("...ij,...jk", "2,1,3,4", "5,4,2", True),
        ("abcd,cde->eba", "2,3,4,5", "4,5,6", True),
        ("i,j->ji", "3", "4", True),
        ("i,i->", "3", "3", True),
        ("ii,ij->j", "3,3", "3,4", False),
        ("ij,jk->k", "3,4", "4,5", False),
    ],
)
def test_einsum_becomes_a_product(equation, a, b, lowers):
    text = (
        f'g (float[{a}] a, float[{b}] b) => (float y) {{ y = Einsum<equation="{equation}">(a, b) }}'
    )
    assert ("MatMul" in rewritten(graph(text))) == lowers


SPATIAL = [0, 0, 1, 0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("source", "pad", "pads", "window", "folds"),
    [
        ("Neg", "Pad(s, pads)", SPATIAL, "Conv<pads=[1,0,0,1]>(p, w)", True),
        ("Neg", "Pad(s, pads, , axes)", [1, 2, 0, 1], "Conv(p, w)", True),
        ("Neg", "Pad(s, pads)", SPATIAL, 'Conv<auto_pad="SAME_UPPER">(p, w)', False),
        ("Neg", "Pad(s, pads, one)", SPATIAL, "Conv(p, w)", False),
        ("Neg", 'Pad<mode="edge">(s, pads)', SPATIAL, "Conv(p, w)", False),
        ("Neg", "Pad(s, pads)", [0, 0, -1, 0, 0, 0, 1, 1], "Conv(p, w)", False),
        ("Neg", "Pad(s, pads)", [1, 0, 1, 0, 0, 0, 1, 1], "Conv(p, w)", False),
        ("Neg", "Pad(s, pads)", SPATIAL, "MaxPool<kernel_shape=[2,2]>(p)", False),
        ("Relu", "Pad(s, pads)", SPATIAL, "MaxPool<kernel_shape=[2,2]>(p)", True),
        ("Relu", "Pad(s, pads)", SPATIAL, "MaxPool<kernel_shape=[1,1]>(p)", False),
        ("Neg", "Pad(s, pads)", SPATIAL, "AveragePool<kernel_shape=[3,3]>(p)", True),
        (
            "Neg",
            "Pad(s, pads)",
            SPATIAL,
            "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(p)",
            False,
        ),
        ("Neg", "Pad(s, pads)", SPATIAL, "AveragePool<kernel_shape=[2,2], ceil_mode=1>(p)", False),
    ],
)
def test_padding_folds_only_where_it_means_the_same(source, pad, pads, window, folds):
    proto = graph(
        f"g (float[1,2,5,5] x) => (float y) {{ s = {source}(x)  p = {pad}  y = {window} }}",
        pads=np.array(pads),
        axes=np.array([-1, 2]),
        one=np.float32(1),
        w=(3, 2, 3, 3),
    )
    assert ("Pad" not in rewritten(proto)) == folds


def test_a_residual_block_is_two_layers_that_know_their_nodes():
    proto = graph(
        """g (float[N,4,H,W] x) => (float y) {
            [main] a = Conv<pads=[1,1,1,1]>(x, w)
            [skip] b = Conv(x, v)
            [sum] s = Add(a, b)
            [relu] y = Relu(s)
        }""",
        w=(6, 4, 3, 3),
        v=(6, 4, 1, 1),
    )
    assert rewritten(proto) == ["Transpose", "Conv", "Conv", "Transpose"]
    origins = {layer.name: layer.origins for layer in build(proto).layers if layer.type == "Conv"}
    assert {name: set(nodes) for name, nodes in origins.items()} == {
        "skip": {"skip"},
        "main": {"main", "sum", "relu"},
    }


@pytest.mark.parametrize(
    ("shape", "fuses"),
    [("1,3,5", True), ("3,5", True), ("5", True), ("3,1", False), ("1", False), ("2,3,5", False)],
)
def test_a_broadcast_residual_stays_out_of_the_epilogue(shape, fuses):
    text = (
        f"g (float[1,3,4] x, float[{shape}] r) => (float y) {{ p = MatMul(x, w)  y = Add(r, p) }}"
    )
    assert rewritten(graph(text, w=(4, 5))) == ["MatMul"] + ([] if fuses else ["Elementwise"])


@pytest.mark.parametrize("name", ["N", "M"])
def test_a_residual_may_turn_out_to_be_broadcast(name):
    text = f"g (float[N,4] x, float[{name},5] r) => (float y) {{ p = MatMul(x, w)  y = Add(p, r) }}"
    feeds = [{"x": random(n, 4), "r": random(m, 5)} for n, m in [(3, 3), (3, 1), (1, 3), (2, 2)]]
    assert agrees_on(graph(text, w=(4, 5)), *feeds) == ["MatMul"]


def test_an_epilogue_stops_at_a_value_that_others_need():
    proto = graph(
        """g (float[3,4] x) => (float r, float y) {
            p = MatMul(x, w)
            r = Relu(p)
            s = Softmax(r)
            y = Add(r, s)
        }""",
        w=(4, 5),
    )
    assert rewritten(proto) == ["MatMul", "Softmax", "Elementwise"]


def test_an_epilogue_reaches_through_a_reshape():
    proto = graph(
        """g (float[6,4] x, float[2,3,5] r) => (float y) <int64[3] shape = {2, 3, 5}> {
            p = MatMul(x, w)
            q = Reshape(p, shape)
            a = Add(q, b)
            t = Tanh(a)
            y = Add(r, t)
        }""",
        w=(4, 5),
        b=(5,),
    )
    assert rewritten(proto) == ["MatMul"]


def scalars(**values):
    return {name: np.float32(value) for name, value in values.items()}


@pytest.mark.parametrize(
    "body",
    [
        *(
            f"y = {op}(x)"
            for op in ["Mish", "Selu", "Softsign", "ThresholdedRelu", "HardSwish", "Gelu"]
        ),
        *(f"y = {op}<alpha=0.3>(x)" for op in ["LeakyRelu", "Elu", "HardSigmoid"]),
        *(f"y = {op}(x, z)" for op in ["Sub", "Min", "PRelu", "Greater", "GreaterOrEqual", "Less"]),
        *(f"y = Pow(x, {exponent})" for exponent in ["two", "three", "half", "z"]),
        'y = Gelu<approximate="tanh">(x)',
        "y = PRelu(x, half)",
        "y = Clip(x, half)",
        "y = Clip(x, , two)",
        "y = Clip(x, s, two)",
        "y = Mean(x, z, s)",
        "y = Max(x, z, half)",
        "r = Sqrt(x)  n = IsNaN(r)  y = Where(n, z, r)",
        "a = Less(x, z)  r = Relu(x)  b = Cast<to=9>(r)  c = Xor(a, b)  y = Cast<to=1>(c)",
        "f = Cast<to=1>(u)  y = Div(f, three)",
        "e = Exp(x)  a = Add(e, z)  b = Mul(e, s)  y = Div(a, b)",
    ],
)
def test_elementwise_work_becomes_one_program(body):
    text = f"g (float[N,7] x, float[7] z, float s, uint8[5] u) => (float y) {{ {body} }}"
    assert rewritten(graph(text, **scalars(two=2, three=3, half=0.5))) == ["Elementwise"]


def test_other_types_stay_out_of_programs():
    text = "g (double[3] x, int64[3] i) => (double y, int64 j) { y = Exp(x)  j = Add(i, i) }"
    assert rewritten(graph(text)) == ["Exp", "Add"]


def test_long_and_wide_chains_are_cut_to_fit():
    inputs = ", ".join(f"float[5] x{i}" for i in range(20))
    sums = "  ".join(
        f"t{i + 1} = Sin(s{i})  s{i + 1} = Add(t{i + 1}, x{i % 20})" for i in range(60)
    )
    left = rewritten(graph(f"g ({inputs}, float[5] s0) => (float s60) {{ {sums} }}"))
    assert set(left) == {"Elementwise"}
    assert len(left) < 12


NUMBERS = scalars(
    zero=0, half=0.5, one=1, two=2, three=3, six=6, root2=2**0.5, k=0.7978846, c=0.044715, eps=1e-2
)
GELU = "a = Div(x, root2)  e = Erf(a)  g = Add(e, one)"
TANH = (
    "p = Pow(x, three)  q = Mul(p, c)  s = Add(x, q)  a = Mul(s, k)  t = Tanh(a)  g = Add(t, one)"
)
RAMP = "a = Add(x, three)  g = Clip(a, zero, six)"


@pytest.mark.parametrize(
    ("body", "matches"),
    [
        (f"{GELU}  m = Mul(x, g)  y = Mul(m, half)", True),
        (f"{GELU}  m = Mul(half, x)  y = Mul(m, g)", True),
        (f"{GELU}  m = Mul(g, half)  y = Mul(m, x)", True),
        (f"{TANH}  m = Mul(x, half)  y = Mul(g, m)", True),
        (f"{RAMP}  m = Mul(x, g)  y = Div(m, six)", True),
        ("g = HardSigmoid(x)  y = Mul(x, g)", True),
        ("g = Sigmoid(x)  y = Mul(g, x)", True),
        ("a = Mul(x, two)  g = Sigmoid(a)  y = Mul(x, g)", True),
        (f"{GELU}  m = Mul(x, g)  y = Mul(m, k)", False),
        (f"{GELU.replace('root2', 'two')}  m = Mul(x, g)  y = Mul(m, half)", False),
        (f"{TANH.replace('three', 'two')}  m = Mul(x, half)  y = Mul(g, m)", False),
        (f"{RAMP}  m = Mul(x, g)  y = Div(m, three)", False),
        ("a = Add(x, two)  g = Sigmoid(a)  y = Mul(x, g)", False),
    ],
)
def test_activations_are_recognised(body, matches, caplog):
    proto = graph(f"g (float[50] x) => (float y) {{ {body} }}", **NUMBERS)
    with caplog.at_level("DEBUG", "ingot"):
        left = rewritten(proto, {"x": np.linspace(-5, 5, 50, dtype=np.float32)})
    assert left == ["Elementwise"]
    assert ("gated-activation" in caplog.text) == matches


def normalization(centre, divide, axis=-1):
    return graph(
        f"""g (float[N,6,6] x) => (float y) {{
            {centre}
            square = Pow(d, two)
            variance = ReduceMean(square, axis)
            sum = Add(variance, eps)
            root = Sqrt(sum)
            {divide}
            scaled = Mul(gamma, n)
            y = Add(scaled, beta)
        }}""",
        axis=np.array([axis]),
        gamma=(6,),
        beta=(6,),
        **NUMBERS,
    )


CENTRE = "mean = ReduceMean(x, axis)  d = Sub(x, mean)"


@pytest.mark.parametrize(
    "divide",
    [
        "n = Div(d, root)",
        "r = Reciprocal(root)  n = Mul(r, d)",
        "r = Div(one, root)  n = Mul(d, r)",
    ],
)
def test_normalizations_are_recognised(divide):
    assert rewritten(normalization(CENTRE, divide)) == ["LayerNormalization"]
    assert rewritten(normalization("d = Identity(x)", divide)) == [
        "RMSNormalization",
        "Elementwise",
    ]


def test_near_normalizations_are_not():
    assert "ReduceMean" in rewritten(normalization(CENTRE, "n = Div(d, root)", axis=1))
    assert "ReduceMean" in rewritten(normalization(CENTRE, "n = Div(x, root)"))


def test_group_normalization_is_recognised():
    proto = graph(
        """g (float[N,6,H,4] x) => (float y) <int64[3] groups = {0, 2, -1}> {
            grouped = Reshape(x, groups)
            n = InstanceNormalization(grouped, s, b)
            shape = Shape(x)
            back = Reshape(n, shape)
            scaled = Mul(back, gamma)
            y = Add(scaled, beta)
        }""",
        s=(2,),
        b=(2,),
        gamma=(6, 1, 1),
        beta=(6, 1, 1),
    )
    left = agrees_on(proto, random_feeds(proto), random_feeds(proto, N=1, H=1))
    assert left == ["Transpose", "GroupNormalization", "Transpose"]


@pytest.mark.parametrize("pick", ["Gather<axis=1>(n, last)", "Slice(n, start, end, axis)"])
@pytest.mark.parametrize(("also", "is_early"), [("", True), (", float n", False)])
def test_one_token_is_picked_before_it_is_computed(pick, also, is_early):
    proto = graph(
        f"""g (float[N,L,4] x) => (float y {also})
            <int64 last = {{-1}}, int64[1] start = {{0}}, int64[1] end = {{1}},
             int64[1] axis = {{1}}> {{
            p = MatMul(x, w)
            a = Add(p, b)
            t = Tanh(a)
            r = Add(t, x)
            n = LayerNormalization(r, b, b)
            y = {pick}
        }}""",
        w=(4, 4),
        b=(4,),
    )
    layers, picking = ["MatMul", "LayerNormalization"], [pick[:6].rstrip("(")]
    assert rewritten(proto) == (picking + layers if is_early else layers + picking)


def test_a_token_is_not_picked_ahead_of_a_layer_that_mixes_tokens():
    proto = graph(
        """g (float[2,4,4] x) => (float y) <int64 first = {0}> {
            n = LayerNormalization<axis=1>(x, b)
            y = Gather<axis=1>(n, first)
        }""",
        b=(4,),
    )
    assert rewritten(proto) == ["LayerNormalization", "Gather"]


@pytest.mark.parametrize(
    ("old", "new", "matches"),
    [
        ("", "", True),
        ("Add(scaled, shift)", "Add(shift, scaled)", True),
        ("Mul(x, factor)", "Mul(factor, x)", True),
        ("Mul(x, factor)", "Mul(d, factor)", False),
        ("Mul(mean, factor)", "Mul(mean, gamma)", False),
        ("Mul(d, d)", "Mul(x, x)", False),
        ("Sub(beta, moved)", "Sub(moved, beta)", False),
    ],
)
def test_tensorflows_layer_normalization_is_recognised(old, new, matches):
    text = """g (float[N,5,8] x) => (float y) <int64[1] last = {2}, float epsilon = {0.001}> {
        mean = ReduceMean(x, last)
        d = Sub(x, mean)
        square = Mul(d, d)
        variance = ReduceMean(square, last)
        padded = Add(variance, epsilon)
        root = Sqrt(padded)
        inverse = Reciprocal(root)
        factor = Mul(inverse, gamma)
        scaled = Mul(x, factor)
        moved = Mul(mean, factor)
        shift = Sub(beta, moved)
        y = Add(scaled, shift)
    }"""
    left = rewritten(graph(text.replace(old, new), gamma=(8,), beta=(8,)))
    assert (left == ["LayerNormalization"]) == matches


def test_gemm_takes_any_rank_out_of_control_flow():
    proto = model(
        """g (float[2,3,4] x, bool c) => (float[] y) {
            a = If(c) <then_branch = t () => (float[] r) { r = Identity(x) },
                       else_branch = e () => (float[] r) { r = Flatten<axis = 2>(x) }>
            y = Gemm(a, w) }""",
        {"w": random(4, 5)},
        opset=29,
    )
    for taken in (True, False):
        check(proto, {"x": random(2, 3, 4), "c": np.array(taken)})
