"""ONNX Runtime's normalizations, fusions and packed weights, and TensorRT's suppression."""

import numpy as np
import pytest
from one_node import gives, is_refused, model_of
from peer import matches_peer, peer_outputs
from support import check, random

MS = "com.microsoft."
X, SKIP, VECTORS = random(2, 3, 8), random(1, 3, 8), [random(8, seed=i) for i in range(3)]


@pytest.mark.parametrize(
    ("op", "count"),
    [
        ("SkipLayerNormalization", 1),
        ("SkipLayerNormalization", 3),
        ("SkipSimplifiedLayerNormalization", 1),
        ("SkipSimplifiedLayerNormalization", 2),
    ],
)
def test_skip_normalization_and_its_sum(op, count):
    proto, feeds = model_of(MS + op, X, SKIP, *VECTORS[:count], outputs=4, epsilon=0.01)
    proto.graph.node[0].output[1:3] = ["", ""]
    del proto.graph.output[1:3]
    check(proto, feeds, peer_outputs(proto, feeds))


def test_skip_normalization_gives_its_statistics():
    total = X + SKIP
    mean, inverse = total.mean(2, keepdims=True), 1 / total.std(2, keepdims=True)
    proto, feeds = model_of(MS + "SkipLayerNormalization", X, SKIP, VECTORS[0], outputs=3)
    check(proto, feeds, [(total - mean) * inverse * VECTORS[0], mean, inverse])


@pytest.mark.parametrize("axis", [-1, 1])
def test_simplified_normalization(axis):
    scale = random(*X.shape[axis:])
    matches_peer("SimplifiedLayerNormalization", X, scale, axis=axis, outputs=2)


@pytest.mark.parametrize("full", [False, True])
def test_embedding(full):
    ids = [random(2, 3, dtype=np.int32, seed=i) for i in range(3)]
    tables = [random(10, 8, seed=i) for i in range(3)]
    optional = (ids[1], tables[2], np.int32([[1, 1, 0], [1, 0, 0]]), ids[2][:1])
    segment_ids, segments, mask, positions = optional if full else [None] * 4
    inputs = (ids[0], segment_ids, *tables[:2], segments, *VECTORS[:2], mask, positions)
    matches_peer(MS + "EmbedLayerNormalization", *inputs, outputs=3)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Relu", None),
        ("Tanh", None),
        ("LeakyRelu", [0.3]),
        ("Clip", [-1.0, 2.0]),
        ("HardSigmoid", [0.1, 0.4]),
    ],
)
def test_fused_conv(name, parameters):
    inputs = (random(1, 4, 5, 5), random(6, 2, 3, 3), random(6), random(1, 6, 3, 2))
    attributes = {"activation": name, "activation_params": parameters, "strides": [1, 2]}
    matches_peer(MS + "FusedConv", *inputs, group=2, **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation": "Sigmoid"},
        {"activation": "Selu", "activation_alpha": 1.2, "activation_gamma": 0.8},
    ],
)
def test_fused_gemm(attributes):
    inputs = (random(3, 4), random(5, 4), random(5))
    matches_peer(MS + "FusedGemm", *inputs, transB=1, alpha=0.5, beta=2.0, **attributes)


@pytest.mark.parametrize("bits", range(16))
def test_fused_matmul(bits):
    names = ["transA", "transB", "transBatchA", "transBatchB"]
    flags = {name: bits >> i & 1 for i, name in enumerate(names)}
    matches_peer(
        MS + "FusedMatMul", random(3, 3, 3, 3), random(3, 3, 3, 3, seed=1), alpha=0.5, **flags
    )


def random_bytes(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize(
    ("bits", "zero_points"),
    [(2, None), (2, "packed"), (4, None), (4, "packed"), (4, "float"), (8, None), (8, "packed")],
)
def test_matmul_nbits(bits, zero_points):
    zeros = {None: None, "packed": random_bytes(5, (3 * bits + 7) // 8), "float": random(5, 3)}
    inputs = (random(2, 3, 40), random_bytes(5, 3, 2 * bits), random(5, 3), zeros[zero_points])
    matches_peer(MS + "MatMulNBits", *inputs, None, random(5), K=40, N=5, bits=bits, block_size=16)


def test_matmul_nbits_with_reordered_blocks_or_no_weights():
    attributes = {"K": 32, "N": 5, "block_size": 16}
    a, blocks = random(3, 32), random(32, dtype=np.int32) % 2
    matches_peer(
        MS + "MatMulNBits", a, random_bytes(5, 2, 8), random(5, 2), None, blocks, **attributes
    )
    inputs = (a, random_bytes(0, 2, 8), random(0), None, None, random(5))
    gives(np.tile(random(5), (3, 1)), MS + "MatMulNBits", *inputs, **attributes)


# The first two overlap by exactly a half.
BOXES = np.float32([[[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 7, 7]]])
SCORES = np.float32([[[0.9, 0.1], [0.8, 0.7], [0.1, 0.25]]])
NMS = {
    "score_threshold": 0.25,
    "iou_threshold": 0.5,
    "max_output_boxes": 4,
    "background_class": -1,
    "score_activation": 0,
    "box_coding": 0,
    "outputs": 4,
}


def detections(*pairs):
    """The four outputs for these (box, class) pairs."""
    boxes, scores = np.zeros((1, 4, 4), np.float32), np.zeros((1, 4), np.float32)
    classes = np.zeros((1, 4), np.int32)
    for slot, (box, label) in enumerate(pairs):
        boxes[0, slot], scores[0, slot], classes[0, slot] = (
            BOXES[0, box],
            SCORES[0, box, label],
            label,
        )
    return [np.int32([[len(pairs)]]), boxes, scores, classes]


@pytest.mark.parametrize("op", ["TRT.EfficientNMS_TRT", "EfficientNMS_TRT"])
@pytest.mark.parametrize(
    ("options", "pairs"),
    [
        ({}, [(0, 0), (1, 1), (2, 1)]),
        ({"class_agnostic": 1}, [(0, 0), (2, 1)]),
        ({"background_class": 0}, [(1, 1), (2, 1)]),
        ({"iou_threshold": 0.6, "score_threshold": 0.05}, [(0, 0), (1, 0), (1, 1), (2, 1)]),
    ],
)
def test_efficient_nms(op, options, pairs):
    check(*model_of(op, BOXES, SCORES, **(NMS | options)), detections(*pairs))


def test_efficient_nms_decodes_anchors_and_logits():
    sizes = BOXES[..., 2:] - BOXES[..., :2]
    deltas = np.concatenate([(BOXES[..., :2] + sizes / 2 - 1) / 2, np.log(sizes / 2)], 2)
    anchors = np.tile(np.float32([1, 1, 2, 2]), (1, 3, 1))
    inputs = (np.stack([deltas] * 2, 2), np.log(SCORES / (1 - SCORES)), anchors)
    options = {"box_coding": 1, "score_activation": 1, "score_threshold": 0.2, "iou_threshold": 0.4}
    proto, feeds = model_of("TRT.EfficientNMS_TRT", *inputs, **(NMS | options))
    check(proto, feeds, detections((0, 0), (1, 1), (2, 1)))


PACKED = (random(1, 16), random_bytes(2, 1, 8), random(2))
NBITS = {"K": 16, "N": 2, "block_size": 16}


@pytest.mark.parametrize(
    ("message", "op", "inputs", "attributes"),
    [
        ("activation 'Shape'", MS + "FusedConv", (X, random(1, 3, 1)), {"activation": "Shape"}),
        (
            "output mean",
            MS + "SkipSimplifiedLayerNormalization",
            (X, X, VECTORS[0]),
            {"outputs": 2},
        ),
        ("'bits' is 3", MS + "MatMulNBits", PACKED, NBITS | {"bits": 3}),
        ("B has 16 elements, expected 32", MS + "MatMulNBits", PACKED, NBITS | {"bits": 8}),
        ("weight_prepacked", MS + "MatMulNBits", PACKED, NBITS | {"weight_prepacked": 1}),
        ("g_idx holds 1", MS + "MatMulNBits", (*PACKED, None, np.ones(16, np.int32)), NBITS),
        ("boxes has size 2", "TRT.EfficientNMS_TRT", (BOXES[:, :2], SCORES), NMS),
    ],
)
def test_refusals(message, op, inputs, attributes):
    is_refused(message, op, *inputs, **attributes)
