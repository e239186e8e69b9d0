"""KServe's protocol, the server's limits and its command, with no Ray and no HTTP connection."""

import asyncio
import gzip
import itertools
import json
import socket
import struct
import sys
import zlib

import ml_dtypes
import numpy as np
import pytest
from support import build, model

import ingot
from ingot import serve
from ingot._kserve import Call
from ingot._service import Front, Limits, Model

INFER = "/v2/models/m/infer"
TWO_PORTS = "g (float[N,2] x, string[N] s) => (y, t) { y = Neg(x) t = StringConcat(s, s) }"
X = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2.5]}
S = {"name": "s", "datatype": "BYTES", "shape": [1], "data": ["é"]}
NO_JSON = {"inference-header-content-length": 0}
GOOD = json.dumps({"inputs": [X, S]}).encode()


class Server:
    """A front whose one worker is in this process."""

    def __init__(self, text=TWO_PORTS, **limits):
        self.model = Model("m", build(model(text)), Limits(**limits))
        self.front = Front(self.model.metadata, self, Limits(**limits))
        self.ready = True
        self.delay = 0

    async def infer(self, call):
        await asyncio.sleep(self.delay)
        return self.model.answer([call])[0]

    async def is_ready(self):
        return self.ready

    async def exchange(self, method, path, chunks=(), headers=None):
        """Returns the status, the JSON and the binary data of the response."""
        chunks, sent = iter(chunks), []

        async def receive():
            chunk = next(chunks, b"")
            return {"type": "http.request", "body": chunk, "more_body": bool(chunk)}

        async def send(message):
            sent.append(message)

        pairs = [(key.encode(), str(value).encode()) for key, value in (headers or {}).items()]
        await self.front({"method": method, "path": path, "headers": pairs}, receive, send)
        body, fields = sent[1]["body"], dict(sent[0]["headers"])
        assert int(fields[b"content-length"]) == len(body)
        size = int(fields.get(b"inference-header-content-length", len(body)))
        return sent[0]["status"], json.loads(body[:size]), body[size:]

    def ask(self, *arguments):
        return asyncio.run(self.exchange(*arguments))

    def post(self, request, data=b""):
        text = json.dumps(request).encode()
        headers = {"inference-header-content-length": len(text)} if data else {}
        return self.ask("POST", INFER, [text, data], headers)


@pytest.fixture(scope="module")
def server():
    return Server(max_batch=8, max_request_bytes=200_000)


def binary(entry, size):
    fields = {key: entry[key] for key in ("name", "datatype", "shape")}
    return fields | {"parameters": {"binary_data_size": size}}


def assert_error(response, status, message):
    assert response[0] == status
    assert list(response[1]) == ["error"]
    assert message in response[1]["error"]


def identity(onnx_type):
    return Server(f"g ({onnx_type}[N] x) => (y) {{ y = Identity(x) }}")


def test_metadata(server):
    about = {"name": "ingot", "version": ingot.__version__, "extensions": ["binary_tensor_data"]}
    assert server.ask("GET", "/v2")[:2] == (200, about)
    for path in ("/v2/models/m", "/v2/models/m/versions/1"):
        status, metadata, _ = server.ask("GET", path)
        assert (status, metadata["name"], metadata["versions"]) == (200, "m", ["1"])
        assert metadata["inputs"] == [
            {"name": "x", "datatype": "FP32", "shape": [-1, 2]},
            {"name": "s", "datatype": "BYTES", "shape": [-1]},
        ]
        assert metadata["outputs"][0] == {"name": "y", "datatype": "FP32", "shape": [-1, 2]}


@pytest.mark.parametrize(("ready", "status"), [(True, 200), (False, 400)])
def test_health(ready, status):
    server = Server()
    server.ready = ready
    assert server.ask("GET", "/v2/health/live")[:2] == (200, {"live": True})
    assert server.ask("GET", "/v2/health/ready")[0] == status
    assert server.ask("GET", "/v2/models/m/ready")[:2] == (status, {"name": "m", "ready": ready})


def test_wrong_paths_and_methods(server):
    assert_error(server.ask("GET", "/v1/models"), 404, "no endpoint '/v1/models'")
    assert_error(server.ask("GET", "/v2/models/M"), 404, "no model 'M'; the model is 'm'")
    assert_error(server.ask("GET", "/v2/models/m/versions/2/ready"), 404, "version is '2'")
    assert_error(server.ask("GET", INFER), 405, "expected POST")


@pytest.mark.parametrize("data", [[1, 2.5], [[1, 2.5]]])
def test_json_data_is_flat_or_nested(server, data):
    status, response, rest = server.post({"id": "42", "inputs": [S, X | {"data": data}]})
    assert (status, response["id"], response["model_name"], rest) == (200, "42", "m", b"")
    assert response["outputs"] == [
        {"name": "y", "datatype": "FP32", "shape": [1, 2], "data": [-1, -2.5]},
        {"name": "t", "datatype": "BYTES", "shape": [1], "data": ["éé"]},
    ]


def test_binary_data_follows_the_order_of_the_json(server):
    request = {
        "inputs": [binary(S, 7), binary(X, 8)],
        "outputs": [{"name": "t"}, {"name": "y"}],
        "parameters": {"binary_data_output": True},
    }
    data = b"\3\0\0\0\xff\0a" + struct.pack("<2f", 1, 2)
    _, response, rest = server.post(request, data)
    assert [entry["parameters"]["binary_data_size"] for entry in response["outputs"]] == [10, 8]
    assert rest == b"\6\0\0\0\xff\0a\xff\0a" + struct.pack("<2f", -1, -2)

    request["outputs"][1]["parameters"] = {"binary_data": False}
    _, response, rest = server.post(request, data)
    assert (response["outputs"][1]["data"], len(rest)) == ([-1, -2], 10)

    request["outputs"][0]["parameters"] = {"binary_data": False}
    assert_error(server.post(request, data), 400, "output 't' is not UTF-8")


@pytest.mark.parametrize(
    ("onnx_type", "datatype", "dtype", "values"),
    [
        ("bool", "BOOL", bool, [True, False]),
        ("int8", "INT8", np.int8, [-128, 127]),
        ("int32", "INT32", np.int32, []),
        ("int64", "INT64", np.int64, [-(2**63), 2**63 - 1]),
        ("uint64", "UINT64", np.uint64, [1, 2**64 - 1]),
        ("float16", "FP16", np.float16, [65504, 0.5]),
        ("bfloat16", "BF16", ml_dtypes.bfloat16, [1.5, -2]),
        ("double", "FP64", np.float64, [0.1, float("inf")]),
    ],
)
def test_datatypes_cross_between_json_and_binary(onnx_type, datatype, dtype, values):
    server, data = identity(onnx_type), np.array(values, dtype).tobytes()
    entry = {"name": "x", "datatype": datatype, "shape": [len(values)], "data": values}
    status, _, rest = server.post({"inputs": [entry], "parameters": {"binary_data_output": True}})
    assert (status, rest) == (200, data)
    _, response, _ = server.post({"inputs": [binary(entry, len(data))]}, data)
    assert response["outputs"] == [entry | {"name": "y"}]


def test_a_scalar_has_one_element():
    entry = {"name": "x", "datatype": "FP32", "shape": [], "data": [2]}
    _, response, _ = Server("g (float x) => (y) { y = Neg(x) }").post({"inputs": [entry]})
    assert response["outputs"] == [entry | {"name": "y", "data": [-2]}]


@pytest.mark.parametrize(
    ("inputs", "data", "message"),
    [
        ({}, b"", "'inputs' is an object, expected an array"),
        ([X, 3], b"", "an input is an integer, expected an object"),
        ([X], b"", "the inputs ['s'] are missing"),
        ([X, S, X], b"", "input 'x' is given twice"),
        ([X | {"name": "z"}], b"", "no input 'z'; the inputs are ['x', 's']"),
        ([{"name": "x"}], b"", "input 'x': 'datatype' is missing"),
        ([X | {"datatype": "FP64"}], b"", "the datatype is 'FP64', expected 'FP32'"),
        ([X | {"shape": [-1, 2]}], b"", "a dimension is -1"),
        ([X | {"shape": [1.0, 2]}], b"", "a dimension is a float"),
        ([X | {"shape": [1] * 33}], b"", "the rank is 33"),
        ([X | {"shape": [2**40, 2]}], b"", "the data has the shape [2]"),
        ([X | {"shape": [2**62, 2**62, 0], "data": []}], b"", "input 'x'"),
        ([X | {"shape": [2, 1]}, S], b"", "input 'x'"),
        ([X | {"data": [[1], [2]]}], b"", "the data has the shape [2, 1]"),
        ([X | {"data": [1, [2]]}], b"", "an element is an array"),
        ([X | {"data": [1, "2"]}], b"", "an element is a string, expected a float"),
        ([X | {"data": [1, None]}], b"", "an element is null"),
        ([X | {"data": [1, 1e39]}], b"", "too large for FP32"),
        ([X | {"data": [1, 10**400]}], b"", "too large"),
        ([S | {"data": ["\ud800"]}], b"", "surrogates not allowed"),
        ([X | {"parameters": {"shared_memory_region": "r"}}], b"", "is not supported"),
        ([X | binary(X, 8)], bytes(8), "both 'data' and 'binary_data_size'"),
        ([binary(X, 8)], bytes(4), "'binary_data_size' is 8, and 4 bytes are left"),
        ([binary(X, -8)], bytes(8), "'binary_data_size' is -8"),
        ([binary(X, 4)], bytes(4), "it has 4 bytes, expected 8"),
        ([binary(X, 8), S], bytes(9), "1 bytes of binary data belong to no input"),
        ([binary(S, 5)], b"\2\0\0\0a", "ends within element 0"),
        ([binary(S | {"shape": [2**60]}, 4)], bytes(4), "ends within element 1"),
        ([binary(S, 6)], b"\1\0\0\0ab", "1 bytes follow"),
    ],
)
def test_bad_inputs(server, inputs, data, message):
    assert_error(server.post({"inputs": inputs}, data), 400, message)


def test_elements_must_fit_their_type():
    entry = {"name": "x", "datatype": "UINT8", "shape": [1]}
    for value, message in ((256, "0 to 255"), (-1, "0 to 255"), (1.5, "float"), (True, "boolean")):
        assert_error(identity("uint8").post({"inputs": [entry | {"data": [value]}]}), 400, message)
    request = {"inputs": [binary(entry | {"datatype": "BOOL"}, 1)]}
    assert_error(identity("bool").post(request, b"\2"), 400, "neither 0 nor 1")


def test_bad_outputs(server):
    top_three = {"name": "y", "parameters": {"classification": 3}}
    for entry, message in (({"name": "x"}, "no output 'x'"), (top_three, "not supported")):
        assert_error(server.post({"inputs": [X, S], "outputs": [entry]}), 400, message)


@pytest.mark.parametrize(
    ("body", "headers", "status", "message"),
    [
        (b"", {}, 400, "not valid JSON"),
        (b'{"\xff', {}, 400, "not valid JSON"),
        (b"[" * 100_000, {}, 400, "not valid JSON"),
        (b"[]", {}, 400, "the request is an array"),
        (GOOD, {"inference-header-content-length": "many"}, 400, "is 'many', expected 0 to"),
        (GOOD, {"inference-header-content-length": 999}, 400, "is '999', expected 0 to"),
        (GOOD, {"content-length": 200_001}, 413, "limit of 200000 bytes"),
        (GOOD, {"content-encoding": "br"}, 415, "expected gzip or deflate"),
        (GOOD, {"content-encoding": "gzip"}, 400, "not valid gzip"),
        (gzip.compress(GOOD)[:-1], {"content-encoding": "gzip"}, 400, "not one whole"),
        (gzip.compress(bytes(200_001)), {"content-encoding": "gzip"}, 413, "decompresses to over"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_bodies(server, body, headers, status, message):
    assert_error(server.ask("POST", INFER, [body], headers), status, message)


def test_bodies_may_be_compressed_or_padded_to_the_limit(server):
    expected, padded = server.ask("POST", INFER, [GOOD]), GOOD.ljust(200_000)
    assert expected[0] == 200
    for encoding, body in (
        ("gzip", gzip.compress(padded)),
        ("Deflate", zlib.compress(GOOD)),
        ("identity", padded),
        ("identity", b"\xef\xbb\xbf" + GOOD + b"\r\n"),
    ):
        assert server.ask("POST", INFER, [body], {"content-encoding": encoding}) == expected


def test_an_endless_body_is_cut_off(server):
    assert_error(server.ask("POST", INFER, itertools.repeat(bytes(1000))), 413, "over the limit")


def test_a_full_queue_refuses_inference_alone_and_empties():
    server = Server(max_queue=2)

    async def flood():
        posts = [server.exchange("POST", INFER, [GOOD]) for _ in range(3)]
        return await asyncio.gather(*posts, server.exchange("GET", "/v2/health/ready"))

    for _ in range(2):
        responses = asyncio.run(flood())
        assert [response[0] for response in responses] == [200, 200, 503, 200]
        assert_error(responses[2], 503, "the queue is full")


def test_a_request_that_times_out_leaves_the_queue():
    server = Server(max_queue=1, timeout=0.01)
    server.delay = 3600
    for _ in range(2):
        assert_error(server.ask("POST", INFER, [GOOD]), 504, "limit of 0.01 s")


def test_bad_calls_do_not_fail_their_batch(server):
    wide = json.dumps({"inputs": [X | {"shape": [1, 3], "data": [1, 2, 3]}, S]}).encode()
    other = json.dumps({"inputs": [X | {"data": [3, 4]}, S]}).encode()
    replies = server.model.answer([Call(body) for body in (b"{", GOOD, wide, other)])
    assert [reply.status for reply in replies] == [400, 200, 400, 200]
    answers = [json.loads(reply.body)["outputs"][0]["data"] for reply in replies[1::2]]
    assert answers == [[-1, -2.5], [-3, -4]]


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (None, [], "No such file"),
        (TWO_PORTS, ["--name", "a/b"], "the name is 'a/b'"),
        (TWO_PORTS, ["--port", "0"], "pip install 'ingot-rt[ray]'"),
        ("g (float[1] x) => (y) { y = Neg(x) }", ["--max-batch", "2"], "cannot batch"),
        ("g (float[1] x) => (y) { y = SequenceConstruct(x) }", [], "'y' is a seq(tensor(float))"),
    ],
)
def test_the_command_refuses_before_it_starts_ray(
    text, flags, message, tmp_path, capsys, monkeypatch
):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr(serve.os, "environ", {})
    if text:
        build(model(text)).save(tmp_path / "m.engine")
    assert serve.main([str(tmp_path / "m.engine"), *flags]) == 1
    assert message in capsys.readouterr().err


def test_the_command_refuses_a_port_in_use(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    build(model(TWO_PORTS)).save(tmp_path / "m.engine")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert serve.main([str(tmp_path / "m.engine"), "--port", port]) == 1
    assert f"('127.0.0.1', {port})" in capsys.readouterr().err


@pytest.mark.parametrize(("dims", "shape"), [("6", [6]), ("N,2", [3, 2]), ("N,M,3", [1, 2, 3])])
def test_a_body_with_no_json_is_the_only_input(dims, shape):
    server, x = Server(f"g (float[{dims}] x) => (y) {{ y = Neg(x) }}"), np.arange(6, dtype="f4")
    status, response, data = server.ask("POST", INFER, [x.tobytes()], NO_JSON)
    assert (status, response["outputs"][0]["shape"], data) == (200, shape, (-x).tobytes())
    for body in (x[:5].tobytes(), x.tobytes() + b"!"):
        assert_error(server.ask("POST", INFER, [body], NO_JSON), 400, "'x', sent with no JSON")


def test_a_body_with_no_json_may_be_a_string_but_not_two_inputs(server):
    assert identity("string").ask("POST", INFER, [b"abc"], NO_JSON)[2] == b"\3\0\0\0abc"
    assert_error(server.ask("POST", INFER, [b"abc"], NO_JSON), 400, "the model has 2")


@pytest.mark.parametrize("fault", [ingot.EngineError, ingot.FileError, ingot.OutOfMemoryError])
def test_the_servers_own_fault_is_not_blamed_on_the_request(fault, monkeypatch):
    def fail(*_):
        raise fault("the device is lost")

    monkeypatch.setattr(ingot.Engine, "run", fail)
    assert_error(Server().ask("POST", INFER, [GOOD]), 500, "the device is lost")
