"""Attention and rotary embeddings, as ONNX and ONNX Runtime define them."""

from random import Random

import numpy as np
import pytest
from one_node import code_of, gives, is_refused, matches_onnx, model_of, result
from peer import matches_peer, peer_outputs
from support import check, random

MS = "com.microsoft."


def sometimes(rng, value):
    return value if rng.random() < 0.5 else None


@pytest.mark.parametrize("seed", range(16))
def test_attention(seed):
    rng = Random(seed)
    q, k, v = random(2, 4, 3, 8), random(2, 2, 5, 8), random(2, 2, 5, 6)
    past = (random(2, 2, 2, 8), random(2, 2, 2, 6)) if seed % 2 else (None, None, np.int64([2, 5]))
    mask = sometimes(
        rng, random(2, 1, 3, 7 if seed % 2 else 5, dtype=rng.choice([bool, np.float32]))
    )
    attributes = {"is_causal": rng.randint(0, 1), "softcap": rng.choice([0.0, 1.5])}
    attributes |= {"left_window_size": rng.randint(-1, 2), "right_window_size": rng.randint(-1, 2)}
    matches_onnx(
        "Attention",
        q,
        k,
        v,
        mask,
        *past,
        outputs=4,
        qk_matmul_output_mode=rng.randint(1, 3),
        **attributes,
    )


def test_attention_never_reads_the_unused_part_of_a_cache():
    q, k, v = random(1, 1, 2, 4), random(1, 1, 5, 4), random(1, 1, 5, 4, seed=1)
    expected = result("Attention", q, k[:, :, :3], v[:, :, :3])
    k[:, :, 3:] = v[:, :, 3:] = np.nan
    gives(expected, "Attention", q, k, v, None, None, None, np.int64([3]))


def padding_masks(keys):
    rows = np.int32([[1] * keys, [1, 0] + [1] * (keys - 3) + [0]])
    return [None, np.int32([keys, 2]), rows, np.stack([rows] * 3, 1)]


@pytest.mark.parametrize("seed", range(16))
def test_multi_head_attention(seed):
    rng = Random(seed)
    past = (random(2, 2, 4, 4), random(2, 2, 4, 4, seed=1)) if seed % 8 < 4 else (None, None)
    keys = 7 if seed % 8 < 4 else 3
    operands = [random(2, 3, 8, seed=i) for i in range(3)]
    optional = (
        sometimes(rng, random(24)),
        padding_masks(keys)[seed % 4],
        sometimes(rng, random(1, 2, 3, keys)),
    )
    attributes = {"num_heads": 2, "unidirectional": seed // 8, "scale": rng.choice([0.0, 0.3])}
    matches_peer(MS + "MultiHeadAttention", *operands, *optional, *past, outputs=3, **attributes)


def test_multi_head_attention_over_cached_keys_gives_its_scores():
    q, k, v = random(2, 3, 8), random(2, 2, 5, 4), random(2, 2, 5, 4, seed=1)
    matches_peer(MS + "MultiHeadAttention", q, k, v, random(24), num_heads=2)
    flat = (random(2, 5, 8), random(2, 5, 8, seed=1), None, None, random(2, 2, 3, 5))
    proto, feeds = model_of(MS + "MultiHeadAttention", q, *flat, num_heads=2, outputs=4)
    proto.graph.output[3].type.tensor_type.elem_type = code_of(np.float32)
    check(proto, feeds, peer_outputs(proto, feeds))


def test_multi_head_attention_on_packed_operands():
    packed, bias = random(2, 3, 2, 3, 4), random(24)
    q, k, v = (packed[:, :, :, i].reshape(2, 3, 8) for i in range(3))
    expected = result(MS + "MultiHeadAttention", q, k, v, bias, num_heads=2)
    gives(expected, MS + "MultiHeadAttention", packed, None, None, bias, num_heads=2)
    gives(expected, MS + "MultiHeadAttention", q, packed[:, :, :, 1:], None, bias, num_heads=2)


@pytest.mark.parametrize("mask", [*padding_masks(3), np.int32([3, 2, 1, 0])])
def test_projected_attention(mask):
    inputs = (random(2, 3, 5), random(5, 22), random(22), mask, None, random(2, 1, 3, 3))
    matches_peer(MS + "Attention", *inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 6])


@pytest.mark.parametrize("mask", padding_masks(7))
def test_projected_attention_with_a_past(mask):
    inputs = (random(2, 3, 5), random(5, 24), random(24), mask, random(2, 2, 2, 4, 4))
    matches_peer(MS + "Attention", *inputs, num_heads=2, unidirectional=1, outputs=2)


@pytest.mark.parametrize("columns", [(), (24,)])
def test_quantized_attention(columns):
    x, w = random(2, 3, 8, dtype=np.uint8), random(8, 24, dtype=np.int8)
    scales = (np.float32(0.1), np.abs(random(*columns)) / np.float32(9))
    zeros = (np.uint8(4), random(*columns, dtype=np.int8))
    matches_peer(
        MS + "QAttention", x, w, random(24), *scales, np.int32([3, 2]), *zeros, num_heads=2
    )


# New tokens, the cache's capacity, and each batch item's length afterwards.
STEPS = [(4, 0, [4, 4]), (1, 5, [6, 3]), (3, 4, [7]), (1, 9, [4, 6])]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("tokens", "capacity", "lengths"), STEPS)
def test_group_query_attention(tokens, capacity, lengths, seed):
    rng, batch, total = Random(seed), len(lengths), max(lengths)
    operands = [random(batch, tokens, width, seed=i) for i, width in enumerate([64, 32, 32])]
    if seed % 2:
        operands = [np.concatenate(operands, 2), None, None]
    past = [random(batch, 2, capacity, 16, seed=i) if capacity else None for i in range(2)]
    attributes = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": seed // 2 % 2}
    attributes |= {"rotary_interleaved": seed // 4, "softcap": rng.choice([0.0, 2.0])}
    attributes |= {"local_window_size": rng.choice([-1, 2]), "smooth_softmax": rng.randint(0, 1)}
    caches = [random(12, 8, seed=i) if attributes["do_rotary"] else None for i in range(2)]
    positions = sometimes(rng, random(batch, tokens, dtype=np.int64) % 8)
    extras = (positions, sometimes(rng, random(batch, 1, tokens, total)), sometimes(rng, random(4)))
    inputs = (*operands, *past, np.int32(lengths) - 1, np.int32([total]), *caches, *extras)
    matches_peer(MS + "GroupQueryAttention", *inputs, outputs=3, **attributes)


@pytest.mark.parametrize(
    "options",
    [
        {"qk_output": 1, "softcap": 1.0, "local_window_size": 2},
        {"qk_output": 2},
        {"qk_output": 2, "causal": 0},
    ],
)
def test_group_query_attention_gives_its_scores(options):
    inputs = (random(1, 3, 32), None, None, None, None, np.int32([2]), np.int32([3]))
    matches_peer(
        MS + "GroupQueryAttention", *inputs, num_heads=2, kv_num_heads=1, outputs=4, **options
    )


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [np.int64([2]), np.int64([[5, 0, 1], [3, 3, 4]])])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((2, 3, 8), {}),
        ((2, 5, 3, 4), {}),
        ((2, 3, 16), {"num_heads": 2, "rotary_embedding_dim": 4}),
    ],
)
def test_contrib_rotary_embedding(shape, attributes, positions, interleaved):
    inputs = (random(*shape), positions, random(6, 2), random(6, 2, seed=1))
    matches_peer(MS + "RotaryEmbedding", *inputs, interleaved=interleaved, **attributes)


X, FLAT, CACHE = random(1, 2, 3, 4), random(1, 3, 8), random(5, 2)
GROUPED = (FLAT, FLAT, FLAT, None, None, np.int32([2]), np.int32([3]))
HEADS = {"num_heads": 2, "kv_num_heads": 2}
LINEAR = {"q_num_heads": 2, "kv_num_heads": 2}


@pytest.mark.parametrize(
    ("message", "op", "inputs", "attributes"),
    [
        ("'q_num_heads' is 0", "Attention", (FLAT, FLAT, FLAT), {}),
        ("multiple of 2", "Attention", (random(1, 3, 3, 4), X, X), {}),
        ("attn_mask", "Attention", (X, X, X, random(3, 4)), {}),
        ("both past_key and past_value", "Attention", (X, X, X, None, X), {}),
        ("nonpad_kv_seqlen holds 4", "Attention", (X, X, X, None, None, None, np.int64([4])), {}),
        ("position 5 is outside", "RotaryEmbedding", (X, CACHE, CACHE, np.int64([[0, 1, 5]])), {}),
        (
            "a head has 4",
            "RotaryEmbedding",
            (X, CACHE, CACHE, np.int64([[0, 1, 2]])),
            {"rotary_embedding_dim": 6},
        ),
        ("needs input decay", "LinearAttention", (FLAT, FLAT, FLAT), {"outputs": 2, **LINEAR}),
        (
            "past_state has size 3",
            "CausalConvWithState",
            (FLAT, random(3, 1, 2), None, random(1, 3, 3)),
            {"outputs": 2},
        ),
        ("position 5 is outside", MS + "RotaryEmbedding", (X, np.int64([3]), CACHE, CACHE), {}),
        (
            "'do_rotary' is 1",
            MS + "Attention",
            (FLAT, random(8, 24)),
            {"num_heads": 2, "do_rotary": 1},
        ),
        (
            "padding mask has 3",
            MS + "MultiHeadAttention",
            (FLAT, FLAT, FLAT, None, np.int32([1, 1, 1])),
            {"num_heads": 2},
        ),
        (
            "seqlens_k holds 3",
            MS + "GroupQueryAttention",
            (*GROUPED[:5], np.int32([3]), np.int32([3])),
            HEADS,
        ),
        ("needs cos_cache", MS + "GroupQueryAttention", GROUPED, {"do_rotary": 1, **HEADS}),
        (
            "sliding_window_cache",
            MS + "GroupQueryAttention",
            GROUPED,
            {"sliding_window_cache": 1, **HEADS},
        ),
        (
            "k_scale is not supported",
            MS + "GroupQueryAttention",
            (*GROUPED, *[None] * 5, random(1)),
            HEADS,
        ),
    ],
)
def test_refusals(message, op, inputs, attributes):
    is_refused(message, op, *inputs, **attributes)
