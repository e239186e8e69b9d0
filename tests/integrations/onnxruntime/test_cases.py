"""ONNX's own test cases, through ONNX Runtime and the provider."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx_cases import collect, read_values
from onnxruntime.capi import onnxruntime_pybind11_state as errors

import ingot

# Results that cannot be compared, and types that ONNX Runtime's `run` does not take from NumPy.
LEFT_OUT = {"random", "bfloat16", "float8/float4/int4/int2"}
CASES = [case for case in collect() if not case.tags & LEFT_OUT]


def open_session(case, model):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = case.folder / "model.onnx"
    ports = (*model.graph.input, *model.graph.output)
    if all(port.type.HasField("tensor_type") for port in ports):
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    providers = [ingot.register_ort_provider()]
    try:
        return ort.InferenceSession(source, options, providers=providers, enable_fallback=False)
    except (errors.Fail, errors.NotImplemented) as error:
        if not any(
            reason in str(error)
            for reason in ("ValidateOpset", "not a registered", "implementation for Optional")
        ):
            raise
        pytest.skip("ONNX Runtime lacks the opset or the operator")


def assert_same(actual, expected, case):
    if isinstance(expected, list):
        for got, wanted in zip(actual, expected, strict=True):
            assert_same(got, wanted, case)
    elif expected.dtype.kind == "O":
        assert actual.tolist() == expected.tolist()
    else:
        np.testing.assert_allclose(actual, expected, case.rtol, case.atol, strict=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case_passes_and_is_all_ingots_unless_a_port_is_no_tensor(case):
    model = onnx.load(case.folder / "model.onnx")
    session = open_session(case, model)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [port for port in model.graph.input if port.name not in weights]
    data_set = case.folder / "test_data_set_0"
    values = read_values(data_set, "input", inputs)
    outputs = session.run(None, {port.name: x for port, x in zip(inputs, values, strict=True)})
    assert_same(outputs, read_values(data_set, "output", model.graph.output), case)
