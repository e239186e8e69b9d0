"""The installed onnx package's backend test cases, as folders in ONNX's test layout.

Older releases ship every case on disk. Newer ones generate the node cases, which is slow, so
those are written once to the build tree, along with an index of all the cases.
"""

from __future__ import annotations

import os
import pickle
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import DATA_DIR, load_model_tests

BUILD = (Path(__file__).resolve().parents[1] / os.environ.get("INGOT_BUILD", "build")).resolve()
SUITES = ("node", "simple", "pytorch-converted", "pytorch-operator")

# A node case with none of these features is "core". Features can overlap.
FEATURES = (
    "strings",
    "sequences/optionals",
    "training ops",
    "ai.onnx.ml",
    "float8/float4/int4/int2",
    "random",
)
LOW_BIT_TYPES = {
    number
    for name, number in TensorProto.DataType.items()
    if re.match(r"FLOAT[48]E|U?INT[24]$", name)
}
CONTAINER_OPS = re.compile(r"Sequence|Optional|SplitToSequence|ConcatFromSequence")
RANDOM_OPS = re.compile(r"Random|Bernoulli|Multinomial")


@dataclass(frozen=True)
class Case:
    """One test case on disk, and what it exercises."""

    suite: str
    name: str
    folder: Path
    rtol: float
    atol: float
    operators: frozenset[str]
    tags: frozenset[str]


def walk(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Yield every node, those of subgraphs included."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from walk(attribute.g)


def tags_of(name: str, model: onnx.ModelProto) -> frozenset[str]:
    """Return the case's FEATURES (or "core"), plus a few informative tags."""
    nodes = list(walk(model.graph))
    types = [value.type for value in (*model.graph.input, *model.graph.output)]
    elements = {type_.tensor_type.elem_type for type_ in types}
    elements |= {tensor.data_type for tensor in model.graph.initializer}
    domains = {node.domain for node in nodes}
    features = {
        "strings": TensorProto.STRING in elements,
        "sequences/optionals": any(not t.HasField("tensor_type") for t in types)
        or any(CONTAINER_OPS.match(node.op_type) for node in nodes),
        "training ops": "ai.onnx.preview.training" in domains,
        "ai.onnx.ml": "ai.onnx.ml" in domains,
        "float8/float4/int4/int2": bool(elements & LOW_BIT_TYPES),
        # Training-mode Dropout draws a mask, unless its ratio is zero.
        "random": any(RANDOM_OPS.match(node.op_type) for node in nodes)
        or ("training_dropout" in name and "zero_ratio" not in name),
    }
    newest = onnx.defs.onnx_opset_version()
    others = {
        "core": not any(features.values()),
        "ai.onnx.preview": "ai.onnx.preview" in domains,
        "bfloat16": TensorProto.BFLOAT16 in elements,
        "expanded functions": "_expanded" in name,
        f"opset {newest} (newest)": any(
            not opset.domain and opset.version == newest for opset in model.opset_import
        ),
    }
    return frozenset(tag for tag, found in (features | others).items() if found)


def operators_under_test(name: str, model: onnx.ModelProto) -> frozenset[str]:
    """Return the ai.onnx operators that a node case is a case of.

    An `_expanded` case holds a function's body instead of the operator itself,
    so it belongs to none.
    """
    if "_expanded" in name:
        return frozenset()
    nodes = model.graph.node
    return frozenset(n.op_type for n in nodes if n.domain in ("", "ai.onnx"))


def read_values(folder: Path, prefix: str, infos: Sequence[onnx.ValueInfoProto]) -> list[Any]:
    """Read `<prefix>_<n>.pb` as arrays, lists of arrays or None."""
    values: list[Any] = []
    for index in range(len(list(folder.glob(f"{prefix}_*.pb")))):
        data = (folder / f"{prefix}_{index}.pb").read_bytes()
        kind = infos[index].type.WhichOneof("value")
        if kind == "sequence_type":
            values.append(numpy_helper.to_list(onnx.SequenceProto.FromString(data)))
        elif kind == "optional_type":
            values.append(numpy_helper.to_optional(onnx.OptionalProto.FromString(data)))
        else:
            values.append(numpy_helper.to_array(TensorProto.FromString(data)))
    return values


def write_values(
    folder: Path, prefix: str, values: Sequence[Any], infos: Sequence[onnx.ValueInfoProto]
) -> None:
    """Write what read_values reads."""
    for index, (value, info) in enumerate(zip(values, infos, strict=False)):
        kind = info.type.WhichOneof("value")
        if kind == "sequence_type":
            proto = numpy_helper.from_list(value, info.name)
        elif kind == "optional_type":
            proto = numpy_helper.from_optional(value, info.name)
        elif isinstance(value, TensorProto):
            proto = value
        else:
            proto = numpy_helper.from_array(np.asarray(value), info.name)
        (folder / f"{prefix}_{index}.pb").write_bytes(proto.SerializeToString())


def folder_of(test: TestCase, cache: Path) -> Path:
    """Return a case's folder, writing it to the cache if the case is only in memory."""
    if test.model_dir is not None:
        return Path(test.model_dir)
    folder = cache / test.name
    for index, (inputs, outputs) in enumerate(test.data_sets):
        data_set = folder / f"test_data_set_{index}"
        data_set.mkdir(parents=True, exist_ok=True)
        write_values(data_set, "input", inputs, test.model.graph.input)
        write_values(data_set, "output", outputs, test.model.graph.output)
    onnx.save(test.model, folder / "model.onnx")
    return folder


def generate(cache: Path) -> Iterator[Case]:
    """Yield the cases of those SUITES that this release has, in a stable order."""
    for suite in SUITES:
        if suite != "node" and not Path(DATA_DIR, suite).is_dir():
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Some cases overflow on purpose.
            tests = load_model_tests(kind=suite)
        for test in sorted(tests, key=lambda test: test.name):
            folder = folder_of(test, cache / suite)
            model = onnx.load(folder / "model.onnx")
            operators = operators_under_test(test.name, model)
            tags = tags_of(test.name, model)
            yield Case(suite, test.name, folder, test.rtol, test.atol, operators, tags)


def collect() -> list[Case]:
    """List every case, from the index if it is there and its folders still are."""
    cache = BUILD / "onnx-cases" / onnx.__version__
    index = cache / "index.pickle"
    if index.exists():
        cases = pickle.loads(index.read_bytes())
        if all(case.folder.is_dir() for case in cases):
            return cases
    cases = list(generate(cache))
    cache.mkdir(parents=True, exist_ok=True)
    unfinished = index.with_suffix(f".{os.getpid()}")
    unfinished.write_bytes(pickle.dumps(cases))
    unfinished.replace(index)
    return cases
