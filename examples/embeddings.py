"""A text-embedding service on loopback, for a BERT-like model such as all-MiniLM-L6-v2.

    python embeddings.py MODEL.onnx tokenizer.json [--port 8000] [--cache FOLDER]
    curl http://127.0.0.1:8000/embed -d '{"texts": ["a first text", "another"]}'

Each request has a thread, and all share one engine, which runs without the GIL.
Needs tokenizers 1.0 or later.
"""

import argparse
import contextlib
import json
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from tokenizers import Padding, Tokenizer, Truncation

import ingot

MOST_BYTES, MOST_TEXTS, MOST_TOKENS = 1 << 20, 64, 256


class Service(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, port: int, engine: ingot.Engine, tokenizer: Tokenizer) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        tokenizer.truncation = Truncation(MOST_TOKENS)
        tokenizer.padding = Padding()  # to the longest of a batch: a new shape costs little
        self.engine, self.tokenizer = engine, tokenizer.compile()

    def embed(self, texts: list[str]) -> list[list[float]]:
        """The mean of each text's tokens, scaled to length 1."""
        encodings = self.tokenizer.encode_batch(texts)
        given = {
            "input_ids": np.array([encoding.ids for encoding in encodings]),
            "attention_mask": np.array([encoding.attention_mask for encoding in encodings]),
            "token_type_ids": np.array([encoding.type_ids for encoding in encodings]),
        }
        tokens = self.engine.run({port.name: given[port.name] for port in self.engine.inputs})[0]
        sums = (tokens * given["attention_mask"][..., None]).sum(axis=1)
        return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).tolist()


class Handler(BaseHTTPRequestHandler):
    server: Service
    timeout = 10

    def do_POST(self) -> None:
        if self.path != "/embed":
            self.reply(HTTPStatus.NOT_FOUND, {"error": "the only path is /embed"})
            return
        try:
            texts = self.read_texts()
        except (ValueError, RecursionError) as error:
            self.reply(HTTPStatus.BAD_REQUEST, {"error": str(error)})
        else:
            self.reply(HTTPStatus.OK, {"embeddings": self.server.embed(texts)})

    def read_texts(self) -> list[str]:
        size = int(self.headers.get("Content-Length", 0))
        if not 0 < size <= MOST_BYTES:
            raise ValueError(f"the body has {size} bytes, expected 1 to {MOST_BYTES}")
        body = json.loads(self.rfile.read(size))
        texts = body.get("texts") if isinstance(body, dict) else None
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise ValueError('expected {"texts": [strings]}')
        if not 0 < len(texts) <= MOST_TEXTS:
            raise ValueError(f"there are {len(texts)} texts, expected 1 to {MOST_TEXTS}")
        "".join(texts).encode()  # JSON can spell half a surrogate pair, which is not text.
        return texts

    def reply(self, status: HTTPStatus, body: object) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("tokenizer")
    parser.add_argument("--port", type=int, default=8000, help="0 is any free one")
    parser.add_argument("--cache", type=Path, help="tune the engine once, and keep it here")
    args = parser.parse_args()
    engine = ingot.build(
        args.model, engine_cache=args.cache, optimization_level=3 if args.cache else 0
    )
    with Service(args.port, engine, Tokenizer.from_file(args.tokenizer)) as service:
        print(f"Listening on http://127.0.0.1:{service.server_port}/embed", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            service.serve_forever()


if __name__ == "__main__":
    main()
