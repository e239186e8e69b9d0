"""Float16, bfloat16 and 4-bit weights on the CPU: the layers that they get, and their results."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from rewriting import graph, work
from support import assert_close, build, check, random, random_feeds, run

import ingot

HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
CODES = {"int4": ml_dtypes.int4, "uint4": ml_dtypes.uint4, "int8": np.int8, "uint8": np.uint8}


def tactics(engine):
    return [layer.tactic for layer in engine.layers]


def weight(half, *shape, scale=0.1):
    return (random(*shape) * scale).astype(HALVES[half])


def product(weights, rows=1):
    depth = len(weights)
    text = f"g (float[{rows},{depth}] x) => (float[?,?] y) {{ y = MatMul(x, w) }}"
    return graph(text, w=weights)


@pytest.mark.parametrize("half", HALVES)
def test_convolutions_fuse_between_two_casts(half):
    proto = graph(
        f"""g ({half}[1,8,12,12] x) => ({half}[?,?,?,?] y) {{
            a = Conv<pads=[1,1,1,1]>(x, w)
            b = BatchNormalization(a, scale, shift, shift, scale)
            c = Relu(b)
            y = MaxPool<kernel_shape=[2,2]>(c)
        }}""",
        opset=22,
        w=weight(half, 16, 8, 3, 3),
        scale=abs(weight(half, 16)) + HALVES[half](1),
        shift=weight(half, 16),
    )
    engine = check(proto)
    assert work(engine) == ["Cast", "Transpose", "Conv", "MaxPool", "Cast", "Transpose"]
    assert "reference" not in tactics(engine)


@pytest.mark.parametrize("half", HALVES)
def test_a_softmax_in_float32_does_not_hide_attention(half):
    number = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(HALVES[half]))
    proto = graph(f"""g ({half}[1,2,5,8] q, {half}[1,2,8,5] k, {half}[1,2,5,8] v)
        => ({half}[?,?,?,?] y) {{
        scores = MatMul(q, k)
        wide = Cast<to=1>(scores)
        weights = Softmax(wide)
        narrow = Cast<to={number}>(weights)
        y = MatMul(narrow, v)
    }}""")
    assert "Attention" in work(check(proto))


def test_only_the_models_own_casts_round():
    x = np.array([1, 300], np.float16)
    direct = graph("g (float16[2] x) => (float[2] y) { a = Mul(x, x)\n y = Cast<to=1>(a) }")
    assert_close(run(direct, {"x": x}), [np.array([1, 90000], np.float32)])
    rounded = graph("""g (float[2] x) => (float[2] y) {
        a = Cast<to=10>(x)
        b = Neg(a)
        y = Cast<to=1>(b)
    }""")
    assert run(rounded, {"x": np.array([2049, 1e5], np.float32)})[0].tolist() == [-2048, -np.inf]


@pytest.mark.parametrize(("parts", "narrow"), [("past, a", True), ("a, past", False)])
def test_a_cache_is_lengthened_before_it_is_widened(parts, narrow, caplog):
    proto = graph(f"""g (float16[P,8] past, float16[1,8] x) => (float16[?,8] c, float16[?,8] y) {{
        a = Tanh(x)
        c = Concat<axis=0>({parts})
        y = Softmax(c)
    }}""")
    with caplog.at_level("DEBUG", logger="ingot"):
        check(proto)
    assert ("rule half-cache" in caplog.text) == narrow


def test_bodies_are_widened():
    proto = graph("""g (float16[3,8] x, bool c) => (float16[3,8] y) {
        y = If(c) <then_branch = t () => (float16[3,8] a) { a = Softmax(x) },
                   else_branch = e () => (float16[3,8] b) { b = Tanh(x) }>
    }""")
    for condition in (True, False):
        check(proto, random_feeds(proto) | {"c": np.array(condition)})


@pytest.mark.parametrize(("half", "tactic"), [("float16", "fp16"), ("bfloat16", "bf16")])
@pytest.mark.parametrize("columns", [256, 8200])
def test_tied_weights_stay_half_size(half, tactic, columns):
    proto = graph(
        f"""g (int64[1] token) => ({half}[?,?] y) {{
            x = Gather(table, token)
            w = Transpose(table)
            y = MatMul(x, w)
        }}""",
        table=weight(half, columns, 512),
    )
    assert tactics(check(proto)) == ["gather", "cast", f"matmul_{tactic}", "cast"]


# ---- Float32 models ----


def test_weights_are_rounded_only_on_request_and_where_it_pays():
    weights = random(512, 256)
    proto = product(weights)
    assert "matmul_fp16" not in tactics(build(proto))
    assert "matmul_fp16" not in tactics(build(product(weights, rows=400), fp16=True))
    engine = build(proto, fp16=True)
    feeds = random_feeds(proto)
    assert tactics(engine) == ["matmul_fp16"]
    assert_close(engine.run(feeds), [feeds["x"] @ weights.astype(np.float16).astype(np.float32)])


@pytest.mark.parametrize(
    ("scale", "flags", "precision"),
    [
        (1, {"bf16": True}, "bfloat16"),
        (1, {"bf16": True, "fp16": True}, "float16"),
        (1e5, {"bf16": True, "fp16": True}, "bfloat16"),
    ],
)
def test_bfloat16_serves_where_float16_cannot(scale, flags, precision):
    engine = check(product(random(512, 256) * np.float32(scale)), tolerance=0.01, **flags)
    assert [layer.precision for layer in engine.layers] == [precision]


def test_weights_that_lose_nothing_need_no_flag_until_they_are_replaced():
    weights = random(512, 256)
    engine = check(product(weights.astype(np.float16).astype(np.float32)))
    assert tactics(engine) == ["matmul_fp16"]
    x = random(1, 512)
    assert_close(ingot.refit(engine, {"w": weights}).run({"x": x}), [x @ weights], 1e-5)


def test_a_demand_outranks_speed():
    proto = graph("g (float[400,64] x) => (float[?,?] y) { [fc] y = MatMul(x, w) }", w=(64, 32))
    assert tactics(build(proto, layer_precisions={"fc": "float16"})) == ["matmul_fp16"]


@pytest.mark.parametrize("scale", [1e5, 1e-6])
def test_weights_beyond_float16_stay_float32(scale):
    engine = check(product(random(512, 256) * np.float32(scale)), fp16=True)
    assert "matmul_fp16" not in tactics(engine)


@pytest.mark.parametrize(
    ("ending", "half"), [("Concat<axis=1>(past, a)", True), ("Relu(a)", False)]
)
def test_a_decoder_is_planned_for_one_token(ending, half):
    proto = graph(
        f"""g (float[1,N,256] x, float[1,P,256] past) => (float[?,?,?] y) {{
            a = MatMul(x, w)
            y = {ending}
        }}""",
        w=(256, 256),
    )
    assert ("matmul_fp16" in tactics(build(proto, fp16=True))) == half


# ---- Codes ----


def codes(name, *shape):
    limits = ml_dtypes.iinfo(CODES[name])
    values = np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape)
    return values.astype(CODES[name])


def dequantized(kind, attributes, shape, scales, *, zero_points=True, op="MatMul(x, w)"):
    extra = {"z": codes(kind, *scales)} if zero_points else {}
    return graph(
        f"""g (float[N,100] x) => (float[?,?] y) {{
            w = DequantizeLinear<{attributes}>(q, s {", z" if extra else ""})
            y = {op}
        }}""",
        q=codes(kind, *shape),
        s=scales,
        bias=(21,),
        **extra,
    )


@pytest.mark.parametrize("kind", CODES)
@pytest.mark.parametrize("zero_points", [False, True])
@pytest.mark.parametrize("block", [16, 48, 128])
def test_blocks_of_codes_are_never_expanded(kind, zero_points, block):
    blocks = -(-100 // block)
    plain = dequantized(
        kind, f"axis=0, block_size={block}", (100, 21), (blocks, 21), zero_points=zero_points
    )
    assert tactics(check(plain)) == ["matmul_nbits"]
    transposed = dequantized(
        kind,
        f"axis=-1, block_size={block}",
        (21, 100),
        (21, blocks),
        zero_points=zero_points,
        op="Gemm<transB=1>(x, w, bias)",
    )
    assert tactics(check(transposed, random_feeds(transposed, N=9)))[0] == "matmul_nbits"


@pytest.mark.parametrize("scales", [(21,), ()])
def test_a_scale_for_each_column_or_for_all(scales):
    assert tactics(check(dequantized("int4", "axis=1", (100, 21), scales))) == ["matmul_nbits"]


@pytest.mark.parametrize(
    ("attributes", "scales", "op"),
    [
        ("axis=0", (100,), "MatMul(x, w)"),
        ("axis=1, block_size=16", (100, 2), "MatMul(x, w)"),
        ("axis=0, block_size=20", (5, 21), "MatMul(x, w)"),
        ("axis=0, block_size=32", (4, 21), "Gemm<alpha=2.0>(x, w)"),
    ],
)
def test_other_scales_are_left_alone(attributes, scales, op):
    engine = check(dequantized("int4", attributes, (100, 21), scales, op=op))
    assert "matmul_nbits" not in tactics(engine)


def test_codes_in_a_float16_model():
    proto = graph(
        """g (float16[N,64] x) => (float16[?,?] y) {
            w = DequantizeLinear<axis=0, block_size=32>(q, s)
            a = MatMul(x, w)
            y = com.microsoft.MatMulNBits<K=32, N=8, block_size=32>(a, b, t)
        }""",
        q=codes("int4", 64, 32),
        s=weight("float16", 2, 32),
        b=codes("uint8", 8, 1, 16),
        t=weight("float16", 8),
    )
    assert tactics(check(proto)) == ["cast", "matmul_nbits", "matmul_nbits", "cast"]
