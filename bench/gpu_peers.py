"""Measures one Python runtime on one model, on the GPU in float16, and prints its figures.

gpu_peers.py RUNTIME CASE_DIR SECONDS
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import onnx
import torch
import zoo
from gpu_support import Figures, largest_error, read_case


def median_ms(lap: Callable[[], float], seconds: float) -> float:
    """After the command's 200 ms of warming up."""
    laps: list[float] = []
    for duration in (0.2, seconds):
        laps, end = [], time.perf_counter() + duration
        while len(laps) < 10 or time.perf_counter() < end:
            laps.append(lap())
    return statistics.median(laps)


def replay_ms(graph: torch.cuda.CUDAGraph) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # With one replay ahead in the queue, the GPU does not wait for the host between the events.
    graph.replay()
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return start.elapsed_time(end)


def on_gpu(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.cuda().half() if tensor.is_floating_point() else tensor.cuda()
    return tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


@torch.no_grad()
def measure_torch(case: Path, seconds: float, compiled: bool) -> Figures:
    feeds, expected = read_case(case)
    model = zoo.seeded(zoo.MODELS[case.name])[0]
    torch.backends.cudnn.benchmark = True
    start = time.perf_counter()
    model = model.cuda().half().to(memory_format=torch.channels_last)
    inputs = [on_gpu(torch.from_numpy(array)) for array in feeds.values()]
    forward = torch.compile(model, dynamic=False) if compiled else model
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        forward(*inputs)
        stream.synchronize()
        figures = {"start_ms": 1e3 * (time.perf_counter() - start)}
        for _ in range(3):
            forward(*inputs)
    with torch.cuda.graph(graph, stream=stream):
        outputs = forward(*inputs)
    figures["ms"] = median_ms(lambda: replay_ms(graph), seconds)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    figures["error"] = largest_error([x.float().cpu().numpy() for x in outputs], expected)
    return figures


def measure_onnxruntime(case: Path, seconds: float) -> Figures:
    import onnxruntime
    from onnxruntime.transformers.float16 import convert_float_to_float16

    feeds, expected = read_case(case)
    model = convert_float_to_float16(onnx.load(case / "model.onnx"), keep_io_types=True)
    data = model.SerializeToString()
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(data, providers=["CUDAExecutionProvider"])
    if "CUDAExecutionProvider" not in session.get_providers():
        sys.exit("ONNX Runtime could not start its CUDA provider")
    error = largest_error(session.run(None, feeds), expected)
    figures = {"start_ms": 1e3 * (time.perf_counter() - start), "error": error}
    binding = session.io_binding()
    resident = {k: onnxruntime.OrtValue.ortvalue_from_numpy(v, "cuda") for k, v in feeds.items()}
    for name, value in resident.items():
        binding.bind_ortvalue_input(name, value)
    for name in expected:
        binding.bind_output(name, "cuda")

    def lap() -> float:
        start = time.perf_counter()
        session.run_with_iobinding(binding)
        return 1e3 * (time.perf_counter() - start)

    return figures | {"ms": median_ms(lap, seconds)}


if __name__ == "__main__":
    runtime, folder, duration = sys.argv[1], Path(sys.argv[2]), float(sys.argv[3])
    if runtime == "onnxruntime":
        result = measure_onnxruntime(folder, duration)
    else:
        result = measure_torch(folder, duration, compiled=runtime == "torch-compile")
    print("FIGURES", json.dumps(result))
