"""Independent branches, which the second, fourth and sixth runs at a shape try side by side."""

import numpy as np
import pytest
from support import assert_close, build, model, random, run

import ingot

CHANNELS = 24
SHAPE = f"float[1,{CHANNELS},H,W]"


def branching_model(seed):
    """Stages of parallel chains of convolutions, which start from, and are joined into, any mix."""
    choose = np.random.default_rng(seed)
    lines, weights, values = [], {}, ["x"]

    def node(text):
        lines.append(f"v{len(lines)} = {text}")
        return f"v{len(lines) - 1}"

    def conv(x, size, channels=CHANNELS):
        name = f"w{len(weights)}"
        weights[name] = random(CHANNELS, channels, size, size, seed=len(weights)) / (5 * size)
        return node(f"Conv<pads = {[size // 2] * 4}>({x}, {name})")

    for _ in range(3):
        ends = []
        for _ in range(choose.integers(2, 5)):
            y = start = choose.choice(values[-3:])
            for _ in range(choose.integers(1, 4)):
                y = conv(y, int(choose.choice([1, 3, 3])))
            ends.append(node(f"Add({y}, {start})") if choose.integers(2) else y)
        joined = node(f"Concat<axis = 1>({', '.join(ends)})")
        values += [choose.choice(ends), conv(joined, 1, CHANNELS * len(ends))]
    lines += [f"y = Identity({values[-1]})", f"z = Identity({values[1]})"]
    return model(f"g ({SHAPE} x) => ({SHAPE} y, {SHAPE} z) {{ {' '.join(lines)} }}", weights)


@pytest.mark.parametrize("seed", range(12))
def test_branches_give_the_same_bits_either_way(seed):
    proto = branching_model(seed)
    alone, together = build(proto, threads=1), build(proto, threads=2 + seed % 3)
    for side in (20, 13):
        feeds = {"x": random(1, CHANNELS, side, side)}
        expected = alone.run(feeds)
        for _ in range(8):
            assert_close(together.run(feeds), expected, 0)
    assert_close(expected, run(proto, feeds, reference=True))


def test_an_error_in_a_branch_names_its_node():
    proto = model(
        """g (float[300,500] a, float[300,500] b, int64[300] i, int64[300] j)
                => (float[300,500] y, float[300,500] z) {
            [left] y = Gather(a, i)
            [right] z = Gather(b, j)
        }"""
    )
    engine = build(proto, threads=2)
    table, rows = random(300, 500), np.arange(300)
    for _ in range(6):
        with pytest.raises(ingot.Error, match="node 'right'"):
            engine.run({"a": table, "b": table, "i": rows, "j": rows + 1})
    assert_close(engine.run({"a": table, "b": table, "i": rows, "j": rows}), [table, table], 0)
