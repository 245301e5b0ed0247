"""A server whose true speed is known, for `selfcheck` and the benchmarks. It is not a model.

The model name chooses the stream: `plain`, `early-role`, `burst-4` or `reasoning`, in any of the three
protocols. What each reply really achieved, which on a busy machine is not what was asked, is served at
/truth. Run as a program, with the tokens per second as its argument, it prints its URL.
"""

from __future__ import annotations

import contextlib
import json
import random
import sys
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from benchtest.chat.protocols.route import protocol_at
from benchtest.chat.protocols.writer import Writer
from benchtest.chat.reply import Reply, Usage
from benchtest.chat.stream import Delta

STREAMS = ("plain", "early-role", "burst-4", "reasoning")
DEFAULT_TOKENS = 200
TTFT_S = 0.5
_KEEP_ALIVE_S = 0.1
# Each is one token in common vocabularies, so that a client which tokenises the reply counts the same.
_WORDS = "the a one small old road town light water house runs near over under and people work"


@dataclass(frozen=True)
class Truth:
    prompt_tokens: int
    ttft_s: float
    tgs: float | None
    first_token_at: float = 0
    """By `time.perf_counter`, which all processes of a machine share."""


class _PacedHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: PacedServer

    def log_message(self, format: str, *args: Any) -> None:
        """/truth is the only record."""

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        if self.path == "/truth":
            self._send_json([vars(truth) for truth in self.server.truths])
        elif self.path == "/v1/models":
            self._send_json({"object": "list", "data": [{"id": name, "object": "model"} for name in STREAMS]})
        else:
            self.send_error(404)

    def do_POST(self) -> None:
        arrived = time.perf_counter()
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not (protocol := protocol_at(self.path)):
            return self.send_error(404)
        writer, request = protocol.writer(request), protocol.to_chat(request)
        tokens = request.get("max_tokens") or request.get("max_completion_tokens") or DEFAULT_TOKENS
        prompt_tokens = sum(len(str(message["content"]).split()) for message in request["messages"])
        if not request.get("stream"):
            return self._send_json(writer.whole(Reply("ready", usage=Usage(prompt_tokens, 0, 1))))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.server.truths.append(
            Truth(prompt_tokens, *self._stream(writer, request["model"], tokens, arrived))
        )
        ending = writer.end(Reply(finish_reason="length", usage=Usage(prompt_tokens, 0, tokens)))
        self._send(_chunked(ending) + _chunked(b""))

    def _stream(
        self, writer: Writer, stream: str, tokens: int, arrived: float
    ) -> tuple[float, float | None, float]:
        tps, burst = self.server.tps, min(tokens, 4 if stream == "burst-4" else 1)
        opening = writer.begin()
        if stream == "early-role":
            self._send(_chunked(opening))
            opening = b""
            while time.perf_counter() + _KEEP_ALIVE_S < arrived + TTFT_S:
                self._send(_chunked(writer.keep_alive()))
                time.sleep(_KEEP_ALIVE_S)
        rng, words = random.Random(tokens), _WORDS.split()
        first_at = last_at = 0.0
        for sent in range(0, tokens, burst):
            size = min(burst, tokens - sent)
            text = "".join(f" {word}" for word in rng.choices(words, k=size))
            delta = Delta("reasoning" if stream == "reasoning" and sent < tokens // 2 else "content", text)
            event, opening = _chunked(opening + writer.write([delta])), b""
            # From the request's arrival, so that one late write delays no other.
            if (early_s := arrived + TTFT_S + (sent + size - burst) / tps - time.perf_counter()) > 0:
                time.sleep(early_s)
            last_at = time.perf_counter()
            first_at = first_at or last_at
            self._send(event)
        tgs = (tokens - burst) / (last_at - first_at) if tokens > burst else None
        return first_at - arrived, tgs, first_at

    def _send(self, data: bytes) -> None:
        self.wfile.write(data)

    def _send_json(self, value: object) -> None:
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self._send(body)


def _chunked(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


class PacedServer(ThreadingTCPServer):
    """Not HTTPServer, whose reverse DNS look-up can take half a minute on a Mac."""

    daemon_threads = True
    request_queue_size = 128  # macOS resets the connections that overflow it

    def __init__(self, tps: float) -> None:
        super().__init__(("127.0.0.1", 0), _PacedHandler)
        self.tps = tps
        self.truths: list[Truth] = []


if __name__ == "__main__":
    with PacedServer(float(sys.argv[1])) as server:
        print(f"http://127.0.0.1:{server.server_address[1]}/v1", flush=True)
        server.serve_forever()
