"""Small models from text, and comparisons of optimised, reference and expected results.

relu = model("g (float[N,3] x) => (float[N,3] y) { y = Relu(x) }")
check(relu)                            # optimised against reference, on random inputs
check(relu, {"x": x}, [x.clip(0)])     # both against the expected outputs
refuses(relu, {"x": x.T}, "input 'x'")
"""

import numpy as np
import onnx
import onnx.parser
import onnx.reference
import pytest

import ingot

# Of the largest expected magnitude in an output. Other types must match exactly.
TOLERANCES = {
    "float64": 1e-10,
    "float32": 1e-4,
    "float16": 2e-3,
    "bfloat16": 2e-2,
    "complex64": 1e-4,
    "complex128": 1e-10,
}


def model(text, weights=None, *, opset=21, domains=None):
    """Parses a graph in ONNX's text syntax, or a whole model if the text starts with `<`.

    `weights` maps names to arrays, which become initializers. `domains` maps further domains to
    their versions; com.microsoft is imported if the text mentions it.
    """
    if not text.lstrip().startswith("<"):
        versions = {"": opset}
        if "com.microsoft" in text:
            versions["com.microsoft"] = 1
        versions |= domains or {}
        imports = ", ".join(f'"{name}": {version}' for name, version in versions.items())
        text = f"<ir_version: 10, opset_import: [{imports}]>\n{text}"
    parsed = onnx.parser.parse_model(text)
    for name, array in (weights or {}).items():
        parsed.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return parsed


def node_model(op, inputs, outputs=1, *, domain="", **attributes):
    """One node of the newest opset, and its feeds: `inputs`, where None leaves an input out."""
    helper = onnx.helper
    names = ["" if array is None else f"x{index}" for index, array in enumerate(inputs)]
    feeds = {name: np.asarray(array) for name, array in zip(names, inputs, strict=True) if name}
    node = helper.make_node(
        op, names, [f"y{index}" for index in range(outputs)], domain=domain, **attributes
    )
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    results = [onnx.ValueInfoProto(name=name) for name in node.output]
    versions = {domain: 1, "": 21}  # for an operator that ONNX does not define
    if onnx.defs.has(op, domain):
        versions = {domain: onnx.defs.get_schema(op, domain=domain).since_version}
    imports = [helper.make_opsetid(*version) for version in versions.items()]
    graph = helper.make_graph([node], op, declared, results)
    return helper.make_model(graph, opset_imports=imports), feeds


def random(*shape, dtype=np.float32, seed=0):
    """Normal floats, integers from 0 to 9, or booleans; the same for the same arguments."""
    generator = np.random.default_rng([seed, *shape])
    kind = np.dtype(dtype).kind
    if kind in "iub":
        return np.asarray(generator.integers(0, 2 if kind == "b" else 10, shape)).astype(dtype)
    return np.asarray(generator.standard_normal(shape)).astype(dtype)


def random_feeds(proto, seed=0, **sizes):
    """Random values for a model's inputs. A dynamic dimension is 3 unless `sizes` names it."""
    weights = {tensor.name for tensor in proto.graph.initializer}
    feeds = {}
    for index, value in enumerate(proto.graph.input):
        if value.name in weights:
            continue
        tensor = value.type.tensor_type
        shape = [
            dim.dim_value if dim.HasField("dim_value") else sizes.get(dim.dim_param, 3)
            for dim in tensor.shape.dim
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        feeds[value.name] = random(*shape, dtype=dtype, seed=1000 * (seed + 1) + index)
    return feeds


def build(proto, **options):
    """An engine whose tactics do not depend on timing."""
    return ingot.build(proto, **({"optimization_level": 0} | options))


def run(proto, feeds, **options):
    """The list of a model's outputs."""
    return build(proto, **options).run(feeds)


def onnx_reference(proto, feeds):
    """The outputs according to the evaluator in the onnx package."""
    return onnx.reference.ReferenceEvaluator(proto).run(None, feeds)


def assert_close(actual, expected, tolerance=None, where="outputs"):
    """Compares arrays, None or lists of them: structure, types, shapes and values."""
    if expected is None:
        assert actual is None, where
    elif isinstance(expected, (list, tuple)):
        assert isinstance(actual, list), where
        assert len(actual) == len(expected), where
        for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
            assert_close(got, want, tolerance, f"{where}[{index}]")
    else:
        _assert_arrays_close(actual, np.asarray(expected), tolerance, where)


def _assert_arrays_close(actual, expected, tolerance, where):
    if expected.dtype.kind == "U":
        expected = expected.astype(object)
    assert isinstance(actual, np.ndarray), where
    assert actual.dtype == expected.dtype, where
    assert actual.shape == expected.shape, where
    if expected.dtype.kind in "iubO":
        np.testing.assert_array_equal(actual, expected, err_msg=where)
        return
    if tolerance is None:
        tolerance = TOLERANCES.get(expected.dtype.name, 0)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    bound = tolerance * (largest + 0.01)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, err_msg=where)


def check(proto, feeds=None, expected=None, *, tolerance=None, **options):
    """Runs a model on the reference kernels and optimised, and returns the optimised engine.

    Both must give `expected`, a list of outputs; without it, they must agree with each other.
    """
    if feeds is None:
        feeds = random_feeds(proto)
    plain = run(proto, feeds, reference=True)
    if expected is None:
        expected = plain
    else:
        assert_close(plain, expected, tolerance, "reference outputs")
    engine = build(proto, **options)
    assert_close(engine.run(feeds), expected, tolerance, "optimised outputs")
    return engine


def refuses(proto, feeds, message):
    """Building or running fails, optimised or not, with an error that matches `message`."""
    for reference in (True, False):
        with pytest.raises(ingot.Error, match=message):
            run(proto, random_feeds(proto) if feeds is None else feeds, reference=reference)


def layer_types(engine):
    return [layer.type for layer in engine.layers]
