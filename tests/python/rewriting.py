"""What the tests of rewrites share: running a graph before and after, and listing its layers."""

from support import assert_close, build, check, model, random, random_feeds, run

# These cost nothing at run time.
FREE = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Dims"}


def graph(text, *, opset=21, **weights):
    """A model from text. A weight is an array, or the shape of a random one."""
    arrays = {
        name: random(*value, seed=seed) if isinstance(value, tuple) else value
        for seed, (name, value) in enumerate(weights.items())
    }
    return model(text, arrays, opset=opset)


def work(engine):
    """The types of the layers that compute or copy."""
    return [layer.type for layer in engine.layers if layer.type not in FREE]


def rewritten(proto, feeds=None, **sizes):
    """Checks that optimising keeps the results, and returns the work that is left."""
    return work(check(proto, random_feeds(proto, **sizes) if feeds is None else feeds))


def agrees_on(proto, *feeds):
    """Checks one optimised engine on several sets of inputs, and returns its work."""
    engine = build(proto)
    for inputs in feeds:
        assert_close(engine.run(inputs), run(proto, inputs, reference=True))
    return work(engine)
