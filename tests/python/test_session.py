"""Standing in for ONNX Runtime: I/O binding, providers, and the programs that import it."""

import ctypes
import io
import pickle
import subprocess
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest
from support import assert_close, model, random

import ingot
from ingot import OrtValue, _progress

CPU = "CPUExecutionProvider"
PAIR = model(
    """pair (float[N,N] x) => (float[N,N] flipped, float[N,N] negated) {
        flipped = Transpose(x)
        negated = Neg(x)
    }"""
).SerializeToString()
X = random(40, 40)


@pytest.fixture(params=["ingot", "onnxruntime"])
def runtime(request):
    """A test that takes it shows that the two behave alike."""
    return pytest.importorskip(request.param)


def by_address(array):
    return "cpu", 0, array.dtype.type, array.shape, array.ctypes.data


def test_binding_by_address(runtime):
    session = runtime.InferenceSession(PAIR, providers=[CPU])
    x, negated = X.copy(), np.zeros_like(X)
    binding = runtime.IOBinding(session)
    binding.bind_input("x", *by_address(x))
    binding.bind_output("negated", *by_address(negated))
    binding.bind_output("flipped")
    for _ in range(2):
        x += 1
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        assert_close([negated, *binding.copy_outputs_to_cpu()], [-x, -x, x.T], tolerance=0)
    first = binding.get_outputs()[0]
    assert (first.data_ptr(), first.device_name()) == (negated.ctypes.data, "cpu")
    assert (first.shape(), first.data_type(), first.is_tensor()) == (
        [40, 40],
        "tensor(float)",
        True,
    )


def test_binding_values(runtime):
    session = runtime.InferenceSession(PAIR, providers=[CPU])
    x = runtime.OrtValue.ortvalue_from_numpy(X.copy())
    y = runtime.OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("flipped", y)
    x.update_inplace(2 * X)
    session.run_with_iobinding(binding)
    assert_close(y.numpy(), 2 * X.T)
    binding.clear_binding_outputs()
    binding.bind_cpu_input("x", X[:2, :2].copy())
    binding.bind_output("negated", "cpu")
    session.run_with_iobinding(binding)
    assert_close(binding.copy_outputs_to_cpu(), [-X[:2, :2]])
    assert_close(y.numpy(), 2 * X.T)


def test_a_transposed_arrays_address_holds_its_elements_in_order(runtime):
    session = runtime.InferenceSession(PAIR, providers=[CPU])
    x = runtime.OrtValue.ortvalue_from_numpy(X.T)
    binding = session.io_binding()
    binding.bind_input("x", x.device_name(), 0, np.float32, x.shape(), x.data_ptr())
    binding.bind_output("negated")
    session.run_with_iobinding(binding)
    assert_close(binding.copy_outputs_to_cpu(), [-X.T], tolerance=0)


def test_what_other_packages_read(runtime, tmp_path):
    (tmp_path / "m.onnx").write_bytes(PAIR)
    options = runtime.SessionOptions()
    assert (options.intra_op_num_threads, options.inter_op_num_threads) == (0, 0)
    options.execution_mode = runtime.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.set_denormal_as_zero", "0")
    session = runtime.InferenceSession(tmp_path / "m.onnx", options, [CPU], [{}])
    session.set_providers([CPU])
    assert session._model_path == str(tmp_path / "m.onnx")
    assert session._providers == session.get_providers() == [CPU]
    assert session._provider_options == session.get_provider_options() == {CPU: {}}
    run_options = runtime.RunOptions()
    assert_close(session.run(["negated"], {"x": X}, run_options), [-X])
    run_options.terminate = True
    with pytest.raises(Exception, match="terminate"):
        session.run(None, {"x": X}, run_options)


def test_an_output_may_replace_an_input():
    session, state = ingot.InferenceSession(PAIR), X.copy()
    binding = session.io_binding()
    binding.bind_input("x", *by_address(state))
    binding.bind_output("flipped", *by_address(state))
    binding.bind_output("negated")
    session.run_with_iobinding(binding)
    assert_close([state, binding.get_outputs()[1].numpy()], [X.T, -X], tolerance=0)


def test_a_bound_output_whose_shape_depends_on_data():
    session = ingot.InferenceSession(model("g (float[N] x) => (int64[1,M] y) { y = NonZero(x) }"))
    room = np.full(4, -1)
    binding = session.io_binding()
    binding.bind_output("y", *by_address(room[:2].reshape(1, 2)))
    binding.bind_cpu_input("x", np.float32([0, 1, 1]))
    session.run_with_iobinding(binding)
    assert room.tolist() == [1, 2, -1, -1]
    for x in ([1, 1, 1], [1, 0, 0]):
        binding.bind_cpu_input("x", np.float32(x))
        with pytest.raises(ingot.ArgumentError, match="output 'y'"):
            session.run_with_iobinding(binding)
    assert room[2:].tolist() == [-1, -1]


def output(array):
    return lambda b: b.bind_ortvalue_output("negated", OrtValue.ortvalue_from_numpy(array))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b: None, "no output is bound"),
        (lambda b: b.get_outputs(), "no outputs yet"),
        (lambda b: b.bind_output("z"), "no output 'z'"),
        (lambda b: b.bind_cpu_input("z", X), "no input 'z'"),
        (lambda b: b.bind_output("negated", "cuda"), "on cuda:0, and the session on cpu"),
        (lambda b: b.bind_output("negated", "tpu"), "expected 'cpu' or 'cuda'"),
        (lambda b: b.bind_output("negated", buffer_ptr=64), "needs a type and a shape"),
        (lambda b: b.bind_input("x", "cpu", 0, np.float32, [2, 2], 0), "address 0x0"),
        (lambda b: b.bind_input("x", "cpu", 0, np.float32, [-1, 2], 64), "shape"),
        (lambda b: b.bind_input("x", "cpu", 0, object, [1, 1], 64), "whole bytes"),
        (output(np.zeros((40, 39), np.float32)), "another shape"),
        (output(np.zeros((40, 40))), "contiguous array of float32"),
        (output(np.zeros((40, 80), np.float32)[:, ::2]), "contiguous"),
        (output(np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape)), "writable"),
    ],
)
def test_mistakes_in_binding(mistake, message):
    session = ingot.InferenceSession(PAIR)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    with pytest.raises(ingot.ArgumentError, match=message):
        mistake(binding)
        session.run_with_iobinding(binding)
    assert_close(session.run(None, {"x": X}), [X.T, -X])


def test_failing_to_set_providers_changes_nothing():
    session = ingot.InferenceSession(PAIR)
    with pytest.raises(ingot.ArgumentError, match="trt_fp16_enable is 'perhaps'"):
        session.set_providers([(CPU, {"trt_fp16_enable": "perhaps"})])
    with pytest.raises(ingot.ArgumentError, match="1 providers were given 2"):
        session.set_providers([CPU], [{}, {}])
    assert_close(session.run(None, {"x": X}), [X.T, -X])


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("form", "copies"),
    [
        (np.asarray, False),
        (read_only, False),
        (OnlyDlpack, False),
        (lambda x: OnlyDlpack(read_only(x)), False),
        (OrtValue.ortvalue_from_numpy, False),
        (np.asfortranarray, True),
    ],
)
def test_inputs_are_read_where_they_lie(form, copies):
    largest = model("g (float[N,M] x) => (float y) { y = ReduceMax<keepdims = 0>(x) }")
    session, x = ingot.InferenceSession(largest), random(1000, 250)
    feeds = {"x": form(x)}
    tracemalloc.start()
    (y,) = session.run(None, feeds)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert y == x.max()
    assert (peak > x.nbytes / 10) == copies


class Bfloat16Tensor:
    """Like PyTorch's, it has a type that NumPy can neither give nor take by DLPack."""

    def __init__(self, array):
        self._bits = array.view(np.uint16)
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, stream=None):
        capsule = self._bits.__dlpack__(stream=stream)
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_uint8.from_address(tensor + 20).value = 4  # dtype.code = kDLBfloat
        return capsule


def test_narrow_types_come_by_dlpack_too():
    widen = model("g (bfloat16[N,M] x) => (float[N,M] y) { y = Cast<to = 1>(x) }")
    session, x = ingot.InferenceSession(widen), X.astype(ml_dtypes.bfloat16)
    for form in (Bfloat16Tensor, OrtValue.ortvalue_from_numpy):
        assert_close(session.run(None, {"x": form(x)}), [x.astype(np.float32)], tolerance=0)
    with pytest.raises(ingot.ArgumentError, match="'x' is not contiguous"):
        session.run(None, {"x": Bfloat16Tensor(x.T)})
    with pytest.raises(ingot.ArgumentError, match="the element type of 'x' is not bfloat16"):
        session.run(None, {"x": OnlyDlpack(X)})


def test_running_on_values(runtime):
    session, options = runtime.InferenceSession(PAIR, providers=[CPU]), runtime.RunOptions()
    session.enable_fallback()
    options.add_run_config_entry("disable_synchronize_execution_providers", "0")
    feeds = {"x": runtime.OrtValue.ortvalue_from_numpy(X)}
    (negated,) = session.run_with_ort_values(["negated"], feeds, options)
    assert_close(negated.numpy(), -X)
    assert session.get_overridable_initializers() == []


def test_a_session_pickles_with_either_kind_of_options(runtime):
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    twin = pickle.loads(pickle.dumps(ingot.InferenceSession(PAIR, options)))
    twin.set_providers([CPU])
    assert twin.get_engine().threads == 1
    assert_close(twin.run(None, {"x": X}), [X.T, -X])


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "patience", "progress", "drawn"),
    [
        (Terminal, 0, True, True),
        (Terminal, 1e9, True, False),
        (Terminal, 0, False, False),
        (io.StringIO, 0, True, False),
    ],
)
def test_only_a_long_build_on_a_terminal_has_a_bar(monkeypatch, stream, patience, progress, drawn):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(_progress, "_PATIENCE_SECONDS", patience)
    ingot.build(PAIR, optimization_level=0, progress=progress)
    text = sys.stderr.getvalue()
    assert ("ingot: tactics [" in text and text.endswith("\r\x1b[K")) if drawn else not text


PROGRAM = """
import sys
import onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
print(type(session).__module__, session.run(["negated"], {"x": [[2]]})[0], sys.argv[2:], __name__)
sys.exit(3)
"""


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]])
def test_a_program_runs_unchanged_on_ingot(tmp_path, program):
    onnx.save(onnx.load_from_string(PAIR), tmp_path / "m.onnx")
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "ingot", *program, "m.onnx", "-m", "--help"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert result.stdout == "ingot._session [[-2.]] ['-m', '--help'] __main__\n"
    assert result.returncode == 3


def test_a_compiled_program_is_not_run_as_a_script():
    command = [sys.executable, "-m", "ingot", sys.executable, "program.py"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert "is a compiled program" in result.stderr


def test_replacing_onnxruntime_too_late_is_an_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", io)
    with pytest.raises(ingot.Error, match="already imported"):
        ingot.replace_onnxruntime()
