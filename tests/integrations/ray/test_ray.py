"""Ray Serve through Triton's client, and Ray Data. `make integration-ray` runs these.

Ray asks cloud providers' metadata addresses where it is. So every test here fails, before Ray is
imported, unless loopback is the only network interface.
"""

import http.client
import itertools
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx.parser
import psutil
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import ingot

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
DIGITS = EXAMPLES / "digits/model.onnx"
SAMPLES = EXAMPLES / "digits/samples.txt"
CLIENTS = 8
MAX_BYTES = 1 << 20
PATIENCE = 240  # seconds, after which a wait counts as a hang
TEXT_MODEL = """<ir_version: 10, opset_import: ["": 21]>
    g (float[N,W] x, string[N] s) => (y, t) { y = Neg(x) t = StringConcat(s, s) }"""


def require_loopback_alone():
    others = [name for _, name in socket.if_nameindex() if name != "lo"]
    if others:
        pytest.fail(
            f"refusing to start Ray beside the interfaces {others}; use make integration-ray"
        )


@pytest.fixture(scope="module", autouse=True)
def _isolated():
    require_loopback_alone()
    # Not pytest's folder, whose name is too long for the sockets that Ray puts there.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", folder)
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.delenv("RAY_ADDRESS", raising=False)
        yield


def test_another_interface_is_refused(monkeypatch):
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    with pytest.raises(pytest.fail.Exception, match="eth0"):
        require_loopback_alone()


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engines")
    for name, model in (("digits", DIGITS), ("text", onnx.parser.parse_model(TEXT_MODEL))):
        ingot.build(model, device="cpu", optimization_level=0).save(folder / f"{name}.engine")
    return folder


@pytest.fixture(scope="module")
def reference():
    return ingot.build(DIGITS, device="cpu", reference=True)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def serving(engine, *flags):
    """Runs the command, and gives its address and process. It must leave no process behind."""
    log = engine.with_suffix(".log")
    command = [sys.executable, "-m", "ingot.serve", engine, "--port=0", *flags]
    with log.open("w") as output:
        process = psutil.Popen(command, stdout=output)

    def announced():
        assert process.poll() is None
        return re.search(r"Serving \w+ on (127.0.0.1) port (\d+)\n", log.read_text())

    try:
        yield ":".join(wait_until(announced).groups()), process
    finally:
        if process.poll() is None:
            children = process.children(recursive=True)
            process.terminate()
            process.wait(PATIENCE)
            wait_until(lambda: not any(map(is_running, children)))


def tensor(name, array, binary=True):
    entry = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    return entry.set_data_from_numpy(array, binary)


def images(count, seed):
    return np.random.default_rng(seed).integers(0, 17, (count, 1, 8, 8)).astype(np.float32)


class Load:
    """Clients that send requests of 1 to 3 images, some of them bad, and check every answer."""

    def __init__(self, address, reference):
        self.address, self.reference = address, reference
        self.answers, self.errors = [], []
        self.stop = threading.Event()

    def __enter__(self):
        self.pool = ThreadPoolExecutor(CLIENTS)
        self.clients = [self.pool.submit(self.client, index) for index in range(CLIENTS)]
        return self

    def __exit__(self, *_):
        self.stop.set()
        self.pool.shutdown()
        for client in self.clients:
            client.result()

    def until(self, condition):
        wait_until(lambda: condition() or any(client.done() for client in self.clients))

    def replicas(self):
        return {answer["replica"] for answer in self.answers}

    def client(self, index):
        with triton.InferenceServerClient(self.address, network_timeout=PATIENCE) as client:
            for seed in itertools.count(index, CLIENTS):
                if self.stop.is_set():
                    return
                try:
                    self.request(client, seed)
                except InferenceServerException as error:
                    self.errors.append((error.status(), error.message()))

    def request(self, client, seed):
        image, binary = images(1 + seed % 3, seed), seed % 5 > 0
        if seed % 7 == 0:
            with pytest.raises(InferenceServerException) as caught:
                client.infer("digits", [tensor("image", image[..., :7])])
            if caught.value.status() != "400":
                raise caught.value
            assert "input 'image'" in caught.value.message()
            return
        outputs = [triton.InferRequestedOutput("probabilities", binary)]
        inputs = [tensor("image", image, binary)]
        result = client.infer("digits", inputs, outputs=outputs, request_id=str(seed))
        (expected,) = self.reference.run({"image": image})
        np.testing.assert_allclose(result.as_numpy("probabilities"), expected, atol=1e-5)
        assert result.get_response()["id"] == str(seed)
        self.answers.append(result.get_response()["parameters"])


def run_example(name, *arguments, **environment):
    command = [sys.executable, EXAMPLES / name, *arguments, SAMPLES]
    output = subprocess.check_output(
        command, env=os.environ | environment, text=True, timeout=PATIENCE
    )
    right, total = map(int, re.search(r"(\d+) of (\d+) right", output).groups())
    assert total == len(SAMPLES.read_text().splitlines())
    assert right > 0.97 * total


class TestOneCommand:
    @pytest.fixture(scope="class")
    @staticmethod
    def server(engines):
        flags = ["--replicas=2", "--max-batch=8", f"--max-request-bytes={MAX_BYTES}"]
        with serving(engines / "digits.engine", *flags) as started:
            yield started

    def test_health_and_metadata(self, server):
        with triton.InferenceServerClient(server[0]) as client:
            assert client.is_server_live()
            assert client.is_server_ready()
            assert client.is_model_ready("digits", "1")
            assert not client.is_model_ready("other")
            assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
            expected = {"name": "image", "datatype": "FP32", "shape": [-1, 1, 8, 8]}
            assert client.get_model_metadata("digits")["inputs"] == [expected]

    def test_every_port_is_on_loopback(self, server):
        exposed = [
            (process.name(), connection.laddr)
            for process in [server[1], *server[1].children(recursive=True)]
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN
            and connection.laddr.ip not in ("127.0.0.1", "::ffff:127.0.0.1", "::1")
        ]
        assert exposed == []

    def test_example(self, server):
        run_example("triton_client.py", server[0])

    @pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
    def test_a_large_request_is_refused(self, server, compression):
        inputs = [tensor("image", np.zeros((MAX_BYTES // 64, 1, 8, 8), np.float32))]
        with (
            triton.InferenceServerClient(server[0]) as client,
            pytest.raises(InferenceServerException, match=rf"\[413\].*limit of {MAX_BYTES} bytes"),
        ):
            client.infer("digits", inputs, request_compression_algorithm=compression)

    def test_a_large_stream_is_refused(self, server):
        connection = http.client.HTTPConnection(server[0], timeout=PATIENCE)
        connection.request("POST", "/v2/models/digits/infer", itertools.repeat(bytes(MAX_BYTES), 4))
        response = connection.getresponse()
        assert response.status == 413
        assert "over the limit" in json.load(response)["error"]
        connection.close()

    def test_two_replicas_under_load(self, server, reference):
        with Load(server[0], reference) as load:
            load.until(lambda: len(load.answers) >= 500)
        assert load.errors == []
        assert len(load.replicas()) == 2
        assert max(answer["requests_gathered"] for answer in load.answers) > 1

    def test_a_killed_replica_is_replaced(self, server, reference):
        children = server[1].children(recursive=True)
        replicas = [child for child in children if "ServeReplica" in " ".join(child.cmdline())]
        assert len(replicas) == 2
        with Load(server[0], reference) as load:
            load.until(lambda: len(load.answers) >= 100 and len(load.replicas()) == 2)
            replicas[0].kill()
            load.until(lambda: len(load.replicas()) == 3)
        print(f"{len(load.answers)} right answers and {len(load.errors)} errors")
        assert set(load.errors) <= {("503", "a replica stopped before it answered; try again")}
        with Load(server[0], reference) as load:
            load.until(lambda: len(load.answers) >= 100 and len(load.replicas()) == 2)
        assert load.errors == []


class TestTwoNodes:
    @pytest.fixture(scope="class")
    @staticmethod
    def cluster():
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # stays on loopback
            import ray.cluster_utils  # noqa: PLC0415 - only once the network is known to be empty

            nodes = ray.cluster_utils.Cluster()
            try:
                for _ in range(2):
                    nodes.add_node(num_cpus=1, include_dashboard=False)
                ray.init(nodes.address)
                yield nodes
            finally:
                ray.shutdown()
                nodes.shutdown()

    def test_each_row_returns_once(self, cluster, engines, reference):
        import ray.data  # noqa: PLC0415

        import ingot.ray  # noqa: PLC0415

        image = images(3001, 0)
        items = [{"id": index, "image": cell} for index, cell in enumerate(image)]
        dataset = ray.data.from_items(items, override_num_blocks=24)
        dataset.context.wait_for_min_actors_s = PATIENCE  # or the first to start may do it all
        job = ingot.ray.predict(dataset, engines / "digits.engine", max_batch=32, workers=2)
        done = job.materialize()
        rows = sorted(done.take_all(), key=lambda row: row["id"])
        assert [row["id"] for row in rows] == list(range(len(image)))
        assert set(rows[0]) == {"id", "probabilities"}
        (expected,) = reference.run({"image": image})
        np.testing.assert_allclose([row["probabilities"] for row in rows], expected, atol=1e-5)
        assert "2 nodes used" in done.stats()

    def test_strings_and_rows_of_different_shapes(self, cluster, engines):
        import ray.data  # noqa: PLC0415

        import ingot.ray  # noqa: PLC0415

        items = [{"x": np.full(1 + i % 3, i, np.float32), "s": f"é{i}"} for i in range(20)]
        dataset = ray.data.from_items(items, override_num_blocks=1)
        rows = ingot.ray.predict(dataset, engines / "text.engine", max_batch=4).take_all()
        assert [row["t"] for row in rows] == [item["s"] * 2 for item in items]
        assert [row["y"].tolist() for row in rows] == [(-item["x"]).tolist() for item in items]

    @pytest.mark.parametrize(
        ("columns", "message"),
        [
            ({"picture": images(2, 0)}, r"\['image'\] are not among the columns \['picture'\]"),
            ({"image": images(2, 0), "probabilities": np.ones(2)}, "would replace columns"),
            ({"image": images(2, 0).astype(float)}, "float64, expected float32"),
        ],
    )
    def test_wrong_columns(self, cluster, engines, columns, message):
        from ingot.ray import Predictor, SharedEngine  # noqa: PLC0415

        predictor = Predictor(SharedEngine((engines / "digits.engine").read_bytes()), 4)
        with pytest.raises(ingot.ArgumentError, match=message):
            predictor(columns)

    def test_example(self, cluster, engines):
        run_example("ray_data.py", engines / "digits.engine", RAY_ADDRESS=cluster.address)

    def test_a_server_of_bytes_joins_the_cluster(self, cluster, engines):
        x = np.float32([[1, 2], [3, 4]])
        with (
            serving(engines / "text.engine", f"--address={cluster.address}") as (address, _),
            triton.InferenceServerClient(address, network_timeout=PATIENCE) as client,
        ):
            for binary, strings in ((True, [b"\xff\0", b""]), (False, ["é", "b"])):
                inputs = [tensor("s", np.array(strings, object), binary), tensor("x", x, binary)]
                outputs = [triton.InferRequestedOutput(name, binary) for name in "ty"]
                result = client.infer(
                    "text", inputs, outputs=outputs, request_compression_algorithm="gzip"
                )
                assert result.as_numpy("t").tolist() == [text * 2 for text in strings]
                assert result.as_numpy("y").tolist() == (-x).tolist()
