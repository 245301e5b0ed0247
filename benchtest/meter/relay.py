"""Carries one request to the server and its reply to the client, noting when each piece arrived."""

from __future__ import annotations

import contextlib
import http.client
import json
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from benchtest.cancel import Cancel
from benchtest.chat.http import MAX_BODY_BYTES, READ_BYTES, TRANSPORT_ERRORS, Exchange, Link, exchange
from benchtest.chat.protocols import uncounted
from benchtest.chat.protocols.base import WireProtocol
from benchtest.chat.protocols.route import Route
from benchtest.chat.protocols.writer import Writer, deltas_of
from benchtest.chat.reply import Reply
from benchtest.chat.target import Json, Target
from benchtest.meter.arrivals import Arrivals
from benchtest.meter.framing import Framing
from benchtest.redaction import hide

# Pieces are stamped and forwarded at once, but parsed in batches, which takes a fraction of the CPU.
PARSE_EVERY_S = 0.25
# Or sooner, from a very quick server: the allocator keeps a batch's memory for each thread that held one.
PARSE_EVERY_BYTES = 2**16
# How a piece ends in mid-stream, chunked or not. Any other may be the last, and so is parsed at once.
_EVENT_ENDS = (b"}\n\n\r\n", b"}\n\n")
_JSON_TYPE, _STREAM_TYPE = "application/json", "text/event-stream"


class Relay:
    def __init__(
        self,
        target: Target,
        way: Route,
        client: socket.socket,
        cancel: Cancel,
        on_text: Callable[[str], None],
    ) -> None:
        self._target, self._way = target, way
        self._client, self._cancel, self._on_text = client, cancel, on_text
        self._parser = way.parser()
        self.arrivals = Arrivals(self._parser)
        self._unparsed: list[tuple[float, bytes]] = []
        self._framing: Framing | None = None
        self._client_left = False
        self.sent_at = self.ended_at = time.perf_counter()
        self.interrupted = self.hides_usage = False

    @property
    def streamed(self) -> bool:
        return self._parser.streamed

    def run(self, protocol: WireProtocol, request: Json, headers: Mapping[str, str], link: Link) -> Reply:
        """`protocol` and `request` are the client's, and `headers` those of its own that go on."""
        way, streams = self._way, bool(request.get("stream"))
        # Also where the server cannot stream to a client that expects it to.
        server_streams = bool(way.body.get("stream", streams))
        is_rewritten = way.protocol is not protocol or server_streams != streams
        headers = {**self._target.headers_for(way.protocol.name), **headers}
        status = broken = writer = None
        try:
            with exchange(
                way.url, json.dumps(way.body).encode(), headers=headers, cancel=self._cancel, link=link
            ) as call:
                self.sent_at, status = call.sent_at, call.response.status
                if is_rewritten and server_streams and status == 200:
                    writer = protocol.writer(request)
                    self._rewrite(call.response, writer)
                elif is_rewritten or status != 200 or call.response.length == 0:
                    self._read_whole(call.response, is_passed_on=not is_rewritten)
                elif way.translator or self.hides_usage:
                    self._pass_translated(call.response)
                else:
                    self._pass_on(call)
        except TRANSPORT_ERRORS as error:
            broken = None if status else f"the server did not answer: {error}"
        self.ended_at = time.perf_counter()
        with contextlib.suppress(*TRANSPORT_ERRORS):
            self._parse()
        reply = self._parser.finish(status, broken)
        reply = replace(reply, error=reply.error and self._redact(reply.error))
        was_ended = self._cancel.is_set or self._client_left
        self.interrupted = (
            was_ended and bool(reply.error) and status in (None, 200) and not self._parser.failed
        )
        if writer:
            rest = self.arrivals.unwritten if reply.streamed else deltas_of(reply)
            self._send(writer.write(rest or ()) + writer.end(reply))
        elif is_rewritten or broken:
            self._send(_written_whole(protocol.writer(request), reply, streams))
        return reply

    def _pass_on(self, call: Exchange) -> None:
        """The hot path: for most tokens it is one read, one look at the clock and one write."""
        framing = self._framing = Framing(call.response)
        self._send(_head(200, self._content_type(call.response), framing.header))
        recv, send, hold = call.sock.recv, self._client.sendall, self._unparsed.append
        clock = time.perf_counter
        # A body of a stated length shows its end only when it is counted.
        parse_at, every_s = 0.0, PARSE_EVERY_S if call.response.length is None else 0
        end_mark, held_bytes = self._way.protocol.end_mark, 0
        read: Callable[[int], bytes] = call.response.fp.read1  # first, for what came with the headers
        while data := read(READ_BYTES):
            now, read = clock(), recv
            try:
                send(data)
            except OSError:
                self._client_left = True
            hold((now, data))
            held_bytes += len(data)
            is_due = now >= parse_at or held_bytes > PARSE_EVERY_BYTES
            if is_due or not data.endswith(_EVENT_ENDS) or data.find(end_mark) >= 0:
                parse_at, held_bytes = now + every_s, 0
                self._parse()
                if framing.ended or self._has_heard_enough():
                    break
        if self._parser.done or framing.ended:
            self._send(framing.closing())

    def _pass_translated(self, response: http.client.HTTPResponse) -> None:
        self._send(_head(200, self._content_type(response), None))
        shown = uncounted.Translator() if self.hides_usage else None
        for data in self._pieces(response):
            self._send(shown.feed(data) if shown else data)
        self._send(shown.finish() if shown else b"")

    def _rewrite(self, response: http.client.HTTPResponse, writer: Writer) -> None:
        deltas = self.arrivals.unwritten = []
        self._send(_head(200, _STREAM_TYPE, None) + writer.begin())
        for _ in self._pieces(response):
            self._parse()
            self._send(writer.write(deltas) or writer.keep_alive())
            deltas.clear()

    def _pieces(self, response: http.client.HTTPResponse) -> Iterator[bytes]:
        translator = self._way.translator
        while not self._has_heard_enough():
            data = piece = response.read1(READ_BYTES)
            now = time.perf_counter()
            if translator:
                piece = translator.feed(data) if data else translator.finish()
            self._unparsed.append((now, piece))
            yield piece
            self._parse()
            if not data:
                break

    def _has_heard_enough(self) -> bool:
        """A client may leave after the finish reason, with the usage still to come."""
        return self._parser.done or (self._client_left and not self._parser.finished)

    def _read_whole(self, response: http.client.HTTPResponse, is_passed_on: bool) -> None:
        data = response.read(MAX_BODY_BYTES)
        if translator := self._way.translator:
            data = translator.feed(data) + translator.finish()
        self._unparsed.append((time.perf_counter(), data + b"\n"))
        if is_passed_on:
            body = self._redact(data.decode("latin-1")).encode("latin-1")  # every other byte stays as it is
            self._send(whole_response(response.status, body, response.getheader("Content-Type", _JSON_TYPE)))

    def _content_type(self, response: http.client.HTTPResponse) -> str:
        translator = self._way.translator
        return (translator and translator.content_type) or response.getheader("Content-Type", _JSON_TYPE)

    def _send(self, data: bytes) -> None:
        try:
            self._client.sendall(data)
        except OSError:
            self._client_left = True

    def _parse(self) -> None:
        if not self._unparsed:
            return
        batch = self._unparsed.copy()
        self._unparsed.clear()
        feed, payload = self.arrivals.feed, self._framing.payload if self._framing else bytes
        self._on_text("".join([feed(at - self.sent_at, payload(data)) for at, data in batch]))

    def _redact(self, text: str) -> str:
        """A server may quote the key in an error, which would reach the agent and the record."""
        return hide(text, [self._target.key or ""])


def json_response(status: int, body: Json) -> bytes:
    return whole_response(status, json.dumps(body).encode())


def whole_response(status: int, body: bytes, content_type: str = _JSON_TYPE) -> bytes:
    return _head(status, content_type, f"Content-Length: {len(body)}") + body


def _head(status: int, content_type: str, framing: str | None) -> bytes:
    status_line = f"HTTP/1.1 {status} {http.client.responses.get(status, 'Unknown')}"
    lines = (status_line, f"Content-Type: {content_type}", framing, "Connection: close", "\r\n")
    return "\r\n".join(filter(None, lines)).encode("latin-1")


def _written_whole(writer: Writer, reply: Reply, streams: bool) -> bytes:
    if reply.error:
        status = reply.http_status if reply.http_status and reply.http_status >= 400 else 502
        return json_response(*writer.error(status, reply.error.removeprefix(f"HTTP {status}: ")))
    if not streams:
        return json_response(200, writer.whole(reply))
    return whole_response(
        200, writer.begin() + writer.write(deltas_of(reply)) + writer.end(reply), _STREAM_TYPE
    )
