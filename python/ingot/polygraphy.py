"""A runner for Polygraphy, and the flags that `polygraphy run` gains with it."""

import argparse
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

from polygraphy import util
from polygraphy.backend.base import BaseRunner
from polygraphy.common import TensorMetadata
from polygraphy.datatype import DataType
from polygraphy.logger import G_LOGGER
from polygraphy.tools.args import ModelArgs, OnnxLoadArgs
from polygraphy.tools.args.base import BaseRunnerArgs
from polygraphy.tools.script import Script, inline, make_invocable, safe

from ._arguments import Source
from ._engine import Engine, build
from ._errors import Error

__all__ = ["IngotRunner", "IngotRunnerArgs", "argument_groups"]


class IngotRunner(BaseRunner):
    """Runs an engine, or a model that it builds with `ingot.build` when it is activated."""

    def __init__(
        self,
        model: Engine | Source | Callable[[], Engine | Source],
        name: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(name=name, prefix="ingot-runner")
        self._model = model
        self._options = options

    def activate_impl(self) -> None:
        try:
            model, _ = util.invoke_if_callable(self._model)
            self.engine = model if isinstance(model, Engine) else build(model, **self._options)
        except Error as error:
            G_LOGGER.critical(f"{self.name} | {error}")

    def get_input_metadata_impl(self) -> TensorMetadata:
        metadata = TensorMetadata()
        for port in self.engine.inputs:
            dtype = DataType.from_dtype(port.type, "onnxruntime")
            metadata.add(port.name, dtype, port.shape)
        return metadata

    def infer_impl(self, feed_dict: Mapping[str, Any]) -> OrderedDict[str, Any]:
        inputs = {name: util.array.to_numpy(value) for name, value in feed_dict.items()}
        start = time.perf_counter()
        try:
            outputs = self.engine.run(inputs)
        except Error as error:
            G_LOGGER.critical(f"{self.name} | {error}")
        self.inference_time = time.perf_counter() - start
        if any(map(util.array.is_torch, feed_dict.values())):
            outputs = [util.array.to_torch(output) for output in outputs]
        return OrderedDict(zip((port.name for port in self.engine.outputs), outputs, strict=True))

    def deactivate_impl(self) -> None:
        del self.engine


# Polygraphy has a flag of the same name for each of these, which counts too.
_PRECISIONS = ("fp16", "bf16", "int8")
# Keywords of `ingot.build`, each with its flag's type, placeholder and help.
_VALUES: dict[str, tuple[type, str, str]] = {
    "device": (str, "DEVICE", "cpu, a GPU's number, or fastest"),
    "threads": (int, "N", "The most CPU threads that one run uses"),
    "optimization_level": (int, "N", "0 times no tactics, and 1 to 5 time more and more"),
    "max_error": (float, "ERROR", "The error budget of narrower types; inf turns it off"),
    "calibration_data": (str, "FOLDER", "Samples to calibrate and measure on"),
    "calibration_cache": (str, "FILE", "INT8 ranges: read if it exists, and else written"),
    "engine_cache": (str, "FOLDER", "Where to keep engines for later runs"),
}
_LOADING = ("device", "threads")


class IngotRunnerArgs(BaseRunnerArgs):
    """
    ingot Inference: running inference with ingot.

    Depends on:

        - ModelArgs
        - OnnxLoadArgs
    """

    def get_name_opt_impl(self) -> tuple[str, str]:
        return "ingot", "ingot"

    def add_parser_args_impl(self) -> None:
        switches = {name: f"Let layers use {name} where it is faster" for name in _PRECISIONS}
        switches["no-tf32"] = "Keep a GPU's float32 products in float32"
        switches["reference"] = "Run the model as written, on the plain reference kernels"
        for name, text in switches.items():
            self.group.add_argument(f"--ingot-{name}", action="store_true", help=text)
        for name, (kind, placeholder, text) in _VALUES.items():
            flag = "--ingot-" + name.replace("_", "-")
            self.group.add_argument(flag, type=kind, metavar=placeholder, help=text)

    def parse_impl(self, args: argparse.Namespace) -> None:
        """
        Parses command-line arguments and populates the following attributes:

        Attributes:
            options (Dict[str, Any]): Those keywords of `ingot.build` that were given.
        """
        given = vars(args)
        values = {name: given[f"ingot_{name}"] for name in _VALUES}
        self.options = {name: value for name, value in values.items() if value is not None}
        for name in _PRECISIONS:
            if given[f"ingot_{name}"] or given.get(name):
                self.options[name] = True
        if args.ingot_no_tf32:
            self.options["tf32"] = False
        if args.ingot_reference:
            self.options["reference"] = True

    def add_to_script_impl(self, script: Script) -> None:
        script.add_import(imports=["IngotRunner"], frm="ingot.polygraphy")
        model, loader = self.arg_groups[ModelArgs], self.arg_groups[OnnxLoadArgs]
        if model.model_type == "engine":
            script.add_runner(make_invocable("IngotRunner", self._add_engine(script, model.path)))
            return
        source = model.path
        if loader.must_use_onnx_loader():
            source = loader.add_to_script(script, serialize_model=True)
        options = dict(self.options)
        if "max_error" in options:  # Infinity has no literal.
            options["max_error"] = inline(safe("float({})", str(options["max_error"])))
        script.add_runner(make_invocable("IngotRunner", source, **options))

    def _add_engine(self, script: Script, path: str) -> Any:
        if unusable := [name for name in self.options if name not in _LOADING]:
            G_LOGGER.critical(f"An engine is already built, so it takes no {', '.join(unusable)}")
        script.add_import(imports=["partial"], frm="functools")
        script.add_import(imports=["Engine"], frm="ingot")
        load = make_invocable("partial", inline(safe("Engine.load")), path, **self.options)
        return script.add_loader(load, "load_ingot_engine")


def argument_groups() -> list[BaseRunnerArgs]:
    """The entry point that `polygraphy run` calls."""
    return [IngotRunnerArgs()]
