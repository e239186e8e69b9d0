"""ONNX Runtime's options and execution providers, and the build that they stand for."""

import enum
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._arguments import Path, expect, wrong
from ._bridge import logger
from ._errors import ArgumentError

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"

ProviderOptions = Mapping[str, Any]
Provider = str | tuple[str, ProviderOptions]
Providers = dict[str, dict[str, Any]]  # with their options, in order of preference


class GraphOptimizationLevel(enum.IntEnum):
    """ORT_DISABLE_ALL runs the reference kernels. The other levels all optimise fully."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Either is accepted. Layers run one after another, each on all the threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass
class SessionOptions:
    """The first five take effect. Any other of ONNX Runtime's attributes may be set."""

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    timing_cache: Path | None = None
    """ingot's own: a file that `build` has filled, whose tactics the session then uses."""
    engine_cache: Path | None = None
    """ingot's own: a folder of engines to reuse. The default is $INGOT_ENGINE_CACHE."""
    optimization_level: int = 0
    """ingot's own: as for `build`."""
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    log_severity_level: int = -1
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise ArgumentError(f"the session has no configuration entry {key!r}")
        return self._entries[key]


def own_options(options: Any) -> SessionOptions:
    """What takes effect of ONNX Runtime's own SessionOptions, which do not pickle."""
    if isinstance(options, SessionOptions):
        return options
    level = GraphOptimizationLevel(int(options.graph_optimization_level))
    return SessionOptions(options.intra_op_num_threads, level)


def get_available_providers() -> list[str]:
    return [TENSORRT, CUDA, CPU] if _native.gpu_count() else [CPU]


def get_device() -> str:
    return "GPU" if _native.gpu_count() else "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Sets the level of the `ingot` logger: from 0, verbose, to 4, fatal."""
    if severity not in range(5):
        raise ArgumentError(f"the severity is {severity!r}, expected 0 to 4")
    logger.setLevel(("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")[severity])


def pair_providers(
    providers: Sequence[Provider] | None, all_options: Sequence[ProviderOptions] | None
) -> Providers:
    listed = [providers] if isinstance(providers, str) else list(providers or ())
    expect("provider_options", all_options or [], Sequence, "a list with a dict for each provider")
    if all_options and len(all_options) != len(listed):
        raise ArgumentError(f"{len(listed)} providers were given {len(all_options)} option dicts")
    paired: Providers = {}
    for provider, given in zip(listed, all_options or [{}] * len(listed), strict=True):
        match (provider, given) if isinstance(provider, str) else provider:
            case (str(name), Mapping() as options):
                paired.setdefault(name, dict(options))
            case other:
                raise wrong("a provider", other, "a name, or a pair of a name and a dict")
    return paired


def choose_provider(providers: Providers) -> str | None:
    """Returns the first that is available; None if none was asked for."""
    for name in providers:
        if name == CPU or name in get_available_providers():
            return name
        logger.warning("provider %r is not available", name)
    return CPU if providers else None


def device_of(provider: str | None, providers: Providers) -> str | None:
    if provider is None:
        return None
    return "cpu" if provider == CPU else str(providers[provider].get("device_id", 0))


def build_arguments(options: Any, provider: str | None, providers: Providers) -> dict[str, Any]:
    """`options` may also be ONNX Runtime's own SessionOptions, which lack ingot's attributes."""
    chosen = providers.get(provider or CPU, {})
    # These serve any device, so they count even if their provider is not available.
    tuning = providers.get(TENSORRT, {}) | chosen
    cache = getattr(options, "engine_cache", None) or os.environ.get("INGOT_ENGINE_CACHE")
    if _switch(tuning, "trt_engine_cache_enable", False):
        cache = tuning.get("trt_engine_cache_path") or cache or os.curdir
    level = tuning.get("trt_builder_optimization_level", getattr(options, "optimization_level", 0))
    if not str(level).isdecimal():
        raise ArgumentError(f"the optimization level is {level!r}, expected 0 to 5")
    return {
        "optimization_level": int(level),
        "engine_cache": cache,
        "timing_cache": getattr(options, "timing_cache", None),
        "reference": int(options.graph_optimization_level) == 0,
        "fp16": _switch(chosen, "trt_fp16_enable", False),
        "bf16": _switch(chosen, "trt_bf16_enable", False),
        "tf32": _switch(chosen, "use_tf32", True),
    }


def _switch(options: ProviderOptions, key: str, default: bool) -> bool:
    text = str(options.get(key, default)).lower()
    if text not in ("0", "1", "false", "true"):
        raise ArgumentError(f"{key} is {options[key]!r}, expected true, false, 1 or 0")
    return text in ("1", "true")
