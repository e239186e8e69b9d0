"""ingot simplify, with ONNX's checker and ONNX Runtime as judges."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, numpy_helper
from support import assert_close, model, random, random_feeds

import ingot

MODELS = Path(__file__).resolve().parents[1] / "models"
CASES = sorted(path.parent for path in MODELS.glob("*/*/model.onnx"))


def run_peer(path, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options).run(None, feeds)


def same_in_peer(simplified, source, feeds):
    assert_close(*(run_peer(m.SerializeToString(), feeds) for m in (simplified, source)))


def tensors(folder, kind):
    files = sorted(folder.glob(f"{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return {t.name: numpy_helper.to_array(t) for t in map(onnx.load_tensor, files)}


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def traits(proto):
    """What TensorRT 7 refused, found without ingot's help."""
    weights = {tensor.name: tensor for tensor in proto.graph.initializer}
    found = set()
    for node in nodes_of(proto.graph):
        if node.op_type == "Constant":
            weights[node.output[0]] = node.attribute[0].t
        empty = [not name or 0 in weights.get(name, TensorProto()).dims for name in node.input]
        if node.op_type == "Pad" and len(node.input) > 1:
            found.add("pad")
        if node.op_type == "Resize" and any(empty):
            found.add("resize")
        if node.op_type == "Unsqueeze" and any(i < 0 for a in node.attribute for i in a.ints):
            found.add("axis")
        trips = weights.get(node.input[0]) if node.op_type == "Loop" else None
        if trips and numpy_helper.to_array(trips) >= 2**31:
            found.add("trips")
    types = {tensor.data_type for tensor in weights.values()}
    found |= {name for name in ("BOOL", "DOUBLE") if getattr(TensorProto, name) in types}
    wide = [numpy_helper.to_array(t) for t in weights.values() if t.data_type == TensorProto.INT64]
    return found | {"int64" for array in wide if (array != array.astype(np.int32)).any()}


@pytest.fixture
def simplify(command, tmp_path):
    """Returns the checked result of a model or a path, and the report."""

    def run(source, *flags):
        if isinstance(source, onnx.ModelProto):
            onnx.save(source, tmp_path / "in.onnx")
            source = "in.onnx"
        report = json.loads(command("simplify", source, "out.onnx", "--json", *flags).stdout)
        onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
        return onnx.load(tmp_path / "out.onnx"), report

    return run


@pytest.mark.parametrize("flags", [[], ["--for=tensorrt-7"]], ids=["plain", "tensorrt"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_simplified_models_give_the_same_outputs(simplify, case, flags):
    proto, report = simplify(case / "model.onnx", *flags)
    assert report["verified"]
    for data in sorted(case.glob("test_data_set_*")):
        outputs = run_peer(proto.SerializeToString(), tensors(data, "input"))
        assert_close(outputs, list(tensors(data, "output").values()))
    if flags and case.parent.name == "cases":
        # Its very inputs and outputs are beyond 32 bits.
        left = {"int64"} if case.name == "int64_values" else set()
        assert traits(proto) == left
        assert not left or "remains" in [remark["kind"] for remark in report["remarks"]]


def test_the_cases_have_the_traits():
    found = set().union(*(traits(onnx.load(case / "model.onnx")) for case in CASES))
    assert found == {"pad", "resize", "axis", "trips", "BOOL", "DOUBLE", "int64"}


def test_fixed_shapes_fold_all_sizes(simplify):
    case = MODELS / "cases/u2net"
    feeds = tensors(case / "test_data_set_1", "input")
    ((name, x),) = feeds.items()
    shapes = f"--shapes={name}:{'x'.join(map(str, x.shape))}"
    proto, _ = simplify(case / "model.onnx", shapes, "--for=tensorrt-7")
    assert not traits(proto)
    assert "Shape" not in {node.op_type for node in proto.graph.node}
    expected = list(tensors(case / "test_data_set_1", "output").values())
    assert_close(run_peer(proto.SerializeToString(), feeds), expected)


def test_constants_branches_and_normalization_are_folded(simplify):
    source = model(
        """g (float[N,2,4,4] x) => (float[N,32] y) {
            c = Conv(x, w)
            n = BatchNormalization(c, scale, shift, mean, scale)
            unread = Sin(n)
            same = Identity(n)
            batch = Shape<end=1>(x)
            rest = Constant<value_ints=[32]>()
            shape = Concat<axis=0>(batch, rest)
            flat = Reshape(same, shape)
            yes = Not(no)
            y = If(yes) <then_branch = a () => (float[N,32] o) { o = Relu(flat) },
                         else_branch = b () => (float[N,32] o) { o = Neg(flat) }>
        }""",
        {"w": random(2, 2, 1, 1), "scale": np.float32([1, 2]), "no": False}
        | {"shift": random(2), "mean": random(2, seed=1)},
    )
    proto, _ = simplify(source)
    assert [node.op_type for node in proto.graph.node] == ["Conv", "Reshape", "Relu", "Identity"]
    same_in_peer(proto, source, random_feeds(source))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pads_become_borders(simplify, mode):
    source = model(
        f"""g (float[N,3,4] x) => (float[N,6,7] y) {{ y = Pad<mode="{mode}">(x, pads, fill) }}""",
        {"pads": np.int64([0, 2, 0, 0, 1, 3]), "fill": np.float32(-7)},
    )
    proto, _ = simplify(source, "--for=tensorrt-7")
    assert not traits(proto)
    feeds = random_feeds(source)
    assert_close(*(run_peer(m.SerializeToString(), feeds) for m in (proto, source)), 0)


def resized_to_any_size(attributes, opset=19):
    text = f"""g (float[1,H,W] x, int64[2] size) => (float[1,?,?] y) {{
        sizes = Concat<axis=0>(one, size)
        [resize] y = Resize<{attributes}>(x, none, none, sizes)
    }}"""
    return model(text, {"one": [1], "none": np.float32([])}, opset=opset)


@pytest.mark.parametrize(
    "rounding", [None, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
)
@pytest.mark.parametrize(
    "transformation",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric", "align_corners"],
)
def test_a_resize_to_any_size_is_spelled_out(simplify, transformation, rounding):
    mode = f'nearest_mode="{rounding}"' if rounding else 'mode="linear"'
    source = resized_to_any_size(
        f'{mode}, coordinate_transformation_mode="{transformation}"',
        19 if transformation == "half_pixel_symmetric" else 11,
    )
    proto, _ = simplify(source, "--for=tensorrt-7")
    assert not traits(proto)
    # ONNX Runtime's own Resize settles ties in float32.
    original = ingot.build(source, reference=True)
    for shape, size in [((1, 4), (3, 1)), ((5, 6), (10, 4)), ((9, 3), (2, 7)), ((3, 3), (3, 5))]:
        feeds = {"x": random(1, *shape), "size": np.int64(size)}
        assert_close(run_peer(proto.SerializeToString(), feeds), original.run(feeds), 1e-6)


@pytest.mark.parametrize(
    "attributes",
    ['mode="cubic"', 'mode="linear", antialias=1', 'keep_aspect_ratio_policy="not_larger"'],
)
def test_other_resizes_are_named(simplify, attributes):
    _, report = simplify(resized_to_any_size(attributes), "--for=tensorrt-7")
    assert ("remains", "resize") in [(r["kind"], r["subject"]) for r in report["remarks"]]


def test_axes_count_from_the_start_and_unknown_operators_are_named(simplify):
    text = "g (float[2] x) => (float[1,2,1] y) { u = Unsqueeze(x, axes) [round] y = Round(u) }"
    proto, report = simplify(model(text, {"axes": [-1, 0]}), "--for=tensorrt-7")
    assert [numpy_helper.to_array(t).tolist() for t in proto.graph.initializer] == [[2, 0]]
    assert [r["subject"] for r in report["remarks"] if r["kind"] == "remains"] == ["round"]


@pytest.mark.parametrize(("runtime", "kinds"), [("tensorrt-7", 3), ("tensorrt-8", 1)])
def test_traits_that_folding_removes_are_named_too(simplify, runtime, kinds):
    text = """g (float[2] x) => (float[2] y) {
        [wide] k = Constant<value = double[2] {1.5, 2.5}>()
        [round] r = Round(k)
        a = Cast<to = 1>(r)
        b = Cast<to = 1>(mask)
        y = Sum(x, a, b)
    }"""
    proto, report = simplify(model(text, {"mask": [True, False]}), f"--for={runtime}")
    assert [node.op_type for node in proto.graph.node] == ["Sum"]
    expected = [
        ("wide", "the weight is float64"),
        ("mask", "the weight is bool"),
        ("round", "TensorRT 7 has no Round"),
    ]
    assert {(r["subject"], r["text"]) for r in report["remarks"]} == set(expected[:kinds])
    assert {r["kind"] for r in report["remarks"]} == {"rewritten"}


def test_a_trip_count_that_depends_on_data_is_named(simplify):
    source = model(
        """g (float x) => (float y) {
            [halve] y = Loop(trips, yes, x) <
            body = b (int64 i, bool c, float v) => (bool go, float w) {
                w = Mul(v, half)
                go = Greater(w, half)
            }>
        }""",
        {"trips": np.int64(2**63 - 1), "yes": True, "half": np.float32(0.5)},
    )
    _, report = simplify(source, "--for=tensorrt-8")
    assert ("remains", "halve") in [(r["kind"], r["subject"]) for r in report["remarks"]]


def test_mistakes_leave_the_files_alone(command, tmp_path):
    onnx.save(model("g (float[N,3] x) => (float[N,3] y) { y = Relu(x) }"), tmp_path / "m.onnx")
    for arguments, message in [
        (["m.onnx"], "would overwrite"),
        (["o.onnx", "--shapes=x:2x4"], "does not fit input 'x'"),
        (["o.onnx", "--shapes=X:2x3"], "did you mean 'x'"),
        (["o.onnx", "--for=tensorrt-9"], "expected tensorrt-7 or tensorrt-8"),
    ]:
        assert message in command("simplify", "m.onnx", *arguments, status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


@pytest.mark.parametrize("shapes", ["a:3x9,b:1x9", "a:3x9,*:1x9"])
def test_fixed_shapes_are_the_ones_that_are_verified(simplify, shapes):
    source = model("g (float[N,W] a, float[N,W] b) => (float[N,W] y) { y = Add(a, b) }")
    proto, report = simplify(source, f"--shapes={shapes}")
    assert report["verified"]
    same_in_peer(proto, source, {"a": random(3, 9), "b": random(1, 9)})


def test_constants_in_any_form_become_initializers(simplify):
    source = model(
        """g (float[2] x) => (float[1] y) {
            one = Constant<value_float=1.5>()
            two = Constant<value_floats=[2.0, 3.0]>()
            index = Constant<value_int=1>()
            axes = Constant<value_ints=[0]>()
            all = Sum(x, one, two)
            last = Gather(all, index)
            y = Unsqueeze(last, axes)
        }"""
    )
    proto, _ = simplify(source)
    assert [node.op_type for node in proto.graph.node] == ["Sum", "Gather", "Unsqueeze"]
    same_in_peer(proto, source, random_feeds(source))


def test_a_branch_may_return_its_own_initializer(simplify):
    source = model(
        """g (bool c) => (float y) {
            y = If(c) <then_branch = a () => (float k) <float k = {1.0}> {},
                       else_branch = b () => (float k) <float k = {2.0}> {}>
        }"""
    )
    proto, _ = simplify(source)
    for flag in (True, False):
        same_in_peer(proto, source, {"c": np.array(flag)})


def test_a_sequence_gets_no_identity_that_its_opset_lacks(simplify):
    text = """g (float[2] x) => (seq(float[2]) y) {
        y = If(yes) <then_branch = a () => (seq(float[2]) o) { o = SequenceConstruct(x) },
                     else_branch = b () => (seq(float[2]) o) { o = SequenceConstruct(x, x) }>
    }"""
    source = model(text, {"yes": True}, opset=13)
    same_in_peer(simplify(source)[0], source, random_feeds(source))


def test_a_faulty_branch_is_left_alone(tmp_path):
    text = """g (float[1,2,4] x, float[4] flat, bool c) => (float[?,?,?] y) {
        y = If(c) <then_branch = a () => (float[?,?,?] o) {
            v = Conv(x, w)
            n = BatchNormalization(v, one, one, one, one)
            p = Pad(flat, pads)
            q = Conv(p, w)
            o = Add(n, q)
        }, else_branch = b () => (float[?,?,?] o) { o = Neg(x) }>
    }"""
    weights = {"w": random(64, 2, 1), "one": np.float32([1]), "pads": [0, 0]}
    onnx.save(model(text, weights), tmp_path / "in.onnx")
    remarks = ingot.simplify(tmp_path / "in.onnx", tmp_path / "out.onnx", runtime="tensorrt-7")
    assert [(remark.kind, remark.subject) for remark in remarks] == [("rewritten", "p")]
    assert ingot.inspect(tmp_path / "out.onnx").operators["BatchNormalization"] == 1


def test_python_fixes_shapes_and_keeps_the_model(tmp_path):
    source, output = tmp_path / "in.onnx", tmp_path / "out.onnx"
    onnx.save(model("g (float[N,3] x) => (float[N,3] y) { y = Relu(x) }"), source)
    assert ingot.simplify(source, output, shapes={"x": [5, 3]}) == []
    assert ingot.inspect(output).outputs == {"y": "float32[5,3]"}
    with pytest.raises(ingot.ArgumentError, match="would overwrite"):
        ingot.simplify(source, source)
    with pytest.raises(ingot.Error, match="rank"):
        ingot.simplify(source, output, shapes={"x": [1] * 40})


@pytest.mark.parametrize("training", [False, True])
def test_only_a_dropout_in_training_goes_unverified(tmp_path, caplog, training):
    text = "g (float[64] x) => (float[64] y, bool[64] kept) { y, kept = Dropout(x, ratio, on) }"
    onnx.save(model(text, {"ratio": np.float32(0.5), "on": training}), tmp_path / "in.onnx")
    ingot.simplify(tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert ("draws random numbers" in caplog.text) == training


@pytest.mark.parametrize("runtime", [None, "tensorrt-7"])
@pytest.mark.parametrize(
    "malformed",
    [
        "b = If <then_branch = n () => () {}, else_branch = m () => (r) { r = Neg(x) }> (yes)",
        """a, b = If <then_branch = n () => (q) { q = Abs(x) },
                      else_branch = m () => (r) { r = Neg(x) }> (yes)""",
        "b = Loop <body = n (i) => (r) { r = Neg(x) }> (huge, yes, x)",
    ],
    ids=["empty branch", "too few outputs", "too few inputs"],
)
def test_malformed_control_flow_in_a_branch_is_left_alone(tmp_path, malformed, runtime):
    text = f"""g (float[2] x, bool c) => (float[2] y) {{
        y = If <then_branch = t () => (b) {{ {malformed} }},
                else_branch = e () => (z) {{ z = Abs(x) }}> (c) }}"""
    source = model(text, {"yes": np.array(True), "huge": np.array(2**62)})
    onnx.save(source, tmp_path / "in.onnx")
    ingot.simplify(tmp_path / "in.onnx", tmp_path / "out.onnx", runtime=runtime)
    engine, x = ingot.build(tmp_path / "out.onnx"), random(2)
    assert_close(engine.run({"x": x, "c": np.array(False)}), [abs(x)])
    with pytest.raises(ingot.Error, match="expected"):
        engine.run({"x": x, "c": np.array(True)})
