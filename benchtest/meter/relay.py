"""Carries one request to the server and its reply to the client, noting when each piece arrived."""

from __future__ import annotations

import http.client
import json
import socket
import time
from collections.abc import Callable
from dataclasses import replace

from benchtest.chat import anthropic
from benchtest.chat.cancel import Cancel
from benchtest.chat.http import MAX_BODY_BYTES, READ_BYTES, TRANSPORT_ERRORS, exchange
from benchtest.chat.reply import Reply
from benchtest.chat.stream import ReplyParser
from benchtest.chat.target import Json, Target
from benchtest.meter.timing import Arrivals

# Pieces are stamped and forwarded at once, but parsed in batches, which takes a fraction of the CPU.
PARSE_EVERY_S = 0.1
# What is left of a `[DONE]` line that was split between two reads is shorter than this.
_SHORT_PIECE_BYTES = 16
_MIN_SECRET_CHARS = 8


class Relay:
    def __init__(self, target: Target, client: socket.socket, cancel: Cancel, on_text: Callable[[str], None]):
        self._target, self._client, self._cancel, self._on_text = target, client, cancel, on_text
        self._parser = ReplyParser()
        self._unparsed: list[tuple[float, bytes]] = []
        self._client_left = False
        self.arrivals = Arrivals()
        self.sent_at = self.ended_at = time.perf_counter()
        self.interrupted = False

    @property
    def streamed(self) -> bool:
        return self._parser.streamed

    def run(self, request: Json, client_streams: bool) -> Reply:
        is_anthropic = self._target.quirks.protocol == "anthropic"
        url = self._target.base_url + ("/messages" if is_anthropic else "/chat/completions")
        body = json.dumps(anthropic.to_request(request) if is_anthropic else request).encode()
        translator = anthropic.Translator() if is_anthropic else None
        status = broken = None
        try:
            with exchange(url, body, headers=self._target.headers, cancel=self._cancel) as call:
                self.sent_at, status = call.sent_at, call.response.status
                if status == 200 and request.get("stream", client_streams) == client_streams:
                    self._pass_on(call.response, translator)
                else:
                    self._pass_whole(call.response, translator, client_streams)
        except TRANSPORT_ERRORS as error:
            if status is None:
                broken = f"the server did not answer: {error}"
                self._send(whole_response(502, error_body(broken)))
        self.ended_at = time.perf_counter()
        self._parse()
        reply = self._parser.finish(status, broken)
        was_ended = self._cancel.is_set or self._client_left
        self.interrupted = (
            was_ended and bool(reply.error) and status in (None, 200) and not self._parser.failed
        )
        return replace(
            reply, error=reply.error and self._redact(reply.error.encode(errors="replace")).decode()
        )

    def _pass_on(self, response: http.client.HTTPResponse, translator: anthropic.Translator | None) -> None:
        content_type = response.getheader("Content-Type", "application/json")
        self._send(_head(200, content_type, "Transfer-Encoding: chunked"))
        parsed_at = 0.0
        while data := response.read1(READ_BYTES):
            now = time.perf_counter()
            if translator and not (data := translator.feed(data)):
                continue
            self._forward(now, data)
            if now - parsed_at > PARSE_EVERY_S or b"[DONE]" in data or len(data) < _SHORT_PIECE_BYTES:
                parsed_at = now
                self._parse()
                # A client may leave after the finish reason, with the usage still to come.
                if self._parser.done or (self._client_left and not self._parser.finished):
                    break
        if translator and (data := translator.finish()):
            self._forward(time.perf_counter(), data)
        self._send(b"0\r\n\r\n")

    def _pass_whole(
        self,
        response: http.client.HTTPResponse,
        translator: anthropic.Translator | None,
        client_streams: bool,
    ) -> None:
        """An error, or the reply of a server that cannot stream to a client that expects it to."""
        data = response.read(MAX_BODY_BYTES)
        if translator:
            data = translator.feed(data) + translator.finish()
        self._unparsed.append((time.perf_counter(), data + b"\n"))
        if response.status == 200 and client_streams:
            self._parse()
            self._send(whole_response(200, _as_stream(self._parser.finish()), "text/event-stream"))
        else:
            content_type = response.getheader("Content-Type", "application/json")
            self._send(whole_response(response.status, self._redact(data), content_type))

    def _forward(self, now: float, data: bytes) -> None:
        self._send(b"%x\r\n%b\r\n" % (len(data), data))
        self._unparsed.append((now, data))

    def _send(self, data: bytes) -> None:
        try:
            self._client.sendall(data)
        except OSError:
            self._client_left = True

    def _parse(self) -> None:
        texts: list[str] = []
        for at, data in self._unparsed:
            if deltas := self._parser.feed(data):
                self.arrivals.add(at - self.sent_at, deltas)
                texts += [delta.text for delta in deltas]
        self._unparsed.clear()
        self._on_text("".join(texts))

    def _redact(self, data: bytes) -> bytes:
        """A server may quote the key in an error, which would reach the agent and the record."""
        key = self._target.key or ""
        return data.replace(key.encode(), b"[key]") if len(key) >= _MIN_SECRET_CHARS else data


def error_body(message: str) -> bytes:
    return json.dumps({"error": {"message": message}}).encode()


def whole_response(status: int, body: bytes, content_type: str = "application/json") -> bytes:
    return _head(status, content_type, f"Content-Length: {len(body)}") + body


def _head(status: int, content_type: str, framing: str) -> bytes:
    status_line = f"HTTP/1.1 {status} {http.client.responses.get(status, 'Unknown')}"
    lines = (status_line, f"Content-Type: {content_type}", framing, "Connection: close", "", "")
    return "\r\n".join(lines).encode("latin-1")


def _as_stream(reply: Reply) -> bytes:
    if reply.error:
        return b"data: %b\n\n" % error_body(reply.error)
    delta: Json = {"role": "assistant", "content": reply.content}
    if reply.reasoning:
        delta["reasoning_content"] = reply.reasoning
    if reply.tool_calls:
        delta["tool_calls"] = [
            {
                "index": i,
                "id": c.id,
                "type": "function",
                "function": {"name": c.name, "arguments": c.arguments},
            }
            for i, c in enumerate(reply.tool_calls)
        ]
    head = {"id": "whole", "object": "chat.completion.chunk", "created": 0, "model": reply.model or ""}
    events = (
        {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": reply.finish_reason or "stop"}]},
        {**head, "choices": [], "usage": reply.extras.get("usage")},
    )
    return "".join(f"data: {text}\n\n" for text in (*map(json.dumps, events), "[DONE]")).encode()
