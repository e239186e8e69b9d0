"""The GPU column of docs/operators.md is true of ONNX's node cases, and of the forms here."""

import logging
import re
from collections import defaultdict

import numpy as np
import onnx
import onnx_cases
import pytest
from conftest import ROOT
from one_node import code_of, model_of
from support import build, random

MS = "com.microsoft."
DEVICE_TYPES = {code_of(letter) for letter in "efbhiqBHIQ?"}  # float16, float32, integers, bool
# These drop axes that come at run time and may repeat, so the result's rank is not known.
UNKNOWN_RANK = ("test_reduce_log_sum_asc_axes", "test_reduce_log_sum_desc_axes")

# For the operators that the page qualifies, the cases that stay on the host.
EXCEPTIONS = {
    "Attention": r"nonpad|padded_kv|window(?!_default)|softcap|qk_matmul",
    "BatchNormalization": r"training",
    "Dropout": r"training|mask",
    "Einsum": r"trace",
    "GRU": r"unusual",
    "LSTM": r"unusual",
    "MaxPool": r"signed|argmax",
    "QLinearConv": r"^test_",
    "QLinearMatMul": r"^test_",
    "RNN": r"unusual",
    "ScatterElements": r"mean",
    "ScatterND": r"mean",
    MS + "DynamicQuantizeMatMul": r"plain",
    MS + "MatMulNBits": r"plain",
    MS + "MultiHeadAttention": r"packed",
}

X, ROW, SQUARE, IMAGE = random(2, 3, 8), random(8), random(8, 8), random(1, 2, 4, 4)
SCALE = (np.float32(0.1), np.uint8(3))
CODES, MATRIX = (IMAGE.astype(np.uint8), *SCALE), (random(8, 8, dtype=np.uint8), *SCALE)
QKV = (X, random(8, 24), random(24))
NIBBLES, NIBBLE_SIZES = random(8, 1, 8, dtype=np.uint8), {"K": 8, "N": 8, "block_size": 16}
LSTM_CODES, LSTM_SCALE = random(1, 8, 32, dtype=np.uint8), (np.float32([0.1]), np.uint8([3]))


def form(op, *inputs, label="plain", **attributes):
    return op, label, model_of(op, *inputs, **attributes)[0]


def weighted_form(op, *inputs, **attributes):
    """All inputs but the first are constants."""
    proto, feeds = model_of(op, *inputs, **attributes)
    for value in proto.graph.input[1:]:
        proto.graph.initializer.append(onnx.numpy_helper.from_array(feeds[value.name], value.name))
    del proto.graph.input[1:]
    return op, "weighted", proto


def unusual_recurrence(op, gates, functions):
    weights = random(1, gates * 8, 8)
    activations = ["Softsign"] * functions
    return form(op, X, weights, weights, label="unusual", hidden_size=8, activations=activations)


# For operators, and exceptions, of which ONNX has no case.
FORMS = [
    unusual_recurrence("RNN", 1, 1),
    unusual_recurrence("GRU", 3, 2),
    unusual_recurrence("LSTM", 4, 3),
    form("Einsum", X, SQUARE, equation="bij,kj->bki"),
    form("Einsum", SQUARE, label="trace", equation="ii"),
    form("Erfc", X),
    form("MaxPool", IMAGE.astype(np.int8), label="signed", kernel_shape=[2, 2]),
    weighted_form("QLinearConv", *CODES, random(2, 2, 3, 3, dtype=np.uint8), *SCALE, *SCALE),
    weighted_form("QLinearMatMul", *MATRIX, *MATRIX, *SCALE),
    weighted_form(MS + "DynamicQuantizeMatMul", X, *MATRIX),
    form(MS + "MatMulNBits", X, NIBBLES, ROW, **NIBBLE_SIZES),
    weighted_form(MS + "MatMulNBits", X, NIBBLES, ROW, **NIBBLE_SIZES),
    form("SimplifiedLayerNormalization", X, ROW),
    form(MS + "Attention", *QKV, num_heads=2),
    form(MS + "Attention", *QKV, label="unidirectional", num_heads=2, unidirectional=1),
    form(MS + "Attention", *QKV, None, random(2, 2, 2, 5, 4), label="cached", num_heads=2),
    form(MS + "BiasGelu", X, ROW),
    form(MS + "DequantizeLinear", *CODES),
    form(
        MS + "DynamicQuantizeLSTM",
        *(X, LSTM_CODES, LSTM_CODES, *[None] * 5, *LSTM_SCALE, *LSTM_SCALE),
        hidden_size=8,
    ),
    form(MS + "DynamicQuantizeMatMul", X, *MATRIX),
    form(
        MS + "EmbedLayerNormalization",
        *(random(2, 3, dtype=np.int32), None, SQUARE, SQUARE, None, ROW, ROW),
    ),
    form(MS + "FastGelu", X, ROW),
    form(MS + "FusedConv", IMAGE, random(2, 2, 3, 3), activation="Relu"),
    form(MS + "FusedGemm", SQUARE, SQUARE, ROW, activation="Relu"),
    form(MS + "FusedMatMul", X, SQUARE, alpha=0.5),
    form(MS + "Gelu", X),
    form(MS + "MultiHeadAttention", X, X, X, num_heads=2),
    form(MS + "MultiHeadAttention", X, X, X, label="unidirectional", num_heads=2, unidirectional=1),
    form(
        MS + "MultiHeadAttention",
        X,
        X,
        X,
        *[None] * 3,
        *[random(2, 2, 5, 4)] * 2,
        label="cached",
        num_heads=2,
    ),
    form(MS + "MultiHeadAttention", random(2, 3, 2, 3, 4), label="packed", num_heads=2),
    form(MS + "QGemm", *MATRIX, *MATRIX),
    form(MS + "QLinearAdd", *CODES, *CODES, *SCALE),
    form(MS + "QLinearAveragePool", *CODES, *SCALE, kernel_shape=[2, 2]),
    form(MS + "QLinearConcat", *SCALE, *CODES, *CODES, axis=0),
    form(MS + "QLinearGlobalAveragePool", *CODES, *SCALE),
    form(MS + "QLinearLeakyRelu", *CODES, *SCALE),
    form(MS + "QLinearMul", *CODES, *CODES, *SCALE),
    form(MS + "QLinearSigmoid", *CODES, *SCALE),
    form(MS + "QLinearSoftmax", *CODES, *SCALE, axis=1, opset=13),
    form(MS + "QLinearWhere", IMAGE > 0, *CODES, *CODES, *SCALE),
    form(MS + "QuantizeLinear", X, *SCALE),
    form(MS + "QuickGelu", X),
    form(MS + "SkipLayerNormalization", X, X, ROW, ROW),
    form(MS + "SkipSimplifiedLayerNormalization", X, X, ROW),
]


def documented_places():
    """The GPU column, by operator."""
    places, prefix = {}, ""
    for line in (ROOT / "docs/operators.md").read_text(encoding="utf-8").splitlines():
        if line.startswith("## "):
            prefix = "" if line == "## ai.onnx" else line[3:] + "."
        elif row := re.fullmatch(r"\| (?!Operator )(\w+).* \| (.+) \|", line):
            places[prefix + row[1]] = row[2]
    return places


PLACES = documented_places()


def node_cases():
    """Those of one operator, whose inputs and outputs are tensors of the device's types."""
    for case in onnx_cases.collect():
        if case.suite != "node" or "_expanded" in case.name or case.name in UNKNOWN_RANK:
            continue
        proto = onnx.load(case.folder / "model.onnx")
        graph = proto.graph
        ops = {f"{node.domain}.{node.op_type}".lstrip(".") for node in graph.node} - {"Constant"}
        types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
        if len(ops) == 1 and types <= DEVICE_TYPES:
            yield ops.pop(), case.name, proto


@pytest.fixture(scope="module")
def models():
    """For each operator, pairs of a label and a model."""
    by_operator = defaultdict(list)
    for op, label, proto in (*node_cases(), *FORMS):
        by_operator[op].append((label, proto))
    return by_operator


class PlacedError(Exception):
    """Ends a build whose layers have their places: compiling is for the conformance test."""


def stop_at_compiling(phase, done, total):
    if phase == "compile":
        raise PlacedError


def uses_host(proto, caplog):
    caplog.clear()
    with caplog.at_level(logging.WARNING, "ingot"), pytest.raises(PlacedError):
        build(proto, device="cpu", targets=["sm_90"], progress=stop_at_compiling)
    return "on the host" in caplog.text


def test_the_page_qualifies_the_operators_with_exceptions():
    assert {op for op, place in PLACES.items() if place not in ("yes", "host")} == set(EXCEPTIONS)


@pytest.mark.parametrize("op", [op for op, place in PLACES.items() if place != "host"])
def test_operator_runs_on_the_gpu(op, models, caplog):
    labels = [label for label, _ in models[op]]
    on_host = [label for label, proto in models[op] if uses_host(proto, caplog)]
    assert on_host == [x for x in labels if op in EXCEPTIONS and re.search(EXCEPTIONS[op], x)]
    assert len(on_host) < len(labels), "it needs a form that runs on the GPU"


def test_no_host_only_operator_has_gained_a_kernel(models, caplog):
    host_only = [op for op, place in PLACES.items() if place == "host"]
    assert not [op for op in host_only for _, proto in models[op] if not uses_host(proto, caplog)]
