"""Guards, views, changing shapes, and engines that outlive their files and machines."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from support import assert_close, build, check, model, random, run

import ingot

SAME_NAME = """g (float[N,4] a, float[N,4] b) => (float[?,4] y, int64[2] s) {
    p = MatMul(a, w)  y = Add(p, b)  s = Shape(b) }"""


@pytest.mark.parametrize("saved", [False, True])
def test_one_dimension_name_with_different_sizes(tmp_path, saved):
    w = random(4, 4)
    engine = build(model(SAME_NAME, {"w": w}))
    if saved:
        engine.save(tmp_path / "e")
        engine = ingot.Engine.load(tmp_path / "e")
    for rows_a, rows_b in [(3, 3), (1, 5), (5, 1), (2, 2), (0, 1)]:
        a, b = random(rows_a, 4), random(rows_b, 4, seed=1)
        assert_close(engine.run({"a": a, "b": b}), [a @ w + b, np.int64([rows_b, 4])])
    with pytest.raises(ingot.Error, match=r"\[2,4\] and \[3,4\] do not broadcast"):
        engine.run({"a": random(2, 4), "b": random(3, 4)})


@pytest.mark.parametrize("filters", [8, 20, 48])
def test_a_general_plan_gives_the_same_bits_on_any_threads(filters):
    proto = model(
        """g (float[N,19,L] x, float[N,?,L] other) => (float[?,?,?] y) {
            c = Conv<pads=[1,1]>(x, w)  y = Add(c, other) }""",
        {"w": random(filters, 19, 3)},
    )
    saved = build(proto).to_bytes()
    feeds = {"x": random(3, 19, 25), "other": random(1, 1, 25)}
    alone, *shared = (ingot.Engine.load(saved, threads=n).run(feeds) for n in (1, 2, 3, 8))
    for outputs in shared:
        assert_close(outputs, alone, tolerance=0)


def test_views_at_changing_shapes():
    proto = model(
        """g (float[N,C] x) => (float[N,?] y, float[N,?] left, float[?] flat, float[N,C] same) {
            a = Relu(x)  b = Neg(x)  c = Sigmoid(x)
            inner = Concat<axis=1>(a, b, a)
            outer = Concat<axis=1>(c, inner, x)
            left, right = Split<axis=1, num_outputs=2>(outer)
            cut = Slice(right, one, last, one)
            y = Tanh(cut)
            flat_b = Reshape(b, last)  e = Exp(x)  flat_e = Reshape(e, last)
            flat = Concat<axis=0>(flat_b, flat_e)
            same = Identity(x) }""",
        {"one": np.int64([1]), "last": np.int64([-1])},
    )
    engine = build(proto)
    for shape in [(3, 4), (1, 6), (7, 2), (0, 4), (3, 4)]:
        feeds = {"x": random(*shape)}
        assert_close(engine.run(feeds), run(proto, feeds, reference=True))


def test_sizes_that_depend_on_data_feed_fast_kernels():
    w = random(4, 8)
    engine = build(
        model(
            """g (float[N,4] x, bool[N] keep) => (float[?,8] y) {
                rows = Compress<axis=0>(x, keep)  p = MatMul(rows, w)  y = Relu(p) }""",
            {"w": w},
        )
    )
    x = random(5, 4)
    for keep in np.bool_([[1, 0, 1, 0, 0], [0, 0, 0, 0, 0], [1, 1, 1, 1, 1], [0, 1, 0, 0, 1]]):
        assert_close(engine.run({"x": x, "keep": keep}), [(x[keep] @ w).clip(0)])


def test_shapes_given_as_values_are_read_on_every_run():
    engine = build(model("g (float[12] x, int64[2] s) => (float[?,?] y) { y = Reshape(x, s) }"))
    x = random(12)
    for shape in [(3, 4), (2, 6), (3, 4)]:
        assert_close(engine.run({"x": x, "s": np.int64(shape)}), [x.reshape(shape)])


def conv_model():
    text = "g (float[N,16,H,W] x) => (float[N,24,H,W] y) { y = Conv<pads=[1,1,1,1]>(x, w) }"
    return model(text, {"w": random(24, 16, 3, 3)})


def test_threads_share_an_engine_and_get_the_same_bits(tmp_path):
    ingot.build(conv_model()).save(tmp_path / "e")
    alone, shared = (ingot.Engine.load(tmp_path / "e", threads=n) for n in (1, 3))
    feeds = [{"x": random(1 + i % 2, 16, 20 + i, 31)} for i in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for got, feed in zip(pool.map(shared.run, feeds), feeds, strict=True):
            np.testing.assert_array_equal(got[0], alone.run(feed)[0])


@pytest.mark.parametrize("level", range(6))
def test_every_optimization_level_is_right(level):
    shapes = {"x": (1, 16, 12, 12)}
    check(conv_model(), {"x": random(2, 16, 9, 7)}, optimization_level=level, opt_shapes=shapes)


def test_an_engine_from_another_cpu_is_rebuilt_with_one_notice(tmp_path, monkeypatch, caplog):
    feeds = {"x": random(1, 16, 8, 8)}
    with monkeypatch.context() as other_cpu:
        other_cpu.setenv("INGOT_ISA", "scalar")
        foreign = build(conv_model())
    foreign.save(tmp_path / "e")
    with caplog.at_level(logging.WARNING, "ingot"):
        assert_close(ingot.Engine.load(tmp_path / "e").run(feeds), foreign.run(feeds))
    assert ["cpu-scalar" in record.message for record in caplog.records] == [True]
    with pytest.raises(ingot.Error, match="built for cpu-scalar"):
        ingot.Engine.load(tmp_path / "e", strict=True)


def test_rewriting_the_model_file_harms_no_engine(tmp_path):
    table = random(1000, 8)
    path = tmp_path / "model.onnx"
    onnx.save(model("g (int64[1] i) => (float[1,8] y) { y = Gather(t, i) }", {"t": table}), path)
    engine = build(path)
    path.write_bytes(b"")
    assert_close(engine.run({"i": np.int64([999])}), [table[999:]])
    with pytest.raises(ingot.Error, match="has changed"):
        engine.save(tmp_path / "e")


@pytest.mark.unsanitized
def test_over_2_gb_of_external_weights(tmp_path, command):
    rows, width = 2**19 + 2**12, 1024
    last = random(1, width)
    with (tmp_path / "table.bin").open("wb") as file:
        file.seek(4 * width * (rows - 1))
        file.write(last.tobytes())
    proto = model("g (int64[1] i) => (float[1,1024] y) { y = Gather(table, i) }")
    table = proto.graph.initializer.add(name="table", dims=[rows, width], data_type=1)
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table.bin")
    (tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    path = tmp_path / "e"
    command("--onnx=model.onnx", f"--saveEngine={path}", "--skipInference")
    (tmp_path / "table.bin").unlink()
    size, outputs = path.stat().st_size, ingot.Engine.load(path).run({"i": np.int64([rows - 1])})
    path.unlink()
    assert 2**31 < size < 1.01 * 4 * rows * width
    assert_close(outputs, [last])


def test_hundreds_of_live_values_whose_sizes_depend_on_data():
    arms = range(200)
    lines = " ".join(f"t{i} = Tile(kept, n{i})  y{i} = Neg(t{i})" for i in arms)
    proto = model(
        f"""g (float[N] x, bool[N] keep) => ({", ".join(f"y{i}" for i in arms)}) {{
            kept = Compress(x, keep)  {lines} }}""",
        {f"n{i}": np.int64([1 + i * 7 % 200]) for i in arms},
    )
    engine = build(proto)
    for length in (9, 40, 3):
        x = random(length)
        expected = [-np.tile(x[x > 0], 1 + i * 7 % 200) for i in arms]
        assert_close(engine.run({"x": x, "keep": x > 0}), expected, 0)
