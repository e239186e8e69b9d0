"""Models that are written node by node."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from support import assert_close, build, check, onnx_reference, random

import ingot


def test_a_convolution_with_a_dynamic_batch():
    network = ingot.Network()
    x = network.input("x", "float32", ["batch", 3, 8, None])
    w = network.weight("w", np.asfortranarray(random(16, 3, 3, 3)))
    (y,) = network.node("Conv", x, w, None, pads=[1, 1, 1, 1], auto_pad="NOTSET", name="first")
    network.node("LeakyRelu", y, alpha=0.25, outputs=["y"])
    network.output("y")
    proto = onnx.load_from_string(network.SerializeToString())
    assert onnx.numpy_helper.to_array(proto.graph.initializer[0]).tolist() == (
        random(16, 3, 3, 3).tolist()
    )
    feeds = {"x": random(2, 3, 8, 5)}
    engine = check(network, feeds, onnx_reference(proto, feeds))
    assert engine.inputs[0].shape == ["batch", 3, 8, None]
    assert any("first" in layer.origins for layer in engine.layers)


def test_every_kind_of_attribute_and_another_domain():
    network = ingot.Network()
    network.output(*network.node("Constant", value=np.array([[1.5]], ml_dtypes.bfloat16)))
    network.output(*network.node("Constant", value_floats=[0.5, 2]))
    network.output(*network.node("Constant", value_strings=["a", "ü"]))
    network.output(*network.node("Constant", value_int=2**40))
    network.output(*network.node("com.microsoft.Gelu", network.weight("zero", np.float32([0]))))
    expected = [
        np.array([[1.5]], ml_dtypes.bfloat16),
        np.float32([0.5, 2]),
        np.array(["a", "ü"]),
        np.array(2**40),
        np.float32([0]),
    ]
    assert_close(ingot.InferenceSession(network).run(None, {}), expected)


def test_branches_read_the_values_around_them():
    network, branches = ingot.Network(), {}
    x, flag = network.input("x", np.int64, [2]), network.input("flag", bool, [])
    for name, op in ("then_branch", "Neg"), ("else_branch", "Abs"):
        branches[name] = ingot.Network()
        branches[name].output(*branches[name].node(op, x))
    network.output(*network.node("If", flag, **branches))
    engine = build(network)
    assert engine.run({"x": [3, -4], "flag": True})[0].tolist() == [-3, 4]
    assert engine.run({"x": [3, -4], "flag": False})[0].tolist() == [3, 4]


def test_mistakes_are_named():
    network = ingot.Network()
    with pytest.raises(ingot.ArgumentError, match="input 'x': the rank is 13"):
        network.input("x", "float32", [1] * 13)
    with pytest.raises(ingot.ArgumentError, match="attribute 'axis' cannot be None"):
        network.node("Softmax", "x", axis=None)
    with pytest.raises(ingot.ArgumentError, match="no element type for datetime64"):
        network.weight("w", np.zeros(1, "datetime64[s]"))
    with pytest.raises(ingot.ArgumentError, match="has the type ndarray, expected one name"):
        network.node("Add", "x", np.ones(2))
    network.weight("w", 1)
    with pytest.raises(ingot.ArgumentError, match="already a weight 'w'"):
        network.weight("w", 2)
    network.output(*network.node("Relu", "nothing", name="act"))
    with pytest.raises(ingot.ModelError, match=r"node 'act'.*'nothing'"):
        build(network)


def test_onnx_s_own_domain_may_be_spelt_out():
    network = ingot.Network(opset=21)
    network.output(*network.node("ai.onnx.Softmax", network.input("x", "float32", [1, 2, 4])))
    (y,) = build(network).run({"x": np.zeros((1, 2, 4), np.float32)})
    assert (y == 0.25).all()
