"""The operators of the ai.onnx.ml domain."""

from functools import partial
from statistics import NormalDist

import numpy as np
import pytest
from onnx.numpy_helper import from_array
from support import check, node_model, refuses

ml_node = partial(node_model, domain="ai.onnx.ml")


def test_label_encoder_matches_nan_and_takes_the_last_repeated_key():
    x = np.array([-np.nan, -0.0, 1, 2], np.float32)
    tables = {"keys_floats": [np.nan, 0.0, 1.0, 1.0], "values_strings": list("abcd")}
    check(*ml_node("LabelEncoder", [x], **tables), [np.array(["a", "b", "d", "_Unused"])])


def test_label_encoder_needs_a_value_for_each_key():
    case = ml_node("LabelEncoder", [np.array([1])], keys_int64s=[1, 2], values_int64s=[1])
    refuses(*case, "2 keys, but 1 values")


def test_a_vector_of_features_becomes_a_row():
    inputs = [np.array(["a", "b", "c"], object), np.array([[2], [0]])]
    check(*ml_node("ArrayFeatureExtractor", inputs), [np.array([["c", "a"]])])


def stumps(**changes):
    """Two trees of one node. The sample, a NaN and a 3, reaches the weights 0.25 and 0.5."""
    attributes = {
        "tree_roots": [0, 1],
        "nodes_featureids": [0, 1],
        "nodes_modes": from_array(np.array([0, 6], np.uint8)),
        "nodes_splits": from_array(np.zeros(2)),
        "membership_values": from_array(np.array([0, 3, np.nan])),
        "nodes_missing_value_tracks_true": [1, 0],
        "nodes_truenodeids": [0, 1],
        "nodes_falsenodeids": [2, 2],
        "nodes_trueleafs": [1, 1],
        "nodes_falseleafs": [1, 1],
        "leaf_targetids": [0, 0, 1],
        "leaf_weights": from_array(np.array([0.25, 0.5, 9])),
        "n_targets": 2,
    }
    return ml_node("TreeEnsemble", [np.array([[np.nan, 3]])], **(attributes | changes))


SIGMOID = 1 / (1 + np.exp(-0.75))


@pytest.mark.parametrize(
    ("changes", "scores"),
    [
        ({"aggregate_function": 0}, [0.375, 0]),
        ({"aggregate_function": 2}, [0.25, 0]),
        ({"aggregate_function": 3}, [0.5, 0]),
        ({"post_transform": 1}, [SIGMOID, 1 - SIGMOID]),
        ({"post_transform": 2}, [SIGMOID, 0.5]),
        ({"post_transform": 3}, [1.0, 0]),
        ({"post_transform": 4}, [NormalDist().inv_cdf(0.75), -np.inf]),
    ],
)
def test_tree_scores(changes, scores):
    check(*stumps(**changes), [np.array([scores])])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_trueleafs": [0, 1]}, "tree 0 has a cycle"),
        ({"nodes_featureids": [0, 2]}, "feature id is 2"),
        ({"nodes_falsenodeids": [2, 3]}, "branch is 3"),
        ({"nodes_falseleafs": [1]}, "2 and 1 entries"),
        ({"n_targets": 1}, "target id is 1"),
        ({"membership_values": from_array(np.ones(1))}, "no set for node 1"),
    ],
)
def test_malformed_trees_are_refused(changes, message):
    refuses(*stumps(**changes), message)
