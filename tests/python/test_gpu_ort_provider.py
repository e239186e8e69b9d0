"""The execution provider, with its engine on a GPU."""

import onnxruntime as ort
import pytest
from support import assert_close, model, random

import ingot


@pytest.mark.parametrize("device", [{"device": "cuda:0"}, {"device_id": 0}])
def test_engine_runs_on_the_gpu(capfd, device):
    w = random(8, 4)
    proto = model("g (float[N,8] x) => (float[N,4] y) { a = MatMul(x, w) y = Relu(a) }", {"w": w})
    providers = [(ingot.register_ort_provider(), device | {"use_tf32": False})]
    ort.set_default_logger_severity(1)
    session = ort.InferenceSession(proto.SerializeToString(), providers=providers)
    ort.set_default_logger_severity(2)
    assert "layers on cuda" in capfd.readouterr().err
    for rows in (3, 5):
        x = random(rows, 8)
        assert_close(session.run(None, {"x": x}), [(x @ w).clip(0)])
