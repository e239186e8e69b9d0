"""Models of a single operator, made to fit the arrays that it is given."""

import numpy as np
import onnx
from onnx import helper
from support import check, onnx_reference, refuses, run

OPSET = onnx.defs.onnx_opset_version()


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def node_model(op, *inputs, outputs=1, **attributes):
    """The model and its feeds. An input may be None; `op` may start with a domain and a dot."""
    domain, _, name = op.rpartition(".")
    names = ["" if array is None else f"x{i}" for i, array in enumerate(inputs)]
    feeds = {key: np.asarray(array) for key, array in zip(names, inputs, strict=True) if key}
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(name, names, results, domain=domain, **attributes)],
        name,
        [helper.make_tensor_value_info(k, code_of(v.dtype), v.shape) for k, v in feeds.items()],
        [helper.make_empty_tensor_value_info(result) for result in results],
    )
    versions = {"": 21, domain: 1} if domain else {"": OPSET}
    imports = [helper.make_opsetid(*item) for item in versions.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10), feeds


def result(op, *inputs, **attributes):
    """The first output."""
    return run(*node_model(op, *inputs, **attributes))[0]


def gives(expected, op, *inputs, **attributes):
    check(*node_model(op, *inputs, **attributes), [expected])


def matches_onnx(op, *inputs, **attributes):
    """Compares with the evaluator in the onnx package."""
    proto, feeds = node_model(op, *inputs, **attributes)
    with np.errstate(all="ignore"):
        check(proto, feeds, onnx_reference(proto, feeds))


def is_refused(message, op, *inputs, **attributes):
    refuses(*node_model(op, *inputs, **attributes), message)


def schema_types(op, position=0):
    """The NumPy types that ONNX allows for one of an operator's inputs."""
    names = sorted(onnx.defs.get_schema(op).inputs[position].types)
    codes = [onnx.TensorProto.DataType.Value(name[len("tensor(") : -1].upper()) for name in names]
    return [helper.tensor_dtype_to_np_dtype(code) for code in codes]
