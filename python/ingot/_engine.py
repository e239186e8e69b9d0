"""Building, loading and running engines."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _arguments, _bridge, _native, _precision, _profiles
from ._arguments import Device, Path, Source, encode_device, encode_path, encode_source
from ._errors import ArgumentError
from ._progress import Progress, reporter
from ._run_options import RunOptions, own_options

_TIMING_POLICIES = ("reuse", "ignore", "require")  # by ig_timing_policy


@dataclass(frozen=True)
class Port:
    """An input or output of an engine."""

    name: str
    element_type: int
    """The number of the type in onnx.TensorProto."""
    shape: list[int | str | None] | None
    """A dynamic dimension is its name, or None. The shape is None if the rank is unknown."""
    is_sequence: bool
    is_optional: bool
    scale: float = 0.0
    """What 1 stands for, if it is float32 in the model and is bound as int8."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return _bridge.dtype(self.element_type)

    @property
    def type(self) -> str:
        """The type as ONNX writes it, such as "seq(tensor(float))"."""
        text = f"tensor({_bridge.ELEMENT_TYPES[self.element_type][0]})"
        text = f"seq({text})" if self.is_sequence else text
        return f"optional({text})" if self.is_optional else text


@dataclass(frozen=True)
class Layer:
    """One step of an engine's plan: an ONNX node, or several of them fused."""

    name: str
    type: str
    tactic: str
    origins: list[str]
    """The names of the ONNX nodes behind the layer."""
    device: str
    """Either "cuda" or "cpu". A GPU's engine leaves to the latter what it has no kernel for."""
    precision: str
    """The type that it works in, such as "float16" or "int8"."""
    has_shared_scale: bool = False
    """Whether each run takes one 8-bit scale from its whole input, so rows affect each other."""


class Engine:
    """A model compiled for this machine, from `build` or `Engine.load`. Threads may share it.

    It pickles as its engine file, which is loaded for the machine that unpickles it.
    """

    def __init__(self, native: _native.Engine, device: Device = None, threads: int = 0) -> None:
        if not isinstance(native, _native.Engine):
            raise ArgumentError("an Engine comes from ingot.build(model) or Engine.load(file)")
        self._native = native
        self._requested = {"device": device, "threads": threads}

    def __getstate__(self) -> dict[str, Any]:
        # What the properties have cached may not hold on another machine.
        kept = {key: value for key, value in vars(self).items() if key not in vars(Engine)}
        return kept | {"_native": self.to_bytes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._native = Engine.load(state["_native"], **state["_requested"])._native

    @classmethod
    def load(
        cls,
        engine: Path | bytes | bytearray | memoryview,
        *,
        device: Device = None,
        threads: int = 0,
        strict: bool = False,
    ) -> "Engine":
        """Opens an engine file, or its contents.

        An engine with no plan for this machine is rebuilt, with a warning; with `strict`, that
        is an error instead.
        """
        source, is_path = encode_source("the engine", engine)
        native = _native.open(
            source,
            is_path,
            is_engine=True,
            device=encode_device(device),
            threads=_arguments.count("threads", threads),
            strict=strict,
        )
        return cls(native, device, threads)

    def save(self, path: Path, *, stripped: bool = False) -> None:
        """Writes an engine file, which replaces `path` whole or not at all.

        A stripped file lacks the weights of 1 KiB or more, and only `refit` opens it.
        """
        self._native.save(encode_path("path", path), stripped)

    def to_bytes(self) -> bytes:
        """What `save` writes."""
        return self._native.to_bytes()

    def run(self, inputs: Mapping[str, Any], options: RunOptions | None = None) -> list[Any]:
        """Returns the outputs in order, as new arrays.

        A sequence is a list of arrays, and an absent optional value is None. An input may lie on
        the engine's GPU, as any object with `__dlpack__`. Another thread can stop the run by
        setting `options.terminate`.
        """
        if options is None:
            return self._native.run(inputs)
        return self._native.run_into(inputs, [None] * len(self.outputs), 0, own_options(options))

    def run_on_device(
        self,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any] | None = None,
        *,
        stream: int = 0,
    ) -> list[Any]:
        """Like `run`, but the outputs stay on the GPU, as new DeviceArrays.

        Args:
            outputs: Arrays on the GPU to write outputs into, by name. That saves allocating them.
            stream: The cudaStream_t whose work the run must wait for; 0 is the default stream.
        """
        if stream < 0:  # DLPack's -1 is no stream, and the driver would take it for an address.
            raise ArgumentError(f"stream is {stream}, expected a cudaStream_t or 0")
        given = {name: array for name, array in (outputs or {}).items() if array is not None}
        names = [port.name for port in self.outputs]
        for name, array in given.items():
            if name not in names:
                raise ArgumentError(f"there is no output {name!r}; the outputs are {names}")
            if not _bridge.is_on_gpu(array):
                raise ArgumentError(f"the array for output {name!r} is not on a GPU")
        return self._native.run_into(inputs, [given.get(name, True) for name in names], stream)

    @property
    def device(self) -> str:
        """Where it runs: "cpu", or a GPU such as "cuda:0"."""
        index = self._native.property("device_index")
        return "cpu" if index is None else f"cuda:{index}"

    @property
    def threads(self) -> int:
        """The most that one run uses."""
        return int(self._native.property("threads") or 1)

    @cached_property
    def inputs(self) -> list[Port]:
        return [Port(*fields) for fields in self._native.inputs()]

    @cached_property
    def outputs(self) -> list[Port]:
        return [Port(*fields) for fields in self._native.outputs()]

    @cached_property
    def weights(self) -> list[Port]:
        """What `refit` can replace."""
        return [Port(*fields) for fields in self._native.weights()]

    @cached_property
    def layers(self) -> list[Layer]:
        """The plan, in the order of execution."""
        return [Layer(*fields) for fields in self._native.layers()]

    @cached_property
    def profiles(self) -> list[_profiles.Profile]:
        """For each profile, the (min, opt, max) shapes of the inputs that were given any."""
        return _profiles.describe(self._native, [port.name for port in self.inputs])

    @cached_property
    def errors(self) -> dict[str, float]:
        """Each output's relative error against float32, if the build measured it."""
        measured = zip(self.outputs, self._native.errors(), strict=True)
        return {port.name: error for port, error in measured if error >= 0}

    @cached_property
    def metadata(self) -> dict[str, str]:
        """The model's metadata_props."""
        return dict(self._native.metadata())


def build(
    model: Source,
    *,
    device: Device = None,
    threads: int = 0,
    optimization_level: int = 3,
    engine_cache: Path | None = None,
    timing_cache: Path | None = None,
    timing_policy: Literal["reuse", "ignore", "require"] = "reuse",
    reference: bool = False,
    fp16: bool = False,
    bf16: bool = False,
    int8: bool = False,
    tf32: bool = True,
    max_error: float | None = None,
    calibration_data: _precision.Samples | None = None,
    calibration_cache: Path | None = None,
    calibration_method: _precision.Method = "best",
    calibration_percentile: float | None = None,
    layer_precisions: Mapping[str, _precision.Type] | None = None,
    layer_output_types: Mapping[str, _precision.Type] | None = None,
    strict_types: bool = False,
    input_types: _precision.Type | Sequence[_precision.Type | None] | None = None,
    output_types: _precision.Type | Sequence[_precision.Type | None] | None = None,
    marked_tensors: Sequence[str] = (),
    mark_unfused_tensors: bool = False,
    targets: Sequence[str] = (),
    min_shapes: _profiles.Given = None,
    opt_shapes: _profiles.Given = None,
    max_shapes: _profiles.Given = None,
    workspace: int | None = None,
    progress: Progress | bool = True,
) -> Engine:
    """Compiles an ONNX model: a path, a file's contents or an onnx.ModelProto.

    Args:
        device: "cpu", a GPU's number, or "fastest". The default is the first GPU, else the CPU.
        threads: The most that one run uses; 0 means all, or OMP_NUM_THREADS if that is fewer.
        optimization_level: 0 picks tactics by a cost model; 1 to 5 time more and more of them.
        engine_cache: A folder of engines to reuse, and to add this one to. Processes may share it.
        timing_cache: A file of timings to reuse, and to add new ones to. Builds may share it.
        timing_policy: "ignore" times every layer, and "require" fails rather than time any.
        reference: Runs the model as written, on the plain reference kernels.
        fp16, bf16, int8: Let layers use that type where it is faster.
        tf32: Lets a GPU round the operands of float32 products to 10 bits.
        max_error: Bounds each output's relative L2 error against float32. The default is 0.1 with
            INT8, and else 0.01; math.inf turns the budget off.
        calibration_data: Samples to calibrate and measure on, which are read once: dicts of
            inputs, or arrays for a model with one input. Or a folder, as for --calibData.
        calibration_cache: A file in TensorRT's format: read if it exists, and else written.
        calibration_method: "best" tries the others, and keeps that with the least error.
        calibration_percentile: Where the percentile method clips; the default is 99.99.
        layer_precisions, layer_output_types: Types for ONNX nodes, whose names may hold one `*`.
        strict_types: Fails, rather than warns, if such a type cannot be given.
        input_types, output_types: The type to bind all as, or each; None keeps the model's.
        marked_tensors: ONNX tensors to add to the outputs.
        mark_unfused_tensors: Adds all those that outlast fusion, which stays as it is.
        targets: GPUs such as "sm_87" to add plans for, which need not be here.
        min_shapes, opt_shapes, max_shapes: Input shapes that steer tuning. Others still run.
            A list of such dicts has one for each profile.
        workspace: The most bytes of scratch memory that a layer's tactic may use.
        progress: Called with (phase, done, total). An exception from it ends the build. True
            draws a bar for a long build, if the standard error is a terminal.
    """
    if timing_policy not in _TIMING_POLICIES:
        raise ArgumentError(
            f"timing_policy is {timing_policy!r}, expected one of {_TIMING_POLICIES}"
        )
    if workspace is not None and _arguments.count("workspace", workspace, bits=63) < 0:
        raise ArgumentError(f"workspace is {workspace}, expected 0 or more bytes")
    source, is_path = encode_source("the model", model)
    precision = _precision.Settings(
        bf16,
        int8,
        _arguments.positive("max_error", max_error),
        _precision.samples(calibration_data),
        encode_path("calibration_cache", calibration_cache or ""),
        _precision.method(calibration_method, calibration_percentile),
        _arguments.positive("calibration_percentile", calibration_percentile),
        _precision.demands("layer_precisions", layer_precisions, of_output=False)
        + _precision.demands("layer_output_types", layer_output_types, of_output=True),
        strict_types,
        _precision.bindings("input_types", input_types),
        _precision.bindings("output_types", output_types),
        _arguments.names("marked_tensors", marked_tensors),
        mark_unfused_tensors,
    )
    with reporter(progress) as report:
        native = _native.open(
            source,
            is_path,
            is_engine=False,
            device=encode_device(device),
            threads=_arguments.count("threads", threads),
            level=_arguments.count("optimization_level", optimization_level),
            timing_cache=encode_path("timing_cache", timing_cache or ""),
            timing_policy=_TIMING_POLICIES.index(timing_policy),
            reference=reference,
            fp16=fp16,
            tf32=tf32,
            targets=_arguments.names("targets", targets),
            precision=precision,
            profiles=_profiles.encode(min_shapes, opt_shapes, max_shapes),
            workspace=-1 if workspace is None else workspace,
            progress=report,
            engine_cache=encode_path("engine_cache", engine_cache or ""),
        )
    return Engine(native, device, threads)


def refit(
    engine: Engine | Path,
    weights: Mapping[str, ArrayLike] | Path,
    *,
    device: Device = None,
    threads: int = 0,
) -> Engine:
    """Returns a new engine with other weights and the same tactics. Nothing is timed.

    Args:
        engine: An engine, which is left as it is, or an engine file, which may be stripped.
        weights: Arrays by their ONNX names, in their ONNX type and shape; or an ONNX file.
        device, threads: By default those of an Engine, and for a file as in loading it.
    """
    source = engine._native if isinstance(engine, Engine) else encode_path("the engine", engine)
    if isinstance(weights, Mapping):
        arrays = {name: np.asarray(value) for name, value in weights.items()}
        given: Any = [(name, _bridge.element_type(x.dtype), x) for name, x in arrays.items()]
    else:
        given = encode_path("weights", weights)
    native = _native.refit(
        source, given, encode_device(device), _arguments.count("threads", threads)
    )
    return Engine(native, device, threads)


def load_plugin(path: Path) -> None:
    """Makes the operators of a plugin, a shared library, known to this process."""
    encoded = encode_path("path", path)
    # The loader looks for a bare name everywhere but here, and pathlib drops a leading "./".
    _native.load_plugin(os.path.abspath(encoded) if os.path.isfile(encoded) else encoded)
