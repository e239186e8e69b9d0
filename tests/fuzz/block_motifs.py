"""Whole blocks of image and audio models, and compressed weights."""

import math

import numpy as np
from graph_builder import Value, each, fixed
from motifs import activation, batch_norm, decorate, has_features, is_image, motif, with_dim
from onnx import TensorProto, helper


def is_picture(value):
    return is_image(value) and value.rank == 4


def convolve(b, x, filters, kernel=1, stride=1, groups=1):
    depth = x.shape[1][0] // groups
    inputs = [x, b.weight(filters, depth, kernel, kernel, fan_in=depth * kernel**2)]
    inputs += [b.weight(filters)] * b.between(0, 1)
    spatial = [each(lambda size: (size - 1) // stride + 1, dim) for dim in x.shape[2:]]
    attributes = {"pads": [kernel // 2] * 4, "strides": [stride] * 2, "group": groups}
    return b.op("Conv", *inputs, shape=[x.shape[0], fixed(filters), *spatial], **attributes)


def excite(b, x):
    if b.chance(0.5):
        mean = b.reduce("ReduceMean", x, [2, 3])
    else:
        mean = b.op("GlobalAveragePool", x, shape=[*x.shape[:2], fixed(1), fixed(1)])
    gate = convolve(b, b.op("Relu", convolve(b, mean, 4)), x.shape[1][0])
    return b.op("Mul", x, b.op("Sigmoid", gate))


@motif(2)
def inverted_residual(b):
    x, width = b.pick(is_picture), b.choose(8, 16, 24, 35)
    y = activation(b, convolve(b, x, width, b.choose(1, 1, 3), b.choose(1, 1, 2)))
    y = activation(b, convolve(b, y, width, b.choose(3, 5, 7), b.choose(1, 2), groups=width))
    if b.chance(0.5):
        y = excite(b, y)
    return decorate(b, convolve(b, y, b.choose(8, 19, x.shape[1][0])))


@motif(1)
def dense_block(b):
    parts = [b.pick(is_picture)]
    x = parts[0]
    for _ in range(b.between(2, 3)):
        y = convolve(b, b.op("Relu", batch_norm(b, x)), b.choose(3, 8, 16))
        parts.append(y)
        shape = with_dim(x.shape, 1, fixed(x.shape[1][0] + y.shape[1][0]))
        x = b.op("Concat", *parts, shape=shape, axis=1)
    return x


@motif(2)
def inception(b):
    """Branches with enough work to run side by side."""
    x = convolve(b, b.pick(is_picture), 32)
    branches = []
    for _ in range(b.between(2, 4)):
        y = x
        for _ in range(b.between(1, 3)):
            y = activation(b, convolve(b, y, b.choose(20, 48), b.choose(1, 3, 5)))
        branches.append(y)
    shape = with_dim(x.shape, 1, fixed(sum(y.shape[1][0] for y in branches)))
    return convolve(b, b.op("Concat", *branches, shape=shape, axis=1), 8)


@motif(1)
def spectrum(b):
    x = b.pick(lambda value: value.rank >= 2)
    if not 17 <= b.opset < 20:
        raise IndexError
    axis = b.between(1, x.rank - 1)
    signal = b.op("Unsqueeze", x, b.ints([-1]), shape=[*x.shape, fixed(1)])
    length, onesided = b.choose(None, b.between(2, 40)), b.between(0, 1)
    bins = fixed(length) if length else x.shape[axis]
    if min(bins) < 2 or max(bins) > 64:
        raise IndexError
    if onesided:
        bins = each(lambda size: size // 2 + 1, bins)
    shape = [*with_dim(x.shape, axis, bins), fixed(2)]
    given = b.ints(length) if length else None
    return b.op("DFT", signal, given, shape=shape, axis=axis, onesided=onesided)


def nibbles(b, element, *sizes):
    least = -8 if element == TensorProto.INT4 else 0
    codes = b.numbers.integers(least, least + 16, sizes)
    return b.constant(codes, helper.tensor_dtype_to_np_dtype(element))


@motif(2)
def four_bit_product(b):
    x = b.pick(has_features)
    if b.opset < 21:
        raise IndexError
    depth, columns = x.shape[-1][0], b.choose(1, 7, 16, 40)
    element, block = b.choose(TensorProto.INT4, TensorProto.UINT4), b.choose(0, 8, 16, 32)
    sizes = [math.ceil(depth / block), columns] if block else b.choose([], [columns])
    scales = b.constant(b.numbers.uniform(-0.1, 0.1, sizes) / math.sqrt(depth))
    inputs = [nibbles(b, element, depth, columns), scales]
    inputs += [nibbles(b, element, *sizes)] * b.between(0, 1)
    (name,) = b.node("DequantizeLinear", inputs, axis=0 if block else 1, block_size=block)
    w = Value(name, [fixed(depth), fixed(columns)])
    return decorate(b, b.op("MatMul", x, w, shape=with_dim(x.shape, -1, fixed(columns))))


@motif(2)
def dynamically_quantized_product(b):
    x = b.pick(lambda value: value.exact and value.rank >= 2 and has_features(value))
    depth, columns = x.shape[-1][0], b.choose(1, 7, 16, 40)
    names = b.node("DynamicQuantizeLinear", [x], outputs=3)
    codes, scale, zero = Value(names[0], x.shape), Value(names[1], []), Value(names[2], [])
    dtype, middle = b.choose((np.int8, 0), (np.uint8, 120))
    channels = b.choose((), columns)
    # Small enough that ONNX Runtime's pairs of products cannot saturate.
    w = b.constant(b.numbers.integers(-60, 61, (depth, columns)) + middle, dtype)
    w_zero = b.constant(np.full(channels, middle), dtype)
    shape = with_dim(x.shape, -1, fixed(columns))
    sums = b.op("MatMulInteger", codes, w, zero, w_zero, shape=shape, dtype=np.int32)
    factor = b.op("Mul", scale, b.constant(b.numbers.uniform(0.001, 0.01, channels)))
    floats = b.op("Cast", sums, to=TensorProto.FLOAT, dtype=np.float32)
    return decorate(b, b.op("Mul", floats, factor))
