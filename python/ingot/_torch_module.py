"""A PyTorch module that runs on engines, and builds another when none is right for a call."""

import inspect
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from ._bridge import logger
from ._engine import Engine, build
from ._errors import ArgumentError, UnsupportedError
from ._torch_program import CONSTANT_TYPES, Axis, Call, Program

MAX_ENGINES = 16
_SAMPLED_ELEMENTS = 64
_PLAIN_TYPES = frozenset([*CONSTANT_TYPES, torch.Tensor])
# PyTorch's exporter changes global state, and swaps a module's weights while it traces.
_EXPORT_LOCK = threading.RLock()


class CompiledModule(torch.nn.Module):
    """What `ingot.torch.compile` returns. Threads may share it.

    Attributes:
        module: The original, whose changes are followed.
        builds: How many engines have been built so far.
    """

    def __init__(self, module: torch.nn.Module, options: Mapping[str, Any]) -> None:
        super().__init__()
        check_options(options)
        self.module = module
        self.training = module.training
        self.builds = 0
        self._options = dict(options)
        self._parameter_names = [
            parameter.name
            for parameter in inspect.signature(module.forward).parameters.values()
            if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        ]
        self._dynamic: set[Axis] = set()
        self._programs: list[Program] = []
        self._snapshot: _Snapshot | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_programs": [], "_snapshot": None}

    @property
    def engines(self) -> list[Engine]:
        """Those in use, oldest first."""
        return [program.engine for program in self._programs]

    def refresh(self) -> None:
        """Makes the next call build again, after a change to the module that cannot be seen."""
        self._snapshot = None

    def prepare(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], dynamic_shapes: Any = None
    ) -> None:
        """Builds the engine for such a call now, if there is none."""
        call = self._call(args, kwargs)
        self._dynamic |= _marked_axes(call, [*call.positional_names, *kwargs], dynamic_shapes)
        self._program(call)

    @torch.compiler.disable
    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        call = self._call(args, kwargs)
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in call.tensors):
            raise UnsupportedError(
                "an input requires a gradient, and ingot computes none: use torch.no_grad()"
            )
        return self._program(call).run(call)

    def _call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        names = self._parameter_names
        return Call(
            {names[i] if i < len(names) else f"args[{i}]": arg for i, arg in enumerate(args)},
            kwargs,
        )

    def _program(self, call: Call) -> Program:
        if torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda"):
            raise UnsupportedError("torch.autocast is on: use the option fp16 or bf16 instead")
        with _EXPORT_LOCK:
            if self._snapshot is None or not self._snapshot.matches(self.module):
                self._programs = []
            for program in self._programs:
                if program.accepts(call):
                    return program
            return self._add_program(call)

    def _add_program(self, call: Call) -> Program:
        for name, module in self.module.named_modules():
            if module.training:
                which = f"the submodule {name!r}" if name else "the module"
                raise ArgumentError(f"{which} is in training mode: call eval() first")
        # An axis that has changed once is likely to change again.
        for program in self._programs:
            if program.kind == call.kind:
                self._dynamic |= {axis for axis, _ in call.sizes().items() - program.sizes.items()}
        program = Program(self.module, call, self._dynamic, self._options)
        self._snapshot = _Snapshot(self.module)
        self._programs.append(program)
        self.builds += 1
        if len(self._programs) > MAX_ENGINES:
            logger.warning("the module needs over %d engines; dropping the oldest", MAX_ENGINES)
            del self._programs[0]
        return program


def check_options(options: Mapping[str, Any]) -> None:
    for name in options:
        if name in ("min_shapes", "opt_shapes", "max_shapes"):
            raise ArgumentError(f"{name} does not apply: an engine is tuned for its first inputs")
        if name not in inspect.signature(build).parameters:
            raise ArgumentError(f"{name!r} is not an option of ingot.build")


def _marked_axes(call: Call, names: list[str], dynamic_shapes: Any) -> set[Axis]:
    """Reads `dynamic_shapes`, which has an item for each of `names`, or is a dict of some."""
    if dynamic_shapes is None:
        return set()
    if isinstance(dynamic_shapes, (tuple, list)) and len(dynamic_shapes) == len(names):
        dynamic_shapes = dict(zip(names, dynamic_shapes, strict=True))
    if not isinstance(dynamic_shapes, Mapping) or not set(dynamic_shapes) <= set(names):
        raise ArgumentError(f"dynamic_shapes is {dynamic_shapes!r}, expected items for {names}")
    marked = set()
    for (name, path), tensor in zip(call.paths().items(), call.tensors, strict=True):
        dims = dynamic_shapes.get(path[0].key)
        try:
            for key in path[1:]:
                dims = None if dims is None else key.get(dims)
            for axis, dim in dims.items() if isinstance(dims, Mapping) else enumerate(dims or ()):
                if not (dim is None or isinstance(dim, int) or dim == torch.export.Dim.STATIC):
                    marked.add((name, range(tensor.ndim)[axis]))
        except (LookupError, TypeError, AttributeError):
            shape = list(tensor.shape)
            raise ArgumentError(f"dynamic_shapes has {dims!r} for {name}, of {shape}") from None
    return marked


class _Snapshot:
    """What a trace took from a module as constant, in a form that is quick to check."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._members = list(_members(module))  # Held, so that no other object gets their ids.
        self._identities = list(map(id, self._members))
        self._tensors = [member for member in self._members if isinstance(member, torch.Tensor)]
        self._samples = [_sample(tensor) for tensor in self._tensors if tensor.is_cpu]
        self._contents = self._read_contents()

    def matches(self, module: torch.nn.Module) -> bool:
        identities = list(map(id, _members(module)))
        return identities == self._identities and self._read_contents() == self._contents

    def _read_contents(self) -> list[object]:
        return [
            [tensor.data_ptr() for tensor in self._tensors],
            [tensor._version for tensor in self._tensors if not tensor.is_inference()],
            [sample.tobytes() for sample in self._samples],
        ]


def _members(root: torch.nn.Module) -> Iterator[object]:
    for module in root.modules():
        yield module
        yield from module._parameters.values()
        yield from module._buffers.values()
        yield from module._forward_pre_hooks.values()
        yield from module._forward_hooks.values()
        yield from [value for value in vars(module).values() if type(value) in _PLAIN_TYPES]


def _sample(tensor: torch.Tensor) -> Any:
    """A view of some of its elements, because a write through `.data` leaves its version alone."""
    storage = torch.empty(0, dtype=torch.uint8, device="cpu").set_(tensor.untyped_storage())
    elements = storage.numpy().view(f"V{tensor.itemsize}")[tensor.storage_offset() :]
    return elements[: tensor.numel() : tensor.numel() // _SAMPLED_ELEMENTS | 1]
