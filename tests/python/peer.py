"""Comparisons with ONNX Runtime, whose optimizer is off."""

import onnxruntime
from one_node import node_model
from support import check

PEER_OPSET = 22


def peer_outputs(proto, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feeds)


def matches_peer(op, *inputs, opset=PEER_OPSET, tolerance=None, **attributes):
    """Checks one operator, with its inputs' sizes fixed and then with all of them symbolic."""
    proto, feeds = node_model(op, *inputs, **attributes)
    proto.opset_import[0].version = opset
    expected = peer_outputs(proto, feeds)
    check(proto, feeds, expected, tolerance=tolerance)
    for value in proto.graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            dim.dim_param = f"{value.name}_{axis}"
    check(proto, feeds, expected, tolerance=tolerance)
