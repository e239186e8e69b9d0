"""Matrix products, Einsum and the recurrent layers."""

from random import Random

import ml_dtypes
import numpy as np
import pytest
from one_node import gives, is_refused, model_of, schema_types
from peer import matches_peer
from support import check, random, run

SHAPES = [
    ((3,), (3,)),
    ((3,), (2, 3, 4)),
    ((2, 5, 3), (3,)),
    ((2, 70, 3), (3, 4)),
    ((2, 1, 5, 3), (4, 3, 2)),
    ((5, 0), (0, 4)),
    ((0, 2, 3), (3, 4)),
]


@pytest.mark.parametrize(("left", "right"), SHAPES)
@pytest.mark.parametrize("dtype", schema_types("MatMul"))
def test_matmul(left, right, dtype):
    a, b = random(*left, dtype=dtype), random(*right, dtype=dtype, seed=1)
    gives((a.astype(float) @ b.astype(float)).astype(dtype), "MatMul", a, b)


def test_integer_products_are_exact_and_wrap():
    a, b = np.int64([[2**53 + 1, 2**62]]), np.int64([[3], [4]])
    gives(a @ b, "MatMul", a, b)
    gives(2 * (a @ b) - 7, "Gemm", a, b, np.int64(7), alpha=2.0, beta=-1.0)
    gives(a @ b, "Einsum", a, b, equation="ij,jk")


def test_gemm_transposes_a_stack_and_ignores_c_at_beta_zero():
    a, b, c = random(2, 3, 4), random(5, 3), np.full(5, np.nan, np.float32)
    gives(a.swapaxes(1, 2) @ b.T, "Gemm", a, b, c, transA=1, transB=1, beta=0.0)


@pytest.mark.parametrize(("left", "right"), SHAPES)
def test_quantized_products(left, right):
    a, b = 25 * random(*left, dtype=np.uint8), 25 * random(*right, dtype=np.int8)
    sums = np.asarray((a.astype(np.int32) - 9) @ (b.astype(np.int32) + 4))
    gives(sums, "MatMulInteger", a, b, np.uint8(9), np.int8(-4))
    scale = np.float32(1 / 16)
    inputs = (a, scale, np.uint8(9), b, scale, np.int8(-4), np.float32(0.5), np.int8(3))
    gives(np.clip(np.rint(sums / 128) + 3, -128, 127).astype(np.int8), "QLinearMatMul", *inputs)


@pytest.mark.parametrize("stacked", [False, True])
def test_quantized_parameters_for_each_row_and_column(stacked):
    a, b = random(2, 3, 3, dtype=np.uint8), random(2, 3, 3, dtype=np.uint8, seed=1)
    rows, columns = ((2, 3, 1), (2, 1, 3)) if stacked else ((3, 1), (3,))
    a_zero, b_zero = random(*rows, dtype=np.uint8), random(*columns, dtype=np.uint8)
    a_scale, b_scale = np.float32(0.5) ** (a_zero % 3), np.float32(0.5) ** (b_zero % 3)
    real = ((a - a_zero.astype(float)) * a_scale) @ ((b - b_zero.astype(float)) * b_scale)
    if not stacked:
        a_zero, a_scale = a_zero.ravel(), a_scale.ravel()
    inputs = (a, a_scale, a_zero, b, b_scale, b_zero, np.float32(1), np.int8(0))
    gives(np.rint(real).astype(np.int8), "QLinearMatMul", *inputs)


def test_float8_product_saturates():
    dtype = ml_dtypes.float8_e4m3fn
    one, zero = np.float32(1), np.zeros((), dtype)
    a, b = np.array([[1.5, 2], [448, 448]], dtype), np.array([[2], [0.5]], dtype)
    gives(np.array([[4], [448]], dtype), "QLinearMatMul", a, one, zero, b, one, zero, one, zero)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ii", [(3, 3)]),
        ("iij->ji", [(3, 3, 2)]),
        ("bA", [(2, 3)]),
        (",", [(), ()]),
        ("i,j", [(2,), (3,)]),
        ("ij,ij->", [(2, 1), (2, 3)]),
        ("...ij, ...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...j,j->...i", [(2, 3, 1, 4), (4,)]),
        ("ab,cd,bc,de->ea", [(2, 3), (4, 5), (3, 4), (5, 2)]),
        ("bi,bj,bk->bijk", [(2, 3), (2, 1), (2, 4)]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
def test_einsum(equation, shapes, dtype):
    inputs = [random(*shape, dtype=dtype, seed=i) for i, shape in enumerate(shapes)]
    gives(np.einsum(equation, *inputs), "Einsum", *inputs, equation=equation)


def test_einsum_of_a_long_chain_is_not_exponential():
    letters = "abcdefghijklmnopqrstu"
    inputs = [random(8, 8, dtype=np.float64, seed=i) for i in range(20)]
    equation = ",".join(letters[i : i + 2] for i in range(20))
    gives(np.linalg.multi_dot(inputs), "Einsum", *inputs, equation=equation)


CELLS = {"RNN": (1, 1, 2), "GRU": (3, 2, 2), "LSTM": (4, 3, 3)}
ACTIVATIONS = ["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"]


def recurrent_inputs(op, ways, dtype=np.float32):
    rows = CELLS[op][0] * 5
    shapes = [(4, 3, 2), (ways, rows, 2), (ways, rows, 5), (ways, 2 * rows), (ways, 3, 5)]
    shapes += [(ways, 3, 5), (ways, 15)] if op == "LSTM" else []
    inputs = [random(*shape, dtype=dtype, seed=i) / 3 for i, shape in enumerate(shapes)]
    return [*inputs[:4], np.int32([4, 1, 3]), *inputs[4:]]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("op", CELLS)
def test_recurrent(op, seed):
    rng = Random(seed)
    direction = ["forward", "reverse", "bidirectional"][seed % 3]
    ways = 2 if direction == "bidirectional" else 1
    attributes = {"direction": direction, "hidden_size": 5, "outputs": CELLS[op][2]}
    if rng.random() < 0.5:
        attributes["clip"] = 0.6
    if rng.random() < 0.5:
        attributes["activations"] = rng.choices(ACTIVATIONS, k=ways * CELLS[op][1])
    if op != "RNN":
        attributes["input_forget" if op == "LSTM" else "linear_before_reset"] = seed % 2
    inputs = recurrent_inputs(op, ways)
    inputs[3:] = [value if rng.random() < 0.7 else None for value in inputs[3:]]
    matches_peer(op, *inputs, **attributes)


@pytest.mark.parametrize(
    "names",
    [
        ["HardSigmoid", "Tanh", "ScaledTanh"],
        ["Sigmoid", "Elu", "LeakyRelu"],
        ["Affine", "ThresholdedRelu", "Tanh"],
    ],
)
def test_activation_parameters_go_to_the_functions_that_take_them(names):
    parameters = {"activation_alpha": [0.3, 0.7], "activation_beta": [0.4, 1.5]}
    inputs = recurrent_inputs("LSTM", 1)
    matches_peer("LSTM", *inputs, hidden_size=5, activations=names, **parameters)


@pytest.mark.parametrize("op", CELLS)
def test_an_empty_sequence_ends_in_zeros(op):
    inputs = recurrent_inputs(op, 1)
    inputs[4] = np.int32([4, 0, 2])
    matches_peer(op, *inputs, hidden_size=5, outputs=CELLS[op][2])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("op", CELLS)
def test_batch_first_layout(op, dtype):
    attributes = {"direction": "bidirectional", "outputs": CELLS[op][2]}
    inputs = recurrent_inputs(op, 2, dtype)
    y, *states = run(*model_of(op, *inputs, **attributes))
    swapped = [v.swapaxes(0, 1) if i in (0, 5, 6) else v for i, v in enumerate(inputs)]
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    check(*model_of(op, *swapped, layout=1, **attributes), expected)


A, BYTES, RNN = random(2, 3), random(2, 2, dtype=np.uint8), recurrent_inputs("RNN", 1)


@pytest.mark.parametrize(
    ("message", "op", "inputs", "attributes"),
    [
        ("inner dimension", "MatMul", (A, A), {}),
        ("input C", "Gemm", (A, A, random(3)), {"transB": 1}),
        ("b_zero_point has size 3", "MatMulInteger", (BYTES, BYTES, None, np.uint8([1, 2, 3])), {}),
        (
            "group_indices holds -1",
            "GroupedMatMul",
            (A, random(2, 3, 4), np.int64([[0], [-1]])),
            {},
        ),
        ("found 1 terms for 2 inputs", "Einsum", (A, A), {"equation": "ij"}),
        ("has 3 letters", "Einsum", (A,), {"equation": "ijk"}),
        ("no input has", "Einsum", (A,), {"equation": "ij->k"}),
        ("repeats a letter", "Einsum", (A,), {"equation": "ij->ii"}),
        ("found '-i'", "Einsum", (A,), {"equation": "ij-i"}),
        ("diagonal", "Einsum", (A,), {"equation": "ii"}),
        ("sizes 3 and 2", "Einsum", (A, A), {"equation": "ij,jk"}),
        ("'direction' is 'both'", "RNN", RNN, {"direction": "both"}),
        ("unknown function 'Swish'", "RNN", RNN, {"activations": ["Swish"]}),
        ("hidden size", "RNN", RNN, {"hidden_size": 4}),
        ("input W has size 5", "GRU", RNN, {}),
        ("sequence_lens holds 5", "RNN", (*RNN[:4], np.int32([1, 5, 1])), {}),
    ],
)
def test_refusals(message, op, inputs, attributes):
    is_refused(message, op, *inputs, **attributes)
