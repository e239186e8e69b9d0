"""Damaged files, saves that are cut short, failed runs, stopped runs and forks."""

import contextlib
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import onnx
import pytest
from support import assert_close, build, model, random

import ingot

W = random(16, 24)
# Its plan assumes that both inputs have the same number of rows.
GUARDED = model(
    "g (float[N,16] a, float[N,24] b) => (float[N,24] y) { p = MatMul(a, w)  y = Add(p, b) }",
    {"w": W},
)
USUAL, UNUSUAL = ({"a": random(3, 16), "b": random(rows, 24)} for rows in (3, 1))


def assert_right(engine, feeds):
    assert_close(engine.run(feeds), [feeds["a"] @ W + feeds["b"]])


def with_a_bit_flipped(contents, at):
    return contents[:at] + bytes([contents[at] ^ 1 << at % 8]) + contents[at + 1 :]


def python(script, *arguments):
    command = [sys.executable, "-B", "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


# ---- Damage ----


@pytest.mark.parametrize("built_for", ["this processor", "scalar"])
def test_no_damaged_byte_of_an_engine_reaches_an_answer(built_for, monkeypatch):
    with monkeypatch.context() as builder:
        if built_for == "scalar":
            builder.setenv("INGOT_ISA", built_for)
        whole = build(GUARDED, device="cpu", opt_shapes={"a": (3, 16)}).to_bytes()
    engine = ingot.Engine.load(whole)
    expected, refused = [engine.run(USUAL), engine.run(UNUSUAL)], 0
    for at in range(len(whole)):
        try:
            engine = ingot.Engine.load(with_a_bit_flipped(whole, at))
            np.testing.assert_array_equal([engine.run(USUAL), engine.run(UNUSUAL)], expected)
        except ingot.EngineError:
            refused += 1
    assert refused > W.nbytes


def test_a_cached_engine_with_a_damaged_source_is_replaced(tmp_path, caplog):
    build(GUARDED, engine_cache=tmp_path)
    (entry,) = tmp_path.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(with_a_bit_flipped(whole, whole.rindex(W.tobytes())))
    assert_right(build(GUARDED, engine_cache=tmp_path), UNUSUAL)
    assert "the cached engine cannot be used" in caplog.text
    assert entry.read_bytes() == whole


def test_any_damaged_byte_of_a_timing_cache_is_noticed(tmp_path):
    cache = tmp_path / "timings"
    ingot.build(GUARDED, optimization_level=5, timing_cache=cache)
    whole = cache.read_bytes()
    for at in range(len(whole)):
        cache.write_bytes(with_a_bit_flipped(whole, at))
        with pytest.raises(ingot.FileError):
            build(GUARDED, timing_cache=cache, timing_policy="require")


# ---- Saving ----

# A write past the limit on file sizes fails as on a full disk, or its signal kills the process.
CUT_SHORT = """
import resource, signal, sys, ingot
signal.signal(signal.SIGXFSZ, signal.SIG_DFL if sys.argv[1] == "killed" else signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))
{}
"""
SAVES = {
    "engine": "ingot.build('../m', optimization_level=0).save('file')",
    "timing cache": "ingot.build('../m', optimization_level=5, timing_cache='file')",
}


@pytest.mark.parametrize("mishap", ["killed", "full"])
@pytest.mark.parametrize("kind", SAVES)
def test_a_save_that_is_cut_short_leaves_the_old_file_and_no_pile(
    kind, mishap, tmp_path, monkeypatch
):
    folder = tmp_path / "folder"
    folder.mkdir()
    monkeypatch.chdir(folder)
    onnx.save(model("g (float[2] x) => (float[2] y) { y = Neg(x) }"), "../m")
    exec(SAVES[kind])
    old = (folder / "file").read_bytes()
    onnx.save(GUARDED, "../m")
    for _ in range(2):
        result = python(CUT_SHORT.format(SAVES[kind]), mishap)
        if mishap == "killed":
            assert result.returncode == -signal.SIGXFSZ
        else:
            assert "cannot write 'file'" in result.stderr
        assert (folder / "file").read_bytes() == old
        assert len(os.listdir()) == (2 if mishap == "killed" else 1)
    exec(SAVES[kind])
    assert os.listdir() == ["file"]
    assert (folder / "file").read_bytes() != old


def test_threads_may_save_to_one_path(tmp_path):
    engines = [build(GUARDED, opt_shapes={"a": (rows, 16)}) for rows in (1, 2, 3)]
    contents = [engine.to_bytes() for engine in engines]

    def save(engine):
        engine.save(tmp_path / "e")
        assert (tmp_path / "e").read_bytes() in contents

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save, engines * 10))
    assert os.listdir(tmp_path) == ["e"]


# ---- Runs ----

# Each trip adds an element of x to the sum and appends it to a list.
WALK = model(
    """g (int64 trips, int64 stride, float[N] x, int64[2] shape) => (float sum, float[?,?] seen) {
        empty = SequenceEmpty()
        sum, list = Loop<body = b (int64 i, bool c, total, s) => (c, more, longer) {
            at = Mul(i, stride)  item = Gather(x, at)
            more = Add(total, item)  longer = SequenceInsert(s, item)
        }>(trips, "", zero, empty)
        all = ConcatFromSequence<axis=0, new_axis=1>(list)
        seen = Reshape(all, shape)
    }""",
    {"zero": np.float32(0)},
)


@pytest.mark.parametrize("reference", [False, True])
def test_a_context_works_after_each_kind_of_failure(reference):
    engine, x = build(WALK, reference=reference), random(8)
    good = {"trips": 4, "stride": 2, "x": x, "shape": np.int64([2, 2])}
    mistakes = [{"stride": 3}, {"trips": 0}, {"trips": 3}, {"x": x[:0]}, {"x": x[None]}]
    for mistake in [*mistakes, {"shape": np.int64([-1, -1])}, {"x": None}]:
        with pytest.raises(ingot.ArgumentError):
            engine.run(good | mistake)
        assert_close(engine.run(good), [x[::2].sum(), x[::2].reshape(2, 2)])


COUNTER = model("""g (int64 trips) => (int64 last) {
    last = Loop<body = b (int64 i, bool c, v) => (c, i) {}>(trips, "", trips) }""")


@pytest.mark.parametrize("through", ["engine", "session", "binding"])
def test_terminate_stops_only_the_runs_with_those_options(through):
    session = ingot.InferenceSession(COUNTER.SerializeToString())

    def count(trips, options):
        feeds = {"trips": np.array(trips)}
        if through == "engine":
            return session.get_engine().run(feeds, options)
        if through == "session":
            return session.run(None, feeds, options)
        binding = session.io_binding()
        binding.bind_cpu_input("trips", feeds["trips"])
        binding.bind_output("last")
        session.run_with_iobinding(binding, options)
        return binding.copy_outputs_to_cpu()

    first, second = ingot.RunOptions(), ingot.RunOptions()
    with ThreadPoolExecutor(3) as pool, contextlib.ExitStack() as cleanup:
        *stopped, spared = (pool.submit(count, 2**62, o) for o in (first, first, second))
        cleanup.callback(setattr, second, "terminate", True)
        assert not wait(stopped, timeout=0.05).done
        first.terminate = True
        assert all("terminate" in str(run.exception()) for run in stopped)
        assert not spared.done()
    assert isinstance(spared.exception(), ingot.Error)
    first.terminate = False
    assert count(5, first) == [4]


FORKING = """
import os, sys, numpy as np, ingot
engine = ingot.build(sys.argv[1], threads=3, optimization_level=0)
feeds = {"a": np.ones((4000, 16), np.float32), "b": np.ones((4000, 24), np.float32)}
(expected,) = engine.run(feeds)
if not os.fork():
    engines = engine, ingot.build(sys.argv[1], threads=3, optimization_level=0)
    results = [e.run(feeds)[0] for e in engines] + engine.run(feeds | {"b": feeds["b"][:1]})
    os._exit(not all(np.allclose(y, expected, atol=1e-5) for y in results))
print(os.wait()[1], np.array_equal(engine.run(feeds)[0], expected))
"""


def test_both_sides_of_a_fork_run_and_build(tmp_path):
    onnx.save(GUARDED, tmp_path / "m")
    assert python(FORKING, tmp_path / "m").stdout == "0 True\n"
