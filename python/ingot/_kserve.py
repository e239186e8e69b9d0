"""The messages of KServe's v2 HTTP protocol, with Triton's extension for binary tensors."""

import json
import math
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ._bridge import Array
from ._engine import Engine, Port
from ._errors import Error, UnsupportedError

MODEL_VERSION = "1"
JSON_SIZE_HEADER = "inference-header-content-length"
_MAX_RANK = 32
_PREFIX_SIZE = 4  # of the length before each element of a BYTES tensor
_DATATYPES = {
    "bool": "BOOL",
    **{f"int{bits}": f"INT{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"UINT{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
    "bfloat16": "BF16",
    "object": "BYTES",
}
_JSON_NAMES = {
    dict: "an object",
    list: "an array",
    str: "a string",
    int: "an integer",
    float: "a float",
    bool: "a boolean",
    type(None): "null",
}
# By NumPy's kind. Any other kind is a float.
_JSON_ELEMENTS: dict[str, list[type]] = {"b": [bool], "i": [int], "u": [int], "O": [str]}
# To ignore one of these would give an answer other than the one asked for.
_UNSUPPORTED_PARAMETERS = ("classification", "shared_memory_region")

T = TypeVar("T")


class RequestError(Error):
    """Why a request gets no answer, with the HTTP status that says so."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Call:
    """An inference request as it arrived: its body, and the headers that say how to read that."""

    body: bytes
    json_size: str | None = None
    encoding: str = "identity"


@dataclass(frozen=True)
class Request:
    """A call, decoded and checked against the engine's inputs and outputs."""

    id: str | None
    inputs: dict[str, Array]
    outputs: dict[str, bool]
    """Those asked for, in order, and whether each goes as binary data."""


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    json_size: int | None = None
    """Where binary data starts, if there is any."""


def json_reply(content: object, status: int = 200) -> Reply:
    return Reply(status, json.dumps(content, separators=(",", ":")).encode())


def error_reply(error: RequestError) -> Reply:
    return json_reply({"error": str(error)}, error.status)


def model_metadata(name: str, engine: Engine) -> dict[str, Any]:
    """Raises UnsupportedError if the protocol cannot carry an input or output."""
    return {
        "name": name,
        "versions": [MODEL_VERSION],
        "platform": "ingot_engine",
        "inputs": [_tensor_metadata(port) for port in engine.inputs],
        "outputs": [_tensor_metadata(port) for port in engine.outputs],
    }


def _tensor_metadata(port: Port) -> dict[str, Any]:
    if port.is_sequence or port.is_optional or port.dtype.name not in _DATATYPES:
        raise UnsupportedError(f"{port.name!r} is a {port.type}, which KServe has no datatype for")
    # The protocol cannot say that a rank is unknown.
    dims = [None] if port.shape is None else port.shape
    shape = [dim if isinstance(dim, int) else -1 for dim in dims]
    return {"name": port.name, "datatype": _DATATYPES[port.dtype.name], "shape": shape}


def decode_request(call: Call, engine: Engine, max_bytes: int) -> Request:
    """Raises RequestError. `max_bytes` bounds what a compressed body may grow to."""
    body = _decompress(call, max_bytes)
    if call.json_size == "0":
        outputs = {port.name: True for port in engine.outputs}
        return Request(None, _decode_raw_input(body, engine.inputs), outputs)
    header, binary = _split(body, call.json_size)
    request_id = _optional(header, "id", str)
    inputs = _decode_inputs(_required(header, "inputs", list), engine.inputs, binary)
    return Request(request_id, inputs, _wanted_outputs(header, engine.outputs))


def _decompress(call: Call, max_bytes: int) -> bytes:
    encoding = call.encoding.lower()
    if encoding == "identity":
        return call.body
    if encoding not in ("gzip", "deflate"):
        raise RequestError(f"the encoding is {call.encoding!r}, expected gzip or deflate", 415)
    stream = zlib.decompressobj(zlib.MAX_WBITS + (16 if encoding == "gzip" else 0))
    try:
        body = stream.decompress(call.body, max_bytes + 1)
    except zlib.error as cause:
        raise RequestError(f"the body is not valid {encoding}: {cause}") from None
    if len(body) > max_bytes:
        raise RequestError(f"the body decompresses to over the limit of {max_bytes} bytes", 413)
    if not stream.eof or stream.unused_data:
        raise RequestError(f"the body is not one whole {encoding} stream")
    return body


def _split(body: bytes, json_size: str | None) -> tuple[dict[str, Any], memoryview]:
    try:
        size = len(body) if json_size is None else int(json_size)
    except ValueError:
        size = -1
    if not 0 <= size <= len(body):
        raise RequestError(f"{JSON_SIZE_HEADER} is {json_size!r}, expected 0 to {len(body)}")
    try:
        header = json.loads(body[:size])
    except (ValueError, RecursionError) as cause:
        raise RequestError(f"the request is not valid JSON: {cause}") from None
    return _expect(header, dict, "the request"), memoryview(body)[size:]


def _expect(value: object, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        raise RequestError(f"{what} is {_JSON_NAMES[type(value)]}, expected {_JSON_NAMES[kind]}")
    return value


def _required(entry: Mapping[str, Any], key: str, kind: type[T]) -> T:
    if key not in entry:
        raise RequestError(f"{key!r} is missing")
    return _expect(entry[key], kind, repr(key))


def _optional(entry: Mapping[str, Any], key: str, kind: type[T]) -> T | None:
    return None if entry.get(key) is None else _required(entry, key, kind)


def _parameter(entry: Mapping[str, Any], key: str, kind: type[T]) -> T | None:
    return _optional(_optional(entry, "parameters", dict) or {}, key, kind)


def _by_name(entries: list[Any], ports: list[Port], role: str) -> dict[str, dict[str, Any]]:
    names = [port.name for port in ports]
    found = {}
    for entry in entries:
        name = _required(_expect(entry, dict, f"an {role}"), "name", str)
        if name not in names:
            raise RequestError(f"there is no {role} {name!r:.200}; the {role}s are {names}")
        if name in found:
            raise RequestError(f"{role} {name!r} is given twice")
        for key in _optional(entry, "parameters", dict) or {}:
            if key in _UNSUPPORTED_PARAMETERS:
                raise RequestError(f"{role} {name!r}: the parameter {key!r} is not supported")
        found[name] = entry
    return found


def _wanted_outputs(header: Mapping[str, Any], ports: list[Port]) -> dict[str, bool]:
    all_binary = bool(_parameter(header, "binary_data_output", bool))
    entries = _by_name(_optional(header, "outputs", list) or [], ports, "output")
    if not entries:
        return {port.name: all_binary for port in ports}
    choices = {name: _parameter(entry, "binary_data", bool) for name, entry in entries.items()}
    return {name: all_binary if choice is None else choice for name, choice in choices.items()}


def _decode_inputs(entries: list[Any], ports: list[Port], binary: memoryview) -> dict[str, Array]:
    dtypes = {port.name: port.dtype for port in ports}
    inputs = {}
    for name, entry in _by_name(entries, ports, "input").items():
        try:
            inputs[name], used = _decode_tensor(entry, dtypes[name], binary)
        except (RequestError, ValueError, ArithmeticError) as cause:
            raise RequestError(f"input {name!r}: {cause}") from None
        binary = binary[used:]
    if missing := [name for name in dtypes if name not in inputs]:
        raise RequestError(f"the inputs {missing} are missing")
    if binary:
        raise RequestError(f"{len(binary)} bytes of binary data belong to no input")
    return inputs


def _decode_raw_input(body: bytes, ports: list[Port]) -> dict[str, Array]:
    """A body with no JSON at all is the data of the only input."""
    if len(ports) != 1:
        raise RequestError(f"a request with no JSON holds one input; the model has {len(ports)}")
    (port,) = ports
    shape = _tensor_metadata(port)["shape"]
    if shape.count(-1) > 1 and shape[0] == -1:
        shape[0] = 1  # a batch of one
    try:
        if port.dtype.kind == "O":
            flat = np.array([body], object)
        else:
            flat = _from_binary(memoryview(body), port.dtype, len(body) // port.dtype.itemsize)
        return {port.name: flat.reshape(shape)}
    except (RequestError, ValueError) as cause:
        raise RequestError(f"input {port.name!r}, sent with no JSON: {cause}") from None


def _decode_tensor(
    entry: Mapping[str, Any], dtype: np.dtype[Any], binary: memoryview
) -> tuple[Array, int]:
    """Returns an input, and how much of `binary` it took."""
    datatype = _required(entry, "datatype", str)
    if datatype != _DATATYPES[dtype.name]:
        raise RequestError(f"the datatype is {datatype!r:.40}, expected {_DATATYPES[dtype.name]!r}")
    shape = _shape(entry)
    size = _parameter(entry, "binary_data_size", int)
    if size is None:
        return _from_json(_required(entry, "data", list), dtype, shape), 0
    if "data" in entry:
        raise RequestError("it has both 'data' and 'binary_data_size'")
    if not 0 <= size <= len(binary):
        raise RequestError(f"'binary_data_size' is {size}, and {len(binary)} bytes are left")
    return _from_binary(binary[:size], dtype, math.prod(shape)).reshape(shape), size


def _shape(entry: Mapping[str, Any]) -> list[int]:
    shape = _required(entry, "shape", list)
    if len(shape) > _MAX_RANK:
        raise RequestError(f"the rank is {len(shape)}, expected at most {_MAX_RANK}")
    for dim in shape:
        if not 0 <= _expect(dim, int, "a dimension") < 2**63:
            raise RequestError(f"a dimension is {dim}, expected 0 to 2^63 - 1")
    return shape


def _from_json(data: list[Any], dtype: np.dtype[Any], shape: list[int]) -> Array:
    given = np.array(data, object)
    count = math.prod(shape)
    elements = given.reshape(-1).tolist()
    allowed = _JSON_ELEMENTS.get(dtype.kind, [float, int])
    for kind in set(map(type, elements)).difference(allowed):
        raise RequestError(f"an element is {_JSON_NAMES[kind]}, expected {_JSON_NAMES[allowed[0]]}")
    if list(given.shape) not in (shape, [count]):
        found = list(given.shape)
        raise RequestError(f"the data has the shape {found}, expected {shape} or flat, [{count}]")
    return _convert(elements, dtype).reshape(shape)


def _convert(elements: list[Any], dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "O":
        return np.array([text.encode() for text in elements], object)
    if dtype.kind in "iu" and elements:
        limits = np.iinfo(dtype)
        for value in (min(elements), max(elements)):
            if not limits.min <= value <= limits.max:
                raise RequestError(f"an element is {value}, expected {limits.min} to {limits.max}")
    if dtype.kind in "iub":
        return np.array(elements, dtype)
    wide = np.array(elements, np.float64)
    with np.errstate(over="ignore"):
        narrow = wide.astype(dtype)
    for value in wide[np.isfinite(wide) & ~np.isfinite(narrow)]:
        raise RequestError(f"an element is {value}, too large for {_DATATYPES[dtype.name]}")
    return narrow


def _from_binary(data: memoryview, dtype: np.dtype[Any], count: int) -> Array:
    if dtype.kind == "O":
        return np.array(_unpack_strings(data, count), object)
    if len(data) != count * dtype.itemsize:
        raise RequestError(f"it has {len(data)} bytes, expected {count * dtype.itemsize}")
    if dtype.kind == "b" and np.frombuffer(data, np.uint8).max(initial=0) > 1:
        raise RequestError("a BOOL element is neither 0 nor 1")
    return np.frombuffer(data, dtype)


def _unpack_strings(data: memoryview, count: int) -> list[bytes]:
    strings, end = [], 0
    for index in range(count):
        start = end + _PREFIX_SIZE
        end = start + int.from_bytes(data[end:start], "little")
        if end > len(data):
            raise RequestError(f"the binary data ends within element {index} of {count}")
        strings.append(bytes(data[start:end]))
    if end != len(data):
        raise RequestError(f"{len(data) - end} bytes follow the last of its {count} elements")
    return strings


def encode_response(
    request: Request, outputs: Mapping[str, Array], model: str, parameters: Mapping[str, object]
) -> Reply:
    """Raises RequestError if JSON cannot hold an output that was asked for in it."""
    entries, parts = [], []
    for name, is_binary in request.outputs.items():
        array = outputs[name]
        entry = {"name": name, "datatype": _DATATYPES[array.dtype.name], "shape": array.shape}
        if is_binary:
            parts.append(_pack_strings(array.flat) if array.dtype.kind == "O" else array.tobytes())
            entries.append(entry | {"parameters": {"binary_data_size": len(parts[-1])}})
        else:
            entries.append(entry | {"data": _to_json(name, array)})
    header = {
        "model_name": model,
        "model_version": MODEL_VERSION,
        "parameters": parameters,
        "outputs": entries,
    }
    reply = json_reply(header if request.id is None else header | {"id": request.id})
    return Reply(200, b"".join([reply.body, *parts]), len(reply.body)) if parts else reply


def _pack_strings(strings: Iterable[str]) -> bytes:
    encoded = (text.encode(errors="surrogateescape") for text in strings)
    return b"".join(len(text).to_bytes(_PREFIX_SIZE, "little") + text for text in encoded)


def _to_json(name: str, array: Array) -> list[Any]:
    elements: list[Any] = array.reshape(-1).tolist()
    if array.dtype.kind == "O":
        try:
            "".join(elements).encode()
        except UnicodeEncodeError:
            raise RequestError(f"output {name!r} is not UTF-8; ask for it as binary data") from None
    return elements
