"""The rewrites that join a convolution with its neighbours on the CPU."""

import json

import onnx
import pytest
from rewriting import agrees_on, graph, rewritten
from support import check, random


def inner(layers):
    """Without the changes of layout at both ends."""
    return [layer for layer in layers if layer != "Transpose"]


def separable(window="pads = [1, 1, 1, 1]", *, outputs="", between="Relu(a)", w=(20, 6, 1, 1)):
    return graph(
        f"""g (float[n, 6, h, w] x) => (float[] y{outputs}) {{
            a = Conv(x, w, b)
            r = {between}
            d = Conv <group = 20, {window}> (r, dw, db)
            y = HardSwish(d)
        }}""",
        w=w,
        b=(20,),
        dw=(20, 1, 3, 3),
        db=(20,),
        slope=(20, 1, 1),
    )


@pytest.mark.parametrize(
    "window",
    ["pads = [1, 0, 1, 2]", "strides = [2, 1]", 'auto_pad = "SAME_LOWER", strides = [2, 2]'],
)
def test_a_pointwise_and_a_depthwise_layer_pair_up(window):
    feeds = [{"x": random(*shape)} for shape in ((1, 6, 9, 8), (3, 6, 3, 30), (0, 6, 4, 4))]
    assert inner(agrees_on(separable(window), *feeds)) == ["ConvPair"]


@pytest.mark.parametrize(
    "change",
    [
        {"window": "dilations = [2, 2]"},
        {"window": "strides = [3, 3]"},
        {"outputs": ", float[] r"},
        {"between": "PRelu(a, slope)"},
        {"w": (20, 6, 3, 3)},
    ],
)
def test_near_misses_stay_apart(change):
    assert inner(rewritten(separable(**change), n=1, h=9, w=9)) == ["Conv", "Conv"]


def excited(squeeze):
    return graph(
        f"""g (float[n, 6, h, w] x) => (float[] y) {{
            a = Conv(x, w)
            d = Conv <group = 20, pads = [1, 1, 1, 1]> (a, dw)
            m = {squeeze}(d)
            e = Conv(m, excite)
            gate = Sigmoid(e)
            scaled = Mul(gate, d)
            p = Conv(scaled, project, bias)
            y = Relu(p)
        }}""",
        w=(20, 6, 1, 1),
        dw=(20, 1, 3, 3),
        excite=(20, 20, 1, 1),
        project=(9, 20, 1, 1),
        bias=(9,),
    )


def test_squeeze_and_excite_needs_no_pass_of_its_own():
    feeds = [{"x": random(*shape)} for shape in ((1, 6, 5, 7), (3, 6, 4, 2))]
    layers = agrees_on(excited("GlobalAveragePool"), *feeds)
    assert inner(layers) == ["ConvPair", "Conv", "ScaledConv"]


def test_a_maximum_is_not_taken_for_a_mean():
    layers = rewritten(excited("GlobalMaxPool"), n=2, h=4, w=5)
    assert inner(layers) == ["ConvPair", "ReduceMax", "Conv", "ScaledConv"]


@pytest.mark.parametrize(
    ("factor", "activation", "kernel", "expected"),
    [
        ((6, 1, 1), "Relu", 1, ["ScaledConv"]),
        ((6, 1, 1), "Identity", 1, ["ScaledConv"]),
        ((6, 1, 1), "Tanh", 1, ["Elementwise", "Conv"]),
        ((6, 1, 1), "Relu", 3, ["Elementwise", "Conv"]),
        ((6, 1, 5), "Relu", 1, ["Elementwise", "Conv"]),
    ],
)
def test_a_normalization_ahead_of_a_pointwise_layer(factor, activation, kernel, expected):
    proto = graph(
        f"""g (float[2, 6, 5, 5] x) => (float[] y) {{
            m = MaxPool <kernel_shape = [1, 2], pads = [0, 1, 0, 0]> (x)
            scaled = Mul(m, factor)
            shifted = Add(scaled, shift)
            a = {activation}(shifted)
            c = Conv(a, w)
            y = PRelu(c, slope)
        }}""",
        factor=factor,
        shift=(6, 1, 1),
        w=(10, 6, kernel, kernel),
        slope=(10, 1, 1),
    )
    assert inner(rewritten(proto)) == ["MaxPool", *expected]


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        ("strides = [2, 3]", "Conv"),
        ("strides = [2, 2]", "ConvTranspose"),
        ("strides = [2, 3], pads = [1, 0, 0, 0]", "ConvTranspose"),
        ("strides = [2, 3], output_padding = [1, 0]", "ConvTranspose"),
        ('strides = [2, 3], auto_pad = "SAME_UPPER"', "Conv"),
    ],
)
def test_a_transposed_layer_with_few_filters_becomes_pointwise(window, expected):
    proto = graph(
        f"""g (float[n, 5, h, w] x) => (float[] y) {{
            c = ConvTranspose <{window}> (x, w, b)
            y = Sigmoid(c)
        }}""",
        w=(5, 2, 2, 3),
        b=(2,),
    )
    assert inner(rewritten(proto, n=2, h=3, w=4)) == [expected]


@pytest.mark.parametrize(
    ("between", "window", "expected"),
    [
        ("Identity", "strides = [2, 2]", ["AveragePool", "Conv"]),
        ("Relu", "strides = [2, 2]", ["Conv", "AveragePool"]),
        ("Identity", "strides = [1, 1]", ["Conv", "AveragePool"]),
        (
            "Identity",
            "strides = [2, 2], pads = [1, 1, 1, 1], count_include_pad = 1",
            ["Conv", "AveragePool"],
        ),
    ],
)
def test_an_average_moves_ahead_of_a_pointwise_layer(between, window, expected):
    proto = graph(
        f"""g (float[1, 6, 7, 8] x) => (float[] y) {{
            c = Conv(x, w, b)
            a = {between}(c)
            y = AveragePool <kernel_shape = [2, 2], {window}> (a)
        }}""",
        w=(4, 6, 1, 1),
        b=(4,),
    )
    assert inner(rewritten(proto)) == expected


@pytest.mark.parametrize(("last", "operands"), [("a, b, c", 2), ("b, a, c", 3), ("c, b, c", 3)])
def test_a_concat_extends_an_earlier_one(command, tmp_path, last, operands):
    proto = graph(
        f"""g (float[2, 3] x) => (float[] y) {{
            a = Softmax(x)
            b = LogSoftmax(x)
            both = Concat <axis = 1> (a, b)
            c = Softmax(both)
            y = Concat <axis = 1> ({last})
        }}"""
    )
    check(proto, {"x": random(2, 3)})
    onnx.save(proto, tmp_path / "m.onnx")
    command("--onnx=m.onnx", "--device=cpu", "--skipInference", "--exportLayerInfo=l.json")
    joined = json.loads((tmp_path / "l.json").read_text())["Layers"][-1]
    assert (joined["LayerType"], len(joined["Inputs"])) == ("Concat", operands)
