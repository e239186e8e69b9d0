"""Each limit that docs/models.md states. Those on functions' nodes are in test_import.py."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import build, check, model, refuses

import ingot

ONE = np.float32([1])


def with_functions(call, functions):
    proto = model(f"g (float[1] x) => (float[] y) {{ y = my.{call}(x) }}", domains={"my": 1})
    header = '<domain: "my", opset_import: ["": 21, "my": 1]>'
    proto.functions.extend(onnx.parser.parse_function(header + text) for text in functions)
    return proto


def test_rank():
    def unsqueezed(rank):
        text = "g (float[1] x) => (float[] y) { y = Unsqueeze(x, axes) }"
        return model(text, {"axes": np.arange(rank - 1)})

    check(unsqueezed(12), {"x": ONE}, [ONE.reshape([1] * 12)])
    refuses(unsqueezed(13), {"x": ONE}, r"\b12\b")
    refuses(model("g () => (float[] w) { }", {"w": ONE.reshape([1] * 13)}), {}, "allows 12")
    wide = model(f"g (float{[1] * 13} x) => (float[] y) {{ y = Neg(x) }}")
    refuses(wide, {}, "up to 12 dimensions")


def test_nesting():
    """Functions nest the branches, as Protocol Buffers' own parser could not."""

    def branches(count):
        levels = [
            f"""F{i} (a) => (b) {{
                c = Cast<to = 9>(a)
                b = If(c) <then_branch = yes () => (float[] t) {{ t = my.F{i + 1}(a) }},
                           else_branch = no () => (float[] e) {{ e = Abs(a) }}>
            }}"""
            for i in range(count)
        ]
        return with_functions("F0", [*levels, f"F{count} (a) => (b) {{ b = Neg(a) }}"])

    check(branches(31), {"x": ONE}, [-ONE])
    refuses(branches(32), {"x": ONE}, "nest more than 64 deep")


def test_attributes():
    proto = model("g (float[1] x) => (float[] y) { y = Neg(x) }")
    proto.graph.node[0].attribute.extend(helper.make_attribute(f"__{i}", 1) for i in range(257))
    refuses(proto, {"x": ONE}, "more than 256 attributes")


@pytest.mark.parametrize("is_passed", [False, True])
def test_few_inlined_nodes_with_large_attributes(is_passed):
    text = f'"{"a" * 2**20}"'
    passing = "<s: string = @s>"
    levels = [
        f"F{i} <s> (a) => (b) {{ t = my.F{i + 1}{passing}(a) b = my.F{i + 1}{passing}(t) }}"
        for i in range(9)
    ]
    value = "value_string: string = @s" if is_passed else f"value_string = {text}"
    last = f"F9 <s> (a) => (b) {{ c = Constant<{value}>() b = Neg(a) }}"
    with pytest.raises(ingot.UnsupportedError, match="expand to more than .* 256 MiB"):
        build(with_functions(f"F0<s = {text}>", [*levels, last]))


@pytest.mark.parametrize("is_initializer", [False, True])
def test_sparse_tensors(is_initializer):
    values, indices = numpy_helper.from_array(ONE, "w"), numpy_helper.from_array(np.int64([0]))
    sparse = helper.make_sparse_tensor(values, indices, [2**30 + 1])
    proto = model("g () => (float[] y) { y = ReduceSum(w) }")
    if is_initializer:
        proto.graph.sparse_initializer.append(sparse)
    else:
        proto.graph.node.append(helper.make_node("Constant", [], ["w"], sparse_value=sparse))
    refuses(proto, {}, "sparse tensors expand to more than 4 GiB")


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("op", "start"), [("Concat<axis = 0>", ONE), ("StringConcat", np.array(["a"], object))]
)
def test_constant_folding(op, start):
    nodes = " ".join(f"v{i + 1} = {op}(v{i}, v{i})" for i in range(40))
    proto = model(f"g () => (v40) {{ {nodes} }}", {"v0": start})
    with pytest.raises(ingot.OutOfMemoryError, match="constant folding at .* limit of 10737"):
        build(proto)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ([2**21, 2**21], "out of memory: cannot allocate"),
        ([2**24, 2**24 + 1], r"limit of 2\^48 elements"),
        ([2**32, 2**32], r"limit of 2\^48 elements"),
        ([0, 2**62, 2**62], r"limit of 2\^48 elements"),
    ],
)
def test_sizes(shape, message):
    text = "g (float[1] x, int64[N] shape) => (float[] y) { y = Expand(x, shape) }"
    refuses(model(text), {"x": ONE, "shape": np.int64(shape)}, message)
    refuses(model(text, {"shape": np.int64(shape)}), {"x": ONE}, message)


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_steps_without_features(op, gates):
    weights = {"w": np.zeros((1, gates, 0), np.float32), "r": np.ones((1, gates, 1), np.float32)}
    proto = model(f"g (float[S,1,0] x) => (float[] y) {{ all, y = {op}(x, w, r) }}", weights)
    check(proto, {"x": np.zeros((3, 1, 0), np.float32)}, [np.zeros((1, 1, 1), np.float32)])
    refuses(proto, {"x": np.zeros((2**16 + 1, 1, 0), np.float32)}, "more than 65536 steps")


def test_the_size_of_what_a_body_is_given():
    text = """g (float[1,2,2147483649,4] q) => (float[] y) {
        y = ai.onnx.preview.FlexAttention(q, q, q) <prob_mod = m (p) => (r) { r = Neg(p) }>
    }"""
    with pytest.raises(ingot.ModelError, match=r"the scores: .* limit of 2\^48 elements"):
        build(model(text, domains={"ai.onnx.preview": 1}))
