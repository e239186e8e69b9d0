"""Sessions on a GPU: I/O binding, changing providers, the engine cache and pickles."""

import logging
import pickle

import numpy as np
import pytest
from support import assert_close, model, random

import ingot
from ingot import OrtValue

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
FLIP = model("g (float[N,N] x) => (float[N,N] y, float[N,N] z) { y = Transpose(x) z = Neg(x) }")
X = random(5, 5)


@pytest.fixture(scope="module")
def session(gpu):
    return ingot.InferenceSession(FLIP, providers=[CUDA, CPU])


def by_address(value):
    return "cuda", 0, np.float32, value.shape(), value.data_ptr()


def test_binding_by_address(session):
    x, y = OrtValue.ortvalue_from_numpy(X, "cuda"), OrtValue.ortvalue_from_numpy(0 * X, "cuda")
    binding = session.io_binding()
    binding.bind_input("x", *by_address(x))
    binding.bind_output("y", *by_address(y))
    binding.bind_output("z", "cpu")
    for values in (X, X.T + 1, X + 2):
        x.update_inplace(values)
        session.run_with_iobinding(binding)
        assert [value.device_name() for value in binding.get_outputs()] == ["cuda", "cpu"]
        assert_close([y.numpy(), *binding.copy_outputs_to_cpu()], [values.T, values.T, -values])
    del binding  # It only borrowed the memory.
    assert_close(x.numpy(), X + 2)


def test_a_new_output_on_the_gpu_feeds_the_next_run(session):
    binding, host = session.io_binding(), np.zeros_like(X)
    binding.bind_cpu_input("x", X)
    binding.bind_output("y", "cuda")
    binding.bind_ortvalue_output("z", OrtValue.ortvalue_from_numpy(host))
    session.run_with_iobinding(binding)
    flipped = binding.get_outputs()[0]
    assert flipped.device_name() == "cuda"
    assert_close(host, -X)
    assert_close(session.run(None, {"x": flipped}), [X, -X.T])


def test_an_output_may_replace_an_input(session):
    state, binding = OrtValue.ortvalue_from_numpy(X, "cuda"), session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_output("y", *by_address(state))
    binding.bind_output("z", "cuda")
    session.run_with_iobinding(binding)
    assert_close([state.numpy(), binding.get_outputs()[1].numpy()], [X.T, -X])
    with pytest.raises(ingot.ArgumentError, match=r"expected float32 \(5, 5\)"):
        state.update_inplace(X[1:])


def test_providers_change_and_survive_pickling(session):
    twin = pickle.loads(pickle.dumps(session))
    assert twin.get_provider_options() == {CUDA: {"device_id": "0"}, CPU: {}}
    assert_close(twin.run(None, {"x": X}), [X.T, -X])
    twin.set_providers([CPU])
    assert pickle.loads(pickle.dumps(twin)).get_engine().device == "cpu"


def test_each_device_has_its_own_cached_engine(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "ingot"):
        for device in ("cuda:0", "cpu") * 2:
            engine = ingot.build(FLIP, device=device, optimization_level=0, engine_cache=tmp_path)
            assert engine.device == device
            assert_close(engine.run({"x": X}), [X.T, -X])
    assert caplog.text.count("Loaded the cached engine") == 2
