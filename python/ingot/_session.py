"""ONNX Runtime's InferenceSession, on an ingot engine."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from . import _native
from ._bridge import logger
from ._engine import Engine, Path, Port, Source, encode_path, encode_source
from ._errors import ArgumentError

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
_TENSORRT = "TensorrtExecutionProvider"
_ENGINE_HEAD_BYTES = 8

Provider = str | tuple[str, Mapping[str, Any]]


class GraphOptimizationLevel(enum.IntEnum):
    """ORT_DISABLE_ALL runs the reference kernels. The other levels all optimise fully."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


@dataclass
class SessionOptions:
    """The first three take effect. Any other of ONNX Runtime's attributes may be set."""

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    timing_cache: Path | None = None
    """ingot's own: a file that `build` has filled, whose tactics the session then uses."""
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    log_severity_level: int = -1


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def get_available_providers() -> list[str]:
    return [_TENSORRT, _CUDA, _CPU] if _native.gpu_count() else [_CPU]


def get_device() -> str:
    return "GPU" if _native.gpu_count() else "CPU"


def _choose_provider(
    providers: Sequence[Provider], all_options: Sequence[Mapping[str, Any]]
) -> tuple[str | None, Mapping[str, Any]]:
    """Returns the first that is available, with its options; None if none was asked for."""
    for index, provider in enumerate(providers):
        given = all_options[index] if index < len(all_options) else {}
        name, options = (provider, given) if isinstance(provider, str) else provider
        if name == _CPU or name in get_available_providers():
            return name, options
        logger.warning("provider %r is not available", name)
    return (_CPU if providers else None), {}


def _is_on(setting: object) -> bool:
    return str(setting).lower() in ("1", "true")


class InferenceSession:
    """Opens an ONNX model, at optimization level 0, or an engine. Threads may share it."""

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        del kwargs  # They tune ONNX Runtime itself.
        self._provider, tuning = _choose_provider(providers or (), provider_options or ())
        device = "cpu" if self._provider == _CPU else str(tuning.get("device_id", 0))
        self._options = options = sess_options or SessionOptions()
        source, is_path = encode_source(path_or_bytes)
        self._native = _native.open(
            source,
            is_path,
            is_engine=_native.is_engine(_head_of(source) if is_path else source),
            device=device if self._provider else None,
            threads=options.intra_op_num_threads,
            level=0,
            timing_cache=encode_path(getattr(options, "timing_cache", None) or ""),
            reference=int(options.graph_optimization_level) == 0,
            fp16=_is_on(tuning.get("trt_fp16_enable", False)),
            tf32=_is_on(tuning.get("use_tf32", True)),
        )
        self._engine = Engine(self._native)
        self._output_index = {port.name: i for i, port in enumerate(self._engine.outputs)}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,  # noqa: ARG002 - ONNX Runtime's signature
    ) -> list[Any]:
        """Returns the named outputs, or all of them if there are no names."""
        if not output_names:
            return self._native.run(input_feed)
        try:
            indices = [self._output_index[name] for name in output_names]
        except KeyError as name:
            known = list(self._output_index)
            raise ArgumentError(f"there is no output {name}; the outputs are {known}") from None
        outputs = self._native.run(input_feed)
        return [outputs[index] for index in indices]

    def get_inputs(self) -> list[Port]:
        return _with_shapes(self._engine.inputs)

    def get_outputs(self) -> list[Port]:
        return _with_shapes(self._engine.outputs)

    def get_providers(self) -> list[str]:
        return [_CPU] if self._engine.device == "cpu" else [self._provider or _CUDA, _CPU]

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_modelmeta(self) -> ModelMetadata:
        def text(key: str) -> str:
            return self._native.property(key) or ""

        return ModelMetadata(
            producer_name=text("producer_name"),
            graph_name=text("graph_name"),
            domain=text("domain"),
            description=text("description"),
            graph_description=text("graph_description"),
            version=int(text("version") or 0),
            custom_metadata_map=dict(self._engine.metadata),
        )


def _head_of(path: bytes) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(_ENGINE_HEAD_BYTES)
    except OSError:
        return b""  # The library reports it.


def _with_shapes(ports: list[Port]) -> list[Port]:
    """ONNX Runtime gives an unknown rank as an empty shape."""
    return [replace(port, shape=list(port.shape or ())) for port in ports]
