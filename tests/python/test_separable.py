"""The rewrite that joins a projection to the depthwise convolution or the pair before it."""

import numpy as np
import pytest
from rewriting import agrees_on, graph, work
from support import assert_close, build, check, random, run

import ingot


def inner(layers):
    """Without the changes of layout at both ends."""
    return [layer for layer in layers if layer != "Transpose"]


def block(*, shape="n, 8, h, w", wide="Relu(d)", last="Conv", outputs="", **weights):
    """An inverted residual block."""
    usual = {
        "w1": (40, 8, 1, 1),
        "b1": (40,),
        "w2": (40, 1, 3, 3),
        "w3": (8, 40, 1, 1),
        "b3": (8,),
        "slope": (40, 1, 1),
    }
    proto = graph(
        f"""g (float[{shape}] x) => (float[] y{outputs}) {{
            e = Conv(x, w1, b1)
            h = HardSwish(e)
            d = Conv <group = 40, pads = [1, 1, 1, 1]> (h, w2)
            r = {wide}
            p = {last}(r, w3, b3)
            y = Add(p, x)
        }}""",
        **usual | weights,
    )
    for node in proto.graph.node:
        node.name = f"make_{node.output[0]}"
    return proto


def test_a_block_is_one_layer_at_any_size():
    shapes = (1, 8, 45, 30), (3, 8, 5, 7), (1, 8, 1, 1), (0, 8, 4, 4)
    feeds = [{"x": random(*shape)} for shape in shapes]
    assert inner(agrees_on(block(), *feeds)) == ["SeparableConv"]


def test_a_block_keeps_the_names_of_its_nodes():
    (layer,) = (layer for layer in build(block()).layers if layer.type == "SeparableConv")
    assert sorted(layer.origins) == sorted(f"make_{name}" for name in "ehdrpy")


@pytest.mark.parametrize("shape", [(1, 8, 90, 40), (5, 8, 9, 20), (1, 8, 3, 200)])
def test_threads_change_no_bit(tmp_path, shape):
    build(block()).save(tmp_path / "block.engine")
    feeds = {"x": random(*shape)}
    first, *others = (
        ingot.Engine.load(tmp_path / "block.engine", threads=threads).run(feeds)[0]
        for threads in (1, 2, 7)
    )
    for other in others:
        np.testing.assert_array_equal(other, first)


def test_every_stage_can_be_refitted():
    shapes = {"w1": (40, 8, 1, 1), "b1": (40,), "w2": (40, 1, 3, 3), "w3": (8, 40, 1, 1)}
    weights = {name: random(*shape, seed=99) for name, shape in shapes.items()}
    engine, feeds = ingot.refit(build(block()), weights), {"x": random(1, 8, 9, 9)}
    assert inner(work(engine)) == ["SeparableConv"]
    assert_close(engine.run(feeds), run(block(**weights), feeds, reference=True))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"shape": "1, 8, 9, 9"}, ["ConvPair", "Conv"]),
        ({"outputs": ", float[] r"}, ["ConvPair", "Conv"]),
        ({"last": "Conv <pads = [1, 1, 1, 1]>", "w3": (8, 40, 3, 3)}, ["ConvPair", "Conv"]),
        ({"last": "Conv <group = 2>", "w3": (8, 20, 1, 1)}, ["ConvPair", "Conv"]),
        ({"wide": "PRelu(d, slope)"}, ["Conv", "Conv", "Conv"]),
    ],
)
def test_near_misses_of_a_block(change, expected):
    assert inner(agrees_on(block(**change), {"x": random(1, 8, 9, 9)})) == expected


def sound(*, length="t", window="", channels=64, group=64, filters=64):
    return graph(
        f"""g (float[n, {channels}, {length}] x) => (float[] y) {{
            d = Conv <group = {group}, dilations = [2]> (x, dw, db)
            r = Sigmoid(d)
            p = Conv {window} (r, w)
            y = Relu(p)
        }}""",
        dw=(64, channels // group, 3),
        db=(64,),
        w=(filters, 64, 1),
    )


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, ["SeparableConv"]),
        ({"length": 30}, ["Conv", "Conv"]),
        ({"group": 32}, ["Conv", "Conv"]),
        ({"group": 32, "channels": 32}, ["Conv", "Conv"]),
        ({"window": "<strides = [2]>"}, ["Conv", "Conv"]),
        ({"window": "<pads = [1, 0]>"}, ["Conv", "Conv"]),
        ({"filters": 2}, ["Conv", "Conv"]),
    ],
)
def test_a_depthwise_and_a_pointwise_layer_join(change, expected):
    shape = (2, change.get("channels", 64), change.get("length", 300))
    engine = check(sound(**change), {"x": random(*shape)}, opt_shapes={"x": shape})
    assert inner(work(engine)) == expected


def test_rivals_pass_their_check_behind_any_activation():
    """The check leaves out Sin, which here turns a last bit into a different answer."""
    proto = graph(
        """g (float[1, 8, 48, 48] x) => (float[] y) {
            e = Conv(x, w1)
            d = Conv <group = 64, pads = [1, 1, 1, 1]> (e, w2)
            r = Sin(d)
            y = Conv(r, w3)
        }""",
        w1=1e6 * random(64, 8, 1, 1),
        w2=(64, 1, 3, 3),
        w3=(64, 64, 1, 1),
    )
    layers = build(proto, optimization_level=1).layers
    assert any(layer.tactic.startswith("inverted_residual") for layer in layers)
