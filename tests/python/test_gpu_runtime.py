"""Where values live on a GPU, and runs that cross between it and the host."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_close, build, check, model, random, random_feeds, run

import ingot

# Det has no GPU kernel, so these have a layer on the host between two on the device.
DETOUR = """g (float[N,3,3] x) => (float[N] y, float[N,3,3] z) {
    a = Tanh(x)
    [det] d = Det(a)
    y = Sin(d)
    z = Cos(a)
}"""
LOOP = """g (float[N,4] x, int64 trips) => (float[N,4] y, float[T,N,4] steps) {
    wave = Sin(x)
    y, steps = Loop(trips, "", x) <body = body (int64 i, bool go, float[N,4] v)
            => (bool more, float[N,4] next, float[N,4] step) {
        more = Identity(go)
        scaled = Mul(v, w)
        next = Add(scaled, wave)
        step = Softmax(next)
    }>
}"""


def tactics(engine):
    return [layer.tactic for layer in engine.layers]


def copies(engine):
    return [layer.name for layer in engine.layers if layer.tactic == "copy"]


def check_runs(proto, all_feeds, **options):
    """Each set of inputs runs thrice on one engine: plainly, while captured, and replayed."""
    engine = build(proto, device=0, tf32=False, **options)
    plain = build(proto, reference=True)
    for feeds in all_feeds:
        for scale in (1, 0.5, -1):
            scaled = {
                k: v * np.float32(scale) if v.dtype.kind == "f" else v for k, v in feeds.items()
            }
            assert_close(engine.run(scaled), plain.run(scaled))
    return engine


@pytest.fixture(params=["separate", "shared"])
def layout(request, monkeypatch):
    monkeypatch.setenv("INGOT_CUDA_SEPARATE", "1" if request.param == "separate" else "0")


@pytest.mark.usefixtures("layout")
def test_a_layer_with_no_kernel_runs_on_the_host_and_is_named(caplog):
    proto = model(DETOUR)
    engine = check_runs(proto, [random_feeds(proto, N=n) for n in (2, 0, 5)])
    assert [(layer.name, layer.tactic) for layer in engine.layers if layer.device == "cpu"] == [
        ("det", "reference")
    ]
    assert copies(engine) == ["a to the host", "d to the device"]
    (warning,) = [r.message for r in caplog.records if r.levelno == logging.WARNING]
    assert "1 layer runs on the host" in warning
    assert "'det' (Det)" in warning


def test_a_value_is_copied_once_for_all_its_readers():
    proto = model("""g (float[2,3,3] x) => (float[2] d, float[2] e, seq(float[2,3,3]) s) {
        a = Tanh(x)
        d = Det(a)
        s = SequenceConstruct(a, a)
        e = Det(x)
    }""")
    assert sorted(copies(check(proto))) == ["a to the host", "x to the device"]


def test_sizes_are_worked_out_on_the_host_without_a_warning(caplog):
    proto = model("""g (float[N,6] x, int64[1] width) => (float[A,B] y, int64[2] size) {
        size = Shape(x)
        count = Size(x)
        real = Cast<to = 1>(count)
        root = Sqrt(real)
        scaled = Div(x, root)
        rest = Constant<value = int64[1] {-1}>()
        doubled = Add(width, width)
        shape = Concat<axis = 0>(rest, doubled)
        flat = Reshape(scaled, shape)
        y = Softmax(flat)
    }""")
    feeds = [{"x": random(n, 6), "width": np.int64([w])} for n, w in ((2, 2), (4, 3), (4, 1))]
    engine = check_runs(proto, feeds)
    assert {layer.device for layer in engine.layers} == {"cuda"}
    assert tactics(engine).count("shape") >= 4
    assert not [name for name in copies(engine) if "host" in name]
    assert not [record for record in caplog.records if record.levelno == logging.WARNING]


@pytest.mark.usefixtures("layout")
def test_joined_and_split_tensors():
    proto = model("""g (float[N,8] x) => (float[N,8] y, float[N,8] same, float[M] flat) {
        a = Softmax(x)
        b = LogSoftmax(x)
        both = Concat<axis = 1>(a, b)
        left, right = Split<axis = 1, num_outputs = 2>(both)
        y = Mul(left, right)
        same = Identity(x)
        all = Constant<value = int64[1] {-1}>()
        flat = Reshape(y, all)
    }""")
    check_runs(proto, [random_feeds(proto, N=n) for n in (1, 3)])


@pytest.mark.usefixtures("layout")
def test_a_loop_keeps_what_it_captures_and_carries_on_the_device():
    proto = model(LOOP, {"w": random(4) / 2})
    feeds = [{"x": random(n, 4), "trips": np.array(trips)} for n, trips in ((2, 4), (3, 1))]
    engine = check_runs(proto, feeds)
    assert "control" in tactics(engine)
    assert not copies(engine)
    assert {layer.device for layer in engine.layers} == {"cuda"}


@pytest.mark.usefixtures("layout")
def test_carried_values_may_grow_trade_places_and_come_from_a_branch():
    proto = model(
        """g (float[N,4] x, int64 trips) => (float[A,4] y, float[B,4] z) {
        y, z = Loop(trips, "", x, x) <body = body (int64 i, bool go, float[C,4] a, float[D,4] b)
                => (bool more, float[E,4] first, float[F,4] second) {
            more = Identity(go)
            early = Less(i, two)
            first = If(early) <
                then_branch = grow () => (float[G,4] joined) { joined = Concat<axis = 0>(b, x) },
                else_branch = keep () => (float[H,4] same) { same = Identity(b) }>
            second = Sin(a)
        }>
    }""",
        {"two": np.int64(2)},
    )
    feeds = [{"x": random(2, 4), "trips": np.array(trips)} for trips in (5, 0, 1)]
    assert not copies(check_runs(proto, feeds))


@pytest.mark.usefixtures("layout")
def test_a_scan_keeps_its_state_on_the_device():
    proto = model("""g (float[4] start, float[T,4] x) => (float[4] end, float[T,4] y) {
        end, y = Scan(start, x) <num_scan_inputs = 1,
            body = body (float[4] state, float[4] item) => (float[4] next, float[4] out) {
                sum = Add(state, item)
                next = Tanh(sum)
                out = Identity(next)
            }>
    }""")
    assert not copies(check_runs(proto, [random_feeds(proto, T=t) for t in (6, 1)]))


@pytest.mark.usefixtures("layout")
def test_sizes_that_depend_on_data():
    proto = model("""g (float[N] x) => (float[M] y) {
        zero = Constant<value = float {0}>()
        keep = Greater(x, zero)
        kept = Compress(x, keep)
        y = Sqrt(kept)
    }""")
    check_runs(proto, [{"x": random(9)}, {"x": np.float32([1, 2])}, {"x": random(40)}])


def test_bad_data_names_its_node_and_the_next_run_works():
    proto = model("""g (float[5,4] x, int64[N] at) => (float[N,4] y) {
        [pick] rows = Gather(x, at)
        y = Softmax(rows)
    }""")
    engine = build(proto, device=0)
    good = {"x": random(5, 4), "at": np.int64([4, -5])}
    for _ in range(3):
        with pytest.raises(ingot.ArgumentError, match=r"node 'pick'.*index 5 is out of range"):
            engine.run(good | {"at": np.int64([0, 5])})
        assert_close(engine.run(good), run(proto, good, reference=True))


def test_a_layer_that_waits_is_not_blamed_for_an_earlier_one():
    proto = model("""g (float[5,4] x, int64[N] at) => (int64[2,M] y) {
        [pick] rows = Gather(x, at)
        [find] y = NonZero(rows)
    }""")
    engine = build(proto, device=0)
    with pytest.raises(ingot.ArgumentError, match=r"^node 'pick' \(Gather\): index 5 is out"):
        engine.run({"x": random(5, 4), "at": np.int64([0, 5])})
    good = {"x": random(5, 4), "at": np.int64([4, -5])}
    assert_close(engine.run(good), run(proto, good, reference=True))


def test_shapes_that_fail_the_guard_run_on_the_gpu():
    proto = model("g (float[N,4] a, float[N,4] b) => (float[N,4] y) { y = Add(a, b) }")
    a, b = random(3, 4), random(1, 4)
    engine = build(proto, device=0)
    for second in (a, b, a, b):
        assert_close(engine.run({"a": a, "b": second}), [a + second])


def test_threads_share_an_engine():
    proto = model(DETOUR)
    engine = build(proto, device=0)
    feeds = [random_feeds(proto, seed, N=1 + seed % 2) for seed in range(24)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(engine.run, feeds))
    plain = build(proto, reference=True)
    assert_close(results, [plain.run(given) for given in feeds])


def test_a_large_input_is_staged_in_pieces():
    proto = model("g (float[N] x) => (float[N] y) { y = Neg(x) }")
    x = random(600_001)
    assert_close(run(proto, {"x": x}, device=0), [-x])


# ---- DLPack ----


@pytest.fixture(scope="module")
def negate():
    return build(model("g (float[N,3,3] x) => (float[N,3,3] y) { y = Neg(x) }"), device=0)


def test_arrays_stay_on_the_device_from_engine_to_engine(negate):
    x = random(2, 3, 3)
    (there,) = negate.run_on_device({"x": x})
    assert (there.shape, there.dtype, there.__dlpack_device__()) == (x.shape, x.dtype, (2, 0))
    assert_close(there.numpy(), -x)
    assert_close(negate.run({"x": there}), [x])

    (room,) = negate.run_on_device({"x": 0 * x})
    assert negate.run_on_device({"x": there}, {"y": room}) == [room]
    assert_close(room.numpy(), x)


def test_arrays_on_the_device_reach_layers_on_the_host(negate):
    proto = model("""g (float[N,3,3] x) => (float[N] d, int64[3,M] at, float[N,3,3] same) {
        d = Det(x)
        at = NonZero(x)
        same = Identity(x)
    }""")
    x = random(2, 3, 3).clip(0)
    (there,) = negate.run_on_device({"x": -x})
    outputs = build(proto, device=0).run_on_device({"x": there})
    assert_close([output.numpy() for output in outputs], run(proto, {"x": x}, reference=True))


def test_an_array_outlives_its_engine():
    x = random(4)
    proto = model("g (float[N] x) => (float[N] y) { y = Neg(x) }")
    (there,) = build(proto, device=0).run_on_device({"x": x})
    assert_close(there.numpy(), -x)


class SharedByNumpy:
    """NumPy's capsules, for memory on the device that NumPy never touches."""

    def __init__(self, array, read_only):
        self.__dlpack_device__ = array.__dlpack_device__
        self.__array_interface__ = {
            "version": 3,
            "typestr": array.dtype.str,
            "shape": array.shape,
            "data": (array.address, read_only),
        }

    def __dlpack__(self, *, stream, max_version):
        return np.asarray(self).__dlpack__(max_version=max_version)


class Unversioned(SharedByNumpy):
    def __dlpack__(self, *, stream):
        return np.asarray(self).__dlpack__()


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="it lacks DLPack 1")
def test_both_kinds_of_capsule_are_taken_and_read_only_ones_never_written(negate):
    x = random(2, 3, 3)
    (there,), (room,) = (negate.run_on_device({"x": x}) for _ in range(2))
    for given in (SharedByNumpy(there, True), Unversioned(there, False)):
        assert_close(negate.run({"x": given}), [x])
    with pytest.raises(ingot.ArgumentError, match="'y' is read-only"):
        negate.run_on_device({"x": there}, {"y": SharedByNumpy(room, True)})
    negate.run_on_device({"x": there}, {"y": SharedByNumpy(room, False)})
    assert_close(np.from_dlpack(room, device="cpu"), x)
    with pytest.raises(BufferError):
        np.from_dlpack(room, device="cpu", copy=False)


def test_unsuitable_arrays_are_refused(negate):
    (there,) = negate.run_on_device({"x": random(2, 3, 3)})
    with pytest.raises(ingot.ArgumentError, match="another shape"):
        negate.run_on_device({"x": random(1, 3, 3)}, {"y": there})
    with pytest.raises(ingot.ArgumentError, match="is not on a GPU"):
        negate.run_on_device({"x": there}, {"y": random(2, 3, 3)})
    with pytest.raises(ingot.ArgumentError, match="there is no output 'z'"):
        negate.run_on_device({"x": there}, {"z": there})
    with pytest.raises(ingot.ArgumentError, match="expected a cudaStream_t"):
        negate.run_on_device({"x": there}, stream=-1)
    integers = model("g (int32[2,3,3] x) => (int32[2,3,3] y) { y = Identity(x) }")
    with pytest.raises(ingot.ArgumentError, match="is not int32"):
        build(integers, device=0).run({"x": there})
    on_cpu = build(model(DETOUR), device="cpu")
    with pytest.raises(ingot.ArgumentError, match="on GPU 0, and the engine on the CPU"):
        on_cpu.run({"x": there})
    with pytest.raises(ingot.ArgumentError, match="needs a GPU"):
        on_cpu.run_on_device({"x": random(2, 3, 3)})
