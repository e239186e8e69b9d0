from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

_Port: TypeAlias = tuple[str, int, list[int | str | None] | None, bool, bool]

version: str

@final
class Engine:
    def run(self, feeds: Mapping[str, Any], /) -> list[Any]: ...
    def run_on_device(
        self, feeds: Mapping[str, Any], destinations: list[Any], stream: int, /
    ) -> list[Any]: ...
    def save(self, path: bytes, /) -> None: ...
    def inputs(self) -> list[_Port]: ...
    def outputs(self) -> list[_Port]: ...
    def layers(self) -> list[tuple[str, str, str, list[str], str]]: ...
    def metadata(self) -> list[tuple[str, str]]: ...
    def property(self, key: str, /) -> str | None: ...

def open(
    source: bytes,
    is_path: bool,
    is_engine: bool,
    *,
    device: str | None = None,
    threads: int = 0,
    level: int = 0,
    reference: bool = False,
    strict: bool = False,
    shapes: list[tuple[str, int, NDArray[np.int64]]] = ...,
    progress: Callable[[str, int, int], object] | None = None,
    fp16: bool = False,
    tf32: bool = True,
    targets: list[str] = ...,
    precision: tuple[object, ...] = ...,
    timing_cache: bytes = b"",
    timing_policy: int = 0,
) -> Engine: ...
def gpu_count() -> int: ...
def export(memory: object, element_type: int, dims: NDArray[np.int64], /) -> object: ...
def download(memory: object, array: NDArray[Any], size: int, /) -> None: ...
def is_engine(head: bytes, /) -> bool: ...
