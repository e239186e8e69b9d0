"""Memory stays flat over 100,000 runs whose shapes keep changing."""

from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import ingot

RUNS, WARMING = 100_000, 10_000
RANDOM = np.random.default_rng(0)
NUMBERS = RANDOM.standard_normal(1 << 16, np.float32)
SHAPES = RANDOM.integers(1, [8, 30, 30], (RUNS, 3)).tolist()
BODIES = {
    "planned": """t = Transpose<perm=[0,2,1]>(a)  s = MatMul(a, t)  p = Softmax(s)  o = MatMul(p, a)
        dims = Shape(a)  r = Reshape(o, dims)  y = Relu(r)""",
    "guard": "r = Relu(a)  y = Add(r, b)",
    "late": "r = Relu(b)  at = NonZero(r)  y = Cast<to=8>(at)",
    "loop": """n = Size(b)  empty = SequenceEmpty()
        list = Loop<body = each (int64 i, bool c, s) => (c, t) { t = SequenceInsert(s, b)
        }>(n, "", empty)
        y = ConcatFromSequence<axis=0>(list)""",
    "failing": "r = Relu(a)  y = Concat<axis=1>(r, b)",
}


def resident_bytes():
    status = Path("/proc/self/status").read_text().split()
    return 1024 * int(status[status.index("VmRSS:") + 1])


@pytest.mark.parametrize("name", BODIES)
def test_memory_is_flat(name):
    graph = f"g (float[N,L,W] a, float[N,1,1] b) => (y) {{ {BODIES[name]} }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')
    engine, failures = ingot.build(model, device="cpu", optimization_level=0), 0
    for run, (n, length, width) in enumerate(SHAPES):
        if run == WARMING:
            warm = resident_bytes()
        a = NUMBERS[: n * length * width].reshape(n, length, width)
        try:
            engine.run({"a": a, "b": NUMBERS[: n if run % 3 else 1, None, None]})
        except ingot.ArgumentError:
            failures += 1
    assert (failures > RUNS / 2) if name == "failing" else not failures
    assert resident_bytes() - warm < RUNS  # a byte for each run
