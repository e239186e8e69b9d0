"""Model files as exporters write them, and files that are not models."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import assert_close, build, check, model, random, run

import ingot

X = random(2, 3)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n"
RELU = "g (float[2,3] x) => (float[2,3] y) { y = Relu(x) }"


def graph(body, weights=None, **options):
    """A model from `x`, shaped like X, to `y`."""
    return model(f"g (float[2,3] x) => (float[] y) {{ {body} }}", weights, **options)


def assert_refused(proto, message, error=ingot.ModelError):
    with pytest.raises(error, match=message):
        build(proto)


def constant_model(tensor):
    """Its output is the initializer itself."""
    output = helper.make_tensor_value_info(tensor.name, tensor.data_type, None)
    return helper.make_model(helper.make_graph([], "g", [], [output], [tensor]))


# Inputs and outputs


def test_an_initializer_listed_as_an_input_is_a_constant():
    proto = model("g (float[2,3] w, float[2,3] x) => (float[2,3] y) { y = Add(x, w) }", {"w": X})
    engine = check(proto, {"x": X}, [2 * X])
    assert [port.name for port in engine.inputs] == ["x"]


def test_declared_shapes_are_not_trusted():
    proto = model("g (float[2,3] x) => (float[9] y) <int64[7,7] t> { t = Neg(x) y = Abs(t) }")
    check(proto, {"x": X}, [abs(X)])


@pytest.mark.parametrize("field", [{"dim_value": -1}, {"dim_param": "?"}, {"dim_param": "N"}, {}])
def test_dynamic_dimensions_need_not_agree(field):
    proto = model("g (float[1,1] x) => (int64[2] y) { y = Shape(x) }")
    for dim in proto.graph.input[0].type.tensor_type.shape.dim:
        dim.CopyFrom(onnx.TensorShapeProto.Dimension(**field))
    check(proto, {"x": X}, [np.array([2, 3])])


def test_an_input_without_a_shape_takes_any_rank():
    engine = build(model("g (float[] x) => (float[] y) { y = Neg(x) }"))
    for x in (random(), X, random(1, 2, 3, 4)):
        assert_close(engine.run({"x": x}), [-x])


def test_an_output_may_be_an_input_an_initializer_or_repeated():
    text = "g (float[2,3] x) => (float[] y, float[] x, float[] w, float[] y) { y = Neg(x) }"
    check(model(text, {"w": 3 * X}), {"x": X}, [-X, X, 3 * X, -X])


def test_sequence_and_optional_inputs():
    proto = model("""g (seq(float[N]) s, optional(float[2,3]) o) => (int64 n, bool has) {
        n = SequenceLength(s)
        has = OptionalHasElement(o)
    }""")
    check(proto, {"s": [X[0], X[0, :1]], "o": None}, [np.int64(2), False])


def test_a_map_input_is_unsupported():
    proto = model("g (map(int64, float) m) => (float[] y) { y = Identity(m) }")
    assert_refused(proto, "input 'm': its type is not supported", ingot.UnsupportedError)


# Nodes


def test_nodes_are_sorted_and_named():
    proto = graph("y = Add(a, b) b = Exp(a) a = Neg(x)")
    check(proto, {"x": X}, [np.exp(-X) - X])
    origins = [layer.origins[0] for layer in build(proto, reference=True).layers]
    assert origins == ["Neg_0", "Exp_1", "Add_2"]


def test_a_long_chain_in_reverse_order():
    count = 20_000
    proto = model(f"g (float[2,3] v0) => (float[2,3] v{count}) {{ }}")
    for i in reversed(range(count)):
        proto.graph.node.append(helper.make_node("Identity", [f"v{i}"], [f"v{i + 1}"]))
    assert_close(run(proto, {"v0": X}), [X])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Add(x, y) y = Neg(a)", "cycle"),
        ("y = Add(x, z)", r"node 'Add_0' \(Add\): 'z' is not an input"),
        ("z = Neg(x)", "graph output: 'y' is not an input"),
        ("y = Neg(x) y = Abs(x)", "'y' is defined twice"),
        ("x = Constant<value_float = 1.0>() y = Neg(x)", "'x' is defined twice"),
        ("y = Add(x)", r"^node 'Add_0' \(Add\): input 1 is required"),
        ("y = Constant()", "exactly one attribute"),
        ("y = ingot.MatMul(x, x)", "reserved"),
    ],
)
def test_invalid_graphs(body, message):
    assert_refused(graph(body), message)


def test_all_unsupported_operators_are_reported_at_once():
    proto = graph("a = my.Foo(x) b = Bar(a) y = my.Foo(b)", domains={"my": 1})
    message = r"my.Foo \(node 'Foo_0' and 1 more\), Bar \(node 'Bar_1'\)"
    assert_refused(proto, message, ingot.UnsupportedError)


def test_domains_and_future_opsets():
    proto = model(RELU, opset=99, domains={"unused.domain": 3})
    proto.opset_import[0].domain = proto.graph.node[0].domain = "ai.onnx"
    check(proto, {"x": X}, [X.clip(0)])


def test_attributes_without_a_type():
    proto = graph("t = Transpose<perm = [1, 0]>(x) y = LeakyRelu<alpha = 0.5>(t)")
    for node in proto.graph.node:
        node.attribute[0].ClearField("type")
    check(proto, {"x": X}, [np.maximum(X, X / 2).T])


def test_trailing_empty_names():
    proto = graph("a = Dropout(x) y = Max(a, x)")
    for node in proto.graph.node:
        node.input.extend(["", "", ""])
        node.output.extend(["", ""])
    check(proto, {"x": X}, [X])


# Tensors

DTYPES = [code for code in TensorProto.DataType.values() if code not in (0, TensorProto.STRING)]


@pytest.mark.parametrize("code", DTYPES, ids=TensorProto.DataType.Name)
@pytest.mark.parametrize("count", [5, 4099])
def test_typed_and_raw_data(code, count):
    values = np.resize([1, 0, -1, 1, 1, -2], count)
    if code == TensorProto.FLOAT8E8M0 or "UINT" in TensorProto.DataType.Name(code):
        values = abs(values) + 1
    array = values.astype(helper.tensor_dtype_to_np_dtype(code))
    typed = helper.make_tensor("w", code, [count], array)
    assert not typed.raw_data
    for tensor in (typed, numpy_helper.from_array(array, "w")):
        assert_close(run(constant_model(tensor), {}), [array])


def test_any_nonzero_byte_is_true():
    tensor = helper.make_tensor("w", TensorProto.BOOL, [3], b"\x00\xff\x02", raw=True)
    assert run(constant_model(tensor), {})[0].tobytes() == b"\x00\x01\x01"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, r"holds 8 bytes, but float32\[3\] needs 12"),
        ({"dims": [1 << 40], "float_data": [1]}, "holds 1 values"),
        ({"dims": [-1]}, "negative"),
        ({"dims": [1 << 40, 1 << 40]}, "limit"),
    ],
)
def test_invalid_tensors(fields, message):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, **fields)
    assert_refused(constant_model(tensor), "'w'.*" + message)


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ("value = int32[2] {1, 2}", np.int32([1, 2])),
        ("value_int = -3", np.int64(-3)),
        ("value_ints = [4, -5]", np.int64([4, -5])),
        ("value_float = 0.5", np.float32(0.5)),
        ("value_floats = [0.5, 2.0]", np.float32([0.5, 2])),
        ('value_string = "a"', np.array("a")),
        ('value_strings = ["a", "bc"]', np.array(["a", "bc"])),
    ],
)
def test_every_form_of_constant(attribute, expected):
    check(graph(f"y = Constant<{attribute}>()"), {"x": X}, [expected])


def sparse_model(indices):
    """Adds a sparse initializer to the same as a sparse Constant."""
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    proto = graph("y = Add(w, c)")
    proto.graph.sparse_initializer.append(sparse)
    proto.graph.node.append(helper.make_node("Constant", [], ["c"], sparse_value=sparse))
    return proto


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors(indices):
    check(sparse_model(indices), {"x": X}, [np.float32([[0, 10, 0], [0, 0, 14]])])


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 3], [1, 2]], [1], [[0], [1]]])
def test_invalid_sparse_indices(indices):
    assert_refused(sparse_model(indices), "sparse ind")


# Subgraphs and functions


def test_subgraphs_capture_and_shadow():
    proto = model(
        """g (float[2,3] x, int64 n, bool flag) => (float[] y) {
            y = Loop(n, "", x) <body = body (int64 i, bool c, float[] x) => (bool c, float[] z) {
                z = If(flag) <
                    then_branch = yes () => (float[] t) { s = Add(x, late) t = Mul(s, w) },
                    else_branch = no () => (float[] other) { }>
            }>
            late = Neg(x)
            other = Abs(x)
        }""",
        {"w": np.float32(3)},
    )
    check(proto, {"x": X, "n": np.int64(2), "flag": np.bool_(True)}, [-3 * X])
    check(proto, {"x": X, "n": np.int64(2), "flag": np.bool_(False)}, [abs(X)])


def with_functions(body, *functions, opset=21):
    header = f'<domain: "my", opset_import: ["": {opset}, "my": 1]>'
    proto = graph(body, domains={"my": 1})
    proto.functions.extend(onnx.parser.parse_function(header + text) for text in functions)
    return proto


def test_function_attributes_defaults_and_nesting():
    leaky = "Leaky <slope: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"
    outer = "Outer <k> (a) => (b) { b = my.Leaky<slope: float = @k>(a) }"
    proto = with_functions("t = my.Outer<k = 0.25>(x) y = my.Outer(t)", leaky, outer)
    check(proto, {"x": X}, [np.maximum(X, X / 8)])


def test_function_overloads():
    proto = with_functions(
        "t = my.F(x) y = my.F(t)", "F (a) => (b) { b = Abs(a) }", "F (a) => (b) { b = Neg(a) }"
    )
    proto.functions[1].overload = proto.graph.node[1].overload = "negate"
    check(proto, {"x": X}, [-abs(X)])


def test_a_function_has_its_own_opset_and_optional_ports():
    function = "F (a, low) => (b, c) { t = Unsqueeze<axes = [0]>(a) b = Clip(t, low) c = Neg(a) }"
    check(with_functions("y = my.F(x)", function, opset=11), {"x": X}, [X[None]])


def test_a_graph_passed_to_a_function_keeps_its_own_names():
    function = """F <branch> (x) => (b) {
        c = Constant<value = bool {1}>()
        b = If(c) <then_branch: graph = @branch, else_branch = no () => (float[] x) { }>
    }"""
    call = "t = Neg(x) y = my.F<branch = yes () => (float[] r) { r = Relu(x) }>(t)"
    check(with_functions(call, function), {"x": X}, [X.clip(0)])


def test_a_recursive_function_is_refused():
    proto = with_functions("y = my.F(x)", "F (a) => (b) { b = my.F(a) }")
    assert_refused(proto, r"^node 'F_0' \(F\): subgraphs and function calls nest")


def test_functions_that_expand_without_bound_are_refused():
    levels = [f"F{i} (a) => (b) {{ t = my.F{i + 1}(a) b = my.F{i + 1}(t) }}" for i in range(40)]
    proto = with_functions("y = my.F0(x)", *levels, "F40 (a) => (a) { }")
    assert_refused(proto, "expand to more than", ingot.UnsupportedError)


# Files


def external_model(folder, count=300, **entries):
    tensor = TensorProto(name="wé", data_type=TensorProto.FLOAT, dims=[count])
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    path = folder / "模型.onnx"
    path.write_bytes(constant_model(tensor).SerializeToString())
    return path


@pytest.mark.parametrize("count", [3, 300])
def test_external_data_at_an_offset_in_a_model_hubs_cache(tmp_path, count):
    weights = random(count)
    folder, stored = tmp_path / "snapshots/1a2b/modèle", tmp_path / "blobs/3c4d"
    (folder / "sub").mkdir(parents=True)
    stored.parent.mkdir()
    stored.write_bytes(b"odd" + weights.tobytes() + b"more")
    (folder / "sub" / "wé..bin").symlink_to("../../../../blobs/3c4d")
    path = external_model(folder, count, location="sub/wé..bin", offset=3, length=4 * count)
    build(path).save(tmp_path / "model.engine")
    stored.unlink()
    engine = ingot.Engine.load(tmp_path / "model.engine")
    assert engine.outputs[0].name == "wé"
    assert_close(engine.run({}), [weights])


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({}, "no valid location"),
        ({"location": "missing.bin"}, "missing.bin"),
        ({"location": "../w.bin"}, "outside the model's folder"),
        ({"location": "a/../../w.bin"}, "outside the model's folder"),
        ({"location": "/w.bin"}, "outside the model's folder"),
        ({"location": "w.bin", "offset": 1}, "has only 1200"),
        ({"location": "w.bin", "offset": 1 << 63}, "has only 1200"),
        ({"location": "w.bin", "offset": -1}, "not a number"),
        ({"location": "w.bin", "length": 8}, "needs 1200"),
    ],
)
def test_invalid_external_data(tmp_path, entries, message):
    (tmp_path / "w.bin").write_bytes(bytes(1200))
    assert_refused(external_model(tmp_path, **entries), message, ingot.Error)


@pytest.mark.parametrize("target", ["private/w.bin", "model-2/w.bin", "blobs/w.bin", "w.bin"])
@pytest.mark.parametrize("link", ["w.bin", "sub"])
def test_a_link_may_not_lead_out_of_the_folder(tmp_path, target, link):
    folder, target = tmp_path / "model", tmp_path / target
    folder.mkdir()
    target.parent.mkdir(exist_ok=True)
    target.write_bytes(bytes(1200))
    (folder / link).symlink_to(target if link == "w.bin" else target.parent)
    path = external_model(folder, location="w.bin" if link == "w.bin" else "sub/w.bin")
    assert_refused(path, "is a link to a file outside the model's folder")


def test_links_may_stay_in_the_folder_or_follow_the_model(tmp_path):
    real, links = tmp_path / "real", tmp_path / "links"
    real.mkdir()
    links.mkdir()
    (real / "stored").write_bytes(bytes(1200))
    (real / "w.bin").symlink_to("stored")
    path = external_model(real, location="w.bin")
    for file in (path, real / "w.bin"):
        (links / file.name).symlink_to(file)
    (tmp_path / "alias").symlink_to(real)
    for folder in (real, links, tmp_path / "alias"):
        assert_close(run(folder / path.name, {}), [np.zeros(300, np.float32)])


def test_external_data_that_is_a_pointer(tmp_path):
    (tmp_path / "w.bin").write_bytes(LFS_POINTER)
    assert_refused(external_model(tmp_path, location="w.bin"), "may be a Git LFS pointer")


def test_external_data_needs_a_folder(tmp_path):
    assert_refused(external_model(tmp_path, location="w.bin").read_bytes(), "no folder")


def field(number, contents):
    """A short field of a Protocol Buffers message."""
    return bytes([number << 3 | 2, len(contents)]) + contents


TENSORFLOW_GRAPH = field(1, field(1, b"x") + field(2, b"Placeholder"))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "empty"),
        (LFS_POINTER, "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html></html>", "HTML"),
        (b"\xef\xbb\xbf\t<html></html>", "HTML"),
        (b"PK\x03\x04\x00\x00\x08\x08", "PyTorch"),
        (b"\x80\x02\x8a\x0a", "pickle, such as a PyTorch"),
        (b"\x80\x05\x95\x0a", "pickle, such as a PyTorch"),
        (b'\x08\x01\0\0\0\0\0\0{"w":', "safetensors"),
        (TENSORFLOW_GRAPH, "TensorFlow graph"),
        (field(1, b"") + field(2, TENSORFLOW_GRAPH), "TensorFlow graph"),
        (b"\x08\x01" + field(2, field(2, TENSORFLOW_GRAPH)), "TensorFlow graph"),
        (b'node {\n  name: "x"', "TensorFlow graph"),
        (b"ftrt\0\0\0\0\xec\0\0\0", "TensorRT engine"),
        (b"ptrt\0\0\0\0\xcd\0\0\0", "TensorRT engine"),
        (b'\x09\0\0\0{"a": 10}ftrt\0\0\0\0', "TensorRT engine"),
        (b"some text", "no format that ingot knows|an unknown format"),
    ],
)
def test_other_files_are_named(contents, message):
    assert_refused(contents, f"not an ONNX model: .*({message})")
    with pytest.raises(ingot.EngineError, match=f"not an ingot engine: .*({message})"):
        ingot.Engine.load(contents)


def test_a_truncated_model():
    assert_refused(model(RELU).SerializeToString()[:30], "truncated")


def test_an_engine_is_not_a_model(tmp_path):
    build(model(RELU)).save(tmp_path / "relu.engine")
    assert_refused(tmp_path / "relu.engine", "an ingot engine")
