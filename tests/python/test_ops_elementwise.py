"""Elementwise operators and casts: every type, the ends of each range, and bad input."""

import math

import ml_dtypes
import numpy as np
import onnx
import pytest
from one_node import code_of, gives, is_refused, matches_onnx, model_of, result, schema_types
from support import check, layer_types, model, random

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Cos Cosh Elu Erf Exp Expm1
Floor Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Log1p Mish Neg Not Reciprocal Relu Round
Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu"""
BINARY = """Add And BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less
LessOrEqual Max Min Mod Mul Or Sub Sum Xor"""
NARROW_FLOATS = [
    dtype for dtype in schema_types("Cast") if "float" in dtype.name and dtype.itemsize <= 2
]
BIG = 2**62 + 1
NAN, INF = math.nan, math.inf


def spread(dtype, *shape, seed=0):
    """Values with no zeros; integers reach the ends of their range."""
    generator = np.random.default_rng(seed)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True) | 2
    if dtype.kind == "O":
        return generator.choice(["", "a", "ab"], shape).astype(object)
    return random(*shape, dtype=dtype, seed=seed)


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("op", UNARY.split())
def test_unary_in_every_type(op):
    for dtype in schema_types(op):
        x = random(3, 100, dtype=dtype) if op == "Shrink" else spread(dtype, 3, 100)
        if op in ("Erf", "Gelu", "HardSwish") and dtype == np.float64:
            continue  # onnx's evaluator has only float32's precision for these
        matches_onnx(op, x)
    assert result(op, x[:0]).shape == (0, 100)


def test_full_precision_in_float64():
    x = np.linspace(-6, 6, 25)
    gives(np.vectorize(math.erf)(x), "Erf", x)
    gives(np.vectorize(math.erfc)(x), "Erfc", x)
    gives(x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2, "Gelu", x)
    gives(x * np.clip(x + 3, 0, 6) / 6, "HardSwish", x)


def test_gelu_keeps_its_negative_tail():
    x = np.linspace(-8, 0, 1001, dtype=np.float32)
    exact = result("Gelu", x.astype(np.float64))
    np.testing.assert_allclose(result("Gelu", x), exact, rtol=5e-4, atol=5e-8)


@pytest.mark.parametrize("op", BINARY.split())
def test_binary_in_every_type(op):
    for dtype in schema_types(op):
        matches_onnx(op, spread(dtype, 3, 1, 70), spread(dtype, 5, 1, seed=1))
    assert result(op, spread(dtype, 0, 1), spread(dtype, 4)).shape == (0, 4)


@pytest.mark.parametrize(
    "shapes",
    [((), ()), ((7,), ()), ((2, 1, 3, 1), (5, 1, 4)), ((300, 1), (300,)), ((9, 40, 3), (40, 3))],
)
def test_broadcasting(shapes):
    a, b = (spread(np.dtype(np.int64), *shape, seed=i) // 4 for i, shape in enumerate(shapes))
    gives(a - b, "Sub", a, b)
    gives(b - a, "Sub", b, a)


def test_variadic_operands_broadcast_together():
    operands = [random(*shape, dtype=np.float64) for shape in [(4,), (3, 1), (), (2, 1, 1)] * 3]
    gives(sum(operands) / len(operands), "Mean", *operands)
    gives(operands[0], "Max", operands[0])


def test_where_in_every_type():
    condition = random(4, 1, 3, dtype=bool)
    for dtype in schema_types("Where", 1):
        x, y = spread(dtype, 5, 1), spread(dtype, 3, seed=1)
        gives(np.where(condition, x, y), "Where", condition, x, y)


@pytest.mark.parametrize("op", ["Relu", "LeakyRelu", "Elu", "Celu", "Selu", "HardSigmoid", "Sign"])
def test_nan_passes_through(op):
    assert np.isnan(result(op, np.array([NAN])))


def test_nan_wins_min_max_and_clip():
    a, b = np.array([NAN, 1.0]), np.array([1.0, NAN])
    gives(np.array([NAN, NAN]), "Min", a, b)
    gives(np.array([NAN, NAN]), "Max", a, b)
    gives(np.array([NAN, 0.5]), "Clip", a, 0.0, 0.5)
    gives(floats(NAN), "Clip", floats(1), None, np.float32(NAN))
    gives(floats(NAN), "Clip", floats(1), np.float32(NAN))


def test_activations_do_not_overflow():
    x = np.array([-1e4, 1e4])
    for op in ("Softplus", "Mish", "Swish", "Gelu"):
        gives(np.array([0, 1e4]), op, x)


def test_integers_stay_exact():
    gives(np.array([BIG // 3, -(BIG // 3)]), "Div", [BIG, -BIG], 3)
    gives(np.array([False]), "Equal", [BIG], BIG - 1)
    gives(np.array([BIG, BIG + 1]), "Clip", [0, BIG + 2], BIG, BIG + 1)
    gives(np.array([3**39, 0, -1, 1]), "Pow", [3, 2, -1, 0], [39, -1, -3, 0])
    gives(np.array([3**39, 3]), "Pow", [3, 10], floats(39, 0.5))
    gives(np.array([BIG - 2, 0, 1, -1]), "Shrink", [BIG, 1, 3, -3], lambd=1.5, bias=1.5)
    gives(np.array([-(2**63)]), "Abs", [-(2**63)])
    gives(np.array([0]), "Mod", [-(2**63)], -1)
    gives(np.array([-6, BIG]), "PRelu", [-2, BIG], [3])
    top = np.array([2**64 - 1], np.uint64)
    gives(top, "Clip", top, np.uint64(5))


def test_shifts_past_the_width():
    for dtype in schema_types("BitShift"):
        counts = np.array([0, 1, 7, 8, 31, 32, 63, 64, 100, -1]).astype(dtype)
        for direction in ("LEFT", "RIGHT"):
            matches_onnx("BitShift", spread(dtype, 6, 1), counts, direction=direction)


@pytest.mark.parametrize(
    ("message", "op", "inputs", "attributes"),
    [
        ("division by zero", "Div", ([1], [0]), {}),
        ("division by zero", "Mod", ([1], [0]), {}),
        ("overflows int64", "Div", ([-(2**63)], [-1]), {}),
        ("overflows int32", "Div", (np.int32([-(2**31)]), np.int32([-1])), {}),
        ("broadcast", "Add", ([1, 2], [1, 2, 3]), {}),
        ("broadcast", "PRelu", ([1.0], [1.0, 2.0]), {}),
        ("do not agree", "SwiGLU", ([1.0, 2.0], [1.0]), {}),
        ("min has 2 elements", "Clip", ([1], [1, 2]), {}),
        ("'fmod' is 2", "Mod", ([1], [1]), {"fmod": 2}),
        ("LEFT, RIGHT", "BitShift", ([1], [1]), {"direction": "L"}),
        ("none, tanh", "Gelu", ([1.0],), {"approximate": "fast"}),
        ("not an element type", "Cast", ([1],), {"to": 99}),
        ("complex64", "Cast", ([1],), {"to": onnx.TensorProto.COMPLEX64}),
        ("as wide as int64", "BitCast", ([1],), {"to": onnx.TensorProto.FLOAT}),
        ("'1x', expected a number", "Cast", (np.array(["1x"], object),), {"to": 1}),
    ],
)
def test_bad_input_is_refused(message, op, inputs, attributes):
    is_refused(message, op, *inputs, **attributes)


@pytest.mark.parametrize("dtype", NARROW_FLOATS, ids=str)
def test_every_code_of_a_narrow_float(dtype):
    """Decodes all codes, and encodes them, the ties between them, and either side of each tie."""
    codes = np.arange(2 ** ml_dtypes.finfo(dtype).bits).astype(f"u{dtype.itemsize}").view(dtype)
    with np.errstate(invalid="ignore"):
        values = codes.astype(np.float32)
    np.testing.assert_array_equal(result("Cast", codes, to=code_of(np.float32)), values)

    finite = np.unique(values[np.isfinite(values)])
    ties = finite[:-1] / 2 + finite[1:] / 2
    x = np.concatenate([finite, ties, np.nextafter(ties, -INF), np.nextafter(ties, INF)])
    if dtype == ml_dtypes.float8_e8m0fnu:
        for mode in ("up", "down", "nearest"):
            encoded = result("Cast", x, to=code_of(dtype), round_mode=mode)
            expected = onnx.numpy_helper.to_float8e8m0(x, True, mode)
            np.testing.assert_array_equal(encoded.view(np.uint8), expected.view(np.uint8))
    else:
        x = np.append(x, floats(-INF, INF))
        encoded = result("Cast", x, to=code_of(dtype), saturate=0)
        np.testing.assert_array_equal(encoded.astype(float), x.astype(dtype).astype(float))


def test_cast_between_all_types():
    types = [t for t in schema_types("Cast") if t not in (object, ml_dtypes.float8_e8m0fnu)]
    x = floats(0, 1, 1, 0, 1)
    for source in types:
        to = [f"y{code_of(t)} = Cast<to = {code_of(t)}>(x0)" for t in types]
        proto, feeds = model_of("Identity", x.astype(source))
        for line, target in zip(to, types, strict=True):
            proto.graph.node.append(onnx.parser.parse_node(line))
            proto.graph.output.add(name=f"y{code_of(target)}")
        check(proto, feeds, [x.astype(t) for t in [source, *types]])


def test_cast_of_large_integers():
    gives(np.array([1, -56], np.int8), "Cast", [BIG, 200], to=code_of(np.int8))
    gives(np.array([2**64 - 1], np.uint64), "Cast", [-1], to=code_of(np.uint64))
    # Just past a tie, by less than a double can hold.
    assert result("Cast", [2**62 + 2**38 + 1], to=code_of(np.float32)) == 2.0**62 + 2.0**39


def test_cast_to_narrow_integers():
    dtype = ml_dtypes.int4
    gives(np.array([-8, 7, 0, 0], dtype), "Cast", floats(-8.5, 7.5, 8, NAN), to=code_of(dtype))
    gives(np.array([-8, 7], dtype), "Cast", [8, -9], to=code_of(dtype))


def test_cast_to_and_from_text():
    text = np.array(["0.1", "-2.5", "1e-07", "NaN", "INF", "-INF"], object)
    values = floats(0.1, -2.5, 1e-7, NAN, INF, -INF)
    gives(text, "Cast", values, to=onnx.TensorProto.STRING)
    gives(values, "Cast", text, to=code_of(np.float32))
    gives(np.array([str(BIG), "-1"], object), "Cast", [BIG, -1], to=onnx.TensorProto.STRING)
    gives(np.array([-BIG, 100]), "Cast", np.array([str(-BIG), "100.5"], object), to=7)
    x = random(50, dtype=np.float64)
    back = result("CastLike", result("Cast", x, to=onnx.TensorProto.STRING), x)
    np.testing.assert_array_equal(back, x)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y = Add(s, k)", lambda s: s + 3),
        ("d = Sub(k, s) y = Abs(d)", lambda s: abs(3 - s)),
        ("d = Sub(s, k) y = Div(d, two)", lambda s: np.trunc((s - 3) / 2)),
        ("d = Sub(s, k) y = Mod(d, two)", lambda s: (s - 3) % 2),
        ("d = Sub(s, k) y = Mod<fmod = 1>(d, two)", lambda s: np.fmod(s - 3, 2)),
        ("p = ReduceProd(s) y = Max(p, s, k)", lambda s: np.maximum(max(s.prod(), 3), s)),
        ("n = Neg(k) e = Equal(s, n) y = Where(e, k, s)", lambda s: s),
        ("n = Mul(s, big) m = Cast<to = 6>(n) y = Cast<to = 7>(m)", lambda s: np.int32(s << 29)),
    ],
)
def test_arithmetic_on_shapes_needs_no_kernel(formula, expected):
    proto = model(
        f"g (float[N,M] x) => (int64[2] y) {{ s = Shape(x) {formula} }}",
        {"k": [3], "two": [2], "big": [2**29]},
    )
    for shape in [(3, 3), (0, 2), (7, 4)]:
        feeds = {"x": random(*shape)}
        engine = check(proto, feeds, [expected(np.array(shape)).astype(np.int64)])
        assert layer_types(engine) == ["Dims"]


def test_any_byte_but_zero_is_true():
    mask = np.uint8([0, 1, 2, 255]).view(bool)
    gives(np.float32([0, 1, 1, 1]), "Cast", mask, to=1)
    gives(np.array([False, True, True, True]), "Equal", mask, np.array(True))
