"""Compares optimised engines with unoptimised ones, and with ONNX Runtime, on random valid graphs.

Each graph follows from its seed, and runs at several sets of input shapes on one engine.
"""

import argparse
import contextlib
import sys

import block_motifs  # noqa: F401 (adds to MOTIFS)
import decoder_motifs  # noqa: F401 (adds to MOTIFS)
import numpy as np
import onnx
import onnxruntime
import quantized_motifs  # noqa: F401 (adds to MOTIFS)
from graph_builder import SETS, Builder, fixed
from motifs import MOTIFS

import ingot

TOLERANCE = 2e-4  # of an output's largest magnitude, or of 1


def random_shape(b):
    def dim(least, most, dynamic):
        if b.chance(dynamic):
            return tuple(b.between(least, most) for _ in range(SETS))
        return fixed(b.between(least, most))

    batch, channels = dim(1, 3, 0.5), fixed(b.choose(1, 2, 3, 4, 8, 16, 20))
    return b.choose(
        *[[batch, channels, dim(1, 12, 0.4), dim(1, 12, 0.4)]] * 4,
        *[[batch, dim(1, 14, 0.5), channels]] * 2,
        [batch, channels, dim(1, 30, 0.5)],
        [batch, channels, dim(1, 4, 0.3), dim(1, 5, 0.3), dim(1, 5, 0.3)],
        [dim(1, 20, 0.5), channels],
    )


def random_graph(seed):
    """A model, and the feeds to run it on."""
    b = Builder(seed)
    for _ in range(b.between(1, 2)):
        b.input(random_shape(b))
    for _ in range(b.between(2, 14)):
        with contextlib.suppress(IndexError):
            b.keep(b.random.choice(MOTIFS)(b))
    return b.model(), [b.feeds(index) for index in range(SETS)]


def hide_resize_sizes(model):
    """A copy that picks out each Resize's sizes, which ONNX Runtime can otherwise miscount."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    copy.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(4), "all_four"))
    for index, node in reversed(list(enumerate(copy.graph.node))):
        if node.op_type == "Resize" and len(node.input) == 4:
            sizes, node.input[3] = node.input[3], f"{node.output[0]}_sizes"
            pick = onnx.helper.make_node("GatherElements", [sizes, "all_four"], [node.input[3]])
            copy.graph.node.insert(index, pick)
    return copy


def open_peer(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # Its plan for reusing buffers trusts that dimensions of one name are equal.
    options.enable_mem_reuse = False
    return onnxruntime.InferenceSession(hide_resize_sizes(model).SerializeToString(), options)


def difference(got, want):
    if got.dtype != want.dtype or got.shape != want.shape:
        return f"{got.dtype}{got.shape} for {want.dtype}{want.shape}"
    if want.dtype.kind != "f":
        return None if np.array_equal(got, want) else "other integers"
    error = np.abs(got - want).max(initial=0) / np.abs(want).max(initial=1)
    return None if error <= TOLERANCE else f"an error of {error:.1e}"


def unsteady_outputs(engine, alone, feeds):
    """Those whose bits on one thread differ from those on several. Runs of the same shapes take
    their branches in turn and side by side, alternately."""
    expected = alone.run(feeds)
    for _ in range(2):
        for port, got, want in zip(engine.outputs, engine.run(feeds), expected, strict=True):
            if got.tobytes() != want.tobytes():
                yield f"{port.name} has other bits on one thread"


def disagreements(seed):
    model, feed_sets = random_graph(seed)
    peer = open_peer(model)
    try:
        plain = ingot.build(model, reference=True)
        level = 3 if seed % 10 == 0 else 0
        optimised = ingot.build(model, optimization_level=level, threads=2 + seed % 3)
        alone = ingot.Engine.load(optimised.to_bytes(), threads=1)
        for feeds in feed_sets:
            yield from unsteady_outputs(optimised, alone, feeds)
            results = zip(
                optimised.run(feeds), plain.run(feeds), peer.run(None, feeds), strict=True
            )
            for output, (fast, slow, theirs) in zip(model.graph.output, results, strict=True):
                for against, want in (("unoptimised", slow), ("ONNX Runtime", theirs)):
                    if problem := difference(fast, want):
                        yield f"{output.name} against {against}: {problem}"
    except ingot.Error as error:
        yield str(error)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="seed")
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--show", action="store_true", help="print the graphs that disagree")
    args = parser.parse_args()
    failures = 0
    for seed in range(args.first, args.first + args.count):
        if problem := next(disagreements(seed), None):
            failures += 1
            print(f"seed {seed}: {problem}", flush=True)
            if args.show:
                print(onnx.helper.printable_graph(random_graph(seed)[0].graph))
    print(f"{failures} of {args.count} graphs disagree")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
