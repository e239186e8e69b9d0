#!/usr/bin/env python3
"""Time a service's load: MiniLM with mixed lengths, from 8 callers that never pause.

    service.py DYNAMIC_DIR

DYNAMIC_DIR holds what dynamic.py exports. Each measurement is a fresh process. ingot runs with its
defaults. Each peer runs both as set up for latency and as set up for throughput, and the best
figure of any of those counts against ingot's best round.
"""

import importlib
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from race import Runner, open_model
from targets import in_fresh_process, new_parser, seconds_of, sentence, start_script, verdict

CALLERS = 8
# Mostly short, as queries and sentences are, with a tail of passages.
LENGTHS = np.geomspace(8, 256, 24).round().astype(int).tolist()
SETUPS = (
    "ingot latency",
    "onnxruntime latency",
    "onnxruntime throughput",
    "openvino latency",
    "openvino throughput",
)


def open_callers(setup: str, path: str, threads: int) -> list[Runner]:
    runtime, aim = setup.split()
    if runtime != "openvino":
        return [open_model(runtime, path, threads if aim == "latency" else 1)] * CALLERS
    config = {
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": aim.upper(),
        "INFERENCE_PRECISION_HINT": "f32",
    }
    model = importlib.import_module(runtime).Core().compile_model(path, "CPU", config)

    def caller() -> Runner:
        request = model.create_infer_request()

        def run(feeds: dict[str, np.ndarray]) -> list[np.ndarray]:
            request.start_async(feeds)
            request.wait()
            return [request.get_output_tensor().data]

        return run

    return [caller() for _ in range(CALLERS)]


def serve(setup: str, path: str, threads: int, passes: int) -> dict[str, float]:
    """Every runtime gets the same requests, which its callers take from one queue."""
    callers = open_callers(setup, path, threads)
    order = np.random.default_rng(0).permutation(LENGTHS * passes)
    requests = iter([sentence(length) for length in order])
    for run in callers:
        run(sentence(LENGTHS[len(LENGTHS) // 2]))
    start = time.perf_counter()
    with ThreadPoolExecutor(CALLERS) as pool:
        laps = list(pool.map(lambda run: [seconds_of(run, feeds) for feeds in requests], callers))
    return {
        "rate": len(order) / (time.perf_counter() - start),
        "p99": 1e3 * float(np.percentile(np.concatenate(laps), 99)),
    }


def main() -> int:
    parser = new_parser(__doc__, rounds=2)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--passes", type=int, default=10, help="over the lengths, in a round")
    args = parser.parse_args()
    job = (args.folder / "minilm.onnx", args.threads, args.passes)
    rounds = [
        {setup: in_fresh_process(__file__, setup, *job) for setup in SETUPS}
        for _ in range(args.rounds)
    ]
    rates = [max(samples[setup]["rate"] for samples in rounds) for setup in SETUPS]
    tails = [min(samples[setup]["p99"] for samples in rounds) for setup in SETUPS]
    for setup, rate, tail in zip(SETUPS, rates, tails, strict=True):
        print(f"{setup:24}{rate:7.1f} requests a second, 99th percentile {tail:6.0f} ms")
    met = [
        verdict("lead in throughput", rates[0] / max(rates[1:]), least=1),
        verdict("lead in the 99th percentile", min(tails[1:]) / tails[0], least=1),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    start_script(main, serve)
