"""A chat server that says what a test tells it to, when the test tells it to."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from benchtest.chat.protocols.route import CHAT, protocol_at
from benchtest.chat.stream import ReplyParser

ALL_PROTOCOLS = ("messages", "responses")
DONE = "data: [DONE]\n\n"
HANG = 3600.0


@dataclass
class Whole:
    """A reply that is not a stream."""

    status: int
    body: object


def chunk(finish=None, model="scripted", **delta):
    return {"model": model, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def usage(prompt, output, cached=0):
    counts = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
    if cached is not None:
        counts["prompt_tokens_details"] = {"cached_tokens": cached}
    return {"choices": [], "usage": counts}


def says(text, finish="stop", gap_s=0.002, prompt=None, cached=0):
    """Stream `text`, four characters to a token. `prompt` defaults to a quarter of the request's size."""
    pieces = [text[at : at + 4] for at in range(0, len(text), 4)]

    def steps(request):
        for piece in pieces:
            yield gap_s
            yield chunk(content=piece)
        yield from (chunk(finish), usage(prompt or prompt_tokens(request), len(pieces), cached), DONE)

    return steps


def calls_tools(*calls, output=50, prompt=None, cached=0):
    """Send whole tool calls, each given as (name, arguments)."""

    def steps(request):
        for index, (name, arguments) in enumerate(calls):
            function = {"name": name, "arguments": json.dumps(arguments)}
            call_id = f"call_{len(request['messages'])}_{index}"
            yield chunk(
                tool_calls=[{"index": index, "id": call_id, "type": "function", "function": function}]
            )
        yield from (chunk("tool_calls"), usage(prompt or prompt_tokens(request), output, cached), DONE)

    return steps


def prompt_tokens(request):
    return len(json.dumps([request["messages"], request.get("tools")])) // 4


class ScriptedServer(ThreadingTCPServer):  # HTTPServer's reverse DNS look-up can stall a Mac
    """Answers the nth chat request with the nth reply, and later ones with the last.

    A reply is a `Whole`, a list of steps, or a function from the request to a reply. A step is a number
    (seconds to wait), a dict (one event) or text or bytes (sent as they are). benchtest's warm-up is
    answered apart, and is not in `requests`.

    It also speaks each of `protocols`. Replies are still scripted, and `requests` still kept, in the form
    of chat completions; `originals` has each request as it came, after its protocol's name.
    """

    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(
        self,
        *replies,
        port=0,
        models=("scripted",),
        key=None,
        chat_paths=("/chat/completions", "/messages"),
        protocols=(),
        ctx_tokens=None,
    ):
        super().__init__(("127.0.0.1", port), _Handler)
        self.server_port = self.server_address[1]
        self.replies, self.models, self.key = replies, models, key
        self.requests, self.headers, self.chat_paths = [], [], chat_paths
        self.protocols, self.originals, self.ctx_tokens = protocols, [], ctx_tokens
        self.closing, self.lock = threading.Event(), threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def reply_to(self, request, headers):
        if self.key and headers.get("Authorization") != f"Bearer {self.key}":
            reply = Whole(401, {"error": "invalid key"})
        elif "X-Benchtest-Warmup" in headers:
            reply = says("ready")
        else:
            with self.lock:
                reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
                self.requests.append(request)
                self.headers.append(dict(headers))
        while callable(reply):
            reply = reply(request)
        return reply


def _as_bytes(step):
    if isinstance(step, dict):
        return f"data: {json.dumps(step)}\n\n".encode()
    return step.encode() if isinstance(step, str) else step


def _spoken(reply, writer, streams):
    """A reply in another protocol."""
    parser = ReplyParser()

    def steps():
        yield writer.begin()
        for step in reply:
            yield step if isinstance(step, (int, float)) else writer.write(parser.feed(_as_bytes(step)))
        yield writer.end(parser.finish())

    if not isinstance(reply, Whole):
        if streams:
            return steps()
        parser.feed(b"".join(_as_bytes(step) for step in reply if not isinstance(step, (int, float))))
        return Whole(200, writer.whole(parser.finish()))
    parser.feed(reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode())
    whole = parser.finish()
    return Whole(*writer.error(reply.status, whole.error)) if whole.error else Whole(200, writer.whole(whole))


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        entry = {"object": "model", "max_model_len": self.server.ctx_tokens}
        listed = {"object": "list", "data": [{"id": name, **entry} for name in self.server.models]}
        self.send_whole(
            Whole(200, listed) if self.path == "/v1/models" else Whole(404, {"error": "no route"})
        )

    def do_POST(self):
        due = time.perf_counter()
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        protocol = protocol_at(self.path.partition("?")[0])
        if not (protocol and protocol.name in self.server.protocols):
            protocol = CHAT
        if protocol is CHAT and not self.path.endswith(self.server.chat_paths):
            return self.send_whole(Whole(404, {"error": "no route"}))
        if "X-Benchtest-Warmup" not in self.headers:
            self.server.originals.append((protocol.name, request))
        reply = self.server.reply_to(protocol.to_chat(request), self.headers)
        if protocol is not CHAT:
            reply = _spoken(reply, protocol.writer(request), request.get("stream"))
        with contextlib.suppress(ConnectionError):
            if isinstance(reply, Whole):
                return self.send_whole(reply)
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for step in reply:
                if isinstance(step, (int, float)):
                    due += step  # from the request's arrival, so that one late write delays no other
                    if self.server.closing.wait(max(0, due - time.perf_counter())):
                        return
                else:
                    self.wfile.write(_as_bytes(step))

    def send_whole(self, reply):
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
