"""Every version of every operator takes what the installed onnx package says that it takes."""

import re

import numpy as np
import onnx
import onnx_cases
import pytest
from onnx import AttributeProto, TensorProto, helper
from support import assert_close, build

import ingot

ML_OPERATORS = {"ArrayFeatureExtractor", "Binarizer", "LabelEncoder", "TreeEnsemble"}
Option = onnx.defs.OpSchema.FormalParameterOption

# Values for the attributes that have no default: by kind, but for two.
VALUES = {
    ("Cast", "to", AttributeProto.STRING): "FLOAT",
    ("BitShift", "direction", AttributeProto.STRING): "LEFT",
    AttributeProto.INT: 1,
    AttributeProto.FLOAT: 1.0,
    AttributeProto.STRING: "a",
    AttributeProto.INTS: [0],
    AttributeProto.FLOATS: [1.0],
    AttributeProto.STRINGS: ["a"],
    AttributeProto.TENSOR: onnx.numpy_helper.from_array(np.float32([1])),
    AttributeProto.TYPE_PROTO: helper.make_tensor_type_proto(TensorProto.FLOAT, None),
}


# What may be refused. All but the first are nodes that fit the schema and yet mean nothing.
REFUSALS = {
    "Col2Im": "input 0 is string",
    "BitCast": "expected a type as wide as",
    "DequantizeLinear": "float8e8m0 scale needs 'output_dtype'",
    "LabelEncoder": r"keys_\* attributes, expected 1",
    "LpPool": "'kernel_shape' is required",
    "Optional": "neither an input nor the attribute 'type'",
    "RandomNormalLike": "needs the attribute 'dtype'",
    "RandomUniformLike": "needs the attribute 'dtype'",
    "Reshape": "'shape' is missing",
}


def is_supported(schema):
    if schema.domain == "ai.onnx.ml":
        return schema.name in ML_OPERATORS and "classes_strings" not in schema.attributes
    # Constant, and the operators that hold graphs, have tests of their own.
    kinds = {int(attribute.type) for attribute in schema.attributes.values()}
    is_plain = schema.name != "Constant" and AttributeProto.GRAPH not in kinds
    return is_plain and "training" not in schema.domain


VERSIONS = {}
for definition in filter(is_supported, onnx.defs.get_all_schemas_with_history()):
    VERSIONS.setdefault(definition.name, []).append(definition)


def attribute_of(schema, name):
    attribute = schema.attributes[name]
    if attribute.default_value.type:
        return attribute.default_value
    kind = int(attribute.type)
    return helper.make_attribute(name, VALUES.get((schema.name, name, kind), VALUES[kind]))


def type_of(text):
    """Of any rank, from ONNX's spelling, such as seq(tensor(float))."""
    kind, _, inner = text[:-1].partition("(")
    if kind == "tensor":
        return helper.make_tensor_type_proto(TensorProto.DataType.Value(inner.upper()), None)
    wrap = helper.make_sequence_type_proto if kind == "seq" else helper.make_optional_type_proto
    return wrap(type_of(inner))


def model_of(schema, types, complete):
    """A node with all the inputs, outputs and attributes that it may have, or the fewest."""
    inputs = [
        helper.make_value_info(f"x{index}", type_of(types[port.type_str]))
        for index, port in enumerate(schema.inputs)
        if complete or port.option != Option.Optional
    ]
    count = len(schema.outputs) if complete else max(schema.min_output, 1)
    outputs = [f"y{index}" for index in range(count)]
    node = helper.make_node(schema.name, [x.name for x in inputs], outputs, domain=schema.domain)
    node.attribute.extend(
        attribute_of(schema, name)
        for name, attribute in schema.attributes.items()
        if complete or attribute.required
    )
    graph = helper.make_graph([node], "g", inputs, [onnx.ValueInfoProto(name="y0")])
    opset = helper.make_opsetid(schema.domain, schema.since_version)
    return helper.make_model(graph, opset_imports=[opset])


def typings(schema):
    """Each type of each input, with the others' at their first."""
    first = {port.type_str: min(port.types) for port in schema.inputs}
    choices = sorted({(port.type_str, text) for port in schema.inputs for text in port.types})
    return [first] + [first | {variable: text} for variable, text in choices]


def outcome(proto, feeds=None):
    """The outputs, of which a build alone has none, or the error."""
    try:
        engine = build(proto, reference=True)
        return [] if feeds is None else engine.run(feeds)
    except ingot.Error as error:
        return str(error)


@pytest.mark.parametrize("name", sorted(VERSIONS))
def test_inputs_outputs_attributes_and_types_are_accepted(name):
    for schema in VERSIONS[name]:
        protos = [model_of(schema, types, complete=True) for types in typings(schema)]
        for proto in [model_of(schema, typings(schema)[0], complete=False), *protos]:
            error = outcome(proto)
            is_expected = error and name in REFUSALS and re.search(REFUSALS[name], error)
            assert not error or is_expected, onnx.printer.to_text(proto)


def single_node_cases():
    """The last of ONNX's own cases of each operator, with its feeds."""
    folders = {
        name: case.folder
        for case in onnx_cases.collect()
        for name in case.operators & VERSIONS.keys()
        if case.suite == "node" and len(case.operators) == 1 and "core" in case.tags
    }
    for folder in folders.values():
        proto = onnx.load(folder / "model.onnx")
        values = onnx_cases.read_values(folder / "test_data_set_0", "input", proto.graph.input)
        yield proto, {x.name: value for x, value in zip(proto.graph.input, values, strict=True)}


def test_leaving_an_attribute_out_is_giving_its_default():
    compared = 0
    for proto, feeds in single_node_cases():
        node = proto.graph.node[0]
        given = list(node.attribute)
        for schema in VERSIONS[node.op_type]:
            if len(node.input) > schema.max_input:
                continue
            proto.opset_import[0].version = schema.since_version
            for name, attribute in schema.attributes.items():
                default = attribute.default_value
                if not default.type or default.s == b"foward":  # sic, in the first GRU
                    continue
                del node.attribute[:]
                node.attribute.extend(other for other in given if other.name != name)
                implied = outcome(proto, feeds)
                node.attribute.append(default)
                stated = outcome(proto, feeds)
                if isinstance(implied, str) and isinstance(stated, str):
                    continue  # the case needs another value, or a newer version
                assert_close(implied, stated, 0, f"{schema.name} {schema.since_version} {name}")
                compared += 1
    assert compared > 500
