"""PyTorch modules on ingot. Importing this also registers `torch.compile`'s "ingot" backend.

>>> fast = ingot.torch.compile(model.eval(), (images,), dynamic_shapes=({0: "batch"},))
>>> scores = fast(images)
"""

from collections.abc import Mapping
from typing import Any

import torch

from ._errors import ArgumentError
from ._torch_backend import backend
from ._torch_module import CompiledModule

__all__ = ["CompiledModule", "backend", "compile"]


def compile(
    module: torch.nn.Module,
    example_inputs: Any = (),
    example_kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    **options: Any,
) -> CompiledModule:
    """Returns a module that takes and gives what `module` does, for inference.

    Args:
        module: It must be in evaluation mode.
        example_inputs: A tensor, a tuple or list of positional arguments, or a mapping of keyword
            arguments.
        example_kwargs: Keyword arguments, to go with positional ones.
        dynamic_shapes: The axes that will vary, laid out as for `torch.export.export`. A string
            also marks an axis.
        options: For `ingot.build`.
    """
    if not isinstance(module, torch.nn.Module):
        raise ArgumentError(f"the module is a {type(module).__name__}, expected a torch.nn.Module")
    kwargs = example_kwargs or {}
    if isinstance(example_inputs, Mapping):
        args, kwargs = [], {**example_inputs, **kwargs}
    else:
        is_list = isinstance(example_inputs, (tuple, list))
        args = list(example_inputs) if is_list else [example_inputs]
    compiled = CompiledModule(module, options)
    compiled.prepare(args, kwargs, dynamic_shapes)
    return compiled


# An installed package is already listed, through its entry point.
if "ingot" not in torch.compiler.list_backends():
    torch._dynamo.register_backend(backend, name="ingot")
