"""Writing small Q/DQ models, and comparing results in which a rounding may fall either way."""

import numpy as np
from rewriting import work
from support import build, model, random_feeds, run


class Network:
    """Collects nodes in ONNX's text syntax. Each method returns the name of its result."""

    def __init__(self, codes=np.uint8):
        self.codes = codes
        self.lines = []
        self.constants = {}
        self.generator = np.random.default_rng(0)

    def constant(self, array, dtype=np.float32):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(array, dtype)
        return name

    def ints(self, *items):
        return self.constant(items, np.int64)

    def op(self, op, *inputs, outputs=1):
        names = [f"v{len(self.lines)}_{index}" for index in range(outputs)]
        self.lines.append(f"{', '.join(names)} = {op}({', '.join(inputs)})")
        return names[0] if outputs == 1 else names

    def coding(self, scale=0.031, zero_point=121):
        """The zero point is given as that of uint8 codes."""
        offset = 128 if self.codes == np.int8 else 0
        return self.constant(scale), self.constant(zero_point - offset, self.codes)

    def quantized(self, x, *coding):
        return self.op("QuantizeLinear", x, *self.coding(*coding))

    def dequantized(self, x, *coding):
        return self.op("DequantizeLinear", x, *self.coding(*coding))

    def rounded(self, x, *coding):
        return self.dequantized(self.quantized(x, *coding), *coding)

    def weight_parts(self, *shape, axis=0, dtype=np.int8, zero_point=0):
        """Codes, scales and zero points that keep results near 1. An `axis` of None has one."""
        limits = np.iinfo(dtype)
        codes = self.generator.integers(limits.min, limits.max + 1, shape)
        channels = () if axis is None else shape[axis]
        depth = np.prod(shape) / shape[axis or 0]
        scales = self.generator.uniform(0.5, 1, channels) / 80 / np.sqrt(depth)
        zero_points = np.full(channels, zero_point)
        return self.constant(codes, dtype), self.constant(scales), self.constant(zero_points, dtype)

    def weights(self, *shape, axis=0, **options):
        parts = self.weight_parts(*shape, axis=axis, **options)
        return self.op(f"DequantizeLinear<axis={axis or 0}>", *parts)

    def offsets(self, count):
        return self.constant(self.generator.integers(-3000, 3000, count), np.int32)

    def conv(self, x, inputs, outputs, size=1, group=1):
        w = self.weights(outputs, inputs // group, size, size)
        bias = self.op("DequantizeLinear", self.offsets(outputs), self.constant(1e-4))
        return self.op(f"Conv<pads={[size // 2] * 4}, group={group}>", x, w, bias)

    def model(self, inputs, *outputs):
        text = "\n".join(self.lines)
        return model(f"g ({inputs}) => ({', '.join(outputs)}) {{ {text} }}", self.constants)


def assert_rounds_alike(actual, expected):
    """Nearly all elements agree closely, and the rest are a few codes away."""
    for got, want in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert len(np.unique(want)) > 10
        error = np.abs(got.astype(np.float64) - want) / np.ptp(want.astype(np.float64))
        assert np.mean(error > 1e-5) < 0.02
        assert error.max() < 0.04


def quantized_work(proto, **sizes):
    """Checks that optimising keeps the file's meaning, and returns the work that is left."""
    feeds = random_feeds(proto, **sizes)
    engine = build(proto)
    assert_rounds_alike(engine.run(feeds), run(proto, feeds, reference=True))
    return work(engine)
