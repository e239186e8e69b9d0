#!/usr/bin/env python3
"""Time the first run at a new input shape against a repeat run.

    shapes.py DYNAMIC_DIR [--gpt2 MODEL]

DYNAMIC_DIR holds what dynamic.py exports. Each round is a fresh process, which meets the shapes in
an order that makes its memory grow, and a shape's median ratio over the rounds counts.

GPT-2, as tests/trained/export.py exports it, decodes 256 tokens. Every step has a new shape and is
run twice, so the cost of preparing is what the first runs take beyond the second ones.
"""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from race import open_model
from targets import Feeds, in_fresh_process, new_parser, seconds_of, sentence, start_script, verdict

DECODING_STEPS = 256


def picture(side: int) -> Feeds:
    return {"input0": np.random.default_rng(side).random((1, 3, side, side), np.float32)}


# The first size is the session's very first run, which startup.py times.
SIZES: dict[str, tuple[Callable[[int], Feeds], tuple[int, ...]]] = {
    "minilm": (sentence, (16, 5, 32, 128, 77, 256, 512)),
    "u2netp": (picture, (128, 96, 224, 320, 250, 416)),
}


def first_and_repeat(name: str, path: str, threads: int) -> list[tuple[float, float]]:
    make, sizes = SIZES[name]
    opening, *others = map(make, sizes)
    run = open_model("ingot", path, threads)
    run(opening)
    laps = [[seconds_of(run, feeds) for _ in range(3)] for feeds in others]
    return [(first, statistics.mean(repeats)) for first, *repeats in laps]


def worst_new_shape(name: str, folder: Path, threads: int, rounds: int) -> float:
    path = folder / f"{name}.onnx"
    samples = np.array([in_fresh_process(__file__, name, path, threads) for _ in range(rounds)])
    ratios = np.median(samples[..., 0] / samples[..., 1], 0)
    for size, (first, repeat), ratio in zip(
        SIZES[name][1][1:], 1e3 * np.median(samples, 0), ratios, strict=True
    ):
        print(f"{name} at {size:3}: first {first:7.2f} ms, repeat {repeat:7.2f} ms, {ratio:.2f}x")
    return float(ratios.max())


def preparing_percentage(path: Path, threads: int) -> float:
    run = open_model("ingot", str(path), threads)
    past = [np.zeros((1, 12, 0, 64), np.float32)] * 24
    token, laps = 50256, []
    for step in range(DECODING_STEPS + 1):
        inputs = [np.array([[token]]), np.ones((1, step + 1), np.int64), *past]
        feeds = {f"input{i}": array for i, array in enumerate(inputs)}
        start = time.perf_counter()
        run(feeds)
        middle = time.perf_counter()
        logits, *past = run(feeds)
        laps.append([middle - start, time.perf_counter() - middle])
        token = int(logits.argmax())
    first, repeat = np.sum(laps[1:], 0)
    print(f"gpt2, {DECODING_STEPS} steps: first runs {first:.2f} s, repeats {repeat:.2f} s")
    return float(100 * (first - repeat) / first)


def main() -> int:
    parser = new_parser(__doc__, rounds=5)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="*", choices=SIZES, default=list(SIZES))
    parser.add_argument("--gpt2", type=Path)
    args = parser.parse_args()
    met = []
    for name in args.models:
        worst = worst_new_shape(name, args.folder, args.threads, args.rounds)
        met.append(verdict(f"{name}: worst first run over a repeat", worst, most=1.2))
    if args.gpt2:
        share = preparing_percentage(args.gpt2, args.threads)
        met.append(verdict("gpt2: percent of decoding spent preparing", share, most=5))
    return 0 if all(met) else 1


if __name__ == "__main__":
    start_script(main, first_and_repeat)
