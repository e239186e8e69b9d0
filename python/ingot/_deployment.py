"""Replicas of a model on Ray Serve, behind an HTTP front.

Serve's own proxy is not used: it buffers a body of any size while the request waits for a
replica, and its errors are not in the protocol's form.
"""

import asyncio
import socket
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray
import uvicorn
from ray import serve
from ray.exceptions import RayActorError, RayError
from ray.serve.exceptions import RayServeException

from ._errors import ArgumentError
from ._kserve import Call, Reply, RequestError
from ._service import Front, Limits, Model
from .ray import SharedEngine

_HEALTH_CHECK_SECONDS = 2


@dataclass(frozen=True)
class Layout:
    """Where the replicas run, and what each one gets."""

    address: str | None
    replicas: int
    threads: int
    gpus: float
    batch_wait: float


def _confine_replica_port() -> None:
    """Serve gives a replica a gRPC port on every interface, and has no setting for that.

    This moves it to the node's own address, which is loopback on a cluster that the command made.
    """
    module: Any = sys.modules.get("ray.serve._private.replica")
    if add_port := getattr(module, "add_port_to_grpc_server", None):
        host = ray.util.get_node_ip_address()
        address = f"[{host}]:0" if ":" in host else f"{host}:0"
        module.add_port_to_grpc_server = lambda server, _: add_port(server, address)


class Replica:
    def __init__(self, name: str, engine: SharedEngine, limits: Limits, batch_wait: float) -> None:
        _confine_replica_port()
        replica = serve.get_replica_context().replica_id.unique_id
        self._model = Model(name, engine.load(), limits, replica)
        batched: Any = self.infer
        batched.set_max_batch_size(limits.max_batch)
        batched.set_batch_wait_timeout_s(batch_wait)

    @serve.batch
    async def infer(self, calls: list[Call]) -> list[Reply]:
        # Off the event loop, which meanwhile gathers the next batch and answers health checks.
        return await asyncio.to_thread(self._model.answer, calls)


class Replicas:
    """The front's view of a deployment."""

    def __init__(self, application: str, handle: Any) -> None:
        self._application = application
        self._infer = handle.infer

    async def infer(self, call: Call) -> Reply:
        response = self._infer.remote(call)
        try:
            reply: Reply = await response
        except asyncio.CancelledError:
            response.cancel()
            raise
        except RayActorError:
            # Not retried: if this request was the cause, it would stop the other replicas too.
            raise RequestError("a replica stopped before it answered; try again", 503) from None
        except (RayError, RayServeException) as cause:
            reason = str(cause).strip().rpartition("\n")[2]
            raise RequestError(f"the replica failed: {reason}", 500) from None
        return reply

    async def is_ready(self) -> bool:
        status = await asyncio.to_thread(serve.status)
        application = status.applications.get(self._application)
        deployments = application.deployments.values() if application else []
        return any(deployment.replica_states.get("RUNNING") for deployment in deployments)


def run(
    engine: bytes,
    metadata: Mapping[str, Any],
    layout: Layout,
    limits: Limits,
    listener: socket.socket,
) -> None:
    """Serves until the process is interrupted or terminated."""
    with _cluster(layout), _deployed(metadata["name"], engine, layout, limits) as replicas:
        front = Front(metadata, replicas, limits)
        config = uvicorn.Config(front, lifespan="off", ws="none", log_level="warning")
        host, port = listener.getsockname()[:2]
        print(f"Serving {metadata['name']} on {host} port {port}", flush=True)
        uvicorn.Server(config).run([listener])


@contextmanager
def _cluster(layout: Layout) -> Iterator[None]:
    try:
        if layout.address:
            ray.init(layout.address)
        else:
            ray.init("local", num_cpus=layout.replicas * layout.threads, include_dashboard=False)
            # Serve would wait for ever, and this cluster cannot grow.
            needed, found = layout.replicas * layout.gpus, ray.cluster_resources().get("GPU", 0)
            if needed > found:
                raise ArgumentError(f"the replicas need {needed:g} GPUs, and there are {found:g}")
        yield
    finally:
        ray.shutdown()


@contextmanager
def _deployed(name: str, engine: bytes, layout: Layout, limits: Limits) -> Iterator[Replicas]:
    deployment = serve.deployment(
        Replica,
        num_replicas=layout.replicas,
        ray_actor_options={"num_cpus": layout.threads, "num_gpus": layout.gpus},
        max_ongoing_requests=2 * limits.max_batch,  # one batch runs while the next gathers
        health_check_period_s=_HEALTH_CHECK_SECONDS,
        logging_config={"enable_access_log": False},
    )
    bound = deployment.bind(name, SharedEngine(engine), limits, layout.batch_wait)
    application = f"{name}-{uuid.uuid4().hex[:8]}"  # servers may share a cluster
    serve.start(proxy_location="Disabled")
    try:
        yield Replicas(application, serve.run(bound, name=application, route_prefix=None))
    finally:
        serve.delete(application)
