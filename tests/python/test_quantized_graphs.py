"""Quantized models become 8-bit layers, and keep their meaning."""

import numpy as np
import pytest
from quantizing import Network, quantized_work

IMAGE = "float[N,16,9,9] x"
TOKENS = "float[N,7,32] x"
# Quantizing the input, and its way to channels last.
ENTRY = ["Elementwise", "Transpose"]

either_sign = pytest.mark.parametrize("codes", [np.uint8, np.int8])


def silu(n, x):
    x = n.rounded(x)
    return n.rounded(n.op("Mul", x, n.rounded(n.op("Sigmoid", x), 0.0039, 0)), 0.017, 20)


@either_sign
def test_a_residual_block_stays_in_8_bits(codes):
    n = Network(codes)
    x = n.rounded(n.op("Relu", n.conv(n.rounded("x"), 16, 16, 3)), 0.015, 0)
    x = n.rounded(n.op("MaxPool<kernel_shape=[2,2]>", x), 0.015, 0)
    y = n.rounded(n.conv(x, 16, 16, 3, group=16), 0.023, 0)
    y = n.rounded(n.op("Add", n.rounded(n.conv(y, 16, 16), 0.11), x))
    proto = n.model(IMAGE, y)
    assert quantized_work(proto) == [*ENTRY, "QConv", "MaxPool", "QConv", "QConv", "Transpose"]


def test_two_branches_meet_in_one_epilogue():
    n = Network()
    x = n.rounded("x")
    y = n.op("Add", n.rounded(n.conv(x, 16, 24), 0.05137), n.rounded(n.conv(x, 16, 24, 3), 0.07093))
    y = n.conv(n.rounded(n.op("Relu", y), 0.02071, 0), 24, 8)
    assert quantized_work(n.model(IMAGE, y)) == [*ENTRY, "QConv", "QConv", "QConv", "Transpose"]


@either_sign
def test_the_parts_of_a_concat_are_written_in_its_coding(codes):
    n = Network(codes)
    x = n.rounded("x")
    parts = [silu(n, n.conv(x, 16, 8)), silu(n, n.conv(x, 16, 16, 3))]
    y = n.rounded(n.op("Concat<axis=1>", *parts), 0.021, 15)
    y = n.rounded(n.op('Resize<mode="nearest">', y, '""', n.constant([1, 1, 2, 2])), 0.021, 15)
    layers = quantized_work(n.model(IMAGE, n.conv(y, 24, 8)))
    assert layers == [*ENTRY, "QConv", "QConv", "Concat", "Resize", "QConv", "Transpose"]


def test_squeeze_and_excite_reads_codes_and_a_float_gate():
    n = Network()
    x = silu(n, n.conv(n.rounded("x"), 16, 16, 3, group=16))
    gate = n.rounded(n.conv(n.rounded(n.op("GlobalAveragePool", x), 0.007), 16, 16))
    y = n.op("Mul", x, n.rounded(n.op("Sigmoid", gate), 0.0039, 0))
    pooling = ["Elementwise", "ReduceMean", "Elementwise"]
    layers = quantized_work(n.model(IMAGE, y))
    assert layers == [*ENTRY, "QConv", *pooling, "QConv", "Elementwise", "Transpose"]


def test_splitting_and_padding_move_codes():
    n = Network()
    x = n.rounded(n.conv(n.rounded("x"), 16, 16))
    first, second = n.op("Split<axis=1, num_outputs=2>", x, outputs=2)
    second = n.rounded(n.op("Pad", second, n.ints(0, 0, 1, 0, 0, 0, 0, 1)))
    layers = quantized_work(n.model(IMAGE, n.conv(first, 8, 8), n.conv(second, 8, 8)))
    assert layers.count("QConv") == 3
    assert layers.count("Elementwise") == 1


@pytest.mark.parametrize(
    "between",
    [
        lambda n, x: n.op('Resize<mode="linear">', x, '""', n.constant([1, 1, 2, 2])),
        lambda n, x: n.op("Pad", x, n.ints(0, 0, 1, 1, 0, 0, 1, 1), n.constant(0.5123)),
        lambda n, x: n.op("Concat<axis=2>", x, n.rounded(x, 0.4)),
        lambda n, x: n.op("Sigmoid", x),
    ],
)
def test_an_input_that_has_left_its_codes_is_not_rounded_again(between):
    n = Network()
    y = n.conv(between(n, n.rounded("x")), 16, 8)
    layers = quantized_work(n.model(IMAGE, y))
    assert "QConv" not in layers
    assert "DequantizeLinear" not in layers


@pytest.mark.parametrize(
    "options",
    [
        {"axis": None},
        {"axis": 1},
        {"axis": 1, "dtype": np.uint8, "zero_point": 128},
        {"axis": 1, "dtype": np.uint8, "zero_point": 117},
        {"axis": None, "zero_point": -9},
    ],
)
def test_weights_of_any_coding(options):
    n = Network()
    y = n.op("MatMul", n.rounded("x"), n.weights(32, 40, **options))
    y = n.rounded(n.op("Add", n.rounded(y, 0.06), n.constant(np.linspace(-1, 1, 40))))
    assert quantized_work(n.model(TOKENS, y)) == ["Elementwise", "QMatMul"]


def test_scales_along_the_depth_stay_float():
    n = Network()
    y = n.op("MatMul", n.rounded("x"), n.weights(32, 32, axis=0))
    assert quantized_work(n.model(TOKENS, y)) == ["Elementwise", "MatMul"]


@pytest.mark.parametrize("sign", [1, -1])
def test_quantization_aware_training_leaves_float_weights_and_batch_normalization(sign):
    n = Network(np.int8)
    coding = n.constant(np.linspace(0.002, 0.004, 8)), n.constant(np.zeros(8), np.int8)
    w = n.constant(n.generator.normal(0, 0.1, (8, 16, 3, 3)))
    w = n.op("DequantizeLinear<axis=0>", n.op("QuantizeLinear<axis=0>", w, *coding), *coding)
    statistics = [n.constant(np.linspace(0.5, 1.5, 8) * factor) for factor in (sign, 0.1, 0.2, 1)]
    y = n.op("BatchNormalization", n.op("Conv", n.rounded("x"), w), *statistics)
    layers = quantized_work(n.model(IMAGE, n.rounded(n.op("Relu", y))))
    assert layers == [*ENTRY, "QConv", "Transpose"]


def test_gemm_and_transposed_weights():
    n = Network()
    w = n.op("Transpose", n.weights(24, 32))
    y = n.rounded(n.op("MatMul", n.rounded("x"), w))
    y = n.op("Gemm<transB=1, alpha=0.5>", y, n.weights(16, 24), n.constant(np.arange(16) / 8))
    assert quantized_work(n.model("float[9,32] x", y)) == ["Elementwise", "QMatMul", "QMatMul"]


@either_sign
def test_qlinear_operators(codes):
    n = Network(codes)
    one = n.coding()
    x = n.op("QLinearConv", n.quantized("x"), *one, *n.weight_parts(16, 16, 3, 3), *one)
    x = n.op("MaxPool<kernel_shape=[2,2]>", x)
    y = n.op("QLinearConv", x, *one, *n.weight_parts(16, 16, 1, 1), *one, n.offsets(16))
    y = n.op("com.microsoft.QLinearAdd", x, *one, y, *one, *n.coding(0.047))
    layers = quantized_work(n.model(IMAGE, n.dequantized(y, 0.047)))
    assert layers == [*ENTRY, "QConv", "MaxPool", "QConv", "Transpose"]


@either_sign
def test_codes_enter_and_leave_the_graph(codes):
    n = Network(codes)
    zero = 128 if codes == np.int8 else 0
    parts = n.weight_parts(32, 24, axis=1)
    y = n.op("QLinearMatMul", "x", *n.coding(0.2, zero + 4), *parts, *n.coding())
    assert "QMatMul" in quantized_work(n.model(f"{np.dtype(codes).name}[9,32] x", y))


def test_qgemm():
    n = Network()
    x, parts = n.quantized("x"), n.weight_parts(24, 32)
    y = n.op("com.microsoft.QGemm<transB=1>", x, *n.coding(), *parts, n.offsets(24), *n.coding())
    assert quantized_work(n.model("float[9,32] x", y)) == ["Elementwise", "QMatMul"]


def test_dynamic_quantization_happens_inside_the_product():
    n = Network()
    codes, scale, zero_point = n.op("DynamicQuantizeLinear", "x", outputs=3)
    w, scales, zero_points = n.weight_parts(32, 48, axis=1)
    sums = n.op("Cast<to=1>", n.op("MatMulInteger", codes, w, zero_point, zero_points))
    y = n.op("Add", n.constant(np.arange(48) / 48), n.op("Mul", sums, n.op("Mul", scale, scales)))
    parts = n.weight_parts(48, 32, axis=None, dtype=np.uint8, zero_point=120)
    y = n.op("com.microsoft.DynamicQuantizeMatMul", n.op("Gelu", y), *parts)
    assert quantized_work(n.model(TOKENS, n.op("Add", y, "x"))) == ["QMatMul", "QMatMul"]


def test_a_dynamically_quantized_convolution():
    n = Network()
    codes, scale, zero_point = n.op("DynamicQuantizeLinear", "x", outputs=3)
    w, w_scale, w_zero_point = n.weight_parts(8, 16, 3, 3, axis=None)
    sums = n.op("ConvInteger<pads=[1,1,1,1]>", codes, w, zero_point, w_zero_point)
    y = n.op("Relu", n.op("Mul", n.op("Cast<to=1>", sums), n.op("Mul", scale, w_scale)))
    assert quantized_work(n.model(IMAGE, y)) == ["Transpose", "QConv", "Transpose"]


def test_integer_sums_that_leave_the_graph_stay_exact():
    n = Network()
    y = n.op("MatMulInteger", n.quantized("x"), n.weight_parts(32, 8)[0])
    assert quantized_work(n.model(TOKENS, y)) == ["Elementwise", "MatMulInteger"]


def test_only_the_rows_that_are_looked_up_are_dequantized():
    n = Network()
    rows = n.op("Gather", n.weights(10, 32, axis=None, dtype=np.uint8, zero_point=128), "i")
    gamma = n.op("DequantizeLinear", n.constant(np.arange(32) + 90, np.int8), n.constant(0.01))
    y = n.op("LayerNormalization", n.rounded(rows, 0.003), gamma)
    layers = quantized_work(n.model("int64[N,7] i", y))
    assert layers == ["Gather", "Elementwise", "LayerNormalization"]


def test_a_scale_that_arrives_at_run_time_is_left_alone():
    n = Network()
    scale = n.op("Div", n.op("ReduceMax<keepdims=0>", "x"), n.constant(255))
    x = n.op("DequantizeLinear", n.op("QuantizeLinear", "x", scale), scale)
    layers = quantized_work(n.model(TOKENS, n.op("MatMul", x, n.weights(32, 8, axis=1))))
    assert layers[-3:] == ["QuantizeLinear", "DequantizeLinear", "MatMul"]


def heads(n, x, perm):
    x = n.rounded(n.op("MatMul", x, n.weights(32, 32, axis=1)))
    x = n.rounded(n.op("Reshape", x, n.ints(0, 0, 4, 8)))
    return n.rounded(n.op(f"Transpose<perm={perm}>", x))


def attention(n, mask):
    """Returns the result and the weights."""
    x = n.rounded("x")
    scores = n.op("MatMul", heads(n, x, [0, 2, 1, 3]), heads(n, x, [0, 2, 3, 1]))
    scores = n.rounded(n.op("Mul", n.rounded(scores, 0.0713), n.constant(0.35)))
    weights = n.rounded(n.op("Softmax", mask(scores)), 0.0039, 0)
    y = n.rounded(n.op("MatMul", weights, heads(n, x, [0, 2, 1, 3])), 0.013)
    y = n.rounded(n.op("Transpose<perm=[0,2,1,3]>", y), 0.013)
    y = n.rounded(n.op("Reshape", y, n.ints(0, 0, 32)), 0.013)
    return n.op("MatMul", y, n.weights(32, 32, axis=1)), weights


@pytest.mark.parametrize("length", [2, 53])
@pytest.mark.parametrize("kind", ["none", "float", "bool"])
def test_attention_keeps_its_roundings(kind, length):
    n = Network()
    masks = {
        "none": lambda scores: scores,
        "float": lambda scores: n.rounded(n.op("Add", scores, "m"), 0.043),
        "bool": lambda scores: n.op("Where", "m", scores, n.constant(-9)),
    }
    y, _ = attention(n, masks[kind])
    mask = {"none": "", "float": ", float[N,1,1,L] m", "bool": ", bool[L,L] m"}[kind]
    layers = quantized_work(n.model("float[N,L,32] x" + mask, y), L=length)
    assert layers == ["Elementwise", *["QMatMul"] * 3, "RoundedAttention", "Elementwise", "QMatMul"]


def test_attention_whose_weights_are_read_stays_apart():
    n = Network()
    assert "Softmax" in quantized_work(n.model(TOKENS, *attention(n, lambda scores: scores)))


@pytest.mark.parametrize("scale", [0.031, np.inf])
def test_a_guard_against_nan_stays_if_the_scale_can_make_one(scale):
    n = Network()
    x = n.rounded("x", scale)
    y = n.op("Add", n.op("Where", n.op("IsNaN", x), n.constant(2), x), "x")
    assert quantized_work(n.model(TOKENS, y)) == ["Elementwise"]


def test_programs_reach_a_product_across_reshapes():
    n = Network()
    x = n.rounded("x")
    y = n.rounded(n.op("Reshape", x, n.ints(-1, 32)))
    y = n.rounded(n.op("Gemm", y, n.weights(32, 32, axis=1)))
    y = silu(n, n.op("Reshape", y, n.ints(-1, 7, 32)))
    assert quantized_work(n.model(TOKENS, n.op("Add", y, x))) == ["Elementwise", "QMatMul"]
