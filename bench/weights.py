"""Times a stack of products whose weights outgrow the caches, in each of the ways to store them.

python bench/weights.py --threads 1 --rows 1 4 128
"""

import argparse
import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import ingot

WIDTH = 2048
BLOCK = 32
# Enough layers for about 100 MB, by the bits of a weight.
LAYERS = {32: 6, 16: 12, 8: 24, 4: 40}


def stack(bits: int, accuracy: int) -> bytes:
    """Products on a dynamic number of rows."""
    generator = np.random.default_rng(0)
    dtype = np.dtype(np.float16 if bits == 16 else np.float32)
    nodes, weights = [], {}
    floats = (generator.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH**0.5).astype(dtype)
    for i in range(LAYERS[bits]):
        ports = [f"x{i}", f"w{i}"], [f"x{i + 1}"]
        if bits >= 16:
            weights[f"w{i}"] = np.roll(floats, i, axis=0)
            nodes.append(helper.make_node("MatMul", *ports))
            continue
        shape = (WIDTH, WIDTH // BLOCK, BLOCK * bits // 8)
        weights[f"w{i}"] = np.frombuffer(generator.bytes(math.prod(shape)), np.uint8).reshape(shape)
        weights[f"s{i}"] = generator.uniform(-6, 6, shape[:2]).astype(dtype) / 2**bits / 45
        sizes: dict[str, Any] = {"K": WIDTH, "N": WIDTH, "bits": bits, "block_size": BLOCK}
        sizes["accuracy_level"] = accuracy
        node = helper.make_node("MatMulNBits", *ports, domain="com.microsoft", **sizes)
        node.input.append(f"s{i}")
        nodes.append(node)
    element = helper.np_dtype_to_tensor_dtype(dtype)
    x, y = (helper.make_tensor_value_info(f"x{i}", element, ["N", WIDTH]) for i in (0, len(nodes)))
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    imports = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "stack", [x], [y], tensors)
    model: onnx.ModelProto = helper.make_model(graph, opset_imports=imports, ir_version=10)
    return bytes(model.SerializeToString())


def best_seconds(runs: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    best = [float("inf")] * len(runs)
    for _ in range(rounds):
        for index, run in enumerate(runs):
            start = time.perf_counter()
            run()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def race(bits: int, row_counts: list[int], threads: int, accuracy: int) -> None:
    model = stack(bits, accuracy)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    peer = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    engine = ingot.build(model, device="cpu", threads=threads, optimization_level=0)
    tactics = " ".join(sorted({layer.tactic for layer in engine.layers} - {"cast"}))
    weights = LAYERS[bits] * WIDTH**2
    for rows in row_counts:
        feeds = {"x0": np.ones((rows, WIDTH), engine.inputs[0].dtype)}
        runs = [partial(engine.run, feeds), partial(peer.run, None, feeds)]
        ours, theirs = best_seconds(runs, rounds=5 if rows < 16 else 2)
        print(
            f"{bits:2} bits {rows:4} rows {1e3 * ours:7.2f} ms {len(model) / ours / 1e9:5.1f} GB/s"
            f" {2 * rows * weights / ours / 1e9:6.1f} GFLOP/s {theirs / ours:5.2f}x ONNX Runtime"
            f"  {tactics}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bits", type=int, nargs="+", choices=LAYERS, default=list(LAYERS))
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 4, 128])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--accuracy", type=int, default=0, help="MatMulNBits' accuracy_level")
    arguments = parser.parse_args()
    for bits in arguments.bits:
        race(bits, arguments.rows, arguments.threads, arguments.accuracy)


if __name__ == "__main__":
    main()
