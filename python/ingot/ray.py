"""Batch jobs on Ray Data.

>>> scored = ingot.ray.predict(dataset, "model.engine", max_batch=32, workers=4)
"""

import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import ray
import ray.data

from ._arguments import Path
from ._batching import Batcher
from ._bridge import Array
from ._engine import Engine
from ._errors import ArgumentError, Error

__all__ = ["predict"]

_LEAST_ROWS_A_CALL = 256  # spreads the cost of Ray's call to a worker


class SharedEngine:
    """An engine file in Ray's object store, so that workers need no shared file system."""

    def __init__(self, contents: bytes) -> None:
        self._contents = ray.put(contents)

    def load(self) -> Engine:
        """Opens it for the hardware that Ray gave this worker."""
        return Engine.load(ray.get(self._contents), device=None if ray.get_gpu_ids() else "cpu")


class Predictor:
    """What each worker of `predict` runs."""

    def __init__(self, engine: SharedEngine, max_batch: int) -> None:
        self._batcher = Batcher(engine.load(), max_batch)

    def __call__(self, batch: Mapping[str, Array]) -> dict[str, Array]:
        engine = self._batcher.engine
        inputs = [port.name for port in engine.inputs]
        if missing := [name for name in inputs if name not in batch]:
            raise ArgumentError(f"the inputs {missing} are not among the columns {list(batch)}")
        kept = {name: column for name, column in batch.items() if name not in inputs}
        if taken := [port.name for port in engine.outputs if port.name in kept]:
            raise ArgumentError(f"the outputs {taken} would replace columns; rename those")
        count = len(next(iter(batch.values())))
        rows = [{name: _row(batch[name], index) for name in inputs} for index in range(count)]
        cells: dict[str, list[Array]] = {port.name: [] for port in engine.outputs}
        for result in self._batcher.run(rows):
            if isinstance(result, Error):
                raise result
            for name, array in result.items():
                cells[name].append(array)
        return kept | {name: _column(name, arrays) for name, arrays in cells.items()}


def _row(column: Array, index: int) -> Array:
    """A batch of one. A column whose rows differ in shape is an array of arrays."""
    cell = column[index]
    return cell[np.newaxis] if isinstance(cell, np.ndarray) else column[index : index + 1]


def _column(name: str, arrays: list[Array]) -> Array:
    for array in arrays:
        if not isinstance(array, np.ndarray) or array.shape[:1] != (1,):
            raise ArgumentError(f"output {name!r} of one row is not a tensor of the shape [1, ...]")
    if len({array.shape for array in arrays}) == 1:
        return np.concatenate(arrays)
    return np.fromiter((array[0] for array in arrays), object, len(arrays))


def predict(
    dataset: "ray.data.Dataset",
    engine: Path,
    *,
    max_batch: int = 1,
    workers: int = 1,
    threads: int = 1,
    gpus: float = 0,
    **ray_options: Any,
) -> "ray.data.Dataset":
    """Returns `dataset` with an engine's outputs in place of the columns that are its inputs.

    Args:
        dataset: Has a column for each input, whose cells lack the input's first axis.
        engine: An engine file. Only this process needs to be able to read it.
        max_batch: The most rows to run at once. Over 1, the model's rows must be independent.
        workers: How many processes load the engine.
        threads, gpus: The CPUs, and the share of a GPU, of each worker.
        ray_options: Passed on to `Dataset.map_batches`.
    """
    for name, value in (("max_batch", max_batch), ("workers", workers), ("threads", threads)):
        if value < 1:
            raise ArgumentError(f"{name} is {value}, expected 1 or more")
    options = {
        "batch_size": max(max_batch, _LEAST_ROWS_A_CALL),
        "compute": ray.data.ActorPoolStrategy(size=workers),
        "num_cpus": threads,
        "num_gpus": gpus,
    }
    shared = SharedEngine(pathlib.Path(engine).read_bytes())
    return dataset.map_batches(
        Predictor,
        fn_constructor_args=(shared, max_batch),
        batch_format="numpy",
        **(options | ray_options),
    )
