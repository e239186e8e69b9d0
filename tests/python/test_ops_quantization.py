"""Quantization, packed codes, and the operators that ONNX Runtime's tools write."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from one_node import code_of, gives, is_refused, matches_onnx, model_of, result, schema_types
from support import assert_close, onnx_reference, random, run

# Elements and bytes in a block.
GGUF = {
    "q1_0": (128, 18),
    "q2_0": (64, 18),
    "q4_0": (32, 18),
    "q4_1": (32, 20),
    "q5_0": (32, 22),
    "q5_1": (32, 24),
    "q8_0": (32, 34),
    "q8_1": (32, 36),
    "q2_k": (256, 84),
    "q3_k": (256, 110),
    "q4_k": (256, 144),
    "q5_k": (256, 176),
    "q6_k": (256, 210),
    "q8_k": (256, 292),
    "tq1_0": (256, 54),
    "tq2_0": (256, 66),
    "iq4_nl": (32, 18),
    "iq4_xs": (256, 136),
    "mxfp4": (32, 17),
    "nvfp4": (64, 36),
}


def codes(*shape, dtype=np.uint8, limit=256):
    return np.random.default_rng(shape).integers(0, limit, shape).astype(dtype)


def scales(*shape):
    return np.abs(random(*shape)) / np.float32(10) + np.float32(0.05)


@pytest.mark.parametrize("dtype", schema_types("QuantizeLinear", 2), ids=str)
def test_every_type_and_granularity(dtype):
    x = random(5, 7, 11) * 3
    for shape, attributes in [
        ((), {}),
        ((7,), {}),
        ((11,), {"axis": -1}),
        ((5, 3, 11), {"block_size": 3}),
        ((5, 7, 3), {"block_size": 4, "axis": 2}),
    ]:
        zero_point = codes(*shape, dtype=dtype, limit=1 if "float" in dtype.name else 2)
        matches_onnx("QuantizeLinear", x, scales(*shape), zero_point, **attributes)
        quantized = result("QuantizeLinear", x, scales(*shape), zero_point, **attributes)
        matches_onnx("DequantizeLinear", quantized, scales(*shape), zero_point, **attributes)
    assert result("QuantizeLinear", x[:0], scales(7), output_dtype=code_of(dtype)).size == 0


def test_rounding_and_saturation():
    x = np.float32([0.5, 1.5, 2.5, -0.5, 1e30, -np.inf])
    gives(np.int8([1, 3, 3, 1, 127, -128]), "QuantizeLinear", x, np.float32([1]), np.int8([1]))
    gives(np.uint8([2, 4]), "QuantizeLinear", np.int32([5, 7]), np.int32(2))
    scale = np.array(0.25, ml_dtypes.float8_e8m0fnu)
    gives(np.float16([2]), "DequantizeLinear", np.int32([8]), scale, output_dtype=10)


@pytest.mark.parametrize("x", [random(999), np.abs(random(9)), -np.abs(random(9)), random(4) * 0])
def test_dynamic_quantization(x):
    matches_onnx("DynamicQuantizeLinear", x, outputs=3)


@pytest.mark.parametrize("word", [np.uint8, np.uint32])
@pytest.mark.parametrize(
    "grouping", [{"bits": 3}, {"radix": 3, "group_size": 5}, {"radix": 7, "group_size": 22}]
)
def test_packing(word, grouping):
    x = codes(2, 47, 3, limit=grouping.get("radix", 8))
    matches_onnx("Pack", x, axis=1, output_type=code_of(word), **grouping)
    packed = result("Pack", x, axis=1, output_type=code_of(word), **grouping)
    gives(x, "Unpack", packed, 47, axis=1, **grouping)


@pytest.mark.parametrize("name", GGUF)
def test_gguf_formats(name):
    elements, size = GGUF[name]
    proto, feeds = model_of(
        "DequantizePacked", codes(300 * size), format=f"gguf:{name}", shape=[300, elements]
    )
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(run(proto, feeds), onnx_reference(proto, feeds))


@pytest.mark.parametrize(
    ("message", "op", "inputs", "attributes"),
    [
        ("their axis", "QuantizeLinear", (random(2, 3), scales(2)), {}),
        ("zero points", "QuantizeLinear", (random(2, 3), scales(3), codes(2)), {}),
        ("blocks", "DequantizeLinear", (codes(2, 5), scales(2, 2)), {"block_size": 2}),
        ("'block_size' is -1", "DequantizeLinear", (codes(2), scales()), {"block_size": -1}),
        (
            "zero point is uint8",
            "QuantizeLinear",
            (random(), scales(), codes()),
            {"output_dtype": 3},
        ),
        ("either 'bits'", "Pack", (codes(2),), {"bits": 2, "radix": 3}),
        ("do not fit", "Pack", (codes(2),), {"radix": 2, "group_size": 2**40}),
        ("the code 4", "Pack", (np.uint8([4]),), {"bits": 2}),
        ("count needs", "Unpack", (codes(2), 9), {"bits": 2}),
        ("the group 243", "Unpack", (np.uint8([243]), 5), {"radix": 3, "group_size": 5}),
        ("bytes needed", "DequantizePacked", (codes(17),), {"format": "gguf:q4_0", "shape": [32]}),
        ("multiple of 32", "DequantizePacked", (codes(18),), {"format": "gguf:q4_0", "shape": [9]}),
        (
            "'gguf:iq1_s'",
            "DequantizePacked",
            (codes(50),),
            {"format": "gguf:iq1_s", "shape": [256]},
        ),
        ("3 for each", "com.microsoft.QLinearConcat", (scales(), codes(), codes(2)), {"axis": 0}),
    ],
)
def test_bad_input_is_refused(message, op, inputs, attributes):
    is_refused(message, op, *inputs, **attributes)


def contrib_cases(dtype):
    """(operator, inputs, attributes), with codes of one type."""

    def operand(*shape):
        return [codes(*shape, dtype=dtype), scales() / len(shape) / 4, dtype(100 + len(shape))]

    out = [np.float32(0.03), dtype(7)]
    unit = [np.float32(1 / 256), dtype(np.iinfo(dtype).min)]
    # Weights of 7 bits, since ONNX Runtime's sums of two products saturate on some processors.
    columns = [
        codes(9, 5, dtype=np.int8, limit=64),
        scales(5) / 50,
        codes(5, dtype=np.int8, limit=9),
    ]
    a, a_scale, a_zero = operand(4, 9)
    pool = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}
    return [
        ("Gelu", [random(3, 9)], {}),
        ("BiasGelu", [random(3, 9), random(9)], {}),
        ("FastGelu", [random(3, 9), random(9)], {}),
        ("QuickGelu", [random(3, 9)], {}),
        ("QuantizeLinear", [random(3, 9), scales(3), codes(3, dtype=dtype)], {"axis": 0}),
        ("DequantizeLinear", operand(3, 9), {}),
        ("QLinearAdd", [*operand(3, 9), *operand(9), *out], {}),
        ("QLinearMul", [*operand(3, 9), *operand(9), *out], {}),
        ("QLinearSigmoid", [*operand(3, 9), *unit], {}),
        ("QLinearLeakyRelu", [*operand(3, 9), *out], {"alpha": 0.3}),
        ("QLinearSoftmax", [*operand(2, 3, 4), *unit], {"axis": 1, "opset": 13}),
        ("QLinearSoftmax", [*operand(2, 3, 4), *unit], {"axis": 1, "opset": 11}),
        ("QLinearConcat", [*out, *operand(3, 9), *operand(2, 9)], {"axis": 0}),
        ("QLinearWhere", [random(9, dtype=bool), *operand(3, 9), *operand(9), *out], {}),
        ("QLinearAveragePool", [*operand(2, 3, 6, 5), *out], pool),
        ("QLinearAveragePool", [*operand(2, 6, 5, 3), *out], pool | {"channels_last": 1}),
        ("QLinearGlobalAveragePool", [*operand(2, 3, 6, 5), *out], {}),
        ("QLinearGlobalAveragePool", [*operand(2, 6, 5, 3), *out], {"channels_last": 1}),
        (
            "QGemm",
            [*operand(9, 4), *columns, codes(5, dtype=np.int32)],
            {"transA": 1, "alpha": 0.5},
        ),
        ("QGemm", [*operand(4, 9), columns[0].T, *columns[1:], None, *out], {"transB": 1}),
        ("DynamicQuantizeMatMul", [random(2, 4, 9), *columns, random(5)], {}),
        ("MatMulIntegerToFloat", [a, columns[0], a_scale, columns[1], a_zero, columns[2]], {}),
    ]


def both_runtimes(op, *inputs, **attributes):
    proto, feeds = model_of(f"com.microsoft.{op}", *inputs, **attributes)
    proto.ir_version = 10
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    return run(proto, feeds), session.run(None, feeds)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"), contrib_cases(np.uint8) + contrib_cases(np.int8)
)
def test_contrib_operators_match_onnx_runtime(op, inputs, attributes):
    (ours,), (theirs,) = both_runtimes(op, *inputs, **attributes)
    if theirs.dtype == np.float32:
        assert_close(ours, theirs)
        return
    # The two round in different places, so a value near a tie may land on the next code.
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    distance = np.abs(ours.astype(int) - theirs)
    assert distance.max() <= 1
    assert distance.mean() < 0.1


def test_a_missing_zero_point_keeps_the_type():
    x, one = np.int8([-3, 100]), np.float32(1)
    gives(np.int8([-6, 127]), "com.microsoft.QLinearAdd", x, one, None, x, one, None, one)


@pytest.mark.parametrize("shape", [(2,), (2, 12)])
def test_dynamically_quantized_lstm(shape):
    w, r = (codes(2, size, 12, dtype=np.int8, limit=64) - 32 for size in (5, 3))
    parameters = [scales(*shape) / 10, np.zeros(shape, np.int8)]
    ours, theirs = both_runtimes(
        "DynamicQuantizeLSTM",
        *[random(4, 2, 5), w, r, random(2, 24), None, None, None, None, *parameters, *parameters],
        hidden_size=3,
        direction="bidirectional",
        outputs=3,
    )
    # ONNX Runtime also rounds the input and the state to 8 bits.
    assert_close(ours, theirs, tolerance=0.01)
