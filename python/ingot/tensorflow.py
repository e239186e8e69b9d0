"""Keras models, TensorFlow functions and SavedModels on ingot, through tf2onnx.

>>> fast = ingot.tensorflow.convert(model)
>>> scores = fast(images)
"""

import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf2onnx

from ._engine import build
from ._errors import ArgumentError, FileError, UnsupportedError

__all__ = ["Function", "convert"]

_OPSET = 18
_ASSIGNMENTS = ("Assign", "ResourceScatter", "ResourceStridedSliceAssign", "ResourceApply")
_RANDOM_OPERATORS = ("Random", "TruncatedNormal", "Multinomial")


class Function:
    """What `convert` returns. It holds a copy of the weights, and threads may share it.

    Attributes:
        engine: What it runs on.
        specs: Each parameter's `tf.TensorSpec`, or nest of them, by name.
    """

    def __init__(
        self, function: Callable[..., Any], specs: Mapping[str, Any], options: Mapping[str, Any]
    ) -> None:
        """`function` takes the parameters of `specs`, in that order."""
        self.specs = dict(specs)
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        self._signature = inspect.Signature([inspect.Parameter(name, kind) for name in specs])
        model, self._result = _export(function, list(specs.values()))
        self.engine = build(model, **options)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if "training" not in self.specs and kwargs.pop("training", False):
            raise ArgumentError("training is true, and ingot only runs inference")
        try:
            given = self._signature.bind(*args, **kwargs).arguments
        except TypeError as cause:
            raise ArgumentError(f"{cause}; the parameters are {list(self.specs)}") from None
        arrays = [
            array
            for name, spec in self.specs.items()
            for array in _flatten(spec, given[name], name)
        ]
        names = (port.name for port in self.engine.inputs)
        outputs = iter(self.engine.run(dict(zip(names, arrays, strict=True))))
        return tf.nest.map_structure(
            lambda leaf: None if leaf is None else tf.convert_to_tensor(next(outputs)), self._result
        )


def convert(
    model: Any,
    input_signature: Sequence[Any] | None = None,
    *,
    signature: str = "serving_default",
    **options: Any,
) -> Function:
    """Returns a callable that takes and gives what `model` does, for inference.

    Args:
        model: A Keras model, a `tf.function`, or the folder of a SavedModel.
        input_signature: A `tf.TensorSpec`, or a nest of them, for each argument. It is needed if
            the model does not declare its inputs, as a subclass of `keras.Model` does not.
        signature: Which of a SavedModel's signatures to convert.
        options: For `ingot.build`.
    """
    if isinstance(model, (str, os.PathLike)):
        if input_signature is not None:
            raise ArgumentError("input_signature does not apply: a SavedModel has its own")
        return _convert_saved_model(os.fspath(model), signature, options)
    if isinstance(model, keras.Model):
        function = functools.partial(model, training=False)
        declared, parameters = _keras_signature(model), inspect.signature(model.call).parameters
    elif isinstance(model, tf.types.experimental.PolymorphicFunction):
        function = model
        declared, parameters = model.input_signature, inspect.signature(model).parameters
    else:
        raise ArgumentError(
            f"the model is a {type(model).__name__}, "
            "expected a Keras model, a tf.function or a SavedModel's folder"
        )
    specs = declared if input_signature is None else input_signature
    if not isinstance(specs, (list, tuple)) or not all(
        isinstance(spec, tf.TensorSpec) for spec in tf.nest.flatten(specs)
    ):
        raise ArgumentError(f"input_signature is {specs!r}, expected a list of tf.TensorSpec")
    if len(specs) > len(parameters):
        raise ArgumentError(f"input_signature has {len(specs)} items, for {list(parameters)}")
    return Function(function, dict(zip(parameters, specs, strict=False)), options)


def _keras_signature(model: keras.Model) -> list[Any] | None:
    if not getattr(model, "inputs", None):
        return None
    if any(getattr(layer, "stateful", False) for layer in model.layers):
        raise UnsupportedError("the model changes a variable, in a stateful layer")
    if isinstance(model, keras.Sequential):
        # If its first call built it, it declares that call's batch size, yet takes any.
        return [tf.TensorSpec((None, *x.shape[1:]), x.dtype) for x in model.inputs]
    return [tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype, x.name), model.input)]


def _convert_saved_model(folder: str, signature: str, options: Mapping[str, Any]) -> Function:
    if not tf.saved_model.contains_saved_model(folder):
        raise FileError(f"{folder!r} is not a folder with a saved_model.pb")
    loaded = tf.saved_model.load(folder)
    if signature not in loaded.signatures:
        known = list(loaded.signatures)
        raise ArgumentError(f"there is no signature {signature!r}; the signatures are {known}")
    function = loaded.signatures[signature]
    specs = dict(sorted(function.structured_input_signature[1].items()))
    return Function(lambda *args: function(**dict(zip(specs, args, strict=True))), specs, options)


def _export(function: Callable[..., Any], specs: list[Any]) -> tuple[Any, Any]:
    """Returns an ONNX model from flat inputs to flat outputs, and a nest like the result."""
    results = []

    def flattened(*tensors: tf.Tensor) -> list[tf.Tensor]:
        result = function(*tf.nest.pack_sequence_as(specs, tensors))
        results.append(tf.nest.map_structure(lambda leaf: None if leaf is None else True, result))
        return [tf.identity(leaf) for leaf in tf.nest.flatten(result) if leaf is not None]

    flat_specs = [
        tf.TensorSpec(spec.shape, spec.dtype, f"input_{index}")
        for index, spec in enumerate(tf.nest.flatten(specs))
    ]
    traced = tf.function(flattened, input_signature=flat_specs)
    _check_is_pure(traced.get_concrete_function().graph.as_graph_def())
    try:
        model, _ = tf2onnx.convert.from_function(traced, flat_specs, opset=_OPSET)
    except Exception as cause:
        raise UnsupportedError(f"tf2onnx cannot convert the model: {cause}") from cause
    return model, results[-1]


def _check_is_pure(graph: Any) -> None:
    """tf2onnx would drop assignments, and an engine would not follow TensorFlow's random seed."""
    for nodes in (graph.node, *(function.node_def for function in graph.library.function)):
        for node in nodes:
            if node.op.startswith(_ASSIGNMENTS):
                raise UnsupportedError(f"the model changes a variable, in {node.name!r}")
            if node.op.startswith(_RANDOM_OPERATORS):
                raise UnsupportedError(f"the model draws random numbers, in {node.name!r}")


def _flatten(spec: Any, value: Any, where: str) -> list[Any]:
    """Lists the arrays of `value` in the order of `tf.nest.flatten(spec)`."""
    if isinstance(spec, tf.TensorSpec):
        return [_array(spec, value, where)]
    if isinstance(spec, Mapping):
        if not isinstance(value, Mapping) or set(value) != set(spec):
            raise ArgumentError(f"{where} is {_describe(value)}, expected {_describe(spec)}")
        keys = sorted(spec)
    else:
        value = _as_list(spec, value)
        if not isinstance(value, (list, tuple)) or len(value) != len(spec):
            raise ArgumentError(f"{where} is {_describe(value)}, expected {_describe(spec)}")
        keys = list(range(len(spec)))
    return [array for key in keys for array in _flatten(spec[key], value[key], f"{where}[{key!r}]")]


def _as_list(specs: Sequence[Any], value: Any) -> Any:
    """Like Keras, takes a list's items by their names, and a lone item bare."""
    names = [getattr(spec, "name", None) for spec in specs]
    if isinstance(value, Mapping) and set(value) == set(names):
        return [value[name] for name in names]
    return [value] if len(specs) == 1 and not tf.nest.is_nested(value) else value


def _describe(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"a dict of {list(value)}"
    is_list = isinstance(value, (list, tuple))
    return f"a list of {len(value)}" if is_list else f"a {type(value).__name__}"


def _array(spec: tf.TensorSpec, value: Any, where: str) -> Any:
    array = np.asarray(value)
    if not spec.shape.is_compatible_with(array.shape):
        raise ArgumentError(f"{where} has the shape {array.shape}, expected {spec.shape}")
    wanted = np.dtype(spec.dtype.as_numpy_dtype)
    if not np.can_cast(array.dtype, wanted, "same_kind"):
        raise ArgumentError(f"{where} is {array.dtype}, expected {wanted}")
    return array.astype(wanted, copy=False)  # Keras casts too: NumPy's default is float64.
