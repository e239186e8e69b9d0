"""One-line checks of a single operator on given arrays."""

import numpy as np
import onnx
from onnx import helper
from support import check, node_model, onnx_reference, refuses, run


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def model_of(op, *inputs, **attributes):
    """The model and its feeds. `op` may start with a domain and a dot."""
    domain, _, name = op.rpartition(".")
    return node_model(name, inputs, domain=domain, **attributes)


def result(op, *inputs, **attributes):
    """The first output."""
    return run(*model_of(op, *inputs, **attributes))[0]


def gives(expected, op, *inputs, **attributes):
    check(*model_of(op, *inputs, **attributes), [expected])


def matches_onnx(op, *inputs, **attributes):
    """Compares with the evaluator in the onnx package."""
    proto, feeds = model_of(op, *inputs, **attributes)
    with np.errstate(all="ignore"):
        check(proto, feeds, onnx_reference(proto, feeds))


def is_refused(message, op, *inputs, **attributes):
    refuses(*model_of(op, *inputs, **attributes), message)


def schema_types(op, position=0):
    """The NumPy types that ONNX allows for one of an operator's inputs."""
    names = sorted(onnx.defs.get_schema(op).inputs[position].types)
    codes = [onnx.TensorProto.DataType.Value(name[len("tensor(") : -1].upper()) for name in names]
    return [helper.tensor_dtype_to_np_dtype(code) for code in codes]
