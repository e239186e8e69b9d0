#!/usr/bin/env python3
"""Check that time and memory grow in step with a model: ten times the nodes, weights or trips.

    scaling.py SCRATCH_DIR [FORM ...]

Each model is built, saved, loaded and run in a fresh process, whose CPU time and peak memory count.
The 4 GB of weights need 12 GB of disk, which is freed again, and 9 GB of memory.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper
from targets import in_fresh_process, memory_kib, new_parser, start_script, verdict

import ingot

WIDTH = 16
STAGES = ("build", "save", "load", "run")
# Ten times the work may take twice as long again, since it no longer fits in the caches.
MOST_TIME_RATIO, MOST_MEMORY_RATIO = 20, 12
# Anything less counts as this much.
LEAST_SECONDS, LEAST_MEGABYTES = 0.005, 5


class Graph:
    """A model being written, whose input is x."""

    def __init__(self, *shape: int | str) -> None:
        self.shape = shape
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def node(self, op: str, *inputs: str, **attributes: object) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def constant(self, value: object) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape: int) -> str:
        return self.constant(self.random.standard_normal(shape, np.float32) / WIDTH)

    def model(self, *outputs: str) -> onnx.ModelProto:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.shape)
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "g", [x], results, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def chain(g: Graph, nodes: int, block: Callable[[str], str]) -> onnx.ModelProto:
    y = "x"
    while len(g.nodes) < nodes:
        y = block(y)
    return g.model(y)


def layers(nodes: int, _: Path) -> onnx.ModelProto:
    g = Graph(1, WIDTH, 8, 8)

    def block(x: str) -> str:
        y = g.node("Conv", x, g.weight(WIDTH, WIDTH, 1, 1), g.weight(WIDTH))
        return g.node("Tanh", g.node("Add", y, x))

    return chain(g, nodes, block)


def elementwise(nodes: int, _: Path) -> onnx.ModelProto:
    g = Graph(4, WIDTH)
    return chain(
        g, nodes, lambda y: g.node("Tanh", g.node("Add", g.node("Mul", y, "x"), g.weight(WIDTH)))
    )


def movement(nodes: int, _: Path) -> onnx.ModelProto:
    g = Graph(4, 4, 4)
    return chain(g, nodes, lambda x: g.node("Sin", g.node("Transpose", x, perm=[1, 2, 0])))


def dynamic(nodes: int, _: Path) -> onnx.ModelProto:
    """Attention with one mask for all, whose shapes are worked out as exporters spell them."""
    g = Graph("B", "L", WIDTH)
    mask = g.node("ReduceMax", "x", g.constant([2]))

    def block(x: str) -> str:
        front = g.node("Slice", g.node("Shape", x), g.constant([0]), g.constant([2]))
        shape = g.node("Concat", front, g.constant([-1]), axis=0)
        q, k, v = (g.node("MatMul", x, g.weight(WIDTH, WIDTH)) for _ in range(3))
        scores = g.node("Add", g.node("MatMul", q, g.node("Transpose", k, perm=[0, 2, 1])), mask)
        y = g.node("Reshape", g.node("MatMul", g.node("Softmax", scores), v), shape)
        return g.node("LayerNormalization", g.node("Add", x, y), g.weight(WIDTH))

    return chain(g, nodes, block)


def arms(g: Graph, x: str, nodes: int) -> list[str]:
    return [g.node("Relu", g.node("MatMul", x, g.weight(WIDTH, WIDTH))) for _ in range(nodes // 2)]


def fan_concat(nodes: int, _: Path) -> onnx.ModelProto:
    g = Graph(4, WIDTH)
    return g.model(g.node("Concat", *arms(g, "x", nodes), axis=1))


def fan_sum(nodes: int, _: Path) -> onnx.ModelProto:
    g = Graph(4, WIDTH)
    return g.model(g.node("Sum", *arms(g, "x", nodes)))


def fan_slices(nodes: int, _: Path) -> onnx.ModelProto:
    """An unrolled loop over the input's rows."""
    g = Graph(nodes // 2, WIDTH)
    rows = [g.node("Sin", g.node("Gather", "x", g.constant(i))) for i in range(nodes // 2)]
    return g.model(g.node("Concat", *rows, axis=0))


def outputs(nodes: int, _: Path) -> onnx.ModelProto:
    g = Graph("B", WIDTH)
    return g.model(*arms(g, "x", nodes))


def late_outputs(nodes: int, _: Path) -> onnx.ModelProto:
    """Their sizes depend on the data."""
    g = Graph(4, WIDTH)
    kept = g.node(
        "Cast", g.node("ReduceMax", "x", g.constant([1]), keepdims=0), to=onnx.TensorProto.BOOL
    )
    return g.model(*arms(g, g.node("Compress", "x", kept, axis=0), nodes))


def appends(trips: int, _: Path) -> onnx.ModelProto:
    g = Graph(WIDTH)
    body = onnx.parser.parse_graph("b (int64 i, bool c, s) => (c, t) { t = SequenceInsert(s, x) }")
    items = g.node("Loop", g.constant(trips), "", g.node("SequenceEmpty"), body=body)
    return g.model(g.node("ConcatFromSequence", items, axis=0))


def weights(megabytes: int, folder: Path) -> onnx.ModelProto:
    """Products of 16 MB each, in external data."""
    width = 2000
    g, y = Graph(1, width), "x"
    matrix = g.random.standard_normal((width, width), np.float32) / width
    with (folder / "weights").open("wb") as file:
        for index in range(megabytes * 10**6 // matrix.nbytes):
            tensor = onnx.TensorProto(
                name=f"w{index}",
                dims=matrix.shape,
                data_type=onnx.TensorProto.FLOAT,
                data_location=onnx.TensorProto.EXTERNAL,
            )
            place = {"location": "weights", "offset": file.tell(), "length": matrix.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            g.weights.append(tensor)
            matrix[0, 0] = index  # Equal weights would be stored once.
            matrix.tofile(file)
            y = g.node("Tanh", g.node("MatMul", y, tensor.name))
    return g.model(y)


GRAPHS = (
    layers,
    elementwise,
    movement,
    dynamic,
    fan_concat,
    fan_sum,
    fan_slices,
    outputs,
    late_outputs,
)
# The smaller size of each: nodes, trips and megabytes.
SIZES = dict.fromkeys(GRAPHS, 2000) | {appends: 50_000, weights: 400}


def job(folder: str, threads: int) -> dict[str, float]:
    figures, resident = {}, memory_kib("VmRSS")

    def timed(
        stage: str, call: Callable[..., object], *arguments: object, **options: object
    ) -> Any:
        start = time.process_time()
        result = call(*arguments, **options)
        figures[stage] = time.process_time() - start
        return result

    engine = timed("build", ingot.build, f"{folder}/model.onnx", device="cpu", threads=threads)
    figures["memory"] = (memory_kib("VmHWM") - resident) / 1000
    timed("save", engine.save, f"{folder}/engine")
    del engine
    # Both sizes are timed from the page cache, which the larger file may have left by now.
    ingot.Engine.load(f"{folder}/engine", threads=threads)
    engine = timed("load", ingot.Engine.load, f"{folder}/engine", threads=threads)
    shape = [dim if isinstance(dim, int) else 3 for dim in engine.inputs[0].shape]
    timed("run", engine.run, {"x": np.ones(shape, np.float32)})
    return figures


def measure(
    form: Callable[[int, Path], onnx.ModelProto],
    size: int,
    scratch: Path,
    threads: int,
    rounds: int,
) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        Path(folder, "model.onnx").write_bytes(form(size, Path(folder)).SerializeToString())
        samples = [in_fresh_process(__file__, folder, threads) for _ in range(rounds)]
    best = {key: min(sample[key] for sample in samples) for key in samples[0]}
    seconds = "".join(f"{best[stage]:9.3f}" for stage in STAGES)
    print(f"{form.__name__:14}{size:8}{seconds}{best['memory']:10.0f}", flush=True)
    return best


def main() -> int:
    parser = new_parser(__doc__, rounds=3)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("forms", nargs="*", help=", ".join(form.__name__ for form in SIZES))
    parser.set_defaults(threads=1)  # Threads that spin would count.
    options = parser.parse_args()
    forms = {form.__name__: form for form in SIZES}
    if unknown := set(options.forms) - set(forms):
        parser.error(f"there is no form {unknown.pop()!r}")
    options.scratch.mkdir(parents=True, exist_ok=True)
    print(f"{'form':14}{'size':>8}{''.join(f'{stage:>7} s' for stage in STAGES)}  build MB")
    times, memories = [], []
    for form in map(forms.get, options.forms or forms):
        small, large = (
            measure(form, factor * SIZES[form], options.scratch, options.threads, options.rounds)
            for factor in (1, 10)
        )
        times += [large[stage] / max(small[stage], LEAST_SECONDS) for stage in STAGES]
        memories.append(large["memory"] / max(small["memory"], LEAST_MEGABYTES))
    met = verdict("The largest growth in time", max(times), most=MOST_TIME_RATIO)
    return not (
        verdict("The largest growth in memory", max(memories), most=MOST_MEMORY_RATIO) and met
    )


if __name__ == "__main__":
    start_script(main, job)
