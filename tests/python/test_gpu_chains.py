"""Chains of elementwise and data-moving operators, as single generated kernels."""

import os

import numpy as np
import pytest
from support import assert_close, build, model, random, random_feeds

import ingot

GRAPHS = int(os.environ.get("INGOT_TEST_CHAINS", "10"))


def on_gpu(proto, **options):
    return build(proto, device=0, optimization_level=0, **options)


def kernels(engine):
    return [x.tactic for x in engine.layers if x.tactic not in ("view", "shape", "copy")]


def check_one_kernel(proto, all_feeds, engine=None):
    engine, plain = engine or on_gpu(proto), build(proto, reference=True)
    assert kernels(engine) == ["generated-Chain"]
    for feeds in all_feeds:
        assert_close(engine.run(feeds), plain.run(feeds))


def test_embeddings_of_any_length_survive_saving(tmp_path):
    proto = model(
        """g (int64[B,S] ids) => (float[B,S,24] y) <int64[1] zero = {0}> {
            length = Shape<start = 1>(ids)
            places = Slice(positions, zero, length)
            tokens = Gather(words, ids)
            y = Add(tokens, places)
        }""",
        {"words": random(10, 24), "positions": random(16, 24)},
    )
    on_gpu(proto).save(tmp_path / "engine")
    engine = ingot.Engine.load(tmp_path / "engine", strict=True)
    sizes = [(1, 16), (3, 5), (0, 2)]
    check_one_kernel(proto, [random_feeds(proto, B=b, S=s) for b, s in sizes], engine)
    with pytest.raises(ingot.Error, match="index 10"):
        engine.run({"ids": np.array([[3, 10]])})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_resize_joins_the_sum_that_follows(mode):
    proto = model(f"""g (float[N,h,w,8] x, float[N,H,W,8] z) => (float[N,H,W,8] y) {{
        sizes = Shape(z)
        larger = Resize<mode = "{mode}">(x, "", "", sizes)
        y = Add(larger, z)
    }}""")
    sizes = [(3, 4, 6, 8), (5, 3, 7, 11), (4, 4, 4, 4)]
    check_one_kernel(proto, [random_feeds(proto, N=2, h=h, w=w, H=y, W=x) for h, w, y, x in sizes])


def test_an_empty_part_is_never_read():
    proto = model("""g (float[P,4] past, float[N,4] new) => (float[T,8] y)
            <int64[2] twice = {1, 2}> {
        all = Concat<axis = 0>(past, new)
        wide = Tile(all, twice)
        y = Tanh(wide)
    }""")
    check_one_kernel(proto, [random_feeds(proto, P=p, N=n) for p, n in [(0, 3), (2, 0), (2, 3)]])


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ("", ["generated-Chain"] * 2),
        (
            ", float[N,3,6,3] classes",
            ["generated-Transpose", "split", "generated-Chain", "generated-Elementwise"],
        ),
    ],
)
def test_each_reader_takes_in_a_split_unless_it_is_stored(stored, expected):
    proto = model(f"""g (float[N,6,3,7] x) => (float[N,3,6,4] boxes, float[N,3,6,3] scores{stored})
            <int64[3] parts = {{2, 2, 3}}> {{
        cells = Transpose<perm = [0, 2, 1, 3]>(x)
        xy, wh, classes = Split<axis = 3>(cells, parts)
        low = Sub(xy, wh)
        high = Add(xy, wh)
        boxes = Concat<axis = 3>(low, high)
        scores = Neg(classes)
    }}""")
    engine, feeds = on_gpu(proto), random_feeds(proto)
    assert kernels(engine) == expected
    assert_close(engine.run(feeds), build(proto, reference=True).run(feeds))


class RandomChain:
    """A graph over x[A,B,C] that stays valid for any sizes of 4 or more."""

    def __init__(self, seed):
        self.generator = np.random.default_rng(seed)
        self.lines, self.weights, self.last = [], {}, "x"
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        for _ in range(self.pick(2, 3, 4, 5)):
            self.last = self.pick(*steps)(self.last, self.pick(0, 1, 2, 2))

    def pick(self, *choices):
        return choices[self.generator.integers(len(choices))]

    def node(self, op, *inputs):
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self.weights[f"w{len(self.weights)}"] = value
            names.append(value if isinstance(value, str) else f"w{len(self.weights) - 1}")
        self.lines.append(f"v{len(self.lines)} = {op}({', '.join(names)})")
        return f"v{len(self.lines) - 1}"

    def step_transpose(self, x, _):
        return self.node(f"Transpose<perm = {self.generator.permutation(3).tolist()}>", x)

    def step_slice(self, x, axis):
        start, end, step = self.pick((0, 4, 1), (-4, 99, 1), (-1, -99, -1), (0, 8, 1))
        return self.node("Slice", x, [start], [end], [axis], [step])

    def step_concat(self, x, axis):
        return self.node(f"Concat<axis = {axis}>", x, self.node("Neg", x))

    def step_pad(self, x, axis):
        mode = self.pick("constant", "constant", "edge", "reflect", "wrap")
        amounts = list(self.pick((1, 2), (8, 0), (4, 4), (-1, 1)))
        return self.node(f'Pad<mode = "{mode}">', x, amounts, '""', [axis])

    def step_tile(self, x, axis):
        return self.node("Tile", x, [1 + (i == axis) for i in range(3)])

    def step_gather(self, x, axis):
        return self.node(
            f"Gather<axis = {axis}>", x, self.generator.integers(-4, 4, self.pick(5, 8))
        )

    def step_broadcast(self, x, axis):
        return self.node("Sub", x, self.node("Slice", x, [1], [2], [axis]))

    def step_reshape(self, x, _):
        return self.node(
            "Reshape", self.node("Tile", x, [1, 4, 1]), self.pick([0, 4, -1], [0, -1, 4])
        )

    def step_resize(self, x, axis):
        scales = np.float32([self.pick(2, 1.5) if i == axis else 1 for i in range(3)])
        return self.node(f'Resize<mode = "{self.pick("nearest", "linear")}">', x, '""', scales)

    def model(self, dtype, dims):
        body = "\n".join(self.lines)
        head = f"g ({dtype}[{dims}] x) => ({dtype}[?,?,?] y)"
        return model(f"{head} {{ {body} y = Abs({self.last}) }}", self.weights)


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_chains(seed):
    chain = RandomChain(seed)
    proto = chain.model(chain.pick("float", "float16"), chain.pick("A,B,C", "A,B,16", "16,12,24"))
    engine, plain = on_gpu(proto), build(proto, reference=True)
    assert "reference" not in kernels(engine)
    for a, b, c in [(8, 8, 16), (5, 7, 6), (4, 5, 8)]:
        feeds = random_feeds(proto, A=a, B=b, C=c)
        assert_close(engine.run(feeds), plain.run(feeds))
