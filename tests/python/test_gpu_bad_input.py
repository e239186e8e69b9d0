"""Bad attributes and bad data end on a GPU as they do on the CPU. The simulator reports any access
outside an allocation."""

import numpy as np
import pytest
from one_node import model_of
from support import assert_close, build, random

import ingot

X, LEAST = random(3, 4), -(2**63)


def outcome(engine, feeds):
    try:
        return engine.run(feeds)
    except ingot.ArgumentError:
        return None


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Gather", (X, np.int64([0, 1])), {"axis": 1}),
        ("GatherElements", (X, np.int64([[0, 1]])), {}),
        ("GatherND", (X, np.int64([[0, 1]])), {}),
        ("ScatterElements", (X, np.int64([[0, 1]]), X[:1, :2]), {"reduction": "add"}),
        ("ScatterND", (X, np.int64([[0, 1]]), X[0, :1]), {}),
        ("OneHot", (np.int64([0, 1]), np.int64(3), np.float32([0, 1])), {}),
        ("Trilu", (X, np.int64(0)), {}),
        ("CumSum", (X, np.int64(0)), {}),
        ("TopK", (X, np.int64([1])), {}),
        ("Slice", (X, np.int64([0]), np.int64([3]), np.int64([1]), np.int64([1])), {}),
        ("ReverseSequence", (X, np.int64([1, 1, 1, 1])), {}),
        ("RotaryEmbedding", (random(1, 1, 2, 8), X, X, np.int64([[0, 1]])), {}),
        ("Div", (np.int64([LEAST, 7]), np.int64([1, 1])), {}),
        ("Mod", (np.int64([LEAST, 7]), np.int64([1, 1])), {}),
        ("Mod", (np.int64([LEAST, 7]), np.int64([1, 1])), {"fmod": 1}),
    ],
)
def test_extreme_integers(op, inputs, attributes):
    proto, feeds = model_of(op, *inputs, **attributes)
    engine, plain = build(proto, device=0), build(proto, reference=True)
    names = [name for name, array in feeds.items() if array.dtype == np.int64]
    for name in names[:1] if op == "OneHot" else names:  # its depth is the output's size
        for value in (0, -1, 4, -5, 2**31, 2**32 + 1, -(2**32), 2**63 - 1, LEAST):
            changed = feeds | {name: feeds[name].copy()}
            changed[name].flat[0] = value
            assert_close(outcome(engine, changed), outcome(plain, changed), where=f"{name}={value}")
    assert_close(engine.run(feeds), plain.run(feeds))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Softmax", (X,), {"axis": 2}, "axis"),
        ("Transpose", (X,), {"perm": [0, 0]}, "listed twice"),
        ("Conv", (X[None], X[None]), {"strides": [0]}, "strides"),
        ("Conv", (X[None], X[None]), {"group": 0}, "group"),
        ("MaxPool", (X[None],), {"kernel_shape": [2**32 + 1]}, "kernel_shape"),
        ("Expand", (X, np.int64([2**32, 2**32, 1, 1])), {}, r"2\^48 elements"),
        ("Expand", (X, np.int64([2**40, 1, 1])), {}, "memory"),
    ],
)
def test_invalid_attributes_and_sizes(op, inputs, attributes, message):
    proto, feeds = model_of(op, *inputs, **attributes)
    with pytest.raises(ingot.Error, match=message):
        build(proto, device=0).run(feeds)
