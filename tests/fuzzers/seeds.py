"""The inputs that each libFuzzer target starts from, made afresh from the project's models.

As a pytest plugin (`-p seeds --keep-models=FOLDER`), it also keeps the models that tests check.
"""

import contextlib
import hashlib
import io
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_cases
import pytest
import support
from extremes import extremes
from random_graphs import random_graph

import ingot

ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "tests/releases/0.1.0"
LARGEST = 8000  # bytes; larger inputs slow the search
SUGGESTED_ELEMENTS = 64
RANDOM_GRAPHS = 200


def save(folder: Path, seeds: Iterable[bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        if len(seed) <= LARGEST:
            (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def with_feeds(model: onnx.ModelProto, feeds: Mapping[str, Any]) -> bytes:
    """Puts the feeds where support/inputs.c looks for them."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    suggestions = copy.training_info.add().initialization.initializer
    for port in copy.graph.input:
        array = feeds.get(port.name)
        if not isinstance(array, np.ndarray):
            continue
        for dim, size in zip(port.type.tensor_type.shape.dim, array.shape, strict=False):
            if not dim.HasField("dim_value"):
                dim.dim_param = f"n{size}"
        if array.size <= SUGGESTED_ELEMENTS:
            suggestions.append(onnx.numpy_helper.from_array(array, port.name))
    return copy.SerializeToString()


def with_weights(model: onnx.ModelProto, feeds: Mapping[str, Any]) -> bytes:
    """All inputs but the first become constants, as most fast kernels need."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    first, *others = feeds
    for name in others:
        if isinstance(feeds[name], np.ndarray):
            copy.graph.initializer.append(onnx.numpy_helper.from_array(feeds[name], name))
    return with_feeds(copy, {first: feeds[first]})


def forms_of(model: onnx.ModelProto, feeds: Mapping[str, Any]) -> Iterator[bytes]:
    yield with_feeds(model, feeds)
    if len(feeds) > 1:
        yield with_weights(model, feeds)


def random_models(count: int) -> Iterator[bytes]:
    for seed in range(count):
        model, feeds = random_graph(seed)
        yield with_feeds(model, feeds[0])


def models() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in ROOT.glob("tests/models/cases/*/model.onnx"))
    yield from random_models(RANDOM_GRAPHS)
    for case in onnx_cases.collect():
        if "expanded functions" in case.tags:
            continue
        model = onnx.load(case.folder / "model.onnx")
        inputs = model.graph.input
        values = onnx_cases.read_values(case.folder / "test_data_set_0", "input", inputs)
        yield from forms_of(model, {i.name: v for i, v in zip(inputs, values, strict=False)})


def versioned_models() -> Iterator[bytes]:
    """Every other model comes again with a version, by which onnx.c picks what to do with it."""
    for index, model in enumerate(models()):
        yield model
        if index % 2:
            yield model + onnx.ModelProto(model_version=index // 2 % 13).SerializeToString()


def extreme_models(folder: Path) -> Iterator[bytes]:
    """From the smallest of the folder's models for each form of each operator."""
    seen = set()
    for seed in sorted((path.read_bytes() for path in folder.iterdir()), key=len):
        graph = onnx.ModelProto.FromString(seed).graph
        nodes = [
            (n.op_type, len(n.input), [(a.name, a.s) for a in n.attribute]) for n in graph.node
        ]
        form = repr((nodes, bool(graph.initializer)))
        if len(nodes) <= 2 and form not in seen:
            seen.add(form)
            yield from extremes(seed)


def engines() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in RELEASE.glob("*.engine"))
    yield (RELEASE / "int8.stripped").read_bytes()
    for model in list(models())[::4]:
        with contextlib.suppress(ingot.Error):
            yield ingot.build(model, device="cpu", optimization_level=0, threads=1).to_bytes()


def arrays() -> Iterator[bytes]:
    for dtype in ("<f4", ">f8", "<i8", "u1", "?", ">c8", "<U3", "S2", "V1", "V2", [("a", "i4")]):
        for shape, order, version in (((), "C", 1), ((2, 3), "F", 2), ((0, 1, 4), "C", 3)):
            file = io.BytesIO()
            np.lib.format.write_array(file, np.zeros(shape, dtype, order), (version, 0))
            yield file.getvalue()


def timing_caches() -> Iterator[bytes]:
    yield (RELEASE / "timing.cache").read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder, "timing.cache")
        ingot.build(RELEASE / "model.onnx", device="cpu", threads=1, timing_cache=cache)
        yield cache.read_bytes()


def calibration_caches() -> Iterator[bytes]:
    recorded = (RELEASE / "calibration.cache").read_bytes()
    yield recorded
    yield recorded + b"c: 3c010a14\r\nr: 3c010a14\r\np: 0\r\nm: 3f800000\r\nscores: 3f800000"


def command_lines() -> Iterator[bytes]:
    values = ("1", "1.5G", "50,99", "x:1x3x8,'a:b':scalar", "*:fp16", "~/file")
    for line in (ROOT / "tests/interface/flags.txt").read_text(encoding="utf-8").splitlines():
        flag, *commands = line.split()
        yield from (f"{flag}={value}\n{flag}\n0".encode() for value in values)
        yield from (f"{command}\nmodel.onnx\n{flag}".encode() for command in commands[:1])


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "onnx": versioned_models,
    "engine": engines,
    "npy": arrays,
    "timing_cache": timing_caches,
    "calibration_cache": calibration_caches,
    "flags": command_lines,
}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--keep-models", type=Path, required=True)


def pytest_configure(config: pytest.Config) -> None:
    run = support.run

    def keep_and_run(model: Any, feeds: Any, **options: Any) -> Any:
        is_small = isinstance(model, onnx.ModelProto) and model.ByteSize() <= LARGEST
        if is_small and isinstance(feeds, dict):
            save(config.getoption("--keep-models"), forms_of(model, feeds))
        return run(model, feeds, **options)

    support.run = keep_and_run
