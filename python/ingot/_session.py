"""ONNX Runtime's InferenceSession, on an ingot engine."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from . import _native, _options
from ._arguments import Source, encode_source, expect, wrong
from ._binding import IOBinding
from ._engine import Engine, Port, build
from ._errors import ArgumentError
from ._options import Provider, ProviderOptions, SessionOptions
from ._run_options import RunOptions, own_options
from ._values import OrtValue

_ENGINE_HEAD_BYTES = 8


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Opens an ONNX model or an engine. Threads may share it, and it pickles with its engine.

    Other packages read `_model_path`, `_model_bytes`, `_providers` and `_provider_options`, so
    those are as ONNX Runtime has them.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[ProviderOptions] | None = None,
        **kwargs: Any,
    ) -> None:
        del kwargs  # They tune ONNX Runtime itself.
        source, is_path = encode_source("the model", path_or_bytes)
        self._model_path = os.fsdecode(source) if is_path else None
        self._model_bytes = None if is_path else source
        self._sess_options = sess_options or SessionOptions()
        if not hasattr(self._sess_options, "graph_optimization_level"):
            raise wrong("sess_options", sess_options, "SessionOptions")
        self._open(_options.pair_providers(providers, provider_options))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sess_options": _options.own_options(self._sess_options)}

    def _open(self, providers: _options.Providers) -> None:
        provider = _options.choose_provider(providers)
        device = _options.device_of(provider, providers)
        threads = self._sess_options.intra_op_num_threads
        source = self._model_bytes or b"" if self._model_path is None else self._model_path
        if _is_engine(source):
            self._engine = Engine.load(source, device=device, threads=threads)
        else:
            arguments = _options.build_arguments(self._sess_options, provider, providers)
            self._engine = build(source, device=device, threads=threads, **arguments)
        self._asked_providers, self._chosen_provider = providers, provider
        self._output_index = {port.name: i for i, port in enumerate(self._engine.outputs)}

    @property
    def _providers(self) -> list[str]:
        if self._engine.device == "cpu":
            return [_options.CPU]
        return [self._chosen_provider or _options.CUDA, _options.CPU]

    @property
    def _provider_options(self) -> dict[str, dict[str, str]]:
        given = {name: dict(self._asked_providers.get(name, {})) for name in self._providers}
        if self._engine.device != "cpu":
            given[self._providers[0]]["device_id"] = self._engine.device.removeprefix("cuda:")
        return {name: {key: str(value) for key, value in given[name].items()} for name in given}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all of them if there are no names."""
        if not output_names and run_options is None:
            return self._engine._native.run(input_feed)
        if not output_names:
            return self._engine.run(input_feed, run_options)
        try:
            indices = [self._output_index[name] for name in output_names]
        except (KeyError, TypeError) as name:
            if not isinstance(output_names, (list, tuple)) or isinstance(name, TypeError):
                raise wrong("output_names", output_names, "a list of names, or None") from None
            known = list(self._output_index)
            raise ArgumentError(f"there is no output {name}; the outputs are {known}") from None
        outputs = self._engine.run(input_feed, run_options)
        return [outputs[index] for index in indices]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`. The outputs are on the host."""
        for name, value in input_dict_ort_values.items():
            expect(f"input {name!r}", value, OrtValue, "an OrtValue")
        feeds = {name: value._value for name, value in input_dict_ort_values.items()}
        return [OrtValue(output) for output in self.run(output_names, feeds, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """The outputs are complete when it returns."""
        iobinding._run(self._engine, own_options(run_options))

    def get_engine(self) -> Engine:
        """ingot's own: the engine that does the work."""
        return self._engine

    def get_inputs(self) -> list[Port]:
        return _with_shapes(self._engine.inputs)

    def get_outputs(self) -> list[Port]:
        return _with_shapes(self._engine.outputs)

    def get_overridable_initializers(self) -> list[Port]:
        """There are none: an initializer is a weight, even if it is listed as an input."""
        return []

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[ProviderOptions] | None = None,
    ) -> None:
        """Opens the model again. If that fails, the session is as it was."""
        self._open(_options.pair_providers(providers, provider_options))

    def disable_fallback(self) -> None:
        """A session never changes its provider after a failure."""

    def enable_fallback(self) -> None:
        """As `disable_fallback`, this changes nothing."""

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_modelmeta(self) -> ModelMetadata:
        def text(key: str) -> str:
            return self._engine._native.property(key) or ""

        return ModelMetadata(
            producer_name=text("producer_name"),
            graph_name=text("graph_name"),
            domain=text("domain"),
            description=text("description"),
            graph_description=text("graph_description"),
            version=int(text("version") or 0),
            custom_metadata_map=dict(self._engine.metadata),
        )


def _is_engine(source: str | bytes) -> bool:
    if isinstance(source, bytes):
        return _native.is_engine(source)
    try:
        with open(source, "rb") as file:
            return _native.is_engine(file.read(_ENGINE_HEAD_BYTES))
    except OSError:
        return False  # The library reports it.


def _with_shapes(ports: list[Port]) -> list[Port]:
    """ONNX Runtime gives an unknown rank as an empty shape."""
    return [replace(port, shape=list(port.shape or ())) for port in ports]
