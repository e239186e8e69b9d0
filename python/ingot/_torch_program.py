"""One trace of a PyTorch module: its engine, and the calls that it is right for."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export import _patches
from torch.export.graph_signature import OutputKind
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils import _pytree as pytree

from . import _bridge
from ._engine import Engine, Port, build
from ._errors import UnsupportedError

Axis = tuple[str, int]  # of the tensor with that name
CONSTANT_TYPES = (type(None), bool, int, float, str, torch.dtype, torch.device)
_SYMBOLIC_TYPES = {
    torch.SymInt: torch.int64,
    torch.SymFloat: torch.float64,
    torch.SymBool: torch.bool,
}
_RANDOM_OPERATORS = ("Random", "Bernoulli", "Multinomial", "Dropout")


class Call:
    """The arguments of a call, flattened. It is all one whether they came by position or name."""

    def __init__(self, positional: Mapping[str, Any], keywords: Mapping[str, Any]) -> None:
        self.positional_names = list(positional)
        self.arguments = dict(sorted(dict(**positional, **keywords).items()))
        self.leaves, self.structure = pytree.tree_flatten(self.arguments)
        self.tensors = [leaf for leaf in self.leaves if isinstance(leaf, torch.Tensor)]
        # Calls of one kind differ only in their tensors' sizes and elements.
        self.kind = ([_kind(leaf) for leaf in self.leaves], self.structure)

    def paths(self) -> dict[str, Any]:
        """Each tensor's key path, by a name such as "mask" or "features['left']"."""
        leaves, _ = pytree.tree_flatten_with_path(self.arguments)
        return {
            path[0].key + pytree.keystr(path[1:]): path
            for path, leaf in leaves
            if isinstance(leaf, torch.Tensor)
        }

    def sizes(self) -> dict[Axis, int]:
        named = zip(self.paths(), self.tensors, strict=True)
        return {(name, axis): n for name, tensor in named for axis, n in enumerate(tensor.shape)}


def _kind(leaf: Any) -> object:
    if isinstance(leaf, torch.Tensor):
        return leaf.dtype, leaf.device, leaf.ndim
    if isinstance(leaf, CONSTANT_TYPES):
        return repr(leaf)  # Unlike ==, this tells 1 from 1.0 and True.
    raise UnsupportedError(
        f"an argument holds a {type(leaf).__name__}, expected tensors or scalars"
    )


class _Flattened(torch.nn.Module):
    """A module as a function from tensors to tensors. Tracing it notes how to nest the results."""

    def __init__(self, module: torch.nn.Module, call: Call, result: "_Result") -> None:
        super().__init__()
        self.module = module
        self.call = call
        self.result = result

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        given = iter(tensors)
        leaves = [next(given) if torch.is_tensor(leaf) else leaf for leaf in self.call.leaves]
        keywords = pytree.tree_unflatten(leaves, self.call.structure)
        positional = [keywords.pop(name) for name in self.call.positional_names]
        return self.result.flatten(self.module(*positional, **keywords))


class _Result:
    """Where an engine's outputs go in what the module returns."""

    def flatten(self, result: Any) -> list[torch.Tensor]:
        leaves, self._structure = pytree.tree_flatten(result)
        self._constants = [leaf if isinstance(leaf, CONSTANT_TYPES) else None for leaf in leaves]
        computed = {id(leaf): leaf for leaf in leaves if not isinstance(leaf, CONSTANT_TYPES)}
        outputs = {identity: output for output, identity in enumerate(computed)}
        self._outputs = [outputs.get(id(leaf)) for leaf in leaves]
        self._is_number = [not torch.is_tensor(leaf) for leaf in computed.values()]
        tensors = [_as_tensor(leaf) for leaf in computed.values()]
        self.types = [tensor.dtype for tensor in tensors]
        return tensors

    def nest(self, tensors: Sequence[torch.Tensor]) -> Any:
        values = [
            tensor.item() if is_number else tensor
            for tensor, is_number in zip(tensors, self._is_number, strict=True)
        ]
        leaves = [
            constant if output is None else values[output]
            for output, constant in zip(self._outputs, self._constants, strict=True)
        ]
        return pytree.tree_unflatten(leaves, self._structure)


def _as_tensor(leaf: Any) -> torch.Tensor:
    if isinstance(leaf, torch.Tensor):
        return leaf
    if type(leaf) in _SYMBOLIC_TYPES:
        return torch.scalar_tensor(leaf, dtype=_SYMBOLIC_TYPES[type(leaf)])
    raise UnsupportedError(f"the result holds a {type(leaf).__name__}, expected tensors or scalars")


class Program:
    """An engine for calls like `call`, in which the axes `dynamic` may have other sizes."""

    def __init__(
        self, module: torch.nn.Module, call: Call, dynamic: Set[Axis], options: Mapping[str, Any]
    ) -> None:
        self.kind = call.kind
        self.sizes = call.sizes()
        self._result = _Result()
        self._gpu = next((tensor.device for tensor in call.tensors if tensor.is_cuda), None)
        traced, converted = _export(_Flattened(module, call, self._result), call, dynamic)
        _check_is_pure(converted)
        self._guard = _guard(traced)
        self.engine = _build(converted, call, {"device": str(self._gpu or "cpu"), **options})
        _check_types(self.engine.inputs, [tensor.dtype for tensor in call.tensors])
        _check_types(self.engine.outputs, self._result.types)

    def accepts(self, call: Call) -> bool:
        if call.kind != self.kind:
            return False
        sizes = (size for tensor in call.tensors for size in tensor.shape)
        scope = {"L": {f"t{index}": size for index, size in enumerate(sizes)}}
        return bool(eval(self._guard, dict(SYMPY_INTERP), scope))

    def run(self, call: Call) -> Any:
        ports = zip(self.engine.inputs, call.tensors, strict=True)
        inputs = {port.name: _share(tensor, port) for port, tensor in ports}
        if self._gpu is None:
            return self._result.nest(list(map(_adopt, self.engine.run(inputs), self._result.types)))
        stream = torch.cuda.current_stream(self._gpu).cuda_stream
        outputs = self.engine.run_on_device(inputs, stream=stream)
        return self._result.nest([torch.from_dlpack(output) for output in outputs])


def _export(module: _Flattened, call: Call, dynamic: Set[Axis]) -> tuple[Any, Any]:
    """Returns the ExportedProgram, and the ONNXProgram made from it."""
    names = list(call.paths())
    # A trace assumes that a dynamic size is neither 0 nor 1, so those get engines of their own.
    varying = {axis for axis, size in call.sizes().items() if axis in dynamic and size > 1}
    shapes = tuple({i: torch.export.Dim.AUTO for of, i in varying if of == name} for name in names)
    has_inference_weights = any(weight.is_inference() for weight in module.parameters())
    try:
        with torch.inference_mode(has_inference_weights), torch.no_grad(), _traceable_layers():
            # New tensors, or the trace would depend on the examples' strides and aliasing.
            examples = tuple(tensor.new_zeros(tensor.shape) for tensor in call.tensors)
            traced = torch.export.export(
                module, examples, dynamic_shapes=(shapes,) if varying else None, strict=False
            )
            return traced, torch.onnx.export(traced, input_names=names, dynamo=True, verbose=False)
    except (UnsupportedError, ImportError):
        raise
    except Exception as cause:
        raise UnsupportedError(f"PyTorch cannot export the module: {_root(cause)}") from cause


@contextlib.contextmanager
def _traceable_layers() -> Iterator[None]:
    """By default, attention is fused into what ONNX lacks, and recurrence is fixed in length."""
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with (
            _patches.register_lstm_while_loop_decomposition(),
            _patches.register_gru_while_loop_decomposition(),
        ):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)


def _root(error: BaseException) -> str:
    """The first line of the innermost cause. The exporter's own messages fill a screen."""
    if error.__cause__:
        return _root(error.__cause__)
    return f"{type(error).__name__}: {error}".splitlines()[0]


def _check_is_pure(converted: Any) -> None:
    """The ONNX model would drop side effects, and would not follow PyTorch's random seed."""
    for output in converted.exported_program.graph_signature.output_specs:
        if output.kind != OutputKind.USER_OUTPUT:
            is_input = output.kind == OutputKind.USER_INPUT_MUTATION
            what = "an input" if is_input else repr(str(output.target).removeprefix("module."))
            raise UnsupportedError(f"the module changes {what} in place")
    for node in converted.model.graph.all_nodes():
        if node.op_type.startswith(_RANDOM_OPERATORS):
            raise UnsupportedError(f"the module draws random numbers, in {node.op_type}")


def _guard(traced: Any) -> Any:
    """Compiles all that the trace assumed about its inputs' sizes, which are L["t0"] and so on."""
    inputs = traced.graph_signature.user_inputs
    nodes = [node for node in traced.graph.find_nodes(op="placeholder") if node.name in inputs]
    sizes = [size for node in nodes for size in node.meta["val"].shape]
    symbols = [size for size in sizes if isinstance(size, torch.SymInt)]
    if symbols:
        text = symbols[0].node.shape_env.produce_guards_expression(sizes, ignore_static=False)
    else:
        text = " and ".join(f"L['t{index}'] == {size}" for index, size in enumerate(sizes))
    return compile(text or "True", "<shape guard>", "eval")


def _build(converted: Any, call: Call, options: Mapping[str, Any]) -> Engine:
    inputs = zip(converted.model.graph.inputs, call.tensors, strict=True)
    shapes = {value.name: tensor.shape for value, tensor in inputs if not tensor.is_complex()}
    # Through a file, because a model in memory cannot pass 2 GB.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        converted.save(path)
        return build(path, opt_shapes=shapes, **options)


def _check_types(ports: Sequence[Port], types: Sequence[torch.dtype]) -> None:
    found = [f"torch.{port.dtype.name}" for port in ports]
    wanted = [str(dtype) for dtype in types]
    if found != wanted:
        raise UnsupportedError(f"the exported model binds {found}, expected {wanted}")


def _share(tensor: torch.Tensor, port: Port) -> torch.Tensor | _bridge.Array:
    tensor = tensor.detach().resolve_neg()
    if tensor.is_cuda:
        return tensor.contiguous()
    if port.dtype.isbuiltin == 1:
        return tensor.numpy()
    # PyTorch and NumPy exchange bfloat16 and float8 only as integers of the same size.
    return tensor.view(torch.int16 if tensor.itemsize == 2 else torch.int8).numpy().view(port.dtype)


def _adopt(array: _bridge.Array, dtype: torch.dtype) -> torch.Tensor:
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(np.dtype(f"i{array.itemsize}"))).view(dtype)
