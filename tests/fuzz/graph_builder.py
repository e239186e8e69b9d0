"""The state of one random graph, and the primitives that its motifs are written with.

A graph is made to be valid for several sets of input shapes at once. So a dimension is a tuple,
with one size for each set.
"""

import math
import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

SETS = 3
LARGEST = 20_000


def fixed(size):
    return (size,) * SETS


def is_fixed(dim):
    return len(set(dim)) == 1


def each(function, *dims):
    return tuple(function(*sizes) for sizes in zip(*dims, strict=True))


def product(dims):
    return each(lambda *sizes: math.prod(sizes), fixed(1), *dims)


def broadcast(a, b):
    """The broadcast shape, or None."""
    try:
        shapes = [np.broadcast_shapes([d[i] for d in a], [d[i] for d in b]) for i in range(SETS)]
    except ValueError:
        return None
    return list(zip(*shapes, strict=True))


@dataclass
class Value:
    name: str
    shape: list
    dtype: type = np.float32
    # Every correct runtime gives it the same bits, so it may be compared or rounded.
    exact: bool = False

    @property
    def rank(self):
        return len(self.shape)


class Builder:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.random.choice([13, 14, 17, 18, 20, 21])
        self.nodes, self.weights, self.inputs = [], [], []
        self.values = []
        self.names = 0
        self.dim_names = {}

    def chance(self, probability):
        return self.random.random() < probability

    def between(self, least, most):
        return self.random.randint(least, most)

    def choose(self, *options):
        return self.random.choice(options)

    def name(self):
        self.names += 1
        return f"v{self.names}"

    def pick(self, suits=lambda value: True, dtype=np.float32):
        """A suitable value, more often a recent one; raises IndexError if there is none."""
        candidates = [v for v in self.values if dtype in (v.dtype, None) and suits(v)]
        return candidates[-1] if self.chance(0.6) else self.random.choice(candidates)

    def keep(self, value):
        """Offers a value to later motifs, and as an output."""
        if value.rank <= 6 and max(product(value.shape)) <= LARGEST:
            self.values.append(value)
        return value

    def declare(self, dim):
        if is_fixed(dim) and self.chance(0.93):
            return dim[0]
        # Exporters leave some sizes unnamed, and give one name to sizes that differ.
        if self.chance(0.15):
            return self.choose(None, "d0")
        return self.dim_names.setdefault(dim, f"d{len(self.dim_names)}")

    def input(self, shape, dtype=np.float32):
        value = Value(self.name(), list(shape), dtype, exact=True)
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        info = helper.make_tensor_value_info(value.name, element, [self.declare(d) for d in shape])
        self.inputs.append((value, info))
        return self.keep(value)

    def constant(self, data, dtype=np.float32):
        array = np.asarray(data, dtype)
        value = Value(self.name(), [fixed(size) for size in array.shape], dtype, exact=True)
        self.weights.append(numpy_helper.from_array(array, value.name))
        return value

    def ints(self, data):
        return self.constant(data, np.int64)

    def weight(self, *sizes, fan_in=1):
        return self.constant(self.numbers.standard_normal(sizes) / math.sqrt(fan_in))

    def node(self, op, inputs, outputs=1, **attributes):
        names = [self.name() for _ in range(outputs)]
        sources = [value.name if value else "" for value in inputs]
        self.nodes.append(helper.make_node(op, sources, names, **attributes))
        return names

    def op(self, op, *inputs, shape=None, dtype=None, exact=False, **attributes):
        """A node with one output, which has the broadcast shape unless `shape` is given."""
        if shape is None:
            shape = []
            for value in filter(None, inputs):
                shape = broadcast(shape, value.shape)
        (name,) = self.node(op, inputs, **attributes)
        exact = exact and all(value.exact for value in inputs if value)
        value = Value(name, list(shape), dtype or inputs[0].dtype, exact)
        # Now and then something else reads the middle of a motif, which must stop its fusion.
        return self.keep(value) if self.chance(0.08) else value

    def size(self, value, axis):
        """One dimension as a vector of one element, spelled as exporters do."""
        shape = self.op("Shape", value, shape=[fixed(value.rank)], dtype=np.int64, exact=True)
        one = [fixed(1)]
        if self.chance(0.5):
            return self.op("Slice", shape, self.ints([axis]), self.ints([axis + 1]), shape=one)
        scalar = self.op("Gather", shape, self.ints(axis), shape=[])
        return self.op("Unsqueeze", scalar, self.ints([0]), shape=one)

    def vector(self, *parts):
        """Joins numbers and vectors of one element."""
        parts = [part if isinstance(part, Value) else self.ints([part]) for part in parts]
        return self.op("Concat", *parts, shape=[fixed(len(parts))], axis=0)

    def reduce(self, op, x, axes, keep=True):
        shape = [
            fixed(1) if i in axes else d for i, d in enumerate(x.shape) if keep or i not in axes
        ]
        if self.opset >= 18 or op == "ReduceSum":
            return self.op(op, x, self.ints(axes), shape=shape, keepdims=int(keep))
        return self.op(op, x, shape=shape, axes=axes, keepdims=int(keep))

    def transpose(self, x, perm):
        return self.op("Transpose", x, shape=[x.shape[i] for i in perm], perm=perm, exact=True)

    def subgraph(self, inputs, make_outputs):
        outer_nodes, outer_values = self.nodes, self.values
        self.nodes, self.values = [], list(outer_values)
        try:
            outputs = [self.op("Identity", value) for value in make_outputs()]
            return helper.make_graph(self.nodes, "body", infos(inputs), infos(outputs))
        finally:
            self.nodes, self.values = outer_nodes, outer_values

    def feeds(self, index):
        def data(value):
            numbers = self.numbers.standard_normal([dim[index] for dim in value.shape])
            if value.dtype is np.float32:
                return np.asarray(numbers, np.float32)
            return np.asarray(numbers > 0 if value.dtype is np.bool_ else 4 * numbers, value.dtype)

        return {value.name: data(value) for value, _ in self.inputs}

    def model(self):
        chosen = [self.values[-1], *self.random.choices(self.values, k=self.between(0, 3))]
        outputs = {value.name: value for value in chosen}.values()
        inputs = [info for _, info in self.inputs]
        graph = helper.make_graph(self.nodes, "random", inputs, infos(outputs), self.weights)
        opsets = [onnx.OperatorSetIdProto(version=self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def infos(values):
    return [
        helper.make_tensor_value_info(
            value.name, helper.np_dtype_to_tensor_dtype(np.dtype(value.dtype)), [None] * value.rank
        )
        for value in values
    ]
