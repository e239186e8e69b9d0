"""The two halves of an inference server: the HTTP front, and the model behind it."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from . import _kserve, _native
from ._batching import Batcher, Outputs
from ._engine import Engine
from ._errors import EngineError, Error, FileError, OutOfMemoryError
from ._kserve import Call, Reply, Request, RequestError

Message = Mapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_MODEL_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?(/ready|/infer)?")
_SERVER = {"name": "ingot", "version": _native.version, "extensions": ["binary_tensor_data"]}
# No request is to blame for these. A failure of the GPU's driver is a FileError.
_OWN_FAULTS = (EngineError, FileError, OutOfMemoryError)


@dataclass(frozen=True)
class Limits:
    max_batch: int = 1
    max_request_bytes: int = 64 << 20
    max_queue: int = 128
    timeout: float = 60.0


class Model:
    """Answers batches of calls with an engine."""

    def __init__(self, name: str, engine: Engine, limits: Limits, replica: str = "") -> None:
        self.metadata = _kserve.model_metadata(name, engine)
        self._replica = replica
        self._batcher = Batcher(engine, limits.max_batch)
        self._max_bytes = limits.max_request_bytes

    def answer(self, calls: Sequence[Call]) -> list[Reply]:
        """A call that fails gets an error for its reply, and does not affect the others."""
        requests, replies = {}, {}
        for index, call in enumerate(calls):
            try:
                requests[index] = _kserve.decode_request(
                    call, self._batcher.engine, self._max_bytes
                )
            except RequestError as error:
                replies[index] = _kserve.error_reply(error)
        results = self._batcher.run([request.inputs for request in requests.values()])
        parameters = {"replica": self._replica, "requests_gathered": len(calls)}
        for (index, request), result in zip(requests.items(), results, strict=True):
            replies[index] = self._reply(request, result, parameters)
        return [replies[index] for index in range(len(calls))]

    def _reply(self, request: Request, result: Outputs | Error, parameters: Message) -> Reply:
        if isinstance(result, Error):
            status = 500 if isinstance(result, _OWN_FAULTS) else 400
            return _kserve.error_reply(RequestError(str(result), status))
        try:
            return _kserve.encode_response(request, result, self.metadata["name"], parameters)
        except RequestError as error:
            return _kserve.error_reply(error)


class Workers(Protocol):
    """Whatever holds the models that a front hands its calls to."""

    async def infer(self, call: Call) -> Reply: ...

    async def is_ready(self) -> bool: ...


class Front:
    """An ASGI application for one model. It enforces the limits, and decodes no request."""

    def __init__(self, metadata: Mapping[str, Any], workers: Workers, limits: Limits) -> None:
        self._metadata = metadata
        self._workers = workers
        self._limits = limits
        self._pending = 0

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        try:
            reply = await self._route(scope, receive)
        except RequestError as error:
            reply = _kserve.error_reply(error)
        headers = {"content-type": "application/json", "content-length": str(len(reply.body))}
        if reply.json_size is not None:
            headers["content-type"] = "application/octet-stream"
            headers[_kserve.JSON_SIZE_HEADER] = str(reply.json_size)
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": reply.status, "headers": encoded})
        await send({"type": "http.response.body", "body": reply.body})

    async def _route(self, scope: Message, receive: Receive) -> Reply:
        endpoint = self._endpoint(scope["path"].rstrip("/"))
        method = "POST" if endpoint == "model/infer" else "GET"
        if scope["method"] != method:
            raise RequestError(f"the method is {scope['method']}, expected {method}", 405)
        if endpoint == "model/infer":
            return await self._admit(scope, receive)
        if endpoint == "model":
            return _kserve.json_reply(self._metadata)
        if endpoint == "/v2":
            return _kserve.json_reply(_SERVER)
        if endpoint == "/v2/health/live":
            return _kserve.json_reply({"live": True})
        is_ready = await self._workers.is_ready()
        subject = {"name": self._metadata["name"]} if endpoint == "model/ready" else {"live": True}
        # Probes and tritonclient go by the status alone.
        return _kserve.json_reply({**subject, "ready": is_ready}, 200 if is_ready else 400)

    def _endpoint(self, path: str) -> str:
        if path in ("/v2", "/v2/health/live", "/v2/health/ready"):
            return path
        match = _MODEL_PATH.fullmatch(path)
        if not match:
            raise RequestError(f"there is no endpoint {path!r}", 404)
        name, version, action = match.groups("")
        served = self._metadata["name"]
        if name != served:
            raise RequestError(f"there is no model {name!r}; the model is {served!r}", 404)
        if version not in ("", _kserve.MODEL_VERSION):
            expected = _kserve.MODEL_VERSION
            raise RequestError(f"the version is {version!r}, expected {expected!r}", 404)
        return "model" + action

    async def _admit(self, scope: Message, receive: Receive) -> Reply:
        """A request holds its place while it is read too, so the limits bound memory."""
        if self._pending >= self._limits.max_queue:
            raise RequestError(f"the queue is full, at {self._pending} requests; try later", 503)
        self._pending += 1
        try:
            return await asyncio.wait_for(self._infer(scope, receive), self._limits.timeout)
        except asyncio.TimeoutError:
            limit = self._limits.timeout
            raise RequestError(f"the request took over the limit of {limit:g} s", 504) from None
        finally:
            self._pending -= 1

    async def _infer(self, scope: Message, receive: Receive) -> Reply:
        headers = {key.decode("latin-1"): text.decode("latin-1") for key, text in scope["headers"]}
        self._check_size(int(headers.get("content-length", 0)))
        body = await self._read(receive)
        encoding = headers.get("content-encoding", "identity")
        return await self._workers.infer(
            Call(body, headers.get(_kserve.JSON_SIZE_HEADER), encoding)
        )

    async def _read(self, receive: Receive) -> bytes:
        body = bytearray()
        while True:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise RequestError("the connection closed within the body")
            body += message.get("body", b"")
            self._check_size(len(body))
            if not message.get("more_body"):
                return bytes(body)

    def _check_size(self, size: int) -> None:
        limit = self._limits.max_request_bytes
        if size > limit:
            raise RequestError(f"the body is over the limit of {limit} bytes", 413)
