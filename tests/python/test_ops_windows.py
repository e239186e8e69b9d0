"""Convolutions and pools."""

from random import Random

import numpy as np
import pytest
from one_node import gives, is_refused, model_of, result, schema_types
from peer import matches_peer
from support import check, onnx_reference, random

SEEDS = range(25)


def window(seed):
    """A generator, the input's spatial sizes, and attributes of a window that fits in them."""
    rng = Random(seed)
    rank = rng.randint(1, 3)
    kernel = [rng.randint(1, 3) for _ in range(rank)]
    attributes = {"kernel_shape": kernel}
    if rng.random() < 0.3:
        attributes["auto_pad"] = rng.choice(["SAME_UPPER", "SAME_LOWER"])
        attributes["strides"] = [rng.randint(1, k) for k in kernel]
    else:
        attributes["strides"] = [rng.randint(1, 3) for _ in kernel]
        attributes["dilations"] = [rng.randint(1, 2) for _ in kernel]
        attributes["pads"] = [rng.randrange(k) for k in kernel * 2]
    return rng, [rng.randint(5, 8) for _ in kernel], attributes


def bytes_of(*shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape).astype(dtype)


@pytest.mark.parametrize("seed", SEEDS)
def test_conv(seed):
    rng, sizes, attributes = window(seed)
    group = rng.randint(1, 3)
    w = random(3 * group, 2, *attributes["kernel_shape"])
    matches_peer("Conv", random(2, 2 * group, *sizes), w, random(len(w)), group=group, **attributes)


@pytest.mark.parametrize("seed", SEEDS)
def test_conv_transpose(seed):
    rng, sizes, attributes = window(seed)
    group = rng.randint(1, 3)
    attributes["output_padding"] = [rng.randrange(s) for s in attributes["strides"]]
    if seed % 4 == 0:
        attributes["output_shape"] = [
            (n - 1) * s + 1 for n, s in zip(sizes, attributes["strides"], strict=True)
        ]
    x, w = random(2, 2 * group, *sizes), random(2 * group, 3, *attributes["kernel_shape"])
    matches_peer("ConvTranspose", x, w, random(3 * group), group=group, **attributes)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_valid_padding_honours_ceil_mode(op):
    attributes = {"kernel_shape": [2, 2], "strides": [2, 2], "auto_pad": "VALID", "ceil_mode": 1}
    matches_peer(op, random(1, 8, 5, 7), **attributes)


@pytest.mark.parametrize("seed", SEEDS)
def test_pools(seed):
    rng, sizes, attributes = window(seed)
    x = random(2, 3, *sizes)
    attributes["ceil_mode"] = seed % 2
    matches_peer("MaxPool", x, outputs=2, storage_order=rng.randint(0, 1), **attributes)
    matches_peer("MaxPool", bytes_of(*x.shape, dtype=np.int8), **attributes)
    overhang_counts = attributes["ceil_mode"] and max(attributes.get("dilations", [1])) > 1
    include = rng.randint(0, 1) and not overhang_counts
    matches_peer("AveragePool", x, count_include_pad=int(include), **attributes)
    matches_peer("LpPool", x, p=rng.randint(1, 3), **attributes)


@pytest.mark.parametrize(("dilation", "size", "last"), [(1, 8, 1), (2, 10, 2 / 3)])
def test_overhang_is_padding_only_on_a_dilated_axis(dilation, size, last):
    attributes = {"kernel_shape": [3], "strides": [3], "dilations": [dilation], "ceil_mode": 1}
    x = np.ones((1, 1, size), np.float32)
    gives(np.float32([[[1, 1, last]]]), "AveragePool", x, count_include_pad=1, **attributes)


@pytest.mark.parametrize("seed", range(8))
def test_quantized_conv(seed):
    _, sizes, attributes = window(seed)
    x, w = bytes_of(2, 4, *sizes), bytes_of(6, 2, *attributes["kernel_shape"], seed=1)
    zero, scales = np.uint8(120), np.linspace(0.01, 0.02, 6, dtype=np.float32)
    matches_peer("ConvInteger", x, w, zero, np.uint8(3), group=2, **attributes)
    operands = (x, np.float32(0.03), zero, w, scales, np.full(6, zero))
    bias = np.arange(6, dtype=np.int32) * 500
    matches_peer("QLinearConv", *operands, np.float32(0.2), zero, bias, group=2, **attributes)


def test_conv_integer_takes_a_zero_point_for_each_filter():
    x, w, zeros = bytes_of(1, 3, 4, dtype=np.int8), bytes_of(2, 3, 1), np.uint8([7, 200])
    expected = (w[:, :, 0].astype(np.int32) - zeros[:, None]) @ (x.astype(np.int32) + 5)
    gives(expected, "ConvInteger", x, w, np.int8(-5), zeros)


@pytest.mark.parametrize("dtype", schema_types("Conv"))
def test_every_float_type(dtype):
    x, w = random(1, 2, 5, 4, dtype=dtype), random(2, 2, 2, 2, dtype=dtype)
    for op, inputs, attributes in [
        ("Conv", (x, w), {}),
        ("ConvTranspose", (x, w), {"strides": [2, 2]}),
        ("MaxPool", (x,), {"kernel_shape": [2, 2]}),
        ("AveragePool", (x,), {"kernel_shape": [2, 2]}),
        ("GlobalMaxPool", (x,), {}),
        ("GlobalAveragePool", (x,), {}),
    ]:
        wide = onnx_reference(*model_of(op, *(v.astype(float) for v in inputs), **attributes))
        gives(wide[0].astype(dtype), op, *inputs, **attributes)


def test_global_lp_pool():
    x = random(2, 3, 4, 5)
    gives(np.cbrt((np.abs(x) ** 3).sum((2, 3), keepdims=True)), "GlobalLpPool", x, p=3)


def test_empty_tensors():
    w = random(2, 3, 3)
    gives(np.zeros((0, 2, 3), np.float32), "Conv", random(0, 3, 5), w)
    gives(np.zeros((0, 3, 7), np.float32), "ConvTranspose", random(0, 2, 5), w)
    gives(np.zeros((2, 0, 4), np.float32), "MaxPool", random(2, 0, 5), kernel_shape=[2])
    bias = np.float32([1, 2])
    gives(np.float32([[[1, 1], [2, 2]]]), "Conv", random(1, 0, 2), random(2, 0, 1), bias)


def test_ceil_mode_pools_an_input_smaller_than_the_window():
    x = random(1, 2, 1, 1)
    gives(x, "MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)


def test_padding_costs_a_pool_nothing():
    size = 2**30
    attributes = {"kernel_shape": [size] * 2, "pads": [size - 2] * 2 + [0, 0]}
    x = np.float32([[[[1, 4], [2, 3]]]])
    proto, feeds = model_of("MaxPool", x, outputs=2, **attributes)
    check(proto, feeds, [np.float32([[[[4]]]]), np.int64([[[[1]]]])])


@pytest.mark.parametrize("seed", range(4))
def test_deform_conv(seed):
    groups = {"group": 1 + seed % 2, "offset_group": 1 + seed // 2}
    x, w = random(2, 4, 6, 5), random(6, 4 // groups["group"], 2, 3)
    taps = 6 * groups["offset_group"]
    inputs = (x, w, 2 * random(2, 2 * taps, 3, 4), random(6), random(2, taps, 3, 4))
    geometry = {"strides": [2, 1], "dilations": [2, 1], "pads": [1, 0, 0, 1]}
    matches_peer("DeformConv", *inputs, **groups, **geometry)


def test_deform_conv_without_offsets_is_conv_in_three_dimensions():
    x, w = random(1, 2, 3, 4, 3), random(2, 2, 2, 2, 2)
    gives(result("Conv", x, w), "DeformConv", x, w, np.zeros((1, 24, 2, 3, 2), np.float32))


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.complex64, np.bool_])
def test_col2im_sums_in_the_input_type(dtype):
    x = np.array([[[2**53 + 1, 2, 0], [3, 0, 0]]]).astype(dtype)
    x = x * (1 + 2j) if dtype == np.complex64 else x
    expected = np.zeros((1, 1, 4), dtype)
    expected[0, 0, :3] += x[0, 0]
    expected[0, 0, 1:] += x[0, 1]
    gives(expected, "Col2Im", x, np.int64([4]), np.int64([2]))


X, W = random(1, 4, 5, 5), random(2, 4, 3, 3)


@pytest.mark.parametrize(
    ("message", "op", "inputs", "attributes"),
    [
        ("'strides' holds 0", "Conv", (X, W), {"strides": [0, 1]}),
        ("'pads' has 2 values, expected 4", "Conv", (X, W), {"pads": [1, 1]}),
        ("'pads' holds -1", "Conv", (X, W), {"pads": [-1, 0, 0, 0]}),
        ("'dilations' holds", "Conv", (X, W), {"dilations": [2**62, 1]}),
        ("'auto_pad' is 'SAME'", "Conv", (X, W), {"auto_pad": "SAME"}),
        ("'group' is 0", "Conv", (X, W), {"group": 0}),
        ("input channels", "Conv", (X, W), {"group": 2}),
        ("kernel size", "Conv", (X, W), {"kernel_shape": [2, 2]}),
        ("input B has size 3", "Conv", (X, W, random(3)), {}),
        ("the kernel spans 9", "Conv", (X, W), {"dilations": [4, 1]}),
        ("would have size", "ConvTranspose", (X, random(4, 1, 1, 1)), {"pads": [3] * 4}),
        ("'kernel_shape' holds 0", "MaxPool", (X,), {"kernel_shape": [0, 1]}),
        ("'p' is 0", "GlobalLpPool", (X,), {"p": 0}),
        ("input offset has size 9", "DeformConv", (X, W, random(1, 9, 3, 3)), {}),
        (
            "index 7 is outside",
            "MaxUnpool",
            (X[:, :1, 0, :1], np.int64([[[7]]])),
            {"kernel_shape": [2]},
        ),
        ("number of blocks", "Col2Im", (random(1, 2, 5), np.int64([4]), np.int64([2])), {}),
    ],
)
def test_refusals(message, op, inputs, attributes):
    is_refused(message, op, *inputs, **attributes)
