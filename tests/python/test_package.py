"""The Python package: values at the border, engines, sessions, threads and interrupts."""

import logging
import signal
import subprocess
import sys
import tracemalloc
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support import assert_close, build, model, random

import ingot

AFFINE = model(
    """affine (float[N,3] x, float[3] b) => (float[N,3] y, float[N,3] z) {
        [add] y = Add(x, b)
        [neg] z = Neg(x)
    }"""
)
X, B = random(2, 3), random(3)
FEEDS, EXPECTED = {"x": X, "b": B}, [X + B, -X]
COUNTER = model(
    """counter (int64 trips) => (int64 total) <int64 zero = {0}, int64 one = {1}> {
        total = Loop(trips, "", zero) <body = body (int64 i, bool c, int64 n) => (bool d, int64 m) {
            d = Identity(c)
            m = Add(n, one)
        }>
    }"""
)
NUMERIC_TYPES = sorted(set(TensorProto.DataType.values()) - {0, TensorProto.STRING})


def identity(element_type, shape=("N", "M")):
    return identity_of(helper.make_tensor_type_proto(element_type, shape))


def identity_of(type_):
    graph = helper.make_graph(
        [helper.make_node("Identity", ["x"], ["y"])],
        "identity",
        [helper.make_value_info("x", type_)],
        [helper.make_value_info("y", type_)],
    )
    return build(helper.make_model(graph))


def run_python(script, *arguments):
    return subprocess.check_output(
        [sys.executable, "-c", script, *arguments], text=True, timeout=60
    )


@pytest.fixture(scope="module")
def affine():
    return build(AFFINE)


@pytest.mark.parametrize("element_type", NUMERIC_TYPES, ids=TensorProto.DataType.Name)
def test_every_type_crosses_the_border_as_onnx_lays_it_out(element_type):
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    x = np.arange(15).reshape(3, 5) % 7 - 3
    x = (np.abs(x) + 1 if "e8m0" in dtype.name or dtype.name[0] == "u" else x).astype(dtype)
    engine = identity(element_type)
    assert engine.inputs[0].dtype == dtype
    assert engine.inputs[0].type == f"tensor({TensorProto.DataType.Name(element_type).lower()})"
    assert_close(engine.run({"x": x}), [x], tolerance=0)
    # A weight is packed by onnx, so packing and unpacking cannot be wrong in the same way.
    weight = model(
        "g () => (float[3,5] y) { y = Identity(w) }", {"w": x}, opset=onnx.defs.onnx_opset_version()
    )
    weight.graph.output[0].type.tensor_type.elem_type = element_type
    assert_close(build(weight).run({}), [x], tolerance=0)


@pytest.mark.parametrize("form", [list, np.array, lambda rows: np.array(rows, object).T.copy().T])
def test_strings(form):
    rows = [["", "zwölf"], ["a\0b", "\U0001f600"]]
    (y,) = identity(TensorProto.STRING).run({"x": form(rows)})
    assert y.dtype == object
    assert y.tolist() == rows


def test_bytes_that_are_not_utf8_survive():
    engine = identity(TensorProto.STRING, ["N"])
    (once,) = engine.run({"x": [b"\xff!"]})
    (twice,) = engine.run({"x": once})
    assert twice[0].encode(errors="surrogateescape") == b"\xff!"
    with pytest.raises(ingot.ArgumentError, match="input 'x': an element is a int"):
        engine.run({"x": ["a", 1]})


def test_sequences_and_optionals():
    tensor = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
    engine = identity_of(helper.make_optional_type_proto(helper.make_sequence_type_proto(tensor)))
    assert engine.inputs[0].type == "optional(seq(tensor(float)))"
    for value in ([X, B, X.T], [], None, [B]):
        assert_close(engine.run({"x": value}), [value])
    assert engine.run({}) == [None]
    with pytest.raises(ingot.ArgumentError, match="expected a list of arrays"):
        engine.run({"x": X})


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        unaligned,
        memoryview,
        lambda x: x.astype(x.dtype.newbyteorder()),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    ],
)
def test_any_layout_is_accepted(affine, form):
    assert_close(affine.run({"x": form(X), "b": B}), EXPECTED, tolerance=0)


@pytest.mark.parametrize("value", [2**62 + 1, np.int64(2**62 + 1), np.array(2**62 + 1)])
def test_scalars(value):
    assert_close(identity(TensorProto.INT64, []).run({"x": value}), [np.array(2**62 + 1)])


@pytest.mark.parametrize("value", [[1.5], [300], [-1], ["1"], [None], [[1], [1, 2]]])
def test_numbers_that_do_not_fit_are_refused(value):
    with pytest.raises(ingot.ArgumentError, match="input 'x'"):
        identity(TensorProto.UINT8, ["N"]).run({"x": value})


def test_no_elements(affine):
    assert_close(affine.run({"x": X[:0], "b": B}), [X[:0], X[:0]])


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"x": X}, "input 'b' is missing"),
        ({"x": X, "B": B}, r"no input 'B'; the inputs are \['x', 'b'\]"),
        ({"x": X.astype(np.float64), "b": B}, "input 'x'.*float64, expected float32"),
        ({"x": X.T, "b": B}, "input 'x'"),
        ({"x": B, "b": B}, "input 'x'"),
        ((X, B), "tuple, expected a dict"),
    ],
)
def test_wrong_inputs_leave_the_engine_usable(affine, feeds, message):
    with pytest.raises(ingot.ArgumentError, match=message):
        affine.run(feeds)
    assert_close(affine.run(types.MappingProxyType(FEEDS)), EXPECTED)


def test_outputs_belong_to_the_caller():
    engine = build(model("g (float[N] x) => (float[N] x, int64[1,M] where) { where = NonZero(x) }"))
    x = np.array([0, 1, 1], np.float32)
    first = engine.run({"x": x})
    x[:] = [1, 0, 0]
    engine.run({"x": x})
    del engine
    assert_close(first, [np.array([0, 1, 1], np.float32), np.array([[1, 2]])])


def test_a_run_copies_no_input_and_keeps_nothing(affine):
    feeds = {"x": random(100_000, 3), "b": B}
    references = sys.getrefcount(feeds["x"])
    tracemalloc.start()
    for _ in range(3):
        affine.run(feeds)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2.1 * feeds["x"].nbytes
    assert kept < 10_000
    references -= sys.getrefcount(feeds["x"])
    assert references == 0


def test_models_and_engines_come_from_paths_or_bytes(tmp_path):
    source, saved = tmp_path / "modèle.onnx", tmp_path / "modèle.engine"
    onnx.save(AFFINE, source)
    for given in (source, str(source), source.read_bytes(), bytearray(source.read_bytes())):
        ingot.build(given).save(saved)
        assert_close(ingot.InferenceSession(given).run(None, FEEDS), EXPECTED)
    for given in (saved, saved.read_bytes()):
        assert_close(ingot.Engine.load(given, strict=True).run(FEEDS), EXPECTED)
        assert_close(ingot.InferenceSession(given).run(None, FEEDS), EXPECTED)


def test_each_failure_has_its_exception(affine, tmp_path):
    unknown = model("g (float x) => (float y) { y = my.Odd(x) }", domains={"my": 1})
    for error, message, call in [
        (ingot.FileError, "absent.onnx", lambda: ingot.InferenceSession(tmp_path / "absent.onnx")),
        (ingot.FileError, "absent", lambda: affine.save(tmp_path / "absent" / "a.engine")),
        (ingot.ModelError, "ONNX", lambda: ingot.build(b"not a model")),
        (ingot.EngineError, "engine", lambda: ingot.Engine.load(AFFINE.SerializeToString())),
        (ingot.UnsupportedError, "Odd", lambda: ingot.build(unknown)),
        (ingot.ArgumentError, "NoneType", lambda: ingot.build(None)),
        (ingot.ArgumentError, "null", lambda: ingot.build("a\0b")),
        (ingot.ArgumentError, "level", lambda: ingot.build(AFFINE, optimization_level=9)),
        (ingot.Error, "abacus", lambda: ingot.build(AFFINE, device="abacus")),
        (ingot.ArgumentError, "'w'", lambda: ingot.build(AFFINE, opt_shapes={"w": [1, 3]})),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("opt_shapes", (1, 3)),
        ("opt_shapes", "x:1x3"),
        ("min_shapes", {"x": (None, 3)}),
        ("max_shapes", [{0: (1, 3)}]),
        ("threads", None),
        ("threads", 2**40),
        ("optimization_level", "3"),
        ("workspace", 1e9),
        ("max_error", "off"),
        ("calibration_percentile", 0),
        ("input_types", {"x": "fp16"}),
        ("layer_precisions", "*:fp16"),
        ("targets", [86]),
        ("engine_cache", True),
        ("tolerance", 0),
    ],
)
def test_an_option_of_the_wrong_form_is_named(option, value):
    with pytest.raises(ingot.ArgumentError, match=rf"{option}\S* is .*, expected"):
        ingot.compare(AFFINE, **{option: value})


def test_plain_mistakes_are_named(affine):
    session = ingot.InferenceSession(AFFINE)
    for message, call in [
        ("Engine.load", lambda: ingot.Engine("model.engine")),
        ("expected RunOptions", lambda: affine.run(None, FEEDS)),
        ("path is None", lambda: affine.save(None)),
        ("ModelProto, expected a path", lambda: ingot.check(AFFINE)),
        ("ModelProto, expected a path", lambda: ingot.refit(affine, AFFINE)),
        (
            "expected output 'y'.*int64",
            lambda: ingot.compare(affine, FEEDS, expected={"y": np.int64(1)}),
        ),
        ("sess_options is", lambda: ingot.InferenceSession(AFFINE, ["CPUExecutionProvider"])),
        ("a provider is", lambda: session.set_providers(("CPUExecutionProvider", {}))),
        ("provider_options is", lambda: session.set_providers(["CPUExecutionProvider"], {"a": 1})),
        ("output_names is", lambda: session.run(FEEDS, None)),
        ("output_names is", lambda: session.run("yes", FEEDS)),
        ("output_names is", lambda: session.run(session.get_outputs(), FEEDS)),
        ("expected an OrtValue", lambda: session.run_with_ort_values(None, FEEDS)),
        ("expected an OrtValue", lambda: session.io_binding().bind_ortvalue_input("x", X)),
        ("`node` gives a list", lambda: ingot.Network().output(["y"])),
        ("'value_int' cannot be", lambda: ingot.Network().node("Constant", value_int=2**63)),
    ]:
        with pytest.raises(ingot.ArgumentError, match=message):
            call()


def test_an_engine_describes_itself():
    engine = build(AFFINE, reference=True, min_shapes={"x": (1, 3)}, max_shapes={"x": (8, 3)})
    assert [(p.name, p.shape) for p in engine.inputs] == [("x", ["N", 3]), ("b", [3])]
    assert [(p.name, p.shape) for p in engine.outputs] == [("y", ["N", 3]), ("z", ["N", 3])]
    assert engine.layers == [
        ingot.Layer("add", "Add", "reference", ["add"], "cpu", "float32"),
        ingot.Layer("neg", "Neg", "reference", ["neg"], "cpu", "float32"),
    ]


def test_progress_is_reported_and_can_stop_a_build():
    calls = []
    ingot.build(AFFINE, progress=lambda *call: calls.append(call))
    assert calls
    assert all(phase and 0 <= done <= total for phase, done, total in calls)
    with pytest.raises(ZeroDivisionError):
        ingot.build(AFFINE, progress=lambda *call: 1 / 0)
    with pytest.raises(KeyboardInterrupt):
        ingot.build(AFFINE, progress=lambda *call: signal.raise_signal(signal.SIGINT))


def test_library_messages_reach_logging(caplog):
    with caplog.at_level(logging.DEBUG, "ingot"):
        ingot.build(
            model("g (float[8,8] x) => (float[8,8] y) { t = Identity(x) y = MatMul(t, t) }")
        )
    assert {record.name for record in caplog.records} == {"ingot"}


def test_session_matches_onnx_runtime():
    onnxruntime = pytest.importorskip("onnxruntime")
    proto = onnx.ModelProto.FromString(AFFINE.SerializeToString())
    proto.producer_name, proto.model_version, proto.doc_string = "maker", 7, "About it"
    helper.set_model_props(proto, {"names": "{0: 'größe'}"})

    def observe(module):
        options = module.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False
        providers = [("CPUExecutionProvider", {})]
        session = module.InferenceSession(proto.SerializeToString(), options, providers=providers)
        meta = session.get_modelmeta()
        return (
            [(p.name, p.type, p.shape) for p in session.get_inputs() + session.get_outputs()],
            (meta.producer_name, meta.graph_name, meta.version, meta.description),
            meta.custom_metadata_map,
            session.get_providers(),
            [[y.tolist() for y in session.run(names, FEEDS)] for names in (None, [], ["z", "y"])],
        )

    assert observe(ingot) == observe(onnxruntime)


def test_session_options_and_mistakes(caplog):
    options = ingot.SessionOptions()
    options.graph_optimization_level = ingot.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ingot.InferenceSession(AFFINE, options, ["AbacusExecutionProvider"])
    assert "AbacusExecutionProvider" in caplog.text
    assert {layer.tactic for layer in session._engine.layers} == {"reference"}
    with pytest.raises(ingot.ArgumentError, match=r"no output 'q'; the outputs are \['y', 'z'\]"):
        session.run(["q"], FEEDS)


def test_backend():
    assert ingot.backend.supports_device("CPU")
    assert not ingot.backend.supports_device("CUDA:0")
    assert_close(ingot.backend.run_model(AFFINE, [X, B]), EXPECTED)
    assert_close(ingot.backend.prepare(AFFINE, "CPU").run(FEEDS), EXPECTED)
    with pytest.raises(ingot.ArgumentError, match="got 3 inputs, expected 2"):
        ingot.backend.run_model(AFFINE, [X, B, B])


def test_threads_share_an_engine(affine):
    def work(rows):
        x = random(rows * 50, 3)
        for _ in range(20):
            assert_close(affine.run({"x": x, "b": B}), [x + B, -x], tolerance=0)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(24)))


# The signal comes from a Python thread, which can only run if the endless run released the GIL.
ENDLESS_RUN = """
import os, signal, sys, threading, ingot
engine = ingot.build(sys.argv[1])
stopped = threading.Event()
def interrupt(number, frame):
    if not stopped.is_set():
        stopped.set()
        raise KeyboardInterrupt
def press():
    while not stopped.wait(0.1):
        os.kill(os.getpid(), signal.SIGINT)
signal.signal(signal.SIGINT, interrupt)
try:
    threading.Thread(target=press).start()
    CALL{"trips": 2**63 - 1})
except KeyboardInterrupt:
    print("interrupted", engine.run({"trips": 5})[0])
"""


@pytest.mark.parametrize("call", ["engine.run(", "ingot.compare(engine, "])
def test_ctrl_c_stops_an_endless_run(call, tmp_path):
    onnx.save(COUNTER, tmp_path / "counter.onnx")
    script = ENDLESS_RUN.replace("CALL", call)
    assert run_python(script, tmp_path / "counter.onnx") == "interrupted 5\n"


def test_importing_needs_only_numpy():
    script = "import sys, ingot; print({'onnx', 'ml_dtypes', 'google'} & set(sys.modules))"
    assert run_python(script) == "set()\n"


def test_a_large_output_is_reused_only_once_nothing_holds_it():
    engine = ingot.build(model("g (float[N] x) => (float[N] y) { y = Neg(x) }"))
    x = np.ones(1 << 16, np.float32)
    (first,) = engine.run({"x": x})
    address, view = first.ctypes.data, first[1:]
    del first
    (second,) = engine.run({"x": 2 * x})
    assert (view == -1).all()
    assert second.flags.writeable
    del view
    assert engine.run({"x": x})[0].ctypes.data == address
