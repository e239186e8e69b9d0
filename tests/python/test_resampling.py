"""The rewrites that join a MaxPool or a Resize with its neighbour on the CPU."""

import numpy as np
import pytest
from rewriting import agrees_on, graph, rewritten, work
from support import assert_close, build, check, random, refuses

import ingot

HALVING = "kernel_shape = [2, 2], strides = [2, 2]"
STEM = "kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]"


def inner(layers):
    """Without the changes of layout at both ends."""
    return [layer for layer in layers if layer != "Transpose"]


def images(*shapes):
    return [{"x": random(*shape)} for shape in shapes]


# ---- MaxPool ----


def pooled(window=HALVING, *, conv="", shape="n, 8, h, w", outputs="", w=(16, 8, 3, 3)):
    return graph(
        f"""g (float[{shape}] x) => (float[] y{outputs}) {{
            [conv] a = Conv <pads = [1, 1, 1, 1]{conv}> (x, w)
            [relu] r = Relu(a)
            [pool] y = MaxPool <{window}> (r)
        }}""",
        w=w,
    )


@pytest.mark.parametrize("outputs", ["", ", float[] r"])
@pytest.mark.parametrize(
    "window",
    [HALVING, HALVING + ", ceil_mode = 1", STEM, 'kernel_shape = [2, 3], auto_pad = "SAME_UPPER"'],
)
def test_a_convolution_pools_its_output(window, outputs):
    feeds = images((1, 8, 9, 8), (3, 8, 30, 41), (1, 8, 1, 1), (0, 8, 4, 4), (1, 8, 0, 4))
    assert inner(agrees_on(pooled(window, outputs=outputs), *feeds)) == ["Conv"]


@pytest.mark.parametrize(
    "change",
    [
        {"window": "kernel_shape = [5, 5]"},
        {"window": HALVING + ", dilations = [2, 2]"},
        {"window": HALVING + ", pads = [1, 1, 1, 1]"},
        {"conv": ", dilations = [2, 2]"},
        {"conv": ", group = 2", "w": (16, 4, 3, 3)},
        {"shape": "1, 8, 9, 9"},
        {"shape": "1, 8, 64, 64", "window": STEM},
    ],
)
def test_other_pools_stay_apart(change):
    assert inner(rewritten(pooled(**change), n=1, h=9, w=9)) == ["Conv", "MaxPool"]


def test_one_of_two_pools_joins_and_lies_in_a_concat():
    proto = graph(
        f"""g (float[n, 8, h, w] x) => (float[] y) {{
            a = Conv <pads = [1, 1, 1, 1]> (x, w)
            p = MaxPool <{HALVING}> (a)
            q = MaxPool <{STEM}> (a)
            y = Concat <axis = 1> (p, q)
        }}""",
        w=(16, 8, 3, 3),
    )
    assert inner(rewritten(proto, n=2, h=12, w=10)) == ["Conv", "MaxPool", "Concat"]


@pytest.mark.parametrize("options", [{"optimization_level": 3}, {"fp16": True}])
def test_a_pooled_layer_keeps_its_tactics_and_names(options):
    engine = check(pooled(shape="1, 8, 64, 64"), tolerance=2e-3, **options)
    (layer,) = (layer for layer in engine.layers if layer.type != "Transpose")
    assert (layer.name, set(layer.origins)) == ("conv", {"conv", "relu", "pool"})
    assert layer.tactic.startswith(("winograd", "conv"))


def test_the_reference_pools_only_when_every_thread_is_done(monkeypatch):
    monkeypatch.setenv("INGOT_DENY_TACTICS", "conv*,winograd*")
    assert inner(work(check(pooled(shape="1, 8, 96, 96"), threads=3))) == ["Conv"]


# ---- The epilogue of a Resize ----

DOUBLE = np.float32([1, 1, 2, 2])


def merged(body, *, resize='mode = "nearest"', shape="n, 4, h, w", other="n, 4, p, q", outputs=""):
    return graph(
        f"""g (float[{shape}] x, float[{other}] z) => (float[] y{outputs}) {{
            u = Resize <{resize}> (x, "", scales)
            {body}
        }}""",
        scales=DOUBLE,
        gain=(4, 1, 1),
    )


@pytest.mark.parametrize("resize", ['mode = "nearest"', 'mode = "linear"', 'mode = "cubic"'])
@pytest.mark.parametrize(
    "body", ["s = Add(u, z) y = Relu(s)", "m = Mul(z, gain) s = Sub(m, u) y = Mul(s, z)"]
)
def test_elementwise_work_joins_a_resize(body, resize):
    feeds = [
        {"x": random(2, 4, 5, 7), "z": random(2, 4, 10, 14)},
        {"x": random(1, 4, 3, 3), "z": random(1, 4, 1, 6)},
        {"x": random(0, 4, 3, 3), "z": random(0, 4, 6, 6)},
    ]
    assert agrees_on(merged(body, resize=resize), *feeds) == ["Resize"]


def test_a_resize_may_turn_out_to_be_broadcast():
    proto = merged("y = Add(u, z)", other="m, 4, p, q")
    assert agrees_on(proto, {"x": random(1, 4, 2, 3), "z": random(3, 4, 4, 6)}) == ["Resize"]


@pytest.mark.parametrize(
    "change",
    [
        {"outputs": ", float[] u"},
        {"shape": "1, 4, h, w", "other": "3, 4, p, q"},
        {"shape": "n, 4, 3, 3"},
        {"body": "y = Greater(u, z)"},
    ],
)
def test_other_work_stays_apart_from_a_resize(change):
    proto = merged(**{"body": "y = Add(u, z)"} | change)
    assert rewritten(proto, h=3, w=3, p=6, q=6) == ["Resize", "Elementwise"]


# ---- A pointwise Conv ahead of upsampling ----


def decoder(
    parts="u, z", *, resize='Resize(s, "", scales)', conv="", w=(8, 40, 1, 1), outputs="", **more
):
    return graph(
        f"""g (float[n, 4, h, w] x, float[n, 8, p, q] z) => (float[] y{outputs}) {{
            [widen] s = Conv(x, first)
            [resize] u = {resize}
            [concat] c = Concat <axis = 1> ({parts})
            [conv] a = Conv {conv} (c, w, b)
            [relu] y = Relu(a)
        }}""",
        **{"first": (32, 4, 1, 1), "w": w, "b": w[:1], "scales": DOUBLE} | more,
    )


DECODED = {"x": random(2, 4, 3, 5), "z": random(2, 8, 6, 10)}


def resizes_last(proto, feeds=DECODED):
    """Whether the decoder's Conv has become one that runs ahead of its Resize."""
    layers = check(proto, feeds).layers
    names = [layer.name for layer in layers if layer.type in {"Conv", "Resize"}]
    return names.index("conv") < names.index("resize")


@pytest.mark.parametrize(
    ("parts", "channels", "layers"),
    [
        ("u", 32, ["Conv", "Conv", "Resize"]),
        ("u, z", 40, ["Conv", "Conv", "Resize", "Conv"]),
        ("z, u, z", 48, ["Conv", "Conv", "Resize", "Concat", "Conv"]),
    ],
)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_pointwise_layer_moves_ahead_of_upsampling(parts, channels, layers, mode):
    resize = f'Resize <mode = "{mode}"> (s, "", scales)'
    proto = decoder(parts, resize=resize, w=(8, channels, 1, 1))
    assert resizes_last(proto)
    assert inner(work(build(proto))) == layers


def test_sizes_that_count_the_channels_are_rewritten():
    proto = graph(
        """g (float[n, 4, 3, 5] x, float[n, 32, 12, 20] z) => (float[] y, float[] second) {
            s = Conv(x, first)
            t = Conv(x, other)
            sizes = Shape(z)
            [resize] u = Resize <mode = "linear"> (s, "", "", sizes)
            v = Resize(t, "", "", sizes)
            c = Concat <axis = 1> (u, z, v)
            [conv] y = Conv(c, w, b)
            second = Conv(c, w2)
        }""",
        first=(32, 4, 1, 1),
        other=(32, 4, 1, 1),
        w=(8, 96, 1, 1),
        b=(8,),
        w2=(5, 96, 1, 1),
    )
    assert resizes_last(proto, {"x": random(2, 4, 3, 5), "z": random(2, 32, 12, 20)})
    assert "Concat" not in work(build(proto))


CROP = 'coordinate_transformation_mode = "tf_crop_and_resize", extrapolation_value = 3.0'


@pytest.mark.parametrize(
    "change",
    [
        {"w": (8, 40, 3, 3)},
        {"conv": "<strides = [2, 2]>"},
        {"outputs": ", float[] u"},
        {"outputs": ", float[] c"},
        {"first": (4, 4, 1, 1), "w": (64, 12, 1, 1)},
        {
            "resize": 'Resize <mode = "linear"> (s, "", scales)',
            "scales": DOUBLE * np.float32([1, 1.02, 1, 1]),
        },
        {
            "resize": f"Resize <{CROP}> (s, roi, scales)",
            "roi": np.float32([0, 0, -0.5, 0, 1, 1, 1, 1]),
        },
    ],
)
def test_other_layers_stay_behind_upsampling(change):
    assert not resizes_last(decoder(**change))


def test_downsampling_stays_first():
    proto = decoder(scales=np.float32([1, 1, 0.5, 0.5]))
    assert not resizes_last(proto, {"x": random(2, 4, 6, 10), "z": random(2, 8, 3, 5)})


def test_parts_of_unequal_size_are_still_refused():
    refuses(decoder(), DECODED | {"z": random(2, 8, 1, 10)}, "concat")


def test_split_weights_can_be_replaced():
    weights = random(8, 40, 1, 1, seed=9)
    refitted = ingot.refit(build(decoder()), {"w": weights})
    expected = build(decoder(), reference=True)
    assert_close(refitted.run(DECODED), ingot.refit(expected, {"w": weights}).run(DECODED))
