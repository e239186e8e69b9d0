"""The execution provider, inside the real ONNX Runtime. Its profile says who computed what."""

import gc
import json
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from conftest import BUILD, ROOT
from onnx_cases import read_values
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from support import assert_close, model, random, random_feeds

import ingot

PROVIDER = "IngotExecutionProvider"
ENGINE = "engine"
MODELS = sorted(path.parent for path in ROOT.glob("tests/models/*/*/model.onnx"))
DIGITS = ROOT / "examples/digits/model.onnx"
IMAGES = {"image": random(4, 1, 8, 8)}
# ONNX Runtime has this operator, and ingot does not.
FOREIGN = "com.microsoft.Inverse"


@pytest.fixture(autouse=True)
def registered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert ingot.register_ort_provider() == PROVIDER


@pytest.fixture
def log(capfd):
    """Gives what has been logged since it was last called."""
    ort.set_default_logger_severity(1)
    yield lambda: capfd.readouterr().err
    ort.set_default_logger_severity(2)


def open_session(source, providers, config=None):
    options = ort.SessionOptions()
    options.enable_profiling = providers != ["CPUExecutionProvider"]
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    for key, value in (config or {}).items():
        options.add_session_config_entry(key, value)
    source = source.SerializeToString() if isinstance(source, onnx.ModelProto) else source
    return ort.InferenceSession(source, options, providers=providers, enable_fallback=False)


def on_ingot(source, config=None, **options):
    return open_session(source, [(PROVIDER, options)], config)


def on_cpu(source, feeds):
    return open_session(source, ["CPUExecutionProvider"]).run(None, feeds)


def computed(session):
    """How often an engine has run, and each operator that ONNX Runtime ran itself."""
    events = json.loads(Path(session.end_profiling()).read_text())
    kernels = [event["args"] for event in events if event["name"].endswith("_kernel_time")]
    return Counter(ENGINE if k["provider"] == PROVIDER else k["op_name"] for k in kernels)


def matches(proto, feeds=None, **options):
    """Compares with the CPU provider, and returns who computed what."""
    feeds = random_feeds(proto) if feeds is None else feeds
    session = on_ingot(proto, **options)
    assert_close(session.run(None, feeds), on_cpu(proto, feeds))
    return computed(session)


@pytest.mark.parametrize("folder", MODELS, ids=lambda folder: folder.name)
def test_model_runs_as_one_engine(folder):
    graph = onnx.load(folder / "model.onnx").graph
    session = on_ingot(folder / "model.onnx")
    names = [port.name for port in session.get_inputs()]
    data_sets = sorted(folder.glob("test_data_set_*"))
    for data_set in data_sets:
        feeds = dict(zip(names, read_values(data_set, "input", graph.input), strict=True))
        assert_close(session.run(None, feeds), read_values(data_set, "output", graph.output))
    assert computed(session) == {ENGINE: len(data_sets)}


# ---- Partitioning ----


def test_node_in_the_middle_is_left_and_the_reason_logged(log):
    proto = model(f"""g (float[N,2,2] x) => (float[N,2,2] y) {{
        a = Exp(x)
        b = {FOREIGN}(a)
        c = Tanh(b)
        y = Add(a, c)
    }}""")
    assert matches(proto) == {ENGINE: 2, "Inverse": 1}
    assert f"({FOREIGN}) to ONNX Runtime: unsupported operator" in log()


def test_crossing_branches_make_no_cycle():
    proto = model(f"""g (float[2,2] x, float[2,2] z) => (float[2,2] p, float[2,2] q) {{
        a = Exp(x)
        b = Exp(z)
        inverse_a = {FOREIGN}(a)
        inverse_b = {FOREIGN}(b)
        p = Add(a, inverse_b)
        q = Add(b, inverse_a)
    }}""")
    assert matches(proto) == {ENGINE: 2, "Inverse": 2}


@pytest.mark.parametrize("seed", range(20))
def test_random_graph_leaves_only_the_foreign_nodes(seed):
    generator = np.random.default_rng(seed)
    lines, foreign = [], 0
    for index in range(1, 25):
        a, b = generator.integers(max(index - 5, 0), index, 2)
        if generator.random() < 0.25:
            # The seeds differ, so that ONNX Runtime merges none of them.
            lines.append(f"v{index} = com.microsoft.MurmurHash3<seed = {index}>(v{a})")
            foreign += 1
        else:
            lines.append(f"v{index} = BitwiseXor(v{a}, v{b})")
    outputs = ", ".join(f"uint32[3] v{index}" for index in range(1, 25))
    found = matches(model(f"g (uint32[3] v0) => ({outputs}) {{ {' '.join(lines)} }}"))
    assert 1 <= found.pop(ENGINE) <= foreign + 1
    assert found == Counter({"MurmurHash3": foreign})


def test_unused_nodes_make_no_engine():
    proto = model(f"g (float[2,2] x) => (float[2,2] y) {{ y = {FOREIGN}(x) unused = Exp(y) }}")
    assert ENGINE not in matches(proto)


SEQUENCE = """g (float[2,2] x) => (float[4,2] y) {{
    a = Exp(x)
    one = SequenceConstruct(a)
    b = {}(a)
    two = SequenceInsert(one, b)
    y = ConcatFromSequence<axis = 0>(two)
}}"""


def test_sequences_stay_inside_an_engine():
    assert matches(model(SEQUENCE.format("Neg"))) == {ENGINE: 1}


def test_sequence_that_would_cross_is_left():
    found = matches(model(SEQUENCE.format(FOREIGN)))
    assert found == Counter(
        [ENGINE, "Inverse", "SequenceConstruct", "SequenceInsert", "ConcatFromSequence"]
    )


def test_sequence_input_and_output_are_left():
    proto = model("""g (seq(float[2]) xs, int64 i) => (seq(float[2]) ys) {
        x = SequenceAt(xs, i)
        y = Exp(x)
        ys = SequenceConstruct(y)
    }""")
    found = matches(proto, {"xs": [random(2), random(2, seed=1)], "i": np.array(1)})
    assert found == Counter([ENGINE, "SequenceAt", "SequenceConstruct"])


LOOP = """g (int64 n, float[2,2] x, float[2,2] z) => (float[2,2] y, float[?,2,2] all) {{
    outer = Exp(z)
    y, all = Loop(n, , x) <body = b (int64 i, bool go, float[2,2] v)
                                  => (bool again, float[2,2] next, float[2,2] each) {{
        again = Identity(go)
        a = Add(v, outer)
        each = {}(a)
        next = Mul(each, w)
    }}>
}}"""


@pytest.mark.parametrize(
    ("op", "expected"),
    [("Tanh", {ENGINE: 1}), (FOREIGN, {ENGINE: 7, "Loop": 1, "Inverse": 3})],
)
def test_loop_is_claimed_whole_or_else_inside(op, expected):
    proto = model(LOOP.format(op), {"w": random(2, 2)})
    assert matches(proto, random_feeds(proto) | {"n": np.array(3)}) == expected


@pytest.mark.parametrize("branch", [True, False])
def test_branch_beside_a_foreign_one_is_claimed(branch):
    proto = model(f"""g (bool c, float[2,2] x) => (float[2,2] y) {{
        y = If(c) <then_branch = t () => (float[2,2] a) {{ a = Exp(x) }},
                   else_branch = e () => (float[2,2] b) {{ b = {FOREIGN}(x) }}>
    }}""")
    found = matches(proto, {"c": np.array(branch), "x": random(2, 2)})
    assert found == {"If": 1, ENGINE if branch else "Inverse": 1}


def test_loop_carries_a_sequence():
    proto = model("""g (int64 n, float[2] x) => (float[?] y) {
        empty = SequenceEmpty()
        full = Loop(n, , empty) <body = b (int64 i, bool go, seq(float[2]) s)
                                        => (bool again, seq(float[2]) longer) {
            again = Identity(go)
            item = Exp(x)
            longer = SequenceInsert(s, item)
        }>
        y = ConcatFromSequence<axis = 0>(full)
    }""")
    assert matches(proto, {"n": np.array(3), "x": random(2)}) == {ENGINE: 1}


def test_weight_that_is_also_an_input_can_be_fed():
    proto = model("g (float[2] x, float[2] w) => (float[2] y) { y = Mul(x, w) }", {"w": random(2)})
    assert matches(proto) == {ENGINE: 1}
    assert matches(proto, {"x": random(2), "w": random(2, seed=5)}) == {ENGINE: 1}


def test_external_weights(tmp_path):
    proto = model(
        "g (float[N,99] x) => (float[N,99] y) { y = MatMul(x, w) }", {"w": random(99, 99)}
    )
    feeds = random_feeds(proto)
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True)
    assert matches(tmp_path / "model.onnx", feeds) == {ENGINE: 1}


# ---- Tensors ----


def test_any_rank_and_sizes_that_depend_on_data():
    proto = model("g (float[] x) => (float[] y, int64[?,?] at) { y = Relu(x) at = NonZero(y) }")
    session = on_ingot(proto)
    shapes = [(3,), (40, 50), (0, 2), (2, 1, 3), (3,)]
    for shape in shapes:
        feeds = {"x": random(*shape)}
        assert_close(session.run(None, feeds), on_cpu(proto, feeds))
    assert computed(session) == {ENGINE: len(shapes)}


@pytest.mark.parametrize(
    "name",
    [
        *("bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
        *("float16", "double", "bfloat16", "uint4", "int4", "uint2", "int2"),
        *("float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz"),
    ],
)
def test_element_type_passes_in_and_out(name):
    """A tensor leaves one session and enters another, which has a weight of that type too."""
    number = onnx.TensorProto.DataType.Value(name.upper())
    x = np.float32([1, 0, 0, 1, 1])
    giver = on_ingot(
        model(f"g (float[5] x) => ({name}[5] y) {{ y = Cast<to = {number}>(x) }}", opset=25)
    )
    taker = on_ingot(
        model(
            f"g ({name}[5] y) => (float[10] z) {{ a = Cast<to = 1>(y) b = Cast<to = 1>(w) "
            "z = Concat<axis = 0>(a, b) }",
            {"w": x[::-1].astype(onnx.helper.tensor_dtype_to_np_dtype(number))},
            opset=25,
        ),
        {"optimization.disable_specified_optimizers": "ConstantFolding"},
    )
    (y,) = giver.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(x)})
    (z,) = taker.run_with_ort_values(None, {"y": y})
    np.testing.assert_array_equal(z.numpy(), [*x, *x[::-1]])
    assert computed(giver) == computed(taker) == {ENGINE: 1}


@pytest.mark.parametrize("words", [["", "größe", "b"], []])
def test_strings_in_tensors_weights_and_attributes(words):
    proto = model(
        """g (string[N] x) => (string[N] y, int64[N] codes) {
            y = StringConcat(x, w)
            codes = ai.onnx.ml.LabelEncoder<keys_strings = ["b", ""], values_int64s = [7, 8]>(x)
        }""",
        {"w": np.array(["!"], object)},
        domains={"ai.onnx.ml": 2},
    )
    assert matches(proto, {"x": np.array(words, object)}) == {ENGINE: 1}


def test_bad_data_raises_and_the_session_goes_on():
    proto = model("g (float[3] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
    session = ort.InferenceSession(proto.SerializeToString(), providers=[PROVIDER])
    with pytest.raises((InvalidArgument, Fail), match="index.* 9"):
        session.run(None, {"x": random(3), "i": np.array([9])})
    assert session.run(None, {"x": random(3), "i": np.array([2])})[0] == random(3)[2]
    assert session.get_providers()[0] == PROVIDER


def test_concurrent_runs():
    session = on_ingot(DIGITS)
    batches = [{"image": random(1 + i % 7, 1, 8, 8, seed=i)} for i in range(100)]
    expected = [session.run(None, feeds) for feeds in batches]
    with ThreadPoolExecutor(6) as pool:
        assert_close(list(pool.map(lambda feeds: session.run(None, feeds), batches)), expected, 0)
    assert computed(session) == {ENGINE: 200}


# ---- Options ----


@pytest.mark.parametrize(
    "options",
    [
        {"engine_cache": "cache"},
        {"trt_engine_cache_enable": True, "trt_engine_cache_path": "cache"},
    ],
)
def test_second_session_loads_the_cached_engine(options, log, tmp_path):
    first = on_ingot(DIGITS, **options).run(None, IMAGES)
    assert "Loaded the cached engine" not in log()
    assert_close(on_ingot(DIGITS, **options).run(None, IMAGES), first, 0)
    assert "Loaded the cached engine" in log()
    assert len(list(tmp_path.glob("cache/*"))) == 1


def cached_engine(folder, source=DIGITS, **options):
    on_ingot(source, engine_cache=folder, **options)
    (path,) = Path(folder).iterdir()
    return path


@pytest.mark.parametrize(
    ("name", "alias", "value"),
    [
        ("fp16", "trt_fp16_enable", True),
        ("bf16", "trt_bf16_enable", "1"),
        ("int8", "trt_int8_enable", "true"),
        ("tf32", "use_tf32", 0),
        ("optimization_level", "trt_builder_optimization_level", 1),
        ("opt_shapes", "trt_profile_opt_shapes", "other:3, image:16x1x8x8"),
    ],
)
def test_option_and_its_alias_shape_the_build(name, alias, value):
    """A cached engine is named by all that shapes its build."""
    given = cached_engine("given", **{name: value}).name
    assert given == cached_engine("alias", **{alias: value}).name
    assert given != cached_engine("plain").name


def test_error_budget_and_calibration_cache(tmp_path):
    ingot.build(
        DIGITS, int8=True, calibration_data=[IMAGES], calibration_cache="ranges", max_error=np.inf
    )
    options = {"int8": True, "max_error": 0.5}
    named = cached_engine("named", calibration_cache=tmp_path / "ranges", **options)
    assert (
        named.name == cached_engine("t", trt_int8_calibration_table_name="ranges", **options).name
    )
    assert named.name != cached_engine("uncalibrated", **options).name
    assert named.name != cached_engine("default", calibration_cache="ranges", int8=True).name


def test_timing_cache_under_the_tensorrt_names(tmp_path):
    options = {"trt_timing_cache_enable": True, "trt_timing_cache_path": tmp_path}
    on_ingot(DIGITS, optimization_level=3, **options)
    assert (tmp_path / "ingot.timing").stat().st_size


def test_tensorrt_habits_are_harmless(log, tmp_path):
    session = on_ingot(
        DIGITS, device_id=0, trt_max_workspace_size=1 << 30, trt_engine_cache_path="cache"
    )
    assert_close(session.run(None, IMAGES), on_cpu(DIGITS, IMAGES))
    assert "trt_max_workspace_size has no effect" in log()
    assert not (tmp_path / "cache").exists()
    on_ingot(DIGITS, has_user_compute_stream=0, max_error="off")
    assert "has_user_compute_stream has no effect" in log()


def test_outputs_may_be_bound_over_inputs():
    proto = model(
        """g (float[64,64] a, float[64,64] b) => (float[64,64] next_a, float[64,64] next_b) {
            next_a = Transpose(b)
            next_b = Identity(a)
        }"""
    )
    session, states = on_ingot(proto), {"a": random(64, 64), "b": random(64, 64, seed=1)}
    expected, binding = on_cpu(proto, states), session.io_binding()
    for name, state in states.items():
        binding.bind_cpu_input(name, state)
        binding.bind_output(f"next_{name}", "cpu", 0, np.float32, state.shape, state.ctypes.data)
    session.run_with_iobinding(binding)
    assert_close(list(states.values()), expected)
    assert computed(session) == {ENGINE: 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fp61": True}, "has no option 'fp61'"),
        ({"fp16": "maybe"}, "fp16 is 'maybe', expected True, False, 1 or 0"),
        ({"fp16": True, "trt_fp16_enable": False}, "are one option"),
        ({"threads": -1}, "threads is '-1', expected a whole number"),
        ({"threads": 10**30}, "expected a whole number"),
        ({"optimization_level": 6}, "level"),
        ({"max_error": "small"}, "max_error is 'small', expected a number"),
        ({"device": "tpu"}, "tpu"),
        ({"max_error": 0}, "max_error is '0', expected a number above 0"),
        ({"device": "cuda:3"}, "GPU|CUDA"),
        *[({"min_shapes": s}, "expected shapes") for s in ("image", "image:1x", ":1", "a:1,,b:2")],
    ],
)
def test_bad_option_is_named(options, message):
    with pytest.raises((RuntimeError, InvalidArgument, Fail), match=message):
        on_ingot(DIGITS, **options)


# ---- Models with engines in them ----


def saved_model():
    proto = model(
        f"""g (float[N,2,2] x, float[2] z) => (float[N,2,2] y, float[N,2,2] a) {{
            m = MatMul(x, w)
            a = Exp(m)
            b = {FOREIGN}(a)
            y = Sub(z, b)
        }}""",
        {"w": random(2, 2)},
    )
    on_ingot(proto, {"ep.context_enable": "1", "ep.context_file_path": "saved.onnx"})
    return proto, onnx.load("saved.onnx")


def test_engines_are_saved_in_a_model_and_loaded():
    proto, saved = saved_model()
    assert Counter(node.op_type for node in saved.graph.node) == {"EPContext": 2, "Inverse": 1}
    session, feeds = on_ingot("saved.onnx"), random_feeds(proto)
    assert_close(session.run(None, feeds), on_cpu(proto, feeds))
    assert computed(session) == {ENGINE: 2, "Inverse": 1}


@pytest.mark.parametrize(("fault", "message"), [("cut", "engine"), ("swap", "expected 1 and 1")])
def test_damaged_saved_engine_is_refused(fault, message):
    _, saved = saved_model()
    first, second = [
        attribute
        for node in saved.graph.node
        for attribute in node.attribute
        if attribute.name == "ep_cache_context"
    ]
    first.s = first.s[:100] if fault == "cut" else second.s
    with pytest.raises((InvalidArgument, Fail), match=message):
        on_ingot(saved)


# ---- Loading ----


def test_it_registers_again_after_being_unregistered():
    gc.collect()
    ort.unregister_execution_provider_library(PROVIDER)
    ingot.register_ort_provider()
    assert matches(DIGITS, IMAGES) == {ENGINE: 1}


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def test_module_beside_libingot_needs_no_python_package():
    result = python(
        "-c",
        f"""import numpy, onnxruntime as ort
ort.register_execution_provider_library("ingot", {str(BUILD / "libingot_ort.so")!r})
options = ort.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = ort.InferenceSession({str(DIGITS)!r}, options, providers=["{PROVIDER}"])
print(session.run(None, {{"image": numpy.ones((1, 1, 8, 8), "float32")}})[0].max())""",
    )
    expected = on_cpu(DIGITS, {"image": np.ones((1, 1, 8, 8), np.float32)})[0].max()
    assert float(result.stdout) == pytest.approx(expected, rel=1e-4), result.stderr


def test_stand_in_for_onnxruntime_is_refused():
    result = python(
        "-c", "import ingot; ingot.replace_onnxruntime(); ingot.register_ort_provider()"
    )
    assert "expected ONNX Runtime itself" in result.stderr


def test_example():
    result = python(ROOT / "examples/onnxruntime_provider.py")
    assert result.returncode == 0, result.stderr
    assert float(result.stdout.split()[-1].rstrip("%")) > 97
