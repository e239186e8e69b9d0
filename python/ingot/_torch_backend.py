"""The backend of `torch.compile`, which hands over graphs whose weights are arguments."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree as pytree

from ._bridge import logger
from ._errors import ArgumentError, ModelError, UnsupportedError
from ._torch_module import CompiledModule, check_options

# For one graph, which the like layers of a model share. Past this, building costs too much.
MAX_BUILDS = 64
_FUSED_ATTENTION = (torch._native_multi_head_attention, torch._transformer_encoder_layer_fwd)


def backend(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` are for `ingot.build`, except "fallback": False, which forbids PyTorch's help."""
    if mode is not None:
        raise ArgumentError(f"the mode is {mode!r}; set optimization_level in options instead")
    return _Runner(graph, example_inputs, dict(options or {}))


class _Runner:
    """Runs a graph on ingot, or in PyTorch from the moment that proves impossible."""

    def __init__(
        self, graph: torch.fx.GraphModule, examples: Sequence[Any], options: dict[str, Any]
    ) -> None:
        self._may_fall_back = options.pop("fallback", True)
        check_options(options)
        self._graph = graph
        self._options = options
        self._arguments = _Arguments(graph, examples)
        self._modules: dict[tuple[int, ...], CompiledModule] = {}
        self._obstacle = _obstacle(graph)
        self._has_fallen_back = False

    def __call__(self, *args: Any) -> Any:
        if not self._has_fallen_back:
            try:
                return self._run(args)
            except (UnsupportedError, ModelError) as error:
                if not self._may_fall_back:
                    raise
                logger.warning("PyTorch runs a graph in place of ingot: %s", error)
                self._has_fallen_back = True
                self._modules.clear()
        return self._graph(*args)

    def _run(self, args: Sequence[Any]) -> Any:
        if self._obstacle:
            raise UnsupportedError(self._obstacle)
        if sum(module.builds for module in list(self._modules.values())) > MAX_BUILDS:
            raise UnsupportedError(f"its weights or arguments changed over {MAX_BUILDS} times")
        weights = {index: args[index] for index in self._arguments.weights}
        inputs = [args[index] for index in self._arguments.inputs]
        inputs += [args[index].item() for index in self._arguments.numbers]
        key = tuple(map(id, weights.values()))
        with torch.no_grad():
            if key not in self._modules:
                bound = _Bound(self._graph, self._arguments, weights).eval()
                module = CompiledModule(bound, self._options)
                module.prepare([inputs], {}, [self._arguments.dynamic_shapes])
                self._modules[key] = module
            return self._modules[key](inputs)


class _Arguments:
    """Sorts a graph's arguments, by their positions."""

    def __init__(self, graph: torch.fx.GraphModule, examples: Sequence[Any]) -> None:
        nodes = graph.graph.find_nodes(op="placeholder")
        self.weights: list[int] = []
        self.numbers: dict[int, torch.dtype] = {}  # Python's, which come wrapped in tensors
        self.sizes: dict[int, tuple[int, int]] = {}  # repeats of an (argument, axis)
        self.inputs: list[int] = []
        axes = {
            str(size): (index, axis)
            for index, node in enumerate(nodes)
            for axis, size in _symbolic_sizes(node).items()
        }
        for index, (node, example) in enumerate(zip(nodes, examples, strict=True)):
            if isinstance(example, torch.SymInt) and str(example) in axes:
                self.sizes[index] = axes[str(example)]
            elif isinstance(example, torch.nn.Parameter) or _is_buffer(node):
                self.weights.append(index)
            elif _is_wrapped_number(node):
                self.numbers[index] = example.dtype
            else:
                self.inputs.append(index)
        self.dynamic_shapes = [_symbolic_sizes(nodes[index]) for index in self.inputs]


def _value(node: Any) -> Any:
    """The data-less tensor, or the symbol, that stood for a node while it was traced."""
    return node.meta.get("example_value") if isinstance(node, torch.fx.Node) else None


def _symbolic_sizes(node: torch.fx.Node) -> dict[int, str]:
    shape = getattr(_value(node), "shape", ())
    return {axis: str(size) for axis, size in enumerate(shape) if isinstance(size, torch.SymInt)}


def _is_buffer(node: torch.fx.Node) -> bool:
    return bool(node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type"))


def _is_wrapped_number(node: torch.fx.Node) -> bool:
    is_scalar = torch.is_tensor(_value(node)) and _value(node).ndim == 0
    return is_scalar and all(user.target == "item" for user in node.users)


class _Bound(torch.nn.Module):
    """A graph that holds its weights, so that they become constants of the engine."""

    def __init__(
        self, graph: torch.fx.GraphModule, arguments: _Arguments, weights: Mapping[int, Any]
    ) -> None:
        super().__init__()
        self.graph = graph
        self.arguments = arguments
        for index, weight in weights.items():
            is_parameter = isinstance(weight, torch.nn.Parameter)
            register = self.register_parameter if is_parameter else self.register_buffer
            register(f"weight_{index}", weight)

    def forward(self, inputs: Sequence[Any]) -> Any:
        args = dict(zip([*self.arguments.inputs, *self.arguments.numbers], inputs, strict=True))
        for index, dtype in self.arguments.numbers.items():
            args[index] = torch.tensor(args[index], dtype=dtype)
        for index in self.arguments.weights:
            args[index] = getattr(self, f"weight_{index}")
        for index, (tensor, axis) in self.arguments.sizes.items():
            args[index] = args[tensor].shape[axis]
        return self.graph(*(args[index] for index in range(len(args))))


def _obstacle(graph: torch.fx.GraphModule) -> str | None:
    """Why an engine cannot stand in for the graph, where an export would not say so."""
    if any(node.target in _FUSED_ATTENTION for node in graph.graph.nodes):
        return "it has fused attention; call torch.backends.mha.set_fastpath_enabled(False) first"
    inputs = _tensors(graph.graph.find_nodes(op="placeholder"))
    outputs = _tensors(pytree.tree_leaves(graph.graph.output_node().args))
    if any(output.requires_grad for output in outputs):
        return "its results need gradients; for inference, use torch.no_grad()"
    switches = graph.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
    if switches and switches[-1].args[0] != torch.is_grad_enabled():
        return "it switches gradients on or off for the code after it"
    if _storages(outputs) & _storages(inputs):
        return "it returns a view of an argument"
    if graph.compile_subgraph_reason.graph_break and len(_storages(outputs)) < len(outputs):
        return "it hands views of one tensor to the code after it"
    return None


def _tensors(nodes: Sequence[Any]) -> list[torch.Tensor]:
    return [_value(node) for node in set(nodes) if torch.is_tensor(_value(node))]


def _storages(tensors: Sequence[torch.Tensor]) -> set[StorageWeakRef]:
    return {StorageWeakRef(tensor.untyped_storage()) for tensor in tensors}
