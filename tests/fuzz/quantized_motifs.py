"""Chains of quantized layers, with numbers chosen so that every correct runtime rounds alike.

Scales are odd multiples of 1/64, so a sum of two activations is never halfway between two codes.
Weights are multiples of 1/256 and biases odd multiples of 2^-15, so neither is a layer's result,
which float32 holds exactly.
"""

import numpy as np
from graph_builder import Value, each, fixed
from motifs import has_features, is_image, motif, window, with_dim


class Chain:
    """Each step takes a rounded value and returns a result that has yet to be rounded."""

    def __init__(self, b):
        self.b = b
        self.dtype = b.choose(np.uint8, np.int8)
        self.coding = self.new_coding(1)
        self.earlier = []

    def new_coding(self, steps):
        zero = self.b.choose(0, 128, self.b.between(0, 255)) + np.iinfo(self.dtype).min
        return self.b.constant(steps / 64), self.b.constant(zero, self.dtype)

    def round(self, x):
        codes = self.b.op("QuantizeLinear", x, *self.coding, dtype=self.dtype, exact=True)
        x = self.b.op("DequantizeLinear", codes, *self.coding, dtype=np.float32, exact=True)
        self.earlier.append(x)
        return x

    def weights(self, *sizes, axis):
        b = self.b
        dtype, zero = b.choose((np.int8, 0), (np.int8, 0), (np.int8, 5), (np.uint8, 120))
        codes = b.constant(b.numbers.integers(-30, 31, sizes) + zero, dtype)
        channels = b.choose((), sizes[axis])
        scales = b.constant(b.numbers.integers(1, 3, channels) / 256)
        zeros = b.constant(np.full(channels, zero), dtype)
        (name,) = b.node("DequantizeLinear", [codes, scales, zeros], axis=axis)
        return Value(name, codes.shape, exact=True)

    def bias(self, count):
        return self.b.constant((2 * self.b.numbers.integers(-8000, 8000, count) + 1) / 2**15)

    def convolution(self, x):
        if not is_image(x):
            raise IndexError
        b, channels = self.b, x.shape[1][0]
        groups = b.choose(1, 1, channels)
        filters = b.choose(3, 8, 19) if groups == 1 else groups
        attributes, spatial = window(b, x, dilated=True)
        w = self.weights(filters, channels // groups, *attributes["kernel_shape"], axis=0)
        shape = [x.shape[0], fixed(filters), *spatial]
        inputs = x, w, self.bias(filters)
        return b.op("Conv", *inputs, shape=shape, group=groups, exact=True, **attributes)

    def product(self, x):
        if not has_features(x):
            raise IndexError
        columns = self.b.choose(x.shape[-1][0], 5, 32)
        w = self.weights(x.shape[-1][0], columns, axis=1)
        y = self.b.op("MatMul", x, w, shape=[*x.shape[:-1], fixed(columns)], exact=True)
        return self.b.op("Add", y, self.bias(columns), exact=True)

    def partner(self, x):
        return self.b.random.choice([value for value in self.earlier if value.shape == x.shape])

    def residual(self, x):
        return self.b.op("Add", x, self.partner(x), exact=True)

    def concat(self, x):
        axis = self.b.random.choice(range(x.rank))
        shape = with_dim(x.shape, axis, each(lambda size: 2 * size, x.shape[axis]))
        return self.b.op("Concat", x, self.partner(x), shape=shape, axis=axis, exact=True)

    def pool(self, x):
        if not is_image(x):
            raise IndexError
        attributes, spatial = window(self.b, x, dilated=False)
        return self.b.op("MaxPool", x, shape=x.shape[:2] + spatial, exact=True, **attributes)

    def pad(self, x):
        shape = [*x.shape[:-1], each(lambda size: size + 1, x.shape[-1])]
        pads = self.b.ints([0] * (2 * x.rank - 1) + [1])
        fill = self.b.choose(None, self.b.constant(0.25))
        return self.b.op("Pad", x, pads, fill, shape=shape, exact=True)

    def transpose(self, x):
        return self.b.transpose(x, self.b.random.sample(range(x.rank), x.rank))


@motif(3)
def quantized_layers(b):
    c = Chain(b)
    x = c.round(b.pick(lambda value: value.exact and value.rank >= 2))
    layers = [c.convolution, c.convolution, c.product, c.residual]
    for _ in range(b.between(1, 6)):
        step = b.choose(*layers, *layers, c.concat, c.pool, c.pad, c.transpose)
        try:
            x = step(x)
        except IndexError:
            continue
        if b.chance(0.3):
            x = b.op("Relu", x, exact=True)
        if step in layers or b.chance(0.3):
            c.coding = c.new_coding(b.choose(1, 3, 5))
        if step in layers or b.chance(0.8):
            x = c.round(x)
    return x
