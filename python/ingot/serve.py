"""Serves an engine file over KServe's v2 HTTP protocol, from replicas on Ray Serve."""

import argparse
import os
import re
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from ._engine import Engine
from ._errors import ArgumentError, Error, UnsupportedError
from ._service import Limits, Model

__all__ = ["main"]


def _number(kind: type, least: float, most: float = 2**40) -> Callable[[str], float]:
    def number(text: str) -> float:
        value: float = kind(text)
        if not least <= value <= most:
            expected = f"{least} or more" if value < least else f"{least} to {most}"
            raise argparse.ArgumentTypeError(f"it is {text}, expected {expected}")
        return value

    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m ingot.serve", description=__doc__)
    parser.add_argument("engine", type=Path, help="the engine file")
    parser.add_argument("--name", help="the model's name in URLs (default: the file's stem)")
    parser.add_argument("--address", help="a Ray cluster to join (default: start one)")
    count, amount = _number(int, 1), _number(float, 0)
    for flag, kind, default, meaning in (
        ("--host", str, "127.0.0.1", "the address to listen on"),
        ("--port", _number(int, 0, 65535), 8000, "the port to listen on; 0 is any free one"),
        ("--replicas", count, 1, "how many processes load the engine"),
        ("--threads", count, 1, "the CPUs of each replica"),
        ("--gpus", amount, 0, "the share of a GPU of each replica"),
        ("--max-batch", count, Limits.max_batch, "the most rows to join; rows must be independent"),
        ("--batch-wait-ms", amount, 2, "how long a request waits for others to join it"),
        ("--max-request-bytes", count, Limits.max_request_bytes, "the largest body"),
        ("--max-queue", count, Limits.max_queue, "the most requests in the server at once"),
        ("--timeout", _number(float, 0.001), Limits.timeout, "the seconds that a request may take"),
    ):
        parser.add_argument(flag, type=kind, default=default, help=f"{meaning} (default {default})")
    return parser


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    # A reply's headers and body are two writes, which must not wait for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _serve(options: argparse.Namespace) -> None:
    # Ray is slow to start, so all that can be refused without it is refused first.
    name = options.name or options.engine.stem
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise ArgumentError(f"the name is {name!r}; give a --name of letters, digits and _ . -")
    limits = Limits(
        options.max_batch, options.max_request_bytes, options.max_queue, options.timeout
    )
    engine = options.engine.read_bytes()
    metadata = Model(name, Engine.load(engine, device="cpu"), limits).metadata
    with _listen(options.host, options.port) as listener:
        # Ray reads these when it is imported. The second keeps its own ports on loopback.
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        if not options.address:
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        try:
            from . import _deployment  # noqa: PLC0415
        except ImportError as cause:
            raise UnsupportedError(f"{cause}; serving needs: pip install 'ingot-rt[ray]'") from None
        batch_wait = options.batch_wait_ms / 1000
        layout = _deployment.Layout(
            options.address, options.replicas, options.threads, options.gpus, batch_wait
        )
        _deployment.run(engine, metadata, layout, limits, listener)


def main(arguments: list[str] | None = None) -> int:
    try:
        _serve(_parser().parse_args(arguments))
    except (Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        pass
    return 0


if __name__ == "__main__":
    sys.exit(main())
