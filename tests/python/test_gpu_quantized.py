"""Quantized models on a GPU, as ONNX Runtime's tools write them, against the reference kernels."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from rewriting import graph
from support import assert_close, build, random, run

FEEDS = {"x": random(2, 3, 12, 12)}


def network():
    return graph(
        """g (float[N,3,12,12] x) => (float[N,10] y) {
            a = Conv<pads = [1,1,1,1]>(x, stem, bias)
            b = Relu(a)
            c = MaxPool<kernel_shape = [2,2], strides = [2,2]>(b)
            d = Conv<pads = [1,1,1,1], group = 16>(c, depthwise)
            e = Conv(d, pointwise)
            f = Add(e, c)
            g = Concat<axis = 1>(f, c)
            h = GlobalAveragePool(g)
            i = Flatten(h)
            y = MatMul(i, head)
        }""",
        stem=(16, 3, 3, 3),
        bias=(16,),
        depthwise=(16, 1, 3, 3),
        pointwise=random(16, 16, 1, 1) / 8,
        head=(32, 10),
    )


class Samples:
    def __init__(self):
        self.rest = iter([FEEDS])

    def get_next(self):
        return next(self.rest, None)


def quantized(form, path):
    types = quantization.QuantType
    if form == "dynamic":
        quantization.quantize_dynamic(network(), path, weight_type=types.QUInt8)
    else:
        quantization.quantize_static(
            network(),
            path,
            Samples(),
            quant_format=quantization.QuantFormat[form],
            activation_type=types.QInt8 if form == "QDQ" else types.QUInt8,
            per_channel=True,
        )
    return onnx.load(path)


def assert_eight_bit_layers(engine):
    types = [layer.type for layer in engine.layers]
    assert (types.count("QConv"), types.count("QMatMul")) == (3, 1)
    assert [layer.name for layer in engine.layers if layer.device == "cpu"] == []


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_a_quantized_model_stays_in_eight_bits(form, tmp_path):
    proto = quantized(form, tmp_path / "model.onnx")
    engine = build(proto, device=0)
    assert_eight_bit_layers(engine)
    # A tie that falls the other way moves an output by one code.
    assert_close(engine.run(FEEDS), run(proto, FEEDS, reference=True), 1e-2)


def test_a_float_model_is_calibrated():
    layers = {"*": "int8"}
    engine = build(
        network(), device=0, int8=True, calibration_data=[FEEDS] * 4, layer_precisions=layers
    )
    assert_eight_bit_layers(engine)
    assert_close(engine.run(FEEDS), run(network(), FEEDS, reference=True), 5e-2)


def test_four_bit_weights_are_not_unpacked():
    proto = graph(
        """g (float16[N,64] x) => (float16[N,24] y) {
            y = com.microsoft.MatMulNBits<K = 64, N = 24, block_size = 32>(x, codes, scales)
        }""",
        codes=np.random.default_rng(0).integers(0, 256, (24, 2, 16), np.uint8),
        scales=random(48, dtype=np.float16),
    )
    engine = build(proto, device=0)
    assert [layer.tactic[:5] for layer in engine.layers] == ["nbits"]
    feeds = {"x": random(3, 64, dtype=np.float16)}
    assert_close(engine.run(feeds), run(proto, feeds, reference=True))
