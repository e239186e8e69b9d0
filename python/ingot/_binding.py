"""ONNX Runtime's IOBinding: inputs and outputs that stay where the caller has them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from . import _bridge, _values
from ._arguments import expect
from ._engine import Engine, Port
from ._errors import ArgumentError
from ._run_options import RunOptions
from ._values import ElementType, OrtValue

if TYPE_CHECKING:
    from ._session import InferenceSession

# As the extension takes the destinations that it is to allocate.
_NEW_ON_HOST, _NEW_ON_GPU = None, True


class IOBinding:
    """One thread uses it at a time. Memory that is bound by address must outlive the runs."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue | bool | None] = {}
        self._results: list[OrtValue] | None = None

    def bind_cpu_input(self, name: str, arr_on_cpu: _bridge.Array) -> None:
        self.bind_ortvalue_input(name, OrtValue(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        gpu = self._gpu(name, device_type, device_id)
        value = _values.borrow(gpu, *_values.layout(element_type, shape), buffer_ptr)
        self.bind_ortvalue_input(name, value)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        _check_name("input", name, self._session.get_engine().inputs)
        expect(f"input {name!r}", ortvalue, OrtValue, "an OrtValue")
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without an address, each run makes a new array on the device."""
        gpu = self._gpu(name, device_type, device_id)
        if not buffer_ptr:
            self._bind_output(name, _NEW_ON_GPU if gpu else _NEW_ON_HOST)
            return
        if element_type is None or shape is None:
            raise ArgumentError(f"output {name!r} has an address, so it needs a type and a shape")
        value = _values.borrow(gpu, *_values.layout(element_type, shape), buffer_ptr)
        self._bind_output(name, value)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        expect(f"output {name!r}", ortvalue, OrtValue, "an OrtValue")
        self._bind_output(name, ortvalue)

    def get_outputs(self) -> list[OrtValue]:
        """Those of the last run, in the order in which they were bound."""
        if self._results is None:
            raise ArgumentError("there are no outputs yet: call run_with_iobinding")
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[_bridge.Array]:
        return [
            value.numpy().copy() if value.has_value() else value.numpy()
            for value in self.get_outputs()
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = None

    def synchronize_inputs(self) -> None:
        """Nothing is pending: a run itself waits for CUDA's default stream."""

    def synchronize_outputs(self) -> None:
        """Nothing is pending: a run is complete when it returns."""

    def _bind_output(self, name: str, destination: OrtValue | bool | None) -> None:
        _check_name("output", name, self._session.get_engine().outputs)
        self._outputs[name] = destination

    def _gpu(self, name: str, device_type: str, device_id: int | None) -> Engine | None:
        if not _values.is_gpu(device_type):
            return None
        engine, device = self._session.get_engine(), f"cuda:{device_id or 0}"
        if device != engine.device:
            raise ArgumentError(f"{name!r} is on {device}, and the session on {engine.device}")
        return engine

    def _shares_memory(self, name: str, value: OrtValue) -> bool:
        outputs = [other for key, other in self._outputs.items() if key != name]
        others = [*self._inputs.values(), *outputs]
        return any(isinstance(other, OrtValue) and value._overlaps(other) for other in others)

    def _run(self, engine: Engine, options: RunOptions | None) -> None:
        if not self._outputs:
            raise ArgumentError("no output is bound")
        given = {name: v for name, v in self._outputs.items() if isinstance(v, OrtValue)}
        # A run must not write what it has yet to read, so these are filled in after it.
        deferred = [name for name, value in given.items() if self._shares_memory(name, value)]
        destinations = self._outputs | {name: value._value for name, value in given.items()}
        destinations |= dict.fromkeys(deferred, _NEW_ON_HOST)
        names = [port.name for port in engine.outputs]
        feeds = {name: value._value for name, value in self._inputs.items()}
        self._results = None
        ordered = [destinations.get(name) for name in names]
        arrays = engine._native.run_into(feeds, ordered, 0, options)
        results = dict(zip(names, arrays, strict=True))
        for name in deferred:
            given[name].update_inplace(results[name])
        self._results = [given.get(name) or OrtValue(results[name]) for name in self._outputs]


def _check_name(kind: str, name: str, ports: list[Port]) -> None:
    names = [port.name for port in ports]
    if name not in names:
        raise ArgumentError(f"there is no {kind} {name!r}; the {kind}s are {names}")
