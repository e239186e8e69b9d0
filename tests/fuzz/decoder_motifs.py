"""Attention as language models spell it: with a cache, shared heads, rotary embedding and masks."""

import operator

import numpy as np
from graph_builder import SETS, each, fixed
from motifs import dense, has_features, motif, with_dim

LOWEST = float(np.finfo(np.float32).min)


def is_sequence(value):
    return value.rank == 3 and has_features(value) and max(value.shape[1]) < 40


def project(b, x, heads, size):
    """[batch, heads, length, size]"""
    shape = [*x.shape[:2], fixed(heads), fixed(size)]
    y = b.op("Reshape", dense(b, x, heads * size), b.ints([0, 0, heads, size]), shape=shape)
    return b.transpose(y, [0, 2, 1, 3])


def rotary_tables(b, x, size):
    shape = [b.choose(x.shape[0], fixed(1)), fixed(1), b.choose(*[x.shape[1]] * 4, fixed(1))]
    half = b.input([*shape, fixed(size // 2)])
    other = half if b.chance(0.9) else b.input(half.shape)
    angles = b.op("Concat", half, other, shape=[*shape, fixed(size)], axis=-1)
    return b.op("Cos", angles), b.op("Sin", angles)


def rotate(b, x, cos, sin):
    half = x.shape[-1][0] // 2
    shape = with_dim(x.shape, -1, fixed(half))
    first, second = (
        b.op("Slice", x, b.ints([start]), b.ints([start + half]), b.ints([-1]), shape=shape)
        for start in (0, half)
    )
    turned = b.op("Concat", b.op("Neg", second), first, shape=x.shape, axis=-1)
    return b.op("Add", b.op("Mul", x, cos), b.op("Mul", turned, sin))


def after_cache(b, x, past):
    shape = with_dim(x.shape, 2, each(operator.add, past, x.shape[2]))
    return b.keep(b.op("Concat", b.input(with_dim(x.shape, 2, past)), x, shape=shape, axis=2))


def repeat_heads(b, x, repeats):
    batch, heads, length, size = x.shape
    apart = b.op("Unsqueeze", x, b.ints([2]), shape=[batch, heads, fixed(1), length, size])
    target = b.vector(b.size(x, 0), heads[0], repeats, b.size(x, 2), size[0])
    repeated = b.op("Expand", apart, target, shape=with_dim(apart.shape, 2, fixed(repeats)))
    target = b.vector(b.size(x, 0), heads[0] * repeats, b.size(x, 2), size[0])
    return b.op("Reshape", repeated, target, shape=with_dim(x.shape, 1, fixed(heads[0] * repeats)))


def visible_keys(b, scores):
    """Random flags, or the first few keys of each row. A row may have none."""
    shape = [b.choose(dim, fixed(1)) for dim in scores.shape[b.between(0, 2) : 3]]
    if b.chance(0.3):
        return b.input([*shape, scores.shape[3]], np.bool_)
    count = b.op("Gather", b.size(scores, 3), b.ints(0), shape=[])
    keys = b.op("Range", b.ints(0), count, b.ints(1), shape=scores.shape[3:])
    limits = b.op("Add", b.input([*shape, fixed(1)], np.int64), b.ints(b.choose(4, 20)))
    return b.op("Less", keys, limits, dtype=np.bool_)


def hide(b, scores):
    visible, fill = visible_keys(b, scores), b.constant(b.choose(LOWEST, -1e30, -1e9, -1e4))
    if b.chance(0.5):
        return b.op("Where", visible, scores, fill, dtype=np.float32)
    penalty = b.op("Where", visible, b.constant(0), b.constant(-1e30), dtype=np.float32)
    return b.op("Add", scores, penalty)


@motif(4)
def decoder_attention(b):
    x = b.op("Tanh", b.pick(is_sequence))
    key_heads, repeats, size = b.between(1, 2), b.between(1, 3), b.choose(2, 8, 18)
    q, k, v = (project(b, x, count, size) for count in (key_heads * repeats, key_heads, key_heads))
    if b.chance(0.7):
        tables = rotary_tables(b, x, size)
        q, k = rotate(b, q, *tables), rotate(b, k, *tables)
    if b.chance(0.7):
        past = tuple(b.choose(1, 5, 50) for _ in range(SETS))
        k, v = after_cache(b, k, past), after_cache(b, v, past)
    if repeats > 1:
        k, v = repeat_heads(b, k, repeats), repeat_heads(b, v, repeats)
    keys = b.transpose(k, [0, 1, 3, 2])
    scores = b.op("MatMul", q, keys, shape=with_dim(q.shape, 3, k.shape[2]))
    scores = b.op("Mul", scores, b.constant(size**-0.5))
    offered = len(b.values)
    if b.chance(0.8):
        scores = hide(b, scores)
    weights = b.op("Softmax", scores, axis=-1)
    # Later motifs would overflow on the penalties.
    b.values[offered:] = [value for value in b.values[offered:] if value.dtype is not np.float32]
    mixed = b.transpose(b.op("MatMul", weights, v, shape=q.shape), [0, 2, 1, 3])
    shape = with_dim(x.shape, 2, fixed(key_heads * repeats * size))
    return b.op("Reshape", mixed, b.ints([0, 0, -1]), shape=shape)
