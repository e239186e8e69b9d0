"""The pieces that random graphs are made of: single operators, and what exporters write for layers.

Each takes the builder and returns its result, or raises IndexError if no value suits it.
"""

import math

import numpy as np
from graph_builder import LARGEST, Value, broadcast, each, fixed, is_fixed, product
from onnx import TensorProto

MOTIFS = []


def motif(weight):
    def register(function):
        MOTIFS.extend([function] * weight)
        return function

    return register


def is_image(value):
    return 3 <= value.rank <= 5 and is_fixed(value.shape[1]) and value.shape[1][0] <= 128


def has_features(value):
    return value.rank >= 1 and is_fixed(value.shape[-1]) and value.shape[-1][0] <= 128


def has_axes(value):
    return value.rank >= 1


def any_axis(b, x):
    return b.between(-x.rank, x.rank - 1)


def with_dim(shape, axis, dim):
    changed = list(shape)
    changed[axis] = dim
    return changed


# ---- Elementwise ----


@motif(8)
def activation(b, x=None):
    x = x or b.pick()
    kind = b.between(0, 9)
    if kind == 0:
        return b.op("Mul", *b.choose(*[(x, s := b.op("Sigmoid", x)), (s, x)]))
    if kind == 1:
        erf = b.op("Erf", b.op("Div", x, b.constant(b.choose(math.sqrt(2), math.sqrt(2), 1.5))))
        return b.op("Mul", b.op("Mul", x, b.op("Add", erf, b.constant(1))), b.constant(0.5))
    if kind == 2:
        gate = b.op("Clip", b.op("Add", x, b.constant(3)), b.constant(0), b.constant(6))
        return b.op("Div", b.op("Mul", x, gate), b.constant(b.choose(6, 6, 5)))
    if kind == 3:
        return b.op("Clip", x, b.choose(None, b.constant(-0.5)), b.choose(None, b.constant(1)))
    if kind == 4:
        positive = b.op("Add", b.op("Abs", x), b.constant(1))
        return b.op(b.choose("Sqrt", "Log", "Reciprocal"), positive)
    if kind == 5:
        return b.op("Pow", b.op("Tanh", x), b.constant(b.choose(1, 2, 3, 4)))
    if kind == 6:
        return b.op(b.choose("LeakyRelu", "Elu", "HardSigmoid"), x, alpha=b.choose(0.1, 0.25))
    return b.op(b.choose("Relu", "Relu", "Neg", "Abs", "Sigmoid", "Softplus", "Identity"), x)


def operand(b, x):
    """Something that broadcasts with x."""
    shape = [dim if b.chance(0.6) else fixed(1) for dim in x.shape[b.between(0, x.rank) :]]
    if b.chance(0.35):
        return b.weight(*[dim[0] if is_fixed(dim) else 1 for dim in shape])
    if b.chance(0.2):
        # Equal to x in some runs, and broadcast in others.
        return b.input([each(lambda size: b.choose(size, size, 1), dim) for dim in x.shape])

    def suits(value):
        both = broadcast(value.shape, x.shape)
        return both is not None and max(product(both)) <= LARGEST

    others = [v for v in b.values if v.dtype is np.float32 and suits(v)]
    return b.random.choice(others) if others else b.input(shape)


@motif(9)
def binary(b, x=None):
    x = x or b.pick()
    y = operand(b, x)
    op = b.choose("Add", "Add", "Add", "Sub", "Mul", "Min", "Max", "Div", "Sum")
    if op == "Div":
        return b.op(op, x, b.op("Add", b.op("Abs", y), b.constant(1)))
    return b.op(op, *b.choose((x, y), (y, x)))


@motif(2)
def select(b):
    x = b.pick(lambda value: value.exact)
    mask = b.op(b.choose("Less", "GreaterOrEqual"), x, b.constant(0.1), dtype=np.bool_, exact=True)
    if b.chance(0.3):
        mask = b.keep(b.op("Not", mask, exact=True))
    if b.chance(0.3):
        return b.op("Cast", mask, to=TensorProto.FLOAT, dtype=np.float32, exact=True)
    return b.op("Where", mask, operand(b, x), b.constant(-1), dtype=np.float32)


@motif(1)
def integers(b):
    x = b.pick(lambda value: value.exact)
    whole = b.op("Floor", b.op("Mul", x, b.constant(4), exact=True), exact=True)
    whole = b.op("Cast", whole, to=TensorProto.INT64, dtype=np.int64, exact=True)
    op = b.choose("Add", "Mul", "Div", "Mod", "Max")
    whole = b.keep(b.op(op, whole, b.ints(b.choose(-3, 2, 5)), exact=True))
    return b.op("Cast", whole, to=TensorProto.FLOAT, dtype=np.float32, exact=True)


@motif(1)
def quantize(b):
    x = b.pick(lambda value: value.exact)
    dtype = b.choose(np.int8, np.uint8)
    scale, zero = b.constant(2.0 ** -b.between(2, 6)), b.constant(b.between(0, 100), dtype)
    stored = b.op("QuantizeLinear", x, scale, zero, dtype=dtype, exact=True)
    return b.op("DequantizeLinear", stored, scale, zero, dtype=np.float32, exact=True)


# ---- Layers ----


def window(b, x, dilated):
    """Attributes, and the spatial shape that they give."""
    same = b.choose(1, 3, 3, None, None)
    kernel = [same or b.between(1, 5 if x.rank < 5 else 2) for _ in x.shape[2:]]
    strides = [b.choose(1, 1, 1, 2)] * len(kernel)
    dilations = [b.choose(1, 1, 1, 2) if dilated else 1] * len(kernel)
    spans = [d * (k - 1) + 1 for k, d in zip(kernel, dilations, strict=True)]
    centred = b.chance(0.6)
    pads = [k // 2 if centred else b.between(0, k - 1) for k in kernel * 2]
    spatial = []
    for i, dim in enumerate(x.shape[2:]):
        room = pads[i] + pads[i + len(kernel)] - spans[i]
        if min(dim) + room < 0:
            raise IndexError
        spatial.append(tuple((size + room) // strides[i] + 1 for size in dim))
    attributes = {"kernel_shape": kernel, "strides": strides, "pads": pads}
    return attributes | ({"dilations": dilations} if dilated else {}), spatial


def decorate(b, y):
    """What usually follows a layer."""
    for _ in range(b.between(0, 3)):
        y = b.choose(activation, binary)(b, y)
    return y


@motif(2)
def batch_norm(b, x=None):
    x = x or b.pick(is_image)
    channels = x.shape[1][0]
    variance = b.constant(b.numbers.uniform(0.5, 2, channels))
    statistics = [b.weight(channels) for _ in range(3)]
    return b.op("BatchNormalization", x, *statistics, variance, shape=x.shape)


@motif(12)
def convolution(b):
    x = b.pick(is_image)
    if b.chance(0.2):
        x = pad(b, x, first_axis=2)
    channels = x.shape[1][0]
    groups = b.choose(1, 1, 1, channels, math.gcd(channels, 2))
    filters = groups * (b.choose(1, 3, 8, 16, 19) if groups < 3 else b.choose(1, 1, 2))
    attributes, spatial = window(b, x, dilated=True)
    sizes = [channels // groups, *attributes["kernel_shape"]]
    inputs = [x, b.weight(filters, *sizes, fan_in=math.prod(sizes))]
    inputs += [b.weight(filters)] * b.between(0, 1)
    y = b.op(
        "Conv", *inputs, shape=[x.shape[0], fixed(filters), *spatial], group=groups, **attributes
    )
    return decorate(b, batch_norm(b, y) if b.chance(0.3) else y)


@motif(2)
def transposed_convolution(b):
    x = b.pick(lambda value: is_image(value) and value.rank < 5)
    kernel, stride, filters, axes = b.between(1, 4), b.between(1, 2), b.between(1, 17), x.rank - 2
    margin = b.between(0, (kernel - 1) // 2)
    spatial = [each(lambda n: (n - 1) * stride + kernel - 2 * margin, dim) for dim in x.shape[2:]]
    w = b.weight(x.shape[1][0], filters, *[kernel] * axes, fan_in=x.shape[1][0] * kernel)
    attributes = {"strides": [stride] * axes, "pads": [margin] * 2 * axes}
    shape = [x.shape[0], fixed(filters), *spatial]
    y = b.op("ConvTranspose", x, w, b.weight(filters), shape=shape, **attributes)
    return decorate(b, batch_norm(b, y) if b.chance(0.3) else y)


@motif(4)
def pool(b):
    x = b.pick(is_image)
    if b.chance(0.3):
        shape = x.shape[:2] + [fixed(1)] * (x.rank - 2)
        pooled = b.op(b.choose("GlobalAveragePool", "GlobalMaxPool"), x, shape=shape)
        return b.op("Mul", x, b.op("Sigmoid", pooled)) if b.chance(0.5) else pooled
    if b.chance(0.3):
        x = pad(b, x, first_axis=2)
    attributes, spatial = window(b, x, dilated=False)
    if b.chance(0.5):
        return b.op("MaxPool", x, shape=x.shape[:2] + spatial, exact=True, **attributes)
    attributes["count_include_pad"] = b.between(0, 1)
    return b.op("AveragePool", x, shape=x.shape[:2] + spatial, **attributes)


@motif(2)
def resize(b):
    x = b.pick(lambda value: value.rank == 4)
    factor = b.between(1, 3)
    spatial = [each(lambda size: size * factor, dim) for dim in x.shape[2:]]
    if b.chance(0.5):
        inputs = [None, b.constant([1, 1, factor, factor])]
    else:
        like = b.pick(lambda value: value.rank == 4)
        sizes = b.vector(b.size(x, 0), b.size(x, 1), b.size(like, 2), b.size(like, 3))
        inputs, spatial = [None, None, sizes], like.shape[2:]
    # Nearest by any other ratio is at the mercy of rounding.
    mode = b.choose("nearest", "linear") if len(inputs) == 2 else "linear"
    attributes = {"mode": mode, "nearest_mode": "floor"}
    attributes["coordinate_transformation_mode"] = (
        "asymmetric" if mode == "nearest" else b.choose("half_pixel", "align_corners", "asymmetric")
    )
    return b.op("Resize", x, *inputs, shape=x.shape[:2] + spatial, **attributes)


@motif(7)
def dense(b, x=None, features=None):
    bare = x is not None
    x = x or b.pick(has_features)
    depth, features = x.shape[-1][0], features or b.choose(1, 5, 8, 16, 33, x.shape[-1][0])
    shape = with_dim(x.shape, -1, fixed(features))
    if x.rank == 2 and b.chance(0.5):
        flip = b.between(0, 1)
        w = b.weight(*[depth, features][:: -1 if flip else 1], fan_in=depth)
        bias = b.weight(*b.choose([features], [1, features], [1]))
        scales = {"alpha": b.choose(1.0, 0.5), "beta": b.choose(1.0, 2.0)}
        y = b.op("Gemm", x, w, bias, shape=shape, transB=flip, **scales)
    else:
        y = b.op("MatMul", x, b.weight(depth, features, fan_in=depth), shape=shape)
        y = b.op("Add", y, b.weight(features)) if b.chance(0.7) else y
    return y if bare else decorate(b, y)


@motif(2)
def product_of_values(b):
    x = b.pick(lambda value: 2 <= value.rank <= 5 and max(value.shape[-2]) < 40)
    y = b.op("Tanh", x)
    shape = with_dim(x.shape, -1, x.shape[-2])
    if b.chance(0.3):
        batch = "abc"[: x.rank - 2]
        return b.op("Einsum", x, y, shape=shape, equation=f"{batch}ik,{batch}jk->{batch}ji")
    swapped = b.transpose(y, [*range(x.rank - 2), x.rank - 1, x.rank - 2])
    return decorate(b, b.op("MatMul", x, swapped, shape=shape))


@motif(3)
def attention(b):
    x = b.pick(lambda value: value.rank == 3 and has_features(value) and max(value.shape[1]) < 40)
    x = b.op("Tanh", x)
    heads, size = b.between(1, 3), b.choose(2, 8, 9)
    batch, length = x.shape[:2]

    def project(perm):
        target = b.vector(*b.choose((0, 0), (b.size(x, 0), b.size(x, 1))), heads, size)
        shape = [batch, length, fixed(heads), fixed(size)]
        return b.transpose(b.op("Reshape", dense(b, x, heads * size), target, shape=shape), perm)

    q, k, v = project([0, 2, 1, 3]), project([0, 2, 3, 1]), project([0, 2, 1, 3])
    scores = b.op("MatMul", q, k, shape=[batch, fixed(heads), length, length])
    scores = b.op(b.choose("Div", "Mul"), scores, b.constant(b.choose(0.5, 2)))
    if b.chance(0.6):
        mask = [b.choose(dim, fixed(1)) for dim in scores.shape[b.between(0, 2) :]]
        scores = b.op("Add", scores, b.input(mask))
    weights = b.op("Softmax", scores, axis=b.choose(-1, -1, 3, 2))
    mixed = b.transpose(b.op("MatMul", weights, v, shape=v.shape), [0, 2, 1, 3])
    shape = [batch, length, fixed(heads * size)]
    return b.op("Reshape", mixed, b.ints([0, 0, -1]), shape=shape)


@motif(3)
def normalize(b):
    epsilon = 0.05
    if b.chance(0.3):
        x = b.pick(is_image)
        gains = [b.weight(x.shape[1][0]) for _ in range(2)]
        return b.op("InstanceNormalization", x, *gains, shape=x.shape, epsilon=epsilon)
    x = b.pick(has_features)
    gain, bias = (b.weight(x.shape[-1][0]) for _ in range(2))
    if b.opset >= 17 and b.chance(0.4):
        return b.op("LayerNormalization", x, gain, bias, epsilon=epsilon)
    axes = [b.choose(x.rank - 1, x.rank - 1, 0)]
    centred = b.op("Sub", x, b.reduce("ReduceMean", x, axes)) if b.chance(0.7) else x
    variance = b.reduce("ReduceMean", b.op("Pow", centred, b.constant(2)), axes)
    y = b.op("Div", centred, b.op("Sqrt", b.op("Add", variance, b.constant(epsilon))))
    return b.op("Add", b.op("Mul", y, gain), bias)


@motif(4)
def reduction(b):
    x = b.pick(has_axes)
    if b.chance(0.35):
        return b.op(b.choose("Softmax", "LogSoftmax"), b.op("Tanh", x), axis=any_axis(b, x))
    axes = sorted(b.random.sample(range(x.rank), b.between(1, x.rank)))
    op = b.choose("ReduceMean", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceSum")
    y = b.reduce(op, x, axes, keep=b.chance(0.6))
    return b.op("Mul", y, b.constant(0.01)) if op == "ReduceSum" else y


# ---- Movement ----


@motif(6)
def transpose(b):
    x = b.pick(lambda value: value.rank >= 2, dtype=None)
    last, first = [0, *range(2, x.rank), 1], [0, x.rank - 1, *range(1, x.rank - 1)]
    return b.transpose(x, b.choose(last, first, b.random.sample(range(x.rank), x.rank)))


@motif(6)
def reshape(b):
    x = b.pick(has_axes, dtype=None)
    axis = b.between(0, x.rank - 1)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    kept = [b.choose(0, b.size(x, i)) for i in range(axis)]
    rest = [b.size(x, i) for i in range(axis + 1, x.rank)]
    if x.shape[axis] == fixed(1):
        return b.op("Squeeze", x, b.ints([axis]), shape=before + after, exact=True)
    if all(size % 2 == 0 for size in x.shape[axis]):
        target = b.vector(*kept, 2, -1, *rest)
        shape = [*before, fixed(2), each(lambda size: size // 2, x.shape[axis]), *after]
    elif b.chance(0.25):
        shape = [*before, fixed(1), *x.shape[axis:]]
        return b.op("Unsqueeze", x, b.ints([axis]), shape=shape, exact=True)
    elif b.chance(0.3):
        shape = [product(before), product(x.shape[axis:])]
        return b.op("Flatten", x, shape=shape, axis=axis, exact=True)
    else:
        target = b.vector(*kept, -1, *rest[1:])
        shape = [*before, product(x.shape[axis : axis + 2]), *after[1:]]
    y = b.op("Reshape", x, target, shape=shape)
    y.exact = x.exact
    return y


@motif(6)
def concat(b):
    x = b.pick(has_axes, dtype=None)
    axis = b.choose(any_axis(b, x), min(1, x.rank - 1), -1)

    def suits(value):
        rest = with_dim(x.shape, axis, None)
        return value.rank == x.rank and with_dim(value.shape, axis, None) == rest

    others = [v for v in b.values if v.dtype is x.dtype and suits(v)]
    parts = [x, *b.random.choices(others, k=b.between(0, 3))]
    total = each(lambda *sizes: sum(sizes), *[part.shape[axis] for part in parts])
    return b.op("Concat", *parts, shape=with_dim(x.shape, axis, total), axis=axis, exact=True)


@motif(3)
def split(b):
    x = b.pick(lambda value: any(is_fixed(d) and d[0] > 1 for d in value.shape), dtype=None)
    axis = b.choose(*[i for i, d in enumerate(x.shape) if is_fixed(d) and d[0] > 1])
    first = b.between(1, x.shape[axis][0] - 1)
    sizes = [first, x.shape[axis][0] - first]
    names = b.node("Split", [x, b.ints(sizes)], 2, axis=axis)
    head, tail = (
        Value(name, with_dim(x.shape, axis, fixed(size)), x.dtype, x.exact)
        for name, size in zip(names, sizes, strict=True)
    )
    b.keep(head)
    return tail


@motif(4)
def take(b):
    x = b.pick(has_axes, dtype=None)
    axis = any_axis(b, x)
    if b.chance(0.3):
        size = min(x.shape[axis])
        indices = b.ints(b.numbers.integers(-size, size, b.choose([], [1], [3], [2, 2])))
        shape = x.shape[: axis % x.rank] + indices.shape + x.shape[axis % x.rank + 1 :]
        return b.op("Gather", x, indices, shape=shape, axis=axis, exact=True)
    step = b.choose(1, 1, 1, 2, -1)
    start = b.choose(0, 1, -2) if step > 0 else -1
    end = b.choose(2**63 - 1, -1, 3) if step > 0 else -(2**63)
    ends, bound = fixed(end), b.ints([end])
    if step > 0 and b.chance(0.3):
        other = b.pick(has_axes, dtype=None)
        ends, bound = other.shape[0], b.size(other, 0)
    dim = each(lambda size, stop: len(range(size)[start:stop:step]), x.shape[axis], ends)
    if not min(dim):
        raise IndexError
    inputs = [b.ints([start]), bound, b.ints([axis]), b.ints([step])]
    return b.op("Slice", x, *inputs, shape=with_dim(x.shape, axis, dim))


@motif(2)
def pad(b, x=None, first_axis=0):
    x = x or b.pick(has_axes)
    mode = b.choose("constant", "constant", "constant", "edge", "reflect")
    most = [0 if i < first_axis else min(2, min(dim) - 1) for i, dim in enumerate(x.shape)]
    pads = [b.between(0, limit) for limit in most * 2]
    shape = [tuple(n + pads[i] + pads[i + x.rank] for n in d) for i, d in enumerate(x.shape)]
    fill = b.choose(None, None, b.constant(0), b.constant(-2)) if mode == "constant" else None
    return b.op("Pad", x, b.ints(pads), fill, shape=shape, mode=mode, exact=True)


@motif(2)
def from_shape(b):
    x = b.pick(has_axes)
    if b.chance(0.5):
        target = b.op("Shape", x, shape=[fixed(x.rank)], dtype=np.int64)
        source = operand(b, x)
        return b.op("Expand", source, target, shape=broadcast(source.shape, x.shape))
    length = b.op("Squeeze", b.size(x, x.rank - 1), shape=[])
    steps = b.op("Range", b.ints(0), length, b.ints(1), shape=x.shape[-1:])
    positions = b.op("Cast", steps, to=TensorProto.FLOAT, dtype=np.float32)
    return b.op("Add", x, b.op("Mul", positions, b.constant(0.01)))


# ---- Control flow, and sizes that depend on data ----


def keeping_shape(b, x):
    y = decorate(b, dense(b, x, x.shape[-1][0]) if has_features(x) else activation(b, x))
    return b.op("Tanh", y) if y.shape == x.shape else x


@motif(1)
def branch(b):
    x = b.pick(has_axes)
    if b.chance(0.5):
        condition = b.input([], np.bool_)
    else:
        condition = b.op("Greater", b.size(x, 0), b.ints([1]), dtype=np.bool_)
    bodies = [b.subgraph([], lambda: [keeping_shape(b, x)]) for _ in range(2)]
    (name,) = b.node("If", [condition], then_branch=bodies[0], else_branch=bodies[1])
    return Value(name, x.shape)


@motif(1)
def loop(b):
    x, trips = b.pick(has_axes), b.between(1, 3)
    inputs = [
        Value(b.name(), [], np.int64),
        Value(b.name(), [], np.bool_),
        Value(b.name(), x.shape),
    ]
    body = b.subgraph(inputs, lambda: [inputs[1], keeping_shape(b, inputs[2]), inputs[2]])
    final, history = b.node("Loop", [b.ints(trips), b.constant(True, np.bool_), x], 2, body=body)
    b.keep(Value(history, [fixed(trips), *x.shape]))
    return Value(final, x.shape)


@motif(1)
def filter_rows(b):
    """Keeps some rows, perhaps none, works on them, and sums them up again."""
    x = b.pick(lambda value: value.rank >= 2 and has_features(value))
    (rows,) = b.node("Compress", [x, b.input(x.shape[:1], np.bool_)], axis=0)
    (y,) = b.node("MatMul", [Value(rows, []), b.weight(x.shape[-1][0], 4, fan_in=x.shape[-1][0])])
    (y,) = b.node("Tanh", [Value(y, [])])
    (total,) = b.node("ReduceSum", [Value(y, []), b.ints([0])], keepdims=0)
    return Value(total, [*x.shape[1:-1], fixed(4)])
