"""Joins requests along the first axis, so long as each gets the answer that it would get alone."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np

from ._bridge import Array, logger
from ._engine import Engine
from ._errors import ArgumentError, Error

Feeds = Mapping[str, Array]
Outputs = dict[str, Array]

# Shapes do not show whether a model mixes its rows, as a softmax along the first axis does. So
# the first joined runs are repeated request by request, and after those one in so many.
FIRST_CHECKS = 8
CHECK_PERIOD = 64
# A kernel may sum in another order for another number of rows. This is the rounding allowed for
# that, relative to an output's largest value. Other types must match exactly.
_ROUNDING = {"float64": 1e-12, "float32": 2e-5, "float16": 2e-3, "bfloat16": 2e-2}
# These take a width or a set from the whole of a tensor. As with a shared scale, the effect on an
# answer can be too rare for a check to meet.
_MIXING_LAYERS = ("StringSplit", "Unique")


class Batcher:
    """Runs requests on an engine, up to `max_batch` rows at once. For one thread at a time."""

    def __init__(self, engine: Engine, max_batch: int) -> None:
        if max_batch < 1:
            raise ArgumentError(f"the largest batch is {max_batch}, expected 1 or more")
        if max_batch > 1:
            _require_batch_axis(engine)
        self.engine = engine
        self.max_batch = max_batch
        self._trusted_runs = 0

    def run(self, requests: Sequence[Feeds]) -> list[Outputs | Error]:
        """Returns the outputs of each request, or the error that it alone is the cause of."""
        results: dict[int, Outputs | Error] = {}
        for group in _groups(requests, self.max_batch):
            answers = self._run_group([requests[index] for index in group])
            results.update(zip(group, answers, strict=True))
        return [results[index] for index in range(len(requests))]

    def _run_group(self, group: list[Feeds]) -> Sequence[Outputs | Error]:
        if len(group) == 1 or self.max_batch == 1:
            return [self._run_one(feeds) for feeds in group]
        inputs = {name: np.concatenate([feeds[name] for feeds in group]) for name in group[0]}
        outputs = self._run_one(inputs)
        if isinstance(outputs, Error):
            return [self._run_one(feeds) for feeds in group]
        joined = _split(outputs, [_rows(feeds) for feeds in group])
        is_due = self._trusted_runs < FIRST_CHECKS or self._trusted_runs % CHECK_PERIOD == 0
        if joined and not is_due:
            self._trusted_runs += 1
            return joined
        alone = [self._run_one(feeds) for feeds in group]
        if not joined or not all(map(_agree, joined, alone)):
            logger.warning("batching is now off: joining requests changes this model's answers")
            self.max_batch = 1
        elif not _are_copies(group):  # which would agree even if rows were mixed
            self._trusted_runs += 1
        return alone

    def _run_one(self, feeds: Feeds) -> Outputs | Error:
        try:
            outputs = self.engine.run(feeds)
        except Error as error:
            return error
        return {port.name: array for port, array in zip(self.engine.outputs, outputs, strict=True)}


def _require_batch_axis(engine: Engine) -> None:
    for layer in engine.layers:
        if layer.has_shared_scale or layer.type in _MIXING_LAYERS:
            raise ArgumentError(f"cannot batch: {layer.type} makes each row depend on the others")
    names = {port.shape[0] for port in engine.inputs if port.shape}
    for port in [*engine.inputs, *engine.outputs]:
        if port.is_sequence or port.is_optional:
            raise ArgumentError(f"cannot batch: {port.name!r} is a {port.type}, expected a tensor")
        if port.shape is None:
            continue
        is_repeated = any(isinstance(dim, str) and dim in names for dim in port.shape[1:])
        if not port.shape or isinstance(port.shape[0], int) or is_repeated:
            raise ArgumentError(
                f"cannot batch: {port.name!r} has the shape {port.shape}, "
                "expected a dynamic first axis whose size no other axis has"
            )


def _rows(feeds: Feeds) -> int:
    """The size of the first axis, or 0 if the inputs do not share one."""
    sizes = {len(array) if array.ndim else 0 for array in feeds.values()}
    return sizes.pop() if len(sizes) == 1 else 0


def _groups(requests: Sequence[Feeds], max_batch: int) -> Iterator[list[int]]:
    """The indices of the requests to run together."""
    filling: dict[Hashable, tuple[list[int], int]] = {}
    for index, feeds in enumerate(requests):
        rows = _rows(feeds)
        if not 0 < rows < max_batch:
            yield [index]
            continue
        key = frozenset((name, array.dtype, array.shape[1:]) for name, array in feeds.items())
        group, total = filling.get(key, ([], 0))
        if total + rows > max_batch:
            yield group
            group, total = [], 0
        group.append(index)
        filling[key] = group, total + rows
    yield from (group for group, _ in filling.values())


def _split(outputs: Outputs, rows: list[int]) -> list[Outputs] | None:
    """Each request's part, or None if an output does not have a row for each row of input."""
    if _rows(outputs) != sum(rows):
        return None
    return [
        {name: array[end - count : end] for name, array in outputs.items()}
        for count, end in zip(rows, np.cumsum(rows), strict=True)
    ]


def _are_copies(group: list[Feeds]) -> bool:
    """Whether every row of every request is the same."""
    first = group[0]
    return all((feeds[name] == first[name][:1]).all() for feeds in group for name in first)


def _agree(joined: Outputs, alone: Outputs | Error) -> bool:
    return not isinstance(alone, Error) and all(_close(joined[name], alone[name]) for name in alone)


def _close(actual: Array, expected: Array) -> bool:
    if actual.shape != expected.shape or expected.dtype.name not in _ROUNDING:
        return np.array_equal(actual, expected)
    wide = expected.astype(np.float64)
    bound = _ROUNDING[expected.dtype.name] * np.abs(wide[np.isfinite(wide)]).max(initial=0)
    return np.allclose(actual.astype(np.float64), wide, rtol=0, atol=bound, equal_nan=True)
