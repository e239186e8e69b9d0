"""Comparisons with ONNX Runtime, whose optimizer is off."""

import onnxruntime
from one_node import model_of
from support import check


def peer_outputs(proto, feeds):
    proto.ir_version = 10  # it refuses newer ones than it knows
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feeds)


def matches_peer(op, *inputs, opset=None, **attributes):
    """Checks one operator, with its inputs' sizes fixed and then with all of them symbolic."""
    proto, feeds = model_of(op, *inputs, **attributes)
    if opset:
        proto.opset_import[0].version = opset
    expected = peer_outputs(proto, feeds)
    check(proto, feeds, expected)
    for value in proto.graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            dim.dim_param = f"{value.name}_{axis}"
    check(proto, feeds, expected)
