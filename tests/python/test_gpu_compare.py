"""Finding the layer that overflows float16 on a GPU."""

import numpy as np
from support import model, random

import ingot


def test_an_overflow_is_traced_to_its_layer():
    proto = model(
        """g (float[4,16] x) => (float[4,16] y) {
            [mix] a = MatMul(x, w)
            [grow] large = MatMul(a, big)
            [shrink] b = MatMul(large, w)
            [norm] y = LayerNormalization(b, gain)
        }""",
        {"w": random(16, 16), "big": random(16, 16) * np.float32(1e4), "gain": random(16)},
    )
    feeds = {"x": random(4, 16)}
    options = {"device": 0, "fp16": True, "optimization_level": 0}
    assert ingot.compare(proto, feeds, calibration_data=[feeds], **options).passed
    result = ingot.compare(proto, feeds, max_error=np.inf, **options)
    first = result.first_divergent
    assert not result.passed
    assert (first.node, first.tensor, first.precision) == ("grow", "large", "float16")
    assert first.overflows > 0
    assert max(map(abs, first.expected_range)) > 65504
    assert "overflow in" in str(result)
    assert result.outputs[0].nans > 0
