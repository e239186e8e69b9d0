"""A model for the example plugin, and what it should give."""

from conftest import BUILD
from support import model, random

PLUGIN = BUILD / "libgate.so"
MODEL = model(
    """g (float[N,W] x) => (float[N,H] y) {
        r = Relu(x)
        [gate] g = example.Gate<alpha = 0.5>(r)
        y = Neg(g)
    }""",
    domains={"example": 1},
)


def case(rows, width):
    x = random(rows, width)
    r = x.clip(0)
    return {"x": x}, [-0.5 * r[:, : width // 2] * r[:, width // 2 :]]
